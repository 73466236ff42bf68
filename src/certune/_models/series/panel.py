"""Series side by side, with a column for each period."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from certune._arrays import Flags, Floats, Ints
from certune._data import frames, hashing
from certune._data.calendar import Calendar
from certune._data.dataset import Dataset, Features
from certune._data.labels import MISSING, Labels
from certune._design.design import Design
from certune._errors import InputError
from certune._memory import check_memory
from certune._notices import option

_FEWEST_AT_THE_END, _LEAP = 3, 3  # series, and periods
NEVER = -(2**40)
"""The end of a series that has no value yet."""


class Windows(NamedTuple):
    """Histories up to an origin, with what is known ahead of it, and what then came."""

    values: Floats  # (windows, periods)
    known: Floats  # (windows, periods + steps, columns)
    origin: Ints  # the period of the last column of values
    traits: pl.DataFrame
    truth: Floats  # (windows, steps)

    def take(self, some: Ints) -> "Windows":
        return Windows(
            self.values[some], self.known[some], self.origin[some], self.traits[some], self.truth[some]
        )


@dataclass(frozen=True)
class Panel:
    """Each row's last column is its own series' `end`. What is missing is NaN."""

    ids: pl.DataFrame
    traits: pl.DataFrame
    """As text, with the ids among them."""
    end: Ints
    """The last period with a value."""
    listed: Ints
    """The last period with a row, which may have had no value."""
    values: NDArray[Any]
    known: NDArray[Any]  # (series, periods, columns): numbers, or places among a design's levels

    def __len__(self) -> int:
        return len(self.end)

    @classmethod
    def of(
        cls,
        data: Dataset,
        calendar: Calendar,
        design: Design,
        traits: Sequence[str],
        periods: int,
        zeros: bool,
    ) -> Self:
        """The last `periods` at most. With `zeros`, a period without a row has the value 0."""
        rows, series, starts = data.whole()
        period, target = periods_of(data, calendar), data.target[rows]
        has_value, end, listed = ~np.isnan(target), np.full(len(data), NEVER), np.full(len(data), NEVER)
        end[series[has_value]], listed[series] = period[has_value], period
        age = end[series] - period
        span = np.zeros(len(data), dtype=np.int64)
        np.maximum.at(span, series, (age + 1) * has_value)
        width = int(np.clip(span.max(initial=1), 1, periods))
        check_memory(8 * len(data) * width * (1 + len(design.sources)), f"{len(data):,} series", "Use fewer.")
        kept = np.flatnonzero((age >= 0) & (age < width))
        at = series[kept] * width + (width - 1 - age[kept])
        values, known = (
            np.full((len(data), width), np.nan),
            np.full((len(data), width, len(design.sources)), np.nan),
        )
        if zeros:
            values[np.arange(width)[::-1] < span[:, None]] = 0
        values.ravel()[at] = target[kept]
        known.reshape(values.size, -1)[at] = coded(design, data.features, rows[kept])
        last = rows[np.maximum(starts[1:] - 1, 0)]
        return cls(data.ids, described(data.ids, data.features, last, traits), end, listed, values, known)

    def take(self, series: Ints | Flags | slice) -> Self:
        chosen = np.flatnonzero(series) if isinstance(series, np.ndarray) and series.dtype == bool else series
        return type(self)(**{name: each[chosen] for name, each in vars(self).items()})

    def until(self, end: Ints, zeros: bool) -> Self:
        """As it was at these periods."""
        values, known = self.between(end - self.values.shape[1] + 1, self.values.shape[1], zeros)
        return replace(self, end=end, listed=end, values=values, known=known)

    def compact(self) -> Self:
        """In half the memory, where that loses nothing."""
        return replace(self, values=_compact(self.values), known=_compact(self.known))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """End to end. It empties `parts`, so that little is held twice."""
        small: dict[str, Any] = {
            name: (pl.concat if name in ("ids", "traits") else np.concatenate)(
                [getattr(each, name) for each in parts]
            )
            for name in ("ids", "traits", "end", "listed")
        }
        shape = len(small["end"]), max(each.values.shape[1] for each in parts)
        values = np.empty(shape, np.result_type(*{each.values.dtype for each in parts}))
        known = np.empty(
            (*shape, parts[0].known.shape[2]), np.result_type(*{each.known.dtype for each in parts})
        )
        stop = shape[0]
        while parts:
            part = parts.pop()
            for whole, own in ((values, part.values), (known, part.known)):
                block, empty = whole[stop - len(part) : stop], shape[1] - own.shape[1]
                block[:, :empty], block[:, empty:] = np.nan, own
            stop -= len(part)
        return cls(**small, values=values, known=known)

    @property
    def spans(self) -> Ints:
        """The periods from each one's first value that is kept to its last."""
        seen = ~np.isnan(self.values)
        return np.asarray((seen.shape[1] - seen.argmax(axis=1)) * seen.any(axis=1))

    def between(self, first: Ints, count: int, zeros: bool = False) -> tuple[Floats, Floats]:
        """The values and the known columns of so many periods from each one's `first`.

        With `zeros`, the periods after a series' last row have the value 0.
        """
        width, period = self.values.shape[1], first[:, None] + np.arange(count)
        column = period - (self.end - width + 1)[:, None]
        is_kept = (column >= 0) & (column < width)
        at = np.where(is_kept, column + width * np.arange(len(self))[:, None], 0)
        values = np.where(is_kept, self.values.take(at), np.float64(np.nan))
        if zeros:
            values[(period > self.listed[:, None]) & (self.end > NEVER)[:, None]] = 0
        known = self.known.reshape(self.values.size, -1)[at].astype(np.float64)
        known[~is_kept] = np.nan
        return values, known

    def windows(self, origin: Ints, periods: int, steps: int, zeros: bool) -> Windows:
        """Of at most so many periods. Without `zeros`, none of the periods after a series' end is known."""
        reach = self.values.shape[1] + (origin - self.end)[self.end > NEVER].max(
            initial=-self.values.shape[1]
        )
        periods = int(np.clip(reach, 1, periods))
        values, known = self.between(origin - periods + 1, periods + steps, zeros)
        return Windows(values[:, :periods], known, origin, self.traits, values[:, periods:])

    def followed_by(self, new: "Panel", periods: int, zeros: bool) -> "Panel":
        """The same series with more rows. A new value replaces an old one of its period."""
        end = np.maximum(self.end, new.end)
        starts = np.minimum(
            *(np.where(each.end > NEVER, each.end - each.spans + 1, -NEVER) for each in (self, new))
        )
        count = int(np.clip((end - starts + 1).max(), 1, periods))
        old, later = self.between(end - count + 1, count), new.between(end - count + 1, count)
        values, known = (np.where(np.isnan(now), then, now) for then, now in zip(old, later, strict=True))
        if zeros:
            is_later = (end - count + 1)[:, None] + np.arange(count) > self.listed[:, None]
            values[np.isnan(values) & is_later & np.logical_or.accumulate(values == values, axis=1)] = 0
        pairs = list(zip(self.traits, new.traits, strict=True))[self.ids.width :]
        changed = {old.name: frames.unnamed(now).fill_null(frames.unnamed(old)) for old, now in pairs}
        traits = pl.DataFrame(self.traits.to_dict() | changed)
        return Panel(self.ids, traits, end, np.maximum(self.listed, new.listed), values, known)


def lateness(horizon: int) -> int:
    """The periods by which a series may end before the others, and not have ended for good."""
    return max(2 * horizon, 12)


def present_of(panel: Panel, calendar: Calendar) -> int:
    """The last period with a value. One that lies far beyond its own series and nearly all others is refused."""
    own = np.flatnonzero(panel.end > NEVER)
    latest = own[np.argsort(-panel.end[own], kind="stable")[: min(_FEWEST_AT_THE_END, (len(own) + 1) // 2)]]
    for series in latest[panel.end[latest] > panel.end[latest[-1]] + _LEAP]:
        has_value = np.nan_to_num(panel.values[series]) != 0  # a zero may stand for an absent row
        leaps = np.diff(np.append(np.flatnonzero(has_value[:-1]), len(has_value) - 1))
        is_lone = not len(leaps) or leaps[-1] > _LEAP * leaps[:-1].max(initial=1)
        if is_lone and (has_value[-1] or np.isnan(panel.values[series, -2:]).any()):
            raise misdated(panel, int(series), calendar)
    return int(panel.end[latest[0]])


def misdated(panel: Panel, series: int, calendar: Calendar) -> InputError:
    return InputError(
        f"The series {hashing.names(panel.ids[series : series + 1])[0]!r} has a row for the {calendar.noun} of "
        f"{calendar.name(panel.end[series])}, long after the other rows. Correct its date, or leave it out."
    )


def periods_of(data: Dataset, calendar: Calendar) -> Ints:
    """Of the whole rows, which are in the order of time within each series."""
    assert data.features.times is not None
    rows, series, _ = data.whole()
    period = calendar.periods(data.features.times[rows])
    if len(twice := np.flatnonzero((np.diff(period) == 0) & (np.diff(series) == 0))):
        raise InputError(
            f"The series {data.names(series[twice[:1]])[0]!r} has two rows for the {calendar.noun} of "
            f"{calendar.name(period[twice[0]])}. Add them up or delete one, or fit with the column that "
            f"tells them apart under {option('instance')}."
        )
    return period


def coded(design: Design, features: Features, rows: Ints) -> Floats:
    """The design's columns as numbers. A level that it does not know is −1."""
    read, found = design.reader(features, rows), np.empty((len(rows), len(design.sources)))
    for at, name in enumerate(design.sources):
        found[:, at] = read(name).recoded(design.levels[name]) if name in design.levels else read(name)
        if design.fills and name in design.fills:
            found[np.isnan(found[:, at]), at] = design.fills[name]
    return found


def decoded(design: Design, columns: Floats) -> Floats:
    """The inverse of `coded`, as the design's features, with NaN in all of a column's where it is missing."""
    is_text = np.array([name in design.levels for name in design.sources])
    text = {
        name: Labels(np.nan_to_num(each, nan=-1).astype(np.int32), design.levels[name])
        for name, each in zip(design.sources, columns.T, strict=True)
        if name in design.levels
    }
    features = Features(design.sources, columns[:, ~is_text], text, has_gaps=True)
    found = design.standardised(features, np.arange(len(columns)), gaps=True)
    found[np.isnan(columns)[:, [design.sources.index(name) for name in design.layout.sources]]] = np.nan
    return found


def described(ids: pl.DataFrame, features: Features, rows: Ints, traits: Sequence[str]) -> pl.DataFrame:
    """The ids and these rows' traits, as text. A trait that the features lack is null."""

    def text(name: str) -> pl.Series:
        if name not in features.names:
            return pl.repeat(None, len(ids), dtype=pl.String, eager=True)
        if isinstance(column := features.column(name, rows), Labels):
            levels = pl.Series([*column.levels, None], dtype=pl.String).replace(MISSING, None)
            return levels.gather(column.codes % len(levels))
        return pl.Series(column, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")

    own: Mapping[str, pl.Series] = {name: text(name) for name in traits if name not in ids.columns}
    return pl.DataFrame(ids.to_dict() | dict(own))


def _compact(values: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        small = values.astype(np.float32)
    return small if np.array_equal(small, values, equal_nan=True) else values
