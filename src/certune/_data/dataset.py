"""Instances after reading: the chosen columns as arrays, with each instance's rows and folds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from certune import _sparse as sparse
from certune._arrays import Flags, Floats, Hashes, Ints
from certune._data import fingerprints, hashing
from certune._data.batch import Rows, starts_of
from certune._data.classes import Classes
from certune._data.instance_set import InMemory
from certune._data.labels import Labels
from certune._data.splits import Blocks, Splitter, from_flags
from certune._errors import InputError

LARGEST_VALUE = 1e60  # fourth powers must not overflow
_CELLS_IN_A_CHUNK = 2**21
_CELLS_IN_EIGHT_PROBLEMS = 2**26
PERIOD = "(period)"
"""Stands for the rows' times, where a column is asked for."""


@dataclass(frozen=True)
class Features:
    """Feature columns in the source's row order."""

    names: tuple[str, ...]
    numbers: Any  # (rows, columns that are not text), in the order of names: an array, or a CSR matrix
    text: Mapping[str, Labels] = field(default_factory=dict)
    has_gaps: bool = False
    """Whether rows in use may hold NaN, which a Design fills."""
    times: Floats | None = None
    """Each row's value of the result's order, or NaN, if its table has that column."""

    @cached_property
    def numeric(self) -> list[str]:
        return [name for name in self.names if name not in self.text]

    @cached_property
    def places(self) -> dict[str, int]:
        """Of the columns of numbers."""
        return {name: place for place, name in enumerate(self.numeric)}

    def column(self, name: str, rows: Ints) -> Any:
        """Some rows of a column: numbers, or `Labels`."""
        if name in self.text:
            return self.text[name][rows]
        if name == PERIOD and name not in self.places:
            return np.full(len(rows), np.nan) if self.times is None else self.times[rows]
        if self.is_sparse:
            return self._by_column[:, [self.places[name]]].toarray()[rows, 0]
        return self.numbers[:, self.places[name]][rows]

    @cached_property
    def _by_column(self) -> Any:
        return self.numbers.tocsc()

    def take(self, rows: Ints) -> "Features":
        numbers = self.numbers[rows] if self.is_sparse else self.numbers.take(rows, axis=0)
        text = {name: labels[rows] for name, labels in self.text.items()}
        return replace(
            self, numbers=numbers, text=text, times=None if self.times is None else self.times[rows]
        )

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.numbers, np.ndarray)


class Selection(NamedTuple):
    """Source rows, grouped into problems."""

    rows: Ints
    instance: Ints  # of each row
    starts: Ints


@dataclass(frozen=True, kw_only=True)
class Dataset(InMemory):
    # By source row. Many targets on the same rows have the shape (targets, rows).
    features: Features
    target: Floats
    weight: Floats | None
    cost_group: Labels | None
    order: NDArray[Any] | None = None  # numbers that sort as the order column does
    given: Mapping[str, Floats] = field(default_factory=dict)  # the user's own predictions, by column
    # Source rows grouped by instance, their blocks, and where each instance's begin.
    rows: Ints
    block: Blocks
    starts: Ints

    classes: Classes | None = None
    fewest_in_a_chunk: int = 100
    """Small chunks let threads share the work. A shard has one thread, and wants large ones."""
    designs: dict[Any, Any] = field(default_factory=dict, compare=False)
    """What has been derived from the features of many targets, for all chunks to use."""

    _BY_INSTANCE: ClassVar[tuple[str, ...]] = (*InMemory._BY_INSTANCE, "starts")

    @property
    def is_multi_target(self) -> bool:
        return self.target.ndim == 2

    @property
    def width(self) -> int:
        return 0 if self.is_multi_target or self.features.is_sparse else len(self.features.names)

    def sizes(self) -> tuple[Ints, Ints]:
        return self.split.sizes(self.block, self.starts, self.counts)

    def fingerprints(self) -> tuple[Hashes, Hashes]:
        text, hashes = list(self.features.text.values()), np.zeros((2, len(self)), dtype=np.uint64)
        by_row = fingerprints.of_rows(self.features.numbers, text, self.weight, self.cost_group)
        owner = self.position if self.is_multi_target else np.zeros(len(self), dtype=np.int64)
        targets = np.atleast_2d(self.target)
        fingerprints.add_instances(
            by_row, targets, owner, self.rows, self.block, self.starts, self.counts, hashes
        )
        own = hashing.keys(self.ids)
        ids = own + "\x1e" + (own if self.units is None else self.draw_keys())
        return hashes[0], hashes[1] ^ hashing.stable_hashes(ids, 0, "names")

    def chunks(self, width: int | Ints) -> Iterator["Dataset"]:
        """Consecutive pieces of bounded size, for `width` features. They do not depend on the machine."""
        cells = np.cumsum((self.counts + np.minimum(width, 256)) * self.split.folds * (width + 1))
        # Kernels solve eight problems at a time, so smaller pieces waste work and memory.
        most = max(len(self) * self.split.folds / 8, cells[-1] / _CELLS_IN_EIGHT_PROBLEMS)
        wanted = max(
            len(self) / np.clip(len(self) / 24, self.fewest_in_a_chunk, 4096),
            min(cells[-1] / _CELLS_IN_A_CHUNK, most),
        )
        pieces = int(min(len(self), np.ceil(wanted)))
        ends = np.searchsorted(cells, np.arange(1, pieces) * (cells[-1] / pieces), side="right")
        if len(self) >= 7 * pieces:
            ends = (ends + 4) // 8 * 8
        for start, stop in pairwise(np.unique(np.clip([0, *ends, len(self)], 0, len(self)))):
            yield self.take(slice(start, stop))

    def whole(self) -> Selection:
        """One problem for each instance, with all its rows."""
        counts, firsts, at = self._places(1)
        return Selection(self.rows[at], np.repeat(np.arange(len(self)), counts), firsts)

    def training(self) -> Selection:
        """One problem for each instance, with the rows that train in some fold."""
        _, firsts, at = self._places(1)
        block, last = self.block[at], self.split.folds - 1
        keep = self.split.trains(block, last) | self.split.trains(block, 0)
        return self._chosen(at, firsts, keep, 1)

    def problems(self) -> tuple[Selection, Selection]:
        """The training and the validation rows of every fold, an instance's folds side by side."""
        folds = self.split.folds
        counts, firsts, at = self._places(folds)
        block = self.block[at]
        fold = np.repeat(np.arange(len(counts)) % folds, counts) if folds > 1 else 0
        trains, validates = self.split.trains(block, fold), block == fold
        return self._chosen(at, firsts, trains, folds), self._chosen(at, firsts, validates, folds)

    def _chosen(self, at: Ints, firsts: Ints, keep: Flags, copies: int) -> Selection:
        kept = np.flatnonzero(keep)
        starts = np.searchsorted(kept, firsts)
        instance = np.repeat(np.arange(len(self) * copies) // copies, np.diff(starts))
        return Selection(self.rows[at[kept]], instance, starts)

    def selections(self, rows: str) -> tuple[Selection, Selection]:
        """Training and validation rows for "folds"; for "training" or "whole", those rows and no validation."""
        if rows == "folds":
            return self.problems()
        chosen = self.training() if rows == "training" else self.whole()
        return chosen, Selection(chosen.rows[:0], chosen.instance[:0], np.zeros_like(chosen.starts))

    def last_fold(self) -> Self:
        """With its last fold as the only one. Every row trains or validates in that."""
        return replace(self, block=from_flags(self.block == self.split.folds - 1), split=Splitter())

    def weights(self, selection: Selection) -> Floats:
        return np.ones(len(selection.rows)) if self.weight is None else self.weight[selection.rows]

    def target_rows(self, selection: Selection) -> Rows:
        """Without their features."""
        count = len(selection.rows)
        none = np.empty((count, 0)), np.zeros(count, dtype=np.int64)
        return Rows(none[0], self.targets(selection), self.weights(selection), none[1], selection.starts)

    def shares(self, selection: Selection) -> Floats:
        """Each row's share of its problem's weight."""
        weight = self.weights(selection)
        totals: Floats = np.add.reduceat(weight, selection.starts[:-1])
        return weight / np.repeat(totals, np.diff(selection.starts))

    def targets(self, selection: Selection) -> Floats:
        if self.is_multi_target:
            return self.target[self.position[selection.instance], selection.rows]
        return self.target[selection.rows]

    def only_class(self) -> str | None:
        """For a classifier, the class of all rows, if the other has none."""
        if self.classes is None or not self.counts.any():
            return None
        signs = self.targets(self.whole())
        return (
            self.classes.positive
            if signs.min() == 1
            else self.classes.negative
            if signs.max() == -1
            else None
        )

    def averaged(self, weights: Floats) -> "Dataset":
        """Targets on one design as one instance: their weighted mean, which has the same pooled fit."""
        spread = np.zeros(len(self.target))
        spread[self.position] = weights / weights.sum()
        mean = (spread @ self.target)[None]
        return replace(self.take(slice(1)), target=mean, position=np.zeros(1, dtype=np.int64))

    def detached(self) -> Self:
        position = np.arange(len(self))
        if self.is_multi_target:
            return replace(self, target=self.target[self.position], position=position, designs={})
        at = self._places(1)[2]
        rows = self.rows[at]
        return replace(
            self,
            features=self.features.take(rows),
            target=self.target[rows],
            weight=None if self.weight is None else self.weight[rows],
            cost_group=self.cost_group and self.cost_group[rows],
            rows=np.arange(len(rows)),
            order=None if self.order is None else self.order[rows],
            given={name: values[rows] for name, values in self.given.items()},
            block=self.block[at],
            starts=starts_of(self.counts)[:-1],
            position=position,
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        first, counts = parts[0], np.concatenate([part.counts for part in parts])
        merged = replace(
            first,
            ids=pl.concat([part.ids for part in parts]),
            units=None
            if first.units is None
            else pl.concat([part.units for part in parts if part.units is not None]),
            counts=counts,
            fewest_in_a_chunk=cls.fewest_in_a_chunk,
            position=np.arange(len(counts)),
            starts=np.zeros_like(counts),
            target=np.concatenate([part.target for part in parts]),
        )
        if first.is_multi_target:
            return merged
        times: list[Any] = [part.features.times for part in parts]
        stack = sparse.vstack if first.features.is_sparse else np.concatenate
        text = {
            name: Labels.joined([part.features.text[name] for part in parts]) for name in first.features.text
        }
        return replace(
            merged,
            features=replace(
                first.features,
                numbers=stack([part.features.numbers for part in parts]),
                text=text,
                times=None if any(each is None for each in times) else np.concatenate(times),
            ),
            weight=None if first.weight is None else np.concatenate([part.weight for part in parts]),
            cost_group=first.cost_group
            and Labels.joined([part.cost_group for part in parts if part.cost_group]),
            rows=np.arange(counts.sum()),
            order=None if first.order is None else np.concatenate([part.order for part in parts]),
            given={name: np.concatenate([part.given[name] for part in parts]) for name in first.given},
            block=np.concatenate([part.block for part in parts]),
            starts=starts_of(counts)[:-1],
        )

    def _places(self, copies: int) -> tuple[Ints, Ints, Ints]:
        """For so many copies of each instance: their sizes, where each starts, and their rows' places in `rows`."""
        counts = np.repeat(self.counts, copies)
        firsts = starts_of(counts)
        at = np.repeat(np.repeat(self.starts, copies) - firsts[:-1], counts)
        at += np.arange(len(at))
        return counts, firsts, at


def largest_size(values: Floats) -> float:
    return float(
        max(np.fmax.reduce(values, axis=None, initial=0), -np.fmin.reduce(values, axis=None, initial=0))
    )


def require_moderate(name: str, values: Floats) -> None:
    if (largest := largest_size(values)) > LARGEST_VALUE:
        raise InputError(f"{name} holds a value of size {largest:.3g}, over {LARGEST_VALUE:g}. Rescale it.")
