"""The ridge model: its options, and how it meets the data."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from certune import theory
from certune._arrays import Floats, Ints
from certune._data.batch import Batch, Layout
from certune._data.schema import Columns, Schema
from certune._errors import InputError
from certune._linear.optimistic import least_validation_losses
from certune._linear.regression import Groups, Regression, scaled_table, source_places
from certune._linear.ridge import methods
from certune._linear.ridge.designs import Targets
from certune._linear.ridge.moments import Moments
from certune._linear.ridge.penalties import Entries, Penalty

if TYPE_CHECKING:
    from certune._search.minorant import Minorant


class Ridge(Regression):
    """Minimise ‖Aθ − b‖² + Σ α_i ‖D_i θ‖², and validate by the mean squared error.

    Where there are several minimisers, the model is the shortest.

    Args:
        groups: Names mapped to columns, or an integer for each column. Each group gets one α. None makes
            each column a group, unless there are `penalties`. Groups may overlap.
        penalties: Names mapped to matrices D_i or to `Penalty` objects, or a list of them.
        fixed: Values for the hyperparameters that are not to be tuned.
        unpenalized: Columns that are fitted without a penalty.
        intercept: Whether each instance has an unpenalised intercept.
        scale: Whether θ refers to columns divided by their pooled within-instance standard deviations.
        shrink_to: "zero", or "pooled" to penalise the distance from one fit to all instances.
    """

    _shares_designs = True

    def __init__(
        self,
        groups: Groups = None,
        *,
        penalties: Mapping[str, Any] | Iterable[Any] | None = None,
        fixed: Mapping[str, float] | None = None,
        unpenalized: Columns | None = None,
        intercept: bool = True,
        scale: bool = True,
        shrink_to: str = "zero",
    ) -> None:
        self.penalties = _named(penalties)
        super().__init__(
            {} if groups is None and self.penalties else groups,
            fixed=fixed,
            unpenalized=unpenalized,
            intercept=intercept,
            scale=scale,
            shrink_to=shrink_to,
        )

    @property
    def name(self) -> str:
        return "ridge"

    def hyperparameters(self, layout: Layout) -> list[str]:
        return [*self._group_columns(layout), *self.penalties]

    def prepare(self, batch: Batch) -> Moments | Targets:
        entries = self._entries(batch.layout)
        if methods.suits_lanes(batch):
            return Moments.of(batch, entries, self._centres(batch.train))
        return methods.as_targets(batch, entries, self.intercept)

    def fit(self, state: Moments | Targets, alpha: Floats) -> Floats:
        return state.fit(alpha)

    def evaluate(
        self, state: Moments | Targets, alpha: Floats, memory: dict[str, Any]
    ) -> tuple[Floats, Floats]:
        return state.evaluate(alpha)

    def default_bounds(self, batch: Batch) -> tuple[float, float] | None:
        """Around the values at which each penalty is as large as its columns' sum of squares."""
        table = scaled_table(batch.train, self._centres(batch.train), averaged=False)
        squares = np.einsum("rd,rd->d", table, table) / len(batch.train)
        entries = self._entries(batch.layout)
        on = entries.row == entries.column
        even = np.bincount(entries.owner[on], squares[entries.row[on]]) / np.bincount(
            entries.owner[on], entries.value[on]
        )
        return (1e-5 * even[even > 0].min(), 1e4 * even.max()) if even.any() else None

    def structure(self, layout: Layout, train_rows: int, validation_rows: int) -> theory.Structure:
        return theory.Ridge(len(self.hyperparameters(layout)), len(layout.columns))

    def minorant(self, batch: Batch) -> "Minorant":
        from certune._linear.ridge.minorant import RidgeMinorant

        return RidgeMinorant(self, batch)

    def _bind(self, schema: Schema) -> tuple[Self, list[str]]:
        bound, columns = super()._bind(schema)
        bound.penalties = {name: copy.copy(penalty) for name, penalty in self.penalties.items()}
        for name, penalty in bound.penalties.items():
            if isinstance(bound.groups, dict) and name in bound.groups:
                raise InputError(f"{name!r} names both a group and a penalty. Rename one.")
            # A matrix has a column for every feature; differences skip the unpenalised ones.
            spanned = [each for each in schema.features if not (penalty._order and each in bound.unpenalized)]
            penalty.columns = list(spanned if penalty.columns is None else schema.match(penalty.columns))
            columns += map(str, penalty.columns)
        return bound, schema.in_order(columns)

    def _entries(self, layout: Layout) -> Entries:
        sources = source_places(layout)
        matrices: list[tuple[Ints, Floats]] = []
        for name, penalty in self.penalties.items():
            places = np.array([place for column in penalty.columns or sources for place in sources[column]])
            matrix = penalty._matrix_for(name, len(places))
            for place in places[matrix.any(axis=0)]:
                if layout.sources[place] in self.unpenalized:
                    raise InputError(
                        f"Column {layout.sources[place]!r} is both unpenalized and in penalty {name!r}."
                    )
            matrices.append((places, matrix))
        return Entries.of(list(self._group_columns(layout).values()), matrices)

    def _column_kinds(self, layout: Layout) -> Ints:
        kinds, sources = super()._column_kinds(layout), source_places(layout)
        for penalty in self.penalties.values():
            for column in penalty.columns or sources:
                kinds[sources[column]] = np.array(sources[column]) - len(kinds)  # negative, and in order
        return kinds

    def _for_search(self, state: Moments | Targets) -> Moments | Targets:
        return replace(state, design=state.design.lean()) if isinstance(state, Targets) else state

    def _optimistic(self, batch: Batch, alpha: Floats) -> Floats:
        # The minimisers differ by the directions that neither the rows nor any penalty sees.
        entries, width = self._entries(batch.layout), len(batch.layout.columns)
        if self.penalties:
            basis, seen = entries.eigenbasis(width)
            unpenalised = basis[:, ~seen]
        else:
            unpenalised = np.arange(width)[:, None] == np.setdiff1d(np.arange(width), entries.row)
        fitted, nothing = self.prepare(batch).fit(alpha), np.empty((width, 0))
        return least_validation_losses(
            batch, self._centres(batch.train), fitted, unpenalised, lambda *_: nothing
        )

    def _leave_one_out(self, batch: Batch, state: Moments | Targets, alphas: Floats) -> Floats:
        return state.leave_one_out(batch.train, self.intercept, alphas)

    def _arguments(self) -> dict[str, Any]:
        penalties = {name: penalty._to_dict() for name, penalty in self.penalties.items()}
        return {**super()._arguments(), "penalties": penalties}


def _named(penalties: Mapping[str, Any] | Iterable[Any] | None) -> dict[str, Penalty]:
    if isinstance(penalties, Penalty) or len(getattr(penalties, "shape", ())) == 2:
        penalties = [penalties]
    if penalties is None:
        return {}
    if not isinstance(penalties, Mapping):
        penalties = {f"penalty{place}": penalty for place, penalty in enumerate(penalties)}
    return {
        str(name): each if isinstance(each, Penalty) else Penalty(each) for name, each in penalties.items()
    }
