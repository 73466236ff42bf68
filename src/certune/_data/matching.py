"""Finding new ids among known ones, however each side spells them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from certune._arrays import Ints
from certune._data import hashing, literal
from certune._io import look_alike, meanings


@dataclass(frozen=True)
class Ids:
    frame: pl.DataFrame
    zones: Sequence[str | None] = ()
    """Each column's time zone, if it held instants: the text of a midnight does not show it."""

    def meant(self) -> pl.DataFrame:
        zones = self.zones or [None] * self.frame.width
        return pl.DataFrame(
            {str(at): meanings(*pair) for at, pair in enumerate(zip(self.frame, zones, strict=True))}
        )

    def name(self, row: int) -> str:
        return hashing.readable(hashing.keys(self.frame[row : row + 1])[0])


def places_among(known: Ids, new: Ids) -> Ints:
    """For each new id, the row of the known one that it surely is, or −1."""
    written = _places(known.frame, new.frame)
    moved = any(old and now and old != now for old, now in zip(known.zones, new.zones, strict=False))
    if not moved and (written >= 0).all():
        return written
    number, first = hashing.first_seen(new.frame)
    meant = known.meant()
    if hashing.keys(meant).n_unique() < hashing.keys(known.frame).n_unique():  # the user keeps them apart
        return written
    found = _places(meant, Ids(new.frame[first], new.zones).meant())[number]
    return found if moved else np.where(written >= 0, written, found)


def doubtful_pair(known: Ids, new: Ids, places: Ints) -> tuple[str, str] | None:
    """A known id, and an unknown one that may be it, such as 01 and 1."""
    if (places >= 0).all():
        return None
    first = hashing.first_seen(new.frame)[1]
    first = first[literal.complete(new.frame[first])]
    own = Ids(new.frame[first], new.zones)
    # An id that was found counts under its known spelling.
    old, found = known.meant(), places[first]
    both = pl.concat([old, own.meant().filter(found < 0), old[found[found >= 0]]])
    if (pair := look_alike(both, np.arange(len(both)) >= len(old))) is None:
        return None
    return known.name(pair[0]), own.name(int(np.flatnonzero(found < 0)[pair[1] - len(old)]))


def _places(known: pl.DataFrame, new: pl.DataFrame) -> Ints:
    keys = hashing.keys(known)
    rows = keys.is_first_distinct().arg_true()
    found = hashing.keys(new).replace_strict(keys.gather(rows), rows, default=-1, return_dtype=pl.Int64)
    return found.fill_null(-1).to_numpy()
