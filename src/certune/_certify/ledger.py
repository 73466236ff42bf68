"""The table of every instance that a result has seen: its role, its size and its losses."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from certune._arrays import Floats, Ints
from certune._certify.scores import Scores
from certune._data import frames, hashing
from certune._data.duplicates import are_telling
from certune._data.instance_set import InstanceSet
from certune._data.matching import Ids, doubtful_pair, places_among
from certune._data.shards import Shards
from certune._errors import InputError, listed
from certune._notices import Notice, advice, option
from certune._store.losses import Losses
from certune._store.record import Dropped, LossTable, Record
from certune._store.settings import DataSettings
from certune._wording import counted


def dropped(data: InstanceSet) -> Dropped:
    return Dropped(data.dropped_rows, dict(data.dropped))


def own_columns(baselines: Iterable[str]) -> list[str]:
    losses = [f"{name}{suffix}" for name in ("tuned", *baselines) for suffix in ("", "_unclipped")]
    return ["role", "train_rows", "validation_rows", "fingerprint", *losses]


def id_columns(data: InstanceSet, baselines: Iterable[str]) -> LossTable:
    """The data's id and unit columns, renamed where the table has a column of that name."""
    own, data = own_columns(baselines), data.take(slice(0))
    given = {"instance": data.ids.columns, "unit": [] if data.units is None else data.units.columns}
    taken = {*given["instance"], *given["unit"]}

    def free(name: str) -> str:
        renamed = name
        while renamed in own or (renamed != name and renamed in taken):
            renamed += "_id"
        return renamed

    return LossTable(list(map(free, given["instance"])), list(map(free, given["unit"])))


def entries(
    everything: InstanceSet,
    roles: Mapping[str, Ints],
    scores: Mapping[str, Sequence[tuple[int, Scores]]],
    methods: Sequence[str],
    columns: LossTable,
) -> Losses:
    """In the source's order. `roles` gives positions, and the other instances are skipped.

    Each of the `scores` says where it starts among the roles' instances, laid end to end.
    The arrays are used as they are, since the whole table would take several times their memory.
    """
    ends = np.cumsum([len(each) for each in roles.values()])
    place: NDArray[Any] = np.full(len(everything), ends[-1], dtype=np.uint32)
    for end, position in zip(ends, roles.values(), strict=True):
        place[position] = np.arange(end - len(position), end, dtype=np.uint32)
    units, sizes = everything.units, everything.sizes()
    named = [*everything.ids, *(() if units is None else units)]
    table: dict[str, Any] = {
        name: each.slice for name, each in zip([*columns.instance, *columns.unit], named, strict=True)
    }
    table["role"] = partial(_roles, [*roles, "skipped"], ends, place)
    table["train_rows"], table["validation_rows"] = (partial(_counts, each) for each in sizes)
    for name in methods:
        own = scores.get(name, ())
        table[name] = partial(_losses, [(first, each.clipped) for first, each in own], place)
        table[f"{name}_unclipped"] = partial(_losses, [(first, each.unclipped) for first, each in own], place)
    table["fingerprint"] = pl.Series(everything.fingerprints()[0]).slice
    return Losses(len(everything), table)


def _roles(names: list[str], ends: Ints, place: Ints, start: int, length: int) -> pl.Series:
    return pl.Series(names).gather(np.searchsorted(ends, place[start : start + length], side="right"))


def _counts(counts: Ints, start: int, length: int) -> pl.Series:
    return pl.Series(counts[start : start + length].astype(np.int64))


def _losses(parts: list[tuple[int, Floats]], place: Ints, start: int, length: int) -> pl.Series:
    own = place[start : start + length]
    found = np.full(len(own), np.nan)
    for first, part in parts:
        rows = np.flatnonzero((own >= first) & (own < first + len(part)))
        found[rows] = part[own[rows] - first]
    return pl.Series(found, nan_to_null=True)


def of_fresh_units(table: pl.DataFrame, record: Record, data: Shards) -> tuple[Shards, list[Notice]]:
    """Where certune chose the unit, its user could not know that new instances of an old one are no evidence."""
    if "unit" not in record.settings.data.implied or data.units is None:
        return data, []
    seen = hashing.keys(frames.select(table.filter(pl.col("role") != "skipped"), record.losses.unit))
    if not (again := hashing.keys(data.units).is_in(seen.implode()).to_numpy()).any():
        return data, []
    cause = f"are of a {listed(data.units.columns)} that the result has used"
    if again.all():
        return data, [
            Notice.of("reused_draws", f"All these instances {cause}. A certificate needs fresh ones.")
        ]
    return data.take(~again), [
        Notice.of("repaired", f"Left out {counted(int(again.sum()), 'instance')} that {cause}.")
    ]


def require_fresh(table: pl.DataFrame, record: Record, data: Shards, settings: DataSettings) -> list[Notice]:
    """Refuse draws that the result has seen: a second look would void the certificate."""
    earlier, found = [record.settings.data, *(each.data for each in record.recertified)], []
    numbered = not (settings.has_ids and earlier[0].has_ids)  # so that contents must stand in for ids
    used, named = table.filter(pl.col("role") != "skipped"), id_columns(data, record.description.baselines)
    for role, ids, before, now in (
        ("instance", data.ids, record.losses.instance, named.instance),
        ("unit", data.units, record.losses.unit, named.unit),
    ):
        # One column may have a new name, but several could then be in another order.
        alike = [[name.casefold() for name in each] for each in (before, now)]
        if alike[0] != alike[1] and [len(each) for each in alike] != [1, 1]:
            raise InputError(
                f"The result's {role} columns are {before or 'none'}, and the new data's are "
                f"{now or 'none'}. Describe both in the same way."
            )
        if ids is None or (role == "instance" and numbered) or role in earlier[0].implied:
            continue
        keys, seen = hashing.keys(ids), frames.select(used, before)
        again = keys.is_in(hashing.keys(seen).implode()).to_numpy()
        new, pair = Ids(ids, settings.id_zones(role)), None
        for zones in {tuple(each.id_zones(role)) for each in earlier}:
            places = places_among(old := Ids(seen, zones), new)
            again, pair = again | (places >= 0), pair or doubtful_pair(old, new, places)
        if again.any():
            names = listed(map(hashing.readable, keys.filter(again).unique(maintain_order=True)))
            raise InputError(
                f"The result has already used the {role}s {names}. A certificate needs fresh ones."
            )
        if pair:
            doubt = f"The result has already used the {role} {pair[0]!r}, which may be the new {pair[1]!r}."
            if not settings.keeps_apart(role):
                remedy = "give them other ids" + f" or name their column under {option('categorical')}" * (
                    settings.kind == "table"
                )
                raise InputError(f"{doubt} A certificate needs fresh ones. If these are, {remedy}.")
            found.append(advice(f"{doubt} As asked, they are kept apart."))
    same = np.flatnonzero(np.isin(data.fingerprints()[0], used["fingerprint"].to_numpy()))
    if len(same) and numbered:
        raise InputError(
            f"The result has already used the rows of the instances {listed(data.names(same))}. A certificate "
            "needs fresh ones; if distinct instances can be identical, give all data ids."
        )
    if len(same) and are_telling(data.take(same)):
        raise InputError(
            f"The result has already used the very rows of {len(same):,} of these instances, such as "
            f"{listed(data.names(same[:1]))}, under other ids. A certificate needs fresh ones: leave those out."
        )
    return found
