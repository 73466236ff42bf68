"""Write a table as CSV, TSV or Parquet."""

import sys
from pathlib import Path

import polars as pl

from certune._data.tables.atomic import atomic_path
from certune._errors import InputError

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
_SIGNED_NUMBER = r"^(?:[+-](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[+-])$"
_ROWS_AT_A_TIME = 100_000


def write_table(frame: pl.DataFrame, destination: Path | None, *, overwrite: bool) -> None:
    """Write in the format that the extension names, or CSV on standard output for None."""
    if destination is None:
        safe = _without_formulas(frame)
        for start in range(0, max(safe.height, 1), _ROWS_AT_A_TIME):
            sys.stdout.write(safe.slice(start, _ROWS_AT_A_TIME).write_csv(include_header=start == 0))
        return
    destination = Path(destination)
    _check_name(destination, overwrite)
    with atomic_path(destination) as temporary:
        if separator := _SEPARATORS.get(destination.suffix.lower()):
            _without_formulas(frame).write_csv(temporary, separator=separator)
        else:
            frame.write_parquet(temporary)


def _check_name(destination: Path, overwrite: bool) -> None:
    if destination.suffix.lower() not in (*_SEPARATORS, ".parquet"):
        raise InputError(
            f"Cannot tell what to write to {destination}. End its name in .csv, .tsv or .parquet."
        )
    if destination.is_file() and not overwrite:
        raise InputError(f"{destination} already exists. Give --force to replace it.")


def _without_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    names = pl.DataFrame({"name": frame.columns}, {"name": pl.String}).select(_as_text(pl.col("name")))
    return frame.with_columns(_as_text(text).name.keep()).rename(
        dict(zip(frame.columns, names.to_series(), strict=True))
    )


def _as_text(cell: pl.Expr) -> pl.Expr:
    """A leading apostrophe is how spreadsheets mark a cell as text."""
    would_run = cell.str.contains(_FORMULA) & ~cell.str.contains(_SIGNED_NUMBER)
    return cell.str.replace("^", "'").pipe(lambda quoted: pl.when(would_run).then(quoted).otherwise(cell))
