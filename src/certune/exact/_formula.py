"""Polynomial first-order formulas (Definition 2), and the regions on which they are true."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from certune._algebra.budget import Budget, spending
from certune._algebra.conditions import polynomials_in
from certune._algebra.covering import Quantifier
from certune._algebra.describing import describe
from certune._algebra.polynomials import ring_of
from certune._algebra.search import truth_tree
from certune._algebra.stacks import Node
from certune._errors import InputError, unknown_name
from certune.exact._expression import Text
from certune.exact._limits import check_variables
from certune.exact._prenex import QUANTIFIERS, prenex
from certune.exact._reader import Reader
from certune.exact._real import Coordinates, Real, brief, named, read_point
from certune.exact._syntax import Syntax, read_names


class Complexity(NamedTuple):
    """Theorem 4.2's (K, d_k, M, Δ)."""

    blocks: int
    dimensions: tuple[int, ...]
    polynomials: int
    degree: int


class Formula:
    """`Formula(["z"], [("exists", ["u"])], "u**2 <= z")` is ∃u (u² ≤ z).

    Blocks come outermost first. Neighbours with the same quantifier are one block. The text may have
    quantifiers of its own, as in `z > 1 or not exists(u, u**2 <= z)`. These are moved to `blocks`.
    """

    def __init__(
        self, free: Sequence[Text], blocks: Sequence[tuple[str, Sequence[Text]]], matrix: Text
    ) -> None:
        self._free = read_names(free, "free variables")
        outer = _read_blocks(blocks)
        declared = [*self._free, *(name for _, names in outer for name in names)]
        syntax = Syntax(matrix, "The formula")
        inner, self._matrix = prenex(syntax, declared, outer[-1][0] if outer else None)
        if inner:
            syntax = Syntax(self._matrix, "The formula")
        self._blocks = _read_blocks([*outer, *inner])
        self._names = read_names([*self._free, *(n for _, names in self._blocks for n in names)], "variables")
        with spending(None, "reading a formula"):
            self._condition = Reader(syntax, ring_of(self._names)).condition()

    @property
    def free(self) -> tuple[str, ...]:
        return self._free

    @property
    def blocks(self) -> tuple[tuple[str, tuple[str, ...]], ...]:
        return self._blocks

    @property
    def matrix(self) -> str:
        return self._matrix

    @property
    def complexity(self) -> Complexity:
        """Polynomials that differ by a constant factor count once."""
        polys = set(polynomials_in(self._condition))
        return Complexity(
            len(self._blocks),
            tuple(len(names) for _, names in self._blocks),
            len(polys),
            max((int(poly.poly.total_degree()) for poly in polys), default=0),
        )

    def __str__(self) -> str:
        return "".join(f"{word} {', '.join(names)}: " for word, names in self._blocks) + self._matrix

    def __repr__(self) -> str:
        blocks = [(word, list(names)) for word, names in self._blocks]
        return f"Formula({list(self._free)!r}, {blocks!r}, {self._matrix!r})"


def _read_blocks(blocks: object) -> tuple[tuple[str, tuple[str, ...]], ...]:
    merged: list[tuple[str, tuple[str, ...]]] = []
    for block in blocks if isinstance(blocks, Iterable) else [blocks]:
        if not isinstance(block, tuple | list) or len(block) != 2 or not isinstance(block[0], str):
            raise InputError(f'A block is {brief(block)}. Give a list of pairs, such as [("exists", ["u"])].')
        word, names = block[0], read_names(block[1], "quantified variables")
        if word not in QUANTIFIERS:
            raise unknown_name("quantifier", word, QUANTIFIERS)
        if not names:
            raise InputError("A block has no variables. Name one, or leave the block out.")
        merged.append((word, merged.pop()[1] + names if merged and merged[-1][0] == word else names))
    return tuple(merged)


@dataclass(frozen=True)
class Cell:
    """A connected set, known by one of its points."""

    sample: dict[str, Real]
    dimension: int


def sample_of(node: Node, names: Sequence[str]) -> dict[str, Real]:
    """A leaf that was not lifted to the top is a whole cylinder, so its other coordinates may be 0."""
    known = named(names[: len(node.path)], node.sample)
    return known | {name: Real(0) for name in names[len(node.path) :]}


class Region:
    """A set of points, as cells of a cylindrical decomposition. Printing it gives its description."""

    def __init__(self, names: tuple[str, ...], top: Node, budget: Budget | None) -> None:
        self._names = names
        self._top = top
        self._budget = budget

    @property
    def variables(self) -> tuple[str, ...]:
        return self._names

    @cached_property
    def cells(self) -> tuple[Cell, ...]:
        """Disjoint cells whose union is the region."""
        return tuple(
            Cell(sample_of(leaf, self._names), len(self._names) - leaf.sections)
            for leaf in self._top.leaves()
            if leaf.truth
        )

    @property
    def is_empty(self) -> bool:
        return not any(leaf.truth for leaf in self._top.leaves())

    @cached_property
    def description(self) -> str:
        """An equivalent condition without quantifiers. `root(P, x, k)` is P's k-th smallest root in x."""
        with spending(self._budget, "describing a region"):
            return describe(self._top, self._names)

    def contains(self, point: Coordinates) -> bool:
        with spending(self._budget, "locating a point"):
            return self._top.find(read_point(point, self._names, "free variable")).truth

    def __contains__(self, point: Coordinates) -> bool:
        return self.contains(point)

    def __bool__(self) -> bool:
        """Whether it has a point. For a formula without free variables, that is its truth."""
        return not self.is_empty

    def __str__(self) -> str:
        return self.description

    def __repr__(self) -> str:
        return f"Region({self.description})"


def decide(formula: Formula, *, budget: Budget | None = None) -> Region:
    """The values of the free variables at which a formula is true."""
    if not isinstance(formula, Formula):
        raise InputError(f"{brief(formula)} is not a Formula. Give Formula(free, blocks, text).")
    check_variables(len(formula._names))
    quantifiers = [
        Quantifier(formula._names.index(name), word == "exists")
        for word, names in formula.blocks
        for name in names
    ]
    with spending(budget, "deciding a formula"):
        return Region(formula.free, truth_tree(formula._condition, len(formula.free), quantifiers), budget)
