"""A column as its source holds it, and the one text that stands for each typed value."""

import contextlib
import datetime
import math
import re
import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from decimal import MAX_PREC, Context, Decimal
from typing import Any

import numpy as np
import polars as pl

from certune._arrays import Ints
from certune._io.limits import MAX_EXPONENT

_ODD_SPACES = "[\u00a0\u2007\u2009\u202f]"
_INVISIBLE = "\0\ufeff\u200b\u200e\u200f"
_EDGES = rf"^[\s{_INVISIBLE}]+|[\s{_INVISIBLE}]+$"
EMPTY = rf"^[\s{_INVISIBLE}]*$"
_TICKS_A_DAY = {"day": 1.0, "ms": 864e5, "us": 864e8, "ns": 864e11}
_EXACT = Context(prec=MAX_PREC)
_MOST_DAYS = 200_000 * 365


@dataclass(frozen=True)
class Cells:
    """One column of one source."""

    values: pl.Series
    typed: pl.Series | None = None
    """Where text and numbers share a column, true for each number. Its text is not open to interpretation."""
    codes: pl.Series | None = None
    """The numbers that the values are labels of, in a statistical package's file."""
    readings: dict[Hashable, Any] = field(default_factory=dict, init=False, compare=False)
    """Its text as numbers, by the options. Screening, checking and fitting all ask for them."""

    def __post_init__(self) -> None:
        # Most methods of a series select it by name, and take a name such as ^a$ for a pattern.
        object.__setattr__(self, "values", self.values.alias(""))
        if isinstance(self.values.dtype, pl.BaseExtension):  # such as pandas' periods, which are counts
            object.__setattr__(self, "values", self.values.ext.storage())
        if self.values.dtype == pl.Binary:  # as Impala and Hive store text
            with contextlib.suppress(pl.exceptions.PolarsError):
                object.__setattr__(self, "values", self.values.cast(pl.String))

    def at(self, rows: Ints) -> "Cells":
        typed, codes = (None if each is None else each.gather(rows) for each in (self.typed, self.codes))
        return Cells(self.values.gather(rows), typed, codes)

    def written(self) -> pl.Series:
        """The cells of a text column that someone spelt out."""
        return self.values if self.typed is None else self.values.filter(~self.typed)


def tidy(text: pl.Series) -> pl.Series:
    """Text without the differences that nobody can see, and null where nothing is left."""
    cell = pl.col("cell").str.replace_all(_EDGES, "").str.replace_all(_ODD_SPACES, " ").str.normalize("NFC")
    return text.to_frame("cell").select(cell.replace("", None)).to_series()


def tidy_name(name: object) -> str:
    """A column's name on one line, without stray spaces."""
    visible = re.sub(f"[{_INVISIBLE}]", "", str(name)).encode(errors="replace").decode()
    return unicodedata.normalize("NFC", " ".join(visible.split()))


def shown(value: object) -> str:
    """A value quoted for a one-line message."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:37] + "...")


def as_text(values: pl.Series) -> pl.Series:
    """Each value as the text that a clean CSV file would hold."""
    dtype = values.dtype
    if dtype.is_float():
        values = values.fill_nan(None)
        whole = values.cast(pl.Int32, strict=False)
        if whole.null_count() == values.null_count() and (whole == values).all():
            return whole.cast(pl.String)
    if dtype.is_float() or dtype.is_decimal():
        return without_exponents(values.cast(pl.String))
    if dtype in (pl.Date, pl.Datetime):
        return _dates_as_text(values)
    if dtype == pl.Time:
        return values.dt.to_string("%H:%M:%S%.f")
    if dtype == pl.Duration:
        return values.dt.to_string("iso")
    return values.cast(pl.String)


def _dates_as_text(values: pl.Series) -> pl.Series:
    # Databases export an open end as the largest or smallest integer, which Polars panics on printing.
    ticks = values.to_physical().cast(pl.Float64)
    days = ticks / _TICKS_A_DAY[getattr(values.dtype, "time_unit", "day")]
    if (endless := (days.abs() > _MOST_DAYS).fill_null(False)).any():
        text = _dates_as_text(values.clone().scatter(endless.arg_true(), None))
        return (days * math.inf).cast(pl.String).zip_with(endless, text)
    if not isinstance(values.dtype, pl.Datetime):
        return values.cast(pl.String)
    text = values.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + ("%:z" if values.dtype.time_zone else ""))
    return text.str.replace(r" 00:00:00(?:[+-][0-9:]+)?$", "")


def without_exponents(text: pl.Series) -> pl.Series:
    """Numbers in their shortest plain form: 1.50e2 is 150. One too long to write out keeps its exponent."""
    text = text.str.strip_suffix(".0").replace(["", "+", "-", "-0"], ["0"] * 4)
    odd = (~text.str.contains(r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]*[1-9])?$")).arg_true()
    if odd.is_empty():
        return text
    distinct = text.gather(odd).unique()
    return text.replace(distinct, [_written_out(number) for number in distinct])


def _written_out(number: str) -> str:
    if (
        len(exponent := number.lower().partition("e")[2].lstrip("+-0")) > 9
        or int(exponent or 0) > MAX_EXPONENT
    ):
        return number
    value = Decimal(number)
    return format(value.normalize(_EXACT) or Decimal(0), "f") if value.is_finite() else number


class Digits(str):
    """A number that is kept as it was written, such as one in JSON."""

    __slots__ = ()


_NUMBER = (int, float, np.integer, np.floating, Decimal, Digits)


def from_objects(objects: Sequence[object]) -> Cells:
    """A column of Python values of any mix of types."""
    kinds = set(map(type, objects)) - {type(None)}
    if kinds == {bytes}:
        return Cells(pl.Series(values=objects, dtype=pl.Binary))
    if any(issubclass(kind, list | tuple | dict | set | np.ndarray | bytes) for kind in kinds):
        return unreadable(len(objects))
    if kinds <= {str}:
        return Cells(text_series(objects))
    numeric = {kind for kind in kinds if issubclass(kind, _NUMBER) and kind not in (bool, np.timedelta64)}
    plain = numeric - {int} | {str}
    text = text_series([str(value) if type(value) in plain else _text(value) for value in objects])
    typed = pl.Series([type(value) in numeric for value in objects])
    numbers = without_exponents(text.set(~typed, None).replace(["nan", "NaN"], None))
    return Cells(numbers.zip_with(typed, text), typed & numbers.is_not_null() if numeric else None)


def unreadable(height: int) -> Cells:
    """Stands for a column of lists or records, which is a fault only if someone asks for it."""
    return Cells(pl.Series(dtype=pl.List(pl.Null)).extend_constant(None, height))


def text_series(texts: Sequence[object]) -> pl.Series:
    try:
        return pl.Series(values=texts, dtype=pl.String)
    except UnicodeError:  # half of a surrogate pair, which Python allows and UTF-8 does not
        escaped = [text and str(text).encode(errors="backslashreplace").decode() for text in texts]
        return pl.Series(values=escaped, dtype=pl.String)


def _text(value: object) -> str | None:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    # Python refuses to print a very long integer, and Decimal does not.
    return None if value is None else str(Decimal(value) if isinstance(value, int) else value)
