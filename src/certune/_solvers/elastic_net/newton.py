"""Eight elastic nets at once: coordinate descent guesses the signs, and a Newton step solves for them.

With G = AᵀA and c = Aᵀb, the minimiser has c − (G + diag ridge) θ = threshold · sign θ on its support, and
|c − Gθ| ≤ threshold off it. A problem counts as solved only once it passes that test.
"""

import numpy as np

from certune._arrays import Floats, Ints
from certune._compile import kernel, leaf
from certune._solvers import lane_algebra as algebra
from certune._solvers.lane_algebra import row_start
from certune._solvers.lanes import Lanes, if_greater, largest, load, splat, store

_ROUNDS = 8
_FIRST_SWEEPS, _LATER_SWEEPS = 6, 2
_LEAST_PIVOT = 1e-6  # below this share of its diagonal entry, moments have lost too many digits


@kernel
def fill_moments(train: Floats, moments: Floats) -> None:
    """The lower triangle of [A b]ᵀ[A b], so that c is the row after G."""
    columns, rows = train.shape[1:3]
    for block in range(len(train)):
        own, into = train[block], moments[block]
        for i in range(columns):
            for j in range(i + 1):
                store(into, row_start(i) + j, algebra.dot(own, i * rows, own, j * rows, rows))


@kernel
def solve(
    moments: Floats,
    validation: Floats,
    threshold: Floats,
    ridge: Floats,
    warm: bool,
    work: tuple[Floats, Floats, Floats, Floats],
    theta: Floats,
    adjoint: Floats,
    outcome: Floats,
) -> None:
    """Improve `theta` in place. `outcome` gets 1 where that failed, and then the validation loss.

    `adjoint` gets (G + diag ridge)⁻¹ on the support, times half the loss's gradient in θ.
    """
    factor, signs, spare, residual = work
    width, rows = len(ridge), validation.shape[2]
    support, size = np.empty(width, dtype=np.int64), 0
    for block in range(len(moments)):
        gram, own = moments[block], theta[block]
        failed = splat(1.0)
        for attempt in range(_ROUNDS):
            sweeps = _LATER_SWEEPS if attempt or warm else _FIRST_SWEEPS
            _descend(gram, threshold, ridge, sweeps, own, spare, signs)
            size = _fill_signs(own, signs, support)
            least = _factorise(gram, ridge, signs, support, size, factor)
            for i in range(width):
                store(own, i, load(gram, row_start(width) + i) - threshold[i] * load(signs, i))
            _solve_on_support(factor, support, size, own, spare)
            failed = _violations(gram, threshold, signs, own, spare)
            open_lanes = if_greater(least, _LEAST_PIVOT, failed, 0.0)
            failed = if_greater(least, _LEAST_PIVOT, failed, 1.0)
            if largest(open_lanes) == 0:
                break
        held, back = validation[block], adjoint[block]
        algebra.combine(held, width, rows, own, residual)
        algebra.add_multiple(residual, 0, splat(-1.0), held, width * rows, rows)
        algebra.products(held, width, rows, residual, back)
        _solve_on_support(factor, support, size, back, spare)
        store(outcome, 2 * block, failed)
        store(outcome, 2 * block + 1, algebra.dot(residual, 0, residual, 0, rows))


@leaf
def _descend(
    gram: Floats, threshold: Floats, ridge: Floats, sweeps: int, theta: Floats, later: Floats, inverse: Floats
) -> None:
    """`later[j]` is Σ G_ij θ_i over i > j, which lets a sweep read the triangle row by row."""
    width = len(ridge)
    target = row_start(width)
    for sweep in range(sweeps + 1):
        for i in range(width):
            top, value = row_start(i), load(theta, i)
            if sweep:
                pull = load(gram, target + i) - load(later, i) - algebra.dot(gram, top, theta, 0, i)
                limit = threshold[i]
                within = if_greater(pull, limit, limit, if_greater(pull, -limit, pull, -limit))
                value = (pull - within) * load(inverse, i)
                store(theta, i, value)
            else:
                store(inverse, i, 1.0 / (load(gram, top + i) + ridge[i]))
            store(later, i, 0.0)
            if sweep < sweeps and largest(value * value) > 0:
                algebra.add_multiple(later, 0, value, gram, top, i)


@leaf
def _fill_signs(theta: Floats, signs: Floats, support: Ints) -> int:
    """`support` gets the columns that any of the problems uses. Returns their number."""
    size = 0
    for i in range(len(support)):
        value = load(theta, i)
        sign = if_greater(value, 0.0, 1.0, if_greater(0.0, value, -1.0, 0.0))
        store(signs, i, sign)
        if largest(sign * sign) > 0:
            support[size], size = i, size + 1
    return size


@leaf
def _factorise(gram: Floats, ridge: Floats, signs: Floats, support: Ints, size: int, factor: Floats) -> Lanes:
    """G + diag ridge on each problem's own support. Returns the least pivot's share."""
    for a in range(size):
        i = support[a]
        top, row, used = row_start(i), row_start(a), load(signs, i) * load(signs, i)
        for b in range(a):
            other = load(signs, support[b])
            store(factor, row + b, load(gram, top + support[b]) * (used * other * other))
        store(factor, row + a, (load(gram, top + i) + ridge[i]) * used)
    return algebra.factorise(factor, size, _LEAST_PIVOT)


@leaf
def _solve_on_support(factor: Floats, support: Ints, size: int, vector: Floats, packed: Floats) -> None:
    for a in range(size):
        store(packed, a, load(vector, support[a]))
    algebra.solve(factor, size, packed, 0)
    algebra.clear(vector, 0, len(support))
    for a in range(size):
        store(vector, support[a], load(packed, a))


@leaf
def _violations(gram: Floats, threshold: Floats, signs: Floats, theta: Floats, product: Floats) -> Lanes:
    """1 where θ is not the minimiser. Coefficients of the wrong sign are set to zero."""
    width, failed = len(threshold), splat(0.0)
    algebra.symmetric_product(gram, width, theta, product)
    for i in range(width):
        sign, value = load(signs, i), load(theta, i)
        pull = load(gram, row_start(width) + i) - load(product, i)
        failed = if_greater(pull * pull * (1.0 - sign * sign), threshold[i] ** 2, 1.0, failed)
        failed = if_greater(0.0, sign * value, 1.0, failed)
        store(theta, i, if_greater(0.0, sign * value, 0.0, value))
    return failed
