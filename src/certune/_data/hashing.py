"""Hashes of ids that are the same on every machine and in every release."""

from hashlib import blake2b

import numpy as np
import polars as pl

from certune._arrays import Hashes, Ints
from certune._data import literal

_SEPARATOR = "\x1f"


def keys(ids: pl.DataFrame) -> pl.Series:
    """One text for each row of ids, different for different rows."""
    parts = pl.all().str.replace_all(_SEPARATOR, _SEPARATOR + "+", literal=True)
    return literal.numbered(ids).select(pl.concat_str(parts, separator=_SEPARATOR + "|")).to_series()


def columns(keys: pl.Series) -> pl.DataFrame:
    """The ids that gave these keys."""
    parts = keys.str.split(_SEPARATOR + "|")
    ids = pl.DataFrame({str(at): parts.list.get(at) for at in range(len(parts[0]))})
    return ids.select(pl.all().str.replace_all(_SEPARATOR + "+", _SEPARATOR, literal=True))


def readable(key: str) -> str:
    return key.replace(_SEPARATOR + "|", ", ").replace(_SEPARATOR + "+", _SEPARATOR)


def names(ids: pl.DataFrame) -> list[str]:
    return [readable(key) for key in keys(ids)]


def stable_hashes(texts: pl.Series, seed: int, purpose: str) -> Hashes:
    """BLAKE2b of each text. Different purposes give unrelated hashes."""
    prefix = f"{purpose}:{seed}:"
    digests = b"".join(blake2b((prefix + text).encode(), digest_size=8).digest() for text in texts.to_list())
    return np.frombuffer(digests, dtype="<u8").astype(np.uint64)


def first_seen(ids: pl.DataFrame) -> tuple[Ints, Ints]:
    """Number the distinct rows as they first appear: each row's number, and each number's first row."""
    table = literal.numbered(ids)
    first = table.select(pl.int_range(pl.len()).alias("row"), pl.all())
    first_row = first.select(pl.col("row").min().over(table.columns)).to_series().to_numpy()
    is_first = first_row == np.arange(len(ids))
    return (np.cumsum(is_first) - 1)[first_row], np.flatnonzero(is_first)
