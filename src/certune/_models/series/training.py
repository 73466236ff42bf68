"""Tuning the bank on forecasts from many origins of the tuning series."""

from dataclasses import replace

import numpy as np
from autograd import make_vjp
from autograd.misc import flatten
from msgspec import structs
from scipy.special import ndtri

from certune import _progress
from certune._arrays import Floats
from certune._models.series import bank
from certune._models.series.effects import Slopes
from certune._models.series.inputs import LEAST_SPREADS, Inputs
from certune._models.series.learned import SeriesLearned
from certune._models.series.panel import Panel, Windows
from certune._models.series.transforms import Transformed
from certune._search.stochastic import adam

_MOST_WINDOWS, _MOST_CELLS, _MOST_STEPS, _BATCH = 4000, 4_000_000, 200_000, 96
_RATE, _LONGEST, _PULL = 0.07, 0.3, 0.12
_LEVEL_WEIGHTS = np.array([0.3, *[1] * (len(bank.KNOTS) - 2), 0.3])[:, None, None]
_WINDOWS_FOR_SHOCKS = 1500
_NO_SLIPS = 0.995
_WILD = 20  # times the usual loss, from which a window's share of the gradient grows no more


def reach(horizon: int, lag: int) -> int:
    """How far back the origins go. A few horizons alone would teach the shocks of one year as laws."""
    return max(6 * horizon, 2 * lag, 12)


def pool(learned: SeriesLearned, panel: Panel, random: np.random.Generator) -> Windows:
    """The same number from each series, as nearly as can be, at origins in the last two thirds of its history."""
    setup, spans = learned.setup, panel.spans
    furthest = np.minimum(
        spans - np.maximum((spans + 2) // 3, min(setup.seasons.lag + 2, 14)),
        reach(setup.horizon, setup.seasons.lag),
    )
    furthest = np.maximum(furthest, setup.validating(spans))
    cells = (panel.values.shape[1] + setup.horizon) * (2 + learned.design.width)
    room = max(min(_MOST_CELLS // cells, _MOST_STEPS // setup.horizon), 2 * _BATCH)
    count = int(min(_MOST_WINDOWS, room, 2 * furthest.sum()))
    places = (np.arange(count) + random.random(count)) * len(panel) / count
    series = places.astype(np.int64)
    windows = learned.cut(
        panel.take(series), panel.end[series], 1 + (places % 1 * furthest[series]).astype(np.int64)
    )
    is_scored = (windows.values == windows.values).any(axis=1) & (windows.truth == windows.truth).any(axis=1)
    return windows.take(np.flatnonzero(is_scored))


def with_slopes(learned: SeriesLearned, windows: Windows) -> SeriesLearned:
    """From one window of each series. The shared season counts in full, unless they show otherwise."""
    if not learned.design.width and learned.borrowing.season is None:
        return learned
    evidence = learned.evidence(Transformed.of(windows.values), learned.regressors(windows))
    slopes = Slopes.learned(evidence, np.append(np.zeros(learned.design.width), 1))
    # That season was shrunk for its noise, and the very series that it came from would undo that.
    slopes.mean[:, -1] = np.minimum(slopes.mean[:, -1], 1)
    return replace(learned, setup=structs.replace(learned.setup, slopes=slopes))


class Criterion:
    """The scaled quantile loss of some windows, with its exact gradient."""

    def __init__(self, learned: SeriesLearned, windows: Windows, history: Transformed, given: Inputs) -> None:
        self._setup, self._given, size = learned.setup, learned.standardised(given), history.size[:, None]
        self._weights = (windows.truth == windows.truth) * size / learned.scales(windows)[:, None]
        self._truth = np.nan_to_num(windows.truth) / np.where(size > 0, size, 1)

    def __call__(
        self, alpha: bank.Parameters, some: np.ndarray, wild: float = np.inf
    ) -> tuple[Floats, Floats]:
        """Each window's loss, and the gradient of their mean, where those above `wild` count by their logarithms."""
        setup, given, scores = self._setup, self._given.take(some), ndtri(bank.KNOTS)
        fixed = given, setup.seasons, setup.horizon, scores, given.intermittent.quantiles(scores), False
        back, found = make_vjp(bank.quantiles)(alpha, *fixed)
        misses = self._truth[some] - found
        slopes = ((misses < 0) - bank.KNOTS[:, None, None]) * _LEVEL_WEIGHTS * self._weights[some]
        slopes *= 2 / _LEVEL_WEIGHTS.sum() / setup.horizon
        losses = -np.einsum("pbj,pbj->b", slopes, misses)
        return losses, flatten(back(slopes / (len(some) * np.maximum(losses / wild, 1))[:, None]))[0]


def trained(
    learned: SeriesLearned, windows: Windows, series: int, random: np.random.Generator
) -> tuple[SeriesLearned, list[float]]:
    """With each step's loss. The fewer the `series`, the more the start holds."""
    history, given = learned.inputs(windows)
    described = np.array(
        [given.descriptions.mean(axis=0), np.maximum(given.descriptions.std(axis=0), LEAST_SPREADS)]
    )
    learned = replace(learned, setup=structs.replace(learned.setup, described=described))
    criterion, count = Criterion(learned, windows, history, given), len(given.lengths)
    start, unflatten = flatten(learned.parameters)

    def batch() -> np.ndarray:
        return ((np.arange(_BATCH) + random.random(_BATCH)) * count / _BATCH).astype(np.int64)

    first = np.concatenate([criterion(learned.parameters, batch())[0] for _ in range(2)])
    usual = float(np.minimum(first, np.quantile(first, 0.98)).mean()) or 1.0

    # Series that share their shocks are fewer than they seem, and would teach those shocks as laws.
    pull = 2 * _PULL * (1 / series + _shared_share(learned, windows) ** 2)

    def sampled(point: Floats) -> tuple[float, Floats]:
        losses, gradient = criterion(unflatten(point), batch(), _WILD * usual)
        _progress.passing(f"Tuning the forecaster: loss {losses.mean():.4g}")
        return float(losses.mean()), gradient / usual + pull * (point - start)

    point, trail = adam(sampled, start, min(50 + series // 30, 200), _RATE, _LONGEST)
    return _unbiased(replace(learned, parameters=unflatten(point)), windows, series), trail


def _shared_share(learned: SeriesLearned, windows: Windows) -> float:
    """The correlation between the errors of forecasts from one origin, one step ahead."""
    some = windows.take(np.arange(0, len(windows.values), 1 + len(windows.values) // _WINDOWS_FOR_SHOCKS))
    made = learned.forecast(some, np.empty(0))
    errors = np.nan_to_num((some.truth[:, 0] - made.mean[:, 0]) / (made.deviation[:, 0] + 1e-300)).clip(-3, 3)
    errors, origin = errors - errors.mean(), np.unique(some.origin, return_inverse=True)[1]
    counts, squares = np.bincount(origin), errors @ errors
    products = np.sum(np.bincount(origin, errors) ** 2) - squares
    return float(np.clip(products / (counts @ (counts - 1) + 1) / (squares / len(errors) + 1e-300), 0, 1))


def _unbiased(learned: SeriesLearned, windows: Windows, series: int) -> SeriesLearned:
    """The quantiles' loss hardly sees the far tail, which the mean does. Large series count more, as in a total."""
    forecast, terms, share = learned.with_lift(windows, np.empty(0))
    size = Transformed.of(windows.values).size[:, None]
    if not (counts := (windows.truth == windows.truth) & (size > 0)).any():
        return learned
    size, share = (np.broadcast_to(each, counts.shape)[counts] for each in (size, share))
    errors, terms = (windows.truth - forecast.mean)[counts] / size, terms[:, counts] / size
    # A slip comes once, and a peak that belongs in the mean comes again and again.
    furthest = np.maximum(np.quantile(np.abs(errors), _NO_SLIPS), 10 * terms[0])
    weights = np.minimum(size / np.quantile(size, 0.98), 1)
    # Peaks go with the size. What lies within the intervals goes with the other two terms.
    inside, spread, pull = errors.clip(-5 * terms[0], 5 * terms[0]), terms[0], terms[2]

    def slope(values: Floats, term: Floats, by: Floats) -> float:
        return float((by * share) @ values / ((by * (share**2 + 0.02)) @ term + 1e-300))

    peaks = max(slope(errors.clip(-furthest, furthest) - inside, terms[1], weights), 0)
    pulled = min(max(slope(inside, pull, pull / (spread**2 + 1e-12)), 0), 1)
    lift = np.array([max(slope(inside - pulled * share * pull, spread, weights), -1), peaks, pulled])
    return replace(learned, setup=structs.replace(learned.setup, lift=lift * series / (series + 2)))
