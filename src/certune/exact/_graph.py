"""One instance's loss along the only hyperparameter: continuous arcs, and the breaks between them."""

import math
from bisect import bisect_left
from functools import cached_property
from typing import NamedTuple

from flint import arb, arb_poly, fmpq, fmpq_poly

from certune._algebra.adjacency import approach, limit_index
from certune._algebra.describing import interval_text
from certune._algebra.numbers import Deferred, Number, compare, enclosure, fraction_at
from certune._algebra.points import Point
from certune._algebra.polynomials import Monic, lowest_terms, multivariate, substitute_fractions, univariate
from certune._algebra.printing import short_text
from certune._algebra.roots import Root, between, identify
from certune._algebra.stacks import Node, Stack
from certune._algebra.tracing import explore
from certune.exact._algebraic import AlgebraicArc, roots_between, turning_polynomial
from certune.exact._solver import NoMinimiserError, Solver
from certune.exact._value import Outcome, Value

Limit = Number | float | None  # a float is ±∞, and None is undefined


class Arc(NamedTuple):
    """On an open interval the loss is continuous and a root of `curve`, in α and the loss."""

    curve: Monic | None  # None where the loss is undefined
    fraction: tuple[fmpq_poly, fmpq_poly] | None  # the loss itself, if it is a rational function
    attained: bool
    algebraic: AlgebraicArc | None = None  # the loss, if it is defined and not a rational function


class Break(NamedTuple):
    position: Root
    value: Number | None
    attained: bool
    limits: tuple[Limit, Limit]  # from the left and the right; `value` itself where they equal it


class Graph:
    """`arcs[k]` lies between `breaks[k]` and `breaks[k + 1]`."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        layout = solver.layout
        _, answers = explore([solver.explorer], layout.ring, layout.box, solver.projector)
        nodes = sorted(answers, key=lambda node: node.path[0].index)
        positions = [node.sample[0] for node in nodes[::2]]
        arcs = [
            self._arc(answers[node][0], node.sample[0], high)
            for node, high in zip(nodes[1::2], positions[1:], strict=True)
        ]
        self.arcs: list[Arc] = []
        self.breaks: list[Break] = []
        for index, node in enumerate(nodes[::2]):
            outcome, position = answers[node][0], positions[index]
            sides = [side for side in (index - 1, index) if 0 <= side < len(arcs)]
            value = (
                None
                if outcome.value is None
                else _number(outcome.value, node.point, [arcs[k] for k in sides])
            )
            limits: list[Limit] = [value, value]
            for side in sides:
                limit = self._limit(arcs[side], position, nodes[2 * side + 1].sample[0].low)
                same = isinstance(limit, Number) and value is not None and compare(limit, value) == 0
                limits[side - index + 1] = value if same else limit
            seamless = len(sides) == 2 and limits[0] is value is limits[1]
            if seamless and arcs[index - 1] == arcs[index] and arcs[index].attained == outcome.attained:
                continue
            self.breaks.append(Break(position, value, outcome.attained, (limits[0], limits[1])))
            self.arcs += arcs[index : index + 1]
        for index, (arc, low, high) in enumerate(zip(self.arcs, self.breaks, self.breaks[1:], strict=False)):
            if arc.curve is not None and arc.fraction is None:
                start, end = (x if isinstance(x, Number) else None for x in (low.limits[1], high.limits[0]))
                algebraic = AlgebraicArc(arc.curve, (low.position, high.position), (start, end), self._solve)
                self.arcs[index] = arc._replace(algebraic=algebraic)

    def _arc(self, outcome: Outcome, sample: Root, high: Root) -> Arc:
        if outcome.value is None:
            return Arc(None, None, outcome.attained)
        value, loss = outcome.value, self.solver.layout.ring.gen(1)
        if value.trace.tower:
            curve = self._eliminate(value, sample, high)
        else:
            above, below = lowest_terms(value.above, value.below)
            curve = Monic(loss * below - above)
        if curve.poly.degrees()[1] > 1:
            return Arc(curve, None, outcome.attained)
        below = curve.poly.derivative(1)
        return Arc(curve, (univariate(loss * below - curve.poly, 0), univariate(below, 0)), outcome.attained)

    def _eliminate(self, value: Value, sample: Root, high: Root) -> Monic:
        """The irreducible polynomial of a loss that is defined through a tower of roots.

        The loss is analytic on the interval, so one factor of the projection vanishes all along it.
        """
        graph = Monic(self.solver.layout.ring.gen(1) * value.below - value.above)
        curves = self.solver.projector.levels([*value.trace.tower, graph], 1)[1]
        while True:
            stack = Stack(Point.of({0: sample}), 1, curves)
            curves = [
                curve.factor
                for curve in stack.owners[stack.locate(self._solve(sample).resolved()).index // 2]
            ]
            if len(curves) == 1:
                return curves[0]
            sample = Root.of(between(sample, high))

    def _solve(self, position: Root) -> Number:
        return self.solver.at([position])[0]

    def _limit(self, arc: Arc, edge: Root, inside: fmpq) -> Limit:
        if arc.curve is None:
            return None
        if arc.fraction is not None and not (arc.fraction[1] % fmpq_poly(edge.minimal)).is_zero():
            return fraction_at(*arc.fraction, edge)
        stack = Stack(Point.of({0: edge}), 1, [arc.curve])
        index = limit_index(stack, self.along(arc, Root.of(approach(stack, edge, inside))).resolved())
        return stack.cells[index].value if 0 <= index < len(stack.cells) else math.copysign(math.inf, index)

    def along(self, arc: Arc, position: Root) -> Number:
        if arc.fraction is not None:
            return fraction_at(*arc.fraction, position)
        return self._solve(position) if arc.algebraic is None else arc.algebraic.at(position)

    def _locate(self, position: Number) -> tuple[int, bool]:
        """The first break that is not below a position, and whether it is there."""
        index = bisect_left(self.breaks, True, key=lambda found: compare(found.position, position) >= 0)
        return index, compare(self.breaks[index].position, position) == 0

    def has_minimiser(self, position: Number) -> bool:
        index, on_break = self._locate(position)
        return self.breaks[index].attained if on_break else self.arcs[index - 1].attained

    def at(self, position: Number) -> Number:
        index, on_break = self._locate(position)
        if on_break:
            value = self.breaks[index].value
            return self._solve(self.breaks[index].position) if value is None else value
        if isinstance(position, Root):
            return self.along(self.arcs[index - 1], position)
        return self._near(
            position, self.arcs[index - 1], self.breaks[index - 1].position, self.breaks[index].position
        )

    def _near(self, position: Deferred, arc: Arc, low: Root, high: Root) -> Number:
        """The loss at an α inside an arc, without the minimal polynomial of α."""
        if arc.curve is None:
            raise self.solver.undefined(f"at {short_text(position)}", arc.attained)
        if arc.curve.variables == (1,):
            return self.along(arc, Root.of(between(low, high)))

        def ball(bits: int) -> arb:
            if arc.fraction is not None:
                above, below = (arb_poly(list(map(arb, part.coeffs()))) for part in arc.fraction)
                return above(position.ball(bits)) / below(position.ball(bits))
            assert arc.algebraic is not None
            start, end = map(Root.of, enclosure(position, bits))
            return arc.algebraic.hull(max(start, low), min(end, high), bits)

        degree = position.degree * int(arc.curve.poly.degrees()[1])
        return Deferred(
            ball, lambda: fmpq_poly(self.along(arc, position.resolved()).resolved().minimal), degree
        )

    def hypograph(self) -> Node:
        """The cells of the (α, τ) plane, true where the loss is at least τ."""
        self._check_defined()
        ring, projector = self.solver.layout.ring, self.solver.projector

        def polynomial(root: Root, variable: int) -> Monic:
            return Monic(multivariate(fmpq_poly(root.minimal), ring, variable))

        curves = [arc.curve for arc in self.arcs if arc.curve is not None]
        levels = projector.levels([*curves, *(polynomial(point.position, 0) for point in self.breaks)], 0)
        top = Node()
        columns = top.split(levels[0])
        for cell in columns[0].path[0].stack.within(*self.solver.layout.box[0]):
            loss, factors = self.at(cell.value).resolved(), levels.get(1, [])
            if not columns[cell.index].split(factors)[0].path[1].stack.locate(loss).is_section:
                columns[cell.index].split([*factors, polynomial(loss, 1)])
            for node in columns[cell.index].children:
                node.truth = not loss < node.path[1].value
        return top

    def _check_defined(self) -> None:
        name = self.solver.layout.hyperparameters[0]
        for arc, low, high in zip(self.arcs, self.breaks, self.breaks[1:], strict=False):
            if arc.curve is None:
                where = interval_text(
                    name, short_text(low.position), short_text(high.position), (False, False)
                )
                raise self.solver.undefined(f"where {where}", arc.attained)
        for found in self.breaks:
            if found.value is None:
                raise self.solver.undefined(f"at {name} = {short_text(found.position)}", found.attained)

    def check_bounded(self) -> None:
        """Minimising needs a loss that is defined everywhere and bounded below."""
        self._check_defined()
        name = self.solver.layout.hyperparameters[0]
        for found in self.breaks:
            if -math.inf in found.limits:
                raise NoMinimiserError(
                    f"{self.solver.label} has a loss that falls to −∞ as {name} tends to "
                    f"{short_text(found.position)}. Give every parameter a finite range."
                )

    @cached_property
    def stations(self) -> list[tuple[Root, Number]]:
        """On any closed interval, the infimum is at an end or is the value of a station in it."""
        self.check_bounded()
        found = [
            (point.position, value)
            for point in self.breaks
            for value in {point.value, *point.limits}
            if isinstance(value, Number)
        ]
        for arc, low, high in zip(self.arcs, self.breaks, self.breaks[1:], strict=False):
            assert arc.curve is not None
            turns = roots_between(turning_polynomial(arc.curve.poly), low.position, high.position)
            found += [(position, self.along(arc, position)) for position in turns]
        return found


def _number(value: Value, alpha: Point, beside: list[Arc]) -> Number:
    """A value that lies on a neighbouring curve gets its polynomial from that, which is far cheaper."""
    number = value.number(alpha)
    for curve in (arc.curve.poly for arc in beside if value.trace.tower and arc.curve is not None):
        on_curve = substitute_fractions(curve, {1: value.above}, value.below)[0]
        if value.trace.point.element(on_curve).is_zero():
            return identify(alpha.field.norm(alpha.fibre(curve, 1)), number.ball)
    return number
