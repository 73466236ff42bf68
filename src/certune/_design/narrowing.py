"""Batches with fewer columns that give the same fits, for sparse or very wide data.

Columns of one *kind* are those that a model's penalties treat alike, through their Euclidean length. A
problem's coefficients for a kind then lie in the span of its rows: an unused column gets zero, and any
orthonormal basis of that span does as well as the columns themselves. A negative kind must be left as it is.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from certune._arrays import Floats, Ints
from certune._data.batch import Batch, Layout, Rows, places, starts_of
from certune._memory import check_memory

_FEWER = "Use fewer columns, or fewer rows in an instance."


@dataclass(frozen=True)
class _Chosen:
    """Each problem's own columns, with −1 for padding."""

    columns: Ints
    width: int

    def outward(self, coefficients: Floats) -> Floats:
        full = np.zeros((len(coefficients), self.width + 1))
        np.put_along_axis(full, self.columns, coefficients[:, :-1], axis=1)
        full[:, -1] = coefficients[:, -1]
        return full

    def inward(self, coefficients: Floats) -> Floats:
        own = np.take_along_axis(coefficients, self.columns, axis=1) * (self.columns >= 0)
        return np.column_stack([own, coefficients[:, -1]])


def used_columns(batch: Batch, kinds: Ints) -> Batch:
    """From rows whose features are CSR matrices: a dense batch of the columns that each problem uses."""
    count, width = len(batch.train), len(kinds)
    order = np.lexsort((np.arange(width), kinds))
    rank, kind = np.argsort(order), np.unique(kinds[order], return_inverse=True)[1]
    parts: list[tuple[Rows, Any]] = [(rows, _entries(rows)) for rows in (batch.train, batch.validation)]
    cells = [rows.problem[entries.row] * width + rank[entries.col] for rows, entries in parts]
    kept = (np.arange(count)[:, None] * width + rank[kinds < 0]).ravel()
    used = np.unique(np.concatenate([*cells, kept]))
    problem, column = np.divmod(used, width)

    # Each kind gets as many slots as its busiest problem needs, and at least one.
    runs, lengths = np.unique(problem * (kind[-1] + 1) + kind[column], return_counts=True)
    slots = np.ones(kind[-1] + 1, dtype=np.int64)
    np.maximum.at(slots, runs % (kind[-1] + 1), lengths)
    slot = starts_of(slots)[kind[column]] + places(lengths)
    columns = np.full((count, slots.sum()), -1)
    columns[problem, slot] = order[column]

    dense = []
    for (rows, entries), own in zip(parts, cells, strict=True):
        check_memory(24 * len(rows.target) * int(slots.sum()), f"the {slots.sum():,} columns in use", _FEWER)
        features = np.zeros((len(rows.target), slots.sum()))
        features[entries.row, slot[np.searchsorted(used, own)]] = entries.data
        dense.append(replace(rows, features=features))
    examples = order[np.repeat(starts_of(np.bincount(kind))[:-1], slots) + places(slots)]
    return Batch(dense[0], dense[1], restricted(batch.layout, examples), (_Chosen(columns, width),))


def _entries(rows: Any) -> Any:
    return rows.features.tocoo()


def restricted(layout: Layout, columns: Ints) -> Layout:
    names, sources = (tuple(each[column] for column in columns) for each in (layout.columns, layout.sources))
    return Layout(names, sources, layout.cost_groups)


@dataclass(frozen=True)
class _Rotated:
    """The bases are as large as the data and seldom needed, so they are found again from the rows."""

    original: Batch
    plain: Ints
    blocks: list[Ints]
    depth: int

    def spans(self, block: Ints) -> Floats:
        """(P, columns, depth): each problem's rows, training first."""
        train, held = self.original.train, self.original.validation
        table = np.zeros((len(train), self.depth, len(block)))
        for rows, at in zip((train, held), self.places(), strict=True):
            table[rows.problem, at] = rows.features.take(block, axis=1)
        return table.swapaxes(1, 2)

    def places(self) -> tuple[Ints, Ints]:
        train, held = np.diff(self.original.train.starts), self.original.validation
        return places(train), train[held.problem] + places(np.diff(held.starts))

    def outward(self, coefficients: Floats) -> Floats:
        full = np.empty((len(coefficients), len(self.original.layout.columns) + 1))
        full[:, self.plain], full[:, -1] = coefficients[:, : len(self.plain)], coefficients[:, -1]
        rotated = np.split(coefficients[:, len(self.plain) : -1], len(self.blocks), axis=1)
        for block, own in zip(self.blocks, rotated, strict=True):
            full[:, block] = np.einsum("pjk,pk->pj", np.linalg.qr(self.spans(block)).Q, own)
        return full

    def inward(self, coefficients: Floats) -> Floats:
        rotated = [
            np.einsum("pjk,pj->pk", np.linalg.qr(self.spans(block)).Q, coefficients[:, block])
            for block in self.blocks
        ]
        return np.column_stack([coefficients[:, self.plain], *rotated, coefficients[:, -1]])


def row_spans(batch: Batch, kinds: Ints) -> Batch:
    """Each kind with many more columns than a problem has rows, in a basis of the rows' span."""
    depth = int((np.diff(batch.train.starts) + np.diff(batch.validation.starts)).max())
    values, sizes = np.unique(kinds, return_counts=True)
    large = values[(sizes > 2 * depth + 16) & (values >= 0)]
    if not len(large):
        return batch
    rotation = _Rotated(
        batch,
        np.flatnonzero(~np.isin(kinds, large)),
        [np.flatnonzero(kinds == each) for each in large],
        depth,
    )
    triangles: list[Any] = [np.linalg.qr(rotation.spans(block), mode="r") for block in rotation.blocks]
    train, held = (
        replace(
            rows,
            features=np.hstack(
                [rows.features[:, rotation.plain], *(each[rows.problem, :, at] for each in triangles)]
            ),
        )
        for rows, at in zip((batch.train, batch.validation), rotation.places(), strict=True)
    )
    examples = np.concatenate([rotation.plain, *(block[:depth] for block in rotation.blocks)])
    return Batch(train, held, restricted(batch.layout, examples), (*batch.narrowed, rotation))


def outward(batch: Batch, coefficients: Floats) -> Floats:
    """A batch's coefficients, on the data's own columns."""
    for step in reversed(batch.narrowed):
        coefficients = step.outward(coefficients)
    return coefficients


def inward(batch: Batch, coefficients: Floats) -> Floats:
    """The batch's coefficients that predict its rows as these, on the data's own columns, do."""
    for step in batch.narrowed:
        coefficients = step.inward(coefficients)
    return coefficients
