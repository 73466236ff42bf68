"""A regression model joined to one matrix: from scikit-learn's X and y to the tuner's instances, and back."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from certune._arrays import Floats, Ints
from certune._data.instances import Instances
from certune._data.schema import Schema
from certune._design.design import Design
from certune._errors import InputError
from certune._estimators.folds import dataset
from certune._estimators.linear import Matrix
from certune._estimators.squares import Centre, reduced
from certune._models.groups import source_places
from certune._models.penalised.criterion import PenalisedCriterion
from certune._models.penalised.regression import Regression


@dataclass(frozen=True)
class LeastSquares:
    criterion: PenalisedCriterion
    """On reduced rows, which are already centred, weighted and scaled. Its columns are x0, x1, …"""
    used: Ints  # the features that the model names
    scale: Floats
    pooled: Floats
    intercept: bool
    X: Matrix
    Y: Floats  # (rows, targets)
    weight: Floats

    @classmethod
    def of(
        cls, model: Regression, meaning: Design, X: Matrix, y: Any, weight: Floats, intercept: bool
    ) -> "LeastSquares":
        if meaning.classes is not None:
            raise InputError("This preprocessing is a classifier's. Use CostSensitiveSVC.")
        bound = model.resolved_on(schema := Schema(meaning.sources))
        sources = schema.in_order(bound.columns())
        places = source_places(meaning.layout)
        used = np.array([place for source in sources for place in places[source]], dtype=np.int64)
        names = {place: f"x{number}" for number, place in enumerate(used)}

        def renamed(columns: Iterable[Any]) -> list[Any]:
            return [names[place] for column in columns for place in places[column]]

        assert isinstance(bound.groups, dict)
        bound.groups = {name: renamed(columns) for name, columns in bound.groups.items()}
        bound.unpenalized, bound.intercept = renamed(bound.unpenalized), False
        for penalty in getattr(bound, "penalties", {}).values():
            penalty.columns = renamed(penalty.columns)
        return cls(
            PenalisedCriterion(bound, Design.of_numbers(list(names.values()))),
            used,
            np.ones(len(used)) if meaning.scale is None else meaning.scale[used],
            np.zeros(len(used)) if meaning.centre is None else meaning.centre[used],
            bool(intercept),
            X if len(used) == X.shape[1] else X[:, used],
            np.asarray(y, dtype=np.float64).reshape(len(y), -1),
            weight,
        )

    def fit(self, alpha: Floats, threads: int) -> tuple[Floats, Floats]:
        """Each target's coefficients for the used features, and its intercept, in the data's own units."""
        A, B, centre = self._reduced(np.flatnonzero(self.weight))
        data = dataset(self.criterion, Instances.from_targets(A, B))
        fitted = self.criterion.fit_all(data, alpha, threads, rows="whole")
        slopes = (fitted[:, :-1] + self.pooled) / self.scale
        return slopes, centre.targets - slopes @ centre.features

    def instances(self, folds: list[tuple[Ints, Ints]]) -> list[Instances]:
        """An instance for each fold and target. A fold's targets share one design."""
        parts = [self._fold(*fold) for fold in folds]
        if self.Y.shape[1] == 1:
            A, B, A_val, B_val = zip(*parts, strict=True)
            return [Instances.from_arrays(A, [b[:, 0] for b in B], A_val, [b[:, 0] for b in B_val])]
        return [
            Instances.from_targets(
                np.vstack([A, A_val]), np.vstack([B, B_val]), split=np.arange(len(A) + len(A_val)) >= len(A)
            )
            for A, B, A_val, B_val in parts
        ]

    def _fold(self, train: Ints, validation: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        A, B, centre = self._reduced(train)
        A_val, B_val, _ = self._reduced(validation, centre)
        # The plain mean over the reduced rows must be the weighted mean over the real ones.
        factor = np.sqrt(len(A_val) / self.weight[validation].sum())
        return A, B, A_val * factor, B_val * factor

    def _reduced(self, rows: Ints, centre: Centre | None = None) -> tuple[Floats, Floats, Centre]:
        X, Y, weight = self.X[rows], self.Y[rows], self.weight[rows]
        centre = centre or Centre.of(X, Y, weight, self.intercept)
        A, B = reduced(X, Y, weight, centre)
        A = A / self.scale
        return A, B - (A @ self.pooled)[:, None], centre
