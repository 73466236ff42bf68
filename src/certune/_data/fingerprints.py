"""Fingerprints of instances' contents, to notice data that is reused or has changed. They are not secure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from certune._arrays import Floats, Hashes, Ints
from certune._compile import kernel, routine
from certune._data import hashing
from certune._data.labels import Labels, remembered
from certune._data.splits import Blocks


def of_rows(numbers: Any, text: Sequence[Labels], weight: Floats | None, cost_group: Labels | None) -> Hashes:
    """(2, rows): of each row's features, and of its weight and cost group."""
    hashes = np.zeros((2, numbers.shape[0]), dtype=np.uint64)
    by_row, extras = hashes
    if isinstance(numbers, np.ndarray):
        _add(by_row, np.ascontiguousarray(numbers), 0)
    else:
        _add_sparse(by_row, numbers.indptr.astype(np.int64), numbers.indices.astype(np.int64), numbers.data)
    for place, labels in enumerate(text):
        _add(by_row, _as_numbers(labels), numbers.shape[1] + place)
    if weight is not None:
        _add(extras, weight[:, None].copy(), 0)
    if cost_group is not None:
        _add(extras, _as_numbers(cost_group), 1)
    return hashes


def _as_numbers(labels: Labels) -> Floats:
    return _hashed(labels.levels)[labels.codes][:, None]


@remembered
def _hashed(levels: Sequence[str]) -> Floats:
    return hashing.stable_hashes(pl.Series([*levels, ""]), 0, "levels").astype(np.float64)


@routine
def _mixed(state: np.uint64, value: float) -> np.uint64:
    bits = (state + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) ^ np.float64(value).view(np.uint64)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.uint64(bits ^ (bits >> np.uint64(29)))


@kernel
def _add(hashes: Hashes, numbers: Floats, first_column: int) -> None:
    for row in range(len(hashes)):
        for column in range(numbers.shape[1]):
            if numbers[row, column] != 0:
                hashes[row] += _mixed(np.uint64(first_column + column), numbers[row, column])


@kernel
def _add_sparse(hashes: Hashes, starts: Ints, columns: Ints, values: Floats) -> None:
    for row in range(len(hashes)):
        for at in range(starts[row], starts[row + 1]):
            if values[at] != 0:
                hashes[row] += _mixed(np.uint64(columns[at]), values[at])


@kernel
def add_instances(
    by_row: Hashes,
    targets: Floats,
    owner: Ints,
    rows: Ints,
    block: Blocks,
    starts: Ints,
    counts: Ints,
    hashes: Hashes,
) -> None:
    """The first of `hashes` does not depend on the rows' order or split."""
    for instance in range(len(starts)):
        for at in range(starts[instance], starts[instance] + counts[instance]):
            content = _mixed(by_row[0, rows[at]], targets[owner[instance], rows[at]])
            hashes[0, instance] += content
            hashes[1, instance] += _mixed(content + by_row[1, rows[at]], float(block[at]))
