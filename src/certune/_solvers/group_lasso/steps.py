"""What the group lasso's Newton method decides for one problem, which is one lane of a block.

`lengths[i]` is ‖r_i‖, and the Hessian of φ is H = 2ZZᵀ, where Z is `whitened`.
"""

import math

import numpy as np

from certune._arrays import Floats, Ints
from certune._compile import leaf, routine
from certune._solvers import dense

_DAMPING = 1e-12
_DEPENDENT = 1e-11
TIGHT = 1e-9
_FEWEST_ENTRANTS = 16


@routine
def newton_step(
    sigma: Floats, alpha: Floats, lengths: Floats, whitened: Floats, rank: int, lane: int, step: Floats
) -> float:
    """The minimiser of φ's quadratic model over σ ≥ 0, as a step. Returns φ's slope along it.

    The model's curvature is rescaled so that, for one group, this is Newton's method on 1/‖r‖ = 1/α. That
    equation is nearly linear in σ, so one step crosses many orders of magnitude.
    """
    members = np.empty(len(alpha), dtype=np.int64)
    size = _working_set(sigma, alpha, lengths, max(rank, _FEWEST_ENTRANTS), lane, members)
    hessian = _hessian(whitened, rank, lane, members, size)
    work = np.empty((4, size))
    slope, floor, move, stretch = work[0], work[1], work[2], work[3]
    for a in range(size):
        i = members[a]
        length = lengths[i, lane]
        slope[a], floor[a] = (alpha[i] - length) * (alpha[i] + length) / 2, -sigma[i, lane]
        stretch[a] = math.sqrt(alpha[i] * (length + alpha[i]) / 2) / length
    for a in range(size):
        for b in range(size):
            hessian[a, b] *= stretch[a] * stretch[b]
    _bounded_minimum(hessian, slope, floor, move)
    for i in range(len(alpha)):
        step[i, lane] = -sigma[i, lane]
    for a in range(size):
        step[members[a], lane] = move[a]
    descent = 0.0
    for i in range(len(alpha)):
        descent += step[i, lane] * (alpha[i] - lengths[i, lane]) * (alpha[i] + lengths[i, lane]) / 2
    return descent


@leaf
def _working_set(
    sigma: Floats, alpha: Floats, lengths: Floats, entrants: int, lane: int, members: Ints
) -> int:
    """The groups that are on, and about `entrants` of those that most want to be."""
    threshold, most = 1.0, 1.0
    while True:
        wanting = 0
        for i in range(len(alpha)):
            if sigma[i, lane] == 0 and lengths[i, lane] > threshold * alpha[i]:
                wanting += 1
                most = max(most, lengths[i, lane] / alpha[i])
        if wanting <= entrants or threshold > most * (1 - 1e-6):
            break
        threshold = threshold**0.8 * most**0.2
    size = 0
    for i in range(len(alpha)):
        if lengths[i, lane] > (1e-100 if sigma[i, lane] > 0 else threshold) * alpha[i]:
            members[size] = i
            size += 1
    return size


@routine
def _hessian(whitened: Floats, rank: int, lane: int, members: Ints, size: int) -> Floats:
    rows, hessian = np.empty((size, rank)), np.empty((size, size))
    for a in range(size):
        for k in range(rank):
            rows[a, k] = whitened[members[a], k, lane]
        for b in range(a + 1):
            hessian[a, b] = hessian[b, a] = 2 * dense.row_dot(rows, a, rows, b, rank)
    return hessian


@routine
def _bounded_minimum(hessian: Floats, slope: Floats, floor: Floats, point: Floats) -> None:
    """Minimise slopeᵀx + xᵀHx/2 over x ≥ floor, by an active set from x = 0. H is damped first."""
    size = len(slope)
    factor, move = np.empty((size, size)), np.empty(size)
    state = np.empty((2, size), dtype=np.int64)
    is_free, free = state[0], state[1]
    for a in range(size):
        hessian[a, a] *= 1 + _DAMPING
        point[a] = 0.0
        is_free[a] = floor[a] < 0 or slope[a] < 0
    for _ in range(4 * size + 8):
        count = 0
        for a in range(size):
            if is_free[a]:
                free[count] = a
                move[count] = -slope[a]
                for b in range(size):
                    move[count] -= hessian[a, b] * point[b]
                for b in range(count + 1):
                    factor[count, b] = hessian[a, free[b]]
                count += 1
        dense.cholesky(factor, count, 0.0)
        dense.forward(factor, count, move)
        dense.backward(factor, count, move)
        reach = 1.0
        for b in range(count):
            if move[b] < 0:
                reach = min(reach, (floor[free[b]] - point[free[b]]) / move[b])
        for b in range(count):
            a = free[b]
            if move[b] < 0 and (floor[a] - point[a]) / move[b] <= reach * (1 + 1e-14):
                point[a], is_free[a] = floor[a], 0
            else:
                point[a] += reach * move[b]
        if reach < 1:
            continue
        freed = False
        for a in range(size):
            if not is_free[a]:
                pull, noise = slope[a], abs(slope[a])
                for b in range(size):
                    pull += hessian[a, b] * point[b]
                    noise += abs(hessian[a, b] * point[b])
                if pull < -1e-13 * noise:
                    is_free[a], freed = 1, True
        if not freed:
            return


@routine
def break_tie(sigma: Floats, alpha: Floats, lengths: Floats, whitened: Floats, rank: int, lane: int) -> bool:
    """Move an optimal σ to the minimiser with the shortest θ. Returns whether there was a choice.

    All minimisers share r, and their group lengths t_i = α_i σ_i ≥ 0 differ by null vectors of H.
    """
    members = np.empty(len(alpha), dtype=np.int64)
    size = 0
    for i in range(len(alpha)):
        if sigma[i, lane] > 0 or lengths[i, lane] >= (1 - TIGHT) * alpha[i]:
            members[size] = i
            size += 1
    factor = _hessian(whitened, rank, lane, members, size)
    if dense.cholesky(factor, size, _DEPENDENT) == size:
        return False
    null, projector, work = np.empty((size, size)), np.empty((size, size)), np.zeros((4, size))
    shortest, parts, zero, prices = work[0], work[1], work[2], work[3]
    nullity = 0
    for a in range(size):
        if factor[a, a] == 0:
            dense.null_vector(factor, size, a, shortest)
            for b in range(size):
                shortest[b] *= alpha[members[b]]
            dense.extend_basis(null, nullity, size, shortest, parts)
            nullity += 1
    for a in range(size):
        shortest[a] = alpha[members[a]] * sigma[members[a], lane]
        for b in range(size):
            projector[a, b] = _DAMPING * (a == b)
            for c in range(nullity):
                projector[a, b] += null[c, a] * null[c, b]
    # Project onto the affine set, then restore t ≥ 0 through that constraint's prices.
    dense.project_off(null, nullity, size, shortest, parts)
    _bounded_minimum(projector, shortest, zero, prices)
    for a in range(size):
        length = shortest[a]
        for b in range(size):
            length += projector[a, b] * prices[b]
        sigma[members[a], lane] = 0.0 if prices[a] > 0 else max(length, 0.0) / alpha[members[a]]
    return True


@routine
def hypergradient(
    sigma: Floats, alpha: Floats, whitened: Floats, rank: int, lane: int, slopes: Floats
) -> None:
    """Turn the loss's slopes in σ into slopes in α. On the groups that are on, H dσ = −α dα."""
    members, right = np.empty(len(alpha), dtype=np.int64), np.empty(len(alpha))
    size = 0
    for i in range(len(alpha)):
        if sigma[i, lane] > 0:
            members[size], right[size] = i, slopes[i, lane]
            size += 1
        slopes[i, lane] = 0.0
    factor = _hessian(whitened, rank, lane, members, size)
    dense.cholesky(factor, size, _DEPENDENT)
    dense.forward(factor, size, right)
    dense.backward(factor, size, right)
    for a in range(size):
        slopes[members[a], lane] = -alpha[members[a]] * right[a]
