"""A tuned forecaster: it turns windows into forecasts, and scores series on their last periods."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np
from scipy.special import ndtri

from certune._arrays import Flags, Floats, Ints
from certune._data.calendar import Calendar
from certune._data.compatibility import require_same_roles
from certune._data.dataset import Dataset
from certune._data.instances import require_instances
from certune._data.reading import RowReader
from certune._data.source import Request
from certune._data.splits import LastPeriods
from certune._data.table_source import TableSource
from certune._design.design import Design
from certune._design.family import FoldScores
from certune._errors import InputError, listed
from certune._models.learned import Learned, Saved
from certune._models.series import bank, scoring
from certune._models.series.borrowing import Borrowing
from certune._models.series.effects import Evidence, Slopes, centred
from certune._models.series.inputs import LEAST_SPREADS, SHORT, Inputs
from certune._models.series.model import NAME
from certune._models.series.panel import Panel, Windows, decoded
from certune._models.series.scoring import DECILES, Forecast
from certune._models.series.seasons import Seasons
from certune._models.series.transforms import Transformed
from certune._notices import option
from certune._store.record import Description, Record
from certune._store.settings import DataSettings, Keywords
from certune._store.view import plain, restored

NAIVE = "seasonal_naive"
_CELLS_IN_A_BATCH = 2**18
# The mean is a sum over these normal scores. They reach further up, where a series of mostly zeros has all of it.
_NODES = np.arange(-2.75, 3.8, 0.5)
_NODE_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
_UNUSED_ROLES = ("weight", "trials", "cost_group", "positive", "validation", "folds", "split")


class Setup(msgspec.Struct, frozen=True, kw_only=True):
    """What the tuning series fixed, besides the hyperparameters."""

    horizon: int
    calendar: Calendar
    seasons: Seasons
    zeros: bool
    """Whether a period without a row has the value 0."""
    present: int
    """Their last period."""
    traits: list[str]
    measured: list[str]
    """The traits that are read as numbers."""
    scale: float = 1.0
    """Of the loss, for a history of zeros alone."""
    roughness: float = 0.2
    slopes: Slopes | None = None
    """Of the known columns' features, and then of the shared season."""
    described: Floats = msgspec.field(default_factory=lambda: np.array([0 * LEAST_SPREADS, LEAST_SPREADS]))
    """The descriptions' means and spreads."""
    lift: Floats = msgspec.field(default_factory=lambda: np.zeros(3))
    """What the mean gains, in deviations, in sizes of the series, and of the way to the history's average."""
    notes: list[str] = []

    def ends(self, panel: Panel) -> tuple[Ints, Ints]:
        """Each tuning or held-out series' last period, and its span up to there."""
        end = np.maximum(panel.end, self.present) if self.zeros else panel.end
        return end, panel.spans + end - panel.end

    def validating(self, span: Ints) -> Ints:
        return np.clip(span // 2, 1, self.horizon)


def series_reader(data: Any, horizon: int, request: Request) -> RowReader:
    return RowReader(series_source(data, horizon), replace(request, blank_targets=True), keeps_copies=True)


def series_source(data: Any, horizon: int) -> TableSource:
    source = require_instances(data).source
    if not isinstance(source, TableSource) or not source.roles.order:
        raise InputError(
            f"A forecast needs a table with the rows' periods. Name their column with {option('order')}."
        )
    for role in (each for each in _UNUSED_ROLES if getattr(source.roles, each) is not None):
        raise InputError(f"A forecast has no use for {option(role)}. Leave it out.")
    return source.split_by(LastPeriods(horizon=horizon, seed=source.roles.seed, is_ordered=True))


@dataclass(frozen=True)
class SeriesLearned(Learned):
    arguments: Keywords
    setup: Setup
    design: Design
    """Of the columns that are known ahead."""
    borrowing: Borrowing
    parameters: bank.Parameters

    @classmethod
    def of(cls, record: Record) -> Self:
        setup, design = restored(record.learned["setup"], Setup), Design.of(record.preprocessing)
        parameters = {name: restored(each, np.ndarray) for name, each in record.alpha.items()}
        found = cls(
            record.settings.model or {}, setup, design, Borrowing.of(record.learned["borrowing"]), parameters
        )
        shapes = [
            {name: each.shape for name, each in own.items()}
            for own in (parameters, bank.start(setup.seasons))
        ]
        if shapes[0] != shapes[1] or (setup.slopes and setup.slopes.mean.shape != (2, design.width + 1)):
            raise ValueError("the hyperparameters do not fit the seasons and the columns")
        return found

    @property
    def name(self) -> str:
        return NAME

    @property
    def alpha(self) -> dict[str, Any]:
        return {name: each.tolist() for name, each in self.parameters.items()}

    @property
    def uses_order(self) -> bool:
        return True

    @property
    def window(self) -> int:
        return self.setup.seasons.window(self.setup.horizon)

    def describe(self, tuning_instances: int) -> Description:
        setup = self.setup
        return Description(
            title=f"A forecast of {setup.horizon:,} {setup.calendar.noun}{'s' * (setup.horizon > 1)}",
            loss="scaled quantile loss",
            baselines={NAIVE: "seasonal naive" if setup.seasons.lengths else "the last value"},
            notes=setup.notes,
        )

    def saved(self) -> Saved:
        return Saved(
            self.arguments,
            plain(self.design),
            learned=plain({"setup": self.setup, "borrowing": self.borrowing}),
        )

    def request(self, columns: Sequence[str]) -> Request:
        """For a table with these columns. It need not repeat the traits."""
        own, has = self.design.request(), {each.casefold() for each in columns}
        traits = [name for name in self.setup.traits if name.casefold() in has]
        text = [*self.design.levels, *(name for name in traits if name not in self.setup.measured)]
        return replace(own, features=[*own.features, *traits], text=text, fills=True)

    def reader(self, data: Any, before: DataSettings) -> RowReader:
        source = series_source(data, self.setup.horizon).following(before)
        require_same_roles(before, source.settings(), None)
        request = replace(self.request(source.table.columns), period=before.roles["order"])
        return series_reader(type(data)(source), self.setup.horizon, request)

    def batch_size(self, periods: int) -> int:
        return max(
            _CELLS_IN_A_BATCH // ((min(periods, self.window) + self.setup.horizon) * (1 + self.design.width)),
            32,
        )

    def batches(self, instances: Dataset) -> Iterator[Dataset]:
        size = self.batch_size(self.window if self.setup.zeros else int(instances.counts.max(initial=1)))
        return (instances.take(slice(start, start + size)) for start in range(0, len(instances), size))

    def panel(self, data: Dataset, further: int = 0) -> Panel:
        """With enough periods for an origin that lies so much `further` back."""
        setup = self.setup
        return Panel.of(data, setup.calendar, self.design, setup.traits, self.window + further, setup.zeros)

    def windows(self, panel: Panel, origin: Ints, steps: int | None = None) -> Windows:
        return panel.windows(origin, self.window, steps or self.setup.horizon, self.setup.zeros)

    def cut(self, panel: Panel, end: Ints, back: Ints) -> Windows:
        """Without so many periods before each one's `end`, after which nothing is scored."""
        found = self.windows(panel, end - back)
        found.truth[np.arange(self.setup.horizon) >= back[:, None]] = np.nan
        return found

    def validation(self, data: Dataset) -> Windows:
        end, span = self.setup.ends(panel := self.panel(data, self.setup.horizon))
        return self.cut(panel, end, self.setup.validating(span))

    def regressors(self, windows: Windows) -> Floats:
        """(windows, periods + steps, features): those of the known columns, and then the shared season."""
        found, shape = self.borrowing.profile(windows, self.setup.seasons)[..., None], windows.known.shape
        if not self.design.width:
            return found
        own = decoded(self.design, windows.known.reshape(-1, shape[2])).reshape(*shape[:2], -1)
        return np.concatenate([centred(own, windows.values == windows.values), found], axis=2)

    def evidence(self, history: Transformed, regressors: Floats) -> Evidence:
        past = regressors[:, : history.values.shape[2]]
        return Evidence.of(history.values, past, self.design.width, self.setup.seasons.lag)

    def inputs(self, windows: Windows) -> tuple[Transformed, Inputs]:
        """Every window needs a value."""
        setup, history, effects = self.setup, Transformed.of(windows.values), None
        if setup.slopes:
            regressors = self.regressors(windows)
            slopes = setup.slopes.own(self.evidence(history, regressors))[0] * (history.size > 0)[:, None]
            effects = np.einsum("btp,gbp->gbt", regressors, slopes)
        return history, Inputs.of(history, effects, windows.truth.shape[1], setup.seasons, setup.roughness)

    def standardised(self, given: Inputs) -> Inputs:
        mean, spread = self.setup.described
        scores = 0.3 * ((given.descriptions - mean) / spread).clip(-3, 3)
        return given._replace(descriptions=np.column_stack([np.ones(len(scores)), scores]))

    def forecast(self, windows: Windows, levels: Floats = DECILES) -> Forecast:
        return self.with_lift(windows, levels)[0]

    def with_lift(self, windows: Windows, levels: Floats) -> tuple[Forecast, Floats, Floats]:
        """And the terms that the mean's lift multiplies, with the bank's share of the forecast."""
        setup, borrowing, scores = self.setup, self.borrowing, np.append(_NODES, ndtri(levels))
        counts, values = (windows.values == windows.values).sum(axis=1), windows.values
        if (
            is_new := counts == 0
        ).any():  # the bank runs on a stand-in, and all of its forecast is then borrowed
            values = values.copy()
            values[is_new, -1] = (1.0 if borrowing.is_whole else 0.5) * (-1 if borrowing.is_signed else 1)
        history, given = self.inputs(windows._replace(values=values))
        given, size = self.standardised(given), history.size[:, None]
        of_zeros, chance, amount = given.intermittent.quantiles(scores), *given.intermittent[:2]
        # A few nodes miss the step from 0, and that model's mean is known.
        nodes = of_zeros[: len(_NODES)]
        nodes *= chance * amount / np.maximum(np.tensordot(_NODE_WEIGHTS, nodes, 1), 1e-300)
        found = size * bank.quantiles(
            self.parameters, given, setup.seasons, setup.horizon, scores, of_zeros, True
        )
        if len(short := np.flatnonzero(counts < SHORT)):
            blended = borrowing.blended(found[:, short], scores, windows.take(short), setup.seasons)
            found[:, short] = np.maximum(blended, given.floor[short, None])
        nodes, quantiles = found[: len(_NODES)], found[len(_NODES) :]
        mean = np.tensordot(_NODE_WEIGHTS, nodes, 1)
        deviation = np.sqrt(np.tensordot(_NODE_WEIGHTS, (nodes - mean) ** 2, 1))
        # A series that has hardly moved has had no peaks.
        peaks = size * ~is_new[:, None] * (deviation > 1e-6 * size)
        # An average that is far from the forecast is of another level, and tells nothing.
        apart = given.average * size - mean
        pull = (
            apart
            * ~is_new[:, None]
            / (1 + (2 * apart / (deviation + 1e-9 * size + 1e-300)).clip(-99, 99) ** 4)
        )
        terms, share = np.stack([deviation, peaks, pull]), 1 - bank.share_of_zeros(self.parameters, given)
        mean = np.maximum(mean + share * np.tensordot(setup.lift, terms, 1), given.floor[:, None])
        np.rint(quantiles, out=quantiles, where=history.is_whole[:, None])
        return Forecast(mean, deviation, quantiles + 0.0), terms, share

    def kinds(self, windows: Windows) -> Flags:
        """(2, windows): whether each is whole, and whether it may be negative. A new series is as the others are."""
        values, usual = windows.values, [[self.borrowing.is_whole], [self.borrowing.is_signed]]
        seen = values == values
        own = ((np.rint(values) == values) == seen).all(axis=1), (values < 0).any(axis=1)
        return np.where(seen.any(axis=1), own, usual)

    def scales(self, windows: Windows) -> Floats:
        return scoring.scales(windows.values, self.setup.seasons.lag, self.setup.scale)

    def forecasts(
        self, data: Dataset, windows: Windows, methods: Sequence[str], levels: Floats = DECILES
    ) -> dict[str, Forecast]:
        """Of "tuned", the naive method, and columns of the user's own. There is a window for each series."""
        found = {"tuned": self.forecast(windows, levels)} if set(methods) != {NAIVE} else {}
        if NAIVE in methods:
            found[NAIVE] = scoring.seasonal_naive(
                windows.values, self.setup.seasons.lag, windows.truth.shape[1], levels
            )
        for name in (each for each in methods if each not in found):
            own = Panel.of(
                replace(data, target=data.given[name]), self.setup.calendar, self.design, (), 2**31, False
            )
            points = own.between(windows.origin + 1, windows.truth.shape[1])[0]
            if len(lacking := np.flatnonzero((np.isnan(points) & ~np.isnan(windows.truth)).any(axis=1))):
                raise InputError(
                    f"The baseline {name!r} has no value in some of the periods that are scored, as for "
                    f"{listed(data.names(lacking[:3]))}. Give it one in each, with a row for every period."
                )
            found[name] = found["tuned"].about(points)
        return {name: found[name] for name in methods}

    def score(self, batch: Dataset, methods: Sequence[str]) -> dict[str, FoldScores]:
        scale = self.scales(windows := self.validation(batch))
        found = self.forecasts(batch, windows, methods)
        return {name: FoldScores(scoring.losses(windows.truth, each, scale)) for name, each in found.items()}

    def score_given(self, batch: Dataset, column: str) -> FoldScores:
        return self.score(batch, [column])[column]
