"""The route for any problem: two infima, each read off a cylindrical covering.

First y = inf f, the least y with ∃θ f ≤ y. Then the least z with ∃θ (f ≤ y and g ≤ z). That takes
one copy of θ where the formula of Theorem 6.1 takes two.
"""

from functools import cached_property

from certune._algebra.conditions import Condition, all_of, any_of, atom
from certune._algebra.covering import Decider, Quantifier
from certune._algebra.polynomials import Poly
from certune._algebra.projection import Projector
from certune._algebra.stacks import Stack
from certune._algebra.tracing import Trace
from certune.exact._cases import Function, condition_of
from certune.exact._objectives import Instance
from certune.exact._value import Outcome, Value


class GeneralRoute:
    def __init__(self, instance: Instance, projector: Projector) -> None:
        self._instance = instance
        self._layout = instance.layout
        self._projector = projector

    def _at_most(self, function: Function, level: int) -> Condition:
        """θ is in the box, and the function's value is at most the variable `level`."""
        bound = self._layout.ring.gen(level)
        cases = (all_of([condition_of(guard), atom(value - bound, "<=")]) for guard, value in function.cases)
        polys: list[Poly] = [*(case.value for case in function.cases), *(h.poly for h in function.boundaries)]
        return all_of([self._layout.inside(self._layout.theta), self._instance.lifting(polys), any_of(cases)])

    def _decider(self, condition: Condition) -> Decider:
        quantifiers = [Quantifier(variable, True) for variable in (*self._layout.theta, *self._layout.norms)]
        return Decider(condition, quantifiers, self._projector)

    @cached_property
    def _training(self) -> Decider:
        return self._decider(self._at_most(self._instance.train, self._layout.least_training))

    @cached_property
    def _validation(self) -> Decider:
        assert self._instance.validation is not None
        train = self._at_most(self._instance.train, self._layout.least_training)
        return self._decider(
            all_of([train, self._at_most(self._instance.validation, self._layout.least_validation)])
        )

    def solve(self, trace: Trace) -> Outcome:
        level = self._layout.least_training
        above, attained = _infimum(self._training, level, trace)
        if above is not None and self._instance.validation is not None:
            level = self._layout.least_validation
            above = _infimum(self._validation, level, above)[0] if attained else None
        if above is None:
            return Outcome(None, attained)
        return Outcome(Value.of(self._layout.ring.gen(level), above).flattened(), attained)


def _infimum(decider: Decider, level: int, trace: Trace) -> tuple[Trace | None, bool]:
    """The trace at the least level that is reached, or None for −∞, and whether it is reached itself."""
    intervals = decider.cover(trace.point, level)
    trace.rely_on(decider.reasons(intervals, level))
    first = next(interval for interval in intervals if interval.verdict.truth)
    if first.low is None:
        return None, False
    section = Stack(trace.point, level, [first.low.curve.factor]).locate(first.low.root)
    return trace.onto(section), first.is_point
