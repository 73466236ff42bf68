"""The table of each instance's losses. It can be a run's largest object, so it is handled in pieces."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

PIECE = 2**16  # rows


@dataclass(frozen=True)
class Losses:
    height: int
    columns: Mapping[str, Callable[[int, int], pl.Series]]
    """Each gives some of its rows, as `Series.slice` does."""
    runs: bytes | None = None
    """A Parquet file of the losses that the search saw, for a user's own objective."""

    @classmethod
    def of(cls, frame: pl.DataFrame, runs: bytes | None = None) -> "Losses":
        return cls(len(frame), {column.name: column.slice for column in frame}, runs)

    def rows(self, start: int, length: int) -> pl.DataFrame:
        return pl.DataFrame({name: column(start, length) for name, column in self.columns.items()})

    def whole(self) -> pl.DataFrame:
        return self.rows(0, self.height)

    def pieces(self, names: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        own = self if names is None else Losses(self.height, {name: self.columns[name] for name in names})
        return (own.rows(start, PIECE) for start in range(0, self.height, PIECE))

    def held_out(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        return (piece.filter(piece["role"] == "held_out") for piece in self.pieces(["role", *names]))

    def digest(self, first: bytes, methods: Sequence[str]) -> str:
        """Of `first`, and then of the table."""
        running = hashlib.sha256(first)
        losses = [f"{name}{suffix}" for name in methods for suffix in ("", "_unclipped")]
        for names, kind in ((["train_rows", "validation_rows"], "<i8"), (losses, "<f8")):
            for piece in self.pieces(names):
                columns = pl.DataFrame([each.alias(str(at)) for at, each in enumerate(piece)])
                running.update(columns.fill_null(-1).to_numpy().astype(kind).tobytes())
        for at, name in enumerate(each.name for each in self.rows(0, 0) if each.dtype == pl.String):
            running.update(b"\x1e" * (at > 0))
            # Polars 1.36 can panic in str.join. A series loses its name, which might pass for a pattern.
            texts = (piece.to_series().alias("").drop_nulls().to_list() for piece in self.pieces([name]))
            for place, some in enumerate(filter(None, texts)):
                running.update(("\x1f" * (place > 0) + "\x1f".join(some)).encode())
        return running.hexdigest()[:32]

    def gains(self, baseline: str) -> pl.Series:
        """By how much each held-out instance's clipped loss is below this baseline's."""
        return pl.concat([each[baseline] - each["tuned"] for each in self.held_out([baseline, "tuned"])])
