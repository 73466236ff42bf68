"""Ridge by Cholesky, eight problems at a time.

A problem is its moments [A b]ᵀ[A b] as a packed triangle: G = AᵀA, then the row c = Aᵀb, then bᵀb.
"""

import math

import numpy as np

from certune._arrays import Floats, Ints
from certune._compile import kernel, leaf
from certune._solvers import lane_algebra as algebra
from certune._solvers.lanes import WIDTH, if_greater, load, root, splat, store

TILE = 32  # rows that are interleaved at a time
_LEAST_PIVOT = 1e-8  # below this share of its diagonal entry, half of the digits are gone
_RESIDUAL = 1e-10
_EPSILON = 2.0**-52
_NEGLIGIBLE = 1e-10


def with_rounding(losses: Floats, sizes: Floats, width: int) -> Floats:
    """Losses from moments cancel when the fit is nearly exact, and statement 4 must never count too little.

    So the rounding is added wherever it matters. `sizes` are Σ |θ_j| ‖a_j‖ + ‖b‖ over the validation rows.
    """
    losses, rounding = np.maximum(losses, 0), (width + 16) * _EPSILON * sizes**2
    return np.where(rounding > _NEGLIGIBLE * losses, losses + rounding, losses)


@kernel
def fill_moments(
    features: Floats,
    target: Floats,
    weight: Floats,
    starts: Ints,
    centres: Floats,
    tile: Floats,
    moments: Floats,
) -> None:
    width = features.shape[1]
    for block in range(len(moments)):
        lanes = min(WIDTH, len(centres) - block * WIDTH)
        longest = 0
        for problem in range(block * WIDTH, block * WIDTH + lanes):
            longest = max(longest, starts[problem + 1] - starts[problem])
        for done in range(0, longest, TILE):
            count = min(TILE, longest - done)
            algebra.clear(tile, 0, count * (width + 1))
            for lane in range(lanes):
                problem = block * WIDTH + lane
                for k in range(min(count, starts[problem + 1] - starts[problem] - done)):
                    row = starts[problem] + done + k
                    factor = math.sqrt(weight[row])
                    for j in range(width):
                        tile[k, j, lane] = factor * (features[row, j] - centres[problem, j])
                    tile[k, width, lane] = factor * (target[row] - centres[problem, width])
            algebra.add_outer_products(moments[block], width + 1, tile, width + 1, count)


@kernel
def solve(
    train: Floats,
    validation: Floats,
    row: Ints,
    column: Ints,
    owner: Ints,
    value: Floats,
    alpha: Floats,
    factor: Floats,
    work: Floats,
    theta: Floats,
    results: Floats,
) -> None:
    """θ = K⁻¹c with K = G + Σ α_i P_i. `results` gets 1 where θ can be trusted, the loss and its gradient.

    `alpha` is (blocks, p, lanes), or (1, p, lanes) for all blocks.
    """
    width = theta.shape[1]
    moment = algebra.row_start(width)
    product, diagonal = work[0], work[1]
    for block in range(len(train)):
        moments, solution, result = train[block], theta[block], results[block]
        own = block * alpha.shape[1] if len(alpha) > 1 else 0
        algebra.copy(factor, 0, moments, 0, moment)
        for e in range(len(row)):
            at = algebra.row_start(row[e]) + column[e]
            store(factor, at, load(factor, at) + load(alpha, own + owner[e]) * value[e])
        for j in range(width):
            store(diagonal, j, load(factor, algebra.row_start(j) + j))
        trusted = if_greater(algebra.factorise(factor, width, 1e-16), _LEAST_PIVOT, 1.0, 0.0)
        algebra.copy(solution, 0, moments, moment, width)
        algebra.solve(factor, width, solution, 0)

        # Optimality: |Kθ − c|_j ≤ tolerance · √K_jj · ‖b‖.
        algebra.symmetric_product(moments, width, solution, product)
        for e in range(len(row)):
            entry = load(alpha, own + owner[e]) * value[e]
            store(product, row[e], load(product, row[e]) + entry * load(solution, column[e]))
            if row[e] != column[e]:
                store(product, column[e], load(product, column[e]) + entry * load(solution, row[e]))
        allowed = load(moments, moment + width) * _RESIDUAL**2
        for j in range(width):
            residual = load(product, j) - load(moments, moment + j)
            trusted = if_greater(allowed * load(diagonal, j) + 1e-300, residual * residual, trusted, 0.0)
        store(result, 0, trusted)
        if len(validation):
            _differentiate(validation[block], factor, row, column, owner, value, solution, product, result)


@leaf
def _differentiate(
    moments: Floats,
    factor: Floats,
    row: Ints,
    column: Ints,
    owner: Ints,
    value: Floats,
    theta: Floats,
    adjoint: Floats,
    result: Floats,
) -> None:
    """The loss g(θ), and ∂g/∂α_i = −uᵀP_iθ with u = K⁻¹∇g."""
    width = len(theta)
    moment = algebra.row_start(width)
    algebra.symmetric_product(moments, width, theta, adjoint)
    loss = load(moments, moment + width)
    size = root(loss)
    for j in range(width):
        half_slope = load(adjoint, j) - load(moments, moment + j)
        loss += load(theta, j) * (half_slope - load(moments, moment + j))
        store(adjoint, j, half_slope * 2.0)
        size += root(load(theta, j) * load(theta, j) * load(moments, algebra.row_start(j) + j))
    rounding = size * size * ((width + 16) * _EPSILON)  # as in with_rounding
    loss = if_greater(0.0, loss, 0.0, loss)
    store(result, 1, if_greater(rounding, loss * _NEGLIGIBLE, loss + rounding, loss))
    algebra.solve(factor, width, adjoint, 0)
    for e in range(len(row)):
        form = load(adjoint, row[e]) * load(theta, column[e])
        if row[e] != column[e]:
            form += load(adjoint, column[e]) * load(theta, row[e])
        store(result, 2 + owner[e], load(result, 2 + owner[e]) - form * value[e])


@kernel
def leave_one_out(
    table: Floats,
    share: Floats,
    starts: Ints,
    train: Floats,
    penalties: Floats,
    factor: Floats,
    fitted: Floats,
    whitened: Floats,
    errors: Floats,
) -> None:
    """Each problem's Σ (e_j / (1 − h_j))² under each packed penalty. Here the lanes are penalties.

    `table` is the centred and weighted [A b], and `share` each row's leverage on the intercept.
    """
    width = table.shape[1] - 1
    moment = algebra.row_start(width)
    for problem in range(len(errors)):
        block, lane = divmod(problem, WIDTH)
        for group in range(len(penalties)):
            for k in range(moment):
                store(factor, k, load(penalties, group * moment + k) + train[block, k, lane])
            algebra.factorise(factor, width, 1e-14)
            for j in range(width):
                store(fitted, j, train[block, moment + j, lane])
            algebra.forward(factor, width, fitted, 0)
            error, end = splat(0.0), starts[problem + 1]
            for first in range(starts[problem], end, 4):
                _whiten(factor, table, first, end - 1, whitened)
                for row in range(first, min(first + 4, end)):
                    residual, rest = splat(table[row, width]), splat(1.0 - share[row])
                    for j in range(width):
                        own = load(whitened, 4 * j + row - first)
                        residual, rest = residual - own * load(fitted, j), rest - own * own
                    # A row that unpenalised columns fit exactly says nothing about the penalty.
                    left_out = if_greater(rest, 1e-12, residual / rest, 0.0)
                    error += left_out * left_out
            store(errors, problem * len(penalties) + group, error)


@leaf
def _whiten(factor: Floats, table: Floats, first: int, last: int, into: Floats) -> None:
    """L⁻¹a for four rows, interleaved. One row alone would wait for each of its entries in turn."""
    second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
    for i in range(table.shape[1] - 1):
        top = algebra.row_start(i)
        a, b = splat(table[first, i]), splat(table[second, i])
        c, d = splat(table[third, i]), splat(table[fourth, i])
        for k in range(i):
            entry = load(factor, top + k)
            a, b = a - entry * load(into, 4 * k), b - entry * load(into, 4 * k + 1)
            c, d = c - entry * load(into, 4 * k + 2), d - entry * load(into, 4 * k + 3)
        inverse = load(factor, top + i)
        store(into, 4 * i, a * inverse)
        store(into, 4 * i + 1, b * inverse)
        store(into, 4 * i + 2, c * inverse)
        store(into, 4 * i + 3, d * inverse)
