"""Text that can be read without the rest of its table. A ValueError says that it takes the table to tell."""

import re
from collections.abc import Iterable, Sequence

from certune._io.dates import date_keys
from certune._io.missing import AMONG_NUMBERS
from certune._io.numbers import POINT_OR_THOUSANDS
from certune._io.options import ReadOptions

_NUMBER = re.compile("[+-]?[0-9]+(?:[.,][0-9]+)?(?:[eE][+-]?[0-9]+)?")
_TIDY, _MAY_BE_A_NUMBER = re.compile("[!-~](?:[ -~]*[!-~])?"), re.compile("[+-]?[0-9]*[.,]?[0-9]*-?")


def sure_number(text: str, beside: Iterable[object], earlier: ReadOptions) -> float | None:
    """Of the only row, whose cells are `beside`, of a sequel to an `earlier` table. None if it is missing."""
    if not text or text.lower() in AMONG_NUMBERS:
        return None
    if earlier.na_values or not _NUMBER.fullmatch(text):
        raise ValueError
    if POINT_OR_THOUSANDS.fullmatch(plain := text.replace(",", ".")) and (
        earlier.decimal == ","
        or any("," in each or each.count(".") > 1 for each in beside if isinstance(each, str))
    ):
        raise ValueError
    return float(plain)


def sure_dates(texts: Sequence[str], earlier: ReadOptions) -> list[int]:
    """A whole column, in microseconds since 1970."""
    codes = [each.lower() for each in earlier.na_values or ()]
    if any(
        not _TIDY.fullmatch(each) or _MAY_BE_A_NUMBER.fullmatch(each) or each.lower() in codes
        for each in texts
    ):
        raise ValueError
    if not isinstance(keys := date_keys(texts, earlier.date_order), list):
        raise ValueError
    return keys
