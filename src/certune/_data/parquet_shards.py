"""A table of Parquet files as shards of whole instances, so that it is never in memory at once."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from certune._arrays import Hashes, Ints
from certune._data import hashing
from certune._data.classes import Classes
from certune._data.dataset import Dataset
from certune._data.matching import Ids
from certune._data.shards import Runner, Shards, ShardSummary
from certune._data.source import Request
from certune._data.table_source import TableSource
from certune._errors import InputError, listed
from certune._io import Stretches, Table, look_alike
from certune._notices import option

CELLS_IN_A_SHARD = 6_000_000  # in smaller ones, more of the pages that are decoded belong to their neighbours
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
    data = source.on(source.table.holding([*request.features, *source.in_roles])).read(request)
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


def _require_one_spelling(keys: pl.Series, source: TableSource, files: pl.Series) -> None:
    """Each run has settled its own ids, but two runs may still spell one differently."""
    keys, files = keys.filter(keys != _NO_ID), files.filter(keys != _NO_ID)
    if keys.is_empty():
        return
    ids = Ids(hashing.columns(keys), source.settings().id_zones())
    rows = (
        pl.DataFrame({"key": keys, "meant": ids.meant.keys}).with_row_index("row").unique("key", keep="first")
    )
    rows = rows.filter(pl.col("meant").is_duplicated()).sort("meant", "row")
    pair = tuple(rows["row"][:2]) or (files.n_unique() > 1 and look_alike(ids.frame, files))
    if pair:
        raise InputError(
            f"The files have both the instance {ids.name(pair[0])!r} and {ids.name(pair[1])!r}, which may be the "
            f"same. Store the ids in one way, or name their columns under {option('categorical')} to keep them apart."
        )


def _evenly(data: Dataset, instances: int, rows: int) -> Ints:
    """About a thousand in all, unless that is a large part of them."""
    count = min(-(-1000 * len(data) // instances), len(data) // 50)
    return np.arange(count) * len(data) // max(count, 1)


def _count(pick: Callable[[Dataset], Ints], shard: TableShard) -> tuple[ShardSummary, list[str]]:
    source = shard.opened()
    data = _read(source, shard.request)
    summary, latest = ShardSummary.of(data, pick(data)), source.latest(data, shard.request.period)
    return replace(summary, notices=source.notices(data), latest=latest), source.table.notes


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

    places = [found for found, _ in surveys]
    if are_spelt:
        files = pl.Series([run.file for run in runs]).rank("dense").to_numpy()
        keys = pl.concat([found["key"] for found in places])
        _require_one_spelling(keys, source, pl.Series(files.repeat(list(map(len, places)))))
    spans, instances = _dealt(places, rows)
    shards = []
    for own in spans:
        part = Table.end_to_end([runs[span.run].rows(span.rows) for span in own])
        is_alone = part.height == sum(span.own_rows for span in own)
        wanted = None if is_alone else np.unique(np.concatenate([span.hashes for span in own]))
        shards.append(TableShard(source.on(part), wanted, request))
    return shards, instances


class _Span(NamedTuple):
    """Where a shard's instances lie in one run."""

    run: int
    rows: range
    own_rows: int
    hashes: Hashes


def _dealt(places: list[pl.DataFrame], rows: int) -> tuple[list[list[_Span]], int]:
    """Shards of about `rows`, and the number of instances. Each goes where it first appears.

    A shard ends with a run if it can, which reads quickest.
    """
    every = np.concatenate([found["hash"].to_numpy() for found in places])
    every.sort()
    repeats = every[1:][every[1:] == every[:-1]]
    instances, spread = len(every) - len(repeats), np.unique(repeats)  # those that lie in several runs
    del every, repeats

    def among_spread(found: pl.DataFrame) -> tuple[Ints, Ints]:
        at = np.searchsorted(spread, hashes := found["hash"].to_numpy())
        own = np.flatnonzero(at < len(spread))
        own = own[spread[at[own]] == hashes[own]]
        return own, at[own]

    totals, owners = np.zeros(len(spread), dtype=np.int64), np.full(len(spread), -1)
    for found in places:
        own, at = among_spread(found)
        np.add.at(totals, at, found["rows"].to_numpy()[own])
    spans, shard, held = defaultdict(list), 0, 0
    for run, found in enumerate(places):
        (own, at), sizes = among_spread(found), found["rows"].to_numpy().astype(np.int64)
        sizes[own] = totals[at] * (is_new := owners[at] < 0)
        if held and held + sizes.sum() > 1.25 * rows:
            shard, held = shard + 1, 0
        owner = shard + (np.cumsum(sizes) - sizes) // rows * (sizes.sum() > 1.25 * rows)
        shard, held = int(owner.max(initial=shard)), held + int(sizes.sum())
        owners[at[is_new]] = owner[own[is_new]]
        owner[own] = owners[at]
        order = np.argsort(owner, kind="stable")
        first, last, counts, hashes = (found[name].to_numpy() for name in ("first", "last", "rows", "hash"))
        for some in np.split(order, np.flatnonzero(np.diff(owner[order])) + 1):
            extent = range(first[some].min(), last[some].max() + 1)
            spans[owner[some[0]]].append(_Span(run, extent, int(counts[some].sum()), hashes[some]))
    return [spans[place] for place in sorted(spans)], instances


def sharded(source: TableSource, request: Request, runner: Runner, ahead: Ahead | None) -> Shards:
    """Two passes: one finds the shards, and then each is checked and counted."""
    source.check(request)
    shards, instances = _shards(source, request, runner)
    handles = runner.keep(replace, shards)
    pick = partial(ahead or _evenly, instances=instances, rows=source.table.height)
    summaries, notes = zip(*runner.map(partial(_count, pick), handles), strict=True)
    source.announce(note for each in notes for note in each)
    kinds = [set(summary.example.features.text) for summary in summaries]
    if mixed := set.union(*kinds) - set.intersection(*kinds):
        raise InputError(
            f"Column {listed(sorted(mixed))} holds text in some files and numbers in others. "
            f"Store it in one way, or take it as text with {option('categorical')}."
        )
    spread = Shards.of(handles, summaries, runner)
    source.require_most_rows(spread, request)
    return spread
