"""Tables of periods to forecast, and tables of forecasts."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from certune import _options, _progress
from certune._arrays import Floats, Ints
from certune._data import frames, hashing
from certune._data.calendar import Calendar
from certune._data.feature_columns import read_features
from certune._data.labels import MISSING
from certune._data.matching import Ids
from certune._data.new_rows import RowsToPredict
from certune._data.schema import Columns, Schema
from certune._deploy.predicting import beside
from certune._deploy.series import Series, Wanted
from certune._deploy.totals import totals as summed
from certune._errors import InputError, listed
from certune._io import ReadOptions, Table, frame_table
from certune._models.series.panel import NEVER, Panel, coded, described
from certune._notices import option
from certune._store.saved_models import FittedRows
from certune._wording import counted


def checked_levels(quantiles: Any) -> Floats:
    every = quantiles if isinstance(quantiles, Iterable) and not isinstance(quantiles, str) else [quantiles]
    return np.unique(
        [float(f"{_options.share('A quantile', each):.15g}") for each in every if quantiles is not None]
    )


def forecast_table(
    series: Series,
    fitted: FittedRows,
    future: Table | None,
    levels: Floats,
    totals: Columns | bool | None,
    threads: int,
) -> pl.DataFrame:
    setup, known, order = series.learned.setup, series.learned.design.sources, fitted.data.roles["order"]
    by = _traits(series.panel.traits, totals)
    if future is None and known:
        raise InputError(
            f"This forecast uses {listed(known, most=12)}, so give a table with their values in the periods ahead as "
            f"{option('future')}. If they are not known ahead, exclude them and fit again."
        )
    wanted, row = (
        (series.upcoming(by is not None), None) if future is None else wanted_in(series, fitted, future)
    )
    rows, names, period = series.forecast(wanted, levels, threads), wanted.panel.ids, wanted.period
    if beyond := int(np.sum(period > np.maximum(period - rows.step, series.present) + setup.horizon)):
        _progress.warn(
            f"For {counted(beyond, 'row')} beyond the horizon of {setup.horizon:,}, nothing was checked."
        )
    owner, mean, quantiles = wanted.series, rows.mean, rows.quantiles
    if by is not None:
        traits = pl.DataFrame(
            {name: frames.unnamed(wanted.panel.traits[name]).fill_null(MISSING) for name in by}
        )
        group, firsts = (
            hashing.first_seen(traits) if by else (np.zeros(len(names), dtype=np.int64), np.arange(0))
        )
        names, (owner, period, mean, quantiles) = (
            traits[firsts],
            summed(series, wanted, rows, group, levels, threads),
        )
    del rows, wanted
    columns = [
        ("mean", mean),
        *((f"q{level!r}", each) for level, each in zip(levels.tolist(), quantiles, strict=True)),
    ]
    written = None
    if future is not None and row is not None and by is None:
        written = _as_written(future, order, setup.calendar, period, row)
    return laid_out(names, owner, order, setup.calendar, period, columns, fitted.types, written)


def _as_written(future: Table, order: str, calendar: Calendar, period: Ints, row: Ints) -> pl.Series | None:
    """The rows' own times, where the calendar would write them otherwise, so that a forecast joins with its table."""
    distinct, first = np.unique(period, return_index=True)
    texts = future.load(labels=[order]).to_series()
    usual = frame_table(calendar.times(distinct).to_frame("time")).load(labels=["time"]).to_series()
    if (frames.gather(texts, row[first]) == usual).all():
        return None
    stored, kind = future.as_stored()[future.resolve(order)], future.stored_type(future.resolve(order))
    is_count = (
        stored.dtype.is_integer() and calendar.unit != "number" and not calendar.packing[0]
    )  # pandas' periods
    return None if is_count else frames.gather(stored if kind else texts, row)


def in_row_order(series: Series, fitted: FittedRows, table: Table, levels: Floats, threads: int) -> Floats:
    """(rows, 1 + levels): the mean and the quantiles."""
    wanted, row = wanted_in(series, fitted, table)
    if len(row) != table.height:
        raise InputError(f"The rows to predict need the column {listed(series.ids.columns)}.")
    made = series.forecast(wanted, levels, threads)
    return np.vstack([made.mean, made.quantiles]).T[np.argsort(row)]


def _traits(traits: pl.DataFrame, totals: Columns | bool | None) -> list[str] | None:
    if totals is None or isinstance(totals, bool):
        return [] if totals else None
    if isinstance(totals, Real):
        raise InputError(f"totals names a column to add up by, or is True for all, not {totals!r}.")
    try:
        return Schema(traits.columns).match(totals)
    except InputError as error:
        raise InputError(
            f"Totals go by an id, or by a column that is constant in each series. {error.message}"
        ) from None


def laid_out(
    names: pl.DataFrame,
    owner: Ints,
    order: str,
    calendar: Calendar,
    period: Ints,
    columns: list[tuple[str, Any]],
    types: Mapping[str, str],
    written: pl.Series | None = None,
) -> pl.DataFrame:
    """With the types that the fitted table had, and sorted. The rows of each owner must be in order of time."""
    names = pl.DataFrame([_typed(each, types.get(each.name)) for each in names])
    rows: Any = slice(None)
    if names.width:
        rank = (
            frames.numbered(names).select(pl.struct(pl.all()).rank("ordinal")).to_series().to_numpy()[owner]
        )
        rows = rows if (rank[1:] >= rank[:-1]).all() else np.argsort(rank, kind="stable")
    first = period.min()
    times = _typed(
        calendar.times(np.arange(first, period.max() + 1)), None if calendar.packing[0] else types.get(order)
    )
    labels = [
        *(frames.gather(each, owner[rows]).alias(each.name) for each in names),
        (times.gather(period[rows] - first) if written is None else written[rows]).alias(order),
    ]
    return beside(pl.DataFrame(labels), ((name, values[rows]) for name, values in columns))


def _typed(column: pl.Series, stored: str | None) -> pl.Series:
    """As it was `stored`, if that loses nothing. In a file of text, whole numbers are numbers."""
    kind, _, unit = (stored or "Int64").partition(":")
    plain, dtype = frames.unnamed(column), getattr(pl, kind, pl.String)
    if kind == "Datetime" and plain.dtype.is_temporal():
        return plain.cast(pl.Datetime(unit, getattr(plain.dtype, "time_zone", None)))  # type: ignore[arg-type]
    if (
        not (isinstance(dtype, type) and issubclass(dtype, pl.DataType) and dtype.is_numeric())
        or plain.dtype.is_temporal()
    ):
        return column
    found = plain.cast(dtype, strict=False)
    is_same = found.null_count() == 0 if dtype.is_float() else found.cast(plain.dtype).eq_missing(plain).all()
    return found.alias(column.name) if is_same else column


def wanted_in(series: Series, fitted: FittedRows, table: Table) -> tuple[Wanted, Ints]:
    """With the table's row for each. A table without any id column is for all series."""
    learned, panel, order = series.learned, series.panel, fitted.data.roles["order"]
    request, ids = learned.request(table.columns), panel.ids.columns
    table = table.following(ReadOptions(**fitted.data.lasting_options))
    times = frames.unnamed(table.load(order=[order]).to_series())
    if times.null_count():
        raise InputError(
            f"Column {order!r} has no value in {table.place(times.is_null().arg_max() or 0)}. Fill it in."
        )
    period, row = learned.setup.calendar.periods(times.cast(pl.Float64).to_numpy()), np.arange(table.height)
    others = {name.casefold() for name in table.columns} - {
        name.casefold() for name in (order, *request.features)
    }
    if others or len(request.features) > len(learned.design.sources):
        reader = RowsToPredict(table, request, Ids(panel.ids, fitted.data.id_zones()), fitted.data)
        reader.count(new := reader.read(table))
        for notice in reader.notices(True):
            _progress.warn(notice)
        features, owner = new.features, new.instance
        if len(unknown := np.flatnonzero(owner < 0)):
            own = new.stretches.ids[new.stretches.of_rows()[unknown]]
            if not frames.complete(own).all():
                raise InputError(
                    f"{listed(ids)} has no value in {table.place(unknown[~frames.complete(own)][0])}. Fill it in."
                )
            number, first = hashing.first_seen(own)
            fitted_ones = np.unique(owner[owner >= 0])
            owner = np.searchsorted(fitted_ones, owner)
            owner[unknown] = len(fitted_ones) + number
            traits = described(own[first], features, unknown[first], learned.setup.traits)
            _progress.warn(
                f"{len(first):,} new series, such as {hashing.names(own[:1])[0]!r}, borrow from the others."
            )
            panel = Panel.joined([panel.take(fitted_ones), _without_history(own[first], traits, panel)])
    else:
        features = read_features(table, request.features, request.text or (), True)[0]
        current = np.unique(series.upcoming(True).series)
        owner, row = current.repeat(len(row)), np.tile(row, len(current))
    by = np.lexsort((period[row], owner))
    owner, row = owner[by], row[by]
    for at in np.flatnonzero((np.diff(owner) == 0) & (np.diff(period[row]) == 0))[:1]:
        raise InputError(
            f"One series is wanted twice for one {learned.setup.calendar.noun}, in {table.place(row[at])} and "
            f"{table.place(row[at + 1])}. Delete one, or add the column {listed(ids)} if it is missing."
        )
    known = coded(learned.design, features, row)
    if lacking := [
        name for name, each in zip(learned.design.sources, known.T, strict=True) if np.isnan(each).any()
    ]:
        _progress.warn(f"Where {listed(lacking)} is missing, each series' usual value is taken.")
    return Wanted(panel, owner, period[row], known), row


def _without_history(ids: pl.DataFrame, traits: pl.DataFrame, like: Panel) -> Panel:
    never, shape = np.full(len(ids), NEVER), (len(ids), 1, like.known.shape[2])
    return Panel(
        ids, traits, never, never, np.full(shape[:2], np.nan, np.float32), np.full(shape, np.nan, np.float32)
    )
