"""The table of every instance that a result has seen: its role, its size and its losses."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from certune._data import hashing, literal
from certune._data.instance_set import InstanceSet
from certune._errors import InputError, listed
from certune._tuning.assessment import BASELINES
from certune._tuning.scores import Scores

_LOSSES = [f"{name}{suffix}" for name in ("tuned", *BASELINES) for suffix in ("", "_unclipped")]
_OWN = ("role", "train_rows", "validation_rows", "fingerprint", *_LOSSES)


def id_columns(data: InstanceSet) -> dict[str, list[str]]:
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
    data: InstanceSet, role: Any, scores: Mapping[str, Scores], columns: Mapping[str, list[str]]
) -> pl.DataFrame:
    table: dict[str, Any] = dict(zip(columns["instance"], data.ids, strict=True))
    table |= {} if data.units is None else dict(zip(columns["unit"], data.units, strict=True))
    table["role"] = pl.Series(np.broadcast_to(role, len(data)), dtype=pl.String)
    table["train_rows"], table["validation_rows"] = data.sizes()
    table |= {name: pl.Series(np.full(len(data), np.nan), nan_to_null=True) for name in _LOSSES}
    for name, each in scores.items():
        table[name], table[f"{name}_unclipped"] = each.clipped, each.unclipped
    table["fingerprint"] = data.fingerprints()[0]
    return pl.DataFrame(table)


def digest(table: pl.DataFrame, record: Mapping[str, Any]) -> str:
    """Ties a table to its record, and both to the numbers that the certificate is about."""
    vectors = [record["preprocessing"][name] or () for name in ("shift", "scale", "centre")]
    numbers = [
        record["certificate"]["clip"],
        *record["alpha"].values(),
        *(each for vector in vectors for each in vector),
    ]
    counts = table.select(pl.col("train_rows", "validation_rows").cast(pl.Int64)).to_numpy().astype("<i8")
    losses = table.select(pl.col(_LOSSES).fill_null(-1)).to_numpy().astype("<f8")
    texts = "\x1e".join(literal.numbered(table).select(pl.col(pl.String).str.join("\x1f")).row(0))
    content = np.array(numbers, dtype="<f8").tobytes() + counts.tobytes() + losses.tobytes() + texts.encode()
    return hashlib.sha256(content).hexdigest()[:32]


def require_fresh(
    table: pl.DataFrame, columns: Mapping[str, list[str]], data: InstanceSet, numbered: bool
) -> list[str]:
    """Refuse draws that the result has seen: a second look would void the certificate. Returns warnings.

    `numbered` instances have no ids of their own, so their contents stand in for them.
    """
    used, named = table.filter(pl.col("role") != "skipped"), id_columns(data)
    for role, ids in (("instance", data.ids), ("unit", data.units)):
        # One column may have a new name, but several could then be in another order.
        alike = [[name.casefold() for name in each[role]] for each in (columns, named)]
        if alike[0] != alike[1] and [len(each) for each in alike] != [1, 1]:
            raise InputError(
                f"The result's {role} columns are {columns[role] or 'none'}, and the new data's are "
                f"{named[role] or 'none'}. Describe both in the same way."
            )
        if ids is None or (role == "instance" and numbered):
            continue
        keys = hashing.keys(ids)
        if len(again := keys.filter(keys.is_in(hashing.keys(literal.select(used, columns[role])).implode()))):
            names = listed(map(hashing.readable, again.unique(maintain_order=True)))
            raise InputError(
                f"The result has already used the {role}s {names}. A certificate needs fresh ones."
            )
    same = np.flatnonzero(np.isin(data.fingerprints()[0], used["fingerprint"].to_numpy()))
    if len(same) and numbered:
        raise InputError(
            f"The result has already used the rows of the instances {listed(data.names(same))}. A certificate "
            "needs fresh ones; if distinct instances can be identical, give all data ids."
        )
    copies = (
        f"{len(same):,} of these instances, such as {listed(data.names(same[:1]))}, have the very rows of ones that "
        "the result has used. If they are those under new ids, this certificate is void."
    )
    return [copies] if len(same) else []
