"""A sum of arcs on one interval, and the points inside at which it may be least.

A sum of N algebraic functions has a degree exponential in N, so its minimisers are not found by
elimination. They are isolated with ball arithmetic instead: where the second derivative is positive and
the first changes sign there is exactly one, and Newton's method encloses it to any precision.
"""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

from flint import arb, arb_poly, ctx, fmpq, fmpq_poly

from certune._algebra.budget import BudgetError, check_size, tick
from certune._algebra.numbers import Deferred, Number, enclosure, fraction_at, total
from certune._algebra.polynomials import multivariate, ring_of, size, substitute_fractions
from certune._algebra.projection import resultant
from certune._algebra.roots import Root, between, ends
from certune.exact._algebraic import AlgebraicArc, roots_between, turning_polynomial
from certune.exact._graph import Arc

_HIGHEST_DEGREE_ELIMINATED = 16
_MOST_SUBINTERVALS = 4000
_DEEPEST = 48
_BITS = 96
# Not a half, so that a cut does not land on a minimiser that is a round number.
_CUT = fmpq(1019, 2048), fmpq(1021, 2048)
_SPACE = ring_of(("alpha", "sum", "term"))


@dataclass(frozen=True)
class Sum:
    """above/below, plus the algebraic arcs."""

    above: fmpq_poly = field(default_factory=fmpq_poly)
    below: fmpq_poly = field(default_factory=lambda: fmpq_poly([1]))
    algebraic: tuple[AlgebraicArc, ...] = ()

    def changed(self, arc: Arc, sign: int) -> "Sum":
        """With one arc added (1) or taken away (−1)."""
        if arc.fraction is None:
            assert arc.algebraic is not None
            rest = tuple(other for other in self.algebraic if other is not arc.algebraic)
            return Sum(self.above, self.below, (*rest, arc.algebraic) if sign > 0 else rest)
        above, below = arc.fraction
        shared = self.below.gcd(below)
        numerator = self.above * (below // shared) + above * (self.below // shared) * sign
        common = numerator.gcd(shared)
        denominator = self.below // common * (below // shared)
        scale = denominator.leading_coefficient()
        check_size(size(denominator))
        return Sum(numerator // common / scale, denominator / scale, self.algebraic)

    def at(self, position: Root) -> Number:
        return total(
            [fraction_at(self.above, self.below, position), *(a.at(position) for a in self.algebraic)]
        )

    @property
    def degree(self) -> int:
        return math.prod(int(arc.curve.poly.degrees()[1]) for arc in self.algebraic)

    @cached_property
    def _slope(self) -> fmpq_poly:
        """The numerator of the rational part's derivative."""
        return self.above.derivative() * self.below - self.above * self.below.derivative()

    @cached_property
    def _turning(self) -> fmpq_poly:
        if not self.algebraic:
            return self._slope
        if self.degree > _HIGHEST_DEGREE_ELIMINATED:
            raise BudgetError(
                f"This needs the polynomial of a sum of {len(self.algebraic):,} algebraic functions, whose "
                f"degree is above the limit of {_HIGHEST_DEGREE_ELIMINATED}. Minimise with a `gap` instead."
            )
        alpha, whole, term = _SPACE.gens()
        curve = whole
        for arc in self.algebraic:
            moved = _SPACE.from_dict({(i, 0, j): value for (i, j, *_), value in arc.curve.poly.terms()})
            curve = resultant(curve.compose(alpha, whole - term, term), moved, 2)
        above, below = (multivariate(part, _SPACE, 0) for part in (self.above, self.below))
        return turning_polynomial(substitute_fractions(curve, {1: whole * below - above}, below)[0])

    def eliminated(self, low: Root, high: Root) -> list[tuple[Number, Number]]:
        """Every strict local extremum in the open interval, with the sum there."""
        return [(at, self.at(at)) for at in roots_between(self._turning, low, high)]

    def isolated(self, low: Root, high: Root, ceiling: fmpq) -> list[tuple[Number, Number]]:
        """Every strict local minimum in the open interval that may be at most `ceiling`."""
        found: list[tuple[Number, Number]] = []
        order = count()
        # Give up sooner where elimination is there to fall back on.
        most = _MOST_SUBINTERVALS // (1 if self.degree > _HIGHEST_DEGREE_ELIMINATED else 10)
        queue = [(-math.inf, next(order), 0, low, high)]
        while queue:
            tick(1)
            _, visited, depth, start, end = heapq.heappop(queue)
            with ctx.workprec(_BITS + 32):
                value, slope, bend = self._enclose(start, end, _BITS)
                if value > arb(ceiling) or slope > 0 or slope < 0 or bend < 0:
                    continue
                if bend > 0:
                    first, last = (self._enclose(at, at, _BITS)[1] for at in (start, end))
                    if first > 0 or last < 0:
                        continue
                    if first < 0 < last and start.rational is not None and end.rational is not None:
                        found.append(self._minimum(start.rational, end.rational))
                        continue
            if depth > _DEEPEST or visited > most:
                return self.eliminated(low, high)
            middle = _cut(start, end)
            ceiling = min(ceiling, enclosure(self.at(middle), _BITS // 2)[1])
            # The float only orders the work.
            priority = float(value.lower()) if value.is_finite() else -math.inf
            for part in ((start, middle), (middle, end)):
                heapq.heappush(queue, (priority, next(order), depth + 1, *part))
        return found

    def _enclose(self, start: Root, end: Root, bits: int) -> tuple[arb, arb, arb]:
        """The sum and its two derivatives on a closed interval."""
        alpha = start.ball(bits).union(end.ball(bits))
        middle = alpha.mid().fmpq()
        bend_above = self._slope.derivative() * self.below - 2 * self._slope * self.below.derivative()
        above, below, slope, bend = (
            arb_poly([arb(value) for value in poly(fmpq_poly([middle, 1])).coeffs()])(arb(0, alpha.rad()))
            for poly in (self.above, self.below, self._slope, bend_above)
        )
        value, slope, bend = above / below, slope / below / below, bend / below / below / below
        for arc in self.algebraic:
            tick()
            loss = arc.hull(start, end, bits)
            first, second = arc.derivatives(alpha, loss)
            value, slope, bend = value + loss, slope + first, bend + second
        return value, slope, bend

    def _minimum(self, low: fmpq, high: fmpq) -> tuple[Number, Number]:
        """The only zero of the derivative between two rationals, where the second derivative is positive."""
        bracket = [low, high]
        with ctx.workprec(_BITS + 32):
            known_bend = self._enclose(Root.of(low), Root.of(high), _BITS)[2]

        def narrowed(bits: int) -> Iterator[Root]:
            precision = _BITS
            while (bracket[1] - bracket[0]) * 2**bits > 1:
                precision += 16 + min(precision, bits) // 2
                start, end = map(Root.of, bracket)
                middle = _cut(start, end)
                with ctx.workprec(precision + 32):
                    slope, bend = (
                        self._enclose(middle, middle, precision)[1],
                        self._enclose(start, end, precision)[2],
                    )
                    step = arb(middle.low) - slope / (bend if bend > 0 else known_bend)
                if slope > 0 or slope < 0:
                    bracket[1 if slope > 0 else 0] = middle.low
                if step.is_finite():
                    bracket[:] = max(bracket[0], ends(step)[0]), min(bracket[1], ends(step)[1])
            return map(Root.of, bracket)

        def where(bits: int) -> arb:
            start, end = narrowed(bits)
            return start.ball(bits).union(end.ball(bits))

        def least(bits: int) -> arb:
            start, end = narrowed(bits)
            return self._enclose(start, end, bits)[0]

        degree = (
            self.degree**2
            * max(1, self._slope.degree(), *(int(a.curve.poly.total_degree()) for a in self.algebraic))
            * len(self.algebraic)
        )
        position = Deferred(where, lambda: self._turning, degree)
        return position, Deferred(
            least, lambda: fmpq_poly(self.at(position.resolved()).resolved().minimal), degree
        )


def _cut(start: Root, end: Root) -> Root:
    """A rational near the middle."""
    while start.high >= end.low or 8 * (start.high - start.low + end.high - end.low) > end.low - start.high:
        start.refine()
        end.refine()
    return Root.of(between(*(Root.of(start.high + (end.low - start.high) * share) for share in _CUT)))
