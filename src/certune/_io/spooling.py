"""Delimited text that is too large to hold: it is parsed piece by piece, into temporary Parquet files."""

import math
import re
import shutil
import tempfile
import weakref
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import IO

import polars as pl

from certune._atomic import is_disk_full
from certune._errors import CertuneError
from certune._io.cells import Cells
from certune._io.limits import check_file_size
from certune._io.missing import missing_among_numbers
from certune._io.options import ReadOptions
from certune._io.parquet import ParquetPart
from certune._io.parts import Part
from certune._io.unpacking import unpacking
from certune._memory import check_memory

MOST_BYTES_HELD = 2**27
PIECE_BYTES = 2**24
_MOST_LINES_IN_A_CELL, _FIRST_CELLS = 1000, 200


class SpooledPart(ParquetPart):
    """Every row keeps its line, and every cell its text unless `Spool.kept` finds it a float."""

    is_reachable = False

    def __init__(self, part: Part, file: Path, spool: "Spool") -> None:
        [origin], cells = part.origins, part.read(part.columns)
        pl.DataFrame({name: spool.kept(each) for name, each in cells.items()}).write_parquet(
            file, compression="uncompressed", statistics=False, row_group_size=2**15
        )
        super().__init__(file, origin.name)
        self.origins = [replace(origin, first=1, lines=None, source=origin)]
        self.separator, self._spool = part.separator, spool  # the files last as long as a part does

    def layout(self) -> Hashable:
        return self.separator, super().layout()

    def text_sample(self) -> list[pl.Series]:
        """Each column of floats has shown a decimal point."""
        return super().text_sample() + [pl.Series(["0.5"])] * self._schema.dtypes().count(pl.Float64())


class Spool:
    def __init__(self, options: ReadOptions, verbatim: bool) -> None:
        self.bytes, self._files, self._options, self._verbatim = 0, 0, options, verbatim

    def kept(self, cells: Cells) -> pl.Series:
        """Floats that a program printed in full are no labels or dates, and are parsed once and not in each pass."""
        if self._verbatim or self._options.decimal == ",":
            return cells.values
        first = list(filter(None, cells.values.head(_FIRST_CELLS).to_list()))
        text = " ".join([*first, ""])
        if 2 * len(re.findall(r"\.[0-9]{8}", text)) <= len(first) or re.search(r"\.[0-9]+0 ", text):
            return cells.values
        floats = cells.values.cast(pl.Float64, strict=False)
        are_gaps = (
            not floats.has_nulls()
            or missing_among_numbers(cells.values.filter(floats.is_null()).unique(), self._options).all()
        )
        return floats if are_gaps and math.isfinite(floats.sum()) else cells.values

    @cached_property
    def _folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="certune-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    def stored(self, part: Part) -> Part:
        """On disk, if it is delimited text and there is much of that."""
        if self.bytes <= MOST_BYTES_HELD or part.separator is None or isinstance(part, SpooledPart):
            return part
        self._files += 1
        try:
            return SpooledPart(part, self._folder / f"{self._files}.parquet", self)
        except (OSError, pl.exceptions.PolarsError) as error:
            if not is_disk_full(error):
                raise
            raise CertuneError(
                f"There is no room in {tempfile.gettempdir()} for a copy of {part.origins[0].name}. Free some space, "
                "or set TMPDIR to another folder."
            ) from None


def pieces(stream: IO[bytes], name: str) -> Iterator[tuple[bytes, bool]]:
    """Whole rows, and whether they are the last. The last piece is long enough to hold any notes below them."""
    check_memory(4 * PIECE_BYTES, name)  # two pieces, and the copies that join them
    with unpacking(name):
        text = stream.read(PIECE_BYTES)
        while True:
            rest = _rest_of_the_row(text, stream, name)
            if len(more := stream.read(PIECE_BYTES)) < PIECE_BYTES:
                yield b"".join([text, *rest, more]), True
                return
            yield b"".join([text, *rest]), False
            text = more


def _rest_of_the_row(text: bytes, stream: IO[bytes], name: str) -> list[bytes]:
    """To a line feed outside quotes. An inch mark upsets their count, but then cells hardly hold line breaks too."""
    lines, size = [], len(text)
    quotes = text.count(b'"') if b'"' in text else 0  # searching is ten times quicker than counting
    while line := stream.readline(PIECE_BYTES):
        lines.append(line)
        quotes, size = quotes + line.count(b'"'), size + len(line)
        check_file_size(size, name)
        if line.endswith(b"\n") and (quotes % 2 == 0 or len(lines) >= _MOST_LINES_IN_A_CELL):
            break
    return lines
