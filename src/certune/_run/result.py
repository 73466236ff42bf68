"""What `tune` returns, and all that can be done with it later."""

from typing import Any, cast

import polars as pl

from certune import _options, _progress
from certune._certify.partition import HELD_OUT_SAMPLE
from certune._data import frames
from certune._data.objects import Item
from certune._data.ranges import ranges_of
from certune._data.table_source import TableSource
from certune._deploy.fitted import Fitted
from certune._deploy.models import InstanceModels
from certune._deploy.recorded import Recorded
from certune._deploy.summary import Summarised
from certune._errors import InputError
from certune._models.custom.custom import NEEDS_FEATURES
from certune._models.mixed.learned import MixedLearned
from certune._models.series.model import NAME as FORECASTER
from certune._run.recertify import recertified
from certune._store.saved_models import FittedRows
from certune._threads import interruptible, thread_count


class Result(Recorded):
    """Tuned hyperparameters with their certificate. Its attributes mirror `to_dict()`."""

    @property
    def history(self) -> pl.DataFrame:
        """Of a function or a program: a row for each run, with its instance, its loss and its setting."""
        from certune._models.custom.history import whole

        if (runs := self.stored.losses.runs) is None:
            raise InputError(
                "This result has no history. That of a function or a program has one, in the file history-*.parquet "
                "beside it. Restore that file, or tune again."
            )
        return whole(runs, self.record, self.losses)

    @property
    def importance(self) -> dict[str, float]:
        """For each value that differs from the default, its approximate share of the gain, the largest first."""
        return dict(self.record.tuning.importance)

    @property
    def portfolio(self) -> list[dict[str, Any]]:
        """The settings among which `choose` picks."""
        return [dict(each) for each in self.record.learned.get("portfolio", {}).get("settings", [self.alpha])]

    def choose(self, instance: Any) -> dict[str, Any]:
        """The values to run this instance with. Without a portfolio, they are always `alpha`."""
        if not self.record.settings.portfolio:
            return self.alpha
        if self._source is None:
            raise InputError(NEEDS_FEATURES)
        return dict(cast(Any, self.restored()).chosen([Item("", instance)])[0])

    def fit(
        self, new_data: Any, *, training_only: bool = False, threads: int | None = None, client: Any = None
    ) -> Fitted:
        """Fit every instance's model with the saved alpha and preprocessing.

        `new_data` is `Instances`, or a frame or files with the columns that were used for tuning. All its rows are
        fitted, unless `training_only` leaves out those that validate.
        """
        if self.record.model == FORECASTER:
            return self._with_series(new_data, training_only, threads, client)
        learned, rows = self.of_rows(), "training" if training_only else "whole"
        reader, data = self.read(
            instances := self.described(new_data, split=training_only), rows, threads, client
        )
        _progress.stage("Fitting every instance")
        with interruptible():
            levels = {} if training_only else learned.new_levels(data, self._learned_from)
            models = InstanceModels.of(learned := learned.with_levels(levels), data, rows)
        for notice in learned.notices(data.spaced(HELD_OUT_SAMPLE), "training"):
            _progress.warn(notice)
        ranges = learned.design.ranges or ranges_of(data.spaced(HELD_OUT_SAMPLE).gather())
        latest = None if training_only else data.latest
        fitted = FittedRows(
            columns=instances.columns, data=reader.settings, ranges=dict(ranges), latest=latest, levels=levels
        )
        summarised = None
        if isinstance(learned, MixedLearned) and self.record.estimates is None:
            target = self.record.settings.data.roles.get("target")
            summarised = Summarised.of(learned, data, target if isinstance(target, str) else "y")
        return Fitted(self, models, fitted, summarised=summarised)

    def _with_series(self, new_data: Any, training_only: bool, threads: int | None, client: Any) -> Fitted:
        from certune._deploy.series import Series

        if training_only:
            raise InputError("A forecaster keeps all the values that it is given. To check it, use backtest.")
        reader, data = self.read(self.described(new_data, split=False), "whole", threads, client)
        _progress.stage("Keeping each series' last periods")
        with interruptible():
            series = Series.of(cast(Any, self.restored()), data)
        types = cast(TableSource, reader.source).types()
        fitted = Fitted(self, series, FittedRows(columns=[], data=reader.settings, ranges={}, types=types))
        fitted.kind = frames.kind_of(new_data)
        return fitted

    def _learned_from(self) -> pl.DataFrame:
        """The ids. A formula without a hold-out learns from instances that are too small to split too."""
        roles = [
            "pilot",
            "tuning",
            *["skipped"] * bool(self.record.estimates and not self.record.settings.holdout),
        ]
        return frames.select(self.losses.filter(pl.col("role").is_in(roles)), self.record.losses.instance)

    def estimator(self) -> Any:
        """An unfitted scikit-learn estimator for one instance, with the tuned alpha and the preprocessing."""
        from certune._estimators.from_result import estimator_for

        return estimator_for(self.record)

    def certify(
        self, fresh_data: Any, *, delta: float | None = None, threads: int | None = None, client: Any = None
    ) -> "Result":
        """This result with its held-out losses and statements made anew, on draws that it has never seen.

        Nothing is learned again. `fresh_data` is as in `fit`.
        """
        learned = self.restored()
        delta = self.record.certificate.risk.delta if delta is None else _options.share("delta", delta)
        has_rows = self.record.settings.data.kind != "objects"
        fresh = self.described(fresh_data, split=True) if has_rows else fresh_data
        return Result(recertified(self.stored, learned, fresh, delta, thread_count(threads), client), learned)
