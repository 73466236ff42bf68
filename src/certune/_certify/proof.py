"""Proving that no other alpha does much better than the tuned one."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from certune import _progress
from certune._arrays import Floats
from certune._certify.regret import LeastBound, regret_statement
from certune._certify.statements import STOPPED, not_made, too_few
from certune._data.instance_set import InMemory
from certune._errors import CertuneError
from certune._proving.branching import BranchAndBound, require_consistent
from certune._proving.clock import Clock
from certune._proving.least_loss import LeastLoss
from certune._search.criterion import Criterion
from certune._search.mean_loss import MeanLoss
from certune._search.space import Box
from certune._store.certificate import GapSearch, Regret, Uniform
from certune._wording import at_most

_GAP = 1e-3  # a share of the loss, within which a proof is finished
_ETA_SHARE = 0.25  # of the time, while the regret's gap is open too


@dataclass(frozen=True)
class Proof:
    eta: float | None
    """How far the counted draws' mean loss at alpha can be above its least value in the box."""
    regret: Regret
    uniform: Uniform | None = None
    """Where the proof gives its own, and needs no structure."""


def prove(
    criterion: Criterion,
    alpha: Floats,
    box: Box,
    clip: float,
    *,
    counted: InMemory,
    held_out: InMemory,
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
        _progress.stage("Proving that no other alpha does much better")
        if not refusal:
            goal = LeastBound(criterion, held_out, box, clip, held_out_losses, delta, _GAP, threads)
            for_regret = BranchAndBound(goal, threads)
        if len(counted):
            least = LeastLoss(
                MeanLoss.of(criterion, counted, threads).clipped(clip), counted, box, _GAP, alpha
            )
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
        _progress.note("The proof was stopped. Its bounds hold, and are wider than they could be.")
    try:
        for search in filter(None, (for_regret, for_eta)):
            require_consistent(search.lower, search.goal.upper, clip)
    except CertuneError as fault:
        _progress.note(str(fault))
        return Proof(None, not_made(Regret, str(fault), delta, len(held_out_losses)))
    if for_regret and goal:
        regret = regret_statement(for_regret, goal)
    else:
        regret = not_made(Regret, refusal or STOPPED, delta, len(held_out_losses))
    if not for_eta:
        return Proof(None, regret)
    if for_eta.weakness:
        _progress.note(f"The bound on the tuning loss's optimality gap is weak: {for_eta.weakness}.")
    details = GapSearch(for_eta.closed, for_eta.boxes, for_eta.weakness)
    return Proof(_eta(for_eta, loss), replace(regret, eta_search=details))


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
    return lambda: _progress.passing(f"{text}: {state()}, box {search.boxes}")
