"""Hashes of ids that are the same on every machine and in every release."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
import polars as pl

from certune._arrays import Hashes, Ints
from certune._data import frames
from certune._io import Table

_SEPARATOR = "\x1f"
_AT_A_TIME = 2**16


def keys(ids: pl.DataFrame) -> pl.Series:
    """One text for each row of ids, different for different rows."""
    parts = pl.all().str.replace_all(_SEPARATOR, _SEPARATOR + "+", literal=True)
    return frames.numbered(ids).select(pl.concat_str(parts, separator=_SEPARATOR + "|")).to_series()


def columns(keys: pl.Series) -> pl.DataFrame:
    """The ids that gave these keys."""
    parts = keys.str.split(_SEPARATOR + "|")
    ids = pl.DataFrame({str(at): parts.list.get(at) for at in range(len(parts[0]))})
    return ids.select(pl.all().str.replace_all(_SEPARATOR + "+", _SEPARATOR, literal=True))


def afresh(ids: pl.DataFrame) -> pl.DataFrame:
    """Text that was picked from a column keeps all that column's characters alive, and this does not."""
    return pl.DataFrame([(frames.unnamed(column) + "").alias(column.name) for column in ids])


def readable(key: str) -> str:
    return key.replace(_SEPARATOR + "|", ", ").replace(_SEPARATOR + "+", _SEPARATOR)


def names(ids: pl.DataFrame) -> list[str]:
    return [readable(key) for key in keys(ids)]


def stable_hashes(texts: pl.Series, seed: int, purpose: str) -> Hashes:
    """BLAKE2b of each text. Different purposes give unrelated hashes."""
    prefix, digests = blake2b(f"{purpose}:{seed}:".encode(), digest_size=8), bytearray()
    for start in range(0, len(texts), _AT_A_TIME):
        for text in texts.slice(start, _AT_A_TIME).cast(pl.Binary).to_list():
            (own := prefix.copy()).update(text)
            digests += own.digest()
    return np.frombuffer(digests, dtype="<u8").astype(np.uint64, copy=False)


def first_seen(ids: pl.DataFrame) -> tuple[Ints, Ints]:
    """Number the distinct rows as they first appear: each row's number, and each number's first row."""
    if len(ids) < 2:
        return np.arange(len(ids)), np.arange(len(ids))
    table = frames.numbered(ids)
    first = table.with_row_index("row").select(pl.col("row").min().over(table.columns)).to_series().to_numpy()
    is_first = first == np.arange(len(first))
    return (np.cumsum(is_first) - 1)[first], np.flatnonzero(is_first)


def row_levels(table: Table, names: Sequence[str]) -> Ints:
    """Each row's level of the factor that the columns `names` make, numbered as they first appear."""
    stretches = table.stretches(names)
    return np.asarray(first_seen(stretches.ids)[0].repeat(stretches.lengths), dtype=np.int64)
