"""Which columns describe a series, which are known ahead, and which would not be."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from certune._arrays import Floats, Ints
from certune._data.calendar import Calendar
from certune._data.dataset import Dataset
from certune._data.labels import Labels
from certune._design import choices, scales
from certune._design.design import Design
from certune._design.term import Term
from certune._design.terms import proposed
from certune._design.terms.levels import Levels
from certune._models.series.panel import periods_of

_ROWS, _FILTERED_ROWS, _FURTHEST = 50_000, 3000, 53
_STANDARD_ERRORS, _FEWEST_CHANGES = 6, 20


class Sorted(NamedTuple):
    traits: list[str]
    known: list[str]
    of_the_date: list[str]
    """They only repeat the order, as a column of months does."""
    lagged: list[str]
    """They are made of the target, and known only with it."""
    blank_is_zero: list[str]
    """Among all those, the numbers that are given only when there is something to tell, as a discount often is."""


def sorted_columns(data: Dataset, calendar: Calendar, horizon: int, named: Collection[str]) -> Sorted:
    """A column that the user `named` is not tested for being made of the target."""
    found, (rows, series, _) = Sorted([], [], [], [], []), data.whole()
    some = data.first(_ROWS)
    count, period = int(some.counts.sum()), periods_of(some, calendar)
    target = data.target[rows[:count]]
    for name in data.features.names:
        values = data.features.column(name, rows)
        values = values.codes.astype(np.float64) if isinstance(values, Labels) else values
        if name not in data.features.text and _is_left_blank(values, data.target[rows], series):
            found.blank_is_zero.append(name)
            values = np.nan_to_num(values)
        present = values == values
        changed = series[present][1:][(np.diff(values[present]) != 0) & (np.diff(series[present]) == 0)]
        # A few series may have moved to another category.
        moves = np.bincount(changed, minlength=len(data))
        if not moves.any() or (name in data.features.text and moves.max() == 1 and moves.mean() < 0.1):
            found.traits.append(name)
        elif _is_of_the_date(values[:count], period, calendar):
            found.of_the_date.append(name)
        elif name not in {*data.features.text, *named} and (
            _is_lagged(values[:count], target, series[:count], period, horizon)
            or _is_filtered(values[:count], target, series[:count])
            or _is_outcome(values[:count], target, series[:count], period)
        ):
            found.lagged.append(name)
        else:
            found.known.append(name)
    return found


def _is_left_blank(values: Floats, target: Floats, series: Ints) -> bool:
    """Mostly blank, on and off. A price that is blank where nothing was sold is not, for it tells of the target."""
    is_blank, sold = np.isnan(values), np.nan_to_num(target) != 0
    switches = np.bincount(series[1:], (np.diff(is_blank) != 0) & (np.diff(series) == 0), minlength=1)
    if (
        not 0.5 < is_blank.mean() < 1
        or (values == 0).any()
        or switches.sum() < 1.5 * np.count_nonzero(switches)
        or not switches.any()
    ):
        return False
    return bool(sold[is_blank].any() and not (sold[~is_blank].all() and sold[is_blank].mean() < 0.05))


def _is_filtered(values: Floats, target: Floats, series: Ints) -> bool:
    """Whether its changes are a fixed sum of nearby targets, as with any moving mean, difference or running total."""
    span = int(np.median(np.bincount(series)))
    back, ahead = min(span // 2, _FURTHEST + 1), min(span // 5, 7)
    rows = np.arange(back + 1, len(values) - ahead)
    rows = rows[series[rows - back - 1] == series[rows + ahead]][:_FILTERED_ROWS]
    with np.errstate(all="ignore"):
        pairs = (values, target), (np.log(values), np.log(target)), (np.log1p(values), np.log(target))
        for x, y in pairs:
            table = np.column_stack([y[rows[:, None] + np.arange(-back, ahead + 1)], x[rows] - x[rows - 1]])
            table = table[np.isfinite(table).all(axis=1) & table.any(axis=1)]
            if len(table) < 2 * table.shape[1] + 10 or np.count_nonzero(table[:, -1]) < _FEWEST_CHANGES:
                continue
            table /= np.abs(table[:, :-1]).max(axis=1, keepdims=True) + 1e-300 if y is target else 1
            left = table[:, -1] - table[:, :-1] @ np.linalg.lstsq(table[:, :-1], table[:, -1])[0]
            if left @ left < 0.002 * table[:, -1] @ table[:, -1]:
                return True
    return False


def _is_of_the_date(values: Floats, period: Ints, calendar: Calendar) -> bool:
    table = (
        pl.DataFrame({"period": period, "value": pl.Series(values, nan_to_null=True)}).drop_nulls().unique()
    )
    if len(table) > table["period"].n_unique() or len(table) < 3:
        return False
    if abs(table.select(pl.corr("period", "value")).item()) > 0.9999:
        return True
    # A flag for one month is a function of the month too, and a holiday is none of any of these.
    for field, is_seasonal in _fields(calendar.times(table["period"].to_numpy())):
        levels, both = field.n_unique(), table.with_columns(field=field)
        if 1 < levels == both.n_unique(["field", "value"]) and (
            abs(both.select(pl.corr("field", "value")).item()) > 0.9999
            or (levels == table["value"].n_unique() and 1.5 * levels <= len(table))
            or (is_seasonal and 3 * levels <= len(table))
        ):
            return True
    return False


def _fields(times: pl.Series) -> Iterator[tuple[pl.Series, bool]]:
    """Each with whether a season covers it."""
    if times.dtype.is_float():
        yield from ((times.floor(), False), ((times % 1).round(6), True))
    elif times.dtype.is_temporal():
        parts = times.cast(pl.Datetime).dt if times.dtype == pl.Date else times.dt
        yield from ((each, False) for each in (parts.year(), parts.iso_year(), parts.week(), parts.day()))
        yield from ((each, False) for each in (parts.quarter(), parts.month()))
        yield from ((each, True) for each in (parts.weekday(), parts.hour()))


def _own(changes: Floats, series: Ints, period: Ints) -> Floats:
    """From row to row. What all series do in a period, such as a season, tells nothing of what follows what."""
    changes, at = np.nan_to_num(changes) * (np.diff(series) == 0), period[1:] - period.min()
    means = np.bincount(at, changes) / np.maximum(np.bincount(at), 1)
    return np.asarray(changes - means[at] * (series[-1] > 3))


def _is_outcome(values: Floats, target: Floats, series: Ints, period: Ints) -> bool:
    """Whether it rises and falls in proportion to the target, as revenue or the number of customers does."""
    is_positive = (values > 0) & (target > 0)
    if (values < 0).any() or len(np.unique(values[is_positive])) < _FEWEST_CHANGES:
        return False
    x, y = (
        _own(np.diff(np.log(np.where(is_positive, each, np.nan))), series, period)
        for each in (values, target)
    )
    return bool(x @ y > 0.8 * np.sqrt((x @ x) * (y @ y)) and 0.6 < x @ y / (y @ y) < 1.4)


def _is_lagged(values: Floats, target: Floats, series: Ints, period: Ints, horizon: int) -> bool:
    """Whether it copies the target of a nearby row, or moves after the target far more than before it."""
    x, y = (_own(np.sign(np.diff(each)), series, period) for each in (values, target))
    for lag in range(1, min(max(horizon, _FURTHEST), len(values) - 2) + 1):
        later, earlier = slice(lag, None), slice(-lag)
        differs = (series[later] == series[earlier]) & (np.abs(target[later] - target[earlier]) > 0)
        for own, other in ((later, earlier), (earlier, later)):
            telling = differs & (values[own] == values[own]) & (target[other] != 0)
            if telling.sum() >= _FEWEST_CHANGES and (values[own] == target[other])[telling].mean() > 0.9:
                return True
        lead = x[later] @ y[earlier] - abs(x[earlier] @ y[later])
        least = max(_STANDARD_ERRORS * np.sqrt(2 * len(x)), 0.1 * len(x)) * x.std() * y.std()
        if lag < max(horizon, 4) and lead > least:
            return True
    return False


def designed(columns: Mapping[str, Floats | Labels], most_levels: int) -> Design:
    """Of the columns that vary. Levels that come once, or are not among the commonest, get no feature."""
    terms: list[Term] = []
    levels, limits, shifts, spreads = {}, {}, [], []
    each_at_most = most_levels // max(sum(isinstance(each, Labels) for each in columns.values()), 1)
    for name, values in columns.items():
        own: list[Term] = []
        if isinstance(values, Labels):
            counts = np.bincount(values.codes[values.codes >= 0], minlength=len(values.levels))
            common = np.sort(np.argsort(-counts, kind="stable")[: min(each_at_most, (counts > 1).sum())])
            if len(common) and np.count_nonzero(counts) > 1:
                levels[name] = tuple(values.levels[at] for at in common)
                own = [Levels(source=name, levels=levels[name])]
        elif (column := choices.sample(name, values := values[values == values])).varies:
            own = proposed(choices.sample(name, values, logarithm=column.is_skewed_size))
            limits[name] = float(values.min() - np.ptp(values) / 2), float(values.max() + np.ptp(values) / 2)
        for term in own:
            shift, spread = scales.overall(term, values, is_sparse=term.is_indicator)
            shifts.append(shift)
            spreads.append(np.full(len(shift), spread))
        terms += own
    return Design(
        sources=tuple(dict.fromkeys(term.source for term in terms)),
        terms=tuple(terms),
        levels=levels,
        shift=np.concatenate([[], *shifts]),
        scale=np.concatenate([[], *spreads]),
        limits=limits,
    )
