"""Features that hold other rows' targets. Under a random split they would hand a model its validation targets."""

import numpy as np

from certune._arrays import Flags, Floats, Ints
from certune._data.dataset import Dataset
from certune._errors import InputError
from certune._notices import Notice, option

_STANDARD_ERRORS = 6
_INSTANCES, _ROWS, _COLUMNS, _FURTHEST, _FEWEST_CHANGES = 1000, 4000, 200, 4, 30


def lag_notices(data: Dataset) -> list[Notice]:
    """On the first column that is, row after row, the target of a few rows before, or that follows it."""
    is_small = data.counts.sum() < _FEWEST_CHANGES
    if data.split.is_ordered or data.split.is_given or data.features.is_sparse or is_small:
        return []
    some = data.take(data.counts > 0).spaced(_INSTANCES).first(_ROWS)
    whole = some.whole()
    rows, owner, target = whole.rows[:_ROWS], whole.instance[:_ROWS], some.targets(whole)[:_ROWS]
    numbers = data.features.numbers[rows, :_COLUMNS]
    target = np.maximum(target, 0) if data.classes else target
    for lag in (sign * each for each in range(1, _FURTHEST + 1) for sign in (1, -1)):
        other = np.arange(len(rows)) - lag
        own = np.flatnonzero((other >= 0) & (other < len(rows)))
        # Only a row whose target has changed tells a lag from a column that merely goes with the target.
        own = own[(owner[own] == owner[own - lag]) & (target[own] != target[own - lag])]
        if len(own) < _FEWEST_CHANGES:
            continue
        for at in np.flatnonzero((numbers[own] == target[own - lag, None]).mean(axis=0) > 0.9):
            if (numbers[:, at] == target).mean() > 0.5 and not data.classes:
                continue
            name = data.features.numeric[at]
            if lag < 0:
                raise InputError(
                    f"Column {name!r} holds the target of a later row, so the rows have an order in time. Name its "
                    f"column with {option('order')}, or sort the rows from the earliest to the latest."
                )
            return _notices(name)
    follows = np.flatnonzero(_follow(numbers, target, owner))
    return _notices(data.features.numeric[follows[0]]) if len(follows) else []


def _notices(name: str) -> list[Notice]:
    message = (
        f"Column {name!r} follows earlier targets, so each instance's last rows validate, not random ones."
    )
    return [Notice.of("lags", message, name)]


def _follow(numbers: Floats, target: Floats, owner: Ints) -> Flags:
    """The columns that move after the target far more than before it, as a rolling mean does. No shuffled one can."""
    first = np.flatnonzero(owner[:-2] == owner[2:])  # of three rows running
    if len(first) < _FEWEST_CHANGES:
        return np.zeros(numbers.shape[1], dtype=bool)
    x, y = (np.sign(np.nan_to_num(np.diff(each, axis=0))) for each in (numbers, target))
    x, y = x - x.mean(axis=0), y - y.mean()
    after, before = np.abs(y[first] @ x[first + 1]), np.abs(y[first + 1] @ x[first])
    return np.asarray(after - before > _STANDARD_ERRORS * np.sqrt(2 * len(first)) * x.std(axis=0) * y.std())
