"""The baseline of one model for all instances, tuned like the others, with an intercept for each instance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import Struct

from certune._arrays import Floats, Ints
from certune._data.batch import Batch, Layout, Rows, by_row, centred, no_rows, subset
from certune._data.dataset import Dataset, Selection
from certune._data.instance_set import draw_shares
from certune._data.shards import Shards
from certune._design import narrowing
from certune._errors import ConvergenceError
from certune._models.penalised import offsets
from certune._models.penalised.criterion import PenalisedCriterion
from certune._search.diagonal import best_from_shared
from certune._search.mean_loss import MeanLoss, Prepared
from certune._search.search import Search
from certune._solvers.centring import centres_of
from certune._threads import in_parallel

MOST_CELLS = 12_000_000  # rows × features; past this, more rows hardly move one small model
ENOUGH_INSTANCES, _ENOUGH_ROWS = 10_000, 300_000  # nor past both of these
MOST_COLUMNS = 256
# Other losses than the squared error work on the rows themselves, and a sample must do for their search.
_MOST_CELLS_TO_TUNE_ON_ROWS = 800_000


class Pooled(Struct, frozen=True, omit_defaults=True):
    alpha: dict[str, float]
    coefficients: list[float]
    instances: int
    columns: int
    offset_penalty: float | None = None
    offset_scale: float = 1.0


def rows_taken(of_enough_instances: int, width: int) -> int:
    """Given the rows of the first `ENOUGH_INSTANCES`."""
    return min(max(of_enough_instances, _ENOUGH_ROWS), MOST_CELLS // (width + 1))


def sample_of(tuning: Shards, width: int) -> Shards:
    return tuning.first(rows_taken(int(tuning.counts[:ENOUGH_INSTANCES].sum()), width))


def learn(criterion: PenalisedCriterion, tuning: Shards, seed: int, threads: int) -> Pooled:
    """Tune on the tuning instances' first fold, and then fit on all their rows."""

    def prepare(_: None) -> tuple[Prepared, tuple[float, float]]:
        batch = sample.first_folds()
        prepared = Prepared(pool.data.ids[:1], criterion.state(batch, np.ones(1)), np.ones(1))
        return prepared, criterion.suitable_bounds([batch])

    kinds, width = criterion.batching.kinds, criterion.design.width
    screens = width > MOST_COLUMNS and kinds is not None and len(np.unique(kinds)) < MOST_COLUMNS
    data = sample_of(tuning, MOST_COLUMNS if screens else width).gather()
    pool = sample = _Pool.of(criterion, data, screens)
    if criterion.loss_form != "squared":
        sample = replace(pool, data=data.first(_MOST_CELLS_TO_TUNE_ON_ROWS // (len(pool.columns) + 1)))
    try:
        [(part, bounds)] = in_parallel(prepare, [None], threads)
        search = Search(criterion.bounded(None, lambda: bounds).box, seed)
        alpha = best_from_shared(search, MeanLoss(criterion, [part], threads), restarts=False).alpha
        del part
        [coefficients] = in_parallel(pool.fit, [alpha], threads)
    except ConvergenceError:
        raise ConvergenceError(
            "The solver did not converge on the pooled baseline. Scale the columns."
        ) from None
    offset = _best_offset(criterion, sample.data, coefficients) if _needs_offsets(criterion) else ()
    return Pooled(criterion.space.values(alpha), coefficients.tolist(), len(data), len(pool.columns), *offset)


def fit(criterion: PenalisedCriterion, batch: Batch, pooled: Pooled) -> Floats:
    """The pooled coefficients for each problem, with an intercept from its own training rows."""
    fitted = _for_each_problem(criterion, batch, np.array(pooled.coefficients))
    if pooled.offset_penalty is None:
        return fitted
    return offsets.best(
        criterion.model.family, batch.train, fitted, pooled.offset_scale, (pooled.offset_penalty,)
    )[0]


def is_sound(criterion: PenalisedCriterion, pooled: Pooled) -> bool:
    """Whether it was fitted for this model's kind of loss."""
    return pooled.offset_penalty is not None or not _needs_offsets(criterion)


def _needs_offsets(criterion: PenalisedCriterion) -> bool:
    return criterion.model.intercept and criterion.loss_form != "squared"


def _is_levelled(criterion: PenalisedCriterion) -> bool:
    """Whether taking each instance's means from its rows leaves the slopes' problem as it is."""
    return criterion.model.intercept and criterion.loss_form != "other"


def _for_each_problem(criterion: PenalisedCriterion, batch: Batch, coefficients: Floats) -> Floats:
    train = batch.train
    fitted = narrowing.inward(batch, np.broadcast_to(coefficients, (len(train), len(coefficients)))).copy()
    if _is_levelled(criterion):
        fitted[:, -1] += train.mean(train.target - train.scores(fitted))
    return fitted


@dataclass(frozen=True)
class _Pool:
    """Many instances as one problem, on some of the columns."""

    criterion: PenalisedCriterion
    data: Dataset
    columns: Ints

    @classmethod
    def of(cls, criterion: PenalisedCriterion, data: Dataset, screens: bool) -> "_Pool":
        if criterion.batching.is_multi_target(data):
            divisors = [
                criterion.design.divisors(each)[:: data.split.folds]
                for each in criterion.batching.chunks(data)
            ]
            data = data.averaged(draw_shares(data.draws()) / np.concatenate(divisors))
        pool = cls(criterion, data, np.arange(criterion.design.width))
        return replace(pool, columns=pool._strongest_columns()) if screens else pool

    def fit(self, alpha: Floats) -> Floats:
        merged = _Merged(int(self.data.counts.sum()), len(self.columns))
        for chunk, weights in self._chunks():
            rows = self._rows(chunk, chunk.whole())
            merged.add(self._levelled(rows, rows, weights[:: chunk.split.folds]))
        rows, coefficients = merged.rows(), np.zeros(self.criterion.design.width + 1)
        batch = Batch(rows, no_rows(rows), self._layout)
        coefficients[[*self.columns, -1]] = self.criterion.fit(self.data.take(slice(1)), batch, alpha)[0]
        return coefficients

    def first_folds(self) -> Batch:
        """One problem whose validation loss is the one mean over the instances' first folds."""
        shares, folds = draw_shares(self.data.draws()), self.data.split.folds
        trains, validations = (_Merged(int(self.data.counts.sum()), len(self.columns)) for _ in range(2))
        done = 0
        for chunk, weights in self._chunks():
            train, held = (self._rows(chunk, each) for each in chunk.problems())
            own = np.repeat(shares[done : done + len(chunk)], folds) / held.total(np.ones(len(held.weight)))
            trains.add(subset(self._levelled(train, train, weights), train.problem % folds == 0))
            validations.add(subset(self._levelled(held, train, weights * own), held.problem % folds == 0))
            done += len(chunk)
        return Batch(trains.rows(), validations.rows(), self._layout)

    @property
    def _layout(self) -> Layout:
        return narrowing.restricted(self.criterion.design.layout, self.columns)

    def _chunks(self) -> Iterator[tuple[Dataset, Floats]]:
        """Each with its problems' weights, which the relative loss sets."""
        for chunk in self.criterion.batching.chunks(self.data):
            yield chunk, 1 / self.criterion.design.divisors(chunk)

    def _every_column(self, chunk: Dataset, selection: Selection) -> Any:
        return self.criterion.design.rows(
            chunk, selection, as_sparse=self.criterion.batching.is_sparse(chunk)
        )

    def _rows(self, chunk: Dataset, selection: Selection) -> Rows:
        rows = self._every_column(chunk, selection)
        features = (
            rows.features if len(self.columns) == rows.features.shape[1] else rows.features[:, self.columns]
        )
        dense = np.ascontiguousarray(features) if isinstance(features, np.ndarray) else features.toarray()
        return Rows(dense, rows.target, rows.weight, rows.cost_group, rows.starts)

    def _strongest_columns(self) -> Ints:
        """Those that go best with the target one by one, and at least one of each kind."""
        products, squares = np.zeros((2, len(self.columns)))
        for chunk, _ in self._chunks():
            rows = self._every_column(chunk, chunk.training())
            products += (rows.weight * centred(rows, rows.target)) @ rows.features
            squares += rows.weight @ (rows.features * rows.features)
        ranked = np.argsort(-(products**2) / np.where(squares > 0, squares, 1), kind="stable")
        leaders = np.unique(np.asarray(self.criterion.batching.kinds)[ranked], return_index=True)[1]
        others = np.setdiff1d(np.arange(len(ranked)), leaders)[: MOST_COLUMNS - len(leaders)]
        return np.sort(ranked[np.append(leaders, others)])

    def _levelled(self, rows: Rows, train: Rows, weights: Floats) -> Rows:
        """Rows reweighted by problem and, where the loss allows, less their problem's training means."""
        rows = replace(rows, weight=rows.weight * by_row(rows, weights))
        if not _is_levelled(self.criterion):
            return rows
        centres = centres_of(train, intercept=True)
        features = by_row(rows, centres[:, :-1])
        np.subtract(rows.features, features, out=features)
        return replace(rows, features=features, target=rows.target - by_row(rows, centres[:, -1]))


class _Merged:
    """Rows as one problem. They are copied in as they come, so that they are not held twice."""

    def __init__(self, most: int, width: int) -> None:
        self._arrays: list[Any] = [
            np.empty((most, width)),
            np.empty(most),
            np.empty(most),
            np.empty(most, np.int64),
        ]
        self._end = 0

    def add(self, rows: Rows) -> None:
        start, self._end = self._end, self._end + len(rows.target)
        for array, own in zip(
            self._arrays, (rows.features, rows.target, rows.weight, rows.cost_group), strict=True
        ):
            array[start : self._end] = own

    def rows(self) -> Rows:
        features, target, weight, cost_group = (array[: self._end] for array in self._arrays)
        return Rows(features, target, weight, cost_group, np.array([0, self._end]))


def _best_offset(criterion: PenalisedCriterion, data: Dataset, coefficients: Floats) -> tuple[float, float]:
    """The offsets' penalty and scale that validate best. A classifier's scores are on the scale of its margin."""
    family = criterion.model.family
    batches = list(map(criterion.batching.batch, criterion.batching.chunks(data)))
    starts = [_for_each_problem(criterion, batch, coefficients) for batch in batches]
    shares = np.repeat(draw_shares(data.draws()), data.split.folds) / criterion.design.divisors(data)

    def validated(fits: Sequence[Floats]) -> float:
        losses = [
            offsets.mean_losses(family, batch.validation, fit)
            for batch, fit in zip(batches, fits, strict=True)
        ]
        return float(shares @ np.concatenate(losses))

    unit, scales = (
        (1.0, (1.0,)) if family.takes_classes else (validated(starts) / shares.sum() or 1.0, offsets.SCALES)
    )
    penalties = tuple(unit * each for each in offsets.PENALTIES)
    tried: dict[tuple[float, float], float] = {}
    for scale in scales:
        fits = [
            offsets.best(family, each.train, start, scale, penalties)
            for each, start in zip(batches, starts, strict=True)
        ]
        tried |= {
            (float(penalty), float(scale)): validated(own)
            for penalty, *own in zip(penalties, *fits, strict=True)
        }
    return min(tried, key=tried.__getitem__)
