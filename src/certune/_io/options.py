"""The options that settle what a file leaves ambiguous."""

import codecs
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from certune._errors import InputError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_DECIMAL_NAMES = {".": ".", ",": ",", "point": ".", "comma": ","}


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
        checked = {
            "sheet": None if self.sheet is None else str(self.sheet),
            "separator": _separator(self.separator),
            "decimal": _decimal(self.decimal),
            "encoding": _encoding(self.encoding),
            "header_line": _header_line(self.header_line),
            "date_order": _date_order(self.date_order),
            "categorical": _texts(self.categorical),
            "na_values": None if self.na_values is None else _texts(self.na_values),
        }
        for field, value in checked.items():
            object.__setattr__(self, field, value)


def _separator(given: str | None) -> str | None:
    if given is None:
        return None
    separator = _SEPARATOR_NAMES.get(str(given).lower(), str(given))
    if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n\0':
        raise InputError(f"--separator takes one punctuation mark, 'tab' or 'space', not {given!r}.")
    return separator


def _decimal(given: str | None) -> str | None:
    if given is None:
        return None
    if (mark := _DECIMAL_NAMES.get(str(given).lower())) is None:
        raise InputError(f"--decimal takes 'point' or 'comma', not {given!r}.")
    return mark


def _encoding(given: str | None) -> str | None:
    if given is None:
        return None
    try:
        "a".encode(given)  # unlike codecs.lookup, this refuses "zip" and other codecs that are not for text
        return codecs.lookup(given).name
    except (LookupError, TypeError, ValueError):
        raise InputError(f"--encoding takes a name such as utf-8 or cp1252, not {given!r}.") from None


def _header_line(given: int | None) -> int | None:
    if given is not None and (not isinstance(given, int) or isinstance(given, bool) or given < 1):
        raise InputError(f"--header-line takes a line number, counting from 1, not {given!r}.")
    return given


def _date_order(given: str | None) -> str | None:
    if given is None:
        return None
    if str(given).lower() not in ("dmy", "mdy", "ymd"):
        raise InputError(f"--date-order takes dmy, mdy or ymd, not {given!r}.")
    return given.lower()


def _texts(given: object) -> tuple[str, ...]:
    if given is None:
        return ()
    if isinstance(given, str) or not isinstance(given, Iterable):
        return (str(given),)
    return tuple(str(each) for each in given)
