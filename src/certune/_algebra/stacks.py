"""Lifting: the cells of the line above a point, and trees of them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from flint import fmpq

from certune._algebra.budget import tick
from certune._algebra.fields import FieldPoly, value_at
from certune._algebra.points import Point
from certune._algebra.polynomials import Monic
from certune._algebra.roots import Root, between


class Curve(NamedTuple):
    """A polynomial above one point."""

    factor: Monic
    residue: Monic | None  # whose roots cut the line: the factor itself unless that vanishes on all of it
    fibre: FieldPoly
    roots: list[Root]


def curve_above(base: Point, factor: Monic) -> Curve:
    tick()
    if fibre := base.fibre(factor.poly, factor.level):
        return Curve(factor, factor, fibre, base.field.roots(fibre))
    residue = base.residue(factor.poly, factor.level)
    fibre = base.fibre(residue, factor.level)
    return Curve(factor, Monic(residue) if len(fibre) > 1 else None, fibre, base.field.roots(fibre))


class Stack:
    """The line above `base`, cut at the roots of `factors`. Even cells are sectors, odd ones sections."""

    def __init__(self, base: Point, variable: int, factors: Sequence[Monic]) -> None:
        self.base = base
        self.variable = variable
        self.curves = {factor: curve_above(base, factor) for factor in factors}
        self.roots: list[Root] = []
        self.owners: list[list[Curve]] = []
        self.zeros: dict[Monic, list[int]] = {factor: [] for factor in factors}  # indices of sections
        every = [(root, curve) for curve in self.curves.values() for root in curve.roots]
        for root, curve in sorted(every, key=lambda pair: pair[0]):
            if not self.roots or self.roots[-1].compare(root):
                self.roots.append(root)
                self.owners.append([])
            self.owners[-1].append(curve)
            self.zeros[curve.factor].append(2 * len(self.roots) - 1)
        self.cells = [Cell(self, index) for index in range(2 * len(self.roots) + 1)]
        self._signs: dict[tuple[Monic, int], int] = {}
        tick(len(self.cells))

    def sign(self, factor: Monic, index: int) -> int:
        curve, zeros = self.curves[factor], self.zeros[factor]
        if curve.residue is not curve.factor or index in zeros:
            return 0
        key = (factor, sum(zero < index for zero in zeros))
        if key not in self._signs:
            sample = self.cells[index - index % 2].value.low
            self._signs[key] = self.base.field.sign(value_at(curve.fibre, sample))
        return self._signs[key]

    def locate(self, value: Root) -> "Cell":
        for position, root in enumerate(self.roots):
            if (order := value.compare(root)) <= 0:
                return self.cells[2 * position + (order == 0)]
        return self.cells[-1]

    def within(self, low: fmpq | None, high: fmpq | None) -> list["Cell"]:
        """The cells from one section to another."""
        first = 0 if low is None else self.locate(Root.of(low)).index
        return self.cells[first : None if high is None else self.locate(Root.of(high)).index + 1]


class Cell:
    def __init__(self, stack: Stack, index: int) -> None:
        self.stack = stack
        self.index = index
        self.is_section = index % 2 == 1

    @property
    def ends(self) -> tuple[Root | None, Root | None]:
        roots, position = self.stack.roots, self.index // 2
        if self.is_section:
            return roots[position], roots[position]
        return roots[position - 1] if position else None, roots[position] if position < len(roots) else None

    @cached_property
    def value(self) -> Root:
        return self.stack.roots[self.index // 2] if self.is_section else Root.of(between(*self.ends))

    @property
    def curve(self) -> Curve:
        """The simplest curve through a section."""
        return min(self.stack.owners[self.index // 2], key=lambda curve: len(curve.fibre))

    @cached_property
    def point(self) -> Point:
        """Costly above an irrational base, as it needs a primitive element; signs do not."""
        stack = self.stack
        point = stack.base.extended(stack.variable, self.value, self.curve.fibre if self.is_section else None)
        if self.is_section:
            point.signs.update((curve.factor, 0) for curve in stack.owners[self.index // 2])
        return point

    def sign(self, factor: Monic) -> int:
        if factor in self.stack.curves:
            return self.stack.sign(factor, self.index)
        return (self.stack.base if factor.level < self.stack.variable else self.point).sign(factor)


class Node:
    """A cell with the cells below it and, once it has been split, the cells above it."""

    def __init__(self, path: tuple[Cell, ...] = ()) -> None:
        self.path = path
        self.children: list[Node] = []
        self.truth = False

    @staticmethod
    def at(coordinates: Sequence[Root]) -> "Node":
        """A cell of no decomposition, only there to be lifted from a given point."""
        node = Node()
        for variable, value in enumerate(coordinates):
            cell = Stack(node.point, variable, ()).cells[0]
            cell.value = value
            node = Node((*node.path, cell))
        return node

    @property
    def point(self) -> Point:
        return self.path[-1].point if self.path else Point()

    @property
    def sample(self) -> list[Root]:
        return [cell.value for cell in self.path]

    @property
    def sections(self) -> int:
        """The codimension."""
        return sum(cell.is_section for cell in self.path)

    def sign(self, factor: Monic) -> int:
        return self.path[factor.level].sign(factor)

    def split(self, factors: Sequence[Monic]) -> list["Node"]:
        self.children = [
            Node((*self.path, cell)) for cell in Stack(self.point, len(self.path), factors).cells
        ]
        return self.children

    def leaves(self) -> Iterator["Node"]:
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()

    def find(self, coordinates: Sequence[Root]) -> "Node":
        """The leaf that holds a point. Stacks above one cell are alike, so an index in one serves all."""
        node, point = self, Point()
        while node.children:
            model = node.children[0].path[-1].stack
            cell = Stack(point, model.variable, list(model.curves)).locate(coordinates[model.variable])
            node = node.children[cell.index]
            if node.children:
                point = (
                    cell.point
                    if cell.is_section
                    else point.extended(model.variable, coordinates[model.variable])
                )
        return node


def decompose(levels: Mapping[int, Sequence[Monic]], dimension: int) -> Node:
    """The full decomposition of the first variables' space, by factors that are closed under projection."""
    top = Node()
    layer = [top]
    for variable in range(dimension):
        layer = [child for node in layer for child in node.split(levels.get(variable, ()))]
    return top
