"""Fingerprints of instances' contents, to notice data that is reused or has changed. They are not secure."""

import hashlib

import numpy as np
import polars as pl

from certune._arrays import Floats, Hashes, Ints
from certune._compile import kernel, routine
from certune._data import hashing
from certune._data.dataset import Dataset
from certune._data.labels import Labels
from certune._data.splits import Folds


def contents(data: Dataset) -> Hashes:
    """One for each instance, of its features and targets. The rows' order and split do not matter."""
    return _combined(data, _row_hashes(data), np.zeros(len(data.fold), dtype=np.int16))


def whole(data: Dataset) -> str:
    """One for everything that a result depends on."""
    rows = _row_hashes(data)
    if data.weight is not None:
        _absorb(rows, data.weight[:, None].copy())
    if data.cost_group is not None:
        _absorb(rows, _as_numbers(data.cost_group))
    names = np.stack(
        [hashing.stable_hashes(keys, 0, "names") for keys in (hashing.keys(data.ids), data.draw_keys())]
    )
    each = _combined(data, rows, data.fold) + names[0] + np.uint64(3) * names[1]
    return hashlib.sha256(
        np.sort(each).astype("<u8").tobytes() + repr(data.features.names).encode()
    ).hexdigest()[:32]


def _row_hashes(data: Dataset) -> Hashes:
    hashes = np.zeros(len(data.features.numbers), dtype=np.uint64)
    _absorb(hashes, np.ascontiguousarray(data.features.numbers))
    for labels in data.features.text.values():
        _absorb(hashes, _as_numbers(labels))
    return hashes


def _as_numbers(labels: Labels) -> Floats:
    levels = hashing.stable_hashes(pl.Series([*labels.levels, ""]), 0, "levels")
    return levels.astype(np.float64)[labels.codes][:, None]


def _combined(data: Dataset, rows: Hashes, fold: Folds) -> Hashes:
    hashes = np.zeros(len(data), dtype=np.uint64)
    owner = data.position if data.shares_design else np.zeros(len(data), dtype=np.int64)
    _sum_rows(rows, np.atleast_2d(data.target), owner, data.rows, fold, data.starts, data.counts, hashes)
    return hashes


@routine
def _mixed(state: np.uint64, value: float) -> np.uint64:
    bits = (state + np.uint64(0x9E3779B97F4A7C15)) ^ np.float64(value).view(np.uint64)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.uint64(bits ^ (bits >> np.uint64(29)))


@kernel
def _absorb(hashes: Hashes, numbers: Floats) -> None:
    for row in range(len(hashes)):
        for column in range(numbers.shape[1]):
            hashes[row] = _mixed(hashes[row], numbers[row, column])


@kernel
def _sum_rows(
    by_row: Hashes,
    targets: Floats,
    owner: Ints,
    rows: Ints,
    fold: Folds,
    starts: Ints,
    counts: Ints,
    hashes: Hashes,
) -> None:
    for instance in range(len(hashes)):
        for at in range(starts[instance], starts[instance] + counts[instance]):
            hashes[instance] += _mixed(
                _mixed(by_row[rows[at]], targets[owner[instance], rows[at]]), float(fold[at])
            )
