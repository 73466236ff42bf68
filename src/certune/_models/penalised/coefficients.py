"""Each instance's coefficients under a tuned linear model, and their uncertainty."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from certune._arrays import Floats, Ints
from certune._data.batch import Batch, Rows, starts_of
from certune._data.dataset import Dataset, Features
from certune._data.instance_set import InstanceSet
from certune._design import narrowing
from certune._design.predictive import Normal
from certune._errors import InputError
from certune._memory import check_memory
from certune._models.penalised.criterion import PenalisedCriterion
from certune._models.penalised.losses import Squared
from certune._models.penalised.summaries import Summaries
from certune._models.rows import InstanceModels, shaped
from certune._threads import in_parallel

MOST_COLUMNS_WITH_MOMENTS = 128
_CELLS_AT_A_TIME = 2**20
_NOISE_ROWS = 5  # the usual noise counts as this many of an instance's own rows


@dataclass(frozen=True)
class FittedRows:
    """Kept until they are summarised, which a plain prediction never needs."""

    data: InstanceSet
    which: str  # as in Dataset.selections
    threads: int


@dataclass
class Coefficients(InstanceModels):
    criterion: PenalisedCriterion
    alpha: Floats
    noise: float | None  # a usual instance's squared error, if the result has it
    ids: pl.DataFrame
    fitted: Floats  # in the model's units
    source: Summaries | FittedRows

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "source": self.summaries}

    @property
    def scale(self) -> str:
        return "the score of {target}" if self.criterion.model.loss.takes_classes else "{target}"

    def coefficients(self) -> tuple[list[str], Floats]:
        preprocessing = self.criterion.preprocessing
        return [*preprocessing.layout.columns, "(intercept)"], preprocessing.in_data_units(self.fitted)

    def scores(self, features: Features, rows: Ints, instance: Ints) -> Floats:
        preprocessing, loss, scores = (
            self.criterion.preprocessing,
            self.criterion.model.loss,
            np.empty(len(rows)),
        )
        for part, present, counts in _by_instance(instance, preprocessing.width):
            matrix, blank = preprocessing.standardised(features, rows[part]), np.zeros(len(part))
            batch = Rows(matrix, blank, blank + 1, blank.astype(np.int64), starts_of(counts))
            scores[part] = loss.predict(self.fitted[present], batch) + preprocessing.offsets(matrix)
        return scores

    @property
    def summaries(self) -> Summaries:
        if isinstance(source := self.source, FittedRows):
            cells = (
                len(self.ids)
                * (self.criterion.preprocessing.width + 2) ** 2
                * _has_moments(self.criterion, source.data)
            )
            check_memory(8 * cells, f"the moments of {len(self.ids):,} instances", "Fit fewer at a time.")
            parts, order = source.data.each(
                partial(_summarised, self.criterion, self.alpha, source.which), source.threads
            )
            source = self.source = Summaries.joined(parts).take(order)
        return source

    def predictive(self, features: Features, rows: Ints, instance: Ints) -> Normal | None:
        if self.criterion.model.loss.takes_classes:
            return None
        preprocessing, variance = self.criterion.preprocessing, np.empty(len(rows))
        has_moments = bool(self.summaries.mean.size)
        for part, present, counts in _by_instance(instance, (preprocessing.width + 1) ** (1 + has_moments)):
            noise, covariance = self._uncertainty(present)
            variance[part] = np.repeat(noise, counts)
            if has_moments:
                x = np.column_stack([preprocessing.standardised(features, rows[part]), np.ones(len(part))])
                leverage = np.einsum(
                    "ri,ri->r", (np.repeat(covariance, counts, axis=0) @ x[..., None])[..., 0], x
                )
                variance[part] += np.maximum(leverage, 0)
        return Normal(self.scores(features, rows, instance), np.sqrt(np.maximum(variance, 1e-300)))

    def errors(self) -> Floats | None:
        preprocessing, size = self.criterion.preprocessing, self.fitted.shape[1]
        if self._penalty() is None or not self.summaries.mean.size:
            return None
        to_data = preprocessing.in_data_units(np.eye(size)) - preprocessing.in_data_units(np.zeros((1, size)))
        blocks = (present for _, present, _ in _by_instance(np.arange(len(self.ids)), size**2))
        variances = [((self._uncertainty(each)[1] @ to_data) * to_data).sum(axis=1) for each in blocks]
        return np.asarray(np.sqrt(np.concatenate(variances)))

    def _penalty(self) -> Floats | None:
        criterion = self.criterion
        return criterion.model.regulariser.curvature(
            criterion.preprocessing.layout, criterion.full(self.alpha)
        )

    def _uncertainty(self, instances: Ints) -> tuple[Floats, Floats]:
        """The noise's variance, and the coefficients' covariance if the penalty is read as a normal prior."""
        own, intercept = self.summaries.take(instances), self.criterion.model.intercept
        usual = self.noise or self.summaries.squares.sum() / self.summaries.rows.sum()
        if not own.mean.size:
            return (own.squares + _NOISE_ROWS * usual) / (own.rows + _NOISE_ROWS), np.empty(0)
        mean, gram, identity = own.mean[:, :-1], own.square()[:, :-1, :-1], np.eye(own.mean.shape[1] - 1)
        if not intercept:
            gram = gram + own.weight[:, None, None] * mean[:, None] * mean[..., None]
        # Without a quadratic penalty, each feature is taken to be held as by one row.
        penalty, weight = self._penalty(), (own.weight / own.rows)[:, None, None]
        held = gram + (weight * identity if penalty is None else penalty)
        inverse = np.linalg.inv(held + 1e-9 * (held + weight) * identity)
        spent = np.einsum("nij,nij->n", inverse, gram) + intercept
        noise = (own.squares + _NOISE_ROWS * usual) / (np.maximum(own.rows - spent, 0) + _NOISE_ROWS)
        # The intercept is the mean target less the mean features times the slopes.
        lift = np.concatenate([np.broadcast_to(identity, gram.shape), -mean[:, None] * intercept], axis=1)
        covariance = lift @ inverse @ lift.mT
        covariance[:, -1, -1] += intercept / own.weight
        return noise, covariance * weight * noise[:, None, None]

    def updated(self, data: Dataset, instance: Ints) -> Self:
        criterion, old = self.criterion, self.summaries
        if not (old.mean.size and _has_moments(criterion, data)):
            raise InputError(
                f"Only a squared error on at most {MOST_COLUMNS_WITH_MOMENTS} features can be updated, so this "
                f"{criterion.name} needs its old rows. Give old and new ones together to result.fit."
            )
        added, new = instance < 0, _summarised(criterion, self.alpha, "whole", data, 1)
        place = np.where(added, len(self.ids) + np.cumsum(added) - 1, instance)
        every = Summaries.joined([old, new.take(np.flatnonzero(added))])
        fitted, known = np.pad(self.fitted, ((0, added.sum()), (0, 0))), np.flatnonzero(~added)
        for field, values in zip(every, old.take(place[known]).merged(new.take(known)), strict=True):
            field[place[known]] = values
        for part, _, _ in _by_instance(place, 2 * self.fitted.shape[1] ** 2):
            rows = every.take(place[part]).as_rows()
            none = Rows(
                rows.features[:0], rows.target[:0], rows.weight[:0], rows.cost_group[:0], 0 * rows.starts
            )
            fitted[place[part]] = own = criterion.fit(
                data.take(part), Batch(rows, none, criterion.preprocessing.layout), self.alpha
            )
            errors = rows.mean(criterion.model.loss.of(own, rows))
            every.squares[place[part]] = every.rows[place[part]] * errors
        ids = pl.concat(
            [
                self.ids,
                data.ids.filter(added).rename(dict(zip(data.ids.columns, self.ids.columns, strict=True))),
            ]
        )
        return type(self)(criterion, self.alpha, self.noise, ids, fitted, every)

    def arrays(self) -> dict[str, Any]:
        return {"coefficients": self.fitted, **self.summaries._asdict()}


def restored(arrays: Mapping[str, Any], count: int, width: int) -> tuple[Floats, Summaries]:
    size = (width + 1) * bool(arrays["mean"].size)
    shapes = (), (), (), (size,), (size * (size + 1) // 2,)
    fields = (
        shaped(arrays[name], count, *shape) for name, shape in zip(Summaries._fields, shapes, strict=True)
    )
    return shaped(arrays["coefficients"], count, width + 1), Summaries._make(fields)


def _by_instance(instance: Ints, cells_in_a_row: int) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Some rows at a time, sorted by instance: their places, their instances, and each one's number of rows."""
    order, step = np.argsort(instance, kind="stable"), _CELLS_AT_A_TIME // cells_in_a_row + 1
    for start in range(0, len(order), step):
        part = order[start : start + step]
        yield part, *np.unique(instance[part], return_counts=True)


def _has_moments(criterion: PenalisedCriterion, data: InstanceSet) -> bool:
    is_shared = isinstance(data, Dataset) and data.is_multi_target
    is_narrow = criterion.preprocessing.width <= MOST_COLUMNS_WITH_MOMENTS
    return isinstance(criterion.model.loss, Squared) and is_narrow and not is_shared


def _summarised(
    criterion: PenalisedCriterion, alpha: Floats, which: str, data: Dataset, threads: int
) -> Summaries:
    def of_chunk(chunk: Dataset) -> Summaries:
        batch = criterion.batching.batch(chunk, which)
        fitted, rows = criterion.fit(chunk, batch, alpha), batch.train
        if moments := _has_moments(criterion, chunk):
            fitted, rows = narrowing.outward(batch, fitted), criterion.preprocessing.batch(chunk, which).train
        return Summaries.of(rows, criterion.model.loss.predict(fitted, rows), moments=moments)

    return Summaries.joined(in_parallel(of_chunk, criterion.batches(data), threads))
