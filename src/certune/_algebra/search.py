"""Deciding quantified conditions by partial decomposition (Collins and Hong, 1991).

A cell is lifted only while its truth is open, and only for the polynomials that can still matter.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from certune._algebra.budget import tick
from certune._algebra.conditions import Atom, Condition, all_of, polynomials_in, settled
from certune._algebra.linear import feasible
from certune._algebra.points import Point
from certune._algebra.polynomials import Monic
from certune._algebra.projection import Projector
from certune._algebra.stacks import Cell, Node, Stack


class Quantifier(NamedTuple):
    variable: int
    exists: bool


def _cases(
    condition: Condition, variable: int, base: Point, projector: Projector
) -> Iterator[tuple[Cell, Condition]]:
    """The cells above a point, cheapest first, each with what is left of the condition there."""
    cells = Stack(
        base, variable, projector.levels(polynomials_in(condition), variable).get(variable, ())
    ).cells
    for cell in cells[::2] + sorted(cells[1::2], key=lambda cell: cell.value.degree):
        tick()
        yield cell, settled(condition, variable, cell.sign)


def holds(condition: Condition, quantifiers: Sequence[Quantifier], base: Point, projector: Projector) -> bool:
    """The truth at `base`. Quantifiers come outermost first, in the order of their variables."""
    if isinstance(condition, bool):
        return condition
    variable, exists = quantifiers[0]
    for cell, rest in _cases(condition, variable, base, projector):
        if (
            rest if isinstance(rest, bool) else holds(rest, quantifiers[1:], cell.point, projector)
        ) is exists:
            return exists
    return not exists


def witness(
    condition: Condition, variables: Sequence[int], base: Point, projector: Projector
) -> list[Cell] | None:
    """One cell for each variable, where the condition holds."""
    if condition is False:
        return None
    if not variables:
        return []
    for cell, rest in _cases(condition, variables[0], base, projector):
        if rest is not False and (above := witness(rest, variables[1:], cell.point, projector)) is not None:
            return [cell, *above]
    return None


def satisfiable(condition: Condition, projector: Projector) -> bool:
    if (answer := feasible(condition)) is not None:
        return answer
    variables = sorted({variable for poly in polynomials_in(condition) for variable in poly.variables})
    return holds(condition, [Quantifier(variable, True) for variable in variables], Point(), projector)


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


def truth_tree(condition: Condition, free: int, quantifiers: Sequence[Quantifier]) -> Node:
    """Cells of the first `free` variables, on each of which the formula is true or false."""
    projector = Projector()

    def grow(node: Node, rest: Condition) -> None:
        variable = len(node.path)
        if isinstance(rest, bool):
            node.truth = rest
        elif variable == free:
            node.truth = holds(rest, quantifiers, node.point, projector)
        else:
            for child in node.split(projector.levels(polynomials_in(rest), variable).get(variable, ())):
                grow(child, settled(rest, variable, child.path[-1].sign))

    top = Node()
    grow(top, condition)
    return top
