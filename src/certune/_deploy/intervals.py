"""Prediction intervals: their shape from tuning draws, and their width from held-out ones.

docs/proofs/statements.md has the proof.
"""

import dataclasses
import math
from bisect import bisect_left
from functools import partial

import numpy as np
import scipy
from msgspec.structs import replace

from certune._arrays import Floats
from certune._certify.statements import not_made
from certune._confidence import refutes
from certune._data.instance_set import InstanceSet
from certune._deploy.forecasts import Forecasts
from certune._design.predictive import Predictive
from certune._store.certificate import Statement
from certune._store.record import Intervals
from certune._wording import counted

USUAL_LEVEL = 0.9
LEVELS = (*np.arange(10, 90, 5) / 100, *np.arange(90, 98) / 100, 0.975, 0.98, 0.99, 0.995, 0.999)
_FEWEST_MISSES = 10  # expected among the draws; with fewer, a certified interval is far too wide
_CELLS, _FEWEST_DRAWS, _MOST_DRAWS = 4_000_000, 500, 5000
_CANDIDATES = 1024
_PRIOR_ROWS = 30.0  # how firmly the shape is held at the model's own


def sample_size(tuning: InstanceSet, width: int) -> int:
    """The draws to calibrate on. A number that depended on their own sizes would bias the sample."""
    rows = tuning.counts.sum() / (tuning.draws().max() + 1)
    return int(np.clip(_CELLS / (rows * (width + 1)), _FEWEST_DRAWS, _MOST_DRAWS))


def _design(predictive: Predictive, knots: list[float]) -> Floats:
    """A broken line in the prediction, and the logarithm of the model's own deviation."""
    hats = [np.interp(predictive.mean, knots, one) for one in np.eye(len(knots))]
    return np.column_stack([*hats, np.log(predictive.situation.familiar)])


def _steps_ahead(predictive: Predictive, step: float) -> Floats:
    """Their logarithm, or NaN."""
    return np.log(np.maximum(predictive.situation.ahead / step, 1))


def learned(tuning: Forecasts, draws: int) -> Intervals:
    """How the errors' size departs from the model's own deviation, by the Laplace likelihood."""
    predictive, own = tuning.predictive, Intervals(draws, float(np.mean(1 / np.diff(tuning.rows.starts))))
    assert predictive is not None
    own = replace(own, unseen=_unseen_factor(tuning))
    sizes = np.abs(tuning.target - predictive.mean) / predictive.deviation
    # An outlying target must not set the shape.
    sizes = np.minimum(sizes, np.quantile(sizes, 0.995))
    if not sizes.any():
        return own
    knots = np.unique(np.quantile(predictive.mean, [0.02, 0.25, 0.5, 0.75, 0.9, 0.98])).tolist()
    ahead, covariates = predictive.situation.ahead, predictive.situation.covariates()
    nearest = np.fmin.reduceat(np.where(ahead > 0, ahead, np.nan), tuning.rows.starts[:-1])
    step = 1.0 if np.isnan(nearest).all() else float(np.nanmedian(nearest))
    low, high = np.quantile(covariates, [0.005, 0.995], axis=0)
    others = np.column_stack([covariates.clip(low, high), np.nan_to_num(_steps_ahead(predictive, step))])
    design = np.hstack([_design(predictive, knots), others])
    means, spreads, count = design.mean(axis=0), np.ones(design.shape[1]), len(knots)
    means[:count], spreads[count + 1 : -1] = 0, np.where(high > low, (high - low) / 2, np.inf)
    design = (design - means) / spreads
    sizes, weight = sizes / sizes.mean(), tuning.shares / tuning.shares.mean()
    held, shape = _PRIOR_ROWS * np.eye(design.shape[1]), np.zeros(design.shape[1])
    curvature = (design.T * weight) @ design + held
    for _ in range(25):  # Fisher scoring
        move = np.linalg.solve(
            curvature, (weight * (sizes * np.exp(-design @ shape) - 1)) @ design - held @ shape
        )
        shape += move / max(np.abs(design @ move).max(), 1)
    shape /= spreads
    shape[count], shape[-1] = np.clip(shape[count], -1, 0.5), np.clip(shape[-1], 0, 1)
    shape[:count] -= shape[count:-1] @ means[count:-1]
    return replace(
        own,
        knots=knots,
        shape=shape[: count + 1].tolist(),
        covariates=np.column_stack([low, high, shape[count + 1 : -1]]).tolist(),
        horizon=(step, float(means[-1]), float(shape[-1])) if shape[-1] else None,
    )


def _unseen_factor(tuning: Forecasts) -> float:
    """The tuning instances are predicted as if they had no rows, and their intervals made to hold enough."""
    models, rows = tuning.models, tuning.rows.rows
    if not models.learned.predicts_unseen:
        return 1.0
    predictive = models.predictive(tuning.data.features, rows, np.full(len(rows), -1))
    assert predictive is not None
    needed = np.quantile(
        predictive.needed(tuning.target), USUAL_LEVEL, weights=tuning.shares, method="inverted_cdf"
    )
    # What is common to few draws is itself unsure, and these were among them.
    factor = (
        needed
        / scipy.special.ndtri((1 + USUAL_LEVEL) / 2)
        * math.sqrt(1 + 6 / (tuning.data.draws().max() + 1))
    )
    return float(np.clip(factor, 1, 100))


def _shaped(predictive: Predictive, intervals: Intervals) -> Predictive:
    if not intervals.knots:
        return predictive
    logarithm = _design(predictive, intervals.knots) @ intervals.shape
    if intervals.covariates:
        low, high, slopes = np.transpose(intervals.covariates)
        logarithm += predictive.situation.covariates()[:, : len(slopes)].clip(low, high) @ slopes
    if intervals.horizon:
        step, usual, slope = intervals.horizon
        logarithm += slope * np.nan_to_num(_steps_ahead(predictive, step) - usual)
    # Rows with known levels gave the shape, so it says nothing of what an unknown one adds.
    familiar = predictive.situation.familiar
    added = np.sqrt(np.maximum(np.square(predictive.deviation) - np.square(familiar), 0))
    return dataclasses.replace(predictive, deviation=np.hypot(familiar * np.exp(logarithm), added))


def calibrated(intervals: Intervals, held_out: Forecasts, delta: float) -> Intervals:
    """For each level, about the least width at which a smaller coverage is refuted, or the one that it has if more."""
    assert held_out.predictive is not None
    needed = _shaped(held_out.predictive, intervals).needed(held_out.target)
    # The margin covers the rounding of the limits.
    candidates = (
        np.unique(np.quantile(needed, np.linspace(0, 1, _CANDIDATES), method="higher")) * (1 + 1e-9) + 1e-12
    )
    candidates, draws, widths = candidates[np.isfinite(candidates)], held_out.data.draws().max() + 1, {}

    def is_enough(level: float, width: float) -> bool:
        spread = math.sqrt(level * (1 - level) * (intervals.row_share + 0.05))
        return refutes(held_out.by_draw(needed < width), level, delta, level / spread)

    for level in (float(each) for each in LEVELS if draws * (1 - each) >= _FEWEST_MISSES - 1e-9):
        if (at := bisect_left(candidates, True, key=partial(is_enough, level))) < len(candidates):
            widths[level] = max(float(candidates[at]), _width(intervals, level) or 0)
    return replace(intervals, levels=list(widths), widths=list(widths.values()), draws=int(draws))


def coverage_statement(intervals: Intervals, delta: float, draw: str) -> Statement:
    if USUAL_LEVEL not in intervals.levels:
        needed = round(_FEWEST_MISSES / (1 - USUAL_LEVEL))
        reason = f"90% intervals are approximate: certifying them takes at least {needed} independent held-out draws."
        return not_made(Statement, reason, delta, intervals.draws)
    reason = f"90% prediction intervals hold at least 90% of the next {draw}'s validation rows, on average."
    return Statement(USUAL_LEVEL, "certified", reason, delta, intervals.draws)


def _width(intervals: Intervals | None, level: float) -> float | None:
    """At the least certified level that is at least `level`, if there is one."""
    found = zip(intervals.levels, intervals.widths, strict=True) if intervals else ()
    return next((width for each, width in found if each >= level - 1e-12), None)


def limits(predictive: Predictive, intervals: Intervals | None, level: float) -> Floats:
    """Certified ones, or else the model's own. Nothing is certified for an instance without rows."""
    own, unseen = float(scipy.special.ndtri((1 + level) / 2)), predictive.situation.unseen
    if intervals is None:
        return predictive.limits(own)
    if (width := _width(intervals, level)) is not None:
        found = _shaped(predictive, intervals).limits(width)
    else:
        found = (
            _shaped(predictive, intervals) if intervals.covariates or intervals.horizon else predictive
        ).limits(own)
    if unseen.any():
        found[unseen] = predictive.limits(own * intervals.unseen)[unseen]
    return found


def labels(intervals: Intervals | None, level: float, unseen: int) -> list[str]:
    """Notes on the limits that are approximate."""
    if _width(intervals, level) is None:
        needed = math.ceil(_FEWEST_MISSES / (1 - level) - 1e-6)
        return [
            f"The intervals are the model's own, and approximate. Certifying the level {level:g} takes at least "
            f"{needed:,} independent held-out draws, and it had {intervals.draws if intervals else 0:,}."
        ]
    note = f"The intervals are approximate for {counted(unseen, 'row')} of instances that were not fitted."
    return [note] * bool(unseen)
