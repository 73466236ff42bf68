"""The four statements of docs/proofs/guarantees.md, for a loss that is clipped to a range fixed beforehand.

Adding a constant moves the range to [0, H] and changes no count, so the statements carry over.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal

from flint import fmpq

from certune import theory
from certune._algebra.budget import Meter, tick
from certune._algebra.numbers import Number, enclosure
from certune.exact._minorants import Box, Minorants, centre, halves, round_down, round_up
from certune.exact._real import Real

_BITS = 60
_MOST_REGRET_BOXES = 200
_REGRET_TOLERANCE = 1e-3  # as a share of the range
_SHARE_OF_TIME = 0.6  # of what is left; stopping sooner only loosens the regret bound


@dataclass(frozen=True)
class Statement:
    """A bound that holds with probability at least 1 − `delta`, if `draws` instances were independent."""

    bound: float | None
    status: Literal["certified", "vacuous", "not_made"]
    reason: str
    delta: float
    draws: int


@dataclass(frozen=True)
class Uniform:
    risk: Statement
    excess: Statement


@dataclass(frozen=True)
class Certificate:
    """Statements about the population's mean loss L at `alpha`, with each loss clipped to `loss_range`.

    L(alpha) ≤ `risk` and ≤ `uniform.risk`; L(baseline) − L(alpha) ≥ `gain`; L(alpha) − inf L ≤ `regret`
    and ≤ `uniform.excess`. Each holds on its own, and for one look at the data.
    """

    alpha: dict[str, Real]
    loss_range: tuple[Real, Real]
    risk: Statement
    gain: Statement
    regret: Statement
    uniform: Uniform


class Statements:
    def __init__(self, low: fmpq, high: fmpq, delta: float) -> None:
        self._low, self._high, self._width = low, high, high - low
        self._delta = delta

    def not_made(self, reason: str) -> Statement:
        return Statement(None, "not_made", reason, self._delta, 0)

    def _at_most(self, bound: float, trivial: fmpq, draws: int, reason: str = "") -> Statement:
        if bound >= round_down(trivial):
            reason = f"It allows every loss in the range, so more instances are needed. {reason}".strip()
            return Statement(bound, "vacuous", reason, self._delta, draws)
        return Statement(bound, "certified", reason, self._delta, draws)

    def _lower_bound(self, values: Sequence[fmpq], floor: fmpq) -> float:
        import numpy as np

        from certune._confidence import lower_confidence_bound

        rounded = np.array([round_down(max(value, floor)) for value in values])
        return lower_confidence_bound(rounded, round_down(floor), self._delta)

    def risk(self, losses: Sequence[Number]) -> Statement:
        # Betting on the distance from the top keeps a large offset from costing digits.
        margin = self._lower_bound([self._high - enclosure(loss, _BITS)[1] for loss in losses], fmpq(0))
        return self._at_most(round_up(self._high - _exact(margin)), self._high, len(losses))

    def gain(self, losses: Sequence[Number], baseline: Sequence[Number]) -> Statement:
        gains = [
            enclosure(b, _BITS)[0] - enclosure(a, _BITS)[1] for a, b in zip(losses, baseline, strict=True)
        ]
        bound = self._lower_bound(gains, -self._width)
        if bound <= 0:
            return Statement(bound, "vacuous", "A gain is not shown.", self._delta, len(gains))
        return Statement(bound, "certified", "", self._delta, len(gains))

    def regret(
        self, losses: Sequence[Number], others: Sequence[Minorants], whole: Box, meter: Meter
    ) -> Statement:
        """The confidence bound grows with each value, so a constant minorant bounds it on a box."""
        tuned = [enclosure(loss, _BITS)[1] for loss in losses]

        def confidence(values: Sequence[fmpq]) -> float:
            return self._lower_bound([v - own for v, own in zip(values, tuned, strict=True)], -self._width)

        def on_box(box: Box) -> float:
            tick(1)
            return confidence([max(self._low, min(other.minorant(box) or [self._low])) for other in others])

        order, deadline = count(), meter.deadline(_SHARE_OF_TIME)
        queue = [(on_box(whole), next(order), whole)]
        reached = confidence(tuned)
        for _ in range(_MOST_REGRET_BOXES):
            lower, _, box = queue[0]
            if meter.elapsed > deadline or not (parts := halves(box, whole)):
                break
            reached = min(
                reached, confidence([enclosure(other.value(centre(box)), _BITS)[0] for other in others])
            )
            if reached - lower <= _REGRET_TOLERANCE * round_up(self._width):
                break
            heapq.heappop(queue)
            for part in parts:
                heapq.heappush(queue, (max(lower, on_box(part)), next(order), part))
        return self._at_most(-queue[0][0], self._width, len(tuned))

    def uniform(
        self, structure: theory.Structure, draws: int, loss: Number, infimum: Number, note: str
    ) -> Uniform:
        if not structure.has_bound:
            missing = self.not_made(
                "Only an order is known for this structure, and an order is not a number."
            )
            return Uniform(missing, missing)
        deviation = theory.deviation(structure, draws, delta=self._delta)
        reached = enclosure(loss, _BITS)[1]
        shortfall = fmpq(0) if loss is infimum else reached - enclosure(infimum, _BITS)[0]
        risk = round_up(reached + self._width * _exact(deviation.risk))
        excess = round_up(shortfall + self._width * _exact(deviation.excess))
        return Uniform(
            self._at_most(risk, self._high, draws, note), self._at_most(excess, self._width, draws, note)
        )


def _exact(value: float) -> fmpq:
    return fmpq(*value.as_integer_ratio())
