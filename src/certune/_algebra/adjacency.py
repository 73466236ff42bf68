"""How the cells of a decomposition of the line or the plane join into connected sets."""

from bisect import bisect_left
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise

from flint import fmpq

from certune._algebra.points import Point
from certune._algebra.polynomials import Monic, univariate
from certune._algebra.roots import Root, between, real_roots
from certune._algebra.stacks import Node, Stack


def approach(stack: Stack, edge: Root, start: fmpq) -> fmpq:
    """A rational x, from `start` towards `edge`, after which no curve of the stack crosses a sector's sample.

    The stack stands above `edge`. From x on, a branch is fenced in between two samples, so it tends to
    the section between them, or to infinity if it is outside them all.
    """
    nearest = Root.of(start)
    leftward = edge < nearest
    for factor in stack.curves:
        for sector in stack.cells[::2]:
            crossings = univariate(factor.poly.subs({stack.variable: sector.value.low}), 0)
            for root in real_roots(crossings):
                if edge < root < nearest if leftward else nearest < root < edge:
                    nearest = root
    return between(edge, nearest) if leftward else between(nearest, edge)


def limit_index(stack: Stack, value: Root) -> int:
    """The cell of the stack to which a fenced-in branch tends; −1 or the stack's length for infinity."""
    return 2 * bisect_left([sector.value for sector in stack.cells[::2]], value) - 1


def _touching(column: Node, beside: Node, factors: Sequence[Monic]) -> list[tuple[Node, Node]]:
    """The cells above an interval, each with the cells above one of its ends that lie in its closure."""
    stack = column.children[0].path[-1].stack
    near = approach(stack, column.path[0].value, beside.path[0].value.low)
    branches = Stack(Point.of({0: Root.of(near)}), 1, factors).roots
    limits = [-1, *(limit_index(stack, branch) for branch in branches), len(stack.cells)]
    pairs = []
    for index, node in enumerate(beside.children):
        low, high = limits[(index + 1) // 2], limits[index // 2 + 1]
        pairs += [(node, other) for other in column.children[max(low, 0) : high + 1]]
    return pairs


def components(top: Node, labels: Mapping[Node, Hashable], factors: Sequence[Monic]) -> list[list[Node]]:
    """The leaves of a line or a plane, grouped into the connected sets on which the label is constant.

    `factors` are those that have the second variable.
    """
    columns = top.children
    if columns[0].children:
        pairs = [pair for column in columns for pair in pairwise(column.children)]
        for index in range(1, len(columns), 2):
            pairs += _touching(columns[index], columns[index - 1], factors)
            pairs += _touching(columns[index], columns[index + 1], factors)
    else:
        pairs = list(pairwise(columns))

    parent = {leaf: leaf for leaf in top.leaves()}

    def leader(node: Node) -> Node:
        while parent[node] is not node:
            parent[node] = node = parent[parent[node]]
        return node

    for one, other in pairs:
        if labels[one] == labels[other]:
            parent[leader(one)] = leader(other)
    groups: dict[Node, list[Node]] = {}
    for leaf in parent:
        groups.setdefault(leader(leaf), []).append(leaf)
    return list(groups.values())
