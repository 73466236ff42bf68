"""A table's columns as features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from certune._data import frames
from certune._data.dataset import LARGEST_VALUE, Features, largest_size, require_moderate
from certune._data.labels import MISSING, Labels
from certune._errors import InputError
from certune._io import Table
from certune._memory import USE_LESS, check_memory

_CELLS_AT_A_TIME = 2**17  # which stay in the cache


def read_features(
    table: Table, names: Sequence[str], text: Sequence[str] | None, fill: bool = False
) -> tuple[Features, pl.DataFrame]:
    """The features, and the table that they come from, in which missing values are null."""
    if text is None:
        frame = table.load(features=names)
    else:
        frame = table.load(numbers=[name for name in names if name not in text], labels=text)
    labels = {
        name: Labels.of_text(frames.unnamed(frame[name]).fill_null(MISSING) if fill else frame[name])
        for name in names
        if frame[name].dtype == pl.String
    }
    numeric = [name for name in names if name not in labels]
    check_memory(8 * len(frame) * len(numeric), f"{len(frame):,} rows of {len(numeric):,} features", USE_LESS)
    numbers, columns = np.empty((table.height, len(numeric))), frames.select(frame, numeric)
    largest = 0.0
    for start in range(0, len(columns), step := _CELLS_AT_A_TIME // (len(numeric) + 1) + 1024):
        block = numbers[start : start + step]
        np.stack([each.to_numpy() for each in columns.slice(start, step)], axis=1, out=block)
        largest = max(largest, largest_size(block))
    for name in numeric if largest > LARGEST_VALUE else ():
        require_moderate(f"Column {name!r}", frame[name].to_numpy())
    return Features(tuple(names), numbers, labels, fill), frame


def with_times(features: Features, table: Table, column: str | None) -> Features:
    """Most models do without the order, so a table need not have it."""
    try:
        times = None if column is None else table.load(order=[column]).to_series()
    except InputError:
        times = None
    return (
        features
        if times is None
        else replace(features, times=frames.unnamed(times).cast(pl.Float64).to_numpy())
    )
