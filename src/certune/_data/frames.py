"""Work on frames whose columns have users' names. Polars would take ^a$ or * for a pattern."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from certune._arrays import Flags, Ints


def select(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    return pl.DataFrame([frame.get_column(name) for name in names])


def numbered(frame: pl.DataFrame) -> pl.DataFrame:
    """With the names 0, 1, …, which are safe in any expression."""
    return pl.DataFrame([column.alias(str(place)) for place, column in enumerate(frame)])


def unnamed(column: pl.Series) -> pl.Series:
    """Most methods of a Series look it up by its name."""
    return column.alias("")


def gather(column: pl.Series, rows: Ints) -> pl.Series:
    return unnamed(column).gather(rows)


def rows(frame: pl.DataFrame, chosen: Flags | Ints) -> pl.DataFrame:
    """By flags, or by distinct places in rising order. Polars takes longer over this than all the work on one row."""
    places = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
    return frame if len(places) == len(frame) else frame[places] if len(places) else frame.slice(0, 0)


def complete(frame: pl.DataFrame) -> Flags:
    """Which rows have no null. A frame without columns has lost its height, and gives one flag for all."""
    found = np.ones(len(frame) if frame.width else 1, dtype=bool)
    for column in frame:
        if column.has_nulls():
            found &= unnamed(column).is_not_null().to_numpy()
    return found


def kind_of(data: object) -> str | None:
    """The library of a data frame, if it is one."""
    import narwhals as nw

    return nw.from_native(data).implementation.value if nw.dependencies.is_into_dataframe(data) else None


def as_kind(table: pl.DataFrame, kind: str | None) -> Any:
    if kind in (None, "polars"):
        return table
    import narwhals as nw

    def values(column: pl.Series) -> Any:
        is_time = column.dtype == pl.Datetime and not getattr(column.dtype, "time_zone", None)
        is_plain = column.dtype.is_numeric() or is_time or column.dtype == pl.Date
        return column.to_numpy() if is_plain and not column.null_count() else column.to_list()

    columns = {each.name: values(each) for each in table}
    return nw.from_dict(columns, backend=nw.Implementation(kind)).to_native()  # type: ignore[arg-type]
