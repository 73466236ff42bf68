"""Every series' last periods under a tuned forecaster: what is stored, updated and forecast from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from certune import _progress
from certune._arrays import Flags, Floats, Ints
from certune._data import frames, hashing
from certune._data.dataset import Dataset
from certune._data.shards import Shards
from certune._errors import InputError
from certune._models.series.learned import SeriesLearned
from certune._models.series.model import LONGEST_HORIZON
from certune._models.series.panel import NEVER, Panel, lateness, misdated, present_of
from certune._threads import in_parallel

_ARRAYS = ("end", "listed", "values", "known")


class Wanted(NamedTuple):
    """Rows to forecast, sorted by series."""

    panel: Panel
    series: Ints
    period: Ints
    known: Floats | None = None  # (rows, columns)


class Rows(NamedTuple):
    """Their forecasts."""

    mean: Floats
    quantiles: Floats  # (levels, rows)
    deviation: Floats
    step: Ints
    is_whole: Flags
    is_signed: Flags


@dataclass(frozen=True)
class Series:
    learned: SeriesLearned
    panel: Panel

    @classmethod
    def of(cls, learned: SeriesLearned, data: Shards) -> Self:
        parts = [part for parts in data.each(partial(_panels, learned))[0] for part in parts]
        if all((part.end == NEVER).all() for part in parts):
            raise InputError("No row has a value of the target. Give the history too.")
        return cls._checked(learned, Panel.joined(parts))

    @classmethod
    def restored(
        cls, learned: SeriesLearned, traits: pl.DataFrame, ids: int, arrays: Mapping[str, Any]
    ) -> Self:
        """The inverse of `saved`, with so many id columns. What does not fit raises a ValueError or LookupError."""
        end, listed, values, known = (arrays[name] for name in _ARRAYS)
        shapes = end.shape, listed.shape, values.shape[:1], known.shape, traits.width
        columns = len({*traits.columns[:ids], *learned.setup.traits})
        fit = *[(len(traits),)] * 3, (*values.shape, len(learned.design.sources)), columns
        if shapes != fit or values.ndim != 2 or values.dtype.kind != "f" or end.dtype != np.int64:
            raise ValueError("the series' arrays do not fit together")
        return cls(
            learned, Panel(frames.select(traits, traits.columns[:ids]), traits, end, listed, values, known)
        )

    @property
    def ids(self) -> pl.DataFrame:
        return self.panel.ids

    def saved(self) -> tuple[pl.DataFrame, dict[str, Any]]:
        return self.panel.traits, {name: getattr(self.panel, name) for name in _ARRAYS}

    @cached_property
    def present(self) -> int:
        return int(self.panel.end.max())

    @classmethod
    def _checked(cls, learned: SeriesLearned, panel: Panel) -> Self:
        """Rows ahead of the present only plan for it."""
        present = present_of(panel, learned.setup.calendar)
        return cls(learned, replace(panel, listed=np.minimum(panel.listed, present)))

    def origins(self, panel: Panel) -> Ints:
        """The last period that is known of each."""
        zeros = self.learned.setup.zeros
        return np.where(zeros | (panel.end == NEVER), np.maximum(panel.end, self.present), panel.end)

    def upcoming(self, together: bool) -> Wanted:
        """The horizon after the present. A series that ended far from it gets its own, or none if all go `together`."""
        origin, present, horizon = self.origins(self.panel), self.present, self.learned.setup.horizon
        is_current = origin >= present - lateness(horizon)
        if not is_current.all():
            example = hashing.names(self.ids[np.flatnonzero(~is_current)[:1]])[0]
            _progress.warn(
                f"{(~is_current).sum():,} of the series, such as {example!r}, ended long before "
                f"{self.learned.setup.calendar.name(present)}. "
                + ("The totals leave them out." if together else "Each is forecast from its own end.")
            )
        series = np.flatnonzero(is_current | (not together))
        first = np.where(is_current, present, origin)[series] + 1
        return Wanted(self.panel, series.repeat(horizon), (first[:, None] + np.arange(horizon)).ravel())

    def forecast(self, wanted: Wanted, levels: Floats, threads: int) -> Rows:
        learned, (panel, series, period, known) = self.learned, wanted
        origin, count = self.origins(panel), len(series)
        step = period - origin[series]
        for is_wrong, fault in (
            (step < 1, "which is not after its last known one, {}. Ask for later periods."),
            (
                step > 3 * LONGEST_HORIZON,
                f"which is over {3 * LONGEST_HORIZON:,} periods beyond its last known one, {{}}. Leave it out.",
            ),
        ):
            for row in np.flatnonzero(is_wrong)[:1]:
                name, calendar = hashing.names(panel.ids[series[row : row + 1]])[0], learned.setup.calendar
                raise InputError(
                    f"The series {name!r} is wanted for the {calendar.noun} of {calendar.name(period[row])}, "
                    + fault.format(calendar.name(origin[series[row]]))
                )
        flags = np.empty((2, count), dtype=bool)
        found = Rows(np.empty(count), np.empty((len(levels), count)), np.empty(count), step, *flags)
        firsts = np.flatnonzero(np.diff(series, prepend=-1))
        size = learned.batch_size(panel.values.shape[1] + int(step.max()))
        edges = np.append(firsts[::size], count)

        def fill(batch: int) -> None:
            rows, own = slice(*edges[batch : batch + 2]), series[firsts[batch * size : (batch + 1) * size]]
            at, ahead = np.searchsorted(own, series[rows]), step[rows] - 1
            windows = learned.windows(panel.take(own), origin[own], int(ahead.max()) + 1)
            if known is not None:
                windows.known[at, windows.values.shape[1] + ahead] = known[rows]
            made = learned.forecast(windows, levels)
            found.mean[rows], found.deviation[rows] = made.mean[at, ahead], made.deviation[at, ahead]
            found.quantiles[:, rows], flags[:, rows] = (
                made.quantiles[:, at, ahead],
                learned.kinds(windows)[:, at],
            )

        in_parallel(fill, range(len(edges) - 1), threads)
        return found

    def updated(self, data: Dataset, place: Ints) -> Self:
        """With more rows. `place` is that of each of their series, or −1 for a new one."""
        learned, setup, is_known = self.learned, self.learned.setup, place >= 0
        parts, places = [self.panel.take(np.setdiff1d(np.arange(len(self.panel)), place))], place[is_known]
        for batch in learned.batches(data.take(is_known)):
            new = Panel.of(batch, setup.calendar, learned.design, setup.traits, learned.window, False)
            parts.append(
                self.panel.take(places[: len(batch)]).followed_by(new, learned.window, setup.zeros).compact()
            )
            places = places[len(batch) :]
        parts += [self.named_alike(each) for each in _panels(learned, data.take(~is_known), 1)]
        panel = Panel.joined(parts)
        if panel.end.max() >= self.present + learned.window:  # it would push out all that is kept
            raise misdated(panel, int(panel.end.argmax()), setup.calendar)
        return self._checked(learned, panel)

    def named_alike(self, other: Panel) -> Panel:
        names = dict(zip(other.traits.columns, self.panel.traits.columns, strict=True))
        traits = other.traits.rename(names)
        return replace(other, ids=frames.select(traits, self.ids.columns), traits=traits)


def _panels(learned: SeriesLearned, data: Dataset, threads: int) -> list[Panel]:
    return in_parallel(lambda batch: learned.panel(batch).compact(), learned.batches(data), threads)
