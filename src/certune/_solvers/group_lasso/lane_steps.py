"""The work of steps.py for eight problems at once. It gives up on a lane that is singular or slow to settle."""

from typing import NamedTuple

from certune._arrays import Floats
from certune._compile import leaf
from certune._solvers import lane_algebra as algebra
from certune._solvers import lanes
from certune._solvers.group_lasso.steps import TIGHT
from certune._solvers.lanes import if_greater, load, root, splat, store, total

_MOST_GROUPS = 128  # with more, most are off, and a working set is quicker
_LEAST_PIVOT = 1e-9
_SWEEPS = 6


class Scratch(NamedTuple):
    hessian: Floats
    factor: Floats
    vectors: Floats
    step: Floats
    descent: Floats
    settled: Floats  # 1 in the lanes whose answer stands

    @classmethod
    def sized(cls, groups: int) -> "Scratch":
        square = algebra.triangle(groups) * (groups <= _MOST_GROUPS)
        return cls(*lanes.empties((square,), (square,), (6, groups), (groups,), (), ()))


@leaf
def fill_hessian(whitened: Floats, rank: int, scratch: Scratch) -> None:
    stride = whitened.shape[1]
    for i in range(len(whitened) if len(scratch.hessian) else 0):
        for j in range(i + 1):
            entry = algebra.dot(whitened, i * stride, whitened, j * stride, rank)
            store(scratch.hessian, algebra.row_start(i) + j, entry * 2.0)


@leaf
def _factorise_among(chosen: Floats, scratch: Scratch) -> None:
    """Factorise H on the groups where `chosen` is 1. A lane with a small pivot is no longer settled."""
    for i in range(len(chosen)):
        top = algebra.row_start(i)
        for j in range(i + 1):
            store(scratch.factor, top + j, load(scratch.hessian, top + j) * load(chosen, i) * load(chosen, j))
    least = algebra.factorise(scratch.factor, len(chosen), 1e-16)
    store(scratch.settled, 0, if_greater(least, _LEAST_PIVOT, 1.0, 0.0))


@leaf
def newton_step(sigma: Floats, alpha: Floats, lengths: Floats, wanted: Floats, scratch: Scratch) -> None:
    """As in steps.py, but every group that is on the wrong side of its bound changes sides at once."""
    store(scratch.settled, 0, 0.0)
    if not len(scratch.hessian):
        return
    size, vectors = len(alpha), scratch.vectors
    stretch, slope, free, point, pull, move = (
        vectors[0],
        vectors[1],
        vectors[2],
        vectors[3],
        vectors[4],
        vectors[5],
    )
    for i in range(size):
        length = load(lengths, i)
        live = if_greater(length, 1e-100 * alpha[i], 1.0, 0.0)
        store(stretch, i, if_greater(live, 0.0, root((length + alpha[i]) * (alpha[i] / 2)) / length, 1.0))
        store(slope, i, (alpha[i] - length) * (length + alpha[i]) * 0.5 / load(stretch, i))
        store(free, i, if_greater(load(sigma, i), 0.0, live, if_greater(length, alpha[i], 1.0, 0.0)))
    for _ in range(_SWEEPS):
        for i in range(size):
            store(point, i, (load(free, i) - 1.0) * load(sigma, i) * load(stretch, i))
        algebra.symmetric_product(scratch.hessian, size, point, pull)
        for i in range(size):
            store(move, i, 0.0 - load(slope, i) - load(pull, i))
        _factorise_among(free, scratch)
        algebra.solve(scratch.factor, size, move, 0)
        algebra.add_multiple(point, 0, splat(1.0), move, 0, size)
        algebra.symmetric_product(scratch.hessian, size, point, pull)
        changes = descent = splat(0.0)
        for i in range(size):
            step = if_greater(load(free, i), 0.0, load(point, i) / load(stretch, i), 0.0 - load(sigma, i))
            store(scratch.step, i, step)
            descent += load(slope, i) * load(point, i)
            stays = if_greater(step + load(sigma, i), 0.0, 1.0, 0.0)
            enters = if_greater(0.0, load(slope, i) + load(pull, i), 1.0, 0.0)
            now = if_greater(load(free, i), 0.0, stays, enters)
            changes += (now - load(free, i)) * (now - load(free, i))
            store(free, i, now)
        store(scratch.descent, 0, descent)
        hopeful = total(changes * load(scratch.settled, 0) * load(wanted, 0))
        store(scratch.settled, 0, if_greater(changes, 0.0, 0.0, load(scratch.settled, 0)))
        if hopeful == 0:
            return


@leaf
def rule_out_ties(sigma: Floats, alpha: Floats, lengths: Floats, scratch: Scratch) -> None:
    """Settle the lanes whose minimiser is surely unique."""
    store(scratch.settled, 0, 0.0)
    if len(scratch.hessian):
        tight = scratch.vectors[0]
        for i in range(len(alpha)):
            nearly_on = if_greater(load(lengths, i), (1 - TIGHT) * alpha[i], 1.0, 0.0)
            store(tight, i, if_greater(load(sigma, i), 0.0, 1.0, nearly_on))
        _factorise_among(tight, scratch)


@leaf
def hypergradient(sigma: Floats, alpha: Floats, slopes: Floats, scratch: Scratch) -> None:
    """As in steps.py. A lane that is not settled keeps its slopes in σ."""
    store(scratch.settled, 0, 0.0)
    if len(scratch.hessian):
        on, right = scratch.vectors[0], scratch.vectors[1]
        for i in range(len(alpha)):
            store(on, i, if_greater(load(sigma, i), 0.0, 1.0, 0.0))
            store(right, i, load(slopes, i))
        _factorise_among(on, scratch)
        algebra.solve(scratch.factor, len(alpha), right, 0)
        for i in range(len(alpha)):
            store(
                slopes,
                i,
                if_greater(load(scratch.settled, 0), 0.0, load(right, i) * -alpha[i], load(slopes, i)),
            )
