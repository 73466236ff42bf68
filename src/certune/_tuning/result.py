"""What `tune` returns, and all that can be done with it later."""

import copy
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from certune import _options
from certune._certify.statements import not_made
from certune._data.instance_set import InstanceSet
from certune._data.instances import Instances, read_options
from certune._data.preprocessing import Preprocessing
from certune._data.reading import RowReader
from certune._data.table_source import Roles
from certune._errors import InputError, listed
from certune._linear.catalogue import rebuilt
from certune._linear.model import Model
from certune._record.view import Record
from certune._search.objective import fit_instances
from certune._search.runners import runner_for
from certune._search.task import Task
from certune._threads import interruptible, thread_count
from certune._tuning import ledger, progress, storage
from certune._tuning.alike import require_same_roles, require_same_split
from certune._tuning.assessment import Assessment, data_warnings
from certune._tuning.fitted import Fitted
from certune._tuning.partition import HELD_OUT_SAMPLE
from certune._wording import counted

_SPLITTING = ("unit", "validation", "folds", "split", "order")


class Result:
    """Tuned hyperparameters with their certificate. Its attributes mirror `to_dict()`: see docs/results.md."""

    def __init__(self, record: dict[str, Any], losses: pl.DataFrame, model: Model | None) -> None:
        self._record, self._losses, self._model = record, losses, model

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._record:
            raise AttributeError(f"A result has no attribute {name!r}.")
        return Record(self._record)[name]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._record})

    def __repr__(self) -> str:
        return f"<Result: {self._record['model']}, alpha={self.alpha}>"

    def __str__(self) -> str:
        from certune._report.terminal import as_text

        return as_text(self._record)

    def _repr_html_(self) -> str:
        from certune._report.html import notebook_view

        return notebook_view(self._record, self._losses)

    @property
    def alpha(self) -> dict[str, float]:
        """Every hyperparameter by name, in the model's order, the fixed ones included."""
        return dict(self._record["alpha"])

    @property
    def losses(self) -> pl.DataFrame:
        """A row for each instance: its id, its role, its size, and its loss under each method."""
        return self._losses.clone()

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._record)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write result.json and losses.parquet in the folder `path`. An earlier result stays whole if this fails."""
        storage.write(path, self._record, self._losses, _options.flag("overwrite", overwrite))

    def fit(self, new_data: Any, *, training_only: bool = False, threads: int | None = None) -> Fitted:
        """Fit every instance's model with the saved alpha and preprocessing.

        `new_data` is `Instances`, or a table with the columns that were used for tuning. All its rows are
        fitted, unless `training_only` leaves out those that validate.
        """
        task, instances = self._task(), self._described(new_data, split=training_only)
        data = instances._source.load(task.preprocessing.request())
        data = data.take((data.sizes()[0] if training_only else data.counts) > 0)
        if not len(data):
            raise InputError("The data has no rows to fit.")
        with interruptible():
            fitted = fit_instances(
                task, data, task.vector(self.alpha), thread_count(threads), training_only=training_only
            )
        notes = data_warnings(task, _spaced(data), "training")
        if data.dropped_rows:
            lost = counted(data.dropped_rows, "training row")
            notes.append(f"{lost} dropped for a value missing in {listed(data.dropped)}.")
        for note in notes:
            progress.warn(note)
        settings = msgspec.to_builtins(instances._source.settings())
        reading = read_options(lasting_options(settings)) if settings["kind"] == "table" else None
        return Fitted(task, data, fitted, instances.columns, reading)

    def estimator(self) -> Any:
        """An unfitted scikit-learn estimator for one instance, with the tuned alpha and the preprocessing."""
        from certune.estimators._tuned import estimator_for

        return estimator_for(self._task(), self.alpha)

    def certify(
        self, fresh_data: Any, *, delta: float | None = None, threads: int | None = None, client: Any = None
    ) -> "Result":
        """This result with its held-out losses and statements made anew, on draws that it has never seen.

        Nothing is learned again. `fresh_data` is `Instances`, or a table with the columns used for tuning.
        """
        record, task = self.to_dict(), self._task()
        delta = record["certificate"]["risk"]["delta"] if delta is None else _options.share("delta", delta)
        fresh, threads = self._described(fresh_data, split=True), thread_count(threads)
        with interruptible():
            everything = RowReader(fresh._source, task.preprocessing.request()).read(
                runner_for(client, threads)
            )
        settings = msgspec.to_builtins(fresh._source.settings())
        data, before = everything.require_usable(), record["settings"]["data"]
        require_same_split(before, settings, record["certificate"]["population"], data.split.rule)
        numbered = not (settings.get("has_ids", True) and before.get("has_ids", True))
        copies = ledger.require_fresh(self._losses, record["losses"], data, numbered)

        def missing_baseline() -> dict[str, Any]:
            raise InputError(
                "This result was stopped before its baselines were fitted. Finish the run first."
            )

        assessment = Assessment(
            task, task.vector(self.alpha), record["certificate"]["clip"], record["baselines"], data
        )
        with interruptible():
            assessment.run(threads, missing_baseline)
            unlike = data_warnings(task, _spaced(data), "held-out")
        skipped = everything.take(~everything.usable())
        statements = assessment.statements(delta, settings.get("independent", True))
        statements["regret"] = not_made(
            "No global search was run on these draws.", delta, statements["risk"]["draws"]
        )
        record["certificate"] |= statements
        record["instances"] |= {"held_out": len(data), "skipped": len(skipped)}
        record |= {
            "held_out": assessment.losses(),
            "warnings": [*copies, *assessment.warnings(), *unlike],
            "dropped": dropped(everything),
        }
        record["recertified"] = [
            *record.get("recertified", ()),
            {"data": settings, "fingerprint": everything.fingerprint()},
        ]
        earlier = self._losses.filter(pl.col("role") != "skipped").with_columns(
            pl.col("role").replace("held_out", "spent")
        )
        new = [
            ledger.entries(data, "held_out", assessment.scores, record["losses"]),
            ledger.entries(skipped, "skipped", {}, record["losses"]),
        ]
        table = pl.concat([earlier, *new], how="diagonal")
        record["losses"]["digest"] = ledger.digest(table, record)
        return Result(record, table, self._model)

    def _task(self) -> Task:
        if self._model is None:
            raise InputError(
                f"This result is of the model {self._record['model']!r}, which is not built in. "
                "Give it when loading: certune.load(path, model=...)."
            )
        return Task(self._model, Preprocessing.from_dict(self._record["preprocessing"]))

    def _table_options(self, *, split: bool) -> dict[str, Any]:
        """The arguments that describe a new table as the tuning data was described."""
        settings = self._record["settings"]["data"]
        if settings["kind"] != "table":
            raise InputError(
                "This result was tuned on arrays, so give it Instances that are made from arrays."
            )
        roles = {
            name: value for name, value in settings["roles"].items() if name in Roles.__dataclass_fields__
        }
        return {**roles, **({} if split else dict.fromkeys(_SPLITTING)), **lasting_options(settings)}

    def _described(self, data: Any, *, split: bool) -> Instances:
        if not isinstance(data, Instances):
            return Instances.from_frame(data, **self._table_options(split=split))
        classes = self._task().preprocessing.classes
        require_same_roles(
            self._record["settings"]["data"], msgspec.to_builtins(data._source.settings()), classes
        )
        return data


def load(path: str | Path, *, model: Model | None = None) -> Result:
    """Open a saved result. Nothing that it names is imported or run, so a model of your own comes as `model`."""
    record = storage.read_record(path)
    table = storage.read_table(path, record)
    try:
        arguments = record["settings"]["model"]
        result = Result(record, table, model if arguments is None else rebuilt(record["model"], arguments))
        if arguments is not None:
            _check_consistent(result)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise storage.damaged(storage.files(path)[0], f"its parts do not fit together ({error})") from None
    return result


def _check_consistent(result: Result) -> None:
    task, record = result._task(), result._record
    preprocessing, baselines = task.preprocessing, record["baselines"]
    task.vector(result.alpha)
    for value in (baselines["shared"], *baselines["per_instance"], record["certificate"]["clip"]):
        _options.positive_number("a baseline's value or H", value)
    vectors = [preprocessing.shift, preprocessing.scale, preprocessing.centre]
    vectors += [np.array(baselines["pooled"]["coefficients"], dtype=float)[1:]] if baselines["pooled"] else []
    if any(vector is not None and vector.shape != (preprocessing.width,) for vector in vectors):
        raise ValueError(f"a vector is not of the length {preprocessing.width}")
    data = record["settings"]["data"]
    require_same_roles(data, data, preprocessing.classes)
    if data["kind"] == "table":
        result._table_options(split=True)
    if baselines["pooled"]:
        for key in (
            "instances",
            "columns",
            *(("offset_penalty",) if task.model.classifier and task.model.intercept else ()),
        ):
            _options.positive_number(f"the pooled model's {key}", baselines["pooled"][key])


def lasting_options(settings: dict[str, Any]) -> dict[str, Any]:
    """The reading options that belong to the data, and not to one file of it."""
    return {name: value for name, value in settings["reading"].items() if name in ("na_values", "date_order")}


def _spaced(data: InstanceSet) -> InstanceSet:
    """A sample from all through the data, whose first instances may be unlike the rest."""
    return data.take(slice(None, None, -(-len(data) // HELD_OUT_SAMPLE)))


def dropped(data: InstanceSet) -> dict[str, Any]:
    return {"rows": data.dropped_rows, "columns": dict(data.dropped)}
