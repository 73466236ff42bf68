"""A model joined to the columns of a data set, with its hyperparameters in order."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from certune import _options
from certune._arrays import Flags, Floats
from certune._data import hashing, learning
from certune._data.batch import Batch
from certune._data.dataset import Dataset
from certune._data.instances import Instances, require_instances
from certune._data.labelled import by_name
from certune._data.preprocessing import Preprocessing
from certune._data.source import Request
from certune._errors import ConvergenceError, InputError, listed, unknown_name
from certune._linear.model import Model
from certune._search.batching import Batching

Alpha = Mapping[str, float] | Sequence[float] | Floats
Bounds = tuple[float, float] | Mapping[str, tuple[float, float]]

MOST_HYPERPARAMETERS = 5000
_SAMPLE_FOR_BOUNDS, _CELLS_FOR_BOUNDS = 400, 2**23
USUAL_BOUNDS = (1e-3, 1e4)
_EXTREMES = (1e-140, 1e140)  # squares must neither overflow nor vanish


@dataclass(frozen=True)
class Box:
    lower: Floats
    upper: Floats

    @property
    def diagonal(self) -> tuple[float, float]:
        """The range of a single shared value."""
        return float(self.lower.min()), float(self.upper.max())


def bind(model: object, data: Instances) -> tuple[Model, list[str]]:
    """The model with its columns resolved, and those columns."""
    if not isinstance(model, Model):
        raise InputError(f"The model must be a certune.Model, such as certune.Ridge(), not {model!r}.")
    bound, columns = model._bind(require_instances(data)._source.schema())
    if not columns:
        raise InputError("There are no features: every column has a role, or the model names none.")
    return bound, columns


def request_for(model: Model, columns: Sequence[str], data: Instances) -> Request:
    if not model.classifier and (role := data._source.classifier_role()):
        raise InputError(f"{role} for a classifier such as the SVM, and {model.name} is not one.")
    return Request(columns, model.classifier)


@dataclass(frozen=True)
class Task:
    model: Model
    preprocessing: Preprocessing

    def __post_init__(self) -> None:
        for name in self.model.fixed:
            if name not in self.every_name:
                raise unknown_name("hyperparameter", name, self.every_name)
        if not self.every_name:
            raise InputError("The model has no hyperparameters: every column is unpenalized.")
        if len(self.names) > MOST_HYPERPARAMETERS:
            raise InputError(
                f"The model has {len(self.names):,} hyperparameters, and the limit is {MOST_HYPERPARAMETERS:,}. "
                "Put the columns in groups, or use fewer cost groups."
            )

    @classmethod
    def learn(cls, model: Model, data: Dataset, loss: str) -> "Task":
        relative = _options.choice("loss", loss, ("absolute", "relative")) == "relative"
        if relative and model.classifier:
            raise InputError("The relative loss is for regression: a classifier's loss has no units.")
        pooled = model.shrink_to == "pooled"
        return cls(
            model,
            learning.learn(
                data, intercept=model.intercept, scale=model.scale, pooled=pooled, relative=relative
            ),
        )

    @cached_property
    def batching(self) -> Batching:
        return Batching(self.model, self.preprocessing)

    @cached_property
    def every_name(self) -> tuple[str, ...]:
        return tuple(self.model.hyperparameters(self.preprocessing.layout))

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

    def named(self, alpha: Floats) -> dict[str, float]:
        return dict(zip(self.every_name, self.full(alpha).tolist(), strict=True))

    def vector(self, alpha: Alpha) -> Floats:
        """A user's alpha: values by name or in order, in which the fixed ones may be left out."""
        alpha = by_name(alpha)
        try:
            values = np.array(
                list(alpha.values()) if isinstance(alpha, Mapping) else alpha, dtype=float, ndmin=1
            )
        except (TypeError, ValueError):
            raise InputError(f"alpha must be numbers, by name or in order, not {alpha!r}.") from None
        if values.ndim > 1 or not ((values >= _EXTREMES[0]) & (values <= _EXTREMES[1])).all():
            raise InputError(
                f"alpha must be positive numbers from {_EXTREMES[0]} to {_EXTREMES[1]}, not {alpha!r}."
            )
        if not isinstance(alpha, Mapping) and len(values) == len(self.names):
            return values
        if not isinstance(alpha, Mapping) and len(values) != len(self.every_name):
            raise InputError(
                f"alpha needs {len(self.names)} values, for {listed(self.names)}, and has {len(values)}."
            )
        given = dict(
            zip(map(str, alpha) if isinstance(alpha, Mapping) else self.every_name, values, strict=True)
        )
        for name, value in given.items():
            if name not in self.every_name:
                raise unknown_name("hyperparameter", name, self.every_name)
            if self.model.fixed.get(name, value) != value:
                raise InputError(
                    f"{name!r} is fixed at {self.model.fixed[name]:g}, but alpha gives it {value:g}."
                )
        if missing := [name for name in self.names if name not in given]:
            raise InputError(f"alpha has no value for {listed(missing)}.")
        return np.array([given[name] for name in self.names])

    def box(self, bounds: Bounds | None, default: Callable[[], tuple[float, float]]) -> Box:
        """A user's bounds: one pair, or pairs by name. What is left out takes the default."""
        if not self.names:
            raise InputError("Every hyperparameter is fixed, so there is nothing to tune.")
        given = (
            bounds
            if isinstance(bounds, Mapping)
            else {}
            if bounds is None
            else dict.fromkeys(self.names, bounds)
        )
        pairs = {str(name): checked_pair(pair) for name, pair in given.items()}
        for name in pairs:
            if name not in self.names:
                raise unknown_name("tuned hyperparameter", name, self.names)
        rest = default() if len(pairs) < len(self.names) else USUAL_BOUNDS
        return Box(*np.array([pairs.get(name, rest) for name in self.names]).T.copy())

    def default_bounds(self, data: Dataset) -> tuple[float, float]:
        cells = data.counts.mean() * data.split.folds * self.preprocessing.width
        count = int(np.clip(_CELLS_FOR_BOUNDS / cells, 1, min(len(data), _SAMPLE_FOR_BOUNDS)))
        sample = data.take(np.arange(count) * len(data) // count)
        batch = self.preprocessing.batch if self.batching.shares(data) else self.batching.batch
        return self.suitable_bounds(map(batch, self.batching.chunks(sample)))

    def suitable_bounds(self, batches: Iterable[Batch]) -> tuple[float, float]:
        ranges = [found for batch in batches if (found := self.model.default_bounds(batch))]
        if not ranges:
            return USUAL_BOUNDS
        low, high = float(np.median([low for low, _ in ranges])), max(high for _, high in ranges)
        return max(low, _EXTREMES[0]), min(high, _EXTREMES[1])

    def fit(self, data: Dataset, batch: Batch, alpha: Floats, state: Any = None) -> Floats:
        """Coefficients in the model's own units, for a batch of `data`'s problems."""
        state = self.model.prepare(batch) if state is None else state
        fitted = np.asarray(self.model.fit(state, self.full(alpha)), dtype=np.float64)
        if fitted.shape != (wanted := (len(batch.train), len(batch.layout.columns) + 1)):
            raise InputError(f"{self.model.name}.fit must return the shape {wanted}, not {fitted.shape}.")
        self.require_solved(fitted.sum(axis=1), data.ids, alpha)
        return fitted

    def require_solved(self, values: Floats, ids: pl.DataFrame, alpha: Floats) -> None:
        """`values` has a number for each problem of these instances, which is not finite where the solver failed."""
        if np.isfinite(values).all():
            return
        failed = np.flatnonzero(~np.isfinite(values.reshape(len(ids), -1)).all(axis=1))
        setting = ", ".join(f"{name}={value:.3g}" for name, value in list(self.named(alpha).items())[:8])
        raise ConvergenceError(
            f"The {self.model.name} solver did not reach its optimality tolerance at {setting}, on the "
            f"instances {listed(hashing.names(ids[failed]))}. Narrow the bounds, or scale the columns."
        )


def checked_pair(pair: Any) -> tuple[float, float]:
    try:
        low, high = (float(end) for end in pair)
    except (TypeError, ValueError):
        low = high = 0.0
    if not _EXTREMES[0] <= low <= high <= _EXTREMES[1]:
        raise InputError(f"Bounds are two positive, finite numbers with the smaller first, not {pair!r}.")
    return low, high
