"""Forecasts against what came: the scale, the seasonal naive forecast, and the errors."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from certune._arrays import Floats
from certune._store.forecasts import StepErrors

DECILES = np.arange(1, 10) / 10
MEDIAN = 4


class Forecast(NamedTuple):
    mean: Floats  # (windows, steps)
    deviation: Floats
    quantiles: Floats  # (levels, windows, steps)

    def about(self, means: Floats) -> "Forecast":
        """Point forecasts as the means of this one's distributions, so that they do not lose for want of any."""
        is_scaled = (self.quantiles.min(axis=0) >= 0) & (self.mean > 0) & (means >= 0)
        scaled = self.quantiles * means / np.where(is_scaled, self.mean, 1)
        return Forecast(
            means, self.deviation, np.where(is_scaled, scaled, self.quantiles + means - self.mean)
        )


def _mean(values: Floats) -> Floats:
    """Of each row's numbers, or 0."""
    return np.asarray(
        values.sum(axis=-1, where=(seen := values == values)) / np.maximum(seen.sum(axis=-1), 1)
    )


def scales(history: Floats, lag: int, fallback: float) -> Floats:
    """The seasonal naive forecast's mean absolute error in each history, or the next thing that is not 0.

    A few pairs of a long season would give a noisy scale, so they count as none.
    """
    errors = np.abs(history[:, lag:] - history[:, :-lag])
    found = _mean(errors) * (4 * (errors == errors).sum(axis=1) >= lag)
    for instead in (np.diff, np.positive):
        lacking = found == 0
        found[lacking] = _mean(np.abs(instead(history[lacking])))
    return np.where(found > 0, found, fallback)


def seasonal_naive(history: Floats, lag: int, steps: int, levels: Floats) -> Forecast:
    """The last value of the same season, or else the last of all, with the normal errors of a random walk."""
    count, periods = history.shape
    padded = np.hstack([np.full((count, -periods % lag), np.nan), history])
    by_season, last = _last(padded.reshape(count, -1, lag)), np.nan_to_num(_last(history[..., None]))
    points = np.where(np.isnan(by_season), last, by_season)[:, np.arange(steps) % lag]
    squares = _mean((history[:, lag:] - history[:, :-lag]) ** 2)
    squares = np.where(squares > 0, squares, _mean(np.diff(history) ** 2))
    deviation = np.sqrt(squares[:, None] * (1 + np.arange(steps) // lag))
    floor = np.where((history < 0).any(axis=1), -np.inf, 0)[:, None]
    return Forecast(points, deviation, np.maximum(points + ndtri(levels)[:, None, None] * deviation, floor))


def _last(values: Floats) -> Floats:
    """The last number along the middle axis."""
    at = values.shape[1] - 1 - (values == values)[:, ::-1].argmax(axis=1)
    return np.take_along_axis(values, at[:, None], axis=1)[:, 0]


def pinball(truth: Floats, deciles: Floats) -> Floats:
    """Twice the mean over the deciles, which for a point is its absolute error."""
    misses = truth - deciles[: len(DECILES)]
    return np.asarray(2 * (misses * (DECILES[:, None, None] - (misses < 0))).mean(axis=0))


def losses(truth: Floats, forecast: Forecast, scale: Floats) -> Floats:
    """Each window's scaled quantile loss."""
    return _mean(pinball(truth, forecast.quantiles)) / scale


def by_step(truth: Floats, forecasts: Mapping[str, Forecast], scale: Floats) -> list[StepErrors]:
    """For each method: all steps together as step 0, and then each that has a value.

    Two quantiles after the deciles are the interval's ends. Without them, the outer deciles are.
    """
    found, seen = [], truth == truth
    for method, (mean, _, deciles) in forecasts.items():
        low = deciles[len(DECILES) % len(deciles)]
        error, inside = (
            np.abs(truth - (deciles[MEDIAN] if method == "tuned" else mean)),
            (low <= truth) & (truth <= deciles[-1]),
        )
        loss = pinball(truth, deciles)
        for step in (0, *(np.flatnonzero(seen.any(axis=0)) + 1).tolist()):
            own = np.s_[:, step - 1 : step] if step else np.s_[:, :]
            cells, total = seen[own], float(np.nansum(np.abs(truth[own])))
            scaled = (float((_mean(each[own]) / scale)[cells.any(axis=1)].mean()) for each in (loss, error))
            shares = (
                float(np.nansum(each)) / total if total else None
                for each in (error[own], (mean - truth)[own])
            )
            found.append(
                StepErrors(
                    method,
                    step,
                    next(scaled),
                    next(scaled),
                    next(shares),
                    next(shares),
                    float(inside[own][cells].mean()),
                )
            )
    return found
