"""A continuous root of a polynomial in α and the loss: its values, its range and its derivatives."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property

from flint import arb, fmpq_poly

from certune._algebra.adjacency import approach, limit_index
from certune._algebra.fields import Field
from certune._algebra.numbers import Deferred, Number
from certune._algebra.points import Point
from certune._algebra.polynomials import Monic, Poly, irreducible_factors, univariate
from certune._algebra.projection import Projector, resultant
from certune._algebra.roots import Root, between, real_roots
from certune._algebra.stacks import Stack

# Above a position of higher degree, enclosures are far cheaper than lifting.
_HIGHEST_DEGREE_LIFTED = 4


def roots_between(poly: fmpq_poly, low: Root, high: Root) -> list[Root]:
    return [root for root in real_roots(poly, (low.low, high.high)) if low < root < high]


def turning_polynomial(curve: Poly) -> fmpq_poly:
    """It vanishes at every α where a continuous root of curve(α, ·) has a strict local extremum.

    Where only one factor vanishes and its derivative in α does not, the root is monotone.
    """
    factors = [factor.poly for factor in irreducible_factors(curve) if factor.level == 1]
    product = fmpq_poly([1])
    for index, factor in enumerate(factors):
        for other in (factor.derivative(0), *factors[:index]):
            if not other.is_zero():
                product *= univariate(other if other.degrees()[1] < 1 else resultant(factor, other, 1), 0)
    return product


def _enclose(poly: Poly, alpha: arb, loss: arb) -> arb:
    """Expanding about the middle keeps large terms that cancel from widening the ball."""
    images = list(poly.context().gens())
    images[0] += alpha.mid().fmpq()
    images[1] += loss.mid().fmpq()
    across, up = alpha.rad(), loss.rad()
    middle = spread = arb(0)
    for (i, j, *_), value in poly.compose(*images).terms():
        if i or j:
            spread += abs(arb(value)) * across**i * up**j
        else:
            middle = arb(value)
    return middle + arb(0, spread.upper())


class AlgebraicArc:
    """The loss on (low, high), where `solve` gives it slowly and `curve` is its irreducible polynomial."""

    def __init__(
        self,
        curve: Monic,
        ends: tuple[Root, Root],
        limits: tuple[Number | None, Number | None],
        solve: Callable[[Root], Number],
    ) -> None:
        self.curve = curve
        self._ends = ends
        self._limits = limits  # None where infinite
        self._solve = solve
        self._ranks: dict[int, int] = {}
        self._at_cuts: dict[int, Number] = {}
        self._values: dict[object, Number] = {}

    @cached_property
    def cuts(self) -> list[Root]:
        """Between these the loss is monotone, and keeps its rank among the curve's roots."""
        product = turning_polynomial(self.curve.poly)
        for factor in Projector().step([self.curve]):
            product *= univariate(factor.poly, 0)
        return roots_between(product, *self._ends)

    def _fibre(self, position: Root) -> list[Root]:
        point = Point.of({0: position})
        return point.field.roots(point.fibre(self.curve.poly, 1))

    def _rank(self, stretch: int) -> int:
        if stretch not in self._ranks:
            sample = Root.of(between(*[self._ends[0], *self.cuts, self._ends[1]][stretch : stretch + 2]))
            self._ranks[stretch] = bisect_left(self._fibre(sample), self._solve(sample).resolved())
        return self._ranks[stretch]

    def at(self, position: Root) -> Number:
        stretch = bisect_left(self.cuts, position)
        if stretch < len(self.cuts) and self.cuts[stretch].compare(position) == 0:
            if stretch not in self._at_cuts:
                self._at_cuts[stretch] = self._at_cut(stretch)
            return self._at_cuts[stretch]
        if position.degree <= _HIGHEST_DEGREE_LIFTED:
            key = position if position.rational is None else position.rational
            if key not in self._values:
                self._values[key] = self._fibre(position)[self._rank(stretch)]
            return self._values[key]

        def ball(bits: int) -> arb:
            position.ball(bits)
            while not self._ends[0] < Root.of(position.low) or not Root.of(position.high) < self._ends[1]:
                position.refine()
            return self.hull(Root.of(position.low), Root.of(position.high), bits)

        def find() -> fmpq_poly:
            return Field(position).norm(Point.of({0: position}).fibre(self.curve.poly, 1))

        return Deferred(ball, find, position.degree * int(self.curve.poly.degrees()[1]))

    def _at_cut(self, index: int) -> Number:
        """Continuity gives it as the limit from the left, which is cheaper than solving at an algebraic α."""
        cut = self.cuts[index]
        stack = Stack(Point.of({0: cut}), 1, [self.curve])
        near = approach(stack, cut, between(self.cuts[index - 1] if index else self._ends[0], cut))
        return stack.cells[limit_index(stack, self.at(Root.of(near)).resolved())].value

    def hull(self, low: Root, high: Root, bits: int) -> arb:
        """A ball with every value on a closed part of the arc, limits at its ends included."""
        ball = None
        for position in (low, *(cut for cut in self.cuts if low < cut < high), high):
            limits = [
                limit
                for end, limit in zip(self._ends, self._limits, strict=True)
                if not end.compare(position)
            ]
            value = limits[0] if limits else self.at(position)
            if value is None:
                return arb(0, "inf")
            ball = value.ball(bits) if ball is None else ball.union(value.ball(bits))
        assert ball is not None
        return ball

    @cached_property
    def _partials(self) -> list[Poly]:
        across, up = self.curve.poly.derivative(0), self.curve.poly.derivative(1)
        bend = (
            across.derivative(0) * up**2
            - 2 * across.derivative(1) * across * up
            + up.derivative(1) * across**2
        )
        return [across, up, bend]

    def derivatives(self, alpha: arb, loss: arb) -> tuple[arb, arb]:
        """The first and second, by implicit differentiation. Not finite if the curve may be singular."""
        if not loss.is_finite():
            return loss, loss
        across, up, bend = (_enclose(poly, alpha, loss) for poly in self._partials)
        return -across / up, -bend / up / up / up
