"""From the times in an order column to numbered periods and back, with the seasons that the dates imply."""

import re
from typing import Any, Literal

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from certune._arrays import Flags, Floats, Ints
from certune._errors import InputError
from certune._notices import option

_DAY = 86_400e6  # microseconds
_WEEK, _YEAR = 7 * _DAY, 365.25 * _DAY
_MONDAY = 4 * _DAY  # the first after 1970 began
_LENGTHS = {"s": 1e6, "m": 60e6, "h": 3600e6, "d": _DAY, "w": _WEEK}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_WORDS = {"second": "s", "minute": "m", "hour": "h", "day": "d", "week": "w"}
_WORDS |= {"month": "mo", "quarter": "q", "year": "y"}
_EARLIEST_DATE = 1e10  # below which a time counts something other than microseconds
_MOST_UNEVEN = 0.2

Packing = Literal["", "day", "serial", "quarter", "month", "week"]


class Calendar(msgspec.Struct, frozen=True, kw_only=True):
    """Period p starts at `origin` + p · `step`, but for the steps that are never used, such as weekends."""

    unit: Literal["number", "microsecond", "month"]
    step: float
    origin: float = 0.0
    within_month: float = 0.0
    """Microseconds after a month starts or, if negative, before the next does."""
    used: tuple[int, ...] = (0,)
    cycle: int = 1  # steps, of which those are used
    zone: str | None = None
    """Days and longer steps follow its clocks."""
    packing: tuple[Packing, int] = ("", 0)
    """For dates that are written as numbers, such as 202401: what they count, and what the year is multiplied by."""

    @classmethod
    def of(
        cls, times: Floats, is_next: Flags, are_dates: bool, zone: str | None, step: str | float | None
    ) -> "Calendar":
        """`is_next` marks the rows that follow one of their own series. The `step` is the user's."""
        packing = _packing(np.unique(times), are_dates)
        if packing[0] in ("quarter", "month") and re.fullmatch(r"(1 ?)?w(eeks?)?", str(step).strip().lower()):
            packing = "week", packing[1]
        are_dates = bool(packing[0]) or (are_dates and np.abs(times).max() > _EARLIEST_DATE)
        blank = cls(unit="microsecond" if are_dates else "number", step=1, zone=zone, packing=packing)
        moments = blank._moments(times)
        gaps = np.diff(moments)[is_next[1:]]
        gaps = gaps[gaps > 0] if gaps.any() else np.diff(np.unique(moments))
        if step is not None:
            found = blank._with_step(step)
        elif not len(gaps):
            raise InputError(f"All rows are of one period, so its length is unknown. Give {option('step')}.")
        else:
            found = blank._with_usual_step(gaps)
        if found.unit == "month":
            return found._anchored(moments)
        # Opening hours follow the clocks. Hours that go through a Sunday's night cannot, for the clocks change then.
        if are_dates and (open_ := found._aligned(moments)._without_unused(moments)).cycle > 1:
            nights = (np.array(open_.used) * open_.step - 6 * _DAY) / (_DAY / 6)
            if not zone or found.step >= _DAY or not ((nights >= 0) & (nights < 1)).any():
                return open_
        found = found._aligned(found._moments(times))
        if are_dates:
            return found
        whole_steps = round(found.origin / found.step) * found.step  # 2020.083 is a rounded twelfth
        is_rounded = found.step < 1 and abs(whole_steps - found.origin) < 0.1 * found.step
        return replace(found, origin=whole_steps) if is_rounded else found

    def _aligned(self, moments: Floats) -> "Calendar":
        offsets = np.round((moments - moments.max() + self.step / 2) % self.step - self.step / 2, 9)
        return replace(self, origin=float(moments.max()) + _commonest(offsets))

    def _with_step(self, step: str | float) -> "Calendar":
        text = str(step).strip().lower()
        if self.unit == "number":
            if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or not float(text):
                raise InputError(f"The order holds numbers, so the step is a positive number, not {step!r}.")
            return replace(self, step=float(text))
        parts = re.fullmatch(r"([1-9][0-9]*)? ?([a-z]+)", text)
        count, name = (
            (int(parts[1] or 1), _WORDS.get(parts[2].removesuffix("s"), parts[2])) if parts else (0, "")
        )
        if name in _MONTHS:
            return replace(self, unit="month", step=count * _MONTHS[name])
        if name not in _LENGTHS:
            raise InputError(
                f"The order holds dates, so the step is such as '1 week' or '3 months', not {step!r}."
            )
        return replace(self, step=count * _LENGTHS[name])

    def _with_usual_step(self, gaps: Floats) -> "Calendar":
        found, months = self, 12 * gaps / _YEAR
        is_monthly = (np.abs(months - months.round()) < 0.17) & (months > 0.8)
        if self.unit != "number" and is_monthly.mean() > 0.9 and (gaps % (4 * _WEEK)).any():
            found, gaps = replace(self, unit="month"), months.round()[is_monthly]
        # Fractions of a year are rounded in files, so those that are nearly the same count as one.
        sizes, counts = np.unique(np.round(8 * np.log(gaps)), return_counts=True)
        usual = gaps[np.round(8 * np.log(gaps)) == sizes[counts >= counts.max() / 4][0]]
        step = float(usual.mean()) if (gaps % 1).any() else _commonest(usual)
        step = 1 / round(1 / step) if step < 1 and abs(1 / step / round(1 / step) - 1) < 0.01 else step
        if (np.abs(gaps / step - np.maximum((gaps / step).round(), 1)) > 0.2).mean() > _MOST_UNEVEN:
            raise InputError(
                f"The times of a series are not evenly spaced. Name a period with {option('step')}, such as "
                "'1 day', and add up any rows that share one."
            )
        return replace(found, step=step)

    def _anchored(self, moments: Floats) -> "Calendar":
        months = _month_of(moments)
        early, late = moments - _start_of(months), moments - _start_of(months + 1)
        within = min(early, late, key=lambda each: len(np.unique(each)))
        return replace(self, origin=_commonest(months % self.step), within_month=_commonest(within))

    def _without_unused(self, moments: Floats) -> "Calendar":
        """Steps of the week that three weeks or more never use are closed hours or days, and no gaps."""
        if _DAY % self.step or np.ptp(moments) < 3 * _WEEK:
            return self
        found = replace(self, origin=_MONDAY + self.origin % self.step, cycle=int(_WEEK / self.step))
        steps = np.unique(np.floor((moments - found.origin) / self.step + 0.5).astype(np.int64))
        used = np.unique(steps % found.cycle)
        is_regular = len(steps) > 0.7 * len(used) * np.ptp(moments) / _WEEK
        return replace(found, used=tuple(used.tolist())) if is_regular and len(used) < found.cycle else self

    @property
    def _follows_clocks(self) -> bool:
        return self.zone is not None and (
            self.unit == "month" or self.step >= _DAY or self.step == 1 or self.cycle > 1
        )

    def _moments(self, times: Floats) -> Floats:
        if self.packing[0] and np.abs(times).max(initial=0) < _EARLIEST_DATE:
            return _unpacked(times.astype(np.int64), *self.packing)
        if not self._follows_clocks:
            return times
        instants = pl.Series(times.astype(np.int64)).cast(pl.Datetime("us", "UTC"))
        local = instants.dt.convert_time_zone(str(self.zone)).dt.replace_time_zone(None)
        return local.cast(pl.Int64).to_numpy().astype(np.float64)

    def periods(self, times: Floats) -> Ints:
        """The nearest to each time."""
        moments = self._moments(times)
        if self.unit != "number" and len(times) and np.abs(moments).max() < _EARLIEST_DATE:
            raise InputError(
                "The order holds numbers, and the model was fitted on dates. Write them as dates."
            )
        if self.unit == "month":
            months = _month_of(moments - self.within_month + _YEAR / 24) - (self.within_month < 0)
            moments = months.astype(np.float64)
        steps = np.floor((moments - self.origin) / self.step + 0.5).astype(np.int64)
        if self.cycle == 1:
            return steps
        cycles, place = np.divmod(steps, self.cycle)
        rank = np.searchsorted(self.used, place)
        if (is_closed := np.take(self.used, rank, mode="clip") != place).any():
            moment = pl.Series([int(moments[is_closed][0])]).cast(pl.Datetime("us")).item()
            raise InputError(
                f"A row is of {moment:%A %Y-%m-%d %H:%M}, and no earlier series had one at that time of the week. "
                "Leave such rows out, or fit again with them."
            )
        return np.asarray(cycles * len(self.used) + rank)

    def times(self, periods: Ints) -> pl.Series:
        """Dates, instants, whole numbers or other numbers, whichever is the simplest that holds them."""
        cycles, rank = np.divmod(periods, len(self.used))
        moments = self.origin + (cycles * self.cycle + np.take(self.used, rank)) * self.step
        if self.unit == "number":
            return pl.Series(moments.round(9)).cast(
                pl.Float64 if self.step % 1 or self.origin % 1 else pl.Int64
            )
        if self.unit == "month":
            months = moments.astype(np.int64)
            moments = _start_of(months + (self.within_month < 0)) + self.within_month
            moments = np.minimum(moments, _start_of(months + 1) - _DAY + self.within_month % _DAY)
        found = pl.Series(moments.astype(np.int64)).cast(pl.Datetime("us"))
        if self._follows_clocks:
            # A day may start at one o'clock, where the clocks skip midnight.
            own, later = (
                each.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")
                for each in (found, found.dt.offset_by("1h"))
            )
            return own.fill_null(later)
        if self.zone:
            return found.dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone)
        ends = (self.within_month,) if self.unit == "month" else (self.origin, self.step)
        return found if any(each % _DAY for each in ends) else found.dt.date()

    def name(self, period: int) -> str:
        return str(self.times(np.array([period])).item())

    def seasons(self) -> list[float]:
        """The periods in a day, a week and a year. Numbers have one only as fractions of a year."""
        if self.unit == "number":
            lengths = [float(round(1 / self.step))] * (1000 < self.origin < 3000)
        elif self.unit == "month":
            lengths = [12 / self.step]
        else:
            in_a_week = _WEEK / self.step * len(self.used) / self.cycle
            days = len({int(each * self.step // _DAY) for each in self.used}) if self.cycle > 1 else 7
            lengths = [in_a_week / days, in_a_week, in_a_week * _YEAR / _WEEK]
        # A holiday keeps its week of the year for years on end, and a fraction would smear it.
        return [float(round(each) if each < 60 else each) for each in lengths if each >= 2]

    @property
    def noun(self) -> str:
        """For one period."""
        sizes = _MONTHS if self.unit == "month" else _LENGTHS if self.unit == "microsecond" else {}
        return next((word for word, short in _WORDS.items() if sizes.get(short) == self.step), "period")


def _commonest(values: NDArray[Any]) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])


def _month_of(moments: Floats) -> Ints:
    return moments.astype(np.int64).astype("M8[us]").astype("M8[M]").astype(np.int64)


def _start_of(months: Ints) -> Floats:
    return months.astype("M8[M]").astype("M8[us]").astype(np.int64).astype(np.float64)


def _packing(distinct: Floats, are_dates: bool) -> tuple[Packing, int]:
    if (distinct % 1).any():
        return "", 0
    for base in (10, 100, 1000, 10_000):
        years, counts = np.divmod(distinct, base)
        if years.min() < 1900 or years.max() >= 2100 or not counts.min():
            continue
        if base == 10_000:
            return ("day", base) if counts.min() > 100 and counts.max() <= 1231 else ("", 0)
        if counts.max() <= (4 if base == 10 else 53):
            is_quarterly = counts.max() <= 4 and (base == 10 or np.ptp(years) > 0)
            return "quarter" if is_quarterly else "month" if counts.max() <= 12 else "week", base
    return ("serial", 0) if are_dates and distinct.max() < 1e5 else ("", 0)


def _unpacked(numbers: Ints, kind: Packing, base: int) -> Floats:
    if kind == "serial":  # a spreadsheet's
        return (numbers - 25_569).astype(np.float64) * _DAY
    years, counts = np.divmod(numbers, base)
    january, most = 12 * (years - 1970), {"quarter": 4, "month": 12, "week": 53}.get(kind, base)
    if len(wrong := numbers[(counts < 1) | (counts > most)]):
        raise InputError(
            f"The order holds {wrong[0]}, and its earlier values were read as years and {kind}s. Write them as dates, "
            f"or fit again with {option('step', '1 week')} if they count weeks."
        )
    if kind == "day":
        return np.asarray(_start_of(january + counts // 100 - 1) + (counts % 100 - 1) * _DAY)
    if kind == "week":  # the first is the one with 4 January
        fourth = _start_of(january) + 3 * _DAY
        return np.asarray(fourth - (fourth - _MONDAY) % _WEEK + (counts - 1) * _WEEK)
    return _start_of(january + (counts - 1) * (3 if kind == "quarter" else 1))
