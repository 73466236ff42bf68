"""The two uses of the global search in `tune`: looking for a better alpha, and proving how good it is."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from certune._arrays import Floats
from certune._certify.regret import Regret, regret_statement
from certune._certify.statements import Statement, not_made, too_few
from certune._data.dataset import Dataset
from certune._errors import CertuneError
from certune._search import local
from certune._search.mean_loss import MeanLoss
from certune._search.proving.branching import BranchAndBound, require_consistent
from certune._search.proving.clock import Clock
from certune._search.proving.least_loss import LeastLoss
from certune._search.task import Box, Task
from certune._tuning import progress
from certune._wording import at_most

_GAP = 1e-3  # a share of the loss, within which a proof is finished
_EXPLORED_GAP = 1e-2
_EXPLORED_INSTANCES = 400
_EXPLORED_BOXES = 1000
_EXPLORED_WORK = 4e10  # operations, so that there are fewer boxes where each is dear
_ETA_SHARE = 0.25  # of the time, while the regret's gap is open too


@dataclass(frozen=True)
class Proof:
    eta: float | None
    """How far the counted draws' mean loss at alpha can be above its least value in the box."""
    regret: Statement


def explore(task: Task, tuning: Dataset, box: Box, clip: float | None, alpha: Floats, threads: int) -> Floats:
    """A point with a lower tuning loss than `alpha`, or `alpha` itself. No clock is consulted."""
    text, clock = "Looking for a better basin", Clock()
    progress.stage(text)
    sample = tuning.take(slice(_EXPLORED_INSTANCES))
    mean = MeanLoss.of(task, sample, threads).clipped(clip)
    goal = LeastLoss(mean, sample, box, _EXPLORED_GAP, alpha)
    goal.visit(alpha, clock)  # the bottom of alpha's own basin, on the sample
    own_basin, search = goal.upper, BranchAndBound(goal, threads)
    search.run(clock, 0)  # prepares the minorants, which know what a box costs
    most = min(_EXPLORED_BOXES, _EXPLORED_WORK // goal.terrain.effort)
    search.run(clock, most, _watcher(text, search, lambda: f"loss {goal.upper:.6g}"))
    if len(sample) < len(tuning):
        if goal.upper >= own_basin * (1 - 100 * local.IMPROVEMENT):
            return alpha
        mean = MeanLoss.of(task, tuning, threads).clipped(clip)
        goal, found = LeastLoss(mean, tuning, box, _EXPLORED_GAP, alpha), goal.alpha
        goal.visit(found, clock)
    return goal.alpha if goal.upper < mean(alpha).loss * (1 - 10 * local.IMPROVEMENT) else alpha


def prove(
    task: Task,
    alpha: Floats,
    box: Box,
    clip: float,
    *,
    counted: Dataset,
    held_out: Dataset,
    held_out_losses: Floats,
    delta: float,
    seconds: float,
    threads: int,
) -> Proof:
    """Bound η on `counted` and the regret on `held_out`. The clock and Ctrl-C only widen the two bounds."""
    clock = Clock(seconds)
    refusal, loss = too_few(len(held_out_losses)), math.inf
    for_eta = for_regret = goal = None
    try:
        progress.stage("Proving that no other alpha does much better")
        if not refusal:
            goal = Regret(task, held_out, box, clip, held_out_losses, delta, _GAP, threads)
            for_regret = BranchAndBound(goal, threads)
        if len(counted):
            least = LeastLoss(MeanLoss.of(task, counted, threads).clipped(clip), counted, box, _GAP, alpha)
            loss = least.evaluate(alpha)
            for_eta = BranchAndBound(least, threads)
        # The regret is the sharper statement, so it gets most of the time. Each inherits what the other spares.
        if for_eta and for_regret:
            _bound_eta(for_eta, loss, clock.part(_ETA_SHARE))
        if for_regret:
            _bound_regret(for_regret, clock)
        if for_eta:
            _bound_eta(for_eta, loss, clock)
    except KeyboardInterrupt:
        progress.note("The proof was stopped. Its bounds hold, and are wider than they could be.")
    try:
        for search in filter(None, (for_regret, for_eta)):
            require_consistent(search.lower, search.goal.upper, clip)
    except CertuneError as fault:
        progress.note(str(fault))
        return Proof(None, not_made(str(fault), delta, len(held_out_losses)))
    if for_regret and goal:
        regret = regret_statement(for_regret, goal)
    else:
        regret = not_made(
            refusal or "The run was stopped before this statement was made.", delta, len(held_out_losses)
        )
    if not for_eta:
        return Proof(None, regret)
    if for_eta.weakness:
        progress.note(f"The bound on the tuning loss's optimality gap is weak: {for_eta.weakness}.")
    details = {"closed": for_eta.closed, "boxes": for_eta.boxes, "weakness": for_eta.weakness}
    return Proof(_eta(for_eta, loss), {**regret, "eta_search": details})


def _eta(search: BranchAndBound, loss: float) -> float:
    """The bound covers every training minimiser, so this holds for the optimistic loss as well."""
    return math.nextafter(max(loss - search.lower, 0.0), math.inf)


def _bound_eta(search: BranchAndBound, loss: float, clock: Clock) -> None:
    def state() -> str:
        return f"at most {at_most(_eta(search, loss), 3)} above its least"

    search.run(clock, watch=_watcher("Proving the tuning loss", search, state))


def _bound_regret(search: BranchAndBound, clock: Clock) -> None:
    def state() -> str:
        return f"at most {at_most(-search.lower, 3)}, closing on {abs(search.goal.upper):.3g}"

    search.run(clock, watch=_watcher("Proving the regret", search, state))


def _watcher(text: str, search: BranchAndBound, state: Callable[[], str]) -> Callable[[], None]:
    return lambda: progress.passing(f"{text}: {state()}, box {search.boxes}")
