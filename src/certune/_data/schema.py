"""Finding the columns that a user names."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from numbers import Integral

from certune._errors import InputError, listed, unknown_name

Column = str | int
Columns = Column | Iterable[Column]


def as_list(columns: Columns | None) -> list[Column]:
    if columns is None:
        return []
    return list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]


def _plain(name: str) -> str:
    return name.strip().casefold()


@dataclass(frozen=True)
class Schema:
    """The columns from which a model may take its features."""

    features: Sequence[str]
    """The columns without a role, in the data's order."""
    reserved: Sequence[str] = ()
    """Columns with a role, such as the order. They are features only when named in full."""
    target: str | None = None
    positions: Sequence[str] | None = None
    """What an integer counts among, if not the features: a column left out unasked keeps its place."""
    screen: Callable[[Sequence[str]], list[str]] = list
    """Those of some columns that can be features. It tells the user of the others."""

    def usable(self) -> "Schema":
        """Without the ids, free text, dates and row numbers, which are named in a note."""
        kept = self.screen(self.features)
        others = (
            [name for name in self.features if name not in set(kept)]
            if len(kept) < len(self.features)
            else []
        )
        return replace(
            self, features=kept, reserved=[*self.reserved, *others], positions=self.positions or self.features
        )

    def match(self, columns: Columns | None) -> list[str]:
        """The columns meant by names, patterns such as `lag*`, or positions among the features."""
        return list(dict.fromkeys(name for column in as_list(columns) for name in self._match(column)))

    def in_order(self, names: Iterable[str]) -> list[str]:
        wanted = set(names)
        return [name for name in (*self.features, *self.reserved) if name in wanted]

    def _numbered(self, number: int) -> str:
        """pandas lets an integer be a column's name, so it may not mean a position."""
        places = self.positions or self.features
        at_position = places[number] if 0 <= number < len(places) else None
        if str(number) == at_position or str(number) not in (*self.features, *self.reserved, self.target):
            if at_position is None:
                raise InputError(f"There is no column {number}: the data has {len(places)} features.")
            return at_position
        if at_position is not None:
            raise InputError(
                f"Column {number} could be the one of that name, or {at_position!r} at that position. "
                f"Give names as text, such as '{number}'."
            )
        return self._match(str(number))[0]

    def _match(self, column: Column) -> list[str]:
        if isinstance(column, Integral) and not isinstance(column, bool):
            return [self._numbered(int(column))]
        if not isinstance(column, str):
            raise InputError(f"A column is given by its name or position, not by {column!r}.")
        known = [*self.features, *self.reserved]
        if column in known:
            return [column]
        if self.target is not None and _plain(column) == _plain(self.target):
            raise InputError(f"The target {self.target!r} cannot also be a feature.")
        alike = [name for name in known if _plain(name) == _plain(column)]
        if len(alike) > 1:
            raise InputError(f"{column!r} could be any of {listed(alike)}. Give its exact name.")
        pattern = _plain(column).replace("[", "[[]")
        if found := alike or [name for name in self.features if fnmatchcase(_plain(name), pattern)]:
            return found
        raise unknown_name("column", column, known)
