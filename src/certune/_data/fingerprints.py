"""Fingerprints of instances' contents, to notice data that is reused or has changed. They are not secure."""

import hashlib
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from certune._arrays import Floats, Hashes, Ints
from certune._compile import kernel, routine
from certune._data import hashing
from certune._data.labels import Labels
from certune._data.splits import Folds

if TYPE_CHECKING:
    from certune._data.dataset import Dataset
    from certune._data.instance_set import InstanceSet


def whole(data: "InstanceSet") -> str:
    """One for everything in the data that a result depends on."""
    return hashlib.sha256(np.sort(data.fingerprints()[1]).astype("<u8").tobytes()).hexdigest()[:32]


def of_instances(data: "Dataset") -> tuple[Hashes, Hashes]:
    """See `InstanceSet.fingerprints`. The first does not depend on the rows' order or split."""
    features, numbers = data.features, data.features.numbers
    by_row, extras = np.zeros((2, numbers.shape[0]), dtype=np.uint64)
    if features.is_sparse:
        _add_sparse(by_row, numbers.indptr.astype(np.int64), numbers.indices.astype(np.int64), numbers.data)
    else:
        _add(by_row, np.ascontiguousarray(numbers), 0)
    for place, labels in enumerate(features.text.values()):
        _add(by_row, _as_numbers(labels), numbers.shape[1] + place)
    if data.weight is not None:
        _add(extras, data.weight[:, None].copy(), 0)
    if data.cost_group is not None:
        _add(extras, _as_numbers(data.cost_group), 1)
    hashes = np.zeros((2, len(data)), dtype=np.uint64)
    owner = data.position if data.shares_design else np.zeros(len(data), dtype=np.int64)
    _sum_rows(
        by_row,
        extras,
        np.atleast_2d(data.target),
        owner,
        data.rows,
        data.fold,
        data.starts,
        data.counts,
        hashes,
    )
    ids = hashing.keys(data.ids) + "\x1e" + data.draw_keys()
    return hashes[0], hashes[1] ^ hashing.stable_hashes(ids, 0, "names")


def _as_numbers(labels: Labels) -> Floats:
    levels = hashing.stable_hashes(pl.Series([*labels.levels, ""]), 0, "levels")
    return levels.astype(np.float64)[labels.codes][:, None]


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
def _sum_rows(
    by_row: Hashes,
    extras: Hashes,
    targets: Floats,
    owner: Ints,
    rows: Ints,
    fold: Folds,
    starts: Ints,
    counts: Ints,
    hashes: Hashes,
) -> None:
    for instance in range(len(starts)):
        for at in range(starts[instance], starts[instance] + counts[instance]):
            content = _mixed(by_row[rows[at]], targets[owner[instance], rows[at]])
            hashes[0, instance] += content
            hashes[1, instance] += _mixed(content + extras[rows[at]], float(fold[at]))
