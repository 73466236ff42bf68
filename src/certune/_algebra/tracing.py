"""Run an algorithm at one point, and learn where it would take the same steps.

The algorithm sees the point only through a `Trace`, which notes every polynomial whose sign or roots
it relied on. On a cell of a decomposition for those polynomials it takes the same steps at every point.
`explore` refines a decomposition until that is so for each cell.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import filterfalse
from typing import Generic, TypeVar

from flint import fmpq

from certune._algebra.budget import tick
from certune._algebra.conditions import Condition, rewritten
from certune._algebra.points import Point
from certune._algebra.polynomials import Monic, Poly, Ring, constant_of, onto_unit_box, sign, span
from certune._algebra.projection import Projector
from certune._algebra.stacks import Cell, Node

Answer = TypeVar("Answer")
Box = Sequence[tuple[fmpq | None, fmpq | None]]
Tower = tuple[Monic, ...]


class Notes:
    """What one run relied on."""

    def __init__(self) -> None:
        self.signs: dict[Monic, int] = {}  # of irreducible polynomials in the base variables
        self.groups: dict[Trace, set[frozenset[Monic]]] = {}  # decomposed together, above a trace's tower

    def support(self, base: int, projector: Projector) -> set[Monic]:
        """Polynomials in the first `base` variables, whose decomposition keeps all of this invariant."""
        found = set(self.signs)
        for trace, groups in self.groups.items():
            keep = trace.tower[-1].level if trace.tower else base - 1
            levels = [projector.levels(group, keep) for group in groups]
            factors = {
                f for each in levels for level, members in each.items() if level <= keep for f in members
            }
            while trace.below is not None:
                factors = _below_section(factors, trace.tower[-1], trace.below.point, projector)
                trace = trace.below
            found |= factors
        return found


def _below_section(factors: set[Monic], section: Monic, base: Point, projector: Projector) -> set[Monic]:
    """Only the tower's own section matters, so each factor is projected against it alone."""
    found = set(projector.own(section))
    for factor in factors - {section}:
        if factor.level < section.level:
            found.add(factor)
            continue
        crossing = projector.crossing(section, factor)
        found.update(crossing)
        # While the resultant is not zero, the factor is not zero on the section, whatever its own roots do.
        if not all(map(base.sign, crossing)):
            found.update(projector.own(factor))
    return found


class Trace:
    """A point of the base space, and above it a tower of sections in auxiliary variables."""

    def __init__(self, point: Point) -> None:
        self.point = point
        self.notes = Notes()
        self.tower: Tower = ()
        self.below: Trace | None = None

    def sign(self, poly: Poly | Monic) -> int:
        if not isinstance(poly, Monic):
            if poly.is_constant():
                return sign(constant_of(poly))
            return sign(poly.leading_coefficient()) * self.sign(Monic(poly))
        signs = {factor: self.point.sign(factor) for factor, _ in poly.factors}
        zeros = [factor for factor, value in signs.items() if not value]
        for factor in zeros[:1] or signs:
            if self.tower and factor.level >= self.tower[0].level:
                self.rely_on([factor])
            else:
                self.notes.signs[factor] = signs[factor]
        product = 1
        for factor, power in poly.factors:
            product *= signs[factor] ** power
        return product

    def holds(self, condition: Condition) -> bool:
        return rewritten(condition, lambda test: self.sign(test.poly) in test.signs) is True

    def rely_on(self, polys: Iterable[Monic]) -> None:
        """Note that the run used a decomposition of these polynomials above the point."""
        self.notes.groups.setdefault(self, set()).add(frozenset(polys))

    def onto(self, section: Cell) -> "Trace":
        """The trace at a section above this one."""
        above = Trace(section.point)
        above.notes, above.tower, above.below = self.notes, (*self.tower, section.curve.factor), self
        above.rely_on([])
        return above


class Explorer(Generic[Answer]):
    """An algorithm, with the answers that it gave on each pattern of signs."""

    def __init__(self, run: Callable[[Trace], Answer], base: int, projector: Projector) -> None:
        self._run = run
        self._base = base
        self._projector = projector
        self._patterns: list[tuple[Notes, Answer]] = []

    def at(self, point: Point) -> Answer:
        return self._answer(point.sign, lambda: point)[1]

    def on(self, node: Node, fixed_sign: Callable[[Monic], int]) -> tuple[Answer, set[Monic]]:
        """The answer at a cell's sample, and the polynomials that its validity on the cell rests on."""
        notes, answer = self._answer(
            lambda factor: fixed_sign(factor) or node.sign(factor), lambda: node.point
        )
        is_point = node.sections == len(node.path)
        return answer, set() if is_point else notes.support(self._base, self._projector)

    def _answer(self, sign_of: Callable[[Monic], int], point: Callable[[], Point]) -> tuple[Notes, Answer]:
        tick()
        for index, (notes, answer) in enumerate(self._patterns):
            if all(sign_of(factor) == value for factor, value in notes.signs.items()):
                # The next cell is a neighbour, and most likely has the same pattern.
                self._patterns.insert(0, self._patterns.pop(index))
                return notes, answer
        trace = Trace(point())
        answer = self._run(trace)
        # Signs alone settle a run that took no roots; one that did is good for its own cell only.
        if not trace.notes.groups:
            self._patterns.append((trace.notes, answer))
        return trace.notes, answer


def explore(
    explorers: Sequence[Explorer[Answer]], ring: Ring, box: Box, projector: Projector
) -> tuple[Node, dict[Node, list[Answer]]]:
    """Decompose a box so that every algorithm takes the same steps throughout each cell.

    Only the last side of the box may be open-ended.
    """
    known = {
        Monic(ring.gen(variable) - end)
        for variable, ends in enumerate(box)
        for end in ends
        if end is not None
    }
    finite = [(low, high) for low, high in box if low is not None and high is not None]
    scaled = onto_unit_box(ring, finite)

    @cache
    def fixed_sign(factor: Monic) -> int:
        """The sign that it has throughout the box, or 0 if it may vanish there."""
        middle, radius = span(factor.poly.compose(*scaled))
        return sign(middle) if factor.level < len(finite) and abs(middle) > radius else 0

    while True:
        # A polynomial that has no zero in the box is invariant on every cell already.
        levels = {}
        for level in reversed(range(len(box))):
            levels[level] = sorted(
                factor for factor in known if factor.level == level and not fixed_sign(factor)
            )
            known |= projector.step(levels[level]) if level else set()
        top, answers, missing = Node(), {}, set[Monic]()
        # Open cells have rational samples and reveal most polynomials, so the others wait for them.
        for sections in range(len(box) + 1):
            for node in _leaves(top, levels, box, sections):
                results = [explorer.on(node, fixed_sign) for explorer in explorers]
                answers[node] = [answer for answer, _ in results]
                for _, support in results:
                    missing.update(filterfalse(fixed_sign, support - known))
            if missing and sections < len(box):
                break
        else:
            return top, answers
        known |= missing


def _leaves(node: Node, levels: Mapping[int, Sequence[Monic]], box: Box, sections: int) -> Iterator[Node]:
    """The cells of one codimension in the box, lifting only what they need."""
    variable = len(node.path)
    if not node.sections <= sections <= node.sections + len(box) - variable:
        return
    if variable == len(box):
        yield node
        return
    children = node.children or node.split(levels.get(variable, ()))
    for cell in children[0].path[-1].stack.within(*box[variable]):
        yield from _leaves(children[cell.index], levels, box, sections)
