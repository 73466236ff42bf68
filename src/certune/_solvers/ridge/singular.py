"""Ridge where K = G + P is singular, or where P is lost in the rounding of a singular G.

Write the columns that depend on others as A_N = A_B W, and θ = Tx with x_B = θ_B + Wθ_N and x_N = θ_N.
Then TᵀGT is exactly zero outside its B block, so that the penalty alone decides x_N, however small it is.
P must be positive definite but for rows and columns of zeros.
"""

import math

import numpy as np

from certune._arrays import Floats, Ints
from certune._compile import kernel, routine
from certune._solvers import dense

_DEPENDENT = 1e-13  # a share of a squared length that is rounding
_NEGLIGIBLE = 1e-10  # a share of a length that is rounding, in a solution
_RESIDUAL = 1e-6  # a column that is taken as dependent may be √_DEPENDENT away from it


@kernel
def solve(train: Floats, validation: Floats, penalty: Floats, theta: Floats, adjoint: Floats) -> None:
    """θ = K⁺c and u = K⁺∇g from full (d + 1)² moments. θ is NaN where its residual is too large."""
    width = len(penalty)
    change, factor, null = np.empty((width, width)), np.empty((width, width)), np.empty((width, width))
    right, parts, order = np.empty(width), np.empty(width), np.empty(width, dtype=np.int64)
    for problem in range(len(train)):
        moments, solution, slope = train[problem], theta[problem], adjoint[problem]
        rank = _change_of_basis(moments, penalty, order, change, factor)
        _transformed_system(moments, penalty, order, rank, change, factor, right)
        dense.cholesky(factor, width, 1e-15)
        nullity = 0
        for a in range(width):
            if factor[a, a] == 0:
                dense.null_vector(factor, width, a, parts)
                _combine(change, parts, solution)
                dense.extend_basis(null, nullity, width, solution, parts)
                nullity += 1
        _solve_shortest(factor, change, null, nullity, right, solution, parts)

        for j in range(width):
            slope[j] = -2 * validation[problem, width, j]
            for k in range(width):
                slope[j] += 2 * validation[problem, j, k] * solution[k]
        dense.project_off(null, nullity, width, slope, parts)
        for a in range(width):
            right[a] = 0.0
            for j in range(width):
                right[a] += change[a, j] * slope[j]
        _solve_shortest(factor, change, null, nullity, right, slope, parts)

        for j in range(width):
            residual = -moments[width, j]
            for k in range(width):
                residual += (moments[j, k] + penalty[j, k]) * solution[k]
            if not residual**2 <= _RESIDUAL**2 * (moments[j, j] + penalty[j, j]) * moments[width, width]:
                solution[j] = math.nan


@routine
def _change_of_basis(moments: Floats, penalty: Floats, order: Ints, change: Floats, factor: Floats) -> int:
    """Pivoted Cholesky of G. Row a of `change` becomes column a of T; the first `rank` rows are B's."""
    width = len(order)
    rest, vector = np.empty(width), np.empty(width)
    for j in range(width):
        order[j], rest[j] = j, moments[j, j]
        for k in range(width):
            factor[j, k] = change[j, k] = 0.0
    rank = 0
    while True:
        best = -1
        for a in range(rank, width):
            if rest[a] <= _DEPENDENT * moments[order[a], order[a]]:
                rest[a] = 0.0  # for good: its rounding must not lean on smaller columns that come later
            elif best < 0:
                best = a
            else:  # unpenalised columns first, so that K's null vectors lie among them alone
                free, leader_free = penalty[order[a], order[a]] == 0, penalty[order[best], order[best]] == 0
                if free > leader_free or (free == leader_free and rest[a] > rest[best]):
                    best = a
        if best < 0:
            break
        order[rank], order[best], rest[rank], rest[best] = order[best], order[rank], rest[best], rest[rank]
        for k in range(rank):
            factor[rank, k], factor[best, k] = factor[best, k], factor[rank, k]
        factor[rank, rank] = math.sqrt(rest[rank])
        for a in range(rank + 1, width):
            if rest[a] > 0:
                shared = moments[order[a], order[rank]] - dense.row_dot(factor, a, factor, rank, rank)
                factor[a, rank] = shared / factor[rank, rank]
                rest[a] -= factor[a, rank] ** 2
        rank += 1
    for a in range(width):
        change[a, order[a]] = 1.0
        if a >= rank:
            dense.null_vector(factor, width, a, vector)
            for b in range(rank):
                if (
                    vector[b] ** 2 * moments[order[b], order[b]]
                    > _NEGLIGIBLE**2 * moments[order[a], order[a]]
                ):
                    change[a, order[b]] = vector[b]
    return rank


@routine
def _transformed_system(
    moments: Floats, penalty: Floats, order: Ints, rank: int, change: Floats, system: Floats, right: Floats
) -> None:
    """TᵀKT and Tᵀc."""
    width = len(order)
    product = np.empty((1, width))
    for a in range(width):
        right[a] = length = 0.0
        for j in range(width):
            product[0, j] = dense.row_dot(penalty, j, change, a, width)
            right[a] += change[a, j] * moments[width, j]
            length += moments[j, j] * change[a, j] ** 2
        for b in range(a + 1):
            system[a, b] = dense.row_dot(product, 0, change, b, width)
            if a < rank:
                system[a, b] += moments[order[a], order[b]]
        if a < rank:
            continue
        if right[a] ** 2 <= _NEGLIGIBLE**2 * length * moments[width, width] or system[a, a] == 0:
            right[a] = 0.0
        else:
            # Nearly dependent: c still shows what G has lost, so give G the most that it may have had.
            system[a, a] += _DEPENDENT * moments[order[a], order[a]]


@routine
def _combine(rows: Floats, weights: Floats, into: Floats) -> None:
    for j in range(len(into)):
        into[j] = 0.0
    for a in range(len(weights)):
        for j in range(len(into)):
            into[j] += weights[a] * rows[a, j]


@routine
def _solve_shortest(
    factor: Floats, change: Floats, null: Floats, nullity: int, right: Floats, into: Floats, parts: Floats
) -> None:
    dense.forward(factor, len(right), right)
    dense.backward(factor, len(right), right)
    _combine(change, right, into)
    dense.project_off(null, nullity, len(into), into, parts)
