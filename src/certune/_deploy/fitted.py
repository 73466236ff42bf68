"""Every instance's own model, fitted with a result's hyperparameters."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from certune import _options
from certune._arrays import Floats
from certune._data.instances import Instances
from certune._data.labelled import column_names
from certune._data.matching import Ids, places_among
from certune._data.new_rows import NewRows, RowsToPredict
from certune._data.source import Ranges
from certune._deploy import intervals, observations
from certune._deploy.monitor import Monitoring, Watch, watched
from certune._deploy.overview import spreads
from certune._deploy.predicting import Wanted, as_classes, beside
from certune._errors import InputError
from certune._io import Table, frame_table
from certune._models.rows import InstanceModels
from certune._store import saved_models, storage
from certune._store.settings import DataSettings
from certune._store.view import View
from certune._threads import in_parallel, interruptible
from certune._wording import counted

if TYPE_CHECKING:
    from certune._run.result import Result


class Fitted:
    """What `Result.fit` returns. docs/deploy.md describes it."""

    def __init__(
        self,
        result: "Result",
        models: InstanceModels,
        columns: list[str],
        data: DataSettings,
        ranges: Ranges,
        latest: str | None,
    ) -> None:
        """`data` describes the rows that were fitted, and `latest` names their last period.

        For arrays, `columns` are the order of a matrix's.
        """
        self.result = result
        """What was tuned, with its certificate."""
        self._request = replace(result._row_solution().preprocessing.request(), ranges=ranges)
        self._models, self._columns, self._data, self._latest = models, columns, data, latest
        self._watch: Watch | None = None

    def __repr__(self) -> str:
        return f"<Fitted: a {self.result._record.model} model for each of {counted(len(self._models.ids), 'instance')}>"

    def predict(self, frame: Any) -> NDArray[Any]:
        """A prediction for each row, in order: a number, the SVM's class, or the positive class's probability.

        `frame` is a table with the id and feature columns. For instances made from arrays, give one matrix
        for each instance, or one for all. A row with a missing feature, or whose instance was not fitted,
        gets NaN (None for a class in text) and a warning, unless the model is `Hierarchical`.
        """
        scores, classes = self._scores(self._wanted(frame)), self._request.classes
        means = self._models.means(scores)
        return means if means is not None else as_classes(scores, classes) if classes else scores

    def decision_function(self, frame: Any) -> Floats:
        """As `predict`, but a classifier gives its score, which is above zero for the positive class."""
        return self._scores(self._wanted(frame))

    def predict_interval(self, frame: Any, level: float = 0.9) -> Floats:
        """Each row's lower and upper limit, as (rows, 2). A warning says where they are only approximate."""
        limits = self._limits(wanted := self._wanted(frame), level)
        for note in intervals.labels(self.result._record.intervals, level, int((wanted.instance < 0).sum())):
            warnings.warn(note, stacklevel=2)
        return limits

    def coefficients(self, errors: bool = False, *, like: Any = None) -> Any:
        """A row for each instance: its id, its coefficients in the data's own units, and "(intercept)".

        Args:
            errors: Add each coefficient's approximate standard error.
            like: A data frame with the id columns. The answer is then of its kind, with its instances and its
                types of id. Otherwise it is a Polars frame, with ids as text.
        """
        names, values = self._models.coefficients()
        columns = list(zip(names, values.T, strict=True))
        if _options.flag("errors", errors):
            if (found := self._models.errors()) is None:
                raise InputError(
                    "Standard errors are for Hierarchical, and for Ridge with at most 128 features whose instances "
                    "have rows of their own."
                )
            columns += zip((f"{name} (approximate error)" for name in names), found.T, strict=True)
        table = beside(self._models.ids, columns)
        return table if like is None else self._like(table, like)

    def effects(self) -> pl.DataFrame:
        """Each feature's mean coefficient over the instances, and its approximate standard deviation across them."""
        names, values, _, spread = spreads(self._models)
        traits = self._models.trait_effects()
        return pl.DataFrame(
            {
                "feature": [*names, *traits],
                "mean": np.append(values.mean(axis=0), list(traits.values())),
                "spread": np.pad(spread, (0, len(traits))),
            }
        )

    def score(self, rows: Any) -> View:
        """The `loss`, `clipped_loss` and the 90% intervals' `coverage` on later rows, averaged by instance."""
        return View(observations.scored(self.result._record, self._later(rows, split=False)))

    def update(self, rows: Any) -> Self:
        """Take in new rows, of known instances or new ones, without the old rows. Nothing is tuned again."""
        new = self._later(rows, split=False)
        with interruptible():
            self._models = self._models.updated(new.data, new.instance)
        self._latest = observations.last_period(self.result._record, new.source, new.data) or self._latest
        return self

    def monitor(
        self, rows: Any, by: str | None = None, *, delta: float | None = None, restart: bool = False
    ) -> Monitoring:
        """Watch whole later periods for losses that have left the certified bound. It goes on from the last call.

        Args:
            by: The column of periods. By default, the result's order.
            delta: The chance of ever raising a false alarm. By default, the certificate's.
            restart: Forget the periods that were watched before.
        """
        record = self.result._record
        watch = Watch.start(record, by, delta, None if _options.flag("restart", restart) else self._watch)
        self._watch = watched(record, self._later(rows, split=True), watch)
        return Monitoring(self._watch)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the models beside their result, in the folder `path`. `certune.load` opens them."""
        storage.require_writable(path, _options.flag("overwrite", overwrite))
        header = saved_models.Header(
            ids=self._models.ids.to_dict(as_series=False),
            columns=self._columns,
            data=self._data,
            latest=self._latest,
            ranges={name: tuple(map(float, each)) for name, each in self._request.ranges.items()},
        )
        # The record comes last: until it changes, an earlier one still finds its own models.
        saved_models.write(path, self.result._record, header, self._models.arrays())
        self.result.save(path, overwrite=True)
        if self._watch:
            self._watch.write(storage.beside(path, "monitor.json"))

    def _wanted(self, frame: Any) -> Wanted:
        if isinstance(frame, Instances):
            raise InputError("predict takes the table or the arrays of rows to predict, not Instances.")
        ids, is_table = self._models.ids, self._data.kind == "table"
        one_design = not is_table and ids.columns[0] not in (column_names(frame) or ())
        if not (one_design or isinstance(frame, np.ndarray | list | tuple) or sparse.issparse(frame)):
            rows, unseen = self._rows(frame_table(frame)), self._models.predicts_unseen
            rows.count(new := rows.read(rows.table))
            wanted = Wanted.of_table(new, unseen, rows.notes(unseen))
        elif is_table:
            raise InputError(
                "These models were fitted on a table, so predict needs a table with the same columns."
            )
        else:
            wanted = Wanted.of_arrays(frame, self._request, self._columns, len(ids))
        for note in wanted.notes:
            warnings.warn(note, stacklevel=3)
        return wanted

    def _rows(self, table: Table) -> RowsToPredict:
        return RowsToPredict(table, self._request, self._models.ids, self._data)

    def _scores(self, wanted: Wanted) -> Floats:
        return wanted.laid_out(self._models.scores(wanted.features, wanted.rows, wanted.instance))

    def _limits(self, wanted: Wanted, level: float) -> Floats:
        level = _options.share("level", level)
        if (predictive := self._models.predictive(wanted.features, wanted.rows, wanted.instance)) is None:
            raise InputError(
                "Classes have no prediction intervals. Hierarchical's binomial family gives probabilities."
            )
        limits = intervals.limits_by_instance(
            predictive, self.result._record.intervals, level, wanted.instance < 0
        )
        return np.stack([wanted.laid_out(each) for each in limits.T], axis=-1)

    def _prediction_tables(
        self, table: Table, level: float | None, carry: bool, threads: int, note: Callable[[str], None]
    ) -> Iterator[pl.DataFrame]:
        """For a few rows at a time: each one's id or all its columns, and what is predicted for it."""
        rows, unseen = self._rows(table), self._models.predicts_unseen

        def predicted(run: Table) -> tuple[NewRows, pl.DataFrame]:
            new = rows.read(run)
            columns = self._columns_for(Wanted.of_table(new, unseen, []), level)
            first = run.as_stored() if carry else new.stretches.ids[new.stretches.of_rows()]
            return new, beside(first, columns)

        # The first run goes alone, for it may work out what the others share.
        ends = [0, *range(1, len(rows.runs), threads), len(rows.runs)]
        for start, stop in pairwise(ends):
            done = in_parallel(predicted, rows.runs[start:stop], threads)
            for new, _ in done:
                rows.count(new)
            if stop == len(rows.runs):
                notes = rows.notes(unseen)
                if level is not None:
                    notes += intervals.labels(
                        self.result._record.intervals, level, rows.unknown_rows * unseen
                    )
                for text in notes:
                    note(text)
            while done:
                yield done.pop(0)[1]

    def _columns_for(self, wanted: Wanted, level: float | None) -> list[tuple[str, Any]]:
        """The predictions, and their limits or a classifier's score."""
        scores = self._scores(wanted)
        columns: list[tuple[str, Any]] = [("prediction", scores)]
        if (means := self._models.means(scores)) is not None:
            columns = [("prediction", means)]
        elif classes := self._request.classes:
            labels = {False: classes.negative, True: classes.positive}
            is_positive = pl.Series(scores, nan_to_null=True) > 0
            columns = [
                ("prediction", is_positive.replace_strict(labels, return_dtype=pl.String)),
                ("score", scores),
            ]
        if level is not None:
            columns += zip(("lower", "upper"), self._limits(wanted, level).T, strict=True)
        return columns

    def _later(self, rows: Any, *, split: bool) -> observations.Observations:
        return observations.read(
            self.result, self.result._described(rows, split=split), self._models, self._data, self._latest
        )

    def _like(self, table: pl.DataFrame, like: Any) -> Any:
        import narwhals as nw

        if not nw.dependencies.is_into_dataframe(like):
            raise InputError(f"like must be a pandas, Polars or Arrow table, not {type(like).__name__}.")
        own, ids, frame = frame_table(like), self._models.ids, nw.from_native(like, eager_only=True)
        names = [own.resolve(name) for name in ids.columns]
        theirs = Ids(own.load(ids=ids.columns), [own.zones.get(name) for name in names])
        first = places_among(theirs, Ids(ids, self._data.id_zones()))
        kept = frame[:, [at for at, each in enumerate(frame.columns) if str(each).strip() in names]]
        values = table.filter(first >= 0).get_columns()[ids.width :]
        kept = nw.maybe_reset_index(kept[first[first >= 0]])
        added = nw.from_dict({each.name: each.to_numpy() for each in values}, backend=frame.implementation)
        return nw.concat([kept, added], how="horizontal").to_native()
