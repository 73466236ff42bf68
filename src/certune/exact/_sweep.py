"""The exact infimum of a mean of losses in one hyperparameter, by a sweep over all their breaks."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flint import fmpq, fmpq_poly

from certune._algebra.budget import BudgetError, check_size, tick
from certune._algebra.numbers import Number, compare, fraction_at, total
from certune._algebra.polynomials import multivariate, ring_of, size, substitute_fractions
from certune._algebra.projection import resultant
from certune._algebra.roots import Root, between
from certune.exact._graph import Arc, Graph, roots_between, turning_points

# A sum of algebraic functions has the product of their degrees.
_HIGHEST_DEGREE_OF_A_SUM = 16
_SPACE = ring_of(("alpha", "sum", "term"))


class Candidate(NamedTuple):
    position: Root
    value: Number
    side: int  # 0 if the value is taken there; −1 or 1 if it is a limit from that side
    beside: Root | None = None  # for a limit, the far end of the interval along which it is approached


class _Sum:
    """The arcs that are current: the rational ones added up, the others in a list."""

    def __init__(self) -> None:
        self.above, self.below = fmpq_poly(), fmpq_poly([1])
        self.algebraic: dict[Graph, Arc] = {}

    def change(self, graph: Graph, arc: Arc, sign: int) -> None:
        if arc.fraction is None:
            if sign > 0:
                self.algebraic[graph] = arc
            else:
                del self.algebraic[graph]
            return
        above, below = arc.fraction
        shared = self.below.gcd(below)
        numerator = self.above * (below // shared) + above * (self.below // shared) * sign
        common = numerator.gcd(shared)
        self.above, self.below = numerator // common, self.below // common * (below // shared)
        scale = self.below.leading_coefficient()
        self.above, self.below = self.above / scale, self.below / scale
        check_size(size(self.below))

    def terms(self, at: Root) -> list[Number]:
        return [
            fraction_at(self.above, self.below, at),
            *(g.along(arc, at) for g, arc in self.algebraic.items()),
        ]

    def turning_points(self, low: Root, high: Root) -> list[Root]:
        if not self.algebraic:
            return roots_between(
                self.above.derivative() * self.below - self.above * self.below.derivative(), low, high
            )
        curves = [arc.curve.poly for arc in self.algebraic.values() if arc.curve is not None]
        degree = math.prod(int(curve.degrees()[1]) for curve in curves)
        if degree > _HIGHEST_DEGREE_OF_A_SUM:
            raise BudgetError(
                f"The mean loss is a sum of {len(curves):,} algebraic functions, whose degree is above the "
                f"limit of {_HIGHEST_DEGREE_OF_A_SUM} for exact minimisation. Give a `gap` for a certified gap."
            )
        alpha, whole, term = _SPACE.gens()
        curve = whole
        for part in curves:
            moved = _SPACE.from_dict({(*powers[:2], 0): value for powers, value in part.terms()})
            curve = resultant(curve.compose(alpha, whole - term, term), moved.compose(alpha, term, term), 2)
        above, below = (multivariate(part, _SPACE, 0) for part in (self.above, self.below))
        return turning_points(substitute_fractions(curve, {1: whole * below - above}, below)[0], low, high)


def _candidates(graphs: Sequence[Graph]) -> Iterator[Candidate]:
    events = [(point.position, graph, index) for graph in graphs for index, point in enumerate(graph.breaks)]
    groups: list[tuple[Root, list[tuple[Graph, int]]]] = []
    for position, graph, index in sorted(events, key=lambda event: event[0]):
        if not groups or groups[-1][0].compare(position):
            groups.append((position, []))
        groups[-1][1].append((graph, index))

    current, share = _Sum(), fmpq(1, len(graphs))
    for step, (position, members) in enumerate(groups):
        tick(1)
        for graph, index in members:
            if index > 0:
                current.change(graph, graph.arcs[index - 1], -1)
        steady = current.terms(position)
        points = [graph.breaks[index] for graph, index in members]
        values = [point.value for point in points if point.value is not None]
        yield Candidate(position, total([*steady, *values], share), 0)
        for side in (-1, 1):
            limits = [point.limits[side > 0] for point in points]
            finite = [limit for limit in limits if isinstance(limit, Number)]
            if len(finite) == len(limits) and any(a is not b for a, b in zip(finite, values, strict=True)):
                yield Candidate(position, total([*steady, *finite], share), side, groups[step + side][0])
        if step + 1 < len(groups):
            for graph, index in members:
                current.change(graph, graph.arcs[index], 1)
            following = groups[step + 1][0]
            # The sample stands for an interval on which the sum is constant.
            for inner in (
                Root.of(between(position, following)),
                *current.turning_points(position, following),
            ):
                yield Candidate(inner, total(current.terms(inner), share), 0)


def lowest(graphs: Sequence[Graph]) -> Candidate:
    """Among equal values it prefers one that is taken, and then the smallest α that it examined."""
    for graph in graphs:
        graph.check_bounded()
    candidates = _candidates(graphs)
    best = next(candidates)
    for candidate in candidates:
        order = compare(candidate.value, best.value)
        if order < 0 or (order == 0 and best.side and not candidate.side):
            best = candidate
    return best
