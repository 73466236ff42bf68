"""Learning a Preprocessing: levels, scales, the variance floor and the pooled centre."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from certune._arrays import Floats, Ints
from certune._data.batch import Rows, centred
from certune._data.dataset import Dataset
from certune._design.design import Preprocessing, target_variances
from certune._design.old_terms import Indicators
from certune._memory import check_memory

_FLOOR_PERCENTILE = 5
_ROUNDING = 1e-13
_WIDEST_DIRECT_FIT = 500


def learn(
    data: Dataset,
    *,
    intercept: bool,
    scale: bool,
    pooled: bool,
    relative: bool,
    same_scale: Collection[str] = (),
) -> Preprocessing:
    """Learn from the training rows of `data`, and from nothing else."""
    learned = encoding(data)
    if relative:
        variances = np.concatenate([target_variances(chunk, "training") for chunk in data.chunks(0)])
        varying = variances[variances > 0]
        floor = float(np.percentile(varying, _FLOOR_PERCENTILE)) if len(varying) else 1.0
        learned = replace(learned, variance_floor=floor)
    if data.is_multi_target and (scale or pooled):
        data = data.averaged(np.ones(len(data)))
    if scale:
        shifts, scales = np.zeros(learned.width), np.ones(learned.width)
        if data.features.numeric:
            shifts[learned.is_numeric], scales[learned.is_numeric] = shifts_and_scales(data, learned)
        if (same := learned.is_numeric & np.isin(learned.layout.sources, list(same_scale))).any():
            scales[same] = np.sqrt(np.mean(np.square(scales[same])))
        # Only a penalised intercept, the classifier's, cares where the features' zero is.
        learned = replace(learned, shift=shifts if intercept and data.classes else None, scale=scales)
    if pooled:
        fit = _direct_fit if learned.width <= _WIDEST_DIRECT_FIT else _iterative_fit
        learned = replace(learned, centre=fit(learned, data, intercept))
    return learned


def encoding(data: Dataset) -> Preprocessing:
    """What turns the columns into numbers, before any scale: the levels, and the values for gaps."""
    features = data.features
    coded = features.text or features.has_gaps or data.cost_group is not None
    rows = data.training().rows if coded else np.empty(0, dtype=np.int64)
    learned = Preprocessing(
        features.names,
        {name: Indicators(tuple(labels.seen(rows))) for name, labels in features.text.items()},
        data.classes,
        None if data.cost_group is None else tuple(data.cost_group.seen(rows)),
    )
    if not features.has_gaps:
        return learned
    fills, flagged = {}, []
    for place, name in enumerate(features.numeric):
        values = features.numbers[rows, place]
        known = values[~np.isnan(values)]
        # A value that occurs, so that a column of 0s and 1s stays one.
        fills[name] = float(np.quantile(known, 0.5, method="lower")) if len(known) else 0.0
        flagged += [name] * (len(known) < len(values))
    return replace(learned, fills=fills, flagged=tuple(flagged))


def is_constant_within(values: Floats | Ints, starts: Ints) -> bool:
    first = np.repeat(values[starts[:-1]], np.diff(starts))
    return bool(np.array_equal(values, first, equal_nan=True))


def constant_within(data: Dataset) -> list[str]:
    """The columns that differ between instances, and never within one."""
    if data.is_multi_target or data.features.is_sparse:
        return []
    features, (rows, _, starts) = data.features, data.whole()
    suspects = np.arange(len(features.numeric))
    # The first instance spares reading most columns.
    suspects = suspects[~(np.ptp(features.numbers[rows[: starts[1]]], axis=0) > 0)]
    columns = {features.numeric[at]: features.numbers[rows, at] for at in suspects}
    columns |= {name: labels.codes[rows] for name, labels in features.text.items()}
    return [
        name
        for name, values in columns.items()
        if is_constant_within(values, starts) and len(np.unique(values)) > 1
    ]


class _Sums(NamedTuple):
    """Of some rows, by column. Squares are about the instances' means, and theirs about the overall mean."""

    weight: float
    mean: Floats
    within: Floats
    between: Floats
    nonzero: Floats
    not_indicator: Floats


def shifts_and_scales(data: Dataset, learned: Preprocessing) -> tuple[Floats, Floats]:
    """Means and pooled within-instance standard deviations; 0 and 1 for a column of 0s and 1s."""
    numeric = replace(data.features, names=tuple(data.features.numeric), text={})
    raw, data = Preprocessing(numeric.names, {}, fills=learned.fills), replace(data, features=numeric)
    measure = _sparse_sums if numeric.is_sparse else _dense_sums
    chunks = data.chunks(raw.entries_in_a_row(numeric) if numeric.is_sparse else raw.width)
    parts = [measure(raw.rows(chunk, chunk.training(), as_sparse=numeric.is_sparse)) for chunk in chunks]
    weights, means, within, between, nonzero, not_indicator = (
        np.array(each) for each in zip(*parts, strict=True)
    )
    mean = np.average(means, axis=0, weights=weights)
    within = np.sqrt(within.sum(axis=0) / weights.sum())
    between = np.sqrt((between.sum(axis=0) + weights @ (means - mean) ** 2) / weights.sum())
    indicator, noise = ~not_indicator.any(axis=0), _ROUNDING * np.abs(mean)
    # A column that never varies within an instance takes its spread between them, or else its size.
    scale = np.select(
        [indicator, within > noise, between > noise, mean != 0], [1, within, between, np.abs(mean)], 1
    )
    # A column that is mostly zero keeps its zero, so that sparse data stays sparse.
    return np.where(indicator | (2 * nonzero.sum(axis=0) <= weights.sum()), 0.0, mean), scale


def _dense_sums(rows: Rows) -> _Sums:
    weights, means, x = rows.total(np.ones(len(rows.weight))), rows.mean(rows.features), rows.features
    mean = np.average(means, axis=0, weights=weights)
    within, between = rows.weight @ centred(rows, x) ** 2, weights @ (means - mean) ** 2
    return _Sums(
        weights.sum(), mean, within, between, rows.weight @ (x != 0), ((x != 0) & (x != 1)).any(axis=0)
    )


def _sparse_sums(rows: Rows) -> _Sums:
    x: Any = rows.features
    weights, means = rows.total(np.ones(len(rows.weight))), _averaging(rows) @ x
    mean, entries = weights @ means / weights.sum(), x.tocoo()
    own, weight = means[rows.problem[entries.row], entries.col] if x.nnz else 0.0, rows.weight[entries.row]
    # The stored entries' squares about their means, and then the zeros'. Neither sum cancels.
    stored = sparse.csr_array((weight, (rows.problem[entries.row], entries.col)), shape=means.shape).tocoo()
    of_stored = means[stored.row, stored.col] if x.nnz else 0.0
    zeros = weights[stored.row] - stored.data
    zeros[zeros < _ROUNDING * weights[stored.row]] = 0

    def by_column(columns: Any, values: Any) -> Floats:
        return np.bincount(columns, values, x.shape[1]).astype(np.float64)

    within = by_column(entries.col, weight * (entries.data - own) ** 2) + by_column(
        stored.col, zeros * of_stored**2
    )
    absent = weights.sum() - by_column(stored.col, weights[stored.row])
    between = by_column(stored.col, weights[stored.row] * (of_stored - mean[stored.col]) ** 2)
    between += np.where(absent > _ROUNDING * weights.sum(), absent, 0) * mean**2
    not_indicator = by_column(x.indices, (x.data != 0) & (x.data != 1))
    return _Sums(weights.sum(), mean, within, between, rows.weight @ (x != 0), not_indicator)


def _averaging(rows: Rows) -> Any:
    """The sparse matrix that takes each problem's weighted mean."""
    shares = rows.weight / rows.total(np.ones(len(rows.weight)))[rows.problem]
    return sparse.csr_array((shares, np.arange(len(shares)), rows.starts), shape=(len(rows), len(shares)))


def _training(learned: Preprocessing, data: Dataset) -> Iterator[Rows]:
    return (learned.rows(chunk, chunk.training()) for chunk in data.chunks(learned.width))


def _direct_fit(learned: Preprocessing, data: Dataset, intercept: bool) -> Floats:
    """Least squares over all rows, with an intercept for each instance; the shortest fit if there are several."""
    triangle: Any = np.empty((0, learned.width + 1))
    for rows in _training(learned, data):
        table = np.column_stack([rows.features, rows.target])
        table = (centred(rows, table) if intercept else table) * np.sqrt(rows.weight)[:, None]
        triangle = np.linalg.qr(np.vstack([triangle, table]), mode="r")
    design, target = triangle[:, :-1], triangle[:, -1]
    lengths = np.linalg.norm(design, axis=0)
    lengths[lengths == 0] = 1
    fit: Floats = np.linalg.lstsq(design / lengths, target, rcond=1e-9)[0] / lengths
    return fit


def _iterative_fit(learned: Preprocessing, data: Dataset, intercept: bool) -> Floats:
    """The same problem by LSMR, which needs no d × d matrix. Any centre that is fixed beforehand is valid."""
    from scipy.sparse.linalg import LinearOperator, lsmr

    as_sparse = learned.is_sparse(data.features)
    if not as_sparse:
        check_memory(8 * int(data.counts.sum()) * learned.width, "the pooled fit", "Shrink to zero instead.")
    rows = learned.rows(data, data.training(), as_sparse=as_sparse)
    root, averaging = np.sqrt(rows.weight), _averaging(rows)

    def levelled(values: Floats) -> Any:
        return root * (values - intercept * (averaging @ values)[rows.problem])

    def transposed(values: Floats) -> Any:
        return rows.features.T @ (root * levelled(values / root))

    operator = LinearOperator(
        rows.features.shape, lambda theta: levelled(rows.features @ theta), transposed, dtype=float
    )
    fit: Floats = lsmr(operator, levelled(rows.target), atol=1e-8, btol=1e-8, maxiter=200)[0]
    return fit
