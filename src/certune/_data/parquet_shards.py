"""A table of Parquet files as shards of whole instances, so that it is never in memory at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
import polars as pl

from certune._arrays import Hashes, Ints
from certune._data import hashing
from certune._data.classes import Classes
from certune._data.dataset import Dataset
from certune._data.matching import Ids
from certune._data.sharded import Runner, ShardedSet, ShardSummary
from certune._data.source import Request
from certune._data.table_source import TableSource
from certune._errors import InputError, listed
from certune._io import Stretches, Table, look_alike

CELLS_IN_A_SHARD = 4_000_000
_NO_ID = "\x1f"  # no key is this, since keys escape it


class Ahead(Protocol):
    def __call__(self, data: Dataset, instances: int, rows: int) -> Ints:
        """A shard's instances whose rows to keep from the count, since gathering them later would take a pass.

        `instances` and `rows` are those of the whole table.
        """


@dataclass(frozen=True)
class TableShard:
    """Runs of rows, and the hashes of the instances wanted of them if they also hold others."""

    source: TableSource
    instances: Hashes | None
    request: Request

    def opened(self) -> TableSource:
        if self.instances is None:
            return self.source.on(self.source.table)
        kept = []
        for run in self.source.table.runs(self.source.table.height):
            stretches, number, keys = _instances(self.source.on(run))
            wanted = np.isin(keys.hash().to_numpy(), self.instances)[number]
            kept.append(run.rows(np.flatnonzero(np.repeat(wanted, stretches.lengths))))
        return self.source.on(Table.end_to_end(kept))

    def load(self) -> Dataset:
        return _read(self.opened(), self.request)


def _read(source: TableSource, request: Request) -> Dataset:
    data = source.read(request)
    units = None if data.units is None else hashing.afresh(data.units)
    return replace(data, ids=hashing.afresh(data.ids), units=units, fewest_in_a_chunk=2048)


def _instances(source: TableSource) -> tuple[Stretches, Ints, pl.Series]:
    """The stretches, each one's number among the distinct ids, and the keys of those."""
    stretches = source.stretches()
    number, first = hashing.first_seen(stretches.ids)
    return stretches, number, hashing.keys(stretches.ids[first]).fill_null(_NO_ID)


def _survey(request: Request, with_keys: bool, source: TableSource) -> tuple[pl.DataFrame, list[str]]:
    """Where each instance lies in one run, and the run's class labels.

    Hashes stand for the ids, to save memory. Two that are equal by chance only share a shard.
    """
    (_, firsts, lengths), number, keys = _instances(source)
    first, last = np.full(len(keys), source.table.height), np.zeros(len(keys), np.int64)
    np.minimum.at(first, number, firsts)
    np.maximum.at(last, number, firsts + lengths - 1)
    places = pl.DataFrame({"rows": np.bincount(number, lengths), "first": first, "last": last}).cast(
        pl.UInt32
    )
    places = places.with_columns(hash=keys.hash())
    if with_keys:
        places = places.hstack(hashing.afresh(keys.to_frame("key")))
    return places, source.class_labels(request)


def _require_one_spelling(places: pl.DataFrame, source: TableSource, files: pl.Series) -> None:
    """Each run has settled its own ids, but two runs may still spell one differently."""
    if (places := places.filter(pl.col("key") != _NO_ID)).is_empty():
        return
    ids = Ids(hashing.columns(places["key"]), source.settings().id_zones())
    rows = (
        pl.DataFrame({"key": places["key"], "meant": ids.meant.keys})
        .with_row_index("row")
        .unique("key", keep="first")
    )
    rows = rows.filter(pl.col("meant").is_duplicated()).sort("meant", "row")
    pair = tuple(rows["row"][:2]) or (
        files.n_unique() > 1 and look_alike(ids.frame, files.gather(places["run"]))
    )
    if pair:
        raise InputError(
            f"The files have both the instance {ids.name(pair[0])!r} and {ids.name(pair[1])!r}, which may be the "
            "same. Store the ids in one way, or name their columns under --categorical to keep them apart."
        )


def _evenly(data: Dataset, instances: int, rows: int) -> Ints:
    """About a thousand in all, unless that is a large part of them."""
    count = min(-(-1000 * len(data) // instances), len(data) // 50)
    return np.arange(count) * len(data) // max(count, 1)


def _count(
    pick: Callable[[Dataset], Ints], shard: TableShard
) -> tuple[ShardSummary, list[str], dict[str, str]]:
    source = shard.opened()
    data = _read(source, shard.request)
    return ShardSummary.of(data, pick(data)), source.table.notes, source.doubts(data)


def _shards(source: TableSource, request: Request, runner: Runner) -> tuple[list[TableShard], int]:
    """The ids alone say which rows make a shard, and how many instances there are."""
    table, settings = source.table, source.settings()
    rows = max(CELLS_IN_A_SHARD // (len(request.features) + 3), 1)
    if runner.is_remote:
        rows = min(rows, -(-table.height // (2 * runner.slots)))
    runs = table.runs(rows)
    are_spelt = not settings.keeps_apart() and not all(map(table.holds_integers, settings.roles["instance"]))
    surveys = runner.map(partial(_survey, request, are_spelt), [source.on(run) for run in runs])
    if labels := {label for _, found in surveys for label in found}:
        request = replace(request, classes=Classes.of_labels(list(labels), source.roles.positive))

    places = pl.concat(
        [found.with_columns(run=pl.lit(run, pl.UInt32)) for run, (found, _) in enumerate(surveys)]
    )
    found_in = [len(found) for found, _ in surveys]
    del surveys
    if are_spelt:
        _require_one_spelling(places, source, pl.Series([run.file for run in runs]).rank("dense"))
    hashes = places["hash"].to_numpy()
    order = np.argsort(hashes, kind="stable")
    heads = np.flatnonzero(np.append(True, np.diff(hashes[order]) != 0))
    totals = np.zeros(len(order), dtype=np.int64)  # each instance's rows, where it first appears
    totals[order[heads]] = np.add.reduceat(places["rows"].to_numpy()[order], heads, dtype=np.int64)
    owner = np.empty(len(order), dtype=np.uint32)
    owner[order] = np.repeat(_filled(totals, found_in, rows)[order[heads]], np.diff(heads, append=len(order)))
    instances = len(heads)
    del hashes, order, heads, totals

    shards = []
    for _, own in sorted(places.with_columns(shard=owner).partition_by("shard", as_dict=True).items()):
        spans = own.group_by("run", maintain_order=True).agg(pl.col("first").min(), pl.col("last").max())
        part = Table.end_to_end(
            [runs[run].rows(range(first, last + 1)) for run, first, last in spans.iter_rows()]
        )
        wanted = (
            None if part.height == own["rows"].cast(pl.Int64).sum() else np.unique(own["hash"].to_numpy())
        )
        shards.append(TableShard(source.on(part), wanted, request))
    return shards, instances


def _filled(sizes: Ints, found_in: list[int], rows: int) -> Ints:
    """Shards of about `rows` for instances in their order. They end with a run if they can, which reads quickest."""
    owners, shard, held = [], 0, 0
    for own in np.split(sizes, np.cumsum(found_in[:-1], dtype=int)):
        if held and held + own.sum() > 1.25 * rows:
            shard, held = shard + 1, 0
        is_large = own.sum() > 1.25 * rows
        owners.append((shard + (np.cumsum(own) - own) // rows * is_large).astype(np.uint32))
        shard, held = int(owners[-1].max(initial=shard)), held + int(own.sum())
    return np.concatenate(owners)


def sharded(
    source: TableSource, request: Request, runner: Runner, ahead: Ahead | None
) -> tuple[ShardedSet, dict[str, str]]:
    """Two passes: one finds the shards, and then each is checked and counted."""
    source.check(request)
    shards, instances = _shards(source, request, runner)
    handles = runner.keep(replace, shards)
    pick = partial(ahead or _evenly, instances=instances, rows=source.table.height)
    summaries, notes, doubts = zip(*runner.map(partial(_count, pick), handles), strict=True)
    source.announce(note for each in notes for note in each)
    kinds = [set(summary.example.features.text) for summary in summaries]
    if mixed := set.union(*kinds) - set.intersection(*kinds):
        raise InputError(
            f"Column {listed(sorted(mixed))} holds text in some files and numbers in others. "
            "Store it in one way, or take it as text with --categorical."
        )
    spread = ShardedSet.of(handles, summaries, runner)
    source.require_most_rows(spread, request)
    return spread, {topic: warning for each in reversed(doubts) for topic, warning in each.items()}
