"""Tables of series for the forecaster's tests."""

import numpy as np
import pandas as pd

import certune as ct

ROLES = {"instance": "id", "target": "y", "order": "t"}


def table(values, frequency="W-MON", start="2021-01-04", **columns):
    """A row for each cell of `values`. A column has a value for each series, or for each cell."""
    count, periods = values.shape
    times = pd.date_range(start, periods=periods, freq=frequency) if frequency else pd.RangeIndex(periods)
    own = {name: each.repeat(periods) if each.ndim == 1 else each.ravel() for name, each in columns.items()}
    places = np.tile(np.arange(periods), count)
    return pd.DataFrame(
        {"id": np.arange(count).repeat(periods), "t": times[places], "y": values.ravel(), **own}
    )


def steady(count, periods, seed=0):
    return 100 * (1 + 0.08 * np.random.default_rng(seed).normal(size=(count, periods)))


def fit(data, horizon=4, **options):
    return ct.fit(data, **ROLES, horizon=horizon, **options)


def parted(data, horizon=4):
    later = data.groupby("id").tail(horizon)
    return data.drop(later.index), later
