"""The baseline of one model for all instances, tuned like the others, with an intercept for each instance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from certune._arrays import Floats, Ints
from certune._data import narrowing
from certune._data.batch import Batch, Layout, Rows, centred, no_rows, subset
from certune._data.dataset import Dataset, Selection
from certune._data.instance_set import InstanceSet, draw_shares
from certune._errors import ConvergenceError
from certune._search.mean_loss import MeanLoss, Part
from certune._search.search import Search
from certune._search.task import Task
from certune._threads import in_parallel

MOST_CELLS = 12_000_000  # rows × features; past this, more rows hardly move one small model
MOST_COLUMNS = 256
# A classifier's solver works on the rows themselves. Its objective is a mean, so a sample's alpha carries over.
_MOST_CELLS_TO_TUNE_A_CLASSIFIER = 800_000
_OFFSETS = np.linspace(-2, 2, 41)
_OFFSET_PENALTIES = (1e6, *np.geomspace(10, 1e-3, 9))


def learn(task: Task, tuning: InstanceSet, seed: int, threads: int) -> dict[str, Any]:
    """Tune on the tuning instances' first fold, and then fit on all their rows."""

    def prepare(_: None) -> tuple[Part, tuple[float, float]]:
        batch = sample.first_folds()
        return Part.of(task, pool.data.ids[:1], batch, np.ones(1), np.ones(1)), task.suitable_bounds([batch])

    kinds, width = task.batching.kinds, task.preprocessing.width
    screens = width > MOST_COLUMNS and kinds is not None and len(np.unique(kinds)) < MOST_COLUMNS
    data = tuning.first(MOST_CELLS // ((MOST_COLUMNS if screens else width) + 1)).gather()
    pool = sample = _Pool.of(task, data, screens)
    if task.model.classifier:
        sample = replace(pool, data=data.first(_MOST_CELLS_TO_TUNE_A_CLASSIFIER // (len(pool.columns) + 1)))
    try:
        [(part, bounds)] = in_parallel(prepare, [None], threads)
        alpha = (
            Search(task.box(None, lambda: bounds), seed)
            .best(MeanLoss(task, [part], threads), hops=False)
            .alpha
        )
        del part
        [coefficients] = in_parallel(pool.fit, [alpha], threads)
    except ConvergenceError:
        raise ConvergenceError(
            "The solver did not converge on the pooled baseline. Scale the columns."
        ) from None
    pooled = {
        "alpha": task.named(alpha),
        "coefficients": coefficients.tolist(),
        "instances": len(data),
        "columns": len(pool.columns),
    }
    if task.model.classifier and task.model.intercept:
        pooled["offset_penalty"] = _best_offset_penalty(task, sample.data, coefficients)
    return pooled


def fit(task: Task, batch: Batch, pooled: dict[str, Any]) -> Floats:
    """The pooled coefficients for each problem, with an intercept from its own training rows."""
    train, fitted = batch.train, _for_each_problem(batch, np.array(pooled["coefficients"]))
    if task.model.intercept and task.model.classifier:
        fitted[:, -1] += _offsets(_offset_losses(task, train, fitted), pooled["offset_penalty"])
    elif task.model.intercept:
        fitted[:, -1] += train.mean(train.target - task.model.predict(fitted, train))
    return fitted


def _for_each_problem(batch: Batch, coefficients: Floats) -> Floats:
    return narrowing.inward(
        batch, np.broadcast_to(coefficients, (len(batch.train), len(coefficients)))
    ).copy()


@dataclass(frozen=True)
class _Pool:
    """Many instances as one problem, on some of the columns."""

    task: Task
    data: Dataset
    columns: Ints

    @classmethod
    def of(cls, task: Task, data: Dataset, screens: bool) -> "_Pool":
        if task.batching.shares(data):
            divisors = [
                task.preprocessing.divisors(each)[:: data.split.folds] for each in task.batching.chunks(data)
            ]
            data = data.averaged(draw_shares(data.draws()) / np.concatenate(divisors))
        pool = cls(task, data, np.arange(task.preprocessing.width))
        return replace(pool, columns=pool._strongest_columns()) if screens else pool

    def fit(self, alpha: Floats) -> Floats:
        parts = []
        for chunk, weights in self._chunks():
            rows = self._rows(chunk, chunk.whole())
            parts.append(self._levelled(rows, rows, weights[:: chunk.split.folds]))
        rows, coefficients = _merged(parts), np.zeros(self.task.preprocessing.width + 1)
        batch = Batch(rows, no_rows(rows), self._layout)
        coefficients[[*self.columns, -1]] = self.task.fit(self.data.take(slice(1)), batch, alpha)[0]
        return coefficients

    def first_folds(self) -> Batch:
        """One problem whose validation loss is the one mean over the instances' first folds."""
        shares, folds = draw_shares(self.data.draws()), self.data.split.folds
        trains, validations, done = [], [], 0
        for chunk, weights in self._chunks():
            train, held = (self._rows(chunk, each) for each in chunk.problems())
            own = np.repeat(shares[done : done + len(chunk)], folds) / held.total(np.ones(len(held.weight)))
            trains.append(subset(self._levelled(train, train, weights), train.problem % folds == 0))
            validations.append(subset(self._levelled(held, train, weights * own), held.problem % folds == 0))
            done += len(chunk)
        return Batch(_merged(trains), _merged(validations), self._layout)

    @property
    def _layout(self) -> Layout:
        return narrowing.restricted(self.task.preprocessing.layout, self.columns)

    def _chunks(self) -> Iterator[tuple[Dataset, Floats]]:
        """Each with its problems' weights, which the relative loss sets."""
        for chunk in self.task.batching.chunks(self.data):
            yield chunk, 1 / self.task.preprocessing.divisors(chunk)

    def _every_column(self, chunk: Dataset, selection: Selection) -> Any:
        return self.task.preprocessing.rows(chunk, selection, as_sparse=self.task.batching.is_sparse(chunk))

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
        leaders = np.unique(np.asarray(self.task.batching.kinds)[ranked], return_index=True)[1]
        others = np.setdiff1d(np.arange(len(ranked)), leaders)[: MOST_COLUMNS - len(leaders)]
        return np.sort(ranked[np.append(leaders, others)])

    def _levelled(self, rows: Rows, train: Rows, weights: Floats) -> Rows:
        """Rows reweighted by problem and, for a regression, less their problem's training means."""
        rows = replace(rows, weight=rows.weight * weights[rows.problem])
        if self.task.model.classifier or not self.task.model.intercept:
            return rows

        def level(values: Floats, training: Floats) -> Floats:
            first = training[train.starts[:-1]]  # measuring from it makes a constant column exactly zero
            levelled: Floats = (
                values - first[rows.problem] - train.mean(training - first[train.problem])[rows.problem]
            )
            return levelled

        return replace(
            rows, features=level(rows.features, train.features), target=level(rows.target, train.target)
        )


def _merged(parts: Sequence[Rows]) -> Rows:
    weight = np.concatenate([part.weight for part in parts])
    return Rows(
        np.concatenate([part.features for part in parts]),
        np.concatenate([part.target for part in parts]),
        weight,
        np.concatenate([part.cost_group for part in parts]),
        np.array([0, len(weight)]),
    )


def _offset_losses(task: Task, rows: Rows, fitted: Floats) -> Floats:
    """Each problem's mean loss with each of the offsets added to its predictions."""
    scores = task.model.predict(fitted, rows)
    return np.column_stack([rows.mean(task.model.loss(scores + offset, rows)) for offset in _OFFSETS])


def _offsets(losses: Floats, penalty: float) -> Floats:
    offsets: Floats = _OFFSETS[np.argmin(losses + penalty * _OFFSETS**2, axis=1)]
    return offsets


def _best_offset_penalty(task: Task, data: Dataset, coefficients: Floats) -> float:
    """A classifier's free intercept overfits a few rows, so it gets a tuned ridge penalty."""
    by_problem = []
    for batch in map(task.batching.batch, task.batching.chunks(data)):
        fitted, held = _for_each_problem(batch, coefficients), batch.validation
        losses, scores = _offset_losses(task, batch.train, fitted), task.model.predict(fitted, held)
        moved = (scores + _offsets(losses, penalty)[held.problem] for penalty in _OFFSET_PENALTIES)
        by_problem.append(np.column_stack([held.mean(task.model.loss(each, held)) for each in moved]))
    shares = np.repeat(draw_shares(data.draws()), data.split.folds)
    return float(_OFFSET_PENALTIES[np.argmin(shares @ np.concatenate(by_problem))])
