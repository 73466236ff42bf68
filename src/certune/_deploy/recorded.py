"""A run's record, and what it learned: all of a result that fitted models need."""

import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from certune import _options, _progress
from certune._data.instances import Instances, table_instances
from certune._data.reading import RowReader
from certune._data.shards import Shards
from certune._data.table_source import Roles
from certune._errors import InputError, listed
from certune._models.catalogue import learner_class
from certune._models.learned import Learned
from certune._models.rows import RowLearned
from certune._search.runners import runner_for
from certune._store import storage
from certune._store.estimates import Estimates
from certune._store.record import Record
from certune._store.settings import Keywords
from certune._store.view import View, plain
from certune._threads import interruptible, thread_count
from certune._wording import counted

if TYPE_CHECKING:
    from certune._report.summary import Summary

_SPLITTING = ("unit", "validation", "folds", "split", "order")


class Recorded:
    """Its attributes mirror `to_dict()`."""

    def __init__(self, stored: storage.Stored, source: object) -> None:
        """`source` is a `Learned`, or a user's model from which one is made when first needed."""
        self.stored, self.record, self._source = stored, stored.record, source

    @cached_property
    def _view(self) -> View:
        return View(plain(self.record))

    def __getattr__(self, name: str) -> Any:
        if name not in Record.__struct_fields__:
            advice = " It holds no fitted models: fit gives them." * (
                name in ("predict", "update", "monitor")
            )
            raise AttributeError(f"A result has no attribute {name!r}.{advice}")
        return self._view[name]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *Record.__struct_fields__})

    def __repr__(self) -> str:
        return f"<Result: {self.record.model}, alpha={self.alpha}>"

    def __str__(self) -> str:
        from certune._report.terminal import as_text

        return as_text(self.record)

    def summary(self) -> "Summary":
        """The population effects with their errors, and the factors' variances, as lme4 gives them."""
        from certune._report.summary import Summary

        return Summary(self.estimated(), None)

    def estimated(self) -> Estimates:
        if self.record.estimates is None:
            raise InputError(
                "This has no summary. A hierarchical model has one once it is fitted, and so has a formula's."
            )
        return self.record.estimates

    def details(self) -> str:
        """The screen with every hyperparameter, loss and statement."""
        from certune._report.terminal import as_text

        return as_text(self.record, details=True)

    def _repr_html_(self) -> str:
        from certune._report.html import notebook_view

        return notebook_view(*self.stored)

    @property
    def alpha(self) -> dict[str, Any]:
        """Every hyperparameter by name, in the model's order, the fixed ones included."""
        return copy.deepcopy(self.record.alpha)

    @property
    def losses(self) -> pl.DataFrame:
        """A row for each instance: its id, its role, its size, and its loss under each method."""
        return self.stored.losses.whole()

    def to_dict(self) -> dict[str, Any]:
        return plain(self.record)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write result.json and losses.parquet in the folder `path`. An earlier result stays whole if this fails."""
        storage.write(path, self.stored, _options.flag("overwrite", overwrite))

    def restored(self) -> Learned:
        if self._source is None:
            raise InputError(
                f"This result is of the model {self.record.model!r}, which is not built in. "
                "Give it when loading: certune.load(path, model=...)."
            )
        if not isinstance(self._source, Learned):
            self._source = learner_class(self._source).restored(self._source, self.record)
        return self._source

    def of_rows(self) -> RowLearned:
        if not isinstance(learned := self.restored(), RowLearned):
            raise InputError(
                "A forecaster has no coefficients or scores. Fit it to series, and use forecast."
                if learned.uses_order
                else f"{self.record.model} has no model to fit to rows. Its tuned values are in `alpha`."
            )
        return learned

    def table_options(self, *, split: bool) -> Keywords:
        """The arguments that describe a new table as the tuning data was described."""
        settings = self.record.settings.data
        if settings.kind == "objects":
            raise InputError(
                f"This result is of a {self.record.model}, which reads no table. Certify it again with "
                "certune.load(path, model=...).certify(instances), or a program's with the command that tuned it."
            )
        if settings.kind != "table":
            raise InputError(
                "This result was tuned on arrays, so give it Instances that are made from arrays."
            )
        roles = {name: value for name, value in settings.roles.items() if name in Roles.__dataclass_fields__}
        unused = () if split else set(_SPLITTING) - ({"order"} if self.restored().uses_order else set())
        return {**roles, **dict.fromkeys(unused)}

    def described(self, data: Any, *, split: bool) -> Instances:
        """A frame or files, with the roles of the tuning data's columns."""
        return data if isinstance(data, Instances) else table_instances(data, self.table_options(split=split))

    def read(
        self, instances: Instances, rows: str, threads: int | None = None, client: Any = None
    ) -> tuple[RowReader, Shards]:
        """Those that have "training" rows, or any of the "whole" or the "later" ones."""
        learned, whose = self.restored(), "later" if rows == "later" else "training"
        reader = learned.reader(instances, self.record.settings.data)
        assert isinstance(reader, RowReader)
        reader = replace(reader, request=replace(reader.request, is_split=rows != "whole"))
        with interruptible():
            data = reader.read(runner_for(client, thread_count(threads)), whole=rows == "later")
        data = data.take((data.sizes()[0] if rows == "training" else data.counts) > 0)
        if not len(data):
            raise InputError(
                "The data has no complete row." if rows == "later" else "The data has no rows to fit."
            )
        for notice in data.notices:
            if notice.code not in ("dependent_targets", "duplicate_instances", "lags"):
                _progress.warn(notice)
        if data.dropped_rows:
            dropped = counted(data.dropped_rows, f"{whose} row")
            _progress.warn(f"{dropped} dropped for a value missing in {listed(data.dropped)}.")
        return reader, data
