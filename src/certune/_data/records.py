"""A few rows whose values have only one reading. They need no table, which takes milliseconds to open."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from certune._arrays import Floats, Ints
from certune._data import frames
from certune._data.dataset import LARGEST_VALUE, Features
from certune._data.labels import MISSING, Labels, label_text, places_of
from certune._data.matching import Ids
from certune._data.ranges import FEWEST_REMARKED, TO_PREDICT, is_ordinary, unlike
from certune._data.source import Request
from certune._errors import InputError
from certune._io import ReadOptions, is_word, sure_dates, sure_number
from certune._notices import Notice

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


def plain_rows(
    records: Records, request: Request, known: Ids, earlier: ReadOptions
) -> tuple[Features, Ints, list[Notice]] | None:
    """With each row's instance, or −1. None if it takes the reader to tell what a value means."""
    if len(records) > _MOST_ROWS:
        return None
    numbers, text, gaps, is_usual = [], {}, 0, True
    try:
        for name in request.features:
            values = [each[name] for each in records]
            if name in request.levels:
                text[name] = labels = _labels(values, request, name, earlier)
                is_usual &= labels.levels is request.levels[name]
                continue
            for each in values:
                if type(each) not in _NUMBERS:
                    each = _number(each, records, earlier)
                if each != each:
                    gaps += 1
                elif abs(each) > LARGEST_VALUE or (earlier.na_values and each % 1 == 0):
                    return None
                elif is_usual:
                    is_usual = is_ordinary(request.ranges[name], each)
                numbers.append(each)
        places = [known.place(tuple([_id(each[name]) for name in known.names])) for each in records]
        times = _times([each[request.period] for each in records], earlier) if request.period else None
    except (KeyError, ValueError):
        return None
    if None in places or (gaps and not request.fills):
        return None
    matrix = np.array(numbers, dtype=np.float64).reshape(-1, len(records)).T
    features, notices = Features(tuple(request.features), matrix, text, gaps > 0, times), []
    if gaps >= FEWEST_REMARKED or not is_usual:
        notices = unlike(request.ranges, request.levels, features, np.arange(len(records)), TO_PREDICT)
    return features, np.array(places, dtype=np.int64), notices


def _number(value: Any, records: Records, earlier: ReadOptions) -> float:
    """NaN if it is missing."""
    if type(value) is str and len(records) == 1:
        value = sure_number(value, records[0].values(), earlier)
    elif not (value is None or type(value) in (np.float32, Decimal)):
        raise ValueError
    return math.nan if value is None else float(str(value))


def _labels(values: list[Any], request: Request, name: str, earlier: ReadOptions) -> Labels:
    labels = [MISSING if each is None else label_text(each) for each in values]
    if MISSING in labels and not request.fills:
        raise ValueError
    place = places_of(levels := request.levels[name])
    is_alone = len(values) == 1 and type(values[0]) is str and not earlier.na_values
    if is_alone and labels[0] not in place and is_word(labels[0]):
        place, levels = {labels[0]: 0}, tuple(labels)
    return Labels(np.array([place[each] for each in labels], np.int32), levels)


def _id(value: Any) -> str:
    if type(value) in _NAMES:
        return str(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return label_text(value)
    raise ValueError


def _times(values: list[Any], earlier: ReadOptions) -> Floats:
    """As the order is read."""
    is_text = all(type(each) is str for each in values)
    return np.array(sure_dates(values, earlier) if is_text else list(map(_time, values)), dtype=np.float64)


def _time(value: Any) -> float:
    if isinstance(value, datetime):
        moment = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return float((moment - _EPOCH) / _MICROSECOND)
    if isinstance(value, date):
        return (value - _EPOCH.date()) / _MICROSECOND
    if type(value) in _NAMES - {str} and abs(value) < 10_000:
        return float(value)
    raise ValueError
