"""The exact infimum of a mean of losses in one hyperparameter, by a sweep over all their breaks."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from flint import fmpq

from certune._algebra.budget import tick
from certune._algebra.numbers import Number, compare, enclosure, total
from certune._algebra.roots import Root, between
from certune.exact._graph import Graph
from certune.exact._sums import Sum

# Elimination gives a minimiser's polynomial outright, and is quick up to this degree.
_LOW_DEGREE = 4


class Candidate(NamedTuple):
    position: Number
    value: Number
    side: int = 0  # −1 or 1 if the value is not taken there but is the limit from that side
    beside: Root | None = None  # for a limit, the far end of the interval along which it is approached


def _at_breaks(graphs: Sequence[Graph], stretches: list[tuple[Sum, Root, Root]]) -> Iterator[Candidate]:
    """The sum's value and limits at each break. The stretches between them are added to the list."""
    events = [(point.position, graph, index) for graph in graphs for index, point in enumerate(graph.breaks)]
    groups: list[tuple[Root, list[tuple[Graph, int]]]] = []
    for position, graph, index in sorted(events, key=lambda event: event[0]):
        if not groups or groups[-1][0].compare(position):
            groups.append((position, []))
        groups[-1][1].append((graph, index))

    current = Sum()
    for step, (position, members) in enumerate(groups):
        tick(1)
        for graph, index in members:
            if index > 0:
                current = current.changed(graph.arcs[index - 1], -1)
        steady = current.at(position)
        points = [graph.breaks[index] for graph, index in members]
        values = [point.value for point in points if point.value is not None]
        yield Candidate(position, total([steady, *values]))
        for side in (-1, 1):
            limits = [point.limits[side > 0] for point in points]
            finite = [limit for limit in limits if isinstance(limit, Number)]
            if len(finite) == len(limits) and any(a is not b for a, b in zip(finite, values, strict=True)):
                yield Candidate(position, total([steady, *finite]), side, groups[step + side][0])
        if step + 1 < len(groups):
            for graph, index in members:
                current = current.changed(graph.arcs[index], 1)
            stretches.append((current, position, groups[step + 1][0]))


def _better(best: Candidate, other: Candidate) -> Candidate:
    """Between equal values, one that is taken beats a limit, and otherwise the first stays."""
    order = compare(other.value, best.value)
    return other if order < 0 or (order == 0 and best.side and not other.side) else best


def lowest(graphs: Sequence[Graph]) -> Candidate:
    for graph in graphs:
        graph.check_bounded()
    stretches: list[tuple[Sum, Root, Root]] = []
    best = reduce(_better, _at_breaks(graphs, stretches))
    for current, low, high in stretches:
        # The sample stands for a stretch on which the sum is constant.
        sample = Root.of(between(low, high))
        best = _better(best, Candidate(sample, current.at(sample)))
    for current, low, high in stretches:
        if current.degree <= _LOW_DEGREE:
            inner = current.eliminated(low, high)
        else:
            inner = current.isolated(low, high, enclosure(best.value, 60)[1])
        best = reduce(_better, (Candidate(*found) for found in inner), best)
    return best._replace(value=total([best.value], fmpq(1, len(graphs))))
