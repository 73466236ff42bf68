"""The roles that a table's dates imply, where its user gave none."""

import numpy as np

from certune import _progress
from certune._data import hashing
from certune._data.instances import Instances
from certune._data.table_source import TableSource
from certune._errors import InputError, listed
from certune._notices import option


def with_implied_roles(data: object) -> object:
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
            _progress.warn(
                f"The order is {dates[0]!r}, so each instance's last rows validate. {option('exclude', dates[0])} "
                "splits them at random."
            )
            source = source.implying("order", dates[0])
    return Instances(source)


def _varies(source: TableSource, name: str) -> bool:
    """Within most instances that have several rows. A day of birth orders nothing."""
    ids, _, lengths = source.table.head().stretches([*source.settings().roles["instance"], name])
    instance = hashing.first_seen(ids[:, :-1])[0]
    dates, rows = np.bincount(instance[hashing.first_seen(ids)[1]]), np.bincount(instance, lengths)
    return bool(2 * np.count_nonzero(dates > 1) > np.count_nonzero(rows > 1))
