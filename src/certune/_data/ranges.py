"""The values that a model was tuned on, and where new rows are unlike them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from certune._arrays import Floats, Ints
from certune._data.dataset import Dataset, Features
from certune._data.labels import MISSING, Labels, remembered
from certune._data.matching import Ids, doubtful_pair
from certune._data.outliers import column_ends, is_outlier, suspects
from certune._data.source import Range, Ranges
from certune._notices import Notice, advice
from certune._wording import counted

TO_PREDICT = "rows to predict"
TARGET = ""
"""The target's key among the ranges. No column has this name."""

_COMMON = 0.02  # the share of rows from which a mild difference is worth a warning
_FAR, _VERY_FAR = 2, 10  # beyond the range, in its own widths
FEWEST_REMARKED = 4  # gaps in a column
_MANY = 20  # distinct values, whose middle shows a change of units
_MOST_WARNINGS, _SAMPLE = 10, 1024


def ranges_of(data: Dataset) -> dict[str, Range]:
    """From the training rows. A sparse matrix has none."""
    training, features = data.training(), data.features
    found = {} if data.classes else column_ranges([TARGET], data.targets(training)[:, None])
    if features.is_sparse:
        return found
    return found | column_ranges(features.numeric, features.numbers[np.unique(training.rows)])


def column_ranges(names: Sequence[str], matrix: Floats) -> dict[str, Range]:
    low, high = column_ends(matrix)
    for column in suspects(matrix):
        inlying = matrix[~is_outlier(matrix[:, column]), column]
        low[column], high[column] = np.fmin.reduce(inlying), np.fmax.reduce(inlying)
    table = [low, high, _sizes(matrix, 0.1)[0], np.isnan(matrix).mean(axis=0)]
    return {name: Range(*row) for name, row in zip(names, np.nan_to_num(table).T.tolist(), strict=True)}


def _sizes(matrix: Floats, quantile: float) -> tuple[Floats, Ints]:
    """For each column, a quantile of the sizes that are not 0, and how many distinct ones there are."""
    sizes = np.abs(matrix[:: -(-len(matrix) // _SAMPLE)])
    sizes = np.sort(np.where(sizes > 0, sizes, np.nan), axis=0)
    place = (quantile * np.maximum((sizes > 0).sum(axis=0) - 1, 0)).astype(np.int64)
    return np.take_along_axis(sizes, place[None], axis=0)[0], (np.diff(sizes, axis=0) > 0).sum(axis=0) + 1


def unlike(
    ranges: Ranges,
    levels: Mapping[str, Sequence[str]],
    features: Features,
    rows: Ints,
    whose: str,
    target: Floats | None = None,
) -> list[Notice]:
    """On these rows, which `whose` names: "held-out rows", say. Without a target, each row counts."""
    if not len(rows):
        return []
    found, least = [], 0 if target is None else _COMMON
    for name, known in levels.items():
        found += unseen(name, features.text[name].spelt_as(known), rows, known, whose, least) if known else []
    if ranges and not features.is_sparse:
        is_all = len(rows) == len(features.numbers) and (np.diff(rows) == 1).all()
        numbers = features.numbers if is_all else features.numbers.take(rows, axis=0)
        found += _outside(ranges, features.numeric, numbers, whose)
    if target is not None:
        found += _outside(ranges, [TARGET], target[:, None], whose)
    return shortened(found)


def is_ordinary(seen: Range, value: float) -> bool:
    """Whether it is surely near enough for no notice, in fewer than `_MANY` rows."""
    low, high, small, _ = seen
    return low - _FAR * (high - low) <= value <= high + _FAR * (high - low) and (
        low * high <= 0 or 50 * abs(value) >= small
    )


def shortened(found: list[Notice]) -> list[Notice]:
    more = len(found) - _MOST_WARNINGS
    return found[:_MOST_WARNINGS] + [advice(f"The same holds for {counted(more, 'more column')}.")] * (
        more > 0
    )


def unseen(
    column: str | None, labels: Labels, rows: Ints, known: Sequence[str], whose: str, least: float = _COMMON
) -> list[Notice]:
    """Of a column's levels, or without one of the cost groups, if they have more than the share `least`."""
    codes = labels.codes[rows]
    new = codes[(labels[rows].recoded(known) < 0) & (codes >= 0)]
    if not len(new):
        return []
    example, remedy = labels.levels[np.bincount(new).argmax()], "check their spelling, or merge rare ones"
    strange = [labels.levels[code] for code in np.unique(new)]
    is_clear = len(strange) == 1 and _as_ids(known).is_clear(tuple(strange))
    if not is_clear and (pair := doubtful_pair(_as_ids(known), _as_ids(strange), np.full(len(strange), -1))):
        example, remedy = pair[1], f"if that is the pilot's {pair[0]!r}, spell it so"
    elif len(new) <= least * len(rows):
        return []
    elif example == MISSING:
        remedy = "check that the column was read as before"
    what, effect = (
        (f"levels of {column!r}", "Tuning gave them no effect")
        if column
        else ("cost groups", "Their cost is 1")
    )
    message = (
        f"{_share(len(new), len(rows))} of the {whose} have {what} that the pilot never saw, such as {example!r}. "
        f"{effect}: {remedy}."
    )
    return [Notice.of("unseen_levels", message, column, len(new) / len(rows), example)]


@remembered
def _as_ids(levels: Sequence[str]) -> Ids:
    return Ids(pl.DataFrame({"level": levels}, {"level": pl.String}))


def _outside(ranges: Ranges, names: Sequence[str], matrix: Floats, whose: str) -> Iterator[Notice]:
    unknown = Range(np.nan, np.nan, np.nan, np.nan)
    seen = [ranges.get(name, unknown) for name in names]
    if len(matrix) < _MANY and all(all(map(is_ordinary, seen, row)) for row in matrix.tolist()):
        return
    low, high, small, missing = np.array(seen).reshape(-1, 4).T
    width = np.where(high > low, high - low, np.maximum(np.abs(high), 1))
    least, most = column_ends(matrix)
    furthest, far = np.maximum(low - least, most - high) / width, np.zeros(len(names), dtype=np.int64)

    def beyond(at: int) -> Floats:
        distances: Floats = np.maximum(low[at] - matrix[:, at], matrix[:, at] - high[at]) / width[at]
        return distances

    for at in np.flatnonzero(furthest > _FAR).tolist():
        far[at] = (beyond(at) > _FAR).sum()
    is_far = (far > _COMMON * len(matrix)) | (furthest > _VERY_FAR)
    gaps = np.isnan(matrix).sum(axis=0) if np.isnan(matrix).any() else 0 * far
    # A change to larger units leaves the values near 0, which may be inside the range.
    middle, distinct = _sizes(matrix, 0.5)
    is_small = np.where(distinct >= _MANY, 5 * middle < small, (50 * middle < small) & (low * high > 0))
    is_empty = gaps > (missing + 0.3) * len(matrix) + FEWEST_REMARKED - 1
    for at in np.flatnonzero(is_far | is_small | is_empty).tolist():
        column = "the target" if names[at] == TARGET else repr(names[at])
        if is_far[at]:
            count, example = far[at], matrix[np.nanargmax(beyond(at)), at]
            fault = f"{column} far outside the earlier range of {low[at]:.4g} to {high[at]:.4g}"
        elif is_small[at]:
            sizes = np.abs(matrix[:, at])
            count, example = ((sizes > 0) & (sizes < small[at])).sum(), matrix[sizes == middle[at], at][0]
            fault = f"{column} far nearer to 0 than the earlier rows' usual {small[at]:.4g} or more"
        else:
            message = (
                f"{_share(gaps[at], len(matrix))} of the {whose} have {column} missing, and {missing[at]:.0%} of "
                "the earlier rows did. Check that the column was read as before."
            )
            yield Notice.of("gaps", message, names[at], gaps[at] / len(matrix))
            continue
        message = (
            f"{_share(count, len(matrix))} of the {whose} have {fault}, such as {example:.10g}. Check its units, its "
            "decimal mark and its codes for a missing value."
        )
        yield Notice.of("out_of_range", message, names[at], count / len(matrix), f"{example:.10g}")


def _share(count: int, total: int) -> str:
    return f"{count / total:.0%}" if count >= 0.01 * total else f"{count:,}"
