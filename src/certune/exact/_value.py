"""What a solver finds at one α: a formula for the loss, good wherever its trace's notes stay the same."""

from typing import NamedTuple

from certune._algebra.numbers import Number
from certune._algebra.points import Point
from certune._algebra.polynomials import Poly, coefficients, substitute_fractions
from certune._algebra.tracing import Trace


class Value(NamedTuple):
    """above/below, in α and the variables of the trace's tower."""

    above: Poly
    below: Poly
    trace: Trace

    @staticmethod
    def of(poly: Poly, trace: Trace) -> "Value":
        return Value(poly, poly.context().constant(1), trace)

    def number(self, alpha: Point) -> Number:
        """A value with a tower belongs to the point where it was found, which must be `alpha`."""
        return (self.trace.point if self.trace.tower else alpha).number(self.above, self.below)

    def compare(self, other: Poly) -> int:
        return self.trace.sign(self.above - other * self.below) * self.trace.sign(self.below)

    def compare_with(self, other: "Value") -> int:
        """The other value has no tower, or the same one."""
        sign = self.trace.sign
        order = sign(self.above * other.below - other.above * self.below)
        return order and order * sign(self.below) * sign(other.below)

    def flattened(self) -> "Value":
        """The same without the sections that it does not need or that are rational functions."""
        above, below, trace = self
        while trace.below is not None:
            section = trace.tower[-1]
            if above.degrees()[section.level] > 0 or below.degrees()[section.level] > 0:
                constant, slope, *higher = coefficients(section.poly, section.level)
                if higher or not trace.below.sign(slope):
                    break
                top, under = (
                    substitute_fractions(poly, {section.level: -constant}, slope) for poly in (above, below)
                )
                above, below = top[0] * under[1], top[1] * under[0]
            trace = trace.below
        return Value(above, below, trace)


class Outcome(NamedTuple):
    """`value` is None where the loss is undefined or −∞. `attained` says that training has a minimiser."""

    value: Value | None
    attained: bool = True
