"""A tuned linear model, with its three baselines."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl

from certune import _options, _progress
from certune._arrays import Floats
from certune._data.batch import Batch
from certune._data.compatibility import unlike_preprocessing
from certune._data.dataset import Dataset, Selection
from certune._data.instance_set import InstanceSet
from certune._design.design import Preprocessing
from certune._errors import InputError
from certune._models.learner import Complexity, FoldScores, Saved, Tuning
from certune._models.penalised import per_instance, pooled
from certune._models.penalised.coefficients import Coefficients, FittedRows, restored
from certune._models.penalised.criterion import PenalisedCriterion
from certune._models.penalised.pooled import Pooled
from certune._models.rows import RowSolution
from certune._store import format_1
from certune._store.record import Description, Record


class Baselines(msgspec.Struct, frozen=True):
    """All that they learned from the tuning draws."""

    shared: float
    per_instance: list[float]
    pooled: Pooled | None


@dataclass(frozen=True)
class LinearSolution(RowSolution):
    criterion: PenalisedCriterion
    alpha: Floats
    baselines: Baselines
    noise: float | None = None  # the pilot's median loss, in the target's units

    @classmethod
    def of(cls, criterion: PenalisedCriterion, record: Record) -> Self:
        baselines, preprocessing = msgspec.convert(record.baselines, Baselines), criterion.preprocessing
        for value in (baselines.shared, *baselines.per_instance):
            _options.positive_number("a baseline's value", value)
        vectors = [preprocessing.shift, preprocessing.scale, preprocessing.centre]
        vectors += [np.array(baselines.pooled.coefficients[1:])] if baselines.pooled else []
        if any(vector is not None and vector.shape != (preprocessing.width,) for vector in vectors):
            raise ValueError(f"a vector is not of the length {preprocessing.width}")
        if (
            criterion.model.arguments
            and baselines.pooled
            and not pooled.is_sound(criterion, baselines.pooled)
        ):
            raise ValueError("the pooled model has no offset_penalty")
        return cls(
            criterion,
            criterion.vector(record.alpha),
            baselines,
            msgspec.convert(record.learned.get("noise"), float | None),
        )

    @property
    def preprocessing(self) -> Preprocessing:
        return self.criterion.preprocessing

    def describe(self, tuning_instances: int) -> Description:
        model, own, notes = self.criterion.model, self.baselines.pooled, []
        if own:
            notes = format_1.pooled_limits(
                own.columns, self.preprocessing.width, own.instances, tuning_instances
            )
        return Description(
            title=model.title + " around the pooled fit" * (model.shrink_to == "pooled"),
            loss=model.loss.words if self.preprocessing.variance_floor is None else "relative squared error",
            parameter=model.regulariser.parameter,
            baselines=format_1.BASELINES,
            shrink_to=model.shrink_to,
            fixed=[name for name in self.criterion.every_name if name in model.fixed],
            notes=notes,
        )

    def saved(self) -> Saved:
        baselines = msgspec.to_builtins(self.baselines)
        number = 1 if self.preprocessing.fills is None else 2  # format 1's readers would not fill
        return Saved(
            self.criterion.model.arguments,
            self.preprocessing.to_dict(),
            baselines,
            {"noise": self.noise},
            number,
        )

    def score(self, batch: Dataset, methods: Sequence[str]) -> dict[str, FoldScores]:
        criterion, loss = self.criterion, self.criterion.model.loss
        rows, divisors = criterion.batching.batch(batch), self.preprocessing.divisors(batch)
        state, held, found = criterion.model.regulariser.prepare(rows), rows.validation, {}
        for name in methods:
            predictions = loss.predict(self._method(name)(batch, rows, state), held)
            losses = held.mean(loss(predictions, held)) / divisors
            if not (np.isfinite(losses) & (losses >= 0)).all():
                raise InputError(
                    f"{criterion.name} gave a loss that is negative or not finite, for the {name} model."
                )
            by_class = loss.by_class(predictions, held)
            found[name] = FoldScores(
                losses, None if by_class is None else by_class.reshape(len(batch), -1, 2, 2).mean(axis=1)
            )
        return found

    def row_losses(self, data: Dataset, rows: Selection, predictions: Floats) -> Floats:
        seen = self.preprocessing.rows(data, rows, as_sparse=self.criterion.batching.is_sparse(data))
        return self.criterion.model.loss(predictions - self.preprocessing.offsets(seen.features), seen)

    def score_given(self, batch: Dataset, column: str) -> FoldScores:
        return FoldScores(super().score_given(batch, column).losses / self.preprocessing.divisors(batch))

    def _method(self, name: str) -> Callable[[Dataset, Batch, Any], Floats]:
        criterion, own = self.criterion, self.baselines
        if name == "per_instance":
            return partial(per_instance.fit, criterion, own.per_instance)
        if name == "pooled" and (learned := own.pooled):
            return lambda _, batch, __: pooled.fit(criterion, batch, learned)
        alpha = {"tuned": self.alpha, "shared": criterion.shared(own.shared)}[name]
        return lambda chunk, batch, state: criterion.fit(chunk, batch, alpha, state)

    @property
    def pending(self) -> Collection[str]:
        return () if self.baselines.pooled else ("per_instance", "pooled")

    def finished(self, tuning: Tuning) -> Self:
        _progress.stage("Tuning one pooled model, as a baseline")
        learn = partial(pooled.learn, self.criterion, tuning.instances, tuning.settings.seed, tuning.threads)
        learned = msgspec.convert(tuning.journal.step(lambda: msgspec.to_builtins(learn())), Pooled)
        return replace(self, baselines=msgspec.structs.replace(self.baselines, pooled=learned))

    @property
    def withheld(self) -> Mapping[str, str]:
        if self.baselines.pooled and not pooled.is_sound(self.criterion, self.baselines.pooled):
            return {
                "pooled": "The saved pooled model was fitted for another loss than this model's. Tune again."
            }
        return {}

    def complexity(self, train_rows: int, validation_rows: int) -> Complexity | None:
        return self.criterion.model.regulariser.complexity(
            self.preprocessing.layout, train_rows, validation_rows
        )

    def warnings(self, sample: InstanceSet, whose: str) -> list[str]:
        return [*super().warnings(sample, whose), *unlike_preprocessing(self.preprocessing, sample, whose)]

    def edge_meaning(self, upper: bool) -> str:
        return self.criterion.model.regulariser.edge_meaning(upper) or super().edge_meaning(upper)

    def fit(self, data: InstanceSet, threads: int, *, training_only: bool) -> Coefficients:
        parts, order = data.each(partial(self._fit, training_only), threads)
        rows = FittedRows(data, "training" if training_only else "whole", threads)
        return Coefficients(self.criterion, self.alpha, self.noise, data.ids, np.vstack(parts)[order], rows)

    @property
    def width(self) -> int:
        return self.preprocessing.width

    def restored(self, ids: pl.DataFrame, arrays: Mapping[str, Any]) -> Coefficients:
        return Coefficients(
            self.criterion, self.alpha, self.noise, ids, *restored(arrays, len(ids), self.width)
        )

    def _fit(self, training_only: bool, data: Dataset, threads: int) -> Floats:
        return self.criterion.fit_all(data, self.alpha, threads, training_only=training_only)
