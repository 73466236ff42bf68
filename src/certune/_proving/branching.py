"""Best-first branch and bound. Its steps depend on neither the clock nor the number of threads."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from certune._arrays import Floats, Ints
from certune._errors import CertuneError
from certune._proving.clock import Clock, OutOfTime
from certune._proving.frontier import MOST_BOXES, Frontier, Open
from certune._proving.relaxation import Relaxation
from certune._threads import in_parallel
from certune._wording import counted

_MOST_SPLITS = 128  # in one round
_NARROWEST = 1e-9  # in log alpha


class Goal(ABC):
    """A function of alpha that rises with every draw's loss, and whose least value is to be bounded."""

    relaxation: Relaxation
    trivial: float
    """The bound that the minorant 0 gives."""

    @property
    @abstractmethod
    def upper(self) -> float:
        """The least value met so far."""

    @abstractmethod
    def bounds(self, values: Floats) -> Floats:
        """A lower bound on each of B boxes, from the draws' minorants at its corners (B, draws, 2^k)."""

    @abstractmethod
    def estimates(self, losses: Floats) -> Floats:
        """The values (B, K) at points where the draws' losses are (B, draws, K)."""

    @abstractmethod
    def visit(self, alpha: Floats, clock: Clock) -> None:
        """Evaluate a point with the model's own solver, and keep it if it is the best."""

    @property
    @abstractmethod
    def enough(self) -> float:
        """The lower bound at which the gap counts as closed. It never rises."""


class _Found(NamedTuple):
    bounds: Floats
    blame: Floats
    cuts: Floats
    unbounded: Ints
    estimates: Floats
    points: Floats


class BranchAndBound:
    """`lower` is a valid bound at every moment, so a run may be stopped anywhere."""

    def __init__(self, goal: Goal, threads: int) -> None:
        self.goal, self._threads = goal, threads
        self.lower, self.boxes = goal.trivial, 0
        self._frontier = Frontier()
        self._unbounded = goal.relaxation.problems
        self._prepared = self._exhausted = False

    @property
    def closed(self) -> bool:
        return self.lower >= self.goal.enough

    @property
    def finished(self) -> bool:
        return self.closed or self._exhausted

    @property
    def weakness(self) -> str | None:
        """Why more time would not close the gap, as a clause; None if nothing is known against it."""
        relaxation = self.goal.relaxation
        if self.closed:
            return None
        if relaxation.is_trivial:
            return f"only the trivial minorant 0 applies, because {relaxation.weakness}"
        if self._unbounded and self.boxes:
            return (
                f"only the trivial minorant 0 applies to {self._unbounded:,} of {counted(relaxation.problems, 'fit')} "
                f"where the bound is lowest, because {relaxation.weakness}"
            )
        if self._exhausted and self._frontier.overflowed:
            return f"the queue reached its cap of {MOST_BOXES:,} boxes"
        if self._exhausted:
            return "the minorants and their allowance for rounding leave a gap even on the narrowest boxes"
        return None

    def run(
        self, clock: Clock, most_boxes: float = math.inf, watch: Callable[[], None] = lambda: None
    ) -> None:
        """Go on until the gap closes or a budget ends. After any exception, do not run it again."""
        try:
            if not self._prepared and not self.closed:
                self.goal.relaxation.prepare(self._threads, clock)
                self._prepared, self._exhausted = True, self.goal.relaxation.is_trivial
            while not self.finished and self.boxes < most_boxes:
                self._round(clock)
                watch()
        except OutOfTime:
            pass
        except BaseException:
            clock.stop()  # ends the jobs under way
            raise

    def _round(self, clock: Clock) -> None:
        goal, frontier, box = self.goal, self._frontier, self.goal.relaxation.box
        if self.boxes:
            # Small rounds keep the order near to best-first, and large ones keep the threads busy.
            parents = frontier.pop(min(1 + self.boxes // 32, _MOST_SPLITS), goal.enough)
            if not parents:
                self._exhausted = True
                return
            ends, inherited = _halves(parents), np.repeat([parent.bound for parent in parents], 2)
        else:
            parents, ends, inherited = [], np.array([[box.lower, box.upper]]), np.array([goal.trivial])
        size = min(goal.relaxation.boxes_in_a_job, -(-len(ends) // self._threads))
        jobs = [ends[start : start + size] for start in range(0, len(ends), size)]
        try:
            outcomes = in_parallel(partial(self._survey, clock), jobs, self._threads)
        except OutOfTime:
            frontier.restore(parents)
            raise
        found = _Found(*map(np.concatenate, zip(*outcomes, strict=True)))
        self._file(ends, np.fmax(found.bounds, inherited), found)
        self.boxes += len(ends)
        self.lower, self._unbounded = frontier.least
        best = np.unravel_index(np.argmin(found.estimates), found.estimates.shape)
        if found.estimates[best] + 1e-6 * abs(found.estimates[best]) < goal.upper:
            goal.visit(np.clip(found.points[best], box.lower, box.upper), clock)

    def _survey(self, clock: Clock, ends: Floats) -> _Found:
        means = self.goal.relaxation.survey(ends[:, 0], ends[:, 1], clock)
        bounds, estimates = self.goal.bounds(means.values), self.goal.estimates(means.losses)
        return _Found(bounds, means.blame, means.cuts, means.unbounded, estimates, means.points)

    def _file(self, ends: Floats, bounds: Floats, found: _Found) -> None:
        axes, enough = self.goal.relaxation.axes, self.goal.enough
        widths = np.log(ends[:, 1] / ends[:, 0])
        # Blame is a guess, so width counts too: no axis stays wide for ever while the others shrink.
        scores = np.zeros_like(widths)
        scores[:, axes] = found.blame + 1e-3 * found.blame.sum(axis=1, keepdims=True) + 1e-100
        scores *= np.where(widths > _NARROWEST, widths, 0) ** 0.25
        chosen = np.where(scores.any(axis=1), scores.argmax(axis=1), -1)
        cuts = np.clip(found.cuts, ends[:, 0], ends[:, 1])[np.arange(len(ends)), chosen]
        for box, bound, axis, cut, unbounded in zip(
            ends, bounds.tolist(), chosen.tolist(), cuts.tolist(), found.unbounded.tolist(), strict=True
        ):
            if bound >= enough or axis < 0:
                self._frontier.set_aside(bound, unbounded)
            else:
                self._frontier.push(bound, box.tobytes(), axis, cut, unbounded)


def _halves(parents: list[Open]) -> Floats:
    """Both halves of each box, which share their cut exactly: (2B, 2, tuned)."""
    ends = np.frombuffer(b"".join(parent.ends for parent in parents)).reshape(len(parents), 2, -1)
    first, axes = 2 * np.arange(len(parents)), [parent.axis for parent in parents]
    halves = np.repeat(ends, 2, axis=0)
    halves[first, 1, axes] = halves[first + 1, 0, axes] = [parent.cut for parent in parents]
    return halves


def require_consistent(lower: float, attained: float, scale: float) -> None:
    """A bound above a value that was attained proves a fault, and must never pass for a closed gap."""
    if lower > attained + 1e-6 * scale:
        raise CertuneError(
            f"The model's minorant gives the lower bound {lower:.6g}, above the value {attained:.6g} that was "
            "attained. It disagrees with the model's loss, so nothing can be proved."
        )
