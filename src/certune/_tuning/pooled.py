"""The baseline of one model for all instances, tuned like the others, with an intercept for each instance."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from certune._arrays import Floats
from certune._data.batch import Batch, Rows, no_rows, subset
from certune._data.dataset import Dataset, draw_shares
from certune._errors import ConvergenceError
from certune._search.mean_loss import MeanLoss, Part
from certune._search.search import Search
from certune._search.task import Task
from certune._search.workers import in_parallel

_MOST_CELLS = 12_000_000  # rows × features; past this, more rows hardly move one small model
# A classifier's solver works on the rows themselves. Its objective is a mean, so a sample's alpha carries over.
_MOST_CELLS_TO_TUNE_A_CLASSIFIER = 800_000
_OFFSETS = np.linspace(-2, 2, 41)
_OFFSET_PENALTIES = (1e6, *np.geomspace(10, 1e-3, 9))


def learn(task: Task, tuning: Dataset, seed: int, threads: int) -> dict[str, Any]:
    """Tune on the tuning instances' first fold, and then fit on all their rows."""
    data = _first(task, tuning, _MOST_CELLS)
    sample = _first(task, data, _MOST_CELLS_TO_TUNE_A_CLASSIFIER) if task.model.classifier else data
    nobody = data.take(slice(1))

    def prepare(_: None) -> tuple[Part, tuple[float, float]]:
        batch = _merged_folds(task, sample)
        return Part.of(task, nobody, batch, np.ones(1), np.ones(1)), task.suitable_bounds([batch])

    def refit(alpha: Floats) -> Floats:
        rows = _merged([_whole(task, chunk) for chunk in data.chunks(task.preprocessing.width)])
        fitted: Floats = task.fit(nobody, Batch(rows, no_rows(rows), task.preprocessing.layout), alpha)[0]
        return fitted

    try:
        [(part, bounds)] = in_parallel(prepare, [None], threads)
        alpha = Search(task.box(None, lambda: bounds), seed).best(MeanLoss(task, [part], threads)).alpha
        del part
        [coefficients] = in_parallel(refit, [alpha], threads)
    except ConvergenceError:
        raise ConvergenceError(
            "The solver did not converge on the pooled baseline. Scale the columns."
        ) from None
    pooled = {"alpha": task.named(alpha), "coefficients": coefficients.tolist(), "instances": len(data)}
    if task.model.classifier and task.model.intercept:
        pooled["offset_penalty"] = _best_offset_penalty(task, sample, coefficients)
    return pooled


def fit(task: Task, batch: Batch, pooled: dict[str, Any]) -> Floats:
    """The pooled coefficients for each problem, with an intercept from its own training rows."""
    train = batch.train
    fitted = np.tile(pooled["coefficients"], (len(train), 1))
    if task.model.intercept and task.model.classifier:
        fitted[:, -1] += _offsets(_offset_losses(task, train, fitted), pooled["offset_penalty"])
    elif task.model.intercept:
        fitted[:, -1] += train.mean(train.target - task.model.predict(fitted, train))
    return fitted


def _first(task: Task, data: Dataset, cells: int) -> Dataset:
    fitting = np.searchsorted(np.cumsum(data.counts) * (task.preprocessing.width + 1), cells, side="right")
    return data.take(slice(max(int(fitting), 2)))


def _levelled(task: Task, rows: Rows, train: Rows, weights: Floats) -> Rows:
    """Rows reweighted by problem and, for a regression, less their problem's training means."""
    rows = replace(rows, weight=rows.weight * weights[rows.problem])
    if task.model.classifier or not task.model.intercept:
        return rows
    # Measuring from a problem's first row makes a constant column exactly zero.
    first = train.starts[:-1]

    def level(values: Floats, training: Floats) -> Floats:
        means = train.mean(training - training[first][train.problem])
        levelled: Floats = values - training[first][rows.problem] - means[rows.problem]
        return levelled

    return replace(
        rows, features=level(rows.features, train.features), target=level(rows.target, train.target)
    )


def _whole(task: Task, chunk: Dataset) -> Rows:
    rows = task.preprocessing.rows(chunk, chunk.whole())
    return _levelled(task, rows, rows, 1 / task.preprocessing.divisors(chunk)[:: chunk.split.folds])


def _merged_folds(task: Task, data: Dataset) -> Batch:
    """One problem whose validation loss is the one mean over the instances' first folds."""
    shares, folds = draw_shares(data.draws()), data.split.folds
    trains, validations, done = [], [], 0
    for chunk in data.chunks(task.preprocessing.width):
        batch, weights = task.preprocessing.batch(chunk), 1 / task.preprocessing.divisors(chunk)
        train, held = batch.train, batch.validation
        own = np.repeat(shares[done : done + len(chunk)], folds) / held.total(np.ones(len(held.weight)))
        trains.append(subset(_levelled(task, train, train, weights), train.problem % folds == 0))
        validations.append(subset(_levelled(task, held, train, weights * own), held.problem % folds == 0))
        done += len(chunk)
    return Batch(_merged(trains), _merged(validations), task.preprocessing.layout)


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
    batch = task.preprocessing.batch(data)
    fitted, held = np.tile(coefficients, (len(batch.train), 1)), batch.validation
    losses, scores = _offset_losses(task, batch.train, fitted), task.model.predict(fitted, held)
    shares = np.repeat(draw_shares(data.draws()), data.split.folds)

    def validation_loss(penalty: float) -> float:
        return float(
            shares @ held.mean(task.model.loss(scores + _offsets(losses, penalty)[held.problem], held))
        )

    return float(min(_OFFSET_PENALTIES, key=validation_loss))
