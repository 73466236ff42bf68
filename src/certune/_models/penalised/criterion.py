"""A linear model joined to what the pilot fixed of the data."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from certune import _options
from certune._arrays import Flags, Floats
from certune._data.batch import Batch
from certune._data.classes import SHARES
from certune._data.dataset import Dataset
from certune._design import narrowing
from certune._design.design import Design
from certune._errors import InputError, unknown_name
from certune._memory import check_memory
from certune._models.penalised import offsets, penalty_values
from certune._models.penalised.batching import Batching
from certune._models.penalised.choices import learned_design
from certune._models.penalised.model import Penalised
from certune._models.penalised.penalty_values import USUAL_BOUNDS, Alpha, Bounds
from certune._search.criterion import Criterion, Gradient, Losses, Warm
from certune._search.minorant import Minorants, Surveyor
from certune._search.space import Space
from certune._store.settings import Pair
from certune._threads import in_parallel

_SAMPLE_FOR_BOUNDS, _CELLS_FOR_BOUNDS = 400, 2**23


class State(NamedTuple):
    solver: Any
    divisors: Floats  # of each fold's loss


@dataclass(frozen=True)
class PenalisedCriterion(Criterion):
    model: Penalised
    design: Design

    def __post_init__(self) -> None:
        for name in self.model.fixed:
            if name not in self.every_name:
                raise unknown_name("hyperparameter", name, self.every_name)
        if not self.every_name:
            raise InputError("The model has no hyperparameters: every column is unpenalized.")
        penalty_values.require_few(len(self.names))

    @classmethod
    def learn(cls, model: Penalised, data: Dataset, loss: str) -> "PenalisedCriterion":
        relative = _options.choice("loss", loss, ("absolute", "relative")) == "relative"
        if relative and model.family.takes_classes:
            raise InputError("The relative loss is for regression: a classifier's loss has no units.")
        if data.classes == SHARES:
            raise InputError(
                f"{model.name} needs two classes, and the target holds shares. Use the binomial family."
            )
        return cls(model, learned_design(model, data, relative))

    @cached_property
    def batching(self) -> Batching:
        return Batching(self.model, self.design)

    @cached_property
    def loss_form(self) -> offsets.Form:
        return offsets.form(self.model.family, self.design.width)

    @cached_property
    def every_name(self) -> tuple[str, ...]:
        return tuple(self.model.hyperparameters(self.design.layout))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The hyperparameters that are tuned. Inside certune, `alpha` has one value for each."""
        return tuple(name for name in self.every_name if name not in self.model.fixed)

    @cached_property
    def is_tuned(self) -> Flags:
        return np.array([name not in self.model.fixed for name in self.every_name])

    def full(self, alpha: Floats) -> Floats:
        """What the model receives: the fixed values too."""
        if not self.model.fixed:
            return alpha.copy()
        values = np.array([self.model.fixed.get(name, 0.0) for name in self.every_name])
        values[self.is_tuned] = alpha
        return values

    def shared(self, value: float) -> Floats:
        return np.full(len(self.names), value)

    @property
    def name(self) -> str:
        return self.model.name

    @cached_property
    def space(self) -> Space:
        return penalty_values.space(None, self.every_name, self.model.fixed, lambda: _options.EXTREMES)

    def bounded(self, bounds: Bounds | None, default: Callable[[], Pair]) -> Space:
        if not self.names:
            raise InputError("Every hyperparameter is fixed, so there is nothing to tune.")
        return penalty_values.space(bounds, self.every_name, self.model.fixed, default)

    def vector(self, alpha: Alpha) -> Floats:
        return penalty_values.vector(alpha, self.every_name, self.model.fixed)

    def batches(self, instances: Dataset) -> Iterator[Dataset]:
        return self.batching.chunks(instances)

    def prepare(self, batch: Dataset) -> State:
        return self.state(self.batching.batch(batch), self.design.divisors(batch))

    def state(self, batch: Batch, divisors: Floats) -> State:
        model = self.model
        return State(model.for_search(model.prepare(batch)), divisors)

    def evaluate(self, state: State, alpha: Floats, warm: Warm) -> Losses:
        losses, gradients = self.model.evaluate(state.solver, self.full(alpha), warm)
        if gradients is None:
            return Losses(losses / state.divisors)

        def summed(weights: Floats) -> Gradient:
            weights = weights / state.divisors
            return Gradient(
                (weights @ gradients)[self.is_tuned], (weights @ np.abs(gradients))[self.is_tuned]
            )

        return Losses(losses / state.divisors, summed)

    @property
    def minorants(self) -> Minorants:
        def of(data: Dataset) -> tuple[Surveyor | str, Floats]:
            found = self.model.minorant(self.design.batch(data))
            missing = f"the model {self.name} gave no minorant"
            return missing if found is None else found, self.design.divisors(data)

        return Minorants(of, self.design.width, self.full(self.shared(np.nan)))

    def default_bounds(self, data: Dataset) -> Pair:
        cells = data.counts.mean() * data.split.folds * self.design.width
        count = int(np.clip(_CELLS_FOR_BOUNDS / cells, 1, min(len(data), _SAMPLE_FOR_BOUNDS)))
        # The ranges are taken chunk by chunk, and must not depend on how the rows were read.
        sample = replace(
            data.take(np.arange(count) * len(data) // count), fewest_in_a_chunk=Dataset.fewest_in_a_chunk
        )
        batch = self.design.batch if self.batching.is_multi_target(data) else self.batching.batch
        return self.suitable_bounds(map(batch, self.batching.chunks(sample)))

    def suitable_bounds(self, batches: Iterable[Batch]) -> Pair:
        ranges = [found for batch in batches if (found := self.model.default_bounds(batch))]
        if not ranges:
            return USUAL_BOUNDS
        low, high = float(np.median([low for low, _ in ranges])), max(high for _, high in ranges)
        return max(low, _options.EXTREMES[0]), min(high, _options.EXTREMES[1])

    def fit(self, data: Dataset, batch: Batch, alpha: Floats, state: Any = None) -> Floats:
        """Coefficients in the model's own units, for a batch of `data`'s problems."""
        state = self.model.prepare(batch) if state is None else state
        fitted = np.asarray(self.model.fit(state, self.full(alpha)), dtype=np.float64)
        if fitted.shape != (wanted := (len(batch.train), len(batch.layout.columns) + 1)):
            raise InputError(f"{self.model.name}.fit must return the shape {wanted}, not {fitted.shape}.")
        self.require_solved(fitted.sum(axis=1), data.ids, alpha)
        return fitted

    def coefficients(self, batch: Dataset, alpha: Floats, rows: str) -> Floats:
        """Each instance's and then its intercept, in the model's units. `rows` is as in `Dataset.selections`."""
        chosen = self.batching.batch(batch, rows)
        return narrowing.outward(chosen, self.fit(batch, chosen, alpha))

    def fit_all(self, data: Dataset, alpha: Floats, threads: int, rows: str) -> Floats:
        what = f"the coefficients of {len(data):,} instances"
        check_memory(16 * len(data) * self.design.width, what, "Fit fewer at a time.")
        work = partial(self.coefficients, alpha=alpha, rows=rows)
        return np.concatenate(in_parallel(work, self.batches(data), threads))

    def edge_meaning(self, upper: bool) -> str:
        return self.model.edge_meaning(upper) or super().edge_meaning(upper)
