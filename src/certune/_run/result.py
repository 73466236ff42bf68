"""What `tune` returns, and all that can be done with it later."""

import copy
from pathlib import Path
from typing import Any

import polars as pl

from certune import _options, _progress
from certune._certify.partition import HELD_OUT_SAMPLE
from certune._data.instance_set import InstanceSet
from certune._data.instances import Instances
from certune._data.ranges import ranges_of
from certune._data.reading import RowReader
from certune._data.table_source import Roles
from certune._deploy.fitted import Fitted
from certune._deploy.observations import last_period
from certune._errors import InputError, listed
from certune._models.learner import Solution, Tunable
from certune._models.rows import RowSolution
from certune._run.estimator import estimator_for
from certune._run.recertify import recertified
from certune._search.runners import runner_for
from certune._store import storage
from certune._store.settings import Keywords
from certune._store.view import View
from certune._threads import interruptible, thread_count
from certune._wording import counted

_SPLITTING = ("unit", "validation", "folds", "split", "order")


class Result:
    """Tuned hyperparameters with their certificate. Its attributes mirror `to_dict()`: see docs/results.md."""

    def __init__(self, stored: storage.Stored, source: Solution | Tunable | None) -> None:
        """`source` is the solution, or a user's model from which it is made when first needed."""
        self._stored, self._record, self._source = stored, stored.record, source

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._stored.fields:
            raise AttributeError(f"A result has no attribute {name!r}.")
        return View(self._stored.fields)[name]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._stored.fields})

    def __repr__(self) -> str:
        return f"<Result: {self._record.model}, alpha={self.alpha}>"

    def __str__(self) -> str:
        from certune._report.terminal import as_text

        return as_text(self._record)

    def _repr_html_(self) -> str:
        from certune._report.html import notebook_view

        return notebook_view(self._record, self._stored.losses)

    @property
    def alpha(self) -> dict[str, Any]:
        """Every hyperparameter by name, in the model's order, the fixed ones included."""
        return copy.deepcopy(self._record.alpha)

    @property
    def losses(self) -> pl.DataFrame:
        """A row for each instance: its id, its role, its size, and its loss under each method."""
        return self._stored.losses.whole()

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._stored.fields)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write result.json and losses.parquet in the folder `path`. An earlier result stays whole if this fails."""
        storage.write(path, self._stored, _options.flag("overwrite", overwrite))

    def fit(self, new_data: Any, *, training_only: bool = False, threads: int | None = None) -> Fitted:
        """Fit every instance's model with the saved alpha and preprocessing.

        `new_data` is `Instances`, or a table with the columns that were used for tuning. All its rows are
        fitted, unless `training_only` leaves out those that validate.
        """
        solution, instances = self._row_solution(), self._described(new_data, split=training_only)
        reader, data = self._read(instances, "training", threads, training_only=training_only)
        with interruptible():
            models = solution.fit(data, thread_count(threads), training_only=training_only)
        # The first release saved no ranges, and then the rows that were fitted stand in for the pilot.
        ranges = reader.request.ranges or ranges_of(data.spaced(HELD_OUT_SAMPLE).gather())
        latest = None if training_only else last_period(self._record, reader.source, data)
        return Fitted(self, models, instances.columns, reader.settings, ranges, latest)

    def estimator(self) -> Any:
        """An unfitted scikit-learn estimator for one instance, with the tuned alpha and the preprocessing."""
        return estimator_for(self._record)

    def certify(
        self, fresh_data: Any, *, delta: float | None = None, threads: int | None = None, client: Any = None
    ) -> "Result":
        """This result with its held-out losses and statements made anew, on draws that it has never seen.

        Nothing is learned again. `fresh_data` is `Instances`, or a table with the columns used for tuning.
        """
        record, solution = self._record, self._solution()
        delta = record.certificate.risk.delta if delta is None else _options.share("delta", delta)
        fresh = self._described(fresh_data, split=True) if isinstance(solution, RowSolution) else fresh_data
        return Result(
            recertified(self._stored, solution, fresh, delta, thread_count(threads), client), solution
        )

    def _read(
        self, instances: Instances, whose: str, threads: int | None = None, *, training_only: bool = False
    ) -> tuple[RowReader, InstanceSet]:
        """The instances that have rows, with warnings where those are unlike the tuning data."""
        solution = self._row_solution()
        reader = solution.reader(instances, self._record.settings.data)
        with interruptible():
            data = reader.read(runner_for(None, thread_count(threads)))
        data = data.take((data.sizes()[0] if training_only else data.counts) > 0)
        if not len(data):
            raise InputError(
                "The data has no rows to fit." if whose == "training" else "The data has no complete row."
            )
        notes = [*data.warnings, *solution.warnings(data.spaced(HELD_OUT_SAMPLE), whose)]
        if data.dropped_rows:
            notes.append(
                f"{counted(data.dropped_rows, f'{whose} row')} dropped for a value missing in {listed(data.dropped)}."
            )
        for note in notes:
            _progress.warn(note)
        return reader, data

    def _solution(self) -> Solution:
        if self._source is None:
            raise InputError(
                f"This result is of the model {self._record.model!r}, which is not built in. "
                "Give it when loading: certune.load(path, model=...)."
            )
        if isinstance(self._source, Tunable):
            self._source = self._source._saved_solution(self._record)
        return self._source

    def _row_solution(self) -> RowSolution:
        if not isinstance(solution := self._solution(), RowSolution):
            raise InputError(
                f"{self._record.model} has no model to fit to rows. Its tuned values are in `alpha`."
            )
        return solution

    def _table_options(self, *, split: bool) -> Keywords:
        """The arguments that describe a new table as the tuning data was described."""
        settings = self._record.settings.data
        if settings.kind == "objects":
            raise InputError(
                f"This result is of a {self._record.model}, which reads no table. Certify it again with "
                "certune.load(path, model=...).certify(instances), or a program's with `certune configure --certify`."
            )
        if settings.kind != "table":
            raise InputError(
                "This result was tuned on arrays, so give it Instances that are made from arrays."
            )
        roles = {name: value for name, value in settings.roles.items() if name in Roles.__dataclass_fields__}
        unused = () if split else set(_SPLITTING) - ({"order"} if self._row_solution().uses_order else set())
        return {**roles, **dict.fromkeys(unused)}

    def _described(self, data: Any, *, split: bool) -> Instances:
        return (
            data
            if isinstance(data, Instances)
            else Instances.from_frame(data, **self._table_options(split=split))
        )
