"""The spellings of a missing value."""

from string import ascii_lowercase

import polars as pl

from certune._io.options import ReadOptions

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#NV")
# Among text, "None", "Na" and "-" may well be categories, so the list is short and minds the case.
_AMONG_TEXT = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "NaT", "\\N", *_SPREADSHEET_ERRORS)
AMONG_NUMBERS = frozenset(
    {word.lower() for word in _AMONG_TEXT}
    | {
        "none",
        "nil",
        "missing",
        "n.a.",
        "(null)",
        "-nan",
        "+nan",
        "-",
        "--",
        "–",
        "—",
        ".",
        "..",
        "...",
        "…",
        "?",
    }
    # Stata's and SAS's .a to .z, and Eurostat's colon, which may have a flag.
    | {f"{mark}{letter}" for mark in (".", ":", ": ") for letter in (*ascii_lowercase, "_", "", "@c")}
)


def missing_among_text(text: pl.Series, options: ReadOptions) -> pl.Series:
    """Which of these tidied cells of a text column are missing."""
    return text.is_in(_AMONG_TEXT if options.na_values is None else options.na_values).fill_null(True)


def missing_among_numbers(text: pl.Series, options: ReadOptions) -> pl.Series:
    """Which of these tidied cells of a column of numbers or dates are missing."""
    spellings = [*AMONG_NUMBERS, *(word.lower() for word in options.na_values or ())]
    return text.str.to_lowercase().is_in(spellings).fill_null(True)


def missing_codes(options: ReadOptions) -> list[float]:
    """The numbers, such as -999, that the user says stand for a missing value."""
    if not options.na_values:
        return []
    codes = pl.Series(values=options.na_values, dtype=pl.String).cast(pl.Float64, strict=False)
    return codes.drop_nans().drop_nulls().unique().to_list()
