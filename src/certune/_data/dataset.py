"""Instances after reading: the chosen columns as arrays, with each instance's rows and folds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from certune._arrays import Flags, Floats, Ints
from certune._data import hashing
from certune._data.batch import places, starts_of
from certune._data.classes import Classes
from certune._data.labels import Labels
from certune._data.splits import ALWAYS_TRAINS, Folds, Split
from certune._errors import InputError

LARGEST_VALUE = 1e60  # fourth powers must not overflow
_CELLS_IN_A_CHUNK = 2**20


@dataclass(frozen=True)
class Features:
    """Feature columns in the source's row order."""

    names: tuple[str, ...]
    numbers: Floats  # (rows, columns that are not text), in the order of names
    text: Mapping[str, Labels] = field(default_factory=dict)

    @property
    def numeric(self) -> list[str]:
        return [name for name in self.names if name not in self.text]


class Selection(NamedTuple):
    """Source rows, grouped into problems."""

    rows: Ints
    instance: Ints  # of each row
    starts: Ints


@dataclass(frozen=True)
class Dataset:
    # By source row. Targets that share one design have the shape (targets, rows).
    features: Features
    target: Floats
    weight: Floats | None
    cost_group: Labels | None
    # Source rows grouped by instance, and their folds.
    rows: Ints
    fold: Folds
    # By instance.
    ids: pl.DataFrame
    units: pl.DataFrame | None
    starts: Ints
    counts: Ints
    position: Ints  # in the source

    split: Split
    classes: Classes | None = None
    dropped: Mapping[str, int] = field(default_factory=dict)
    """For each column, the rows left out because it was missing."""
    dropped_rows: int = 0

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def shares_design(self) -> bool:
        return self.target.ndim == 2

    def take(self, instances: Ints | Flags | slice) -> "Dataset":
        chosen = np.arange(*instances.indices(len(self))) if isinstance(instances, slice) else instances
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return replace(
            self,
            ids=self.ids[chosen],
            units=None if self.units is None else self.units[chosen],
            starts=self.starts[chosen],
            counts=self.counts[chosen],
            position=self.position[chosen],
        )

    def draw_keys(self) -> pl.Series:
        """The draw that each instance belongs to: its unit, or itself."""
        return hashing.keys(self.ids if self.units is None else self.units)

    def draws(self) -> Ints:
        """Each instance's draw, numbered from 0."""
        return np.arange(len(self)) if self.units is None else hashing.first_seen(self.units)[0]

    def names(self, instances: Ints) -> list[str]:
        return [hashing.readable(key) for key in hashing.keys(self.ids[instances])]

    def sizes(self) -> tuple[Ints, Ints]:
        """Each instance's most training rows and most validation rows in any fold."""
        if self.split.folds > 1:
            return self.counts - self.counts // self.split.folds, -(-self.counts // self.split.folds)
        running = starts_of(self.fold != ALWAYS_TRAINS)
        validating = running[self.starts + self.counts] - running[self.starts]
        return self.counts - validating, validating

    def usable(self) -> Flags:
        """Which instances meet the split's rule. Only row counts decide."""
        train, validation = self.sizes()
        return (train > 0) & (validation > 0) & (self.counts >= self.split.folds)

    def require_usable(self) -> "Dataset":
        usable = self.usable()
        if not usable.any():
            raise InputError(
                f"None of the {len(self):,} instances can be split: each needs {self.split.rule}. "
                "Check that the instance columns name groups of rows."
            )
        return self if usable.all() else self.take(usable)

    def chunks(self, width: int) -> Iterator["Dataset"]:
        """Consecutive pieces of bounded size, for `width` features. They do not depend on the machine."""
        cells = np.cumsum((self.counts + width) * self.split.folds * (width + 1))
        wanted = len(self) / np.clip(len(self) / 64, 50, 4096)
        pieces = int(min(len(self), np.ceil(max(wanted, cells[-1] / _CELLS_IN_A_CHUNK))))
        ends = np.searchsorted(cells, np.arange(1, pieces) * (cells[-1] / pieces), side="right")
        if len(self) >= 16 * pieces:
            ends = (ends + 4) // 8 * 8  # kernels solve eight problems at a time
        edges = np.unique(np.clip([0, *ends, len(self)], 0, len(self)))
        for start, stop in pairwise(edges):
            yield self.take(slice(start, stop))

    def whole(self) -> Selection:
        """One problem for each instance, with all its rows."""
        instance, at = self._places(1)
        return Selection(self.rows[at], instance, starts_of(self.counts))

    def training(self) -> Selection:
        """One problem for each instance, with the rows that train in some fold."""
        return self.whole() if self.split.folds > 1 else self.problems()[0]

    def problems(self) -> tuple[Selection, Selection]:
        """The training and the validation rows of every fold, an instance's folds side by side."""
        folds = self.split.folds
        problem, at = self._places(folds)
        validates = self.fold[at] == problem % folds

        def part(keep: Flags) -> Selection:
            starts = starts_of(np.bincount(problem[keep], minlength=len(self) * folds))
            return Selection(self.rows[at[keep]], problem[keep] // folds, starts)

        return part(~validates), part(validates)

    def targets(self, selection: Selection) -> Floats:
        if self.shares_design:
            return self.target[self.position[selection.instance], selection.rows]
        return self.target[selection.rows]

    def _places(self, copies: int) -> tuple[Ints, Ints]:
        counts = np.repeat(self.counts, copies)
        problem = np.repeat(np.arange(len(counts)), counts)
        return problem, np.repeat(self.starts, copies)[problem] + places(counts)


def draw_shares(draws: Ints) -> Floats:
    """Each instance's share of the one mean: over a draw's instances, then over draws."""
    sizes = np.bincount(draws)
    return 1 / (sizes[draws] * np.count_nonzero(sizes))


def require_moderate(name: str, values: Floats) -> None:
    largest = max(np.fmax.reduce(values, axis=None, initial=0), -np.fmin.reduce(values, axis=None, initial=0))
    if largest > LARGEST_VALUE:
        raise InputError(f"{name} holds a value of size {largest:.3g}, over {LARGEST_VALUE:g}. Rescale it.")
