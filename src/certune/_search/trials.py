"""The evaluations of a costly loss: each pair of values and instance is evaluated once, within a budget."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from certune._arrays import Floats, Ints
from certune._errors import InputError
from certune._search.journal import Journal
from certune._search.parameters import Values

_WARM_UP_STEPS = 2
_SECONDS_IN_A_STEP = 20  # about as much work as a kill may lose


class Outcome(NamedTuple):
    loss: float
    gradient: list[float] | None = None
    failure: str | None = None
    """What went wrong, if the loss is only the one that a failure counts as."""


Evaluate = Callable[[Sequence[tuple[Values, int]]], list[Outcome]]
"""From values, each with the number of an instance."""


@dataclass(eq=False)
class Candidate:
    values: Values
    losses: dict[int, float] = field(default_factory=dict)  # by instance, unclipped
    gradients: dict[int, list[float]] = field(default_factory=dict)


@dataclass
class Trials:
    """Times are journalled with the losses, so a resumed run decides as the stopped one did."""

    instances: int
    evaluate: Evaluate
    journal: Journal
    slots: int
    reserved: int
    """Evaluations that the budget must also cover: the winner's on every instance, and the held-out ones."""
    evaluations: float = math.inf
    seconds: float = math.inf
    failure: float | None = None
    candidates: dict[tuple[Any, ...], Candidate] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    made: int = 0
    elapsed: float = 0.0
    _steps: int = 0
    _longest: list[tuple[float, int]] = field(default_factory=list)
    _clock: float = field(default_factory=lambda: monotonic())

    def enter(self, values: Values) -> Candidate:
        return self.candidates.setdefault(tuple(sorted(values.items())), Candidate(values))

    @property
    def left(self) -> float:
        """The evaluations that a search may still make. For a budget of seconds, it is an estimate."""
        in_time = (self.seconds - self.elapsed) * self._rate
        return min(self.evaluations - self.made, in_time) - self.reserved

    @property
    def _rate(self) -> float:
        """Evaluations a second, without the longest steps: they may have compiled code or started processes."""
        longest = self._longest if self._steps > _WARM_UP_STEPS else []
        seconds = self.elapsed - sum(each for each, _ in longest)
        return max(self.made - sum(count for _, count in longest), 1) / max(seconds, 1e-6)

    def warm_up(self, default: Candidate) -> None:
        """A budget of seconds needs times to go by."""
        for size in [1] if self.seconds == math.inf else [1, 2, 2 + 2 * self.slots]:
            self.losses([default], np.arange(min(size, self.instances)))

    def cost(self, field: Sequence[Candidate], sample: Ints) -> int:
        return len(_unknown(field, sample))

    def losses(self, field: Sequence[Candidate], sample: Ints) -> Floats:
        """(candidates, sample), unclipped."""
        wanted = _unknown(field, sample)
        while wanted:
            wanted = wanted[self._advance(wanted) :]
        return np.array([[each.losses[at] for at in sample.tolist()] for each in field])

    def step(self, compute: Callable[[], Any]) -> Any:
        """A step of the journal, whose time counts against the budget."""
        value, seconds = self.journal.step(lambda: [compute(), monotonic() - self._clock])
        self.elapsed, self._clock = self.elapsed + seconds, monotonic()
        return value

    def _advance(self, wanted: list[tuple[Candidate, int]]) -> int:
        """Evaluate the first of these pairs, and return how many."""
        affordable = min(_SECONDS_IN_A_STEP * self._rate, 4 * self.made)
        before = self.elapsed

        def pairs(count: int) -> list[tuple[Values, int]]:
            return [(each.values, at) for each, at in wanted[:count]]

        def compute() -> list[Any]:
            asked = pairs(max(int(affordable), 4 * self.slots))
            return [_digest(asked), [list(each) for each in self.evaluate(asked)]]

        saved, rows = self.step(compute)
        if saved != _digest(pairs(len(rows))):
            raise InputError(
                "The checkpoint's search took other steps than this one, as it may on another machine. "
                "Delete it to start anew."
            )
        outcomes = [Outcome(*each) for each in rows]
        for (each, at), outcome in zip(wanted, outcomes, strict=False):
            each.losses[at] = outcome.loss
            if outcome.gradient is not None:
                each.gradients[at] = outcome.gradient
            if outcome.failure is not None:
                self.failures.append(outcome.failure)
                if outcome.loss != self.failure:
                    raise InputError(
                        f"The checkpoint counts a failure as {outcome.loss:g}. Give that loss for a failure "
                        "again, or delete the checkpoint to start anew."
                    )
        self.made, self._steps = self.made + len(outcomes), self._steps + 1
        self._longest = sorted([*self._longest, (self.elapsed - before, len(outcomes))])[-_WARM_UP_STEPS:]
        return len(outcomes)


def _digest(pairs: list[tuple[Values, int]]) -> int:
    return zlib.crc32(repr(pairs).encode())


def _unknown(field: Sequence[Candidate], sample: Ints) -> list[tuple[Candidate, int]]:
    return [(each, at) for at in sample.tolist() for each in field if at not in each.losses]
