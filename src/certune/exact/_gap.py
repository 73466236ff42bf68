"""A certified gap for the mean loss, by best-first branch and bound."""

import heapq
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from flint import fmpq

from certune._algebra.budget import BudgetError, Meter, tick
from certune._algebra.numbers import Number, enclosure, total
from certune.exact._minorants import Box, Minorants, Spot, halves, vertices

# The search takes this share of the time that is left, so that the rest can go to the certificate.
_SHARE_OF_TIME = 0.75
_BITS = 60
# Below this share of its range a box is not split: its bound is held down by a single point or a jump.
_SMALLEST = fmpq(1, 2**40)


class Gap(NamedTuple):
    spot: Spot
    value: Number
    lower: fmpq
    closed: bool


def close_gap(losses: Sequence[Minorants], whole: Box, gap: fmpq, floor: fmpq | None, meter: Meter) -> Gap:
    """`floor`, if given, is known to be below every loss."""
    share = fmpq(1, len(losses))
    deadline = meter.deadline(_SHARE_OF_TIME)
    tried: dict[Spot, tuple[fmpq, Number]] = {}
    queue: list[tuple[bool, fmpq, int, Box]] = []  # boxes without a bound come first
    order = count()

    def visit(spot: Spot) -> tuple[fmpq, Spot]:
        if spot not in tried:
            value = total((loss.value(spot) for loss in losses), share)
            tried[spot] = enclosure(value, _BITS)[1], value
        return tried[spot][0], spot

    def add(box: Box, inherited: fmpq | None) -> tuple[fmpq, Spot]:
        """Queue a box, and try its vertices."""
        tick(1)
        minorants = [loss.minorant(box) for loss in losses]
        known = [minorant for minorant in minorants if minorant is not None]
        lower = inherited
        if len(known) == len(losses):
            least = min(sum(column, fmpq(0)) for column in zip(*known, strict=True)) * share
            lower = least if inherited is None else max(least, inherited)
        heapq.heappush(queue, (lower is not None, fmpq(0) if lower is None else lower, next(order), box))
        return min(map(visit, vertices(box)))

    upper, best = add(whole, floor)
    while True:
        bounded, lower, _, box = heapq.heappop(queue)
        closed = bounded and upper - lower <= gap
        tiny = all(b - a <= (d - c) * _SMALLEST for (a, b), (c, d) in zip(box, whole, strict=True))
        if closed or (bounded and (tiny or meter.elapsed > deadline)):
            return Gap(best, tried[best][1], lower, closed)
        if tiny:
            raise BudgetError("No lower bound on the loss was found near a pole. Give a `loss_range`.")
        for half in halves(box, whole):
            upper, best = min((upper, best), add(half, lower if bounded else None))
