"""A table of Parquet files as shards of whole instances, so that it is never in memory at once."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from certune._data import hashing
from certune._data.classes import Classes
from certune._data.dataset import Dataset
from certune._data.matching import Ids
from certune._data.sharded import Runner, ShardedSet, ShardSummary
from certune._data.source import Request
from certune._data.table_source import TableSource
from certune._errors import InputError, listed
from certune._io import Table, look_alike

CELLS_IN_A_SHARD = 4_000_000
_NO_ID = "\x1f"  # no key is this, since keys escape it


@dataclass(frozen=True)
class TableShard:
    """Runs of rows, and the instances wanted of them if they also hold others."""

    source: TableSource
    instances: pl.Series | None
    request: Request

    def opened(self) -> TableSource:
        if self.instances is None:
            return self.source.on(self.source.table)
        wanted = self.instances.implode()
        runs = self.source.table.runs(self.source.table.height)
        kept = [run.rows(np.flatnonzero(_keys(self.source.on(run)).is_in(wanted).to_numpy())) for run in runs]
        return self.source.on(Table.end_to_end(kept))

    def load(self) -> Dataset:
        return _read(self.opened(), self.request)


def _read(source: TableSource, request: Request) -> Dataset:
    data = source.read(request)
    # Gathered text keeps every row's characters alive, so the ids are written afresh.
    ids, units = (
        None if each is None else pl.DataFrame(each.to_dict(as_series=False), schema=each.schema)
        for each in (data.ids, data.units)
    )
    assert ids is not None
    return replace(data, ids=ids, units=units, fewest_in_a_chunk=2048)


def _keys(source: TableSource) -> pl.Series:
    return hashing.keys(source.instance_ids()).fill_null(_NO_ID)


def _survey(request: Request, source: TableSource) -> tuple[pl.DataFrame, list[str]]:
    """Where each instance lies in one run, and the run's class labels."""
    rows = pl.DataFrame({"key": _keys(source)}).with_row_index("row")
    row = pl.col("row").cast(pl.Int64)
    places = rows.group_by("key", maintain_order=True).agg(
        rows=pl.len().cast(pl.Int64), first=row.min(), last=row.max()
    )
    return places.with_columns(pl.Series("key", places["key"].to_list(), pl.String)), source.class_labels(
        request
    )


def _require_one_spelling(places: pl.DataFrame, source: TableSource) -> None:
    """Each run has settled its own ids, but two runs may still spell one differently."""
    if (places := places.filter(pl.col("key") != _NO_ID)).is_empty():
        return
    ids = Ids(hashing.columns(places["key"]), source.settings().id_zones())
    meant = hashing.keys(ids.meant())
    rows = (
        pl.DataFrame({"key": places["key"], "meant": meant}).with_row_index("row").unique("key", keep="first")
    )
    rows = rows.filter(pl.col("meant").is_duplicated()).sort("meant", "row")
    if pair := tuple(rows["row"][:2]) or look_alike(ids.frame, places["run"]):
        raise InputError(
            f"The files have both the instance {ids.name(pair[0])!r} and {ids.name(pair[1])!r}, which may be the "
            "same. Store the ids in one way, or name their columns under --categorical to keep them apart."
        )


def _count(shard: TableShard) -> tuple[ShardSummary, list[str], dict[str, str]]:
    source = shard.opened()
    data = _read(source, shard.request)
    return ShardSummary.of(data), source.table.notes, source.doubts(data)


def sharded(source: TableSource, request: Request, runner: Runner) -> tuple[ShardedSet, dict[str, str]]:
    """Two passes: the ids alone say which rows make a shard, and then each shard is checked and counted."""
    source.check(request)
    table = source.table
    rows = max(CELLS_IN_A_SHARD // (len(request.features) + 3), 1)
    if runner.is_remote:
        rows = min(rows, -(-table.height // (2 * runner.slots)))
    runs = table.runs(rows)
    surveys = runner.map(partial(_survey, request), [source.on(run) for run in runs])
    if labels := {label for _, found in surveys for label in found}:
        request = replace(request, classes=Classes.of_labels(list(labels), source.roles.positive))

    places = pl.concat(
        [found.with_columns(run=pl.lit(run, pl.Int64)) for run, (found, _) in enumerate(surveys)]
    )
    del surveys
    if not source.settings().keeps_apart():
        _require_one_spelling(places, source)
    sizes = places.group_by("key", maintain_order=True).agg(pl.col("rows").sum())
    owners = sizes.select("key", shard=(pl.col("rows").cum_sum() - pl.col("rows")) // rows)
    spans = (
        places.join(owners, on="key")
        .group_by("shard", "run")
        .agg(pl.col("first").min(), pl.col("last").max(), pl.col("rows").sum())
    )
    keys, shards = owners.partition_by("shard", as_dict=True), []
    for name, own in spans.sort("shard", "run").partition_by("shard", as_dict=True).items():
        pieces = [
            runs[run].rows(range(first, last + 1))
            for run, first, last in own.select("run", "first", "last").iter_rows()
        ]
        part = Table.end_to_end(pieces)
        shards.append(
            TableShard(
                source.on(part), None if part.height == own["rows"].sum() else keys[name]["key"], request
            )
        )

    handles = runner.keep(replace, shards)
    summaries, notes, doubts = zip(*runner.map(_count, handles), strict=True)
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
