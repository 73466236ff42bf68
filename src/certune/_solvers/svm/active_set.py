"""The SVM's exact solution, by an active set on its dual: max Σβ − ‖Zᵀβ‖²/2 over 0 ≤ β_j = C_j s_j ≤ C_j.

The free rows are independent and lie on the margin. They are kept as Z_F = LQ, with Q's rows orthonormal.
Then w = QᵀL⁻¹1 + (I − QᵀQ)g, where g sums β_j z_j over the other rows. That form has no cancellation
when the costs are huge, and every step raises the dual, so that many rows on the margin do no harm.
"""

import math
from typing import NamedTuple

import numpy as np

from certune._arrays import Floats, Ints
from certune._compile import leaf, routine
from certune._solvers import dense
from certune._solvers.svm import rows

_DEPENDENT = 1e-12
_ROUNDING = 1e-14


class Basis(NamedTuple):
    members: Ints
    q: Floats
    lower: Floats
    vector: Floats
    parts: Floats


@routine
def new_basis(size: int, width: int) -> Basis:
    most = min(size, width) + 1
    square = np.empty((most, most))
    return Basis(
        np.empty(most, dtype=np.int64), np.empty((most, width)), square, np.empty(width), np.empty(most)
    )


@routine
def finish(
    z: Floats,
    lengths: Floats,
    cost: Floats,
    s: Floats,
    w: Floats,
    basis: Basis,
    rounds: int,
    tolerance: float,
) -> int:
    """Move any s in [0, 1] to the optimum. Returns the number of free rows, or −1 if the rounds run out."""
    size, width = len(cost), len(w)
    by_row, by_member = np.zeros((3, size)), np.empty((2, len(basis.members)))
    is_free, beta, margin, level, change = by_row[0], by_row[1], by_row[2], by_member[0], by_member[1]
    members, parts = basis.members, basis.parts
    count = _free_interior_rows(z, lengths, s, is_free, basis, 0)
    dropped = False
    for _ in range(rounds):
        mass = 0.0
        for j in range(size):
            beta[j] = cost[j] * s[j] * (1 - is_free[j])
            mass += beta[j] * lengths[j]
        rows.combine(z, beta, w)
        if dense.project_off(basis.q, count, width, w, parts) <= _ROUNDING * mass:
            for k in range(width):
                w[k] = 0.0
        for a in range(count):
            level[a] = 1.0
        dense.forward(basis.lower, count, level)
        for a in range(count):
            change[a] = level[a] - parts[a]
            for k in range(width):
                w[k] += level[a] * basis.q[a, k]
        dense.backward(basis.lower, count, change)
        for a in range(count):
            j = members[a]
            aim, rounding = change[a] / cost[j], tolerance / 1000 * mass / (cost[j] * lengths[j])
            # A row that passes its bound only by rounding stays free, or it would leave and enter for ever.
            change[a] = (min(max(aim, 0.0), 1.0) if -rounding < aim < 1 + rounding else aim) - s[j]
        blocker, _ = _advance(s, members, change, count, 1.0)
        if blocker >= 0:
            count, dropped = _drop(basis, count, blocker, is_free), True
            continue

        rows.margins(z, w, margin)
        entrant, worst = -1, tolerance
        for j in range(size):
            short = 1 - margin[j]
            if (
                abs(short) > worst
                and cost[j] > 0
                and not is_free[j]
                and (s[j] < 1 if short > 0 else s[j] > 0)
            ):
                entrant, worst = j, abs(short)
        if entrant < 0:
            # The derivative needs every row whose multiplier is strictly inside its range to be spanned.
            return _free_interior_rows(z, lengths, s, is_free, basis, count) if dropped else count
        if _add(z, lengths, entrant, is_free, basis, count):
            count += 1
            continue

        # The entrant is a combination of the free rows: trade them for it, which leaves w as it is.
        rising = margin[entrant] < 1
        dense.backward(basis.lower, count, parts)
        for a in range(count):
            matters = abs(parts[a]) * lengths[members[a]] > 10 * _DEPENDENT * lengths[entrant]
            change[a] = (
                (-1 if rising else 1) * parts[a] * cost[entrant] / cost[members[a]] if matters else 0.0
            )
        blocker, reach = _advance(s, members, change, count, 1 - s[entrant] if rising else s[entrant])
        if blocker < 0:
            s[entrant] = rising
        else:
            s[entrant] += reach if rising else -reach
            count, dropped = _drop(basis, count, blocker, is_free), True
            count += _add(z, lengths, entrant, is_free, basis, count)
    return -1


@leaf
def _advance(s: Floats, members: Ints, change: Floats, count: int, most: float) -> tuple[int, float]:
    """Move the free s along `change`, by `most` or until one meets a bound. Returns that one, and the step."""
    blocker, reach = -1, most
    for a in range(count):
        if change[a] != 0:
            room = ((change[a] > 0) - s[members[a]]) / change[a]
            if room < reach:
                blocker, reach = a, room
    for a in range(count):
        s[members[a]] = min(max(s[members[a]] + reach * change[a], 0.0), 1.0)
    if blocker >= 0:
        s[members[blocker]] = change[blocker] > 0
    return blocker, reach


@leaf
def _free_interior_rows(
    z: Floats, lengths: Floats, s: Floats, is_free: Floats, basis: Basis, count: int
) -> int:
    for edge in (0.05, 0.0):  # those with the most room first
        for j in range(len(s)):
            if edge < s[j] < 1 - edge and not is_free[j] and count < z.shape[1]:
                count += _add(z, lengths, j, is_free, basis, count)
    return count


@leaf
def _add(z: Floats, lengths: Floats, j: int, is_free: Floats, basis: Basis, count: int) -> bool:
    """Free row j, unless the free rows span it. Either way `basis.parts` gets Q z_j."""
    width = z.shape[1]
    rows.row(z, j, basis.vector)
    new = dense.project_off(basis.q, count, width, basis.vector, basis.parts)
    if new <= _DEPENDENT * lengths[j] or count == width:
        return False
    for k in range(width):
        basis.q[count, k] = basis.vector[k] / new
    for a in range(count):
        basis.lower[count, a] = basis.parts[a]
    basis.lower[count, count], basis.members[count], is_free[j] = new, j, 1
    return True


@leaf
def _drop(basis: Basis, count: int, place: int, is_free: Floats) -> int:
    """Remove a free row, and make L triangular again by Givens rotations."""
    members, q, lower = basis.members, basis.q, basis.lower
    is_free[members[place]] = 0
    for a in range(place, count - 1):
        members[a] = members[a + 1]
        for b in range(a + 2):
            lower[a, b] = lower[a + 1, b]
    for a in range(place, count - 1):
        length = math.sqrt(lower[a, a] ** 2 + lower[a, a + 1] ** 2)
        cos, sin = lower[a, a] / length, lower[a, a + 1] / length
        for b in range(a, count - 1):
            lower[b, a], lower[b, a + 1] = (
                cos * lower[b, a] + sin * lower[b, a + 1],
                cos * lower[b, a + 1] - sin * lower[b, a],
            )
        for k in range(q.shape[1]):
            q[a, k], q[a + 1, k] = cos * q[a, k] + sin * q[a + 1, k], cos * q[a + 1, k] - sin * q[a, k]
    return count - 1
