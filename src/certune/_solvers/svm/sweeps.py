"""A cold start for eight SVMs with low costs, by coordinate ascent on the dual.

A sweep costs a fraction of an interior-point round, and a few are enough while the rows hardly interact.
Like that method it only guesses. Z is (rows, d, lanes), and the multipliers are C_j s_j.
"""

import numpy as np

from certune._arrays import Floats
from certune._compile import leaf, routine
from certune._solvers import lane_algebra as algebra
from certune._solvers.lanes import if_greater, largest, load, splat, store

_MOST_COUPLING = 5.0  # the mean eigenvalue of ZᵀCZ, which sets the rate of convergence
_MOST_SWEEPS = 16
_SETTLED = 1e-2  # the largest change of a row's own margin in a sweep


@routine
def guess(z: Floats, cost: Floats, s: Floats) -> bool:
    """False, with no guess, if the costs are too high."""
    return _sweep(z, cost, s, np.empty(len(cost)), np.zeros(z.shape[1] * z.shape[2]))


@leaf
def _sweep(z: Floats, cost: Floats, s: Floats, curvature: Floats, w: Floats) -> bool:
    size, width = len(z), z.shape[1]
    coupling = splat(0.0)
    for j in range(size):
        store(curvature, j, load(cost, j) * algebra.dot(z, j * width, z, j * width, width))
        store(s, j, 0.0)
        coupling += load(curvature, j)
    if not largest(coupling) <= _MOST_COUPLING * width:
        return False
    for _ in range(_MOST_SWEEPS):
        moved = splat(0.0)
        for j in range(size):
            aim = load(s, j) + (1.0 - algebra.dot(z, j * width, w, 0, width)) / load(curvature, j)
            aim = if_greater(aim, 1.0, 1.0, if_greater(aim, 0.0, aim, 0.0))
            step = if_greater(load(cost, j), 0.0, aim - load(s, j), 0.0)
            store(s, j, if_greater(load(cost, j), 0.0, aim, 0.0))
            algebra.add_multiple(w, 0, step * load(cost, j), z, j * width, width)
            change = step * load(curvature, j)
            moved = if_greater(change * change, moved, change * change, moved)
        if largest(moved) < _SETTLED**2:
            break
    return True
