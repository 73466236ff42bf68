"""The public fitted model."""

import copy
import hashlib
import threading
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from certune import _options, _progress
from certune._arrays import Floats, Ints
from certune._data import frames, hashing
from certune._data.dataset import Dataset
from certune._data.duplicates import are_telling
from certune._data.instances import opened, read_options
from certune._data.matching import Ids, places_among
from certune._data.records import as_frame
from certune._data.schema import Columns
from certune._data.shards import held
from certune._deploy import intervals, observations
from certune._deploy.models import InstanceModels
from certune._deploy.monitor import watched
from certune._deploy.overview import spreads
from certune._deploy.predicting import Predictor, Wanted, as_classes, beside
from certune._deploy.recorded import Recorded
from certune._deploy.summary import Summarised
from certune._deploy.watch import Monitoring, Watch
from certune._errors import CertuneError, InputError
from certune._io import frame_table
from certune._notices import option
from certune._search.runners import Threads
from certune._store import saved_models, storage
from certune._store.saved_models import FittedRows
from certune._store.view import View
from certune._threads import interruptible, thread_count
from certune._wording import counted

if TYPE_CHECKING:
    from certune._deploy.series import Series
    from certune._report.summary import Summary

_UPDATING = threading.Lock()
_FEWEST_TELLING = 5  # distinct targets, for rows without times to be known again


class Fitted:
    """What `fit` and `Result.fit` return: a model for each instance. It also has all that its `result` has."""

    def __init__(
        self,
        result: Recorded,
        models: "InstanceModels | Series",
        rows: FittedRows,
        watch: Watch | None = None,
        origins: dict[Path, Any] | None = None,
        summarised: Summarised | None = None,
    ) -> None:
        self.result = result
        """The `Result`: what was tuned, with its certificate."""
        self.kind: str | None = None
        """For certune's own use: the library of the frame that was fitted, in which tables come back."""
        self._kept, self._rows, self._watch = models, rows, watch
        self._origins = origins or {}  # each file's revision when it was last read or written
        self._predictor: Predictor | None = None
        self._known = Ids(models.ids, rows.data.id_zones())  # which keeps its index from call to call
        self._restarted, self._summarised = False, summarised

    def __getstate__(self) -> dict[str, Any]:
        self._keep_estimates()
        return vars(self) | {"_predictor": None, "_known": Ids(self._kept.ids, self._known.zones)}

    def __copy__(self) -> Self:
        """`update` writes in place, so a copy cannot share the arrays."""
        return copy.deepcopy(self)

    def _keep_estimates(self) -> None:
        """No rows are kept, so it is now or never. A model that has no summary still predicts."""
        with suppress(CertuneError):
            if self._summarised:
                self.summary()
        self._summarised = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "result":
            raise AttributeError(name)
        return getattr(self.result, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self.result)})

    def __repr__(self) -> str:
        count = counted(len(self._kept.ids), "instance")
        return f"<Fitted: a {self.result.record.model} model for each of {count}>"

    def __str__(self) -> str:
        return str(self.result)

    def _repr_html_(self) -> str:
        from certune._report.html import notebook_view

        return notebook_view(*self.result.stored)

    @property
    def _models(self) -> InstanceModels:
        self.result.of_rows()
        assert isinstance(self._kept, InstanceModels)
        return self._kept

    @property
    def predictor(self) -> Predictor:
        """For certune's own use."""
        record, last = self.result.record, self._predictor
        if not (last and last.fitted is self._rows and last.calibration is record.intervals):
            order = record.settings.data.roles.get("order")
            last = self._predictor = Predictor(self._models, self._rows, record.intervals, order, self._known)
        return last

    @property
    def alpha(self) -> dict[str, Any]:
        """Every hyperparameter by name."""
        return self.result.alpha

    @property
    def certificate(self) -> Any:
        return self.result.certificate

    def forecast(
        self,
        future: Any = None,
        quantiles: Iterable[float] = (0.1, 0.5, 0.9),
        totals: Columns | bool | None = None,
        *,
        threads: int | None = None,
        **reading: Any,
    ) -> Any:
        """A table of the next periods, sorted by series and time: the ids, the order, `mean`, and `q0.1` and so on.

        Args:
            future: A table or files with a row for each series and period to forecast, and the columns that are
                known ahead. Without it, the horizon after the last period is forecast.
            quantiles: Their levels.
            totals: The traits to add the series up by, or True for the sum of all.
            reading: Options that settle how the text of `future` is read.
        """
        if isinstance(self._kept, InstanceModels):
            raise InputError(f"This model predicts rows. To forecast, fit again with {option('horizon')}.")
        from certune._deploy.forecasting import checked_levels, forecast_table

        table = None if future is None else opened(future, read_options(reading))
        with interruptible():
            found = forecast_table(
                self._kept, self._rows, table, checked_levels(quantiles), totals, thread_count(threads)
            )
        return frames.as_kind(found, frames.kind_of(future) or self.kind)

    def predict(self, frame: Any) -> NDArray[Any]:
        """A prediction for each row, in order: a number, the SVM's class, or the positive class's probability.

        `frame` is a table with the id and feature columns, or one row as a dict, or a list of such. For instances
        made from arrays, give one matrix for each instance, or one for all. A row with a missing feature, or whose
        instance was not fitted, gets NaN (None for a class in text) and a warning, unless the model is `Hierarchical`.
        """
        if not isinstance(self._kept, InstanceModels):
            return self._forecast_rows(self._kept, frame, [])[:, 0]
        scores, learned = self.predictor.scores(self._wanted(frame)), self._kept.learned
        classes = learned.design.classes if learned.family.gives_classes else None
        return as_classes(scores, classes) if classes else learned.family.mean(scores)

    def decision_function(self, frame: Any) -> Floats:
        """As `predict`, but a classifier gives its score, which is above zero for the positive class."""
        return self.predictor.scores(self._wanted(frame))

    def predict_interval(self, frame: Any, level: float = 0.9) -> Floats:
        """Each row's lower and upper limit, as (rows, 2). A warning says where they are only approximate."""
        if not isinstance(self._kept, InstanceModels):
            tail = (1 - _options.share("level", level)) / 2
            return self._forecast_rows(self._kept, frame, [tail, 1 - tail])[:, 1:]
        limits = self.predictor.limits(wanted := self._wanted(frame), level)
        for note in intervals.labels(self.result.record.intervals, level, int((wanted.instance < 0).sum())):
            warnings.warn(note, stacklevel=2)
        return limits

    def coefficients(self, errors: bool = False, *, like: Any = None) -> Any:
        """A row for each instance: its id, its coefficients in the data's own units, and "(intercept)".

        Args:
            errors: Add each coefficient's approximate standard error.
            like: A data frame with the id columns. The answer is then of its kind, with its instances and its
                types of id. Otherwise it is a Polars frame, with ids as text.
        """
        names, values = [*self._models.learned.names, "(intercept)"], self._models.coefficients()
        columns = list(zip(names, values.T, strict=True))
        if _options.flag("errors", errors):
            if (found := self._models.errors()) is None:
                raise InputError(
                    "Standard errors are for Hierarchical, and for Ridge with at most 128 features whose instances "
                    "have rows of their own."
                )
            own, none = dict(zip(found[0].tolist(), found[1].T, strict=True)), np.full(len(values), np.nan)
            columns += ((f"{name} (approximate error)", own.get(at, none)) for at, name in enumerate(names))
        table = beside(self._models.ids, columns)
        return table if like is None else self._like(table, like)

    def effects(self) -> pl.DataFrame:
        """Each feature's mean coefficient over the instances, and its approximate standard deviation across them."""
        mean, spread, _ = spreads(self._models)
        traits = self._models.learned.trait_effects()
        return pl.DataFrame(
            {
                "feature": [*self._models.learned.names, "(intercept)", *traits],
                "mean": np.append(mean, list(traits.values())),
                "spread": np.pad(spread, (0, len(traits))),
            }
        )

    def summary(self) -> "Summary":
        """The population effects with their errors, and the factors' variances, as lme4 gives them."""
        from certune._report.summary import Summary

        if summarised := self._summarised:
            with interruptible():
                self._rows, self._summarised = replace(self._rows, estimates=summarised.estimates()), None
        return Summary(self._rows.estimates or self.result.estimated(), self.kind)

    def explain(self, frame: Any) -> Any:
        """Each row's score in parts, which add up to `decision_function`: one for each column and each factor."""
        wanted = self._wanted(frame)
        parts = self._models.parts(wanted.features, wanted.rows, wanted.instance)
        table = pl.DataFrame({name: wanted.laid_out(each).ravel() for name, each in parts.items()})
        found = frames.as_kind(table, kind := frames.kind_of(frame))
        return found.set_axis(frame.index) if kind == "pandas" else found

    def score(self, rows: Any) -> View:
        """The `loss`, `clipped_loss` and the 90% intervals' `coverage` on later rows, averaged by instance."""
        if not isinstance(self._kept, InstanceModels):
            from certune._deploy.later_periods import scored

            return View(scored(self.result.record, self._kept, *self._later(rows)))
        return View(observations.scored(self.result.record, self._observed(rows, split=False)))

    def update(self, rows: Any) -> Self:
        """Take in new rows, of known instances or new ones, without the old rows. Nothing is tuned again."""
        with _UPDATING, interruptible():
            if not isinstance(self._kept, InstanceModels):
                self._kept = self._kept.updated(*self._later(rows))
                self._known = Ids(self._kept.ids, self._known.zones)
                return self
            new = self._observed(rows, split=False)
            if (delivery := _delivery(new.data)) in self._rows.deliveries:
                _progress.warn("These rows were taken in before, so nothing has changed.")
                return self
            is_later = len(new.early_rows(new.data)) < new.data.counts.sum()
            learned, threads = self._models.learned, thread_count(None if len(new.data) > 1 else 1)
            effects = (
                learned.new_levels(held(new.data, Threads(threads)), None) if learned.design.levels else {}
            )
            models, known = self._models.with_levels(effects), self._known
            if len(added := frames.rows(new.data.ids, new.instance < 0)):
                known = known.extended(pl.DataFrame(dict(zip(known.names, added, strict=True))))
            models.take_in(new.data, new.instance, known.frame, threads)
            self._known = known
            levels = {
                name: self._rows.levels.get(name, {}) | effects.get(name, {})
                for name in self._rows.levels | effects
            }
            self._kept, self._rows = models, replace(self._rows, levels=levels)
            latest = new.latest if new.latest and is_later else self._rows.latest
            self._rows = replace(
                self._rows, latest=latest, deliveries=[*self._rows.deliveries, *filter(None, [delivery])]
            )
        return self

    def monitor(
        self, rows: Any, by: str | None = None, *, delta: float | None = None, restart: bool = False
    ) -> Monitoring:
        """Watch whole later periods for losses that have risen, and totals that are off. It goes on from the last call.

        Args:
            by: The column of periods. By default, the result's order.
            delta: The most false alarms to a period, on average. By default, the certificate's.
            restart: Forget the periods that were watched before.
        """
        record = self.result.record
        watch = Watch.start(record, by, delta, None if _options.flag("restart", restart) else self._watch)
        self._watch = self.watched(rows, watch)
        self._restarted |= restart
        return Monitoring(self._watch)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the models beside their result, in the folder `path`. `certune.load` opens them."""
        storage.require_writable(path, _options.flag("overwrite", overwrite))
        self._keep_estimates()
        file = storage.models_file(path, self.result.record)
        with storage.locked(file), _UPDATING:
            ids, arrays = self._kept.saved()
            if (
                self._origins.get(file.resolve(), now := saved_models.revision(file)) != now
                and storage.files(path)[0].exists()
            ):
                raise InputError(
                    f"The model in {path} has changed since it was loaded, and saving would lose that. Load it again "
                    "and repeat the update, or save it elsewhere."
                )
            storage.require_writable(path, overwrite)
            # The record comes last: until it changes, an earlier one still finds its own models.
            saved_models.write(file, ids.to_dict(as_series=False), self._rows, arrays)
            self._origins[file.resolve()] = saved_models.revision(file)
            self.result.save(path, overwrite=True)
            if self._watch:
                state = storage.beside(path, "monitor.json")
                self._watch = self._watch.after(None if self._restarted else Watch.read(state))
                self._watch.write(state)
                self._restarted = False

    def watched(self, rows: Any, watch: Watch) -> Watch:
        """For certune's own use."""
        if isinstance(self._kept, InstanceModels):
            return watched(self.result, self._observed(rows, split=True), watch)
        from certune._deploy import later_periods

        return later_periods.watched(self.result.record, self._kept, *self._later(rows), watch)

    def _later(self, rows: Any) -> tuple[Dataset, Ints]:
        reader, every = self.result.read(self.result.described(rows, split=False), "later")
        return (data := every.gather()), observations.places(
            data, reader.settings, self._known, self._rows.data
        )

    def _forecast_rows(self, series: "Series", frame: Any, levels: list[float]) -> Floats:
        from certune._deploy.forecasting import in_row_order

        with interruptible():
            return in_row_order(
                series, self._rows, frame_table(as_frame(frame)), np.array(levels), thread_count(None)
            )

    def _observed(self, rows: Any, *, split: bool) -> observations.Observations:
        described = self.result.described(rows, split=split)
        return observations.read(self.result, described, self.predictor)

    def _wanted(self, frame: Any) -> Wanted:
        wanted = self.predictor.wanted(frame)
        for notice in wanted.notices:
            warnings.warn(str(notice), stacklevel=3)
        return wanted

    def _like(self, table: pl.DataFrame, like: Any) -> Any:
        import narwhals as nw

        if not nw.dependencies.is_into_dataframe(like):
            raise InputError(f"like must be a pandas, Polars or Arrow table, not {type(like).__name__}.")
        own, ids, frame = frame_table(like), self._models.ids, nw.from_native(like, eager_only=True)
        names = [own.resolve(name) for name in ids.columns]
        theirs = Ids(own.load(ids=ids.columns), [own.zones.get(name) for name in names])
        first = places_among(theirs, Ids(ids, self._rows.data.id_zones()))
        kept = frame[:, [at for at, each in enumerate(frame.columns) if str(each).strip() in names]]
        values = table.filter(first >= 0).get_columns()[ids.width :]
        kept = nw.maybe_reset_index(kept[first[first >= 0]])
        added = nw.from_dict({each.name: each.to_numpy() for each in values}, backend=frame.implementation)
        return nw.concat([kept, added], how="horizontal").to_native()


def _delivery(data: Dataset) -> str | None:
    """A fingerprint of the rows, whatever their order. None if other rows could well have the same."""
    whole, times = data.whole(), data.features.times
    if (
        times is None
        and len(np.unique(data.targets(whole))) < _FEWEST_TELLING
        and (len(whole.rows) == 1 or not are_telling(held(data, Threads(1))))
    ):
        return None
    contents = data.fingerprints()[0] ^ hashing.stable_hashes(hashing.keys(data.ids), 0, "names")
    moments = np.empty(0) if times is None else np.sort(times[whole.rows])
    return hashlib.sha256(np.sort(contents).tobytes() + moments.tobytes()).hexdigest()[:16]
