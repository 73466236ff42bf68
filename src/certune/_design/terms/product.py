"""A formula's term: a product of numbers, with a feature for each of some combinations of levels."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from certune._arrays import Floats, Ints
from certune._data.expressions import Expression, columns_of, evaluated
from certune._data.labels import Labels
from certune._design.term import Sample, Term

Read = Callable[[str], Any]


class Product(Term, frozen=True, kw_only=True, tag="product", dict=True):
    """Its `source` names the numbers, and is empty if there are none."""

    number: Expression = 1
    labels: tuple[str, ...] = ()
    cells: tuple[tuple[str, ...], ...] = ((),)

    reads_many: ClassVar[bool] = True

    @classmethod
    def proposed(cls, column: Sample) -> Self | None:
        return None

    @property
    def columns(self) -> list[str]:
        return [*self.labels, *columns_of(self.number)]

    @property
    def label(self) -> str:
        return ":".join(filter(None, [*self.labels, self.source]))

    @cached_property
    def names(self) -> list[str]:
        named = ([*map("=".join, zip(self.labels, cell, strict=True)), self.source] for cell in self.cells)
        return [":".join(filter(None, each)) for each in named]

    def entries(self, values: Read) -> tuple[Floats, Ints, Ints]:
        place, number = self.places(values), evaluated(self.number, values)
        place, number = np.broadcast_arrays(place, number)
        row = np.flatnonzero(place >= 0)
        return number[row].astype(np.float64), row, place[row]

    def features(self, values: Read) -> Floats:
        (cells, row, place), first = self.entries(values), values(self.columns[0])
        matrix = np.zeros((len(first.codes if isinstance(first, Labels) else first), len(self.cells)))
        matrix[row, place] = cells
        return matrix

    def places(self, values: Read) -> Ints:
        """Of each row's levels among the cells, or −1."""
        if not self.labels:
            return np.zeros(1, dtype=np.int64)
        found, code = combinations([as_labels(values(name)) for name in self.labels])
        place = {cell: at for at, cell in enumerate(self.cells)}
        return np.array([place.get(cell, -1) for cell in found], dtype=np.int64)[code]


def as_labels(values: Any) -> Labels:
    return values if isinstance(values, Labels) else Labels.of_array(values)


def combinations(columns: list[Labels]) -> tuple[list[tuple[str, ...]], Ints]:
    """Those that occur, with the first column's levels changing fastest, and each row's place among them."""
    code = np.zeros(len(columns[0].codes), dtype=np.int64)
    for each in reversed(columns):
        _, first, code = np.unique(
            code * (len(each.levels) + 1) + each.codes, return_index=True, return_inverse=True
        )
    texts = (np.array([*each.levels, ""], dtype=object)[each.codes[first]] for each in columns)
    return list(zip(*texts, strict=True)), code
