"""Sign conditions, connected sign cells and nested profiles (Definitions 3 to 6)."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, overload

from certune._algebra.adjacency import components
from certune._algebra.budget import Budget, spending
from certune._algebra.polynomials import Monic, Poly, constant_of, ring_of, show_integral, sign
from certune._algebra.projection import Projector
from certune._algebra.stacks import Node, decompose
from certune._errors import InputError
from certune.exact._expression import Text
from certune.exact._formula import Cell, sample_of
from certune.exact._limits import check_variables
from certune.exact._reader import read_polynomials
from certune.exact._real import Rational, brief, read_point
from certune.exact._syntax import read_names

# With K blocks: a sign vector inside K layers of frozenset.
Profile: TypeAlias = tuple[int, ...] | frozenset[Any]


@dataclass(frozen=True)
class SignCell(Cell):
    signs: tuple[int, ...]


class SignCells(Sequence[SignCell]):
    """Connected sets that partition the space, on each of which every polynomial has one sign.

    With one or two variables they are the connected sign cells, and `exact` is true. With more they are
    the cells of a decomposition, so their number is only an upper bound. `sign_conditions` is always exact.
    """

    def __init__(self, cells: Iterable[SignCell], *, exact: bool) -> None:
        self._cells = tuple(cells)
        self._exact = exact

    @property
    def exact(self) -> bool:
        return self._exact

    @property
    def sign_conditions(self) -> frozenset[tuple[int, ...]]:
        return frozenset(cell.signs for cell in self._cells)

    def __len__(self) -> int:
        return len(self._cells)

    @overload
    def __getitem__(self, index: int) -> SignCell: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[SignCell]: ...
    def __getitem__(self, index: int | slice) -> SignCell | Sequence[SignCell]:
        return self._cells[index]

    def __repr__(self) -> str:
        count = f"{len(self):,} connected sign cells"
        count = count if self._exact else f"at most {count} (an upper bound, from a decomposition)"
        return f"{count}, {len(self.sign_conditions):,} sign conditions"


class _Family:
    """Polynomials, in the order given, and the decomposition that they induce."""

    def __init__(self, polynomials: object, names: Sequence[str]) -> None:
        check_variables(len(names))
        polys: list[Poly] = read_polynomials(polynomials, ring_of(names))
        self._scales = [sign(constant_of(p) if p.is_constant() else p.leading_coefficient()) for p in polys]
        self._monic = [None if poly.is_constant() else Monic(poly) for poly in polys]

    def levels(self, keep: int) -> dict[int, list[Monic]]:
        return Projector().levels([poly for poly in self._monic if poly is not None], keep)

    def signs(self, node: Node) -> tuple[int, ...]:
        found = list(self._scales)
        for index, poly in enumerate(self._monic):
            for factor, power in poly.factors if poly is not None else ():
                found[index] *= node.sign(factor) ** power
        return tuple(found)

    def profile(self, node: Node, sizes: Sequence[int], levels: Mapping[int, Sequence[Monic]]) -> Profile:
        """Every cell above the node counts here: what cannot change a truth value may change a profile."""
        if not sizes:
            return self.signs(node)
        return frozenset(self.profile(above, sizes[1:], levels) for above in _lift(node, sizes[0], levels))


def _lift(node: Node, steps: int, levels: Mapping[int, Sequence[Monic]]) -> Iterator[Node]:
    if not steps:
        yield node
        return
    # A copy takes the children, so that they are freed once they have been visited.
    for child in Node(node.path).split(levels.get(len(node.path), ())):
        yield from _lift(child, steps - 1, levels)


def sign_cells(
    polynomials: Sequence[Text], variables: Sequence[Text], *, budget: Budget | None = None
) -> SignCells:
    """The connected sign cells and the sign conditions of some polynomials."""
    names = read_names(variables, "variables")
    if not names:
        raise InputError('There are no variables. Name at least one, as in sign_cells(["x"], ["x"]).')
    with spending(budget, "finding sign cells"):
        family = _Family(polynomials, names)
        levels = family.levels(0)
        top = decompose(levels, len(names))
        signs = {leaf: family.signs(leaf) for leaf in top.leaves()}
        exact = len(names) <= 2
        groups = components(top, signs, levels.get(1, ())) if exact else [[leaf] for leaf in signs]
        widest = [min(group, key=lambda leaf: leaf.sections) for group in groups]
        cells = (SignCell(sample_of(leaf, names), len(names) - leaf.sections, signs[leaf]) for leaf in widest)
        return SignCells(cells, exact=exact)


@dataclass(frozen=True)
class ProfileCell(Cell):
    profile: Profile


@dataclass(frozen=True)
class Projection:
    """A nested sign-invariant projection Q, and a decomposition for it with the profile on each cell.

    With one or two free variables, `cells` are Q's connected sign cells and `exact` is true. With more,
    the profile is promised to be constant on these cells only.
    """

    polynomials: tuple[str, ...]
    cells: tuple[ProfileCell, ...]
    exact: bool

    @property
    def profiles(self) -> frozenset[Profile]:
        return frozenset(cell.profile for cell in self.cells)


def _layout(free: Sequence[Text], blocks: object) -> tuple[tuple[str, ...], list[int]]:
    """All the names, and the size of each block."""
    if isinstance(blocks, str) or not isinstance(blocks, Iterable):
        raise InputError(f'The blocks are {brief(blocks)}. Give lists of names, such as [["u"], ["v"]].')
    groups = [read_names(block, "quantified variables") for block in blocks]
    if not all(groups):
        raise InputError("A block has no variables. Name one, or leave the block out.")
    names = read_names([*free, *(name for group in groups for name in group)], "variables")
    return names, [len(group) for group in groups]


def nested_profile(
    polynomials: Sequence[Text],
    at: Mapping[str, Rational],
    blocks: Sequence[Sequence[Text]],
    *,
    budget: Budget | None = None,
) -> Profile:
    """The nested block-sign profile at one value of the free variables. Blocks come outermost first."""
    if not isinstance(at, Mapping):
        raise InputError(f'The point is {brief(at)}. Give it by name, as in {{"z": 1}}.')
    free = read_names(at, "free variables")
    names, sizes = _layout(free, blocks)
    with spending(budget, "finding a profile"):
        family = _Family(polynomials, names)
        node = Node.at(read_point(at, free, "free variable"))
        return family.profile(node, sizes, family.levels(len(free)))


def nested_projection(
    polynomials: Sequence[Text],
    free: Sequence[Text],
    blocks: Sequence[Sequence[Text]],
    *,
    budget: Budget | None = None,
) -> Projection:
    """Polynomials in the free variables whose signs fix the nested profile."""
    given = read_names(free, "free variables")
    names, sizes = _layout(given, blocks)
    with spending(budget, "finding a projection"):
        family = _Family(polynomials, names)
        levels = family.levels(0)
        cells = tuple(
            ProfileCell(
                sample_of(leaf, given), len(given) - leaf.sections, family.profile(leaf, sizes, levels)
            )
            for leaf in decompose(levels, len(given)).leaves()
        )
        # One free level is not enough: its sign cells can run across a lower level's critical points.
        factors = [factor for level in range(len(given)) for factor in levels.get(level, ())]
        return Projection(tuple(show_integral(factor.poly) for factor in factors), cells, len(given) <= 2)
