"""Write a table as CSV, TSV or Parquet."""

import gzip
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from certune._atomic import atomic_path, check_writable
from certune._errors import InputError
from certune._notices import option
from certune._parquet import write_parquet

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".csv.gz": ",", ".tsv.gz": "\t"}
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
_SIGNED_NUMBER = r"^[+-](?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)?$"
_ROWS_AT_A_TIME = 100_000


def write_table(
    table: pl.DataFrame | Iterable[pl.DataFrame], destination: Path | None, *, overwrite: bool
) -> None:
    """Write a table or its pieces in the format that the extension names, or CSV on standard output for None."""
    frames = [table] if isinstance(table, pl.DataFrame) else table
    if destination is None:
        _print(frames)
        return
    ending = _checked_ending(destination, overwrite)
    with atomic_path(destination) as temporary:
        if ending == ".parquet":
            write_parquet(frames, temporary)
            return
        texts = (text.encode() for text in _delimited(frames, _SEPARATORS[ending]))
        with temporary.open("wb") as file:
            if ending.endswith(".gz"):
                with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
                    packed.writelines(texts)
            else:
                file.writelines(texts)


def check_destination(destination: Path, *, overwrite: bool) -> None:
    """Raise now whatever `write_table` would hold against this destination after the work is done."""
    _checked_ending(destination, overwrite)
    check_writable(destination)


def _checked_ending(destination: Path, overwrite: bool) -> str:
    endings = [ending for ending in (*_SEPARATORS, ".parquet") if str(destination).lower().endswith(ending)]
    if not endings:
        raise InputError(
            f"Cannot tell what to write to {destination}. End its name in .csv, .tsv or .parquet."
        )
    if os.path.isfile(destination) and not overwrite:  # noqa: PTH113 (Path's own raises for a bad name)
        raise InputError(f"{destination} already exists. Give {option('overwrite', True)} to replace it.")
    return endings[0]


def _print(frames: Iterable[pl.DataFrame]) -> None:
    # UTF-8 whatever the locale, which might not be able to spell the ids.
    binary = getattr(sys.stdout, "buffer", None)
    sys.stdout.flush()
    for text in _delimited(frames, ","):
        if binary is None:
            sys.stdout.write(text)
        else:
            binary.write(text.encode())
    sys.stdout.flush()


def _delimited(frames: Iterable[pl.DataFrame], separator: str) -> Iterator[str]:
    for place, frame in enumerate(frames):
        if place == 0:
            names = _as_text(pl.Series(values=frame.columns, dtype=pl.String))
            yield pl.DataFrame([names.to_list()], orient="row").write_csv(
                separator=separator, include_header=False
            )
        for rows in frame.iter_slices(_ROWS_AT_A_TIME):
            columns = {
                str(at): _as_text(column) if column.dtype in (pl.String, pl.Categorical, pl.Enum) else column
                for at, column in enumerate(rows.get_columns())
            }
            yield pl.DataFrame(columns).write_csv(separator=separator, include_header=False)


def _as_text(cells: pl.Series) -> pl.Series:
    """A leading apostrophe is how spreadsheets mark a cell as text."""
    text = cells.cast(pl.String).rename("")
    if text.head(100).str.contains("^-[0-9]").any():  # parsing numbers is quicker than matching them
        rest = text.filter(~text.cast(pl.Float64, strict=False).is_finite().fill_null(False))
        if not rest.str.contains(_FORMULA).any():
            return text
    would_run = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
    return ("'" + text).zip_with(would_run.fill_null(False), text) if would_run.any() else text
