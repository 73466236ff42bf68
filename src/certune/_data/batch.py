"""What a model sees: the preprocessed rows of many small problems, end to end."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from certune._arrays import Flags, Floats, Ints


@dataclass(frozen=True)
class Layout:
    """The meaning of a batch's columns and cost groups."""

    columns: tuple[str, ...]
    """One name for each of the d features. A text column gives one `column=level` for each level."""
    sources: tuple[str, ...]
    """The data's column that each feature comes from."""
    cost_groups: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rows:
    """The rows of P problems. Problem k owns rows `starts[k]` up to `starts[k + 1]`."""

    features: Floats  # (R, d)
    target: Floats  # (R,), ±1 for a classifier
    weight: Floats  # (R,), positive
    cost_group: Ints  # (R,), an index into Layout.cost_groups, or −1 for a group not among them
    starts: Ints  # (P + 1,)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def problem(self) -> Ints:
        """The problem that owns each row."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def total(self, values: Floats) -> Floats:
        """Each problem's weighted sum of `values`, which has one entry or one row for each row."""
        weighted = np.ascontiguousarray((values.T * self.weight).T)
        filled = np.diff(self.starts) > 0
        sums = np.zeros((len(self), *values.shape[1:]))
        if filled.any():
            sums[filled] = np.add.reduceat(weighted, self.starts[:-1][filled], axis=0)
        return sums

    def mean(self, values: Floats) -> Floats:
        """Each problem's weighted mean of `values`, and 0 for a problem without rows."""
        weights = self.total(np.ones(len(self.weight)))
        return (self.total(values).T / np.where(weights > 0, weights, 1)).T

    def scores(self, coefficients: Floats) -> Floats:
        """Each row's linear prediction, from its problem's d coefficients and intercept: (P, d + 1)."""
        own = by_row(self, coefficients)
        scores: Floats = np.einsum("rd,rd->r", self.features, own[:, :-1]) + own[:, -1]
        return scores


@dataclass(frozen=True)
class Batch:
    """P problems, each one fold of one instance. `validation` is empty when they are only fitted."""

    train: Rows
    validation: Rows
    layout: Layout
    narrowed: tuple[Any, ...] = field(default=(), repr=False)


def starts_of(counts: Ints | Flags) -> Ints:
    starts = np.zeros(len(counts) + 1, dtype=np.int64)
    np.add.accumulate(counts, dtype=np.int64, out=starts[1:])
    return starts


def places(counts: Ints) -> Ints:
    """0, 1, … within each of several runs of the given lengths."""
    starts = starts_of(counts)
    return np.arange(starts[-1]) - np.repeat(starts[:-1], counts)


def by_row(rows: Rows, values: Floats) -> Floats:
    """One entry or row for each problem, repeated for each of its rows."""
    return values.repeat(rows.starts[1:] - rows.starts[:-1], axis=0)


def subset(rows: Rows, keep: Flags) -> Rows:
    if keep.all():
        return rows
    starts = starts_of(np.bincount(rows.problem[keep], minlength=len(rows)))
    return Rows(rows.features[keep], rows.target[keep], rows.weight[keep], rows.cost_group[keep], starts)


def no_rows(like: Rows) -> Rows:
    return subset(like, np.zeros(len(like.target), dtype=bool))


def centred(rows: Rows, values: Floats) -> Floats:
    """`values` less their problem's mean. A constant gives exactly zero."""
    shifted = values - values[rows.starts[rows.problem]]
    return shifted - rows.mean(shifted)[rows.problem]
