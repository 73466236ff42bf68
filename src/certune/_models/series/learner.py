"""One forecaster's tuning: what the tuning series show of the calendar and the columns, and then the search."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from certune import _progress
from certune._arrays import Floats
from certune._data import frames, hashing
from certune._data.calendar import Calendar
from certune._data.dataset import Dataset
from certune._data.labels import Labels
from certune._data.ranges import column_ranges
from certune._data.reading import RowReader
from certune._data.shards import Shards
from certune._data.source import Request
from certune._data.table_source import TableSource
from certune._design.design import Design
from certune._errors import InputError, listed
from certune._io import has_offset
from certune._models.learner import Learner, Tuned
from certune._models.series import bank, scoring, training
from certune._models.series.borrowing import Borrowing
from certune._models.series.columns import designed, sorted_columns
from certune._models.series.learned import SeriesLearned, Setup, series_reader, series_source
from certune._models.series.model import NAME, Forecaster
from certune._models.series.panel import Panel, Windows, periods_of, present_of
from certune._models.series.seasons import Seasons
from certune._models.tuning import Tuning
from certune._notices import option
from certune._store.forecasts import Fan, Forecasts
from certune._store.record import Diagnostics, Move, Plain, Record
from certune._store.view import plain, restored
from certune._wording import about, counted

_MOST_SERIES, _MOST_CELLS, _MOST_LEVELS, _MOST_FEATURES = 4000, 3_000_000, 40, 100
_FEW_ABSENT, _MOSTLY_ABSENT = 0.02, 0.6
_FANS = 3


def calendar_of(data: Dataset, source: TableSource, step: str | float | None) -> Calendar:
    (rows, series, _), order = data.whole(), source.settings().roles["order"]
    assert data.features.times is not None
    are_dates, is_next = bool(source.table.with_dates([order])), np.diff(series, prepend=-1) == 0
    zone = source.table.zones.get(order)
    if (
        are_dates
        and not zone
        and has_offset(str(source.table.head().load(ids=[order])[order].drop_nulls()[0]))
    ):
        zone = "UTC"  # such text is read as instants, which would otherwise pass for local times
    return Calendar.of(data.features.times[rows], is_next, are_dates, zone, step)


class SeriesLearner(Learner):
    name = NAME
    reader: RowReader
    accepts = ("baselines",)

    def __init__(self, model: Forecaster, data: Any) -> None:
        self._model, self._source = model, series_source(data, model.horizon)
        schema = self._source.schema()
        self._traits, self._known = (
            schema.match(model.traits),
            None if model.known is None else schema.match(model.known),
        )
        named = [*self._traits, *(self._known or ())]
        if len(set(named)) < len(named) or set(named) & {*self._source.in_roles} - {
            *self._source.settings().roles["instance"]
        }:
            raise InputError(
                f"A column under {option('known')} or {option('traits')} has another role. Give it one."
            )
        others = (
            replace(schema, features=[name for name in schema.features if name not in named])
            .usable()
            .features
        )
        wanted = [name for name in schema.in_order([*named, *others]) if name not in self._source.in_roles]
        self.reader = series_reader(data, model.horizon, Request(wanted, False))
        self._arguments = vars(model) | {"known": self._known, "traits": self._traits}
        self.identity = [NAME, plain(self._arguments)]

    @staticmethod
    def restored(model: Forecaster, record: Record) -> SeriesLearned:
        return SeriesLearned.of(record)

    def samples(self, tuning: Tuning) -> list[Shards]:
        rows = _MOST_CELLS // (len(self.reader.request.features) + 1)
        return [max(tuning.pilot, tuning.instances.take(slice(_MOST_SERIES)).first(rows), key=len)]

    def tune(self, tuning: Tuning) -> Tuned:
        sample = self.samples(tuning)[0].gather()
        _progress.stage(f"Tuning the forecaster on {len(sample):,} series")
        learned, panel = self._untuned(sample, bool(tuning.held_out))

        def train() -> Plain:
            random = np.random.default_rng(tuning.settings.seed)
            found, trail = training.trained(
                learned, training.pool(learned, panel, random), len(panel), random
            )
            return plain({"setup": found.setup, "alpha": found.alpha, "trail": trail})

        found = tuning.journal.step(train)
        parameters = {name: np.array(each) for name, each in found["alpha"].items()}
        learned = replace(learned, setup=restored(found["setup"], Setup), parameters=parameters)
        _progress.stage(f"Scoring {len(tuning.instances):,} tuning series")
        outcomes, order = tuning.instances.each(partial(learned.score_all, ["tuned"], ()))
        losses = np.concatenate([batch["tuned"].losses for each in outcomes for batch in each])[order]
        tuning.fix_clip(lambda: losses[: tuning.pilot_size])
        shown = partial(_diagnostics, learned, sample, tuning.settings.baselines or [])
        return Tuned(learned, losses, [Move(len(sample), False, found["trail"])], diagnose=shown)

    def _untuned(self, data: Dataset, certifies: bool) -> tuple[SeriesLearned, Panel]:
        model, calendar = self._model, calendar_of(data, self._source, self._model.step)
        zeros, absent, of_absent = self._absence(data, calendar)
        traits, design, notes = self._columns(data, calendar, zeros and absent > _FEW_ABSENT)
        first = Panel.of(data, calendar, Design(sources=(), terms=()), (), 2000, zeros)
        seasons = self._seasons(calendar, first)
        lengths = " and ".join(map(about, seasons.lengths))
        of_seasons = f"A season lasts {lengths} {calendar.noun}s." if lengths else "No season is assumed."
        setup = Setup(
            horizon=model.horizon,
            calendar=calendar,
            seasons=seasons,
            zeros=zeros,
            present=present_of(first, calendar),
            traits=traits,
            measured=[name for name in traits if name not in data.features.text],
            notes=[of_seasons, *of_absent, *notes],
        )
        window, further = (
            seasons.window(model.horizon),
            training.reach(model.horizon, seasons.lag),
        )
        panel = Panel.of(data, calendar, design, traits, window + further, zeros)
        end, span = setup.ends(panel)
        panel = panel.until(end, zeros)
        # A shared season would learn the very shocks of the periods that validate, and flatter the certificate.
        whole = panel.windows(
            end - certifies * setup.validating(span) * (span > 3), window, model.horizon, zeros
        )
        whole = whole.take(np.flatnonzero((whole.values == whole.values).any(axis=1)))
        # Whole numbers that many series share are names, such as a region's.
        amounts = [
            name
            for name in setup.measured
            if not _are_codes(frames.unnamed(panel.traits[name]).cast(float).to_numpy())
        ]
        learned = SeriesLearned(
            self._arguments, setup, design, Borrowing.learned(whole, amounts, seasons), bank.start(seasons)
        )
        return training.with_slopes(_with_usual_sizes(learned, whole), whole), panel

    def _absence(self, data: Dataset, calendar: Calendar) -> tuple[bool, float, list[str]]:
        """Whether a period without a row is a zero, the share of such periods, and a note on that."""
        (rows, series, _), choice = data.whole(), self._model.absent
        count, target = (
            int((np.diff(periods_of(data, calendar)) - 1)[np.diff(series) == 0].sum()),
            data.target[rows],
        )
        share, least = count / (count + len(rows)), np.fmin.reduce(target)
        is_log = (
            least == 1
            and not (target % 1 > 0).any()
            and (np.mean(target == 1) > 0.1 or share > _MOSTLY_ABSENT)
        )
        zeros = choice == "zero" or (choice == "auto" and bool(is_log) and share > _FEW_ABSENT)
        if choice == "auto" and not zeros and least > 0 and share > _MOSTLY_ABSENT:
            raise InputError(
                f"{share:.0%} of the {calendar.noun}s have no row, and no value is 0. "
                f"Give {option('absent', 'zero')} if nothing happened in them, or "
                f"{option('absent', 'unknown')} if they were not measured."
            )
        note = f"Each {calendar.noun} without a row counts as {'0' if zeros else 'unknown, not as 0'}"
        note += ", since the counts start at 1." if zeros and choice == "auto" else "."
        if count and choice == "auto":
            _progress.warn(f"{note} {option('absent', 'unknown' if zeros else 'zero')} changes that.")
        return zeros, share, [note] * bool(count or zeros)

    def _seasons(self, calendar: Calendar, panel: Panel) -> Seasons:
        if self._model.season is not None:
            return Seasons(tuple(dict.fromkeys(each for each in self._model.season if each > 1)))
        if calendar.unit == "number" and not calendar.seasons():
            return Seasons.found_in(panel.values)
        return Seasons.within(calendar.seasons(), float(np.quantile(panel.spans, 0.9)))

    def _columns(
        self, data: Dataset, calendar: Calendar, lacks_zeros: bool
    ) -> tuple[list[str], Design, list[str]]:
        """The traits, the design of what is known ahead, and notes on both."""
        found = sorted_columns(data, calendar, self._model.horizon, self._known or ())
        rows, notes = data.whole().rows, []
        known = (
            [name for name in found.known if name not in self._traits] if self._known is None else self._known
        )
        traits = [
            name
            for name in data.features.names
            if name in (*found.traits, *self._traits) and name not in known
        ]
        reasons = (
            (found.of_the_date, "the dates say as much"),
            (found.lagged, "later values will not be known"),
        )
        for names, reason in reasons:
            if left_out := [name for name in names if name not in (*known, *traits)]:
                _progress.warn(
                    f"Left out {listed(left_out)}: {reason}. {option('known')} names the columns to use."
                )
        if known and lacks_zeros:  # only the periods with a sale would show what a column does
            cause = f"the periods without a row have no {listed(known)}. To use it, add those rows, with a target of 0"
            if self._known:
                raise InputError(f"{option('known')} cannot be used: {cause}.")
            known = []
            _progress.warn(f"Left out what is known ahead: {cause}.")
        fills = {name: 0.0 for name in known if name in found.blank_is_zero}
        columns: dict[str, Floats | Labels] = {name: data.features.column(name, rows) for name in known}
        columns |= {name: np.nan_to_num(np.asarray(columns[name])) for name in fills}
        design = structs.replace(designed(columns, _MOST_LEVELS), fills=fills)
        notes += [f"An empty {listed(fills)} counts as 0."] * bool(fills)
        if idle := [name for name in known if name not in design.sources]:
            _progress.warn(f"Left out {listed(idle)}: it never changed, so its effect is unknown.")
        if design.width > _MOST_FEATURES:
            raise InputError(
                f"The columns that are known ahead make {counted(design.width, 'feature')}, and the limit is "
                f"{_MOST_FEATURES}. Name fewer with {option('known')}."
            )
        if numbers := [name for name in design.sources if name not in design.levels]:
            ranges = column_ranges(numbers, np.column_stack([np.asarray(columns[name]) for name in numbers]))
            design = structs.replace(design, ranges=ranges)
        if design.sources:
            notes.append(f"All of this takes {listed(design.sources, most=12)} to be known ahead.")
            if self._known is None:
                _progress.warn(f"{notes[-1]} Leave out any that is not with {option('exclude')}.")
        return traits, design, notes


def _are_codes(values: Floats) -> bool:
    return not (values % 1 > 0).any() and 5 * len(np.unique(values)) <= len(values)


def _with_usual_sizes(learned: SeriesLearned, windows: Windows) -> SeriesLearned:
    scales = scoring.scales(windows.values, learned.setup.seasons.lag, 0.0)
    roughness = learned.inputs(windows)[1].roughness[scales > 0, 0]
    if not len(roughness):
        return learned
    usual = {"scale": float(np.median(scales[scales > 0])), "roughness": float(np.median(roughness))}
    return replace(learned, setup=structs.replace(learned.setup, **usual))


def _diagnostics(learned: SeriesLearned, tuning: Dataset, given: list[str], held_out: Shards) -> Diagnostics:
    data = (held_out.gather() if len(held_out) else tuning).first(_MOST_CELLS // (3 + learned.design.width))
    setup, windows = learned.setup, learned.validation(data)
    found = learned.forecasts(data, windows, ["tuned", *learned.describe(0).baselines, *given])
    losses = scoring.losses(windows.truth, found["tuned"], scale := learned.scales(windows))
    shown = max(3 * setup.horizon, min(2 * setup.seasons.lag, 4 * setup.horizon), 12)

    def fan(at: int) -> Fan:
        values = np.append(windows.values[at, -shown:], windows.truth[at])
        values = values[(values == values).argmax() :]
        return Fan(
            hashing.names(data.ids[at : at + 1])[0],
            setup.calendar.name(windows.origin[at]),
            float(losses[at]),
            [None if np.isnan(each) else each for each in values.tolist()],
            found["tuned"].quantiles[:, at].tolist(),
        )

    ranked = np.argsort(losses, kind="stable").tolist()
    typical = list(dict.fromkeys(ranked[len(ranked) * place // (_FANS + 1)] for place in range(1, _FANS + 1)))
    worst = [at for at in ranked[: -_FANS - 1 : -1] if at not in typical]
    errors, noun = scoring.by_step(windows.truth, found, scale), setup.calendar.noun
    fans = list(map(fan, typical)), list(map(fan, worst))
    return Diagnostics({}, 0, forecasts=Forecasts(len(data), bool(len(held_out)), noun, errors, *fans))
