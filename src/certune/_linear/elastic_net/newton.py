"""Eight elastic nets at once: coordinate descent guesses the signs, and a Newton step solves for them.

With G = AᵀA and c = Aᵀb, the minimiser has c − (G + diag ridge) θ = threshold · sign θ on its support, and
|c − Gθ| ≤ threshold off it. A problem counts as solved only once it passes that test.
"""

from certune._arrays import Floats
from certune._compile import kernel, leaf
from certune._linear import lane_algebra as algebra
from certune._linear.lane_algebra import row_start
from certune._linear.lanes import Lanes, if_greater, largest, load, splat, store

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
    for block in range(len(moments)):
        gram, own = moments[block], theta[block]
        failed = splat(1.0)
        for attempt in range(_ROUNDS):
            sweeps = _LATER_SWEEPS if attempt or warm else _FIRST_SWEEPS
            _descend(gram, threshold, ridge, sweeps, own, spare, signs)
            least = _solve_on_support(gram, threshold, ridge, factor, signs, own)
            failed = _violations(gram, threshold, signs, own, spare)
            open_lanes = if_greater(least, _LEAST_PIVOT, failed, 0.0)
            failed = if_greater(least, _LEAST_PIVOT, failed, 1.0)
            if largest(open_lanes) == 0:
                break
        held, back = validation[block], adjoint[block]
        algebra.combine(held, width, rows, own, residual)
        algebra.add_multiple(residual, 0, splat(-1.0), held, width * rows, rows)
        algebra.products(held, width, rows, residual, back)
        algebra.solve(factor, width, back, 0)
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
            if sweep < sweeps:
                algebra.add_multiple(later, 0, value, gram, top, i)


@leaf
def _solve_on_support(
    gram: Floats, threshold: Floats, ridge: Floats, factor: Floats, signs: Floats, theta: Floats
) -> Lanes:
    """Replace θ by the stationary point for its signs, and return the least pivot's share."""
    width = len(ridge)
    for i in range(width):
        top, value = row_start(i), load(theta, i)
        sign = if_greater(value, 0.0, 1.0, if_greater(0.0, value, -1.0, 0.0))
        used = sign * sign
        store(signs, i, sign)
        for j in range(i):
            other = load(signs, j)
            store(factor, top + j, load(gram, top + j) * (used * other * other))
        store(factor, top + i, (load(gram, top + i) + ridge[i]) * used)
        store(theta, i, load(gram, row_start(width) + i) - threshold[i] * sign)
    least = algebra.factorise(factor, width, _LEAST_PIVOT)
    algebra.solve(factor, width, theta, 0)
    return least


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
