"""Tables of costs and features, matched by instance."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from certune._arrays import Floats, Ints
from certune._data import hashing
from certune._data.labelled import paired, row_labels, unmasked
from certune._errors import InputError, listed
from certune._io import ReadOptions, Table, frame_table, open_table
from certune._notices import option

_ID_NAME = re.compile(r"(?i)(?<![a-z])(id|index|instance|row|no|number)$")


@dataclass(frozen=True)
class Scenario:
    """Each array has a row for each instance. Rows with the same key are one draw."""

    algorithms: list[str] | list[int]
    costs: Floats
    features: pl.DataFrame
    keys: pl.Series
    charged: Floats | None = None
    """The costs, once the features have been paid for."""
    clip: float | None = None
    folds: Ints | None = None
    ids: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if len(self.algorithms) < 2:
            raise InputError("There is nothing to choose among. Give the costs of two or more algorithms.")
        if not self.features.width:
            raise InputError("There are no features to choose by. Give a column for each.")


def as_table(data: Any, name: str, options: ReadOptions) -> Table:
    """A path, a frame, a dict of columns, a list of dicts, or an array, whose columns are named 0, 1, …"""
    if isinstance(data, str | Path):
        return open_table(data, options)
    try:
        if isinstance(data, Mapping):
            data = pl.DataFrame({str(key): list(column) for key, column in data.items()}, strict=False)
        elif is_array(data):
            rows = unmasked(name, data).astype(np.float64)
            data = pl.DataFrame({str(at): column for at, column in enumerate(rows.reshape(len(rows), -1).T)})
        elif isinstance(data, list):
            data = pl.DataFrame(data, infer_schema_length=None, strict=False)
        elif hasattr(data, "to_frame"):
            data = data.to_frame()
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{name} must be a table with a row for each instance: {error}") from None
    return frame_table(data, options)


def is_array(data: Any) -> bool:
    return isinstance(data, np.ndarray) or (
        isinstance(data, list | tuple) and not any(isinstance(row, Mapping) for row in data)
    )


def from_tables(
    costs: Any,
    features: Any,
    feature_costs: Any,
    instance: str | None,
    unit: str | None,
    options: ReadOptions,
) -> Scenario:
    labels = row_labels(costs)
    given = {"features": features} | ({} if feature_costs is None else {"feature_costs": feature_costs})
    table = as_table(costs, "costs", options)
    others = {name: as_table(each, name, options) for name, each in given.items()}
    ids = _shared_ids(table, others["features"]) if instance is None else [instance]
    if labels is not None and not ids:
        others = {
            name: as_table(paired(name, each, labels, "the costs"), name, options)
            for name, each in given.items()
        }
    described = others["features"]
    rows = {name: _matching(table, other, ids, name) for name, other in others.items()}
    unit_table = None if unit is None else described if _has(described, unit) else table
    if unit_table is not None:
        keys = _keys(unit_table, [str(unit)])
        keys = keys.gather(rows["features"]) if unit_table is described else keys
    elif ids:
        keys = _keys(table, ids)
    else:
        keys = pl.Series([str(label) for label in (range(table.height) if labels is None else labels)])

    notes = []

    def rest(of: Table) -> list[str]:
        """The columns that hold costs or features. A size may count up as row numbers do, so the name decides."""
        taken = {of.resolve(name) for name in (*ids, unit) if name is not None and _has(of, name)}
        names = [name for name in of.columns if name not in taken]
        for name, reason in of.why_no_features(names).items():
            if _ID_NAME.search(name) if reason == "numbers the rows" else of is described:
                names.remove(name)
                notes.append(f"Column {name!r} {reason}, so it is left out.")
        return names

    names = rest(table)
    values = _complete(
        table, names, "Give a run that failed or timed out a large cost, such as ten times the limit"
    )
    charged = None
    if paid := others.get("feature_costs"):
        steps = _complete(paid, rest(paid), "Give 0 where a feature cost nothing")[rows["feature_costs"]]
        if (steps < 0).any():
            raise InputError(
                f"{option('feature_costs')} has a negative cost. Give what the features took to compute."
            )
        charged = values + steps.sum(axis=1, keepdims=True)
    loaded = described.load(features=rest(described))
    return Scenario(
        list(range(len(names))) if is_array(costs) else names,
        values,
        loaded[rows["features"]] if loaded.width else loaded,
        keys,
        charged,
        ids=ids,
        notes=[*notes, *(note for each in (table, *others.values()) for note in each.notes)],
    )


def _has(table: Table, name: str) -> bool:
    try:
        table.resolve(name)
    except InputError:
        return False
    return True


def _shared_ids(costs: Table, features: Table) -> list[str]:
    """No algorithm is a feature, so a column of both tables names the instances. Arrays' columns share numbers."""
    named = (name for name in (*costs.columns, *features.columns) if not re.fullmatch(r"(column_)?\d+", name))
    shared = {costs.resolve(name): None for name in named if _has(costs, name) and _has(features, name)}
    return costs.labelling(list(shared))


def _keys(table: Table, names: Sequence[str]) -> pl.Series:
    ids = table.load(ids=names)
    for column in ids:
        if column.has_nulls():
            raise InputError(
                f"Column {column.name!r} is empty at {table.place(column.is_null().arg_true()[0])}. Fill it in."
            )
    return hashing.keys(ids)


def _matching(costs: Table, other: Table, ids: list[str], name: str) -> Ints:
    """The other table's row for each row of the costs."""
    if not ids or (name != "features" and not _has(other, ids[0])):
        if other.height != costs.height:
            raise InputError(
                f"There are {costs.height:,} rows of costs and {other.height:,} of {name}. Give each a row for each "
                f"instance, or name the column of ids with {option('instance')}."
            )
        return np.arange(costs.height)
    wanted, keys = _keys(costs, ids), _keys(other, ids)
    if wanted.equals(keys):
        return np.arange(costs.height)
    if len(twice := keys.filter(keys.is_duplicated())):
        raise InputError(
            f"{name} has several rows for the instance {hashing.readable(twice[0])!r}. Keep one."
        )
    rows = {key: row for row, key in enumerate(keys)}
    if lacking := [hashing.readable(key) for key in wanted if key not in rows]:
        raise InputError(
            f"{name} has no row for {listed(lacking, most=3)}. Add one, or leave out the costs too."
        )
    return np.array([rows[key] for key in wanted])


def _complete(table: Table, names: list[str], remedy: str) -> Floats:
    try:
        values: Floats = table.load(numbers=names).to_numpy()
    except InputError as error:
        raise InputError(
            f"{error.message} {remedy}, and name a column of ids with {option('instance')}."
        ) from None
    for row, column in np.argwhere(np.isnan(values))[:1]:
        raise InputError(f"Column {names[column]!r} has no cost at {table.place(row)}. {remedy}.")
    return values
