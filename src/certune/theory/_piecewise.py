"""Piecewise polynomials with exact coefficients, as the lower-bound constructions need them.

Variables are numbered: the hyperparameters first, then the parameters.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar

from certune._errors import InputError

Exact = int | Fraction
Enclosure = tuple[Exact, Exact]
_Item = TypeVar("_Item")


@dataclass(frozen=True, slots=True)
class Polynomial:
    """A sum of terms, each a coefficient and the variables that it multiplies: (3, (0, 0)) is 3·z₀²."""

    terms: tuple[tuple[Exact, tuple[int, ...]], ...]

    @property
    def degree(self) -> int:
        return max((len(variables) for coefficient, variables in self.terms if coefficient), default=0)

    def __call__(self, point: Sequence[Exact]) -> Exact:
        try:
            return sum(factor * math.prod(point[v] for v in variables) for factor, variables in self.terms)
        except IndexError:
            raise InputError(
                f"A point of {len(point)} coordinates is too short. Give all of α, then θ."
            ) from None


class Piece(NamedTuple):
    """The polynomial that holds on one sign cell.

    `where` pairs boundaries' positions with their signs. It lists the cell's walls, which fix the rest.
    """

    where: tuple[tuple[int, int], ...]
    value: Polynomial


@dataclass(frozen=True)
class PiecewisePolynomial:
    """A function as in Definition 7. On every sign cell that `pieces` leaves out, it is `otherwise`."""

    boundaries: Sequence[Polynomial]
    pieces: Sequence[Piece]
    otherwise: Polynomial

    def __call__(self, point: Sequence[Exact]) -> Exact:
        """The value at (α, θ), given as one sequence."""
        for where, value in self.pieces:
            if all(_sign(self.boundaries[boundary](point)) == sign for boundary, sign in where):
                return value(point)
        return self.otherwise(point)


class OnDemand(Sequence[_Item]):
    """A sequence that makes each item when asked, so that a construction of any size costs nothing."""

    def __init__(self, length: int, make: Callable[[int], _Item]) -> None:
        self._positions, self._make = range(length), make

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._make(position) for position in self._positions[index]]
        return self._make(self._positions[index])

    def __iter__(self) -> Iterator[_Item]:
        return map(self._make, self._positions)


def spell(bits: int) -> Callable[[Sequence[int]], list[int]]:
    """α_j is the number whose binary digits are the labels of the instances (j, ·)."""

    def witness(labels: Sequence[int]) -> list[int]:
        starts = range(0, len(labels), bits)
        return [sum(label << b for b, label in enumerate(labels[start : start + bits])) for start in starts]

    return witness


def _sign(value: Exact) -> int:
    return (value > 0) - (value < 0)
