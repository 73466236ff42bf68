"""Delimited text that is too large to hold: it is parsed piece by piece, into temporary Parquet files."""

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
from certune._io.limits import check_file_size
from certune._io.parquet import ParquetPart
from certune._io.parts import Part
from certune._io.unpacking import unpacking
from certune._memory import check_memory

MOST_BYTES_HELD = 2**27
PIECE_BYTES = 2**25
_MOST_LINES_IN_A_CELL = 1000


class SpooledPart(ParquetPart):
    """Every cell is still text, and every row keeps its line."""

    is_reachable = False

    def __init__(self, part: Part, file: Path, spool: "Spool") -> None:
        [origin], cells = part.origins, part.read(part.columns)
        pl.DataFrame({name: each.values for name, each in cells.items()}).write_parquet(
            file, compression="uncompressed", statistics=False, row_group_size=2**15
        )
        super().__init__(file, origin.name)
        self.origins = [replace(origin, first=1, lines=None, source=origin)]
        self.separator, self._spool = part.separator, spool  # the files last as long as a part does

    def layout(self) -> Hashable:
        return self.separator, super().layout()


class Spool:
    def __init__(self) -> None:
        self.bytes, self._files = 0, 0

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
    check_memory(4 * PIECE_BYTES, name)  # two pieces, and the copies that cut and join them
    with unpacking(name):
        text = stream.read(PIECE_BYTES)
        while len(more := stream.read(PIECE_BYTES)) == PIECE_BYTES:
            if end := _last_row_end(text):
                yield text[:end], False
            text = text[end:] + more
            check_file_size(len(text), name)
        yield text + more, True


def _last_row_end(text: bytes) -> int:
    """Outside quotes. An inch mark upsets their count, but then cells hardly hold line breaks too."""
    end = last = text.rfind(b"\n") + 1
    quotes = text.count(b'"', 0, end) if b'"' in text else 0  # searching is ten times quicker than counting
    for _ in range(_MOST_LINES_IN_A_CELL):
        if quotes % 2 == 0:
            return end or last
        before = text.rfind(b"\n", 0, end - 1) + 1
        quotes, end = quotes - text.count(b'"', before, end), before
    return last
