"""The table of every instance that a result has seen: its role, its size and its losses."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from certune._data import hashing
from certune._data.roster import Roster
from certune._errors import InputError, listed
from certune._tuning.assessment import BASELINES
from certune._tuning.scores import Scores

_LOSSES = [f"{name}{suffix}" for name in ("tuned", *BASELINES) for suffix in ("", "_unclipped")]
_OWN = ("role", "train_rows", "validation_rows", "fingerprint", *_LOSSES)


def id_columns(data: Roster) -> dict[str, list[str]]:
    """The data's id and unit columns, renamed where the table has a column of that name."""
    given = {"instance": data.ids.columns, "unit": [] if data.units is None else data.units.columns}
    taken = {*given["instance"], *given["unit"]}

    def free(name: str) -> str:
        renamed = name
        while renamed in _OWN or (renamed != name and renamed in taken):
            renamed += "_id"
        return renamed

    return {role: [free(name) for name in names] for role, names in given.items()}


def entries(
    data: Roster, role: Any, scores: Mapping[str, Scores], columns: Mapping[str, list[str]], numbered: bool
) -> pl.DataFrame:
    """`numbered` instances have no ids of their own, so their contents stand in for them."""
    table: dict[str, Any] = dict(zip(columns["instance"], data.ids, strict=True))
    table |= {} if data.units is None else dict(zip(columns["unit"], data.units, strict=True))
    table["role"] = pl.Series(np.broadcast_to(role, len(data)), dtype=pl.String)
    table["train_rows"], table["validation_rows"] = data.sizes()
    table |= {name: pl.Series(np.full(len(data), np.nan), nan_to_null=True) for name in _LOSSES}
    for name, each in scores.items():
        table[name], table[f"{name}_unclipped"] = each.clipped, each.unclipped
    if numbered:
        table["fingerprint"] = data.fingerprints()[0]
    return pl.DataFrame(table)


def digest(table: pl.DataFrame) -> str:
    """Ties a table to the record that it was saved with."""
    counts = table.select(pl.col("train_rows", "validation_rows").cast(pl.Int64)).to_numpy().astype("<i8")
    losses = table.select(pl.col(_LOSSES).fill_null(-1)).to_numpy().astype("<f8")
    texts = "\x1e".join(table.select(pl.col(pl.String).str.join("\x1f")).row(0))
    return hashlib.sha256(counts.tobytes() + losses.tobytes() + texts.encode()).hexdigest()[:32]


def require_fresh(
    table: pl.DataFrame, columns: Mapping[str, list[str]], data: Roster, numbered: bool
) -> None:
    """Refuse draws that the result has seen: a second look at them would void the certificate."""
    used = table.filter(pl.col("role") != "skipped")
    for role, ids in (("instance", data.ids), ("unit", data.units)):
        if len(columns[role]) != (0 if ids is None else ids.width):
            raise InputError(
                f"The result's {role} columns are {columns[role] or 'none'}, and the new data's are "
                f"{'none' if ids is None else ids.columns}. Describe both in the same way."
            )
        if ids is None or (role == "instance" and numbered):
            continue
        keys = hashing.keys(ids)
        again = keys.filter(keys.is_in(hashing.keys(used.select(columns[role])).implode())).unique(
            maintain_order=True
        )
        if len(again):
            raise InputError(
                f"The result has already used the {role}s {listed(map(hashing.readable, again))}. "
                "A certificate needs fresh ones."
            )
    if "fingerprint" not in used.columns:
        if numbered:
            raise InputError(
                "The result knows its instances by id, so the new data needs ids too. Give ids=."
            )
    elif len(
        same := np.flatnonzero(np.isin(data.fingerprints()[0], used["fingerprint"].drop_nulls().to_numpy()))
    ):
        raise InputError(
            f"The result has already used the rows of the instances {listed(data.names(same))}. A certificate "
            "needs fresh ones; if distinct instances can be identical, give ids= when tuning."
        )
