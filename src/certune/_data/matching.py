"""Finding new ids among known ones, however each side spells them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from certune._arrays import Ints
from certune._data import frames, hashing
from certune._io import is_whole, is_word, look_alike, meanings

_FEW, _MOST_CHUNKS = 16, 64
_LIKE_A_NUMBER = re.compile("[-+0-9.,' e]*|true|false")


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

    @cached_property
    def names(self) -> list[str]:
        return self.frame.columns

    @cached_property
    def _rows(self) -> dict[tuple[str, ...], int]:
        return dict(zip(reversed(self.frame.rows()), range(len(self.frame) - 1, -1, -1), strict=True))

    @cached_property
    def _spellings(self) -> list[tuple[set[str], set[str], bool]]:
        """For each column: its values, those of them that are not in lower case, as if they were, and a flag.

        The flag says that no value looks like a whole number without being written as one.
        """
        found = []
        for column in self.frame:
            own = set(column.to_list()) - {None}
            # A whole number is its own lower case, and most ids are such.
            lower = {each: unicodedata.normalize("NFKC", each).lower() for each in own if not is_whole(each)}
            lowered = {low for each, low in lower.items() if low != each}
            found.append((own, lowered, not any(map(_LIKE_A_NUMBER.fullmatch, lower.values()))))
        return found

    def place(self, parts: tuple[str, ...]) -> int | None:
        """Of one id: its row, −1 if it is surely new, or None if its spelling leaves a doubt."""
        if (row := self._rows.get(parts)) is not None:
            return row
        return -1 if self.is_clear(parts) else None

    def is_clear(self, parts: tuple[str, ...]) -> bool:
        """Whether this id can be no other spelling of one of these."""
        for part, (values, lowered, has_plain_numbers) in zip(parts, self._spellings, strict=True):
            is_new = is_word(part) and part.lower() not in values and part.lower() not in lowered
            if not (part in values or is_new or (has_plain_numbers and is_whole(part))):
                return False
        return True

    def extended(self, new: pl.DataFrame) -> "Ids":
        """With more at the end. What was worked out of these passes on to the answer."""
        frame = self.frame.vstack(new)
        found, own = (
            Ids(frame.rechunk() if frame.n_chunks() > _MOST_CHUNKS else frame, self.zones),
            vars(self),
        )
        if "_rows" in own and "_spellings" in own:
            rows, added = own.pop("_rows"), Ids(new)
            rows |= {parts: len(self.frame) + at for parts, at in added._rows.items()}
            spellings = []
            for (values, lowered, is_plain), more in zip(
                own.pop("_spellings"), added._spellings, strict=True
            ):
                values |= more[0]  # in place, so that one new id does not cost all
                lowered |= more[1]
                spellings.append((values, lowered, is_plain and more[2]))
            vars(found).update(_rows=rows, _spellings=spellings)
        return found

    def name(self, row: int) -> str:
        return hashing.readable(hashing.keys(self.frame[row : row + 1])[0])


def places_among(known: Ids, new: Ids) -> Ints:
    """For each new id, the row of the known one that it surely is, or −1."""
    few = new.frame.rows() if len(new.frame) <= _FEW and not any([*known.zones, *new.zones]) else [(None,)]
    if all(None not in each for each in few) and None not in (places := list(map(known.place, few))):
        return np.array(places, dtype=np.int64)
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
    first = first[frames.complete(new.frame)[first]]
    own = Ids(frames.rows(new.frame, first), new.zones)
    unknown = frames.rows(own.frame, places[first] < 0)
    if 20 * len(unknown) < len(known.frame) and all(map(known.is_clear, unknown.rows())):
        return None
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
