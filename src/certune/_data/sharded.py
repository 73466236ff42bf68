"""Instances whose rows are kept in shards, which are read one at a time or held by a cluster's workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import polars as pl

from certune._arrays import Hashes, Ints
from certune._data.instance_set import InMemory, InstanceSet, Outcome
from certune._memory import check_memory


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
    numbers: Ints  # (3, instances): all rows, training rows and validation rows
    hashes: Hashes  # (2, instances)
    dropped: dict[str, int]
    dropped_rows: int
    example: Any  # an InMemory, of the `sampled` instances
    sampled: Ints

    @classmethod
    def of(cls, data: InMemory, sampled: Ints | None = None) -> "ShardSummary":
        sampled = np.arange(0) if sampled is None else sampled
        numbers, hashes = np.stack([data.counts, *data.sizes()]), np.stack(data.fingerprints())
        return cls(
            data.ids,
            data.units,
            numbers,
            hashes,
            dict(data.dropped),
            data.dropped_rows,
            data.take(sampled).detached(),
            sampled,
        )


@dataclass(frozen=True, kw_only=True)
class ShardedSet(InstanceSet):
    shards: Sequence[Any]  # handles
    runner: Runner
    firsts: Ints  # the position of each shard's first instance
    numbers: Ints  # (instances, 2): training rows and validation rows
    hashes: Hashes  # (instances, 2)
    width: int
    sampled: Ints  # the positions of a few from every shard, whose rows are at hand
    fetched: list[InMemory] = field(default_factory=list, compare=False)
    """The rows at hand, in the source's order, shared by all that is taken from this set."""

    _BY_INSTANCE: ClassVar[tuple[str, ...]] = (*InstanceSet._BY_INSTANCE, "numbers", "hashes")

    @classmethod
    def of(cls, shards: Sequence[Any], summaries: Sequence[ShardSummary], runner: Runner) -> "ShardedSet":
        numbers, example = np.hstack([each.numbers for each in summaries]), summaries[0].example
        dropped: dict[str, int] = {}
        for name, count in (pair for each in summaries for pair in each.dropped.items()):
            dropped[name] = dropped.get(name, 0) + count
        units = [each.units for each in summaries if each.units is not None]
        firsts = np.cumsum([0, *(len(each.ids) for each in summaries[:-1])])
        fetched = [
            replace(each.example, position=first + each.sampled)
            for first, each in zip(firsts, summaries, strict=True)
        ]
        return cls(
            sampled=np.concatenate([each.position for each in fetched]),
            fetched=[each for each in fetched if len(each)],
            ids=pl.concat([each.ids for each in summaries], rechunk=True),
            units=pl.concat(units, rechunk=True) if units else None,
            counts=numbers[0],
            position=np.arange(numbers.shape[1]),
            split=example.split,
            dropped=dropped,
            dropped_rows=sum(each.dropped_rows for each in summaries),
            shards=shards,
            runner=runner,
            firsts=firsts,
            numbers=numbers[1:].T,
            hashes=np.hstack([each.hashes for each in summaries]).T,
            width=example.width,
        )

    def sizes(self) -> tuple[Ints, Ints]:
        return self.numbers[:, 0], self.numbers[:, 1]

    def fingerprints(self) -> tuple[Hashes, Hashes]:
        return self.hashes[:, 0], self.hashes[:, 1]

    def spaced(self, most: int) -> Self:
        at_hand = np.isin(self.position, self.sampled)
        return InstanceSet.spaced(self.take(at_hand) if 2 * at_hand.sum() >= most else self, most)

    def by_shard(self) -> tuple[list[Any], list[Ints], Ints]:
        """The shards in use, the instances wanted of each, and the index that restores this set's order."""
        order = np.argsort(self.position)
        owner = np.searchsorted(self.firsts, self.position[order], side="right") - 1
        used, starts = np.unique(owner, return_index=True)
        members = np.split(self.position[order] - self.firsts[owner], starts[1:])
        return [self.shards[each] for each in used], members[: len(used)], np.argsort(order)

    def each(self, work: Callable[[Any, int], Outcome], threads: int) -> tuple[list[Outcome], Ints]:
        shards, members, order = self.by_shard()
        return self.runner.map(partial(_on_shard, work), shards, list(map(packed, members))), order

    def gather(self) -> InMemory:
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
        parts, order = self.each(_detached, 1)
        return parts[0].joined(parts).take(order)

    def prefetch(self, *samples: InstanceSet) -> None:
        wanted = np.unique(np.concatenate([sample.position for sample in samples]))
        if not np.isin(wanted, self.sampled).all():
            self.fetched[:] = [replace(self.take(np.isin(self.position, wanted)).gather(), position=wanted)]


def packed(members: Ints) -> bytes:
    """A bit for each of a shard's instances, which is little enough to travel with a task."""
    return np.packbits(np.bincount(members)).tobytes()


def loaded(shard: Shard, members: bytes) -> Any:
    return shard.load().take(np.flatnonzero(np.unpackbits(np.frombuffer(members, np.uint8))))


def _on_shard(work: Callable[[Any, int], Outcome], shard: Shard, members: bytes) -> Outcome:
    return work(loaded(shard, members), 1)


def _detached(data: InMemory, threads: int) -> InMemory:
    return data.detached()


def scattered(data: InMemory, runner: Runner) -> ShardedSet:
    """Rows in this process, sent to the runner in a few shards for each of its slots."""
    pieces = np.array_split(np.arange(len(data)), min(2 * runner.slots, len(data)))
    parts = [data.take(piece).detached() for piece in pieces]
    handles = runner.send([HeldShard(part) for part in parts])
    spread = ShardedSet.of(handles, [ShardSummary.of(part) for part in parts], runner)
    return replace(spread, dropped=data.dropped, dropped_rows=data.dropped_rows)
