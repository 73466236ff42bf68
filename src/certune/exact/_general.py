"""The route for any problem: two infima, each read off a cylindrical decomposition.

First y = inf f, the least y with ∃θ f ≤ y. Then the least z with ∃θ (f ≤ y and g ≤ z). That takes
one copy of θ where the formula of Theorem 6.1 takes two.
"""

from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from certune._algebra.conditions import Condition, all_of, atom, polynomials_in, settled
from certune._algebra.polynomials import Monic, Poly
from certune._algebra.projection import Projector
from certune._algebra.search import Quantifier, holds
from certune._algebra.stacks import Cell, Stack
from certune._algebra.tracing import Trace
from certune.exact._cases import Case, condition_of
from certune.exact._objectives import Instance
from certune.exact._value import Outcome, Value


class _Unbounded(Exception):
    """An infimum is −∞."""


class _Infimum(NamedTuple):
    section: Cell
    rest: Condition  # on the variables from the section's upwards
    case: int


class GeneralRoute:
    def __init__(self, instance: Instance, projector: Projector) -> None:
        self._instance = instance
        self._layout = layout = instance.layout
        self._projector = projector
        self._quantifiers = [Quantifier(variable, True) for variable in (*layout.theta, *layout.norms)]

    def _reaching(self, cases: Iterable[Case], level: int) -> list[Condition]:
        """For each case that occurs: θ lies in it, and its value is at most the variable `level`."""
        found = []
        for guard, value in cases:
            if self._instance.occurs(condition_of(guard), self._projector):
                polys: list[Poly] = [value, *(boundary.poly for boundary in guard)]
                at_most = atom(value - self._layout.ring.gen(level), "<=")
                found.append(all_of([condition_of(guard), at_most, self._instance.lifting(polys)]))
        return found

    @cached_property
    def _training(self) -> list[Condition]:
        inside = self._layout.inside(self._layout.theta)
        cases = self._reaching(self._instance.train.cases, self._layout.least_training)
        return [all_of([inside, case]) for case in cases]

    @cached_property
    def _validation(self) -> list[Condition]:
        assert self._instance.validation is not None
        return self._reaching(self._instance.validation.cases, self._layout.least_validation)

    def solve(self, trace: Trace) -> Outcome:
        y, z = self._layout.least_training, self._layout.least_validation
        try:
            lowest = self._lowest(self._training, y, trace)
        except _Unbounded:
            return Outcome(None, attained=False)
        trace = trace.onto(lowest[0].section)
        attaining = [
            self._training[found.case] for found in lowest if self._reached(found.rest, found.section)
        ]
        if self._instance.validation is None:
            return Outcome(Value.of(self._layout.ring.gen(y), trace).flattened(), bool(attaining))
        if not attaining:
            return Outcome(None, attained=False)
        try:
            lowest = self._lowest([all_of([f, g]) for f in attaining for g in self._validation], z, trace)
        except _Unbounded:
            return Outcome(None)
        return Outcome(Value.of(self._layout.ring.gen(z), trace.onto(lowest[0].section)).flattened())

    def _reached(self, condition: Condition, cell: Cell) -> bool:
        rest = settled(condition, cell.stack.variable, cell.sign)
        return rest if isinstance(rest, bool) else holds(rest, self._quantifiers, cell.point, self._projector)

    def _lowest(self, conditions: Iterable[Condition], level: int, trace: Trace) -> list[_Infimum]:
        """The cases that share the least infimum."""
        found = []
        for case, condition in enumerate(conditions):
            rest = settled(condition, level - 1, trace.sign)
            polys: list[Monic] = list(polynomials_in(rest))
            trace.rely_on(polys)
            stack = Stack(trace.point, level, self._projector.levels(polys, level).get(level, ()))
            # What is reached stays reached at higher levels, so rational samples locate the infimum.
            sectors = stack.cells[::2]
            first = bisect_left(sectors, True, key=lambda sector: self._reached(rest, sector))
            if first == 0:
                raise _Unbounded
            if first < len(sectors):
                found.append(_Infimum(stack.cells[2 * first - 1], rest, case))
        best = min(found, key=lambda infimum: infimum.section.value).section
        for infimum in found:
            trace.rely_on([best.curve.factor, infimum.section.curve.factor])
        return [infimum for infimum in found if infimum.section.value.compare(best.value) == 0]
