"""Which instances there are, and how large each is, wherever their rows are kept."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import polars as pl

from certune._arrays import Flags, Floats, Hashes, Ints
from certune._data import hashing
from certune._data.splits import Splitter
from certune._errors import InputError


@dataclass(frozen=True, kw_only=True)
class InstanceSet(ABC):
    split: Splitter
    dropped: Mapping[str, int] = field(default_factory=dict)
    """For each column, the rows left out because it was missing."""
    dropped_rows: int = 0

    if TYPE_CHECKING:  # fields or properties, as a subclass keeps them

        @property
        def ids(self) -> pl.DataFrame: ...

        @property
        def units(self) -> pl.DataFrame | None: ...

        @property
        def counts(self) -> Ints:
            """Of rows."""

        @property
        def position(self) -> Ints:
            """In the source."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _taken(self, chosen: Ints) -> Self: ...

    @abstractmethod
    def sizes(self) -> tuple[Ints, Ints]:
        """Each instance's most training rows and most validation rows in any fold."""

    @abstractmethod
    def fingerprints(self) -> tuple[Hashes, Hashes]:
        """For each instance: one of its features and targets, and one of all that a result depends on."""

    def fingerprint(self) -> str:
        """One for everything in the data that a result depends on."""
        return hashlib.sha256(np.sort(self.fingerprints()[1]).astype("<u8", copy=False).data).hexdigest()[:32]

    def take(self, instances: Ints | Flags | slice) -> Self:
        chosen: Any = np.arange(*instances.indices(len(self))) if isinstance(instances, slice) else instances
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return (
            self
            if len(chosen) == len(self) and (chosen == np.arange(len(self))).all()
            else self._taken(chosen)
        )

    def first(self, rows: int) -> Self:
        """The first instances that have about this many rows in all, and at least two."""
        return self.take(slice(max(int(np.searchsorted(np.cumsum(self.counts), rows, side="right")), 2)))

    def spaced(self, most: int) -> Self:
        """A sample from all through the set, whose first instances may be unlike the rest."""
        return self.take(slice(None, None, max(-(-len(self) // most), 1)))

    def draw_keys(self) -> pl.Series:
        """The draw that each instance belongs to: its unit, or itself."""
        return hashing.keys(self.ids if self.units is None else self.units)

    def draws(self) -> Ints:
        """Each instance's draw, numbered from 0."""
        return np.arange(len(self)) if self.units is None else hashing.first_seen(self.units)[0]

    def names(self, instances: Ints) -> list[str]:
        return hashing.names(self.take(instances).ids)

    def usable(self) -> Flags:
        """Which instances meet the split's rule. Only row counts decide."""
        train, validation = self.sizes()
        return (train > 0) & (validation > 0) & (self.counts >= self.split.fewest_rows)

    def require_usable(self) -> Self:
        usable = self.usable()
        if not usable.any():
            most = int(self.counts.max(initial=0))
            if not most:
                cause = "Every row has a weight of 0 or a missing value."
            elif most == 1:
                cause = "Check that the instance columns name groups of rows."
            elif self.split.folds > 1:
                cause = f"The largest has {most:,}, so use fewer folds."
            elif not self.split.is_given:
                cause = "Check that the target has values."
            else:
                cause = "Check that the split labels rows within each instance, not whole instances."
            raise InputError(
                f"None of the {len(self):,} instances can be split: each needs {self.split.rule}. {cause}"
            )
        return self if usable.all() else self.take(usable)


@dataclass(frozen=True, kw_only=True)
class InMemory(InstanceSet):
    """Instances whose contents are in this process."""

    ids: pl.DataFrame
    units: pl.DataFrame | None
    counts: Ints
    position: Ints

    _BY_INSTANCE: ClassVar[tuple[str, ...]] = ("ids", "units", "counts", "position")

    def __len__(self) -> int:
        return len(self.counts)

    def _taken(self, chosen: Ints) -> Self:
        columns: dict[str, Any] = {name: getattr(self, name) for name in self._BY_INSTANCE}
        return replace(self, **{name: each[chosen] for name, each in columns.items() if each is not None})

    @property
    @abstractmethod
    def width(self) -> int:
        """The numbers that a row holds densely, to estimate memory."""

    @abstractmethod
    def detached(self) -> Self:
        """A copy that holds these instances' contents alone, to be sent elsewhere."""

    @classmethod
    @abstractmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Detached sets of one source, end to end."""


def draw_shares(draws: Ints) -> Floats:
    """Each instance's share of the one mean: over a draw's instances, then over draws."""
    sizes = np.bincount(draws)
    return 1 / (sizes[draws] * np.count_nonzero(sizes))
