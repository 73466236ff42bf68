"""Columns of text, held as codes."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from certune._arrays import Ints
from certune._data import frames

MISSING = "(missing)"
"""The level that stands for a gap that is filled."""


def as_number(label: str) -> float | None:
    try:
        number = float(label)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def natural_order(labels: Iterable[str]) -> list[str]:
    """Numbers by value, then words."""
    return sorted(labels, key=lambda label: (as_number(label) is None, as_number(label) or 0.0, label))


def label_text(value: object) -> str:
    """A value's label, the same whether it is held as 1, 1.0 or "1"."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def _plain(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


@dataclass(frozen=True)
class Labels:
    codes: NDArray[np.int32]  # an index into levels, or −1 where missing
    levels: tuple[str, ...]

    @classmethod
    def of_text(cls, column: pl.Series) -> "Labels":
        column = frames.unnamed(column)
        levels = natural_order(column.drop_nulls().unique())
        codes = column.cast(pl.Enum(levels)).to_physical().cast(pl.Int32).fill_null(-1)
        return cls(codes.to_numpy(), tuple(levels))

    @classmethod
    def of_array(cls, values: NDArray[np.generic]) -> "Labels":
        distinct, codes = np.unique(values, return_inverse=True)
        return cls(codes.astype(np.int32), tuple(label_text(value) for value in distinct))

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        levels = natural_order({level for part in parts for level in part.levels})
        codes = [part.recoded(levels) for part in parts]
        return cls(np.concatenate(codes).astype(np.int32), tuple(levels))

    def __getitem__(self, rows: Ints) -> "Labels":
        return Labels(self.codes[rows], self.levels)

    def seen(self) -> list[str]:
        return natural_order({self.levels[code] for code in np.unique(self.codes) if code >= 0})

    def spelt_as(self, known: Sequence[str]) -> "Labels":
        """A level that differs from just one known level, and only in case, width, spaces or a dot, becomes it."""
        if (exact := set(known)).issuperset(self.levels):
            return self
        by_plain: dict[str, str | None] = {}
        for level in known:
            by_plain[_plain(level)] = None if _plain(level) in by_plain else level
        return Labels(
            self.codes,
            tuple(each if each in exact else by_plain.get(_plain(each)) or each for each in self.levels),
        )

    def recoded(self, levels: Sequence[str]) -> Ints:
        """The place of each row's label among `levels`, or −1."""
        place = {level: index for index, level in enumerate(levels)}
        return np.array([*(place.get(level, -1) for level in self.levels), -1])[self.codes]
