"""A run of rows that are stored alike: one file or frame, or several files of one layout."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import polars as pl

from certune._errors import InputError
from certune._io.cells import Cells, shown, unreadable

# How much of a source is searched for its decimal mark, when a column does not show its own.
SAMPLE_ROWS, SAMPLE_COLUMNS = 2_000, 200


@dataclass
class Origin:
    """Where some rows came from, for messages."""

    name: str
    height: int
    unit: str = "row"
    lines: pl.Series | None = None
    """Each row's number in its source, if they do not simply count up from `first`."""
    first: int = 1
    header_line: int | None = None
    folders: dict[str, str | None] = field(default_factory=dict)
    """Columns given by the folders above a file, such as store=007."""
    notes: list[str] = field(default_factory=list)
    source: "Origin | None" = None
    """For a copy, whose rows count from 1: where they were in the user's file."""

    def place(self, row: int) -> str:
        number = self.first + row if self.lines is None else self.lines[row]
        return self.source.place(number - 1) if self.source else f"{self.unit} {number} of {self.name}"


class Part:
    """Columns in memory. A subclass may read them only when they are asked for."""

    unlisted: Sequence[str] = ()
    """Columns that can be asked for but are no part of the table otherwise: a pandas index."""

    def __init__(self, cells: dict[str, Cells], origins: list[Origin], separator: str | None = None) -> None:
        self._cells, self.origins, self.separator = cells, origins, separator
        self.columns = list(cells)

    @property
    def height(self) -> int:
        return sum(origin.height for origin in self.origins)

    def read(self, names: Sequence[str]) -> dict[str, Cells]:
        return {name: self._cells[name] for name in names}

    def dtype(self, name: str) -> pl.DataType:
        return self._cells[name].values.dtype

    def text_sample(self) -> list[pl.Series]:
        """The first written cells of the first text columns."""
        text = [cells for cells in self._cells.values() if cells.values.dtype == pl.String]
        return [cells.written().head(SAMPLE_ROWS) for cells in text[:SAMPLE_COLUMNS]]

    def layout(self) -> Hashable:
        """Equal for parts that can be joined."""
        if any(cells.codes is not None for cells in self._cells.values()):
            return id(self)
        return self.separator, frozenset((name, cells.values.dtype) for name, cells in self._cells.items())

    def joined(self, others: Sequence["Part"]) -> "Part":
        parts = [self, *others]
        sources = [part.read(self.columns) for part in parts]
        cells = {name: stacked([source[name] for source in sources]) for name in self.columns}
        return Part(cells, [origin for part in parts for origin in part.origins], self.separator)


def stacked(pieces: Sequence[Cells]) -> Cells:
    """Columns of one type, end to end."""
    if len({piece.values.dtype for piece in pieces}) > 1:  # text, and then lists
        return unreadable(sum(len(piece.values) for piece in pieces))
    values = pl.concat([piece.values for piece in pieces], rechunk=True)
    if all(piece.typed is None for piece in pieces):
        return Cells(values)
    typed = [
        pl.repeat(False, len(piece.values), eager=True) if piece.typed is None else piece.typed
        for piece in pieces
    ]
    return Cells(values, pl.concat(typed, rechunk=True))


def check_distinct(names: Sequence[str], where: str, remedy: str = "Rename one.") -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"There are {count} columns named {shown(name)} in {where}. {remedy}")
