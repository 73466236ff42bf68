"""What a solution for rows of a table adds: it fits each instance's own model."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol, Self

import numpy as np
import polars as pl

from certune._arrays import Floats, Ints
from certune._data.classes import Classes
from certune._data.compatibility import require_same_roles, unlike_pilot
from certune._data.dataset import Dataset, Features, Selection
from certune._data.instance_set import InstanceSet
from certune._data.instances import require_instances
from certune._data.reading import RowReader
from certune._data.source import Request
from certune._design.predictive import Predictive
from certune._errors import InputError
from certune._models.learner import FoldScores, Solution
from certune._store.settings import DataSettings


class Reading(Protocol):
    """How a solution reads its columns."""

    @property
    def sources(self) -> tuple[str, ...]: ...

    @property
    def text(self) -> Sequence[str]: ...

    @property
    def classes(self) -> Classes | None: ...

    def request(self) -> Request: ...


class InstanceModels(ABC):
    """One fitted model for each instance."""

    ids: pl.DataFrame
    predicts_unseen = False
    """Whether `scores` takes missing features, and the instance −1 for one that had no rows."""

    @property
    def scale(self) -> str:
        """What the coefficients add up to, in words."""
        return "{target}"

    @property
    def not_effects(self) -> Collection[str]:
        """Coefficients that mean nothing one by one."""
        return ()

    def trait_effects(self) -> dict[str, float]:
        """The effects that an instance's intercept takes from its traits, where its features are at their means."""
        return {}

    def curves(self, features: Features) -> list[str]:
        """The columns of numbers whose effect is not a straight line."""
        return []

    @abstractmethod
    def coefficients(self) -> tuple[list[str], Floats]:
        """Their names, and a row for each instance, in the data's own units."""

    @abstractmethod
    def scores(self, features: Features, rows: Ints, instance: Ints) -> Floats:
        """For these rows, each by the model of its `instance`. A classifier's is above zero for the positive class."""

    def means(self, scores: Floats) -> Floats | None:
        """The targets' expected values. None for a classifier that gives no probabilities."""
        return None

    @abstractmethod
    def predictive(self, features: Features, rows: Ints, instance: Ints) -> Predictive | None:
        """For rows as in `scores`. None for a classifier."""

    @abstractmethod
    def errors(self) -> Floats | None:
        """The coefficients' approximate standard errors, if the model has any."""

    def updated(self, data: Dataset, instance: Ints) -> Self:
        """With more rows. `instance` is the place of each of theirs among `ids`, or −1 for one to append."""
        raise InputError("This model needs its old rows. Give old and new ones together to result.fit.")

    @abstractmethod
    def arrays(self) -> dict[str, Any]:
        """All that `RowSolution.restored` needs, as NumPy arrays of numbers."""


def shaped(array: Floats, *shape: int) -> Floats:
    if array.shape != shape or array.dtype != np.float64 or not np.isfinite(array).all():
        raise ValueError(f"an array is not of finite numbers in the shape {shape}")
    return array


class RowSolution(Solution):
    @property
    @abstractmethod
    def width(self) -> int:
        """The features that a row holds densely."""

    @abstractmethod
    def restored(self, ids: pl.DataFrame, arrays: Mapping[str, Any]) -> InstanceModels:
        """Arrays that do not fit raise a ValueError or LookupError."""

    @property
    def uses_order(self) -> bool:
        """Whether a fit depends on the order column, and not only the split."""
        return False

    @property
    @abstractmethod
    def preprocessing(self) -> Reading: ...

    @abstractmethod
    def fit(self, data: InstanceSet, threads: int, *, training_only: bool) -> InstanceModels: ...

    @abstractmethod
    def row_losses(self, data: Dataset, rows: Selection, predictions: Floats) -> Floats:
        """Of predictions as `Fitted.predict` gives them, or of a classifier's scores if it gives classes."""

    def score_given(self, batch: Dataset, column: str) -> FoldScores:
        rows = batch.problems()[1]
        losses = self.row_losses(batch, rows, batch.given[column][rows.rows])
        if not np.isfinite(losses).all():
            raise InputError(
                f"The baseline {column!r} holds {batch.given[column][rows.rows][~np.isfinite(losses)][0]:g}, "
                "whose loss is not finite. Give probabilities strictly between 0 and 1, and mean counts above 0."
            )
        return FoldScores(np.add.reduceat(batch.shares(rows) * losses, rows.starts[:-1]))

    def reader(self, data: Any, before: DataSettings) -> RowReader:
        source = require_instances(data)._source.following(before)
        require_same_roles(before, source.settings(), self.preprocessing.classes)
        if self.uses_order and not source.settings().roles.get("order"):
            raise InputError(
                "This result gives recent rows more weight, so the new data needs an order too, such as "
                f"order={before.roles['order']!r} (--order)."
            )
        return RowReader(source, self.preprocessing.request())

    def warnings(self, sample: InstanceSet, whose: str) -> list[str]:
        return unlike_pilot(self.preprocessing.request(), sample, whose)
