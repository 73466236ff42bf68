"""The shift and the scale of each feature, by which a penalty or a prior compares them."""

from typing import Any, NamedTuple

import numpy as np

from certune import _sparse as sparse
from certune._arrays import Floats
from certune._data.batch import Rows, centred
from certune._data.dataset import Dataset
from certune._design.design import Design
from certune._design.term import Term

_ROUNDING = 1e-13
_MOST_DEVIATIONS, _MOST_FOR_A_FLAG = 8, 3


def overall(term: Term, values: Any, is_sparse: bool) -> tuple[Floats, float]:
    """The means of a term's features, and one scale for all. A sparse term that is mostly zero keeps its zeros."""
    if is_sparse and term.is_indicator:
        return np.zeros(len(term.names)), 1.0
    features = term.features(values)
    keeps_zeros = is_sparse and 2 * np.count_nonzero(features) <= features.size
    mean = np.nanmean(features, axis=0)
    if term.is_indicator:
        return mean, 1.0
    # A rare flag has a tiny deviation, and dividing by that would free its coefficient from the prior.
    is_flag = np.isin(features, (features.min(), features.max())).all()
    least = np.abs(features - mean).max() / (_MOST_FOR_A_FLAG if is_flag else _MOST_DEVIATIONS)
    return mean * (not keeps_zeros), max(spread(features), float(least))


def spread(values: Floats) -> float:
    """The standard deviation, or the size if that is only rounding."""
    deviation, size = float(np.sqrt(np.sum(values.var(axis=0)))), float(np.abs(values).max())
    return deviation if deviation > _ROUNDING * size else size or 1.0


class _Sums(NamedTuple):
    """Of some rows, by column. Squares are about the instances' means, and theirs about the overall mean."""

    weight: float
    mean: Floats
    within: Floats
    between: Floats
    nonzero: Floats
    not_indicator: Floats


def within_instances(design: Design, data: Dataset) -> tuple[Floats, Floats]:
    """Means and pooled within-instance standard deviations; 0 and 1 for a feature of 0s and 1s."""
    shifts, scales = np.zeros(design.width), np.ones(design.width)
    if design.is_numeric.any():
        raw = design.part([at for at, term in enumerate(design.terms) if not term.is_indicator])
        shifts[design.is_numeric], scales[design.is_numeric] = _of_numbers(raw, data)
    return shifts, scales


def _of_numbers(raw: Design, data: Dataset) -> tuple[Floats, Floats]:
    is_sparse = data.features.is_sparse
    measure = _sparse_sums if is_sparse else _dense_sums
    chunks = data.chunks(raw.entries_in_a_row(data.features) if is_sparse else raw.width)
    parts = [measure(raw.rows(chunk, chunk.training(), as_sparse=is_sparse)) for chunk in chunks]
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
    weights, means = rows.total(np.ones(len(rows.weight))), averaging(rows) @ x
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


def averaging(rows: Rows) -> Any:
    """The sparse matrix that takes each problem's weighted mean."""
    shares = rows.weight / rows.total(np.ones(len(rows.weight)))[rows.problem]
    return sparse.csr_array((shares, np.arange(len(shares)), rows.starts), shape=(len(rows), len(shares)))
