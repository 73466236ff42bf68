"""Columns of text, held as codes."""

import itertools
import math
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from certune._arrays import Ints
from certune._data import frames

Outcome = TypeVar("Outcome")

_MOST_REMEMBERED = 64
MISSING = "(missing)"
"""The level that stands for a gap that is filled."""


def as_number(label: str) -> float | None:
    if label[:1].isalpha():  # which spares an exception for most words
        return None
    try:
        number = float(label)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def natural_order(labels: Iterable[str]) -> list[str]:
    """Numbers by value, then words."""
    labels = sorted(labels)
    numbers = [math.inf if number is None else number for number in map(as_number, labels)]
    return list(map(labels.__getitem__, np.argsort(numbers, kind="stable").tolist()))


def label_text(value: object) -> str:
    """A value's label, the same whether it is held as 1, 1.0 or "1"."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def _plain(label: str) -> str:
    if label.isascii() and label.isalnum():
        return label.lower()
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


@dataclass(frozen=True)
class Labels:
    codes: NDArray[np.int32]  # an index into levels, or −1 where missing
    levels: tuple[str, ...]

    @classmethod
    def of_text(cls, column: pl.Series) -> "Labels":
        column = frames.unnamed(column)
        levels = natural_order(column.drop_nulls().unique().to_list())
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
        codes = np.flatnonzero(np.bincount(self.codes[self.codes >= 0]))
        in_order = codes[_ranks(self.levels)[codes].argsort()].tolist()
        return list(dict.fromkeys(map(self.levels.__getitem__, in_order)))

    def spelt_as(self, known: Sequence[str]) -> "Labels":
        """A level that differs from just one known level, and only in case, width, spaces or a dot, becomes it."""
        return Labels(self.codes, _spelt(self.levels, known))

    def recoded(self, levels: Sequence[str]) -> Ints:
        """The place of each row's label among `levels`, or −1."""
        return _recoding(self.levels, levels)[self.codes]


def remembered(work: Callable[..., Outcome]) -> Callable[..., Outcome]:
    """For the very same tuples. Every batch of rows comes with all the levels, and hashing them is slow."""
    kept: dict[tuple[int, ...], tuple[Outcome, object]] = {}

    def remembering(*levels: Sequence[str]) -> Outcome:
        if found := kept.get(key := tuple(map(id, levels))):
            return found[0]
        outcome = work(*levels)
        # A single row's level comes in a new tuple each time, and would only push the others out.
        if all(isinstance(each, tuple) and len(each) > 1 for each in levels):
            if len(kept) >= _MOST_REMEMBERED:
                kept.clear()
            kept[key] = outcome, levels  # which keeps their ids from being used again
        return outcome

    return remembering


@remembered
def places_of(levels: Sequence[str]) -> dict[str, int]:
    return dict(zip(levels, itertools.count()))


@remembered
def _ranks(levels: Sequence[str]) -> Ints:
    return _recoding(levels, natural_order(levels))


@remembered
def _recoding(own: Sequence[str], other: Sequence[str]) -> Ints:
    return np.array([*map(places_of(other).get, own, itertools.repeat(-1)), -1])


@remembered
def _by_plain(known: Sequence[str]) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for level in known:
        plain = _plain(level)
        found[plain] = None if plain in found else level
    return found


@remembered
def _spelt(own: tuple[str, ...], known: Sequence[str]) -> tuple[str, ...]:
    exact = places_of(known)
    if all(map(exact.__contains__, own)):
        return own
    by_plain = _by_plain(known)
    spelt = tuple([each if each in exact else by_plain.get(_plain(each)) or each for each in own])
    return own if spelt == own else spelt  # of which more is remembered
