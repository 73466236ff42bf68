"""Read Parquet lazily: the footer when a file is opened, and columns when they are asked for."""

import contextlib
import copy
import errno
import os
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from certune._errors import InputError
from certune._io.cells import Cells, tidy_name
from certune._io.layout import is_index_name
from certune._io.limits import TEXT_CELL_BYTES, check_columns
from certune._io.parts import SAMPLE_COLUMNS, SAMPLE_ROWS, Origin, Part, check_distinct
from certune._io.unpacking import first_line
from certune._memory import USE_LESS, check_memory


class ParquetPart(Part):
    """Parquet files of one schema. A file that came through a pipe or an archive is held as bytes."""

    is_reachable = True
    """Whether the files are the user's own, which a cluster's workers may read too."""

    def __init__(self, file: Path | bytes, name: str) -> None:
        self._files = [file.absolute() if isinstance(file, Path) else file]
        with reading(name):
            self._stamps = [_stamp(file)]
            scan = _scan(self._files)
            self._schema = scan.collect_schema()
            check_columns(len(self._schema), name)
            super().__init__({}, [Origin(name, scan.select(pl.len()).collect().item())])
        stored = [each for each in self._schema if not is_index_name(tidy_name(each))]
        self.columns = [tidy_name(each) for each in stored]
        check_distinct(self.columns, name)
        self._stored_names = dict(zip(self.columns, stored, strict=True))

    @property
    def is_lazy(self) -> bool:
        return all(isinstance(file, Path) for file in self._files)

    def files(self) -> list["ParquetPart"]:
        """One part for each file."""
        parts = [copy.copy(self) for _ in self._files]
        for part, file, stamp, origin in zip(parts, self._files, self._stamps, self.origins, strict=True):
            part._files, part._stamps, part.origins = [file], [stamp], [origin]
        return parts

    def rows(self, chosen: range | NDArray[np.int64]) -> "ParquetPart":
        """Some of the rows, in rising order, of a part that is one run of one file."""
        part, origin = copy.copy(self), self.origins[0]
        if isinstance(chosen, range):
            part.origins = [replace(origin, height=len(chosen), first=origin.first + chosen.start)]
        else:
            part.origins = [replace(origin, height=len(chosen), lines=pl.Series(chosen + origin.first))]
        return part

    def continued(self, other: "ParquetPart") -> "ParquetPart | None":
        """Two runs as one, if the other's rows are the next in the same file."""
        own, later = self.origins[0], other.origins[0]
        is_next = self._files == other._files and own.first + own.height == later.first
        return (
            self.rows(range(own.height + later.height))
            if is_next and own.lines is later.lines is None
            else None
        )

    def holding(self, names: Sequence[str]) -> "ParquetPart":
        part = copy.copy(self)
        part._cells = self.read([name for name in names if name in self._stored_names])
        return part

    def read(self, names: Sequence[str]) -> dict[str, Cells]:
        if all(name in self._cells for name in names):
            return super().read(names)
        stored = [self._stored_names[name] for name in names]
        row_bytes = sum(8 if self._schema[name].is_numeric() else TEXT_CELL_BYTES for name in stored)
        check_memory(self.height * row_bytes, f"{len(stored):,} columns of {self.height:,} rows", USE_LESS)
        frame = self._collect(stored, None)
        return {name: Cells(column) for name, column in zip(names, frame.get_columns(), strict=True)}

    def dtype(self, name: str) -> pl.DataType:
        return self._schema[self._stored_names[name]]

    def text_sample(self) -> list[pl.Series]:
        text = [name for name, dtype in self._schema.items() if dtype == pl.String]
        return [Cells(column).values for column in self._collect(text[:SAMPLE_COLUMNS], SAMPLE_ROWS)]

    def layout(self) -> Hashable:
        return tuple(self._schema.items())

    def joined(self, others: Sequence[Part]) -> Part:
        parts = [part for part in (self, *others) if isinstance(part, ParquetPart)]
        whole = copy.copy(self)
        whole._files = [file for part in parts for file in part._files]
        whole._stamps = [stamp for part in parts for stamp in part._stamps]
        whole.origins = [origin for part in parts for origin in part.origins]
        return whole

    def _collect(self, stored: list[str], rows: int | None) -> pl.DataFrame:
        for file, stamp, origin in zip(self._files, self._stamps, self.origins, strict=True):
            with reading(origin.name):
                if _stamp(file) != stamp:
                    raise InputError(f"{origin.name} changed while it was in use. Start again.")
        # By position, because Polars takes a name such as ^a$ or * for a pattern.
        positions = {name: at for at, name in enumerate(self._schema)}
        wanted = pl.nth([positions[name] for name in stored])
        try:
            with reading(self.origins[0].name):
                scan = _scan(self._files).select(wanted)
                first, lines = self.origins[0].first, self.origins[0].lines
                if lines is None or rows is not None:
                    return scan.slice(first - 1, min(rows or self.height, self.height)).collect()
                return scan.slice(first - 1, lines[-1] - first + 1).collect()[lines - first]
        except InputError:
            for file, origin in zip(self._files, self.origins, strict=True):  # name the right file
                with reading(origin.name):
                    _scan([file]).select(wanted).collect()
            raise


def _scan(files: list[Path | bytes]) -> pl.LazyFrame:
    paths = [file for file in files if isinstance(file, Path)]
    if len(paths) == len(files):
        return pl.scan_parquet(paths, glob=False, hive_partitioning=False)
    return pl.concat([pl.scan_parquet(each, glob=False, hive_partitioning=False) for each in files])


def _stamp(file: Path | bytes) -> tuple[int, int] | None:
    if isinstance(file, bytes):
        return None
    status = file.stat()
    return status.st_size, status.st_mtime_ns


@contextlib.contextmanager
def reading(name: str, kind: str = "Parquet") -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if os.strerror(errno.ENOMEM) in str(error):  # Polars gives no errno, and the file is not at fault
            raise MemoryError(f"There is too little memory to read {name}.") from None
        raise InputError(
            f"Cannot read {name} as {kind} ({first_line(error)}). Write or copy it again."
        ) from None
