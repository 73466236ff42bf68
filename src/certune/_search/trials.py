"""The evaluations of a costly loss: each setting meets each case once, within a budget.

A *case* is an instance with a seed. The first are the instances themselves, and a random loss has more after those.
"""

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
    capped: bool = False
    """Whether the run was cut short, so that its true loss is higher."""


Asked = tuple[Values, int, float]
"""A setting, the number of a case, and the loss at which the run may be cut short."""
Evaluate = Callable[[Sequence[Asked]], list[Outcome]]


@dataclass(eq=False)
class Candidate:
    values: Values
    number: int
    losses: dict[int, float] = field(default_factory=dict)  # by case, unclipped
    gradients: dict[int, list[float]] = field(default_factory=dict)
    capped: set[int] = field(default_factory=set)

    def lacks(self, case: int) -> bool:
        return case not in self.losses or case in self.capped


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
    clip: float = math.inf
    candidates: dict[tuple[Any, ...], Candidate] = field(default_factory=dict)
    runs: list[tuple[int, int, float, str]] = field(default_factory=list)
    """In their order: the candidate's number, the case, the loss, and "ok", "failed" or "capped"."""
    failures: list[str] = field(default_factory=list)
    elapsed: float = 0.0
    _steps: int = 0
    _evaluating: float = 0.0  # seconds
    _longest: list[tuple[float, int]] = field(default_factory=list)
    _clock: float = field(default_factory=lambda: monotonic())

    def enter(self, values: Values) -> Candidate:
        return self.candidates.setdefault(key(values), Candidate(values, len(self.candidates)))

    def absorb(self, other: "Trials") -> None:
        """Its runs, which were whole and of the same cases."""
        own = [self.enter(each.values) for each in other.candidates.values()]
        for number, at, loss, status in other.runs:
            own[number].losses[at] = loss
            self.runs.append((own[number].number, at, loss, status))
        self.failures += other.failures

    @property
    def made(self) -> int:
        return len(self.runs)

    @property
    def tried(self) -> list[Candidate]:
        return [each for each in self.candidates.values() if each.losses]

    @property
    def left(self) -> float:
        """The evaluations that a search may still make. For a budget of seconds, it is an estimate."""
        in_time = (self.seconds - self.elapsed) * self._rate
        return min(self.evaluations - self.made, in_time) - self.reserved

    @property
    def _rate(self) -> float:
        """Evaluations a second, without the longest steps: they may have compiled code or started processes."""
        longest = self._longest if self._steps > _WARM_UP_STEPS else []
        seconds = self._evaluating - sum(each for each, _ in longest)
        return max(self.made - sum(count for _, count in longest), 1) / max(seconds, 1e-6)

    def warm_up(self, default: Candidate) -> None:
        """A budget of seconds needs times to go by."""
        for size in [1] if self.seconds == math.inf else [1, 2, 2 + 2 * self.slots]:
            self.losses([default], np.arange(min(size, self.instances)))

    def cost(self, field: Sequence[Candidate], sample: Ints) -> int:
        return sum(each.lacks(at) for at in sample.tolist() for each in field)

    def losses(self, field: Sequence[Candidate], sample: Ints, allowance: float = math.inf) -> Floats:
        """(candidates, sample), unclipped.

        Where losses are times, a candidate is stopped once its clipped ones add up to the `allowance`, and what
        it then lacks is infinite.
        """
        cases = sample.tolist()
        if allowance == math.inf:
            self.complete([(each, at) for at in cases for each in field])
        else:
            while wanted := self._within(field, cases, allowance):
                self._advance(wanted)
        return np.array([[math.inf if each.lacks(at) else each.losses[at] for at in cases] for each in field])

    def complete(self, runs: Sequence[tuple[Candidate, int]], end: float = math.inf) -> bool:
        """Make those that are lacking, unless `elapsed` reaches `end` first."""
        wanted = [(each, at, math.inf) for each, at in runs if each.lacks(at)]
        while wanted and self.elapsed < end:
            most = int(min(max((end - self.elapsed) * self._rate, self.slots), len(wanted)))
            wanted = wanted[self._advance(wanted[:most]) :]
        return not wanted

    def _within(
        self, field: Sequence[Candidate], cases: list[int], allowance: float
    ) -> list[tuple[Candidate, int, float]]:
        """The next few runs, so that each cap knows of the runs before it."""
        wanted, depth = [], -(-self.slots // len(field)) * min(self.slots, 2)
        for each in field:
            known = {at: min(each.losses.get(at, 0), self.clip) for at in cases}
            if (rest := allowance - sum(known.values())) > 1e-9 * allowance:
                caps = [(at, rest + known[at]) for at in cases if each.lacks(at)][:depth]
                wanted += [(each, at, cap if cap < self.clip else math.inf) for at, cap in caps]
        return wanted

    def step(self, compute: Callable[[], Any]) -> Any:
        """A step of the journal, whose time counts against the budget."""
        value, seconds = self.journal.step(lambda: [compute(), monotonic() - self._clock])
        self.elapsed, self._clock = self.elapsed + seconds, monotonic()
        return value

    def _advance(self, wanted: list[tuple[Candidate, int, float]]) -> int:
        """Make the first of these runs, and return how many."""
        affordable = min(_SECONDS_IN_A_STEP * self._rate, 4 * self.made)

        def compute() -> list[Any]:
            asked, start = wanted[: max(int(affordable), 4 * self.slots)], monotonic()
            outcomes = self.evaluate([(each.values, at, cap) for each, at, cap in asked])
            return [_digest(asked), list(map(list, outcomes)), monotonic() - start]

        saved, rows, seconds = self.step(compute)
        if saved != _digest(wanted[: len(rows)]):
            raise InputError(
                "The checkpoint's search took other steps than this one, as it may on another machine. "
                "Delete it to start anew."
            )
        for (each, at, _), (loss, gradient, failure, capped) in zip(wanted, rows, strict=False):
            each.losses[at] = loss
            (each.capped.add if capped else each.capped.discard)(at)
            self.runs.append((each.number, at, loss, "capped" if capped else "failed" if failure else "ok"))
            if gradient is not None:
                each.gradients[at] = gradient
            if failure is not None:
                self.failures.append(failure)
                if loss != self.failure:
                    raise InputError(
                        f"The checkpoint counts a failure as {loss:g}. Give that loss for a failure "
                        "again, or delete the checkpoint to start anew."
                    )
        self._steps, self._evaluating = self._steps + 1, self._evaluating + seconds
        self._longest = sorted([*self._longest, (seconds, len(rows))])[-_WARM_UP_STEPS:]
        return len(rows)


def key(values: Values) -> tuple[Any, ...]:
    return tuple(sorted(values.items()))


def _digest(runs: list[tuple[Candidate, int, float]]) -> int:
    settings = [each.values for each in dict.fromkeys(each for each, _, _ in runs)]
    return zlib.crc32(repr([settings, [(each.number, at) for each, at, _ in runs]]).encode())
