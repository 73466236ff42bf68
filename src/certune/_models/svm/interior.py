"""A cold start for the SVM, by Mehrotra's interior-point method on d × d systems.

With multipliers C_j s_j and t = 1 − s, it follows w = Zᵀ(Cs), Zw + ξ − u = 1 and s·u = t·ξ = μ → 0.
It only guesses which rows are inside, on and outside the margin: the active set gives the answer.
"""

import math

import numpy as np

from certune._arrays import Floats
from certune._compile import leaf, routine
from certune._models import dense
from certune._models.lanes import WIDTH, if_greater, load, splat, store
from certune._models.svm import rows

_ROUNDS = 80


@routine
def guess(z: Floats, cost: Floats, s: Floats) -> None:
    size, width = len(cost), z.shape[1]
    by_row, by_column, normal = np.empty((10, size)), np.zeros((2, width)), np.empty((width, width))
    t, u, xi, ease, spare = by_row[0], by_row[1], by_row[2], by_row[3], by_row[4]
    ds, du, dxi, aim_u, aim_xi = by_row[5], by_row[6], by_row[7], by_row[8], by_row[9]
    w, dw = by_column[0], by_column[1]
    mass = 0.0
    for j in range(size):
        s[j], t[j], u[j], xi[j] = 0.5, 0.5, 1.0, 2.0
        mass += cost[j]
    # More rows lie near the margin in a tall problem, and each wrong guess costs a pass over them all.
    tolerance = 1e-2 / size
    unsettled = relative_gap = 1.0
    for _ in range(_ROUNDS):
        gap = objective = 0.0
        for j in range(size):
            gap += cost[j] * (s[j] * u[j] + t[j] * xi[j])
            objective += cost[j] * xi[j]
            ease[j] = s[j] * t[j] / (xi[j] * s[j] + u[j] * t[j])
            spare[j] = cost[j] * ease[j]
            aim_u[j], aim_xi[j] = -u[j], -xi[j]
        for k in range(width):
            objective += w[k] ** 2 / 2
        relative_gap = gap / objective
        if not relative_gap + unsettled > tolerance:
            break
        rows.normal_matrix(z, spare, normal)
        dense.cholesky(normal, width, 1e-15)
        reach = 0.0
        for corrected in range(2):
            for j in range(size):
                spare[j] = cost[j] * (s[j] + ease[j] * (aim_u[j] - aim_xi[j]))
            rows.combine(z, spare, dw)
            for k in range(width):
                dw[k] -= w[k]
            dense.forward(normal, width, dw)
            dense.backward(normal, width, dw)
            rows.margins(z, dw, spare)
            reach = 1 / _direction(s, by_row)
            if not corrected:
                left = 0.0
                for j in range(size):
                    along = reach * ds[j]
                    left += cost[j] * (
                        (s[j] + along) * (u[j] + reach * du[j]) + (t[j] - along) * (xi[j] + reach * dxi[j])
                    )
                mu = (left / gap) ** 3 * gap / (2 * mass)
                for j in range(size):
                    aim_u[j] += (mu - ds[j] * du[j]) / s[j]
                    aim_xi[j] += (mu + ds[j] * dxi[j]) / t[j]
        reach *= 0.99
        unsettled *= 1 - reach
        for k in range(width):
            w[k] += reach * dw[k]
        for j in range(size):
            s[j], t[j] = s[j] + reach * ds[j], t[j] - reach * ds[j]
            u[j], xi[j] = u[j] + reach * du[j], xi[j] + reach * dxi[j]
    near = math.sqrt(max(relative_gap, 1e-16))
    for j in range(size):
        s[j] = 1.0 if xi[j] - u[j] > near else min(s[j], 1.0) if u[j] - xi[j] <= near and cost[j] > 0 else 0.0


@leaf
def _direction(s: Floats, by_row: Floats) -> float:
    """Fill in ds, du and dξ from Z·dw. Returns the inverse of the longest step, up to 1, that stays inside."""
    t, u, xi, ease, moved = by_row[0], by_row[1], by_row[2], by_row[3], by_row[4]
    ds, du, dxi, aim_u, aim_xi = by_row[5], by_row[6], by_row[7], by_row[8], by_row[9]
    for block in range(len(s) // WIDTH):
        change = load(ease, block) * (load(aim_u, block) - load(aim_xi, block) - load(moved, block))
        rise, fall = change / load(s, block), change / load(t, block)
        change_u = load(aim_u, block) - load(u, block) * rise
        change_xi = load(aim_xi, block) + load(xi, block) * fall
        store(ds, block, change)
        store(du, block, change_u)
        store(dxi, block, change_xi)
        worst = load(moved, 0) if block else splat(1.0)
        for rate in (0.0 - rise, fall, 0.0 - change_u / load(u, block), 0.0 - change_xi / load(xi, block)):
            worst = if_greater(rate, worst, rate, worst)
        store(moved, 0, worst)
    fastest = 1.0
    for lane in range(WIDTH):
        fastest = max(fastest, moved[lane])
    return fastest
