"""Columns that are the target in another form. They will not be known when it is to be predicted."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from certune._arrays import Flags, Floats, Ints
from certune._io import Table

_FEWEST_ROWS, _MOST_ROWS = 20, 20_000
_FEW_VALUES = 10
FIRST_ROWS = 500_000


def values_of(table: Table, target: str, as_text: bool, tunes: Flags) -> Floats:
    """The target as numbers, with NaN in the held-out rows. A large table gives its first rows alone."""
    table = table.runs(FIRST_ROWS)[0] if table.is_lazy else table
    y = _values(table.load(**{"labels" if as_text else "numbers": [target]}).to_series())
    return np.where(tunes[: table.height], y, np.nan)


def leaks(table: Table, names: Sequence[str], y: Floats, draw: Ints) -> list[str]:
    """`draw` numbers each row's."""
    table = table.runs(_MOST_ROWS)[0] if table.is_lazy else table
    rows, found = np.flatnonzero(~np.isnan(y[: table.height]))[:_MOST_ROWS], []
    for column in table.load(features=names):
        x = _values(column.gather(rows))
        known = rows[~np.isnan(x)]
        if len(known) >= _FEWEST_ROWS and _is_leak(
            x[~np.isnan(x)], y[known], draw[known], column.dtype == pl.String
        ):
            found.append(column.name)
    return found


def _values(column: pl.Series) -> Floats:
    return (column.rank("dense") if column.dtype == pl.String else column).cast(pl.Float64).to_numpy()


def _is_leak(x: Floats, y: Floats, draw: Ints, is_text: bool) -> bool:
    fewest, most = sorted(len(np.unique(each)) for each in (x, y))
    if fewest < _FEW_VALUES or is_text:  # a few values can only be the same ones under other names
        return 1 < fewest == most <= _FEW_VALUES and len(np.unique(np.column_stack([x, y]), axis=0)) == most
    # Rounding, a logarithm or a reciprocal leaves no two rows in the other order.
    if any(_rises(each[:100], y[:100]) and _rises(each, y) for each in (x, -x)):
        return True
    draw = np.unique(draw, return_inverse=True)[1]
    within = [each - (np.bincount(draw, each) / np.bincount(draw))[draw] for each in (x, y)]
    rate = np.bincount(draw, x * y) / np.maximum(
        np.bincount(draw, x * x), 1e-300
    )  # of each draw's own currency
    if np.sum(np.square(y - rate[draw] * x)) < 1e-6 * within[1] @ within[1]:
        return True
    # With some slips, it must still hold within draws, which last year's value of a steady size does not.
    return _cosine(x - x.mean(), y - y.mean()) > 0.99995 and _cosine(*within) > 0.9995


def _rises(x: Floats, y: Floats) -> bool:
    return bool((np.diff(x[np.lexsort((x, y))]) >= 0).all())


def _cosine(a: Floats, b: Floats) -> float:
    return float(abs(a @ b) / (np.sqrt(a @ a) * np.sqrt(b @ b) or 1))
