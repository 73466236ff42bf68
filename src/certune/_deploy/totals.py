"""Forecasts of sums of series. How far their errors move together is measured on their own past."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from certune._arrays import Floats, Ints
from certune._data.batch import places
from certune._deploy.series import Rows, Series, Wanted
from certune._models.series.panel import NEVER, Panel
from certune._models.series.training import reach
from certune._threads import in_parallel

_MOST_SERIES, _MOST_IN_A_GROUP, _ORIGINS = 2000, 500, 24
_UNMEASURED = 0.5  # the correlation that is assumed where there is no past
_LEAST = 0.002  # since all series share the errors of the hyperparameters
_FURTHEST = 6  # deviations, beyond which an error is one series' spike


class Totals(NamedTuple):
    group: Ints
    period: Ints
    mean: Floats
    quantiles: Floats


def totals(series: Series, wanted: Wanted, rows: Rows, group: Ints, levels: Floats, threads: int) -> Totals:
    """By group and period. `group` numbers each of the wanted panel's series."""
    first = wanted.period.min()
    length = wanted.period.max() - first + 1
    cells, cell = np.unique(group[wanted.series] * length + wanted.period - first, return_inverse=True)
    own, period = np.divmod(cells, length)

    def total(values: np.ndarray) -> Floats:
        return np.bincount(cell, values).astype(np.float64)

    members = np.unique(wanted.series)
    correlations, freedom = _correlations(series, wanted.panel, members, group, threads)
    step = np.clip(period + first - series.present, 1, correlations.shape[1]) - 1
    unit = np.maximum(total(rows.deviation), 1e-300)  # the deviation if all moved as one
    squares, cubes = (total((rows.deviation / unit[cell]) ** power) for power in (2, 3))
    variance = np.maximum(squares + correlations[own, step] * (1 - squares), 1e-300)
    # A sum of few keeps their skew. One of many is symmetric, with the tails that an estimated spread has.
    skewed, mean = cubes / np.maximum(variance**1.5, 1e-300), total(rows.mean)
    shapes = np.array([total(each) - mean for each in rows.quantiles]).reshape(-1, len(mean))
    symmetric = stdtrit(freedom / np.maximum(1 - squares / variance, 0.1) ** 2, levels[:, None])
    quantiles = mean + np.sqrt(variance) * (skewed * shapes + (1 - skewed) * unit * symmetric)
    quantiles = np.where(total(rows.is_signed) > 0, quantiles, np.maximum(quantiles, 0))
    return Totals(
        own, period + first, mean, np.where(total(~rows.is_whole) > 0, quantiles, quantiles.round()) + 0.0
    )


def _correlations(
    series: Series, panel: Panel, members: Ints, group: Ints, threads: int
) -> tuple[Floats, float]:
    """(groups, steps): the mean between two members' errors. And about how many independent shocks showed it."""
    learned, horizon, groups = series.learned, series.learned.setup.horizon, int(group.max()) + 1
    random = np.random.default_rng(0)
    members = random.permutation(members[panel.end[members] > NEVER])
    members = members[np.argsort(random.permutation(groups)[group[members]], kind="stable")]
    sizes = np.diff(np.flatnonzero(np.diff(group[members], prepend=-1, append=-1)))
    most = np.clip(_MOST_SERIES // max(len(sizes), 1), 20, _MOST_IN_A_GROUP)
    members = members[(places(sizes) < most) & (sizes > 1).repeat(sizes)][:_MOST_SERIES]
    some, present = panel.take(members), series.present
    spans = some.spans + present - some.end
    furthest = (
        min(int(np.median(spans) * 2 / 3), reach(horizon, learned.setup.seasons.lag)) if len(some) else 0
    )
    belongs = np.unique(group[members], return_inverse=True)

    def products(back: int) -> Floats:
        """(3, groups, steps): of different members' errors, what they would be if all moved as one, and the rest."""
        windows = learned.windows(some, np.full(len(some), present - back))
        made = learned.forecast(windows, np.empty(0))
        counts = (windows.truth == windows.truth) & (np.arange(horizon) < back) & (spans > back + 1)[:, None]
        spread = made.deviation * counts
        error = np.nan_to_num(windows.truth - made.mean).clip(-_FURTHEST * spread, _FURTHEST * spread)
        sums = np.zeros((len(belongs[0]), 4, horizon))
        np.add.at(sums, belongs[1], np.stack([error, error**2, spread, spread**2], axis=1))
        errors, squares, spreads, variances = sums.transpose(1, 0, 2)
        return np.stack([errors**2 - squares, spreads**2 - variances, variances]) / np.maximum(
            spreads**2, 1e-300
        )

    backs = np.unique(np.linspace(1, furthest, _ORIGINS).round().astype(np.int64)) if furthest > 1 else ()
    shared, possible, alone = sum(
        in_parallel(products, backs, threads), np.zeros((3, len(belongs[0]), horizon))
    )
    if possible.sum() < 1e-9:
        return np.full((groups, horizon), _UNMEASURED), 3.0
    freedom, weights = float(np.clip(1.5 * furthest / horizon, 3, 30)), possible.sum(axis=0)
    overall, terms = max(shared.sum() / possible.sum(), 1e-6), np.vander(np.sqrt(np.arange(horizon)), 2)
    line = np.linalg.lstsq(terms.T * weights @ terms, terms.T @ shared.sum(axis=0))[0]
    by_step = (np.maximum(terms @ line, 0) + overall) / 2
    # Each group's own estimate counts as far as it stands out from its noise.
    own_weight = np.maximum(possible.sum(axis=1), 1e-300)
    noise = 2 / freedom * (overall + alone.sum(axis=1) / own_weight).clip(max=1e6) ** 2
    trust = (overall / 2) ** 2 / ((overall / 2) ** 2 + noise)
    factors = np.ones(groups)
    factors[belongs[0]] += trust * (np.maximum(shared.sum(axis=1) / own_weight, 0) / overall - 1)
    # Tuning has seen these shocks, and taken a part of them for a trend.
    return (np.outer(factors, by_step) * (1 + 1 / freedom) + _LEAST).clip(0, 1), freedom
