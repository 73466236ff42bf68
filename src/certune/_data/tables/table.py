"""A table whose columns are read in the roles that a caller gives them."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import narwhals as nw
import polars as pl

from certune._data.tables.options import ReadOptions
from certune._errors import InputError, unknown_name

_DEFAULTS = ReadOptions()


class Table:
    def __init__(self, frame: pl.DataFrame, options: ReadOptions) -> None:
        self._frame, self._options = frame, options
        self.columns: list[str] = frame.columns

    def resolve(self, name: str) -> str:
        if name in self.columns:
            return name
        matches = [column for column in self.columns if column.strip().lower() == name.strip().lower()]
        if len(matches) != 1:
            raise unknown_name("column", name, self.columns)
        return matches[0]

    def load(
        self,
        *,
        ids: Sequence[str] = (),
        numbers: Sequence[str] = (),
        labels: Sequence[str] = (),
        order: Sequence[str] = (),
        features: Sequence[str] = (),
        decimals: Sequence[str] = (),
    ) -> pl.DataFrame:
        loaded = [self._column(name).cast(pl.String) for name in (*ids, *decimals)]
        loaded += [self._text(name) for name in labels]
        loaded += [self._numbers(name) for name in numbers]
        for name in (*order, *features):
            try:
                loaded.append(self._numbers(name))
            except InputError:
                text = self._text(name)
                loaded.append(text.str.to_datetime().cast(pl.Int64) if name in order else text)
        return pl.DataFrame(loaded)

    def _column(self, name: str) -> pl.Series:
        return self._frame[self.resolve(name)].alias(name)

    def _text(self, name: str) -> pl.Series:
        return self._column(name).cast(pl.String).replace(["NA", ""], None)

    def _numbers(self, name: str) -> pl.Series:
        column = self._column(name)
        try:
            return (column if column.dtype.is_numeric() else self._text(name)).cast(pl.Float64).fill_nan(None)
        except pl.exceptions.InvalidOperationError:
            raise InputError(f"Column {name!r} must hold numbers.") from None


def open_table(sources: str | Path | Sequence[str | Path], options: ReadOptions = _DEFAULTS) -> Table:
    paths = [Path(source) for source in ([sources] if isinstance(sources, str | Path) else sources)]
    files = [file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    return Table(pl.concat([_read(file) for file in files]), options)


def _read(file: Path) -> pl.DataFrame:
    if file.suffix == ".parquet":
        return pl.read_parquet(file)
    content = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
    return pl.read_csv(content, infer_schema=False, separator="\t" if ".tsv" in file.suffixes else ",")


def frame_table(frame: Any, options: ReadOptions = _DEFAULTS) -> Table:
    return Table(nw.from_native(frame, eager_only=True).to_polars(), options)
