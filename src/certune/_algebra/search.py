"""Questions about conditions: where a formula is true, whether it can hold, and at which point."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from certune._algebra.budget import tick
from certune._algebra.conditions import Atom, Condition, all_of, polynomials_in, settled
from certune._algebra.covering import Decider, Interval, Quantifier
from certune._algebra.linear import feasible
from certune._algebra.points import Point
from certune._algebra.polynomials import Monic
from certune._algebra.projection import Projector
from certune._algebra.roots import Root
from certune._algebra.stacks import Cell, Node, Stack


def witness(
    condition: Condition, variables: Sequence[int], base: Point, projector: Projector
) -> list[Cell] | None:
    """One cell for each variable, where the condition holds."""
    if not variables:
        return []
    variable = variables[0]
    factors = projector.levels(polynomials_in(condition), variable).get(variable, ())
    for cell in Stack(base, variable, factors).cells:
        rest = settled(condition, variable, cell.sign)
        if rest is not False and (above := witness(rest, variables[1:], cell.point, projector)) is not None:
            return [cell, *above]
    return None


def satisfiable(condition: Condition, projector: Projector) -> bool:
    if (answer := feasible(condition)) is not None:
        return answer
    variables = sorted({variable for poly in polynomials_in(condition) for variable in poly.variables})
    quantifiers = [Quantifier(variable, True) for variable in variables]
    return Decider(condition, quantifiers, projector).verdict(Point(), -1).truth


def sign_vectors(polys: Sequence[Monic], projector: Projector) -> list[tuple[int, ...]]:
    """Every vector of signs that the polynomials take together."""
    found: list[tuple[int, ...]] = [()]
    for _ in polys:
        longer = [(*signs, value) for signs in found for value in (-1, 0, 1)]
        tick(len(longer))
        found = [
            signs
            for signs in longer
            if satisfiable(
                all_of(Atom(poly, frozenset((value,))) for poly, value in zip(polys, signs, strict=False)),
                projector,
            )
        ]
    return found


class _Line(NamedTuple):
    """The last free variable's line above one sample."""

    sample: list[Root]
    intervals: list[Interval]
    edges: set[Monic]  # where the truth changes


class _TreeBuilder:
    """Decomposes the free variables, adding the polynomials that each cell's truth turns out to rest on."""

    def __init__(self, decider: Decider, free: int, projector: Projector) -> None:
        self._decider = decider
        self._last = free - 1
        self._projector = projector
        self._lines: dict[str, list[_Line]] = {}

    def build(self) -> Node:
        known: set[Monic] = set()
        while True:
            levels = self._projector.levels(known, 0)
            known.update(*levels.values())
            top, needed, lines = Node(), set[Monic](), {}
            # Open cells have rational samples and reveal most polynomials, so the others wait for them.
            for sections in range(self._last + 1):
                for node in self._bases(top, levels, sections, needed):
                    lines[node] = line = self._line(node)
                    if sections < self._last:
                        needed |= line.edges | self._decider.reasons(line.intervals, self._last)
                if not needed <= known:
                    break
            else:
                break
            known |= needed
        for node, line in lines.items():
            for child in node.split(sorted({*levels.get(self._last, ()), *line.edges})):
                value = child.path[-1].value
                child.truth = next(part.verdict.truth for part in line.intervals if part.contains(value))
        return top

    def _bases(
        self, node: Node, levels: Mapping[int, Sequence[Monic]], sections: int, needed: set[Monic]
    ) -> Iterator[Node]:
        """The cells of one codimension below the last variable, less those whose truth is already settled."""
        depth = len(node.path)
        if not node.sections <= sections <= node.sections + self._last - depth:
            return
        if (verdict := self._decider.judge(node.point, depth - 1)) is not None:
            node.truth = verdict.truth
            needed |= verdict.reasons
        elif depth == self._last:
            yield node
        else:
            for child in node.children or node.split(levels.get(depth, ())):
                yield from self._bases(child, levels, sections, needed)

    def _line(self, node: Node) -> _Line:
        sample = node.sample
        earlier = self._lines.setdefault(str([value.minimal for value in sample]), [])
        for line in earlier:
            if not any(one.compare(other) for one, other in zip(line.sample, sample, strict=True)):
                return line
        intervals = self._decider.cover(node.point, self._last)
        changes = (one.high for one, two in pairwise(intervals) if one.verdict.truth != two.verdict.truth)
        earlier.append(
            _Line(sample, intervals, {bound.curve.factor for bound in changes if bound is not None})
        )
        return earlier[-1]


def truth_tree(condition: Condition, free: int, quantifiers: Sequence[Quantifier]) -> Node:
    """Cells of the first `free` variables, on each of which the formula is true or false."""
    projector = Projector()
    decider = Decider(condition, quantifiers, projector)
    if free:
        return _TreeBuilder(decider, free, projector).build()
    top = Node()
    top.truth = decider.verdict(Point(), -1).truth
    return top
