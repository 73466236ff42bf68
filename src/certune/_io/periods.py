"""Order columns that would sort wrongly as they stand: dates that look like numbers, and numbered periods."""

import re
from datetime import datetime

import numpy as np

from certune._io.numbers import Fault
from certune._notices import option

_YEAR = "((?:19|20)[0-9]{2})"
_COUNT = "(0?[1-9]|[1-4][0-9]|5[0-3])"  # a quarter, a month or a week
_MOST_YEARS = 40
_FEWEST_DATES = 6
_REWRITE = "Write its dates like 2020-01 or 2020-01-31"

Keys = list[int] | Fault | None
"""An integer for each text that sorts as it should, why there can be none, or None if this rule does not apply."""


def disguised_dates(texts: list[str], date_order: str | None) -> Keys:
    """For distinct numbers in rising order, as written. None if that order is the right one."""
    for read in (_year_point_count, _year_then_count, _count_then_year):
        if (keys := read(texts)) is not None:
            break
    else:
        keys = _short_years(texts, date_order)
    return None if isinstance(keys, list) and _rises(keys) else keys


def numbered_periods(texts: list[str]) -> Keys:
    """School years such as 2010-11 and 99/00, and a count under one name, such as "wave 3"."""
    if years := _matches(r"(?:[a-z]{2} ?)?([0-9]{4}|[0-9]{2}) ?[-–/_] ?([0-9]{4}|[0-9]{2})", texts):
        if all((int(second) - int(first)) % 100 == 1 for first, second in years):
            return [int(first) if len(first) == 4 else _full_year(int(first)) for first, _ in years]
    elif (counts := _matches(r"([^0-9]+?)[ _.-]?([0-9]{1,9})", texts)) and len(
        {n.lower() for n, _ in counts}
    ) == 1:
        is_year = counts[0][0].lower() == "fy" and all(len(count) == 2 for _, count in counts)
        return [_full_year(int(count)) if is_year else int(count) for _, count in counts]
    return None


def _matches(pattern: str, texts: list[str]) -> list[tuple[str, ...]]:
    """The groups of every text, or nothing if one does not match."""
    found = []
    for text in texts:
        if not (match := re.fullmatch(pattern, text, re.I)):
            return []
        found.append(match.groups(""))
    return found


def _rises(keys: list[int]) -> bool:
    return bool((np.diff(keys) > 0).all())


def _full_year(short: int) -> int:
    return short + (1900 if short >= 69 else 2000)


def _year_point_count(texts: list[str]) -> Keys:
    """2020.1 to 2020.12. Years with a fraction, such as 2020.25, are plain numbers."""
    found = _matches(rf"{_YEAR}[.,]([1-9]|[1-4][0-9]|5[0-3])", texts)
    counts = {count for _, count in found}
    if counts <= {"25", "5"} or len(set(map(len, counts))) == 1:
        return None
    keys = [int(year) * 100 + int(count) for year, count in found]
    if _rises(keys) or any(count.endswith("0") for count in counts):  # no program writes a fraction as .10
        return keys
    return Fault(
        next(text for text in texts if len(text) == 7),
        f"a year and a month or week that were stored as one number, so that .1 and .10 are the same. {_REWRITE}.",
    )


def _year_then_count(texts: list[str]) -> Keys:
    """20201 to 202012."""
    found = _matches(rf"{_YEAR}([0-9]{{1,4}})", texts)
    lengths = {len(count) for _, count in found}
    if len(lengths) < 2:  # with one length, numbers sort as dates do
        return (
            list(range(len(texts))) if found and all(int(count) % 100 <= 53 for _, count in found) else None
        )
    if 1 in lengths and all(count[0] != "0" and int(count) <= 366 for _, count in found):
        return [int(year) * 1000 + int(count) for year, count in found]
    return Fault(texts[0], f"but {texts[-1]!r} elsewhere, as if they were dates that lack zeros. {_REWRITE}.")


def _count_then_year(texts: list[str]) -> Keys:
    """012020, 122019 and 1.2020, which a float holds as 1.202."""
    whole = [
        re.sub(r"^([0-9]+)[.,]([0-9]{1,4})$", lambda m: m[1] + m[2].ljust(4, "0"), text) for text in texts
    ]
    return [int(year) * 100 + int(count) for count, year in _matches(_COUNT + _YEAR, whole)] or None


def _short_years(texts: list[str], date_order: str | None) -> Keys:
    """1219 and 311219 may as well be counters or codes, so they are dates only if the user says so."""
    whole = [
        re.sub(r"^([0-9]{1,2})[.,]([0-9]{1,2})$", lambda m: m[1] + m[2].ljust(2, "0"), text) for text in texts
    ]
    if len(texts) < _FEWEST_DATES or date_order == "ymd":
        return None
    if _matches("[0-9]{3,4}", whole):
        years = sorted({_full_year(int(text[-2:])) for text in whole})
        # Trials within sessions start from 0 or 1, and the minutes of a clock do not run on.
        if (
            len({text[:-2] for text in whole}) < _FEWEST_DATES
            or years[0] in (2000, 2001)
            or np.ptp(years) >= len(years)
        ):
            return None
        width, formats = 4, {"ymd": "%y%m", "dmy": "%m%y", "mdy": "%m%y"}
    elif _matches("[0-9]{5,6}", whole):
        width, formats = 6, {"ymd": "%y%m%d", "dmy": "%d%m%y", "mdy": "%m%d%y"}
    else:
        return None
    readings = {order: days for order, form in formats.items() if (days := _days(whole, width, form))}
    if date_order:
        return readings.get(date_order)
    best = min(readings, key=lambda order: np.ptp(readings[order]), default="ymd")
    if best == "ymd" or _rises(readings[best]):
        return None
    return Fault(
        texts[0],
        f"which may be a date that ends in its year. Give {option('date_order', best)} if so, or "
        f"{option('date_order', 'ymd')} to sort the column as plain numbers.",
    )


def _days(texts: list[str], width: int, form: str) -> list[int]:
    try:
        days = [datetime.strptime(text.zfill(width), form).toordinal() for text in texts]
    except ValueError:
        return []
    return days if np.ptp(days) < 365 * _MOST_YEARS else []
