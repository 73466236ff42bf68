"""Every instance's own model, fitted with a result's hyperparameters."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from certune._arrays import Floats
from certune._data.array_source import listed_entries, real_numbers, stacked
from certune._data.dataset import Features
from certune._data.instances import Instances
from certune._data.labelled import column_names, common_names
from certune._data.labels import as_number
from certune._data.new_rows import TO_PREDICT, NewRows
from certune._data.source import Ranges
from certune._data.usual import unlike
from certune._errors import InputError
from certune._io import Table, frame_table
from certune._linear.fits import InstanceModels, RowSolution
from certune._record.settings import DataSettings
from certune._wording import counted


class Fitted:
    """What `Result.fit` returns."""

    def __init__(
        self,
        solution: RowSolution,
        models: InstanceModels,
        columns: list[str],
        data: DataSettings,
        ranges: Ranges,
    ) -> None:
        """`data` describes the rows that were fitted. For arrays, `columns` are the order of a matrix's."""
        self._name, self._preprocessing = solution.problem.name, solution.preprocessing
        self._request = replace(solution.preprocessing.request(), ranges=ranges)
        self._models, self._ids = models, models.ids
        self._columns, self._data = columns, data

    def __repr__(self) -> str:
        return f"<Fitted: a {self._name} model for each of {counted(len(self._ids), 'instance')}>"

    def coefficients(self) -> pl.DataFrame:
        """A row for each instance: its id, its coefficients in the data's own units, and "(intercept)"."""
        names, values = self._models.coefficients()
        return _beside(self._ids, zip(names, map(pl.Series, values.T), strict=True))

    def predict(self, frame: Any) -> NDArray[Any]:
        """A prediction for each row, in order: a number, the SVM's class, or the positive class's probability.

        `frame` is a table with the id and feature columns. For instances made from arrays, give one matrix
        for each instance, or one for all. A row with a missing feature, or whose instance was not fitted,
        gets NaN (None for a class in text) and a warning, unless the model is `Hierarchical`.
        """
        return self._as_predictions(self._scores_of(frame))

    def decision_function(self, frame: Any) -> Floats:
        """As `predict`, but a classifier gives its score, which is above zero for the positive class."""
        return self._scores_of(frame)

    def _scores_of(self, frame: Any) -> Floats:
        if isinstance(frame, Instances):
            raise InputError("predict takes the table or the arrays of rows to predict, not Instances.")
        one_design = self._data.kind != "table" and self._ids.columns[0] not in (column_names(frame) or ())
        if one_design or isinstance(frame, np.ndarray | list | tuple) or sparse.issparse(frame):
            scores, gaps = self._array_scores(frame)
        else:
            scores, gaps = self._table_scores(self._read(frame_table(frame)))
        for gap in gaps:
            warnings.warn(gap, stacklevel=3)
        return scores

    def _prediction_table(self, table: Table) -> tuple[pl.DataFrame, list[str]]:
        """Each row's id and prediction, and a classifier's score."""
        scores, gaps = self._table_scores(new := self._read(table))
        numbers = pl.Series(scores, nan_to_null=True)
        columns = [("prediction", numbers)]
        if (means := self._models.means(scores)) is not None:
            columns = [("prediction", pl.Series(means))]
        elif classes := self._preprocessing.classes:
            labels = (numbers > 0).replace_strict(
                {False: classes.negative, True: classes.positive}, return_dtype=pl.String
            )
            columns = [("prediction", labels), ("score", numbers)]
        return _beside(new.ids, columns), gaps

    def _read(self, table: Table) -> NewRows:
        return NewRows.read(table, self._request, self._ids, self._data)

    def _table_scores(self, new: NewRows) -> tuple[Floats, list[str]]:
        """The scores, and notes on the table and on why some are NaN."""
        features, instance = new.features, new.instance
        if self._models.predicts_unseen:
            return self._models.scores(features, np.arange(len(instance)), instance), new.notes
        rows = np.flatnonzero(new.complete & (instance >= 0))
        scores = np.full(len(instance), np.nan)
        scores[rows] = self._models.scores(features, rows, instance[rows])
        return scores, [*new.notes, *new.unpredicted()]

    def _array_scores(self, matrices: Any) -> tuple[Floats, list[str]]:
        """Shaped like the targets: (instances, rows), (rows, instances) for one design, or else end to end."""
        sources, count = self._preprocessing.sources, len(self._ids)
        shared = len(getattr(matrices, "shape", ())) == 2
        entries = [matrices] if shared else matrices
        numbers, counts = stacked("The features", entries, 2)
        if self._data.kind == "table":
            raise InputError(
                "These models were fitted on a table, so predict needs a table with the same columns."
            )
        if numbers.shape[1] != len(self._columns) or not (shared or len(counts) == count):
            raise InputError(
                f"predict needs a matrix of {len(self._columns):,} columns for each of {count:,} instances, "
                f"not {len(counts):,} with {numbers.shape[1]:,}."
            )
        common_names("The features", listed_entries(entries), self._columns)
        numbers = real_numbers("The features", numbers)[:, [self._columns.index(name) for name in sources]]
        sizes = np.repeat(counts, count) if shared else counts
        rows = np.tile(np.arange(numbers.shape[0]), count if shared else 1)
        features = Features(sources, numbers)
        scores = self._models.scores(features, rows, np.repeat(np.arange(count), sizes))
        if shared:
            scores = scores.reshape(count, -1).T
        elif isinstance(matrices, np.ndarray) and matrices.ndim == 3:
            scores = scores.reshape(count, -1)
        return scores, unlike(self._request.ranges, {}, features, np.arange(numbers.shape[0]), TO_PREDICT)

    def _as_predictions(self, scores: Floats) -> NDArray[Any]:
        if (means := self._models.means(scores)) is not None:
            return means
        if (classes := self._preprocessing.classes) is None:
            return scores
        labels: list[Any] = [classes.negative, classes.positive]
        numbers, absent = [as_number(label) for label in labels], None
        if None not in numbers:
            whole = all(label.lstrip("-").isdecimal() and len(label) < 16 for label in labels)
            labels, absent = list(map(int, labels)) if whole else numbers, np.nan
        elif sorted(label.lower() for label in labels) == ["false", "true"]:
            labels = [label.lower() == "true" for label in labels]
        # The labels keep their own type unless some row has no prediction.
        gaps = np.isnan(scores)
        return np.array([*labels, absent] if gaps.any() else labels)[np.where(gaps, 2, scores > 0)]


def _beside(ids: pl.DataFrame, columns: Iterable[tuple[str, pl.Series]]) -> pl.DataFrame:
    """The ids and then the columns, whose names give way to any that are taken."""
    table = ids.to_dict()
    for name, values in columns:
        while name in table:
            name += "_"
        table[name] = values
    return pl.DataFrame(table)
