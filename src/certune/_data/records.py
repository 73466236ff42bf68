"""A few rows whose values are just as the model knows them. They need no table, which takes milliseconds to open."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from certune._arrays import Ints
from certune._data import frames
from certune._data.dataset import Features
from certune._data.labels import MISSING, Labels, label_text, places_of
from certune._data.matching import Ids
from certune._data.ranges import FEWEST_REMARKED, is_ordinary
from certune._data.source import Request
from certune._errors import InputError

Records = Sequence[Mapping[Any, Any]]

_MOST_ROWS, _MOST_COLUMNS = 16, 400
_NUMBERS = {float, int, bool, np.float64, np.int64, np.int32}
_NAMES = {str, int, np.int64, np.int32}
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)


def as_records(data: Any) -> Records | None:
    """A dict of values, a list of such, or the rows of a very small frame."""
    if isinstance(data, Mapping):
        return None if any(isinstance(each, list | tuple | np.ndarray) for each in data.values()) else [data]
    if isinstance(data, list | tuple):
        return data if data and all(isinstance(each, Mapping) for each in data) else None
    shape: Any = getattr(data, "shape", ())
    if len(shape) != 2 or not (0 < shape[0] <= _MOST_ROWS and shape[1] <= _MOST_COLUMNS):
        return None
    if isinstance(data, pl.DataFrame):
        return data.to_dicts()
    if frames.kind_of(data) != "pandas" or not data.columns.is_unique:
        return None
    return [dict(zip(data.columns.tolist(), row, strict=True)) for row in data.to_numpy(object).tolist()]


def as_frame(data: Any) -> Any:
    """Dicts as a frame, and anything else as it is."""
    if not isinstance(data, Mapping | list | tuple):
        return data
    if (records := as_records(data)) is not None:
        data = {
            name: [each.get(name) for each in records]
            for name in {name: 0 for each in records for name in each}
        }
    if not isinstance(data, Mapping):
        return data
    if (
        not all(isinstance(each, list | tuple | np.ndarray) for each in data.values())
        or len(set(map(len, data.values()))) != 1
    ):
        raise InputError("A dict must hold one value for each column, or lists of one length.")
    return pl.DataFrame([_column(str(name), list(values)) for name, values in data.items()])


def _column(name: str, values: list[Any]) -> pl.Series:
    """The reader settles a mix of types."""
    is_plain = set(map(type, values)) == {float} or all(
        type(each) is int and abs(each) < 2**63 for each in values
    )
    return pl.Series(name, values, dtype=None if is_plain else pl.Object)


def plain_rows(records: Records, request: Request, known: Ids, codes: bool) -> tuple[Features, Ints] | None:
    """With each row's instance, or −1. None if a value needs interpreting or a notice, or may be one of `codes`."""
    if len(records) > _MOST_ROWS:
        return None
    numbers, text, gaps = [], {}, 0
    try:
        for name in request.features:
            values = [each[name] for each in records]
            if name in request.levels:
                labels = [MISSING if each is None else label_text(each) for each in values]
                place = places_of(request.levels[name])
                text[name] = Labels(
                    np.array([place[each] for each in labels], np.int32), request.levels[name]
                )
                gaps += MISSING in labels and not request.fills and FEWEST_REMARKED
                continue
            for each in values:
                if each is None or (type(each) in _NUMBERS and each != each):
                    gaps += 1 if request.fills else FEWEST_REMARKED
                elif (
                    type(each) not in _NUMBERS
                    or not is_ordinary(request.ranges[name], each)
                    or (codes and each % 1 == 0)
                ):
                    return None
            numbers.append(values)
        ids = [[each[name] for name in known.names] for each in records]
        times = np.array([_time(each[request.period]) for each in records]) if request.period else None
    except (KeyError, ValueError):
        return None
    if gaps >= FEWEST_REMARKED or any(type(part) not in _NAMES for each in ids for part in each):
        return None
    if None in (places := [known.place(tuple(map(str, each))) for each in ids]):
        return None
    matrix = np.array(numbers, dtype=np.float64).reshape(-1, len(records)).T
    return Features(tuple(request.features), matrix, text, gaps > 0, times), np.array(places, dtype=np.int64)


def _time(value: Any) -> float:
    """As the order is read. A ValueError for what may be read in more than one way."""
    if isinstance(value, str) and len(value) == 10 and value[4] + value[7] == "--":
        value = date.fromisoformat(value)
    if isinstance(value, datetime):
        moment = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return float((moment - _EPOCH) / _MICROSECOND)
    if isinstance(value, date):
        return (value - _EPOCH.date()) / _MICROSECOND
    if type(value) in _NAMES - {str} and abs(value) < 10_000:
        return float(value)
    raise ValueError
