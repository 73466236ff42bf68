"""The ridge model: sums of squared lengths, solved in closed form."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from certune import theory
from certune._arrays import Floats, Ints
from certune._data.batch import Batch, Layout
from certune._data.dataset import Dataset
from certune._data.labels import MISSING
from certune._data.schema import Columns, Schema, as_list
from certune._design.design import Design
from certune._errors import InputError
from certune._models.groups import Groups, source_places
from certune._models.learned import Complexity
from certune._models.penalised.penalty import Penalty
from certune._models.penalised.regression import Regression
from certune._notices import Notice, advice, option
from certune._search.criterion import Warm
from certune._search.minorant import Surveyor
from certune._solvers.centring import scaled_table
from certune._solvers.optimistic import least_validation_losses
from certune._solvers.ridge import methods
from certune._solvers.ridge.designs import Targets
from certune._solvers.ridge.moments import Moments
from certune._solvers.ridge.penalties import Entries
from certune._store.settings import Keywords

_UNLIKE_SPREADS = 1.5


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
        same_scale: Columns that are divided by one common spread, so that penalties compare them in their own units.
        shrink_to: "zero", or "pooled" to penalise the distance from one fit to all instances.
    """

    name, title = "ridge", "Ridge"
    disjoint, is_direct, takes_many_targets = False, True, True

    def __init__(
        self,
        groups: Groups = None,
        *,
        penalties: Mapping[str, Any] | Iterable[Any] | None = None,
        fixed: Mapping[str, float] | None = None,
        unpenalized: Columns | None = None,
        intercept: bool = True,
        scale: bool = True,
        same_scale: Columns | None = None,
        shrink_to: str = "zero",
    ) -> None:
        self.same_scale: list[Any] = as_list(same_scale)
        self.penalties = _named(penalties)
        super().__init__(
            {} if groups is None and self.penalties else groups,
            fixed=fixed,
            unpenalized=unpenalized,
            intercept=intercept,
            scale=scale,
            shrink_to=shrink_to,
        )

    def resolved_on(self, schema: Schema) -> Self:
        bound = super().resolved_on(schema)
        bound.same_scale = schema.match(self.same_scale)
        bound.penalties = {name: copy.copy(penalty) for name, penalty in self.penalties.items()}
        for name, penalty in bound.penalties.items():
            if isinstance(bound.groups, dict) and name in bound.groups:
                raise InputError(f"{name!r} names both a group and a penalty. Rename one.")
            # A matrix has a column for every feature; differences skip the unpenalised ones.
            spanned = [each for each in schema.features if not (penalty.order and each in bound.unpenalized)]
            penalty.columns = list(spanned if penalty.columns is None else schema.match(penalty.columns))
        return bound

    def columns(self) -> list[str]:
        spanned = (str(column) for penalty in self.penalties.values() for column in penalty.columns or ())
        return [*super().columns(), *spanned]

    def arguments(self) -> Keywords:
        penalties = {name: penalty.to_dict() for name, penalty in self.penalties.items()}
        return {**(super().arguments() or {}), "penalties": penalties}

    @classmethod
    def of(cls, arguments: Keywords) -> Self:
        penalties = {name: Penalty.from_dict(saved) for name, saved in arguments.get("penalties", {}).items()}
        return super().of({**arguments, "penalties": penalties})

    def hyperparameters(self, layout: Layout) -> list[str]:
        return [*self.places(layout), *self.penalties]

    def prepare(self, batch: Batch) -> Moments | Targets:
        entries = self._entries(batch.layout)
        if methods.suits_lanes(batch):
            return Moments.of(batch, entries, self.centres(batch))
        return methods.as_targets(batch, entries, self.intercept)

    def fit(self, state: Moments | Targets, alpha: Floats) -> Floats:
        return state.fit(alpha)

    def fit_each(self, state: Moments | Targets, alphas: Floats, choice: Ints) -> Floats:
        if isinstance(state, Targets):
            return super().fit_each(state, alphas, choice)
        return state.fit(alphas[choice])

    def evaluate(self, state: Moments | Targets, alpha: Floats, warm: Warm) -> tuple[Floats, Floats]:
        return state.evaluate(alpha)

    def default_bounds(self, batch: Batch) -> tuple[float, float] | None:
        """Around the values at which each penalty is as large as its columns' sum of squares."""
        table = scaled_table(batch.train, self.centres(batch), averaged=False)
        squares = np.einsum("rd,rd->d", table, table) / len(batch.train)
        entries = self._entries(batch.layout)
        on = entries.row == entries.column
        even = np.bincount(entries.owner[on], squares[entries.row[on]]) / np.bincount(
            entries.owner[on], entries.value[on]
        )
        return (1e-5 * even[even > 0].min(), 1e4 * even.max()) if even.any() else None

    def complexity(self, layout: Layout, train_rows: int, validation_rows: int) -> Complexity:
        return Complexity(theory.Ridge(len(self.hyperparameters(layout)), len(layout.columns)))

    def minorant(self, batch: Batch) -> Surveyor:
        from certune._solvers.ridge.minorant import RidgeMinorant

        rows = [len(each.matrix) for each in self.penalties.values() if each.matrix is not None]
        return RidgeMinorant(batch, self._entries(batch.layout), self.intercept, max(rows, default=0))

    def _entries(self, layout: Layout) -> Entries:
        sources = source_places(layout)
        matrices: list[tuple[Ints, Floats]] = []
        for name, penalty in self.penalties.items():
            places = np.array([place for column in penalty.columns or sources for place in sources[column]])
            # The indicator of a gap is no term of the sequence that a penalty smooths.
            places = places[[not layout.columns[place].endswith(f"={MISSING}") for place in places]]
            matrix = penalty.matrix_for(name, len(places))
            for place in places[matrix.any(axis=0)]:
                if layout.sources[place] in self.unpenalized:
                    raise InputError(
                        f"Column {layout.sources[place]!r} is both unpenalized and in penalty {name!r}."
                    )
            matrices.append((places, matrix))
        return Entries.of(list(self.places(layout).values()), matrices)

    def notices(self, pilot: Dataset, design: Design) -> list[Notice]:
        found, sources = super().notices(pilot, design), np.array(design.layout.sources)
        for name, penalty in self.penalties.items():
            if penalty.order and design.scale is not None:
                scales = design.scale[design.is_numeric & np.isin(sources, penalty.columns or sources)]
                if len(scales) and scales.max() > _UNLIKE_SPREADS * scales.min():
                    message = (
                        f"The columns of the penalty {name!r} differ in spread by a factor of "
                        f"{scales.max() / scales.min():.3g}. It smooths their scaled coefficients, which bends a curve "
                        f"in the data's units. To smooth in those, name the columns under {option('same_scale')}."
                    )
                    found.append(advice(message))
        return found

    def curvature(self, layout: Layout, alpha: Floats) -> Floats:
        return self._entries(layout).dense(alpha, len(layout.columns))

    def kinds(self, layout: Layout) -> Ints:
        kinds, sources = super().kinds(layout), source_places(layout)
        for penalty in self.penalties.values():
            for column in penalty.columns or sources:
                kinds[sources[column]] = np.array(sources[column]) - len(kinds)  # negative, and in order
        return kinds

    def for_search(self, state: Moments | Targets) -> Moments | Targets:
        return replace(state, design=state.design.lean()) if isinstance(state, Targets) else state.lean()

    def optimistic(self, batch: Batch, alpha: Floats) -> Floats:
        # The minimisers differ by the directions that neither the rows nor any penalty sees.
        entries, width = self._entries(batch.layout), len(batch.layout.columns)
        if self.penalties:
            basis, seen = entries.eigenbasis(width)
            unpenalised = basis[:, ~seen]
        else:
            unpenalised = np.arange(width)[:, None] == np.setdiff1d(np.arange(width), entries.row)
        fitted, nothing = self.prepare(batch).fit(alpha), np.empty((width, 0))
        return least_validation_losses(batch, self.centres(batch), fitted, unpenalised, lambda *_: nothing)

    def leave_one_out(self, batch: Batch, state: Moments | Targets, alphas: Floats) -> Floats:
        return state.leave_one_out(batch.train, self.intercept, alphas)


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
