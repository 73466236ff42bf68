"""The table of each instance's losses. It can be a run's largest object, so it is handled in pieces."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

PIECE = 2**16  # rows


@dataclass(frozen=True)
class Losses:
    height: int
    columns: Mapping[str, Callable[[int, int], pl.Series]]
    """Each gives some of its rows, as `Series.slice` does."""

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "Losses":
        return cls(len(frame), {column.name: column.slice for column in frame})

    def rows(self, start: int, length: int) -> pl.DataFrame:
        return pl.DataFrame({name: column(start, length) for name, column in self.columns.items()})

    def whole(self) -> pl.DataFrame:
        return self.rows(0, self.height)

    def pieces(self, names: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        own = self if names is None else Losses(self.height, {name: self.columns[name] for name in names})
        return (own.rows(start, PIECE) for start in range(0, self.height, PIECE))

    def held_out(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        return (piece.filter(piece["role"] == "held_out") for piece in self.pieces(["role", *names]))

    def gains(self, baseline: str) -> pl.Series:
        """By how much each held-out instance's clipped loss is below this baseline's."""
        return pl.concat([each[baseline] - each["tuned"] for each in self.held_out([baseline, "tuned"])])
