"""Rows to predict, from a table or from matrices, and the forms in which predictions go back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from certune import _options, _progress
from certune import _sparse as sparse
from certune._arrays import Floats, Ints
from certune._data.array_source import listed_entries, real_numbers, stacked
from certune._data.classes import Classes
from certune._data.dataset import Features
from certune._data.instances import Instances
from certune._data.labelled import column_names, common_names
from certune._data.labels import as_number
from certune._data.matching import Ids
from certune._data.new_rows import NewRows, RowsToPredict
from certune._data.ranges import TO_PREDICT, unlike
from certune._data.records import as_frame, as_records, plain_rows
from certune._data.source import Range, Request
from certune._deploy import intervals
from certune._deploy.models import InstanceModels
from certune._errors import InputError
from certune._io import ReadOptions, Table, frame_table
from certune._notices import Notice, advice
from certune._store.record import Intervals
from certune._store.saved_models import FittedRows
from certune._threads import in_parallel, thread_count
from certune._wording import counted


@dataclass(frozen=True)
class Wanted:
    """Those of the given rows that can be predicted."""

    features: Features
    rows: Ints
    instance: Ints
    laid_out: Callable[[Floats], Floats]
    """From a value for each of `rows` to the shape that the caller expects, with NaN for the others."""
    notices: list[Notice]

    @classmethod
    def of_table(cls, new: NewRows, predicts_unseen: bool, notices: list[Notice]) -> "Wanted":
        rows = np.flatnonzero(predicts_unseen | (new.complete & (new.instance >= 0)))

        def laid_out(values: Floats) -> Floats:
            every = np.full(len(new.instance), np.nan)
            every[rows] = values
            return every

        return cls(new.features, rows, new.instance[rows], laid_out, notices)

    @classmethod
    def of_arrays(cls, matrices: Any, request: Request, columns: list[str], count: int) -> "Wanted":
        """Shaped like the targets: (instances, rows), (rows, instances) for one design, or else end to end."""
        shared = len(getattr(matrices, "shape", ())) == 2
        entries = [matrices] if shared else matrices
        numbers, counts = stacked("The features", entries, 2)
        if numbers.shape[1] != len(columns) or not (shared or len(counts) == count):
            raise InputError(
                f"predict needs a matrix of {len(columns):,} columns for each of {count:,} instances, "
                f"not {len(counts):,} with {numbers.shape[1]:,}."
            )
        common_names("The features", listed_entries(entries), columns)
        numbers = real_numbers("The features", numbers)[:, [columns.index(name) for name in request.features]]
        features, every = Features(tuple(request.features), numbers), np.arange(numbers.shape[0])

        def laid_out(values: Floats) -> Floats:
            if shared:
                return values.reshape(count, -1).T
            return (
                values.reshape(count, -1)
                if isinstance(matrices, np.ndarray) and matrices.ndim == 3
                else values
            )

        return cls(
            features,
            np.tile(every, count if shared else 1),
            np.repeat(np.arange(count), np.repeat(counts, count) if shared else counts),
            laid_out,
            unlike(request.ranges, {}, features, every, TO_PREDICT),
        )


@dataclass(frozen=True)
class Predictor:
    models: InstanceModels
    fitted: FittedRows
    calibration: Intervals | None
    order: str | None
    known: Ids

    @cached_property
    def _request(self) -> Request:
        ranges = {name: Range(*each) for name, each in self.fitted.ranges.items()}
        return replace(self.models.learned.design.request(), ranges=ranges, period=self.order)

    def _rows(self, table: Table, rest: Iterable[Table] = ()) -> RowsToPredict:
        return RowsToPredict(table, self._request, self.known, self.fitted.data, rest)

    def wanted(self, frame: Any) -> Wanted:
        if isinstance(frame, Instances):
            raise InputError("predict takes the table or the arrays of rows to predict, not Instances.")
        ids, is_table = self.models.ids, self.fitted.data.kind == "table"
        if is_table and (wanted := self._plain(frame)):
            return wanted
        frame = as_frame(frame)
        one_design = not is_table and ids.columns[0] not in (column_names(frame) or ())
        if not (one_design or isinstance(frame, np.ndarray | list | tuple) or sparse.issparse(frame)):
            rows, unseen = self._rows(frame_table(frame)), self.models.learned.predicts_unseen
            rows.count(new := rows.read(rows.table))
            return Wanted.of_table(new, unseen, rows.notices(unseen))
        if is_table:
            raise InputError(
                "These models were fitted on a table, so predict needs a table with the same columns."
            )
        return Wanted.of_arrays(frame, self._request, self.fitted.columns, len(ids))

    def _plain(self, frame: Any) -> Wanted | None:
        if (records := as_records(frame)) is None:
            return None
        request = self._request
        if self.order and not any(
            str(name).strip().lower() == self.order.lower() for each in records for name in each
        ):
            request = self._timeless
        found = plain_rows(records, request, self.known, self._earlier)
        if found is None or not (self.models.learned.predicts_unseen or found[1].min() >= 0):
            return None
        return Wanted(found[0], np.arange(len(records)), found[1], np.asarray, found[2])

    @cached_property
    def _earlier(self) -> ReadOptions:
        return ReadOptions(**self.fitted.data.lasting_options)

    @cached_property
    def _timeless(self) -> Request:
        return replace(self._request, period=None)

    def scores(self, wanted: Wanted) -> Floats:
        scores = self.models.scores(wanted.features, wanted.rows, wanted.instance)
        if count := int(np.count_nonzero(scores != scores)):
            _progress.warn(
                f"No prediction for {counted(count, 'row')} in which a term of the formula has no value."
            )
        return wanted.laid_out(scores)

    def limits(self, wanted: Wanted, level: float) -> Floats:
        level = _options.share("level", level)
        if (predictive := self.models.predictive(wanted.features, wanted.rows, wanted.instance)) is None:
            raise InputError(
                "Classes have no prediction intervals. Hierarchical's binomial family gives probabilities."
            )
        limits = intervals.limits(predictive, self.calibration, level)
        return np.stack([wanted.laid_out(each) for each in limits.T], axis=-1)

    def numbers(self, table: Table) -> set[str]:
        """The columns in which `tables` lets nothing pass but numbers and the usual marks of a gap."""
        request, has_codes = self._request, table.options.na_values or self._earlier.na_values
        return set() if has_codes else set(request.features).difference(request.text or ())

    def tables(
        self, table: Table, rest: Iterable[Table], level: float | None, carry: bool, threads: int | None
    ) -> Iterator[pl.DataFrame]:
        """For a few rows at a time: each one's id or all its columns, and what is predicted for it."""
        rows, unseen = self._rows(table, rest), self.models.learned.predicts_unseen

        def predicted(run: Table) -> tuple[NewRows, pl.DataFrame]:
            new = rows.read(run := run.holding(run.columns) if carry and run.is_lazy else run)
            columns = self._columns(Wanted.of_table(new, unseen, []), level)
            first = run.as_stored() if carry else new.stretches.ids[new.stretches.of_rows()]
            return new, beside(first, columns)

        # The first run goes alone, for it may work out what the others share.
        threads = thread_count(1 if threads is None and not rows.has_several else threads)
        done = [predicted(next(rows.runs))]
        while done:
            for new, _ in done:
                rows.count(new)
            if not (runs := list(islice(rows.runs, threads))):
                labels = (
                    []
                    if level is None
                    else intervals.labels(self.calibration, level, rows.unknown_rows * unseen)
                )
                for notice in (*rows.notices(unseen), *map(advice, labels)):
                    _progress.warn(notice)
            while done:
                yield done.pop(0)[1]
            done = in_parallel(predicted, runs, threads) if runs else []

    def _columns(self, wanted: Wanted, level: float | None) -> list[tuple[str, Any]]:
        """The predictions, and their limits or a classifier's score."""
        scores, learned = self.scores(wanted), self.models.learned
        columns: list[tuple[str, Any]] = [("prediction", learned.family.mean(scores))]
        if learned.family.gives_classes and (classes := learned.design.classes):
            labels = {False: classes.negative, True: classes.positive}
            is_positive = pl.Series(scores, nan_to_null=True) > 0
            columns = [
                ("prediction", is_positive.replace_strict(labels, return_dtype=pl.String)),
                ("score", scores),
            ]
        if level is not None:
            columns += zip(("lower", "upper"), self.limits(wanted, level).T, strict=True)
        return columns


def as_classes(scores: Floats, classes: Classes) -> NDArray[Any]:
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


def beside(first: pl.DataFrame, columns: Iterable[tuple[str, Any]]) -> pl.DataFrame:
    """A table and then more columns, whose names give way to any that are taken. NaN becomes null."""
    table = first.to_dict()
    for name, values in columns:
        while name in table:
            name += "_"
        table[name] = pl.Series(values, nan_to_null=True)
    return pl.DataFrame(table)
