"""Sizes past which input is refused, before it can exhaust the machine's memory."""

from certune._errors import InputError
from certune._memory import USE_PARQUET, size_text

MAX_COLUMNS = 100_000
MAX_CATEGORIES = 100_000
MAX_FILE_BYTES = 2 * 2**30
"""For a file that is read whole, after decompression. Parquet and most delimited files are not."""
MAX_EXPONENT = 1_000
"""For a number that is written out in full, digit by digit."""

TEXT_CELL_BYTES = 16
"""What Polars spends on a text cell, besides the characters of a long one."""


def check_columns(count: int, source: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{source} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Keep only the columns that "
            "you need, or pass arrays from Python."
        )


def check_file_size(size: int, source: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{source} holds at least {size_text(size)} uncompressed, and the limit for one file is "
            f"{size_text(MAX_FILE_BYTES)}. {USE_PARQUET}"
        )
