"""Take the columns of a data frame, without changing it."""

import sys
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from certune._errors import InputError
from certune._io.cells import Cells, as_text, from_objects, tidy_name
from certune._io.layout import is_index_name
from certune._io.limits import check_columns
from certune._io.parts import Origin, Part, check_distinct


def read_frame(frame: Any, origin: Origin) -> Part:
    pandas = sys.modules.get("pandas")
    index: list[tuple[str, Cells]] = []
    if pandas is not None and isinstance(frame, pandas.DataFrame):
        check_columns(frame.shape[1], "The data frame")
        # Polars and Narwhals need pyarrow for most pandas types, and refuse columns of mixed types.
        columns = [(_name(label), _from_pandas(column, pandas)) for label, column in frame.items()]
        index = [
            (_name(label), _from_pandas(pandas.Series(frame.index.get_level_values(level)), pandas))
            for level, label in enumerate(frame.index.names)
            if label is not None
        ]
    else:
        frame = _to_polars(frame)
        check_columns(frame.width, "The data frame")
        columns = [
            (
                _name(column.name),
                from_objects(column.to_list()) if column.dtype == pl.Object else Cells(column),
            )
            for column in frame.get_columns()
        ]
    columns = [(name, cells) for name, cells in columns if not is_index_name(name)]
    check_distinct([name for name, _ in columns], origin.name)
    part = Part(dict(index + columns), [replace(origin, height=len(frame))])
    part.columns = [name for name, _ in columns]
    part.unlisted = [name for name, _ in index if name not in part.columns]
    return part


def _name(label: object) -> str:
    levels = label if isinstance(label, tuple) else (label,)
    return "_".join(filter(None, map(tidy_name, levels)))


def _to_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame):
        return frame
    try:
        wrapped = nw.from_native(frame, pass_through=True)
        if isinstance(wrapped, nw.LazyFrame):
            wrapped = wrapped.collect()
        if isinstance(wrapped, nw.DataFrame):
            return wrapped.to_polars()
        if hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "dtype"):
            return pl.DataFrame(frame)
    except (pl.exceptions.PolarsError, nw.exceptions.NarwhalsError) as error:
        raise InputError(f"Cannot read the data frame: {' '.join(str(error).split())[:200]}") from None
    raise InputError(
        f"Expected a pandas, Polars or Arrow table, not {type(frame).__name__}. "
        "Use from_files for a path, and from_arrays for arrays."
    )


def _from_pandas(column: Any, pandas: Any) -> Cells:
    dtype = column.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        return _from_categorical(column, pandas)
    if isinstance(dtype, pandas.SparseDtype):
        return _from_pandas(column.sparse.to_dense(), pandas)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        instants = pl.Series(column.dt.tz_convert(None).to_numpy().astype(_time_type(dtype.unit, "M")))
        instants = instants.dt.replace_time_zone("UTC")
        try:
            return Cells(instants.dt.convert_time_zone(str(dtype.tz)))
        except pl.exceptions.PolarsError:  # a zone that has no IANA name
            return Cells(instants)
    if isinstance(dtype, pandas.ArrowDtype) or getattr(dtype, "storage", None) == "pyarrow":
        return Cells(pl.Series(column.rename("")))
    plain = getattr(dtype, "numpy_dtype", dtype)
    if isinstance(plain, np.dtype) and plain.kind in "biufMm":
        nullable = plain is not dtype
        values = column.to_numpy(dtype=plain, na_value=plain.type(0)) if nullable else column.to_numpy()
        series = pl.Series(values.astype(_native_type(plain), copy=False))
        return Cells(series.set(pl.Series(column.isna().to_numpy()), None) if nullable else series)
    objects = column.to_numpy(dtype=object, copy=True)
    objects[column.isna().to_numpy()] = None
    return from_objects(objects.tolist())


def _from_categorical(column: Any, pandas: Any) -> Cells:
    levels = _from_pandas(pandas.Series(column.cat.categories), pandas).values
    codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
    if levels.dtype.is_nested():
        return Cells(levels.gather(codes))
    names = as_text(levels)
    dtype = pl.Enum(names.drop_nulls().unique(maintain_order=True)) if column.cat.ordered else pl.Categorical
    return Cells(names.cast(dtype).gather(codes))


def _native_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The nearest type that Polars takes from NumPy."""
    if dtype.kind in "Mm":
        return _time_type(np.datetime_data(dtype)[0], dtype.kind)
    if dtype.kind == "f" and dtype.itemsize != 4:
        return np.dtype(np.float64)
    return dtype.newbyteorder("=")


def _time_type(unit: str, kind: str) -> np.dtype[Any]:
    return np.dtype(f"{kind}8[{unit if unit in ('us', 'ns') else 'ms'}]")
