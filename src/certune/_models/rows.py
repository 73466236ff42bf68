"""What a model of a table's rows adds: it fits each instance's own coefficients."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from msgspec import structs

from certune import _sparse as sparse
from certune._arrays import Floats, Ints
from certune._data.compatibility import require_same_roles, unlike_pilot
from certune._data.dataset import Dataset, Features, Selection
from certune._data.instances import require_instances
from certune._data.reading import RowReader
from certune._data.shards import Shards
from certune._design.design import Design
from certune._design.family import Family, FoldScores
from certune._errors import InputError
from certune._models.learned import Learned
from certune._notices import Notice, option
from certune._store.overview import CrossValidated
from certune._store.settings import DataSettings

NOISE_ROWS = 5  # the usual noise counts as this many of an instance's own rows

Arrays = dict[str, Any]
"""What is kept of some instances, with a row for each. Their "coefficients" have the intercept last."""
Effects = dict[str, dict[str, tuple[float, float]]]
"""Of some levels, by their column: each one's effect, and the weight of the rows behind it."""


class Inputs(NamedTuple):
    """Some rows, as their instances' coefficients meet them."""

    features: Floats  # (rows, width)
    rest: Floats | float = 0.0  # of each score
    variance: Floats | float = 0.0  # of that rest
    most: Floats | float = np.inf  # that a score may be


class Parts(NamedTuple):
    """Of some rows' scores."""

    intercept: float
    own: Floats  # what the instance adds to that
    named: list[tuple[str, Floats]]  # by column, each of which may have several


class RowLearned(Learned):
    """The instance −1 is one that had no rows."""

    predicts_unseen = False
    """Whether it takes that instance, and rows with gaps."""
    cross_validated: CrossValidated | None = None

    @property
    @abstractmethod
    def design(self) -> Design: ...

    @property
    @abstractmethod
    def family(self) -> Family: ...

    @property
    @abstractmethod
    def width(self) -> int:
        """The coefficients that every instance has, besides its intercept."""

    @property
    def dispersion(self) -> float:
        return 0.0

    def parts(self, features: Features, rows: Ints, fits: Arrays, instance: Ints) -> Parts:
        design, own = self.design, fits["coefficients"]
        slopes = own[instance, :-1] + (0 if design.centre is None else design.centre)
        named = zip(design.layout.sources, (design.standardised(features, rows) * slopes).T, strict=True)
        return Parts(usual := float(own[:, -1].mean()), own[instance, -1] - usual, list(named))

    def before_validation(self) -> Self:
        """As it would be, had nothing that instances share seen the periods that validate."""
        return self

    @abstractmethod
    def fit(self, batch: Dataset, rows: str, lean: bool) -> Arrays:
        """On the "training" or the "whole" rows. If `lean`, it may give the coefficients alone."""

    def new_levels(self, data: Shards, seen: Callable[[], pl.DataFrame] | None) -> Effects:
        """The shared effects that these rows change, if it can fit any. `seen` gives the ids that it learned from."""
        return {}

    def with_levels(self, effects: Effects) -> Self:
        return self

    def cells(self, data: Dataset, lean: bool) -> int:
        """About how many numbers that keeps of an instance."""
        return (self.width + 1) ** 2 // 2

    @abstractmethod
    def shapes(self, example: Arrays) -> dict[str, tuple[int, ...]]:
        """Of one instance's part of each array, in a fit like this one."""

    @abstractmethod
    def updated(self, old: Arrays, batch: Dataset) -> Arrays:
        """With more rows of the same instances."""

    @abstractmethod
    def inputs(self, features: Features, rows: Ints, fits: Arrays, instance: Ints) -> Inputs: ...

    @abstractmethod
    def uncertainty(self, fits: Arrays, instances: Ints) -> tuple[Floats, Floats | None]:
        """The noise's variance and, if it is known, the covariance of the "coefficients"."""

    @property
    @abstractmethod
    def has_errors(self) -> bool:
        """Whether that covariance is good for standard errors."""

    @property
    def names(self) -> Sequence[str]:
        """Of the columns of `in_data_units`, but for the intercept."""
        return self.design.layout.columns

    def in_data_units(self, fits: Arrays) -> tuple[Floats, Any]:
        """The coefficients as a row that all instances share, and an array or a sparse one of what each adds."""
        own, design = fits["coefficients"], self.design
        shared = design.in_data_units(np.zeros((1, own.shape[1])))[0]
        return shared, structs.replace(design, centre=None).in_data_units(own)

    def trait_effects(self) -> dict[str, float]:
        """The effects that an instance's intercept takes from its traits, where its features are at their means."""
        return {}

    def curved(self) -> list[str]:
        """The columns of numbers whose effect may not be a straight line."""
        return list(dict.fromkeys(term.source for term in self.design.terms if term.bend))

    def row_losses(self, data: Dataset, rows: Selection, scores: Floats) -> Floats:
        return self.family.losses(scores, data.target_rows(rows))

    def score_given(self, batch: Dataset, column: str) -> FoldScores:
        rows = batch.problems()[1]
        with np.errstate(all="ignore"):
            losses = self.row_losses(batch, rows, self.family.link(given := batch.given[column][rows.rows]))
        if not np.isfinite(losses).all():
            raise InputError(
                f"The baseline {column!r} holds {given[~np.isfinite(losses)][0]:g}, "
                "whose loss is not finite. Give probabilities strictly between 0 and 1, and mean counts above 0."
            )
        means = np.add.reduceat(batch.shares(rows) * losses, rows.starts[:-1])
        return FoldScores(means / self.design.divisors(batch))

    def reader(self, data: Any, before: DataSettings) -> RowReader:
        source, order = require_instances(data).source.following(before), before.roles.get("order")
        require_same_roles(before, source.settings(), self.design.classes)
        if self.uses_order and not source.settings().roles.get("order"):
            raise InputError(
                "This result follows the rows' times, so the new data needs an order too, such as "
                f"{option('order', order)}."
            )
        return RowReader(source, replace(self.design.request(), period=order))

    def notices(self, sample: Shards, whose: str) -> list[Notice]:
        return unlike_pilot(self.design.request(), self.design.cost_groups, sample, whose)


def dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def square(packed: Floats, width: int) -> Floats:
    """Lower triangles as symmetric matrices."""
    (row, column), full = np.tri(width, dtype=bool).nonzero(), np.empty((len(packed), width, width))
    full[:, row, column] = full[:, column, row] = packed
    return full


def taken(fits: Arrays, instances: Ints) -> Arrays:
    return {name: each[instances] for name, each in fits.items()}


def joined(parts: list[Arrays], order: Ints | None = None) -> Arrays:
    """End to end, and then taken in this order. It empties `parts`, so that no more than one array is held twice."""
    whole, count = {}, sum(len(part["coefficients"]) for part in parts)
    place = np.arange(count) if order is None else np.argsort(order)
    for name in list(parts[0]):
        pieces = [part.pop(name) for part in parts]
        if sparse.issparse(pieces[0]):
            stacked = sparse.vstack(pieces, format="csr") if pieces[1:] else pieces[0].tocsr()
            whole[name] = stacked if order is None else stacked[np.argsort(place)]
            continue
        whole[name], end = np.empty((count, *pieces[0].shape[1:])), count
        while pieces:
            piece = pieces.pop()
            whole[name][place[end - len(piece) : end]], end = piece, end - len(piece)
    return whole
