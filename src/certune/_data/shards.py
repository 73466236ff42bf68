"""Where a run's instances are: in shards, which are read one at a time or held by a cluster's workers.

A table in memory is one shard.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from certune._arrays import Hashes, Ints
from certune._data.instance_set import InMemory, InstanceSet
from certune._memory import check_memory
from certune._notices import Notice, distinct
from certune._threads import Outcome

_NUMBERS = {
    **dict.fromkeys(("rows", "training", "validation"), pl.Int32),
    **dict.fromkeys(("contents", "everything"), pl.UInt64),  # the two fingerprints
}


class Period(NamedTuple):
    time: float
    name: str


class Runner(Protocol):
    """Where work on shards is done. A handle from `keep` may be an argument of later work."""

    @property
    def is_remote(self) -> bool: ...

    @property
    def slots(self) -> int:
        """How many pieces of work run at once."""

    def map(self, work: Callable[..., Outcome], *arguments: Sequence[Any]) -> list[Outcome]: ...

    def keep(self, work: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        """As `map`, but the outcomes stay where they were made, and handles come back."""

    def send(self, values: Sequence[Any]) -> list[Any]:
        """Handles of large values that are in this process."""

    def map_briefly(self, work: Callable[[Any], Outcome], handles: Sequence[Any]) -> list[Outcome]:
        """As `map`, for work so short that a task for each handle would cost more than the work."""


class Shard(Protocol):
    def load(self) -> Any:
        """An InMemory."""


@dataclass(frozen=True)
class HeldShard:
    """Rows that were in memory to begin with."""

    data: InMemory

    def load(self) -> InMemory:
        return self.data

    def __sizeof__(self) -> int:
        """Dask moves the work to the data only if it knows that the data is large."""
        return 8 * int(self.data.counts.sum()) * (self.data.width + 2)


@dataclass(frozen=True)
class ShardSummary:
    """A shard's instances without their rows."""

    ids: pl.DataFrame
    units: pl.DataFrame | None
    numbers: pl.DataFrame  # as in _NUMBERS
    dropped: dict[str, int]
    dropped_rows: int
    example: Any  # an InMemory, of the `sampled` instances
    sampled: Ints
    notices: Sequence[Notice] = ()
    latest: Period | None = None

    @classmethod
    def of(cls, data: InMemory, sampled: Ints) -> "ShardSummary":
        numbers = dict(zip(_NUMBERS, [data.counts, *data.sizes(), *data.fingerprints()], strict=True))
        return cls(
            data.ids,
            data.units,
            pl.DataFrame(numbers, _NUMBERS),
            dict(data.dropped),
            data.dropped_rows,
            data if len(sampled) == len(data) else data.take(sampled).detached(),
            sampled,
        )


@dataclass(frozen=True, kw_only=True)
class Shards(InstanceSet):
    """A choice among all the shards' instances. What is known of each is held once, for every such choice."""

    shards: Sequence[Any]  # handles
    runner: Runner
    firsts: Ints  # the position of each shard's first instance
    every_id: pl.DataFrame
    every_unit: pl.DataFrame | None
    numbers: pl.DataFrame
    chosen: Ints | None = None  # None for all
    width: int
    sampled: Ints  # the positions of a few from every shard, whose rows are at hand
    fetched: list[InMemory] = field(default_factory=list, compare=False)
    """The rows at hand, in the source's order, shared by all that is taken from this set."""
    notices: Sequence[Notice] = ()
    """On all that was read, such as its outliers and its duplicates."""
    latest: str | None = None
    """The last period of all that was read, if the request named a column of them."""

    @classmethod
    def of(cls, shards: Sequence[Any], summaries: Sequence[ShardSummary], runner: Runner) -> "Shards":
        dropped: dict[str, int] = {}
        for name, count in (pair for each in summaries for pair in each.dropped.items()):
            dropped[name] = dropped.get(name, 0) + count
        units, example = [each.units for each in summaries if each.units is not None], summaries[0].example
        firsts = np.cumsum([0, *(len(each.ids) for each in summaries[:-1])])
        fetched = [
            replace(each.example, position=first + each.sampled)
            for first, each in zip(firsts, summaries, strict=True)
        ]
        periods = [each.latest for each in summaries if each.latest]
        return cls(
            notices=distinct(notice for each in summaries for notice in each.notices),
            latest=max(periods).name if periods else None,
            sampled=np.concatenate([each.position for each in fetched]),
            fetched=[each for each in fetched if len(each)],
            every_id=pl.concat([each.ids for each in summaries], rechunk=True),
            every_unit=pl.concat(units, rechunk=True) if units else None,
            numbers=pl.concat([each.numbers for each in summaries], rechunk=True),
            split=example.split,
            dropped=dropped,
            dropped_rows=sum(each.dropped_rows for each in summaries),
            shards=shards,
            runner=runner,
            firsts=firsts,
            width=example.width,
        )

    def __len__(self) -> int:
        return len(self.numbers if self.chosen is None else self.chosen)

    def _taken(self, chosen: Ints) -> Self:
        return replace(self, chosen=chosen.astype(np.uint32) if self.chosen is None else self.chosen[chosen])

    def _own(self, every: Any) -> Any:
        return every if every is None or self.chosen is None else every[self.chosen]

    @property
    def ids(self) -> pl.DataFrame:
        return cast(pl.DataFrame, self._own(self.every_id))

    @property
    def units(self) -> pl.DataFrame | None:
        return cast(pl.DataFrame | None, self._own(self.every_unit))

    @property
    def position(self) -> Ints:
        return np.arange(len(self)) if self.chosen is None else self.chosen

    @property
    def counts(self) -> Ints:
        return self._number("rows")

    def sizes(self) -> tuple[Ints, Ints]:
        return self._number("training"), self._number("validation")

    def fingerprints(self) -> tuple[Hashes, Hashes]:
        return self._number("contents"), self._number("everything")

    def _number(self, name: str) -> NDArray[Any]:
        return np.asarray(self._own(self.numbers[name].to_numpy()))

    def spaced(self, most: int) -> Self:
        at_hand = np.isin(self.position, self.sampled)
        return InstanceSet.spaced(self.take(at_hand) if 2 * at_hand.sum() >= most else self, most)

    def by_shard(self) -> tuple[list[Any], list[Ints], Ints]:
        """The shards in use, the instances wanted of each, and the index that restores this set's order."""
        position: NDArray[Any] = self.position
        # One shard keeps this set's order, so that no sum depends on the source's.
        by = np.argsort(position) if len(self.shards) > 1 else np.arange(len(position))
        order: NDArray[Any] = np.empty(len(by), dtype=np.uint32)
        order[by] = np.arange(len(by), dtype=np.uint32)
        members = np.split(position[by], np.searchsorted(position[by], self.firsts[1:]))
        used = [place for place, own in enumerate(members) if len(own)]
        return [self.shards[at] for at in used], [members[at] - int(self.firsts[at]) for at in used], order

    @property
    def threads(self) -> int:
        """That work on one shard may use. Several shards are worked on side by side instead."""
        return self.runner.slots if len(self.shards) == 1 and not self.runner.is_remote else 1

    @property
    def is_at_hand(self) -> bool:
        """Whether all rows are in this process, so that another pass reads nothing."""
        return isinstance(self.shards[0], HeldShard)

    def each(self, work: Callable[[Any, int], Outcome]) -> tuple[list[Outcome], Ints]:
        """Call `work(some instances, threads)` where their rows are, until all have had their turn.

        Returns the outcomes, and the index that puts their instances, end to end, in this set's order.
        """
        shards, members, order = self.by_shard()
        on_shard = partial(_on_shard, work, self.threads)
        return self.runner.map(on_shard, shards, members), order

    def gather(self) -> Any:
        """These instances with their contents, in this process: an `InMemory` of the kind that was read."""
        if len(self.sampled) == len(self.numbers) and len(self.fetched) == 1:
            return self.fetched[0].take(self.position)
        if self.fetched and not len(self):
            return self.fetched[0].take(slice(0))
        wanted = np.sort(self.position)
        places = [
            np.flatnonzero(wanted[np.searchsorted(wanted[:-1], held.position)] == held.position)
            for held in self.fetched
        ]
        if places and sum(map(len, places)) == len(self):
            # Their positions are the source's, and a gathered dataset's are its own.
            at_hand = [
                replace(held.take(own), position=own).detached()
                for held, own in zip(self.fetched, places, strict=True)
                if len(own)
            ]
            return at_hand[0].joined(at_hand).take(np.searchsorted(wanted, self.position))
        remedy = "Use fewer instances for this."
        check_memory(
            16 * int(self.counts.sum()) * (self.width + 3), f"the rows of {len(self):,} instances", remedy
        )
        parts, order = self.each(_detached)
        return parts[0].joined(parts).take(order)

    def prefetch(self, *samples: "Shards") -> None:
        """Announce the parts of this set that will be gathered, so that one pass can bring them all."""
        wanted = np.unique(np.concatenate([sample.position for sample in samples]))
        if not np.isin(wanted, self.sampled).all():
            self.fetched[:] = [replace(replace(self, chosen=wanted).gather(), position=wanted)]


def _on_shard(work: Callable[[Any, int], Outcome], threads: int, shard: Shard, members: Ints) -> Outcome:
    return work(shard.load().take(members), threads)


def _detached(data: InMemory, threads: int) -> InMemory:
    return data.detached()


def held(
    data: InMemory, runner: Runner, notices: Sequence[Notice] = (), latest: Period | None = None
) -> Shards:
    """Rows that are in this process: as one shard, or sent to a cluster in a few for each of its slots."""
    parts = [data]
    if runner.is_remote:
        pieces = np.array_split(np.arange(len(data)), min(2 * runner.slots, len(data)))
        parts = [data.take(piece).detached() for piece in pieces]
    summaries = [ShardSummary.of(part, np.arange(0 if runner.is_remote else len(part))) for part in parts]
    summaries[0] = replace(summaries[0], notices=notices, latest=latest)
    shards = Shards.of(runner.send([HeldShard(part) for part in parts]), summaries, runner)
    return replace(shards, dropped=data.dropped, dropped_rows=data.dropped_rows)
