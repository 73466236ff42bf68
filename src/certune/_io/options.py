"""The options that settle what a file leaves ambiguous."""

import codecs
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from certune._errors import InputError
from certune._notices import option

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_DECIMAL_NAMES = {".": ".", ",": ",", "point": ".", "comma": ","}
_DATE_ORDERS = {order: order for order in ("dmy", "mdy", "ymd")}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a table. Whatever is left out is found from the data, or asked for by an error."""

    sheet: str | None = None
    """The workbook's sheet: its name, or its number counting from 1."""
    separator: str | None = None
    """The character between a text file's cells."""
    decimal: str | None = None
    """The decimal mark, "." or ",". The other may then separate thousands."""
    encoding: str | None = None
    """A text file's encoding, by any name that Python knows."""
    header_line: int | None = None
    """The line, or the sheet's row, that holds the column names, counting from 1."""
    date_order: str | None = None
    """How to read 01/02/03: "dmy", "mdy" or "ymd"."""
    categorical: Sequence[str] = ()
    """Features to take as text, whatever they look like."""
    na_values: Sequence[str] | None = None
    """The spellings of a missing value: among text these alone, among numbers the usual ones too."""

    def __post_init__(self) -> None:
        def settle(field: str, read: Callable[[Any], object], takes: str = "") -> None:
            if (given := getattr(self, field)) is not None:
                if (value := read(given)) is None:
                    raise InputError(f"{option(field)} takes {takes}, not {given!r}.")
                object.__setattr__(self, field, value)

        settle("sheet", str)
        settle("separator", _separator, "one punctuation mark, 'tab' or 'space'")
        settle("decimal", lambda given: _DECIMAL_NAMES.get(str(given).lower()), "'point' or 'comma'")
        settle("encoding", _encoding, "a name such as utf-8 or cp1252")
        settle(
            "header_line", lambda n: n if type(n) is int and n > 0 else None, "a line number, counting from 1"
        )
        settle("date_order", lambda given: _DATE_ORDERS.get(str(given).lower()), "dmy, mdy or ymd")
        settle("na_values", _texts)
        object.__setattr__(self, "categorical", () if self.categorical is None else _texts(self.categorical))


def _separator(given: object) -> str | None:
    mark = _SEPARATOR_NAMES.get(str(given).lower(), str(given))
    return (
        mark if len(mark) == 1 and mark.isascii() and not mark.isalnum() and mark not in '"\r\n\0' else None
    )


def _encoding(given: str) -> str | None:
    try:
        "a".encode(given)  # unlike codecs.lookup, this refuses "zip" and other codecs that are not for text
        return codecs.lookup(given).name
    except (LookupError, TypeError, ValueError):
        return None


def _texts(given: object) -> tuple[str, ...]:
    return tuple(map(str, given if isinstance(given, Iterable) and not isinstance(given, str) else [given]))
