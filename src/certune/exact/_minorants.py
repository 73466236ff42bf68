"""Lower bounds on one instance's loss over a box of one or two hyperparameters, in exact arithmetic.

A minorant is concave, so it is given by its values at the box's vertices (docs/proofs/guarantees.md).
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple, Protocol

from flint import fmpq

from certune._algebra.budget import tick
from certune._algebra.numbers import Number, enclosure
from certune._algebra.polynomials import Monic, Poly, onto_unit_box, span
from certune._algebra.roots import Root
from certune._algebra.tracing import explore
from certune.exact._graph import Graph
from certune.exact._solver import Solver

Box = tuple[tuple[fmpq, fmpq], ...]
Spot = tuple[fmpq, ...]

_BITS = 60
# A box that still has a pole at this share of the whole range probably touches one, and always will.
_NARROW = fmpq(1, 32)


def vertices(box: Box) -> list[Spot]:
    return list(product(*box))


def _simplest(low: fmpq, high: fmpq) -> fmpq:
    """The fraction of least denominator in a closed interval, by continued fractions."""
    if (whole := low.ceil()) <= high:
        return fmpq(whole)
    return whole - 1 + 1 / _simplest(1 / (high - whole + 1), 1 / (low - whole + 1))


def centre(box: Box) -> Spot:
    """A round point near the middle. Ties tend to lie at round numbers, which halving would never reach."""
    return tuple(_simplest((2 * low + high) / 3, (low + 2 * high) / 3) for low, high in box)


class Minorants(Protocol):
    def value(self, spot: Spot) -> Number: ...

    def minorant(self, box: Box) -> list[fmpq] | None:
        """None if the box is too wide to say anything."""


class LineMinorants:
    """The infimum on the interval itself, rounded down."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._values: dict[Spot, Number] = {}

    def value(self, spot: Spot) -> Number:
        if spot not in self._values:
            self._values[spot] = self.graph.at(Root.of(spot[0]))
        return self._values[spot]

    def minorant(self, box: Box) -> list[fmpq]:
        low, high = box[0]
        stations = self.graph.stations
        inside = [
            value for at, value in stations if at.compare_rational(low) >= 0 >= at.compare_rational(high)
        ]
        return [min(enclosure(value, _BITS)[0] for value in (*inside, *map(self.value, vertices(box))))] * 2


class _Regime(NamedTuple):
    """The loss is `fraction` on some cells, all of which have these signs."""

    signs: dict[Monic, int]
    fraction: tuple[Poly, Poly] | None  # None if the loss is not a rational function there


class PlaneMinorants:
    """The least tangent plane of the formulas that may apply in the box, each lowered by its error."""

    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._regimes: list[_Regime] = []
        layout = solver.layout
        _, answers = explore([solver.explorer], layout.ring, layout.box, solver.projector)
        for node, (outcome,) in answers.items():
            value = solver.required(outcome, node.sample)
            notes = value.trace.notes
            factors = [f for cell in node.path for f in cell.stack.curves] if notes.groups else notes.signs
            fraction = None if value.trace.tower else (value.above, value.below)
            if (
                regime := _Regime({factor: node.sign(factor) for factor in factors}, fraction)
            ) not in self._regimes:
                self._regimes.append(regime)

    def value(self, spot: Spot) -> Number:
        return self._solver.at([Root.of(value) for value in spot])[0]

    def minorant(self, box: Box) -> list[fmpq] | None:
        tick()
        scaled = onto_unit_box(self._solver.layout.ring, box)
        spans: dict[Monic, tuple[fmpq, fmpq]] = {}

        def possible(factor: Monic, sign: int) -> bool:
            if factor not in spans:
                spans[factor] = span(factor.poly.compose(*scaled))
            middle, radius = spans[factor]
            return sign * middle + radius > 0 if sign else abs(middle) <= radius

        planes: list[list[fmpq]] = []
        seen = []
        for signs, fraction in self._regimes:
            if fraction in seen or not all(possible(*test) for test in signs.items()):
                continue
            seen.append(fraction)
            plane = None if fraction is None else _tangent(*(poly.compose(*scaled) for poly in fraction))
            if plane is None:
                whole = self._solver.layout.box
                wide = any(b - a > (d - c) * _NARROW for (a, b), (c, d) in zip(box, whole, strict=True))
                return None if wide and fraction is not None else [self._by_decision(box)] * 4
            planes.append(plane)
        return [min(values) for values in zip(*planes, strict=True)]

    def _by_decision(self, box: Box) -> fmpq:
        """Guess a bound from a few values and lower it until a decomposition of the box proves it."""
        values = [enclosure(self.value(spot), 30)[0] for spot in (centre(box), *vertices(box))]
        slack = (max(values) - min(values)) / 8
        while True:
            guess = _rounded_down(min(values) - slack, slack / 4)
            _, answers = self._solver.at_least(self._solver.layout.ring.constant(guess), box)
            if all(answer for (answer,) in answers.values()):
                return guess
            failed = next(node for node, (answer,) in answers.items() if not answer)
            values.append(enclosure(self._solver.at(failed.sample)[0], 30)[0])
            slack = max(4 * slack, (max(values) - min(values)) / 8)


def _rounded_down(value: fmpq, tolerance: fmpq) -> fmpq:
    """Few digits keep the decomposition small."""
    if not tolerance:
        return value
    step = fmpq(2) ** (int(tolerance.p.bit_length()) - int(tolerance.q.bit_length()) - 1)
    return step * (value / step).floor()


def _tangent(above: Poly, below: Poly) -> list[fmpq] | None:
    middle, radius = span(below)
    if abs(middle) <= radius:
        return None
    ring = above.context()
    level = span(above)[0] / middle
    slopes = [span((above - below * level).derivative(variable))[0] / middle for variable in (0, 1)]
    plane = level + slopes[0] * ring.gen(0) + slopes[1] * ring.gen(1)
    error = span(above - below * plane)[1] / (abs(middle) - radius)
    return [level - error + slopes[0] * x + slopes[1] * y for x in (-1, 1) for y in (-1, 1)]


def halves(box: Box, whole: Sequence[tuple[fmpq, fmpq]]) -> list[Box]:
    """Cut the side that is longest as a share of its range. A point has no halves."""
    shares = [(b - a) / (d - c) if d > c else fmpq(0) for (a, b), (c, d) in zip(box, whole, strict=True)]
    if not max(shares):
        return []
    side = shares.index(max(shares))
    (low, high), cut = box[side], centre(box)[side]
    return [(*box[:side], half, *box[side + 1 :]) for half in ((low, cut), (cut, high))]


def round_down(value: fmpq) -> float:
    nearest = int(value.p) / int(value.q)
    return nearest if fmpq(*nearest.as_integer_ratio()) <= value else math.nextafter(nearest, -math.inf)


def round_up(value: fmpq) -> float:
    return 0.0 - round_down(-value)
