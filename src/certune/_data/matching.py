"""Finding new ids among known ones, however each side spells them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from certune._arrays import Ints
from certune._data import frames, hashing
from certune._io import look_alike, meanings


@dataclass(frozen=True)
class Ids:
    frame: pl.DataFrame
    zones: Sequence[str | None] = ()
    """Each column's time zone, if it held instants: the text of a midnight does not show it."""

    @cached_property
    def keys(self) -> pl.Series:
        return hashing.keys(self.frame)

    @cached_property
    def index(self) -> pl.DataFrame:
        """The keys in order, with their rows, since a few at a time are looked up among many."""
        rows = self.keys.to_frame("key").with_row_index("row").drop_nulls()
        return rows.sort("key", maintain_order=True).rechunk()

    @cached_property
    def meant(self) -> "Ids":
        """With one text for all that surely mean the same."""
        zones = self.zones or [None] * self.frame.width
        return Ids(
            pl.DataFrame(
                {str(at): meanings(*pair) for at, pair in enumerate(zip(self.frame, zones, strict=True))}
            )
        )

    @cached_property
    def keeps_spellings_apart(self) -> bool:
        return self.meant.keys.n_unique() < self.keys.n_unique()

    def name(self, row: int) -> str:
        return hashing.readable(hashing.keys(self.frame[row : row + 1])[0])


def places_among(known: Ids, new: Ids) -> Ints:
    """For each new id, the row of the known one that it surely is, or −1."""
    number, first = hashing.first_seen(new.frame)
    new = Ids(new.frame[first], new.zones)
    written = _places(known, new)
    moved = any(old and now and old != now for old, now in zip(known.zones, new.zones, strict=False))
    if (not moved and (written >= 0).all()) or known.keeps_spellings_apart:
        return written[number]
    found = _places(known.meant, new.meant)
    return (found if moved else np.where(written >= 0, written, found))[number]


def doubtful_pair(known: Ids, new: Ids, places: Ints) -> tuple[str, str] | None:
    """A known id, and an unknown one that may be it, such as 01 and 1."""
    if (places >= 0).all():
        return None
    first = hashing.first_seen(new.frame)[1]
    first = first[frames.complete(new.frame[first])]
    own = Ids(new.frame[first], new.zones)
    # An id that was found counts under its known spelling.
    old, found = known.meant.frame, places[first]
    both = pl.concat([old, own.meant.frame.filter(found < 0), old[found[found >= 0]]])
    if (pair := look_alike(both, np.arange(len(both)) >= len(old))) is None:
        return None
    return known.name(pair[0]), own.name(int(np.flatnonzero(found < 0)[pair[1] - len(old)]))


def _places(known: Ids, new: Ids) -> Ints:
    if known.index.is_empty():
        return np.full(len(new.keys), -1)
    at = known.index["key"].search_sorted(new.keys.fill_null(""), side="left")
    near = known.index[at.clip(upper_bound=len(known.index) - 1)]
    return np.where(near["key"].eq_missing(new.keys), near["row"].cast(pl.Int64), -1)
