"""Prediction intervals: their shape from tuning draws, and their width from held-out ones.

docs/proofs/statements.md has the proof.
"""

import math
from bisect import bisect_left
from functools import partial

import numpy as np
from msgspec.structs import replace
from scipy.special import ndtri

from certune._arrays import Flags, Floats
from certune._certify.statements import not_made
from certune._confidence import refutes
from certune._data.instance_set import InstanceSet
from certune._deploy.forecasts import Forecasts
from certune._design.predictive import Normal, Predictive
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
    return np.column_stack([*hats, np.log(predictive.deviation)])


def learned(tuning: Forecasts, draws: int) -> Intervals:
    """How the errors' size departs from the model's own deviation, by the Laplace likelihood."""
    predictive, own = tuning.predictive, Intervals(draws, float(np.mean(1 / np.diff(tuning.rows.starts))))
    if not isinstance(predictive, Normal):
        return own
    knots = np.unique(np.quantile(predictive.mean, [0.02, 0.25, 0.5, 0.75, 0.9, 0.98])).tolist()
    sizes, design = predictive.needed(tuning.target), _design(predictive, knots)
    usual = float(design[:, -1].mean())
    design[:, -1] -= usual
    # An outlying target must not set the shape.
    sizes = np.minimum(sizes, np.quantile(sizes, 0.995))
    if not sizes.any():
        return own
    sizes, weight = sizes / sizes.mean(), tuning.shares / tuning.shares.mean()
    held, shape = _PRIOR_ROWS * np.eye(design.shape[1]), np.zeros(design.shape[1])
    curvature = (design.T * weight) @ design + held
    for _ in range(25):  # Fisher scoring
        step = np.linalg.solve(
            curvature, (weight * (sizes * np.exp(-design @ shape) - 1)) @ design - held @ shape
        )
        shape += step / max(np.abs(design @ step).max(), 1)
    shape[-1] = np.clip(shape[-1], -1, 0.5)
    shape[:-1] -= shape[-1] * usual
    return replace(own, knots=knots, shape=shape.tolist())


def _shaped(predictive: Predictive, intervals: Intervals) -> Predictive:
    if not intervals.knots:
        return predictive
    return Normal(
        predictive.mean, predictive.deviation * np.exp(_design(predictive, intervals.knots) @ intervals.shape)
    )


def calibrated(intervals: Intervals, held_out: Forecasts, delta: float) -> Intervals:
    """For each level, about the least width at which a smaller coverage is refuted."""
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
            widths[level] = float(candidates[at])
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
    """Certified ones, or else the model's own."""
    if intervals is None or (width := _width(intervals, level)) is None:
        return predictive.limits(float(ndtri((1 + level) / 2)))
    return _shaped(predictive, intervals).limits(width)


def limits_by_instance(
    predictive: Predictive, intervals: Intervals | None, level: float, unseen: Flags
) -> Floats:
    """The instances of the `unseen` rows have no rows of their own, and nothing is certified for them."""
    found = limits(predictive, intervals, level)
    if unseen.any():
        found[unseen] = limits(predictive, None, level)[unseen]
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
