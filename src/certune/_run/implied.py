"""The roles that a table implies, where its user gave none."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from certune import _progress
from certune._arrays import Ints
from certune._data import frames, hashing
from certune._data.instances import Instances
from certune._data.table_source import TableSource
from certune._errors import InputError, listed
from certune._notices import option

_MOST_COLUMNS = 200


def with_implied_roles(data: object, is_forecast: bool = False) -> object:
    """Instances of one day share its causes, and a random split would let a model see its future."""
    if not (isinstance(data, Instances) and isinstance(source := data.source, TableSource)):
        return data
    table, roles = source.table, source.settings().roles
    if not roles["unit"] and len(ids := roles["instance"]) > 1 and (dates := table.with_dates(ids)):
        _progress.warn(f"Instances of one {dates[0]!r} count as one draw. {option('unit')} chooses another.")
        source = source.implying("unit", dates[:1])
    if not (roles["order"] or roles["split"]):
        dates = [name for name in table.with_dates(source.schema().features) if _varies(source, name)]
        if len(dates) > 1:
            raise InputError(
                f"The columns {listed(dates)} hold dates. Name the one that orders the rows with {option('order')}, "
                f"or leave them out with {option('exclude', dates)} to split the rows at random."
            )
        if dates:
            split = f", so each instance's last rows validate. {option('exclude', dates[0])} splits them at random"
            _progress.warn(f"The order is {dates[0]!r}{split * (not is_forecast)}.")
            source = source.implying("order", dates[0])
    return Instances(source)


def with_parent_as_unit(source: TableSource, factors: Sequence[str]) -> TableSource:
    """Instances that lie within one level of a factor share its effect. The coarsest such factor is the unit."""
    roles = source.settings().roles

    def count(*names: str) -> int:
        return len(hashing.first_seen(source.table.stretches(list(dict.fromkeys(names))).ids)[1])

    parents = [name for name in factors if count(*roles["instance"], name) == count(*roles["instance"])]
    if roles["unit"] or not parents:
        return source
    _progress.warn(f"Instances of one {(parent := min(parents, key=count))!r} count as one draw.")
    return source.implying("unit", [parent])


def _varies(source: TableSource, name: str) -> bool:
    """Within most instances that have several rows. A day of birth orders nothing."""
    ids, _, lengths = source.table.head().stretches([*source.settings().roles["instance"], name])
    instance = hashing.first_seen(ids[:, :-1])[0]
    dates, rows = np.bincount(instance[hashing.first_seen(ids)[1]]), np.bincount(instance, lengths)
    return bool(2 * np.count_nonzero(dates > 1) > np.count_nonzero(rows > 1))


def possible_units(source: TableSource) -> list[str]:
    """The id's columns if it has several, and the other columns of labels. Their number depends on no loss."""
    if (roles := source.settings().roles)["unit"]:
        return []
    others = [name for name in source.table.columns if name not in source.in_roles]
    return [
        *roles["instance"] * (len(roles["instance"]) > 1),
        *source.table.labelling(others[:_MOST_COLUMNS]),
    ]


def traits(source: TableSource, names: Sequence[str], ids: pl.DataFrame) -> Iterator[tuple[Ints, pl.Series]]:
    """For each column that is constant within instances: the places of some of these instances, and their values."""
    if not names:
        return
    table = source.table.head()
    stretches = table.stretches(ids.columns)
    keys, wanted = hashing.keys(stretches.ids), hashing.keys(ids).alias("key").to_frame().with_row_index("at")
    for name in names:
        with suppress(InputError):  # a column that the model does not read may be of any sort
            own = table.stretches([name])
            if not np.isin(own.firsts, stretches.firsts).all():
                continue
            values = frames.gather(
                own.ids.to_series(), np.searchsorted(own.firsts, stretches.firsts, "right") - 1
            )
            pairs = pl.DataFrame({"key": keys, "value": values}).drop_nulls().unique()
            if not pairs["key"].is_duplicated().any():
                both = wanted.join(pairs, on="key", maintain_order="left")
                yield both["at"].to_numpy().astype(np.int64), both["value"].alias(name)
