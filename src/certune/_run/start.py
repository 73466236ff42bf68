"""Where a search starts: at given values, or at earlier results, whose instances then keep their sides."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from certune._arrays import Ints
from certune._certify.partition import Partition
from certune._data.duplicates import are_telling
from certune._data.shards import Shards
from certune._errors import InputError
from certune._notices import Notice, option
from certune._run.loading import load_result
from certune._run.result import Result
from certune._store.losses import Losses
from certune._store.settings import Keywords, Settings
from certune._store.view import View, plain

_LEARNED_FROM = ("pilot", "tuning", "earlier")


@dataclass(frozen=True)
class Start:
    given: list[Keywords | Result] = field(default_factory=list)

    @classmethod
    def of(cls, start: Any) -> Self:
        found: list[Keywords | Result] = []
        for each in start if isinstance(start, list | tuple) else [] if start is None else [start]:
            each = load_result(Path(each)) if isinstance(each, str | PathLike) else each
            if isinstance(each, Result) and each.record.settings.data.kind == "objects":
                found.append(each)
                continue
            try:
                if not isinstance(each, Mapping):
                    raise TypeError
                found.append(each.to_dict() if isinstance(each, View) else plain(dict(each)))
            except (TypeError, ValueError, AttributeError):
                raise InputError(
                    f"{option('start')} takes values by name, and results of a function or a program, not {each!r:.80}."
                ) from None
        return cls(found)

    @property
    def values(self) -> list[Keywords]:
        return [each.alpha if isinstance(each, Result) else each for each in self.given]

    @property
    def saved(self) -> list[Keywords | str] | None:
        """A result's values would not do in its place, since they say nothing of its instances."""
        return ["EARLIER_RESULT" if isinstance(each, Result) else each for each in self.given] or None

    @property
    def results(self) -> list[Result]:
        return [each for each in self.given if isinstance(each, Result)]

    def sides(self, partition: Partition, settings: Settings, has_ids: bool) -> tuple[Partition, "Lineage"]:
        """What a result tuned on cannot certify its successor, and what it held out is not spent on tuning."""
        if not self.results:
            return partition, Lineage()
        data = partition.everything.take(
            np.concatenate([partition.tuning.position, partition.held_out.position])
        )
        tunes = np.arange(len(data)) < len(partition.tuning)
        seen, held, look, absent = np.zeros_like(tunes), np.zeros_like(tunes), 1, []
        for result in self.results:
            table = result.losses.filter(pl.col("role") != "skipped")
            learned = table["role"].is_in(_LEARNED_FROM).to_numpy()
            rows = _rows(data, table, has_ids and result.record.settings.data.has_ids)
            seen |= ((rows >= 0) & learned[rows]).any(axis=0)
            held |= (own := ((rows >= 0) & ~learned[rows]).any(axis=0))
            look = max(look, result.record.certificate.look + 1 if own.any() else 1)
            is_here = np.isin(table["fingerprint"].to_numpy(), data.fingerprints()[0])
            gone = learned & ~(is_here & np.isin(np.arange(len(table)), rows))
            absent.append(table.filter(gone).select("instance", "fingerprint"))
        if not (now := seen | (tunes & ~held)).any():
            raise InputError(
                f"The result in {option('start')} held out all of these instances. Add some to tune on."
            )
        notices = []
        if moved := int(np.count_nonzero(now != tunes)):
            message = f"{moved:,} of the instances changed sides, to stay where the earlier result had them."
            notices.append(Notice.of("repaired", message))
        pilot = min(settings.pilot, int(now.sum())) * bool(partition.pilot_size)
        sides = replace(partition, tuning=data.take(now), held_out=data.take(~now), pilot_size=pilot)
        return sides, Lineage(look, pl.concat(absent).unique(maintain_order=True), notices)


@dataclass(frozen=True)
class Lineage:
    """What a result inherits from those that it started from."""

    look: int = 1
    absent: pl.DataFrame | None = None
    """Instances that they tuned on and this run lacks. No later certificate may take them for fresh."""
    notices: list[Notice] = field(default_factory=list)

    def added_to(self, losses: Losses) -> Losses:
        if self.absent is None or not len(self.absent):
            return losses
        rows = self.absent.with_columns(role=pl.lit("earlier"))
        return Losses.of(pl.concat([losses.whole(), rows], how="diagonal"))


def _rows(data: Shards, table: pl.DataFrame, by_id: bool) -> Ints:
    """(ways to match, instances): each one's row of an earlier table, or -1."""
    names, contents = data.ids.to_series().to_list(), data.fingerprints()[0].tolist()
    before, ways = table["fingerprint"].to_list(), []
    # An earlier row may share a key with another, and then the one that was learned from counts.
    order = np.argsort(table["role"].is_in(_LEARNED_FROM).to_numpy(), kind="stable").tolist()
    if by_id:
        ways.append((names, table["instance"].to_list()))
    if not by_id or are_telling(data):
        # Without ids, a few numbers may repeat by chance, and the k-th of a kind is the earlier k-th.
        now, then = _counted(contents, np.argsort(data.position)), _counted(before, np.arange(len(before)))
        ways.append((now, then))
    places = [{old[at]: at for at in order} for _, old in ways]
    return np.array([[own.get(each, -1) for each in new] for (new, _), own in zip(ways, places, strict=True)])


def _counted(contents: list[int], order: Ints) -> list[tuple[int, int]]:
    counts, found = Counter[int](), [(0, 0)] * len(contents)
    for at in order.tolist():
        counts[contents[at]] += 1
        found[at] = contents[at], counts[contents[at]]
    return found
