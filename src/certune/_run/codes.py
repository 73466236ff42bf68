"""Columns of whole numbers that name groups, and measure nothing."""

import re
from collections.abc import Sequence

import numpy as np

from certune._arrays import Floats, Ints
from certune._data import hashing
from certune._io import Table
from certune._run.leaks import FIRST_ROWS

_FEWEST_LEVELS = 25
_DENSE = 0.3  # the share of the numbers in their range that codes use
_NAMED = re.compile(r"(?:^|[\W_])(?i:id|code)$|[a-z](?:Id|ID)$")


def codes(table: Table, names: Sequence[str], target: Floats, ids: Sequence[str]) -> list[str]:
    """Those whose neighbouring values differ in the target nearly as any two do. `target` is NaN if held out."""
    table, found = table.runs(FIRST_ROWS)[0] if table.is_lazy else table, []
    rows = np.flatnonzero(~np.isnan(target[: table.height]))[:FIRST_ROWS]
    if not (names := table.labelling(names)):
        return []
    instance = hashing.row_levels(table, ids)
    for column in table.load(features=names):
        if not column.dtype.is_float():
            continue
        known = rows[~np.isnan(column.to_numpy()[rows])]
        values, level = np.unique(column.to_numpy()[known], return_inverse=True)
        if len(values) < _FEWEST_LEVELS or (values % 1).any():
            continue
        is_coded = len(values) >= _DENSE * np.ptp(values) or _NAMED.search(column.name)
        if is_coded and _is_rough(level, target[known], np.unique(instance[known], return_inverse=True)[1]):
            found.append(column.name)
    return found


def _is_rough(level: Ints, target: Floats, instance: Ints) -> bool:
    # Ranks keep a few large targets from passing for their levels' effects.
    _, rank, counts = np.unique(target, return_inverse=True, return_counts=True)
    y, first = (np.cumsum(counts) - counts / 2)[rank], np.unique(instance, return_index=True)[1]
    usual = np.bincount(instance, y) / np.bincount(instance)
    level, y = (
        (level[first], usual) if (level == level[first][instance]).all() else (level, y - usual[instance])
    )
    if len(y) < 2 * len(sizes := np.bincount(level)):
        return False
    means = np.bincount(level, y) / sizes
    noise = np.sum(np.square(y - means[level])) / (len(y) - len(sizes))
    weight = 1 / (1 / sizes[1:] + 1 / sizes[:-1])
    neighbours = np.mean(weight * np.square(np.diff(means))) - noise
    any_two = 2 * np.mean(weight) * (sizes @ np.square(means - y.mean()) - noise * len(sizes)) / len(y)
    return bool(neighbours > max(5 * noise * np.sqrt(3 / len(sizes)), 0.2 * any_two))
