"""Writing a table that is never in memory at once."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl


def write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Polars cannot append to a Parquet file, so the pieces wait on the disk."""
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as waiting, path.open("wb") as file:
        pieces: list[Path] = []
        for frame in frames:
            pieces.append(Path(waiting, str(len(pieces))))
            frame.write_parquet(pieces[-1], compression="uncompressed", statistics=False)
        pl.scan_parquet(pieces, glob=False, hive_partitioning=False).sink_parquet(file)
