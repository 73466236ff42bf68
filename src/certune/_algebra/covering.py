"""Deciding quantified conditions by cylindrical coverings.

A sample's truth rests on a few polynomials, and so holds on the interval that they cut out around it.
Only those are projected, by Lazard's operator, and only against the two that bound the interval.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from certune._algebra.budget import tick
from certune._algebra.conditions import Atom, Condition, Junction, polynomials_in
from certune._algebra.points import Point
from certune._algebra.polynomials import Monic
from certune._algebra.projection import Projector
from certune._algebra.roots import Root, between
from certune._algebra.stacks import Curve, curve_above


class Quantifier(NamedTuple):
    variable: int
    exists: bool


class Verdict(NamedTuple):
    """The truth at a point, and on any connected set around it where `reasons` keep their valuations."""

    truth: bool
    reasons: frozenset[Monic]


class Bound(NamedTuple):
    root: Root
    curve: Curve


class Interval(NamedTuple):
    """Open, with None for an infinite end; or a single point if its ends are the same object."""

    low: Bound | None
    high: Bound | None
    verdict: Verdict
    curves: list[Curve]  # of the reasons that have this variable

    @property
    def is_point(self) -> bool:
        return self.low is not None and self.low is self.high

    def contains(self, value: Root) -> bool:
        if self.low is not None and self.is_point:
            return self.low.root.compare(value) == 0
        return (self.low is None or self.low.root < value) and (self.high is None or value < self.high.root)


def _cheapest_first(condition: Condition) -> Condition:
    """The first part that settles a junction becomes its reason, so the simple ones go first."""
    if not isinstance(condition, Junction):
        return condition

    def cost(part: Condition) -> tuple[int, int]:
        polys = list(polynomials_in(part))
        return max(poly.level for poly in polys), sum(int(poly.poly.total_degree()) ** 2 for poly in polys)

    return Junction(condition.every, tuple(sorted(map(_cheapest_first, condition.parts), key=cost)))


def _judge(condition: Condition, level: int, point: Point) -> Verdict | None:
    """The truth, if the variables up to `level` settle it."""
    if isinstance(condition, Atom):
        product = 1
        for factor, power in condition.poly.factors:
            if factor.level <= level:
                product *= point.sign(factor) ** power
                if not product:
                    return Verdict(0 in condition.signs, frozenset((factor,)))
        if condition.poly.level > level:
            return None
        return Verdict(product in condition.signs, frozenset(factor for factor, _ in condition.poly.factors))
    if isinstance(condition, bool):
        return Verdict(condition, frozenset())
    reasons: frozenset[Monic] | None = frozenset()
    for part in condition.parts:
        verdict = _judge(part, level, point)
        if verdict is not None and verdict.truth is not condition.every:
            return verdict
        reasons = None if verdict is None or reasons is None else reasons | verdict.reasons
    return None if reasons is None else Verdict(condition.every, reasons)


class Decider:
    """A condition under quantifiers, which come outermost first and in the order of their variables."""

    def __init__(self, condition: Condition, quantifiers: Sequence[Quantifier], projector: Projector) -> None:
        self._condition = _cheapest_first(condition)
        used = {variable for poly in polynomials_in(condition) for variable in poly.variables}
        self._quantifiers = [quantifier for quantifier in quantifiers if quantifier.variable in used]
        self._projector = projector

    def judge(self, point: Point, level: int) -> Verdict | None:
        return _judge(self._condition, level, point)

    def verdict(self, point: Point, level: int) -> Verdict:
        """At a point that gives the variables up to `level`; every later one must be quantified."""
        if (settled := self.judge(point, level)) is not None:
            return settled
        variable, exists = next(quantifier for quantifier in self._quantifiers if quantifier.variable > level)
        intervals = self.cover(point, variable, until=exists)
        return Verdict(intervals[0].verdict.truth, self.reasons(intervals, variable))

    def cover(self, base: Point, variable: int, until: bool | None = None) -> list[Interval]:
        """Intervals that cover the line from left to right, or the first one found whose truth is `until`."""
        curves: dict[Monic, Curve] = {}
        found: list[Interval] = []
        while not isinstance(gap := _uncovered(found), list):
            tick(1)
            sample, section = gap
            point = base.extended(variable, sample, None if section is None else section.fibre)
            if section is not None:
                point.signs[section.factor] = 0
            verdict = self.verdict(point, variable)
            for factor in verdict.reasons:
                if factor.level == variable and factor not in curves:
                    curves[factor] = curve_above(base, factor)
            own = [curves[factor] for factor in sorted(verdict.reasons) if factor.level == variable]
            found.append(Interval(*_bounds(sample, own), verdict, own))
            if verdict.truth is until:
                return found[-1:]
        return gap

    def reasons(self, intervals: Sequence[Interval], variable: int) -> frozenset[Monic]:
        """What keeps each interval clear of its own curves, and each one touching the next."""
        found: set[Monic] = set()
        pairs: list[tuple[Curve, Curve]] = []
        for interval in intervals:
            low, high = interval.low, interval.high
            found.update(factor for factor in interval.verdict.reasons if factor.level < variable)
            if all(len(curve.factor.variables) == 1 for curve in interval.curves):
                continue
            for curve in interval.curves:
                found.update(self._projector.own(curve.factor))
                if curve.roots and low is not None and not low.root < curve.roots[0]:
                    pairs.append((low.curve, curve))
                if curve.roots and high is not None and not curve.roots[-1] < high.root:
                    pairs.append((high.curve, curve))
            if low is not None and high is not None:
                pairs.append((low.curve, high.curve))
        pairs += [(one.high.curve, two.low.curve) for one, two in pairwise(intervals) if one.high and two.low]
        for one, other in pairs:
            found.update(self._projector.crossing(one.factor, other.factor))
        return frozenset(found)


def _bounds(sample: Root, curves: Iterable[Curve]) -> tuple[Bound | None, Bound | None]:
    low = high = None
    for curve in sorted(curves, key=lambda curve: len(curve.fibre)):
        for root in curve.roots:
            if (order := root.compare(sample)) == 0:
                here = Bound(root, curve)
                return here, here
            if order < 0 and (low is None or low.root < root):
                low = Bound(root, curve)
            if order > 0 and (high is None or root < high.root):
                high = Bound(root, curve)
    return low, high


def _passes(span: Interval, bound: Bound | None) -> bool:
    """Whether an interval reaches to the right of a bound, where None is −∞."""
    return span.high is None or bound is None or bound.root < span.high.root


def _uncovered(intervals: Sequence[Interval]) -> tuple[Root, Curve | None] | list[Interval]:
    """A point outside the intervals, with its curve if it is a section; or else a shortest covering chain.

    Open gaps come first, since their samples are rational.
    """
    spans = [interval for interval in intervals if not interval.is_point]
    chain: list[Interval] = []
    sections: list[Bound] = []
    reach: Bound | None = None
    while not chain or reach is not None:
        best, following = None, None
        for span in spans:
            if span.low is not None and (reach is None or reach.root < span.low.root):
                following = span.low.root if following is None else min(following, span.low.root)
            elif _passes(span, reach) and (
                best is None or (best.high is not None and _passes(span, best.high))
            ):
                best = span
        if best is None:
            low = None if reach is None else reach.root
            # A point that is already covered must not be drawn again.
            for single in intervals:
                if single.low is not None and single.is_point and (low is None or low < single.low.root):
                    following = single.low.root if following is None else min(following, single.low.root)
            return Root.of(between(low, following)), None
        if reach is not None and not best.contains(reach.root):
            patch = next((interval for interval in intervals if interval.contains(reach.root)), None)
            if patch is None:
                sections.append(reach)
            else:
                chain.append(patch)
        chain.append(best)
        reach = best.high
    return min(sections, key=lambda bound: bound.root.degree) if sections else chain
