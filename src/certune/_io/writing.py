"""Write a table as CSV, TSV or Parquet."""

import gzip
import io
import os
import sys
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

import polars as pl

from certune._atomic import atomic_path, check_writable
from certune._errors import InputError
from certune._notices import option
from certune._parquet import write_parquet

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".csv.gz": ",", ".tsv.gz": "\t"}
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
_SIGNED_NUMBER = r"^[+-](?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)?$"
_CELLS_AT_A_TIME = 2**18


def write_table(
    table: pl.DataFrame | Iterable[pl.DataFrame],
    destination: Path | None,
    *,
    overwrite: bool,
    numbers: Container[str] = (),
) -> None:
    """Write a table or its pieces in the format that the extension names, or CSV on standard output for None.

    `numbers` are columns whose text has been read as numbers, and so holds no formula.
    """
    frames = [table] if isinstance(table, pl.DataFrame) else table
    if destination is None:
        _print(_delimited(frames, ",", numbers))
        return
    ending = _checked_ending(destination, overwrite)
    with atomic_path(destination) as temporary:
        if ending == ".parquet":
            write_parquet(frames, temporary)
            return
        texts = _delimited(frames, _SEPARATORS[ending], numbers)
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


def _print(texts: Iterable[bytes]) -> None:
    # UTF-8 whatever the locale, which might not be able to spell the ids.
    binary = getattr(sys.stdout, "buffer", None)
    sys.stdout.flush()
    for text in texts:
        if binary is None:
            sys.stdout.write(text.decode())
        else:
            binary.write(text)
    sys.stdout.flush()


def _delimited(frames: Iterable[pl.DataFrame], separator: str, numbers: Container[str]) -> Iterator[bytes]:
    def written(rows: pl.DataFrame) -> bytes:
        rows.write_csv(text := io.BytesIO(), separator=separator, include_header=False)
        return text.getvalue()

    for place, frame in enumerate(frames):
        if place == 0:
            names = _as_text(pl.Series(values=frame.columns, dtype=pl.String))
            yield written(pl.DataFrame([names.to_list()], orient="row"))
        columns = {
            str(at): _as_text(column)
            if column.dtype in (pl.String, pl.Categorical, pl.Enum) and column.name not in numbers
            else column
            for at, column in enumerate(frame.get_columns())
        }
        yield from map(written, pl.DataFrame(columns).iter_slices(_CELLS_AT_A_TIME // frame.width + 1024))


def _as_text(cells: pl.Series) -> pl.Series:
    """A leading apostrophe is how spreadsheets mark a cell as text."""
    text = cells.cast(pl.String).rename("")
    if text.head(100).str.contains("^-[0-9]").any():  # parsing numbers is quicker than matching them
        rest = text.filter(~text.cast(pl.Float64, strict=False).is_finite().fill_null(False))
        if not rest.str.contains(_FORMULA).any():
            return text
    would_run = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
    return ("'" + text).zip_with(would_run.fill_null(False), text) if would_run.any() else text
