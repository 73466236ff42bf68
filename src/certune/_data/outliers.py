"""Values that lie far from all others in their column, as a code for a missing value does."""

from collections.abc import Callable, Mapping

import numpy as np

from certune._arrays import Flags, Floats, Ints
from certune._data.dataset import Dataset
from certune._errors import InputError
from certune._notices import Notice, option
from certune._wording import counted

_NINES = [10.0**digits - less for digits in range(2, 16) for less in (1, 2, 3)]
_CODES = [9, *_NINES, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 99999.9, 777, 888, 7777, 8888]
# How many times the other values' range a gap must be: before such a code, and before any other rare value.
_GAP_TO_A_CODE, _GAP = 2, 50
_RARE, _ISOLATED = 0.05, 10
_MOST_VALUES, _SAMPLE = 3, 512


def is_outlier(values: Floats) -> Flags:
    """Up to three distinct values at each end, or 1% of them, beyond a gap that dwarfs the range of the rest."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    for _ in range(2):  # the values at one end may hide those at the other
        if len(distinct) >= 3:
            above, below = _last_inlier(distinct, counts), -_last_inlier(-distinct[::-1], counts[::-1])
            inlying = (distinct >= below) & (distinct <= above)
            distinct, counts = (distinct[inlying], counts[inlying]) if inlying.any() else (distinct, counts)
    outlying: Flags = (values > distinct.max(initial=-np.inf)) | (values < distinct.min(initial=np.inf))
    return outlying


def _last_inlier(rising: Floats, counts: Ints) -> float:
    most = max(_MOST_VALUES, len(rising) // 100)
    start = min(most, len(rising) // 4)  # the other end may have outliers too
    first = np.arange(max(len(rising) - most, start + 2), len(rising))
    gaps = (rising[first] - rising[first - 1]) / (rising[first - 1] - rising[start])
    rare = np.cumsum(counts[::-1])[::-1][first] <= max(_RARE * counts.sum(), 1)
    # Among few values, 9 is as likely to be a count.
    codes = _is_code(rising[first]) & (gaps > _GAP_TO_A_CODE * (1 + 2 * (np.abs(rising[first]) == 9)))
    found = first[codes | (rare & (gaps > _GAP))]
    return float(rising[found[0] - 1 if len(found) else -1])


def _is_code(values: Floats) -> Flags:
    return np.isin(np.abs(values), _CODES)


def column_ends(matrix: Floats) -> tuple[Floats, Floats]:
    """Each column's least and greatest number. NumPy is slow on short rows, so many are laid side by side."""
    width = matrix.shape[1]
    side_by_side = max(1024 // max(width, 1), 1)
    whole = len(matrix) // side_by_side * side_by_side * matrix.flags.c_contiguous
    folded = matrix[:whole].reshape(whole // side_by_side, side_by_side * width)
    least, most = (
        end(
            end.reduce(end.reduce(folded, initial=np.nan).reshape(side_by_side, width)),
            end.reduce(matrix[whole:], initial=np.nan),
        )
        for end in (np.fmin, np.fmax)
    )
    return least, most


def suspects(matrix: Floats) -> Ints:
    """The columns that may have an outlying value. This spares sorting the others."""
    if not matrix.size or len(matrix) < 3:
        return np.empty(0, dtype=np.int64)
    least, most = column_ends(matrix)
    some = np.sort(matrix[:: -(-len(matrix) // _SAMPLE)], axis=0)
    known = np.maximum((~np.isnan(some)).sum(axis=0), 1) - 1
    low, high = np.take_along_axis(some, np.array([known // 4, 3 * known // 4]), axis=0)
    is_near = np.maximum(most - high, low - least) <= _GAP * (high - low)
    is_binary = (least == 0) & (most == 1)
    return np.flatnonzero((~is_near | _is_code(least) | _is_code(most)) & ~is_binary)


def without_outliers(data: Dataset) -> Dataset:
    """With the median of the others for each outlying value, to learn scales from."""
    if data.is_multi_target or data.features.is_sparse:
        return data
    data = data.detached()
    for matrix in (data.features.numbers, data.target[:, None]):
        for column in suspects(matrix):
            if (outlying := is_outlier(matrix[:, column])).any():
                matrix[outlying, column] = np.nanmedian(matrix[~outlying, column])
    return data


def with_isolated_targets(data: Dataset) -> Flags:
    """Those with a code such as −9999, or a target ten times as far from its like as any other. A tail has no gap."""
    found = np.zeros(len(data), dtype=bool)
    if data.classes:
        return found
    whole = data.whole()
    target, owner = data.targets(whole), whole.instance
    middle = target[np.lexsort((target, owner))][whole.starts[:-1] + (data.counts - 1) // 2]
    for distance, instance in (
        (target - middle[owner], owner),
        (middle - np.median(middle), np.arange(len(data))),
    ):
        most = min(max(_MOST_VALUES, len(distance) // 100), len(distance) // 10)
        top = np.argsort(-np.abs(distance))[: most + 1]
        sizes = np.abs(distance[top])
        if len(gaps := np.flatnonzero((sizes[:-1] > _ISOLATED * sizes[1:]) & (sizes[1:] > 0))):
            found[instance[top[: gaps[-1] + 1]]] = True
    found &= 2 * found.sum() < len(data)
    if len(suspects(target[:, None])) and (is_code := is_outlier(target) & _is_code(target)).any():
        found[owner[is_code]] = True
        if 2 * found.sum() >= len(data):
            code = f"{target[is_code][0]:.15g}"
            raise InputError(
                f"Most instances have the target {code}, far from all its other values. If it means missing, give "
                f"{option('na_values', [code])}. If not, fit the other rows, and its chance with {option('positive')}."
            )
    return found


def outlier_notices(
    data: Dataset, target: str | None, place: Callable[[int], str], remedy: Callable[[str], str]
) -> list[Notice]:
    """One for each column that has any, among the rows in use. `target` names one that holds numbers."""
    columns, features = {}, data.features
    if not features.is_sparse:
        names = features.numeric
        columns = {names[at]: features.numbers[:, at] for at in suspects(features.numbers)}
    if target is not None and not data.is_multi_target and len(suspects(data.target[:, None])):
        columns[target] = data.target
    return named(columns, data.rows, place, remedy)


def named(
    columns: Mapping[str, Floats], rows: Ints, place: Callable[[int], str], remedy: Callable[[str], str]
) -> list[Notice]:
    """The same, for these rows of any columns."""
    found = []
    for name, column in columns.items():
        values = column[rows]
        if (outlying := is_outlier(values)).any():
            row, rest = int(rows[outlying].min()), values[~outlying]
            more = f" and far values in {counted(int(outlying.sum()) - 1, 'more row')}" * int(
                outlying.sum() > 1
            )
            message = (
                f"Column {name!r} has {column[row]:.15g} at {place(row)}{more}, while the rest lie between "
                f"{np.nanmin(rest):.4g} and {np.nanmax(rest):.4g}. Such a value can decide its "
                f"instance's fit. {remedy(f'{column[row]:.15g}')}"
            )
            found.append(Notice.of("outliers", message, name, outlying.mean(), f"{column[row]:.15g}"))
    return found
