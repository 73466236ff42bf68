"""A cold start for the SVM, by Mehrotra's interior-point method on d × d systems.

With multipliers C_j s_j and t = 1 − s, it follows w = Zᵀ(Cs), Zw + ξ − u = 1 and C·s·u = C·t·ξ = μ → 0.
It only guesses which rows are inside, on and outside the margin: the active set gives the answer.

Z is (rows, d, lanes). The lanes are eight problems or, if `alone`, eight parts of the rows of one.
"""

from typing import Any

import numpy as np

from certune._arrays import Floats
from certune._compile import leaf, routine
from certune._solvers import lane_algebra as algebra
from certune._solvers.lanes import WIDTH, Lanes, if_greater, largest, load, root, splat, store, total

_ROUNDS = 80
_BLOCKS_FOR_A_ROUND = 50  # many rows of unequal cost cut the steps short, and the active set is slower still
_TILE = 16  # rows that stay in the fastest cache, beside the normal matrix
_GAP = 1e-2  # over the number of rows: more of them lie near the margin, and each wrong guess costs more


@routine
def guess(z: Floats, cost: Floats, s: Floats, alone: Any) -> None:
    """`alone` is a NumPy flag, since a literal one would compile all this twice."""
    size, width = len(z), z.shape[1]
    by_row, by_column = (
        aligned(14 * size).reshape(14, size * WIDTH),
        aligned(2 * width).reshape(2, width * WIDTH),
    )
    normal, tile = aligned(algebra.row_start(width)), aligned(_TILE * width)
    _follow(z, cost, s, alone, by_row, by_column[0], by_column[1], normal, tile)


@routine
def aligned(count: int) -> Floats:
    spare = np.zeros((count + 1) * WIDTH)
    start = -np.int64(spare.ctypes.data) % (8 * WIDTH) // 8
    return spare[start : start + count * WIDTH]


@leaf
def _summed(value: Lanes, alone: bool) -> Lanes:
    """Over all of a problem's rows."""
    return splat(total(value)) if alone else value


@leaf
def _follow(
    z: Floats,
    cost: Floats,
    s: Floats,
    alone: bool,
    by_row: Floats,
    w: Floats,
    dw: Floats,
    normal: Floats,
    tile: Floats,
) -> None:
    size, width = len(z), z.shape[1]
    t, u, xi, ease, ds, du, dxi = by_row[0], by_row[1], by_row[2], by_row[3], by_row[4], by_row[5], by_row[6]
    aim_u, aim_xi, slack = by_row[7], by_row[8], by_row[9]
    per_s, per_t, per_u, per_xi = by_row[10], by_row[11], by_row[12], by_row[13]
    dearest = count = splat(0.0)
    for j in range(size):
        dearest = if_greater(load(cost, j), dearest, load(cost, j), dearest)
        count += if_greater(load(cost, j), 0.0, 1.0, 0.0)
    dearest, count = splat(largest(dearest)) if alone else dearest, _summed(count, alone)
    for j in range(size):  # a cheap row starts far from its bounds, so that it never cuts a step short
        store(slack, j, if_greater(load(cost, j), 0.0, dearest / load(cost, j), 1.0))
        store(s, j, 0.5)
        store(t, j, 0.5)
        store(u, j, load(slack, j))
        store(xi, j, load(slack, j) + 1.0)
    tolerance = _GAP / count
    unsettled = relative_gap = splat(1.0)
    for _ in range(_ROUNDS + size // _BLOCKS_FOR_A_ROUND):
        gap = objective = splat(0.0)
        for j in range(size):
            inside, outside = load(s, j), load(t, j)
            gap += load(cost, j) * (inside * load(u, j) + outside * load(xi, j))
            objective += load(cost, j) * load(xi, j)
            store(ease, j, inside * outside / (load(xi, j) * inside + load(u, j) * outside))
            # Division is slow, so each serves two reciprocals, and those serve the whole round.
            per_st, per_uxi = 1.0 / (inside * outside), 1.0 / (load(u, j) * load(xi, j))
            store(per_s, j, outside * per_st)
            store(per_t, j, inside * per_st)
            store(per_u, j, load(xi, j) * per_uxi)
            store(per_xi, j, load(u, j) * per_uxi)
            store(aim_u, j, 0.0 - load(u, j))
            store(aim_xi, j, 0.0 - load(xi, j))
        gap = _summed(gap, alone)
        relative_gap = gap / (_summed(objective, alone) + algebra.dot(w, 0, w, 0, width) * 0.5)
        moving = if_greater(relative_gap + unsettled, tolerance, 1.0, 0.0)
        if total(moving) == 0:
            break
        _factorise_normal(z, cost, ease, alone, normal, tile)
        reach = splat(0.0)
        for corrected in range(2):
            for j in range(size):  # ds is free until the direction is found
                pull = load(s, j) + load(ease, j) * (load(aim_u, j) - load(aim_xi, j))
                store(ds, j, load(cost, j) * pull)
            algebra.combine(z, size, width, ds, dw)
            for k in range(width):
                store(dw, k, _summed(load(dw, k), alone) - load(w, k))
            algebra.solve(normal, width, dw, 0)
            reach = _direction(z, dw, alone, by_row)
            if not corrected:
                left = splat(0.0)
                for j in range(size):
                    along = reach * load(ds, j)
                    left += load(cost, j) * (
                        (load(s, j) + along) * (load(u, j) + reach * load(du, j))
                        + (load(t, j) - along) * (load(xi, j) + reach * load(dxi, j))
                    )
                kept = _summed(left, alone) / gap
                centre = kept * kept * kept * gap / (count * dearest * 2.0)
                for j in range(size):
                    mu = centre * load(slack, j)
                    store(aim_u, j, load(aim_u, j) + (mu - load(ds, j) * load(du, j)) * load(per_s, j))
                    store(aim_xi, j, load(aim_xi, j) + (mu + load(ds, j) * load(dxi, j)) * load(per_t, j))
        reach = if_greater(moving, 0.0, reach * 0.99, 0.0)
        unsettled *= 1.0 - reach
        algebra.add_multiple(w, 0, reach, dw, 0, width)
        algebra.add_multiple(s, 0, reach, ds, 0, size)
        algebra.add_multiple(t, 0, 0.0 - reach, ds, 0, size)
        algebra.add_multiple(u, 0, reach, du, 0, size)
        algebra.add_multiple(xi, 0, reach, dxi, 0, size)
    near = root(if_greater(relative_gap, 1e-16, relative_gap, 1e-16))
    for j in range(size):
        short = load(xi, j) - load(u, j)
        on_margin = if_greater(short + near, 0.0, if_greater(1.0, load(s, j), load(s, j), 1.0), 0.0)
        store(s, j, if_greater(load(cost, j), 0.0, if_greater(short, near, 1.0, on_margin), 0.0))


@leaf
def _factorise_normal(
    z: Floats, cost: Floats, ease: Floats, alone: bool, normal: Floats, tile: Floats
) -> None:
    """I + Zᵀ diag(C·ease) Z."""
    width = z.shape[1]
    algebra.clear(normal, 0, algebra.row_start(width))
    for first in range(0, len(z), _TILE):
        count = min(_TILE, len(z) - first)
        for j in range(count):
            size = root(load(cost, first + j) * load(ease, first + j))
            for k in range(width):
                store(tile, j * width + k, size * load(z, (first + j) * width + k))
        algebra.add_outer_products(normal, width, tile, width, count)
    for k in range(algebra.row_start(width) * alone):
        store(normal, k, total(load(normal, k)))
    for k in range(width):
        at = algebra.row_start(k) + k
        store(normal, at, load(normal, at) + 1.0)
    algebra.factorise(normal, width, 1e-14)


@leaf
def _direction(z: Floats, dw: Floats, alone: bool, by_row: Floats) -> Lanes:
    """Fill in ds, du and dξ. Returns the longest step, up to 1, that stays inside."""
    u, xi, ease, ds, du, dxi = by_row[1], by_row[2], by_row[3], by_row[4], by_row[5], by_row[6]
    aim_u, aim_xi = by_row[7], by_row[8]
    per_s, per_t, per_u, per_xi = by_row[10], by_row[11], by_row[12], by_row[13]
    algebra.products(z, len(z), z.shape[1], dw, ds)
    fastest = splat(1.0)
    for j in range(len(z)):
        change = load(ease, j) * (load(aim_u, j) - load(aim_xi, j) - load(ds, j))
        rise, fall = change * load(per_s, j), change * load(per_t, j)
        change_u, change_xi = load(aim_u, j) - load(u, j) * rise, load(aim_xi, j) + load(xi, j) * fall
        store(ds, j, change)
        store(du, j, change_u)
        store(dxi, j, change_xi)
        for rate in (0.0 - rise, fall, 0.0 - change_u * load(per_u, j), 0.0 - change_xi * load(per_xi, j)):
            fastest = if_greater(rate, fastest, rate, fastest)
    return 1.0 / (splat(largest(fastest)) if alone else fastest)
