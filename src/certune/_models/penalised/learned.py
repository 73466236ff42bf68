"""A tuned penalised model, with its three baselines."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import msgspec
import numpy as np

from certune import _options, _progress
from certune._arrays import Floats, Ints
from certune._data.batch import Batch, no_rows
from certune._data.dataset import Dataset, Features, Selection
from certune._design import narrowing
from certune._design.design import Design
from certune._design.families.gaussian import Gaussian
from certune._design.family import Family, FoldScores
from certune._errors import InputError
from certune._models.learned import Complexity, Saved
from certune._models.penalised import per_instance, pooled
from certune._models.penalised.criterion import PenalisedCriterion
from certune._models.penalised.pooled import Pooled
from certune._models.penalised.summaries import Summaries
from certune._models.rows import Arrays, Inputs, RowLearned
from certune._models.tuning import Tuning
from certune._store.record import Description, Record
from certune._store.view import plain

_MOST_COLUMNS_WITH_MOMENTS = 128
_LABELS = {
    "shared": "one shared value",
    "per_instance": "each instance tuning itself",
    "pooled": "one pooled model",
}


class Baselines(msgspec.Struct, frozen=True):
    """All that they learned from the tuning draws."""

    shared: float
    per_instance: list[float]
    pooled: Pooled | None


@dataclass(frozen=True)
class PenalisedLearned(RowLearned):
    criterion: PenalisedCriterion
    vector: Floats  # of the hyperparameters that are not fixed
    baselines: Baselines
    noise: float | None  # the pilot's median loss, in the target's units

    @classmethod
    def of(cls, criterion: PenalisedCriterion, record: Record) -> Self:
        baselines = msgspec.convert(record.baselines, Baselines)
        for value in (baselines.shared, *baselines.per_instance):
            _options.positive_number("a baseline's value", value)
        if baselines.pooled and len(baselines.pooled.coefficients) != criterion.design.width + 1:
            raise ValueError(f"a vector is not of the length {criterion.design.width}")
        noise = msgspec.convert(record.learned["noise"], float | None)
        return cls(criterion, criterion.vector(record.alpha), baselines, noise)

    @property
    def name(self) -> str:
        return self.criterion.name

    @property
    def alpha(self) -> dict[str, Any]:
        return self.criterion.space.values(self.vector)

    @property
    def design(self) -> Design:
        return self.criterion.design

    @property
    def family(self) -> Family:
        return self.criterion.model.family

    @property
    def width(self) -> int:
        return self.design.width

    def describe(self, tuning_instances: int) -> Description:
        model, own = self.criterion.model, self.baselines.pooled
        used = (
            [(own.columns, self.width, "features"), (own.instances, tuning_instances, "tuning instances")]
            if own
            else []
        )
        limits = [f"{some:,} of the {every:,} {what}" for some, every, what in used if some < every]
        return Description(
            title=model.title + " around the pooled fit" * (model.shrink_to == "pooled"),
            loss=self.family.loss if self.design.variance_floor is None else "relative squared error",
            parameter=model.parameter,
            baselines=_LABELS,
            shrink_to=model.shrink_to,
            fixed=[name for name in self.criterion.every_name if name in model.fixed],
            notes=[f"The pooled model was limited to {' and '.join(limits)}."] * bool(limits),
        )

    def saved(self) -> Saved:
        return Saved(
            self.criterion.model.arguments(), plain(self.design), plain(self.baselines), {"noise": self.noise}
        )

    def batches(self, instances: Dataset) -> Iterator[Dataset]:
        return self.criterion.batches(instances)

    def score(self, batch: Dataset, methods: Sequence[str]) -> dict[str, FoldScores]:
        rows, divisors = self.criterion.batching.batch(batch), self.design.divisors(batch)
        state, held, found = self.criterion.model.prepare(rows), rows.validation, {}
        for name in methods:
            losses, by_class = self.family.scored(
                self.family.scores(self._method(name)(batch, rows, state), held), held
            )
            if not (np.isfinite(losses) & (losses >= 0)).all():
                raise InputError(
                    f"{self.name} gave a loss that is negative or not finite, for the {name} model."
                )
            found[name] = FoldScores(losses / divisors, by_class)
        return found

    def row_losses(self, data: Dataset, rows: Selection, scores: Floats) -> Floats:
        """A user's own loss may look at the features, and at the target less the pooled fit."""
        seen = self.design.rows(data, rows, as_sparse=self.criterion.batching.is_sparse(data))
        return self.family.losses(scores - self.design.offsets(seen.features), seen)

    def _method(self, name: str) -> Callable[[Dataset, Batch, Any], Floats]:
        criterion, own = self.criterion, self.baselines
        if name == "per_instance":
            return partial(per_instance.fit, criterion, own.per_instance)
        if name == "pooled" and (learned := own.pooled):
            return lambda _, batch, __: pooled.fit(criterion, batch, learned)
        alpha = {"tuned": self.vector, "shared": criterion.shared(own.shared)}[name]
        return lambda chunk, batch, state: criterion.fit(chunk, batch, alpha, state)

    @property
    def pending(self) -> Collection[str]:
        return () if self.baselines.pooled else ("per_instance", "pooled")

    def finished(self, tuning: Tuning) -> Self:
        _progress.stage("Tuning one pooled model, as a baseline")
        learn = partial(pooled.learn, self.criterion, tuning.instances, tuning.settings.seed, tuning.threads)
        learned = msgspec.convert(tuning.journal.step(lambda: plain(learn())), Pooled)
        return replace(self, baselines=msgspec.structs.replace(self.baselines, pooled=learned))

    @property
    def withheld(self) -> Mapping[str, str]:
        if self.baselines.pooled and not pooled.is_sound(self.criterion, self.baselines.pooled):
            return {
                "pooled": "The saved pooled model was fitted for another loss than this model's. Tune again."
            }
        return {}

    def complexity(self, train_rows: int, validation_rows: int) -> Complexity | None:
        return self.criterion.model.complexity(self.design.layout, train_rows, validation_rows)

    def fit(self, batch: Dataset, rows: str, lean: bool) -> Arrays:
        if lean:
            return {"coefficients": self.criterion.coefficients(batch, self.vector, rows)}
        chosen = self.criterion.batching.batch(batch, rows)
        own, train = self.criterion.fit(batch, chosen, self.vector), chosen.train
        fitted = narrowing.outward(chosen, own)
        if moments := self._keeps_moments(batch):
            own, train = fitted, self.design.batch(batch, rows).train
        summaries = Summaries.of(train, self.family.scores(own, train), moments=moments)
        return {"coefficients": fitted, **summaries._asdict()}

    def _keeps_moments(self, data: Dataset) -> bool:
        is_narrow = self.width <= _MOST_COLUMNS_WITH_MOMENTS
        return isinstance(self.family, Gaussian) and is_narrow and not data.is_multi_target

    def cells(self, data: Dataset, lean: bool) -> int:
        return super().cells(data, lean) if not lean and self._keeps_moments(data) else self.width

    def shapes(self, example: Arrays) -> dict[str, tuple[int, ...]]:
        size = (self.width + 1) * bool(example["mean"].size)
        own = (), (), (), (size,), (size * (size + 1) // 2,)
        return {"coefficients": (self.width + 1,), **dict(zip(Summaries._fields, own, strict=True))}

    def updated(self, old: Arrays, batch: Dataset) -> Arrays:
        if not (old["mean"].size and self._keeps_moments(batch)):
            raise InputError(
                f"Only a squared error on at most {_MOST_COLUMNS_WITH_MOMENTS} features can be updated, so this "
                f"{self.name} needs its old rows. Give old and new ones together to result.fit."
            )
        new = self.design.rows(batch, batch.whole())
        both = Summaries.kept_in(old).merged(Summaries.of(new, new.target, moments=True))
        rows = both.as_rows()
        fitted = self.criterion.fit(batch, Batch(rows, no_rows(rows), self.design.layout), self.vector)
        squares = both.rows * rows.mean(self.family.losses_at(fitted, rows))
        return {"coefficients": fitted, **both._asdict(), "squares": squares}

    def inputs(self, features: Features, rows: Ints, fits: Arrays, instance: Ints) -> Inputs:
        matrix = self.design.standardised(features, rows)
        return Inputs(matrix, self.design.offsets(matrix))

    def uncertainty(self, fits: Arrays, instances: Ints) -> tuple[Floats, Floats | None]:
        usual, own = (
            self.noise or fits["squares"].sum() / fits["rows"].sum(),
            Summaries.kept_in(fits, instances),
        )
        return own.uncertainty(
            usual, self._penalty() if own.mean.size else None, self.criterion.model.intercept
        )

    @property
    def has_errors(self) -> bool:
        return self.width <= _MOST_COLUMNS_WITH_MOMENTS and self._penalty() is not None

    def _penalty(self) -> Floats | None:
        return self.criterion.model.curvature(self.design.layout, self.criterion.full(self.vector))
