"""The public certified search."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from certune import _options
from certune._errors import ConvergenceError, InputError
from certune._models.penalised.penalty_values import Bounds
from certune._proving.branching import BranchAndBound, require_consistent
from certune._proving.clock import Clock, OutOfTime
from certune._proving.least_loss import LeastLoss
from certune._run.objective import Objective
from certune._search.diagonal import best_from_shared
from certune._search.minorant import log_middle
from certune._search.search import Search
from certune._threads import interruptible


@dataclass(frozen=True)
class LowerBound:
    """The least loss in the box lies between `lower` and `upper`."""

    lower: float
    upper: float
    """The loss at `alpha`; infinite only if Ctrl-C came before the first evaluation ended."""
    alpha: dict[str, float]
    """The best point that the search met."""
    closed: bool
    """Whether upper ≤ (1 + gap) · lower."""
    boxes: int
    """How many boxes were bounded."""
    reason: str
    """A sentence on why the search ended, which says so if the bound is weak."""


def lower_bound(
    objective: Objective, bounds: Bounds | None = None, gap: float = 0.01, seconds: float = 60
) -> LowerBound:
    """Prove a lower bound on the objective over the whole box, by branch and bound.

    It ends when the best loss met is at most 1 + `gap` times the bound, after `seconds`, or at Ctrl-C, and
    the bound is valid in each case. `bounds` is as in `minimize`. It uses the objective's threads.
    Compiling, on the first call, is not charged to `seconds`.
    """
    if not isinstance(objective, Objective):
        raise InputError(
            f"lower_bound takes a certune.Objective(model, data), not {type(objective).__name__}."
        )
    gap, seconds = _options.positive_number("gap", gap), _options.positive_number("seconds", seconds)
    space, mean, clock = objective.bounded(bounds), objective.mean, Clock(seconds)
    box = space.box
    centre = log_middle(box.lower, box.upper)
    goal = LeastLoss(mean, objective.data, box, gap, centre)
    search, ending = BranchAndBound(goal, mean.threads), "The time ran out"
    try:
        with interruptible():
            goal.evaluate(centre)
            _search_locally(goal, objective, clock.part(0.5))
            search.run(clock)
    except KeyboardInterrupt:
        ending = "The search was stopped"
    if search.closed:
        reason = "The gap is closed."
    elif search.weakness and (search.boxes or search.finished):
        reason = f"The bound is weak: {search.weakness}."
    else:
        reason = f"{ending} before the gap closed."
    require_consistent(search.lower, goal.upper, goal.upper)
    lower = min(search.lower, goal.upper)
    return LowerBound(lower, goal.upper, space.values(goal.alpha), search.closed, search.boxes, reason)


def _search_locally(goal: LeastLoss, objective: Objective, clock: Clock) -> None:
    """A good first point spares boxes, and is the answer where there is no minorant."""
    local = Search(goal.relaxation.box, 0, watch=lambda _: clock.check())
    with suppress(OutOfTime, ConvergenceError):
        best_from_shared(local, objective.mean)
    if local.latest is not None:  # it may come from a sample, or from the diagonal outside the box
        with suppress(OutOfTime):
            goal.visit(
                np.clip(local.latest.alpha, goal.relaxation.box.lower, goal.relaxation.box.upper), clock
            )
