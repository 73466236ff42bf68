"""Sums of squared lengths, solved in closed form."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from certune import theory
from certune._arrays import Floats, Ints
from certune._data.batch import Batch, Layout
from certune._data.dataset import Dataset
from certune._data.labels import MISSING
from certune._design.design import Preprocessing
from certune._errors import InputError
from certune._models.groups import source_places
from certune._models.learner import Complexity
from certune._models.penalised.regression import Grouped
from certune._search.criterion import Warm
from certune._search.minorant import Minorant
from certune._solvers.centring import scaled_table
from certune._solvers.optimistic import least_validation_losses
from certune._solvers.ridge import methods
from certune._solvers.ridge.designs import Targets
from certune._solvers.ridge.moments import Moments
from certune._solvers.ridge.penalties import Entries, Penalty

_UNLIKE_SPREADS = 1.5


@dataclass(frozen=True)
class Quadratic(Grouped):
    penalties: Mapping[str, Penalty]

    is_direct = True
    takes_many_targets = True

    def names(self, layout: Layout) -> list[str]:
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

    def bounds(self, batch: Batch) -> tuple[float, float] | None:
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
        return Complexity(theory.Ridge(len(self.names(layout)), len(layout.columns)))

    def minorant(self, batch: Batch) -> Minorant:
        from certune._solvers.ridge.minorant import RidgeMinorant

        rows = [len(each._matrix) for each in self.penalties.values() if each._matrix is not None]
        return RidgeMinorant(batch, self._entries(batch.layout), self.intercept, max(rows, default=0))

    def _entries(self, layout: Layout) -> Entries:
        sources = source_places(layout)
        matrices: list[tuple[Ints, Floats]] = []
        for name, penalty in self.penalties.items():
            places = np.array([place for column in penalty.columns or sources for place in sources[column]])
            # The indicator of a gap is no term of the sequence that a penalty smooths.
            places = places[[not layout.columns[place].endswith(f"={MISSING}") for place in places]]
            matrix = penalty._matrix_for(name, len(places))
            for place in places[matrix.any(axis=0)]:
                if layout.sources[place] in self.unpenalized:
                    raise InputError(
                        f"Column {layout.sources[place]!r} is both unpenalized and in penalty {name!r}."
                    )
            matrices.append((places, matrix))
        return Entries.of(list(self.places(layout).values()), matrices)

    def doubts(self, pilot: Dataset, preprocessing: Preprocessing) -> list[str]:
        found, sources = super().doubts(pilot, preprocessing), np.array(preprocessing.layout.sources)
        for name, penalty in self.penalties.items():
            if penalty._order and preprocessing.scale is not None:
                scales = preprocessing.scale[
                    preprocessing.is_numeric & np.isin(sources, penalty.columns or sources)
                ]
                if len(scales) and scales.max() > _UNLIKE_SPREADS * scales.min():
                    found.append(
                        f"The columns of the penalty {name!r} differ in spread by a factor of "
                        f"{scales.max() / scales.min():.3g}. It smooths their scaled coefficients, which bends a curve "
                        "in the data's units. To smooth in those, name the columns under same_scale "
                        "(certune tune --same-scale)."
                    )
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
