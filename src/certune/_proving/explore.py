"""Looking for a better basin by branch and bound, within a count of boxes and not a time."""

from certune import _progress
from certune._arrays import Floats
from certune._data.instance_set import InMemory
from certune._proving.branching import BranchAndBound
from certune._proving.clock import Clock
from certune._proving.least_loss import LeastLoss
from certune._search.criterion import Criterion
from certune._search.mean_loss import MeanLoss
from certune._search.space import Box

_EXPLORED_GAP = 1e-2
_EXPLORED_INSTANCES = 400
_EXPLORED_BOXES = 1000
_EXPLORED_WORK = 4e10  # operations, so that there are fewer boxes where each is dear


def explore(
    criterion: Criterion, tuning: InMemory, box: Box, clip: float | None, alpha: Floats, threads: int
) -> Floats:
    """A point with a lower tuning loss than `alpha`, or `alpha` itself. No clock is consulted."""
    text, clock = "Looking for a better basin", Clock()
    _progress.stage(text)
    sample = tuning.take(slice(_EXPLORED_INSTANCES))
    mean = MeanLoss.of(criterion, sample, threads).clipped(clip)
    goal = LeastLoss(mean, sample, box, _EXPLORED_GAP, alpha)
    goal.visit(alpha, clock)  # the bottom of alpha's own basin, on the sample
    own_basin, search = goal.upper, BranchAndBound(goal, threads)
    search.run(clock, 0)  # prepares the minorants, which know what a box costs
    most = min(_EXPLORED_BOXES, _EXPLORED_WORK // goal.relaxation.effort)
    search.run(clock, most, lambda: _progress.passing(f"{text}: loss {goal.upper:.6g}, box {search.boxes}"))
    if len(sample) < len(tuning):
        if goal.upper >= own_basin * (1 - 100 * mean.tolerance):
            return alpha
        mean = MeanLoss.of(criterion, tuning, threads).clipped(clip)
        goal, found = LeastLoss(mean, tuning, box, _EXPLORED_GAP, alpha), goal.alpha
        goal.visit(found, clock)
    return goal.alpha if goal.upper < mean(alpha).loss * (1 - 10 * mean.tolerance) else alpha
