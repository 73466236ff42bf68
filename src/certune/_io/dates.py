"""Dates and times as people write them, turned into integers that sort as they do."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

import polars as pl

from certune._io.cells import shown
from certune._io.numbers import Fault
from certune._notices import option

_DAY = 86_400_000_000  # microseconds
_EPOCH = date(1970, 1, 1).toordinal()
_ORDERS = ("dmy", "mdy", "ymd")
# English, German, French, Spanish, Italian, Portuguese and Dutch, without accents.
_MONTH_NAMES = (
    "january januar janner janvier enero gennaio janeiro januari",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_FILLERS = {"de", "of", "at", *(day[:length] for day in _WEEKDAYS for length in range(3, 10))}

_CLOCK = re.compile(
    r"(?:^|(?<=[0-9])t|(?<=[ ,_]))([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:[.,]([0-9]+))?)?"
    r" ?(?:([ap])\.?m\.?)? ?(z|utc|gmt)? ?(?:([+-])([0-9]{2}):?([0-9]{2})?)?(?= |$)"
)
_PACKED_CLOCK = re.compile(r"^([0-9]{8})[t _]([0-9]{2})([0-9]{2})([0-9]{2})?(?![0-9])")
_SAS_DAY = re.compile(r"^([0-9]{1,2}[a-z]{3}(?:[0-9]{2}){1,2}):")  # 25JAN2020:10:00:00
PACKED_DATE = r"^[0-3]?[0-9][0-3][0-9](?:19|20)[0-9]{2}$"
"""31012024, which would sort wrongly as a number."""
_MONTHS_IN = {"m": 1, "q": 3, "h": 6, "s": 6}
_SEASONS = {"spring": "3", "summer": "6", "autumn": "9", "fall": "9"}  # a winter has two years
_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]{1,6})?$"


@dataclass(frozen=True, slots=True)
class _Day:
    readings: dict[str, int]
    """Days since 1970, under each order of day, month and year that gives a real date."""
    year_first: bool = False
    short_year: bool = False


@dataclass(frozen=True, slots=True)
class _Moment:
    text: str
    day: _Day | None
    microseconds: int
    zoned: bool


def is_date(text: str) -> bool:
    return (moment := _moment(text)) is not None and moment.day is not None


def read_dates(distinct: pl.Series, date_order: str | None) -> pl.Series | Fault:
    """Microseconds since 1970 for each of these tidied texts, or the reason why they cannot be told."""
    if distinct.str.contains(_ISO).all():  # timestamps are many, and nearly always look like this
        stamps = distinct.str.replace("T", " ").str.to_datetime(
            "%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False
        )
        if not stamps.has_nulls():
            return stamps.cast(pl.Int64)
    keys = date_keys(distinct.to_list(), date_order)
    return keys if isinstance(keys, Fault) else pl.Series(values=keys, dtype=pl.Int64)


def date_keys(texts: Iterable[str], date_order: str | None) -> list[int] | Fault:
    moments = []
    for text in texts:
        if (moment := _moment(text)) is None:
            return Fault(
                text, "which is not a date that can be sorted. Write it like 2024-01-31, or empty it."
            )
        moments.append(moment)
    if fault := _mixed_kinds(moments):
        return fault
    days = {id(moment.day): (moment.text, moment.day) for moment in reversed(moments) if moment.day}
    dated = list(reversed(days.values()))
    order = _order(dated, date_order)
    if isinstance(order, Fault):
        return order
    if fault := _unknown_century(dated, order) or _half_converted(dated):
        return fault
    return [(each.day.readings[order] * _DAY if each.day else 0) + each.microseconds for each in moments]


def _mixed_kinds(moments: list[_Moment]) -> Fault | None:
    for moment in moments:
        if (moment.day is None) != (moments[0].day is None):
            lacking = "a date"
        elif moment.zoned != moments[0].zoned:
            lacking = "a time zone"
        else:
            continue
        return Fault(
            moment.text,
            f"but {shown(moments[0].text)} elsewhere. Give every value {lacking}, or none of them.",
        )
    return None


def _order(dated: list[tuple[str, _Day]], given: str | None) -> str | Fault:
    """The one order of day, month and year that reads every date."""
    possible = [given] if given else list(_ORDERS)
    narrowed_by = ""
    for text, day in dated:
        left = [order for order in possible if order in day.readings]
        if not left and given:
            return Fault(
                text, f"which is not a date under {option('date_order', given)}. Correct it or the option."
            )
        if not left:
            return Fault(
                text,
                f"but {shown(narrowed_by)} elsewhere has day and month the other way round. "
                "Write all its dates one way.",
            )
        if left != possible:
            possible, narrowed_by = left, text
    for text, day in dated:
        if len({day.readings[order] for order in possible}) > 1:
            choices = " or ".join(
                f"{_date(day.readings[order])} ({option('date_order', order)})" for order in possible
            )
            return Fault(text, f"which could be {choices}. Give the option that fits.")
    return possible[0]


def _unknown_century(dated: list[tuple[str, _Day]], order: str) -> Fault | None:
    short = [(day.readings[order], text) for text, day in dated if day.short_year]
    if short and max(short)[0] - min(short)[0] > 70 * 365:
        return Fault(max(short)[1], "whose century is in doubt. Write the years with four digits.")
    return None


def _half_converted(dated: list[tuple[str, _Day]]) -> Fault | None:
    """A spreadsheet that expects the other order swaps day and month where it can, and leaves the rest."""
    left = [(text, day) for text, day in dated if not day.year_first]
    converted = [(text, _date(day.readings["ymd"])) for text, day in dated if day.year_first]
    if not left or any({"dmy", "mdy"} <= day.readings.keys() for _, day in left):
        return None
    swappable = [text for text, day in converted if day.day != day.month]
    if len(swappable) < 2 or any(day.day > 12 for _, day in converted):
        return None
    return Fault(
        swappable[0],
        f"but {shown(left[0][0])} elsewhere, as when a spreadsheet swaps day and month wherever it can. "
        "Check the dates and write them all one way.",
    )


def has_offset(text: str) -> bool:
    """Whether it is a time with an offset from UTC."""
    return (moment := _moment(text.strip())) is not None and moment.zoned


def _date(days: int) -> date:
    return date.fromordinal(days + _EPOCH)


def _moment(text: str) -> _Moment | None:
    if len(text) > 80:
        return None
    rest = text.lower()
    if not rest.isascii():
        rest = "".join(c for c in unicodedata.normalize("NFKD", rest) if not unicodedata.combining(c))
    rest = _PACKED_CLOCK.sub(lambda packed: "{} {}:{}:{}".format(*packed.groups("00")), rest)
    rest = _SAS_DAY.sub(r"\1 ", rest)
    microseconds, zoned = 0, False
    if clock := _CLOCK.search(rest):
        if (since_midnight := _microseconds(clock)) is None:
            return None
        microseconds, zoned = since_midnight, bool(clock[6] or clock[7])
        rest = f"{rest[: clock.start()]} {rest[clock.end() :]}".strip()
        if not rest:
            return _Moment(text, None, microseconds, zoned)
    day = _day(rest)
    return _Moment(text, day, microseconds, zoned) if day.readings else None


def _microseconds(clock: re.Match[str]) -> int | None:
    hour, minute, second, offset_hours, offset_minutes = (int(clock[group] or 0) for group in (1, 2, 3, 8, 9))
    if clock[5]:
        if hour > 12:
            return None
        hour = hour % 12 + (12 if clock[5] == "p" else 0)
    if (hour, minute, second) > (24, 0, 0) or minute > 59 or second > 60 or offset_hours > 23:
        return None
    offset = (offset_hours * 60 + offset_minutes) * (-1 if clock[7] == "-" else 1)
    fraction = int((clock[4] or "")[:6].ljust(6, "0"))
    return ((hour * 60 + minute - offset) * 60 + second) * 1_000_000 + fraction


@lru_cache(maxsize=4096)
def _day(text: str) -> _Day:
    if (period := _period(text)) is not None:
        return period
    if packed := re.fullmatch("[0-9]{7,8}", text):
        digits = packed[0].zfill(8)
        year_last = _numeric(digits[:2], digits[2:4], digits[4:]) if digits[4:6] in ("19", "20") else _Day({})
        year_first = _numeric(digits[:4], digits[4:6], digits[6:]) if digits[:2] in ("19", "20") else _Day({})
        return year_first if year_first.readings else year_last
    text = re.sub(r"(?<=[0-9])(?:st|nd|rd|th|er)\b", "", text)
    if re.search(r"[^0-9a-z ,./'_年月日-]|[0-9]{5}", text):
        return _Day({})
    numbers = re.findall("[0-9]+", text)
    words = [word for word in re.findall("[a-z]+", text) if word not in _FILLERS]
    if not words:
        return _numeric(*numbers)
    if len(words) > 1 or (month := _month(words[0])) is None:
        return _Day({})
    return _named(month, numbers, month_first=not re.search(f"[0-9].*{words[0]}", text))


def _period(text: str) -> _Day | None:
    """The first day of a span, a half-year, a season, a quarter, an ISO week or a month written 2024M01."""
    if span := re.fullmatch(r"(.{8,10})(?:/| - | to |--)([0-9].{7,9})", text):
        return _day(span[1]) if _day(span[2]).readings else None
    text = re.sub(r"\b([1-4])([qh])[ -]?(?=[0-9])", r"\2\1 ", re.sub(r"\bfy ?", "", text))
    year_, count_ = "(?P<year>[0-9]{4})", "(?P<count>[0-9]{1,2})"
    found = re.fullmatch(rf"{year_}[ /_:-]?(?P<kind>[qwmhst]){count_}", text)
    found = found or re.fullmatch(rf"(?P<kind>[qwhst]){count_}[ /_'-]+(?P<year>[0-9]{{4}}|[0-9]{{2}})", text)
    if not found:
        return None
    year, count = int(found["year"]), int(found["count"])
    if found["kind"] != "w":  # T is a quarter in French and Spanish
        return _certain(found["year"], str(_MONTHS_IN.get(found["kind"], 3) * (count - 1) + 1), "1")
    if year < 100:
        return None
    try:
        return _Day(dict.fromkeys(_ORDERS, date.fromisocalendar(year, count, 1).toordinal() - _EPOCH))
    except ValueError:
        return _Day({})


def _month(word: str) -> str | None:
    months = [
        str(number)
        for number, names in enumerate(_MONTH_NAMES, 1)
        if any(name.startswith(word) for name in names.split())
    ]
    return months[0] if len(word) >= 3 and len(months) == 1 else _SEASONS.get(word)


def _numeric(*fields: str) -> _Day:
    match fields:
        case (year, month) if len(year) == 4:
            return _certain(year, month, "1")
        case (month, year) if len(year) == 4:
            return _certain(year, month, "1")
        case (year, month, day) if len(year) == 4:
            return _Day(_certain(year, month, day).readings, year_first=True)
        case (a, b, c):
            return _readings(dmy=(c, b, a), mdy=(c, a, b), ymd=(a, b, c))
    return _Day({})


def _named(month: str, numbers: list[str], month_first: bool) -> _Day:
    match numbers:
        case [year] if len(year) == 4:
            return _certain(year, month, "1")
        case [short] if len(short) == 2:  # Jan-24 is a month of 2024, or a day of some year
            as_year, as_day = (short, month, "1"), ("00", month, short)
            return _readings(dmy=as_year, mdy=as_day) if month_first else _readings(ymd=as_year, dmy=as_day)
        case [year, day] if len(year) == 4:
            return _certain(year, month, day)
        case [day, year] if month_first or len(year) == 4:
            return _certain(year, month, day)
        case [a, b]:
            return _readings(dmy=(b, month, a), ymd=(a, month, b))
    return _Day({})


def _certain(year: str, month: str, day: str) -> _Day:
    return _readings(**dict.fromkeys(_ORDERS, (year, month, day)))


def _readings(**candidates: tuple[str, str, str]) -> _Day:
    readings, short_year = {}, False
    for order, (year, month, day) in candidates.items():
        if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
            continue
        century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as POSIX has it
        try:
            readings[order] = date(century + int(year), int(month), int(day)).toordinal() - _EPOCH
        except ValueError:
            continue
        short_year = len(year) == 2
    return _Day(readings, short_year=short_year)
