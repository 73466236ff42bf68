"""Sixteen structural models, and how a history weighs them into quantiles. All of it is differentiable.

Eight act on a series as it is, and eight on its logarithm. docs/reference/forecaster.md describes each part.
"""

from functools import lru_cache, partial
from typing import Any

import autograd.numpy as np
import numpy
from autograd.extend import defvjp_argnums, primitive
from autograd.tracer import getval
from scipy.special import ndtri

from certune._arrays import Floats
from certune._models.series.inputs import LEAST_SPREADS, Inputs, discounts
from certune._models.series.seasons import Seasons
from certune._solvers.lanes import WIDTH
from certune._solvers.series import filtering

Parameters = dict[str, Any]
"""Arrays by name, or autograd's stand-ins for them."""

KNOTS = numpy.array([0.02, *numpy.arange(1, 10) / 10, 0.98])
"""The levels between which the errors' quantiles are linear in the normal score."""
MODELS = 2 * WIDTH
_SCORES = ndtri(KNOTS)
_DIFFUSE = 1e6  # the first level's variance
_THRESHOLD = 4.0  # standard deviations, where an innovation starts to count as a spike

# Where tuning starts. These are logarithms of variances, and then the two dampings as logits.
_KINDS = numpy.array([
    # level, noise, cycle, drift, slope
    [0, -3, -3, -2, -5, 1.5, 1],  # a random walk with a drift
    [0, -2, -2, -6, -2, 1.5, 1],  # one with momentum
    [-1, 0, -2, -4, -5, 2, 1],  # a noisy level that moves fast
    [-4, 0, -2, -7, -8, 2, 0.5],  # one that hardly moves
    [-2, -1, 0, -5, -6, 2, 1.5],  # swings about a level
    [-2, 0, -2, -4, -4, 2.5, 0],  # a noisy trend that bends
    [-1, -1, -1, -7, -5, 1, 1],  # some of each, without a drift
    [-4, 0, -1, -4, -7, 2, 0],  # a noisy straight line
]).T  # fmt: skip
# The logarithms of a season's variance and of its share that changes in 12 cycles; the power that harmonics fall by.
_SEASONS = numpy.array(
    [[0, -3, 2, -3, -1, 0, -4, 4], [-6, -6, -5, -7, -6, -4, -6, -4], [1, 1, 1, 1.5, 2, 1, 1, 0.3]]
)


def start(seasons: Seasons) -> Parameters:
    """The same for all data. Most of what a history's description changes is 0."""
    kinds, described = numpy.tile(_KINDS, 2), len(LEAST_SPREADS) + 1
    # Shorter periods have less drift. One model on each scale keeps it, for a series that does trend.
    kinds[3:5, numpy.arange(MODELS) % WIDTH > 0] -= 0.7 * numpy.log(seasons.lag)
    seasonal = numpy.hstack([_SEASONS, numpy.roll(_SEASONS, 1, axis=1)])
    shapes = {"drift": (described, MODELS), "weight": (described, MODELS), "weight by step": (MODELS,)}
    shapes |= {
        "temperature": (described, 3),
        "memory": (described, 3),
        "threshold": (described, 1),
        "zeros": (described,),
    }
    shapes |= dict.fromkeys(("own threshold", "own spread", "first spread"), (MODELS,))
    shapes |= dict.fromkeys(("shift", "spread", "skew and tails"), (described, 2))
    shapes |= {"own shift": (2, MODELS), "disagreement": (1,), "shape": (2, len(KNOTS) - 1)}
    found = {"variances": kinds[:5], "dampings": kinds[5:]}
    found |= {f"season {at + 1}": seasonal for at in range(len(seasons.lengths))}
    return found | {name: numpy.zeros(shape) for name, shape in shapes.items()}


_filtered = primitive(filtering.filtered)
defvjp_argnums(_filtered, lambda _, __, given, ___: partial(filtering.slopes, *given[:3]))


def _system(alpha: Parameters, seasons: Seasons) -> Any:
    """As the filter takes it, with the variances in units of about one innovation's."""
    variances, dampings = np.exp(alpha["variances"]), 0.995 / (1 + np.exp(-alpha["dampings"])) + 1e-3
    level, noise, cycle, drift, slope = (variances[at : at + 1] for at in range(5))
    kept, one = 1 - dampings**2, numpy.ones((1, MODELS))
    first, added = [_DIFFUSE * one, drift, slope / kept[:1], cycle], [level, 0 * one, slope, cycle * kept[1:]]
    for at, (length, harmonics) in enumerate(zip(seasons.lengths, seasons.harmonics, strict=True)):
        own = alpha[f"season {at + 1}"]
        shares = np.exp(-numpy.log(harmonics)[:, None] * own[2])
        first.append(shares * (2 * np.exp(own[0]) / (np.sum(shares, axis=0) + 1e-300)))
        added.append(first[-1] * (np.exp(own[1]) * (12 / length)))
    return np.concatenate(
        [np.concatenate([*first, *added, noise + 1e-4]) / (level + noise + cycle + slope), dampings]
    )


def _quantiles(
    alpha: Parameters, given: Inputs, seasons: Seasons, horizon: int, scores: Floats, exact: bool
) -> Any:
    described, steps = given.descriptions, given.base.shape[2]
    system, prior = _system(alpha, seasons), np.exp(alpha["first spread"] - 0.5)
    settings = np.stack(
        [
            np.dot(described, alpha["drift"]) * (0.3 / seasons.lag**0.7),
            _THRESHOLD**2
            * np.exp(
                np.dot(described, alpha["threshold"]) + alpha["own threshold"] + 6 * given.zeros[:, None]
            ),
            prior * numpy.ones((len(described), 1)),
        ],
        axis=1,
    )
    waves, found = _waves(seasons, given.values.shape[2] + steps), []
    for scale, own in enumerate((slice(WIDTH), slice(WIDTH, None))):
        histories = filtering.Histories(given.values[scale], given.lengths, waves, discounts(seasons), steps)
        found.append(_filtered(system[:, own], settings[:, :, own], histories, exact))
    means, variances, squares, determinants = filtering.parts(np.concatenate(found, axis=2), steps)

    # Each model's likelihood and scale, under each memory.
    counts = given.counts[:, :, None] + filtering.PRIOR_PERIODS
    log_scales = np.log((squares + filtering.PRIOR_PERIODS * prior) / counts)
    likelihoods = given.jacobian.repeat(WIDTH, axis=2) - 0.5 * (counts * log_scales + determinants)
    temperatures = np.exp(np.dot(described, alpha["temperature"]) - 1)[:, :, None] * numpy.sqrt(3 / counts)
    logits = np.sum(temperatures * likelihoods, axis=1) + np.dot(described, alpha["weight"])
    weights = np.exp(logits - getval(logits).max(axis=1, keepdims=True)) + 1e-12
    memory = np.exp(np.dot(described, alpha["memory"]))[:, :, None]
    scales = np.exp(
        0.5 * np.sum(memory * log_scales, axis=1) / np.sum(memory, axis=1) + 0.3 * alpha["own spread"]
    )

    # What changes with the step does so smoothly, and stops at the horizon.
    reach = numpy.minimum(numpy.arange(steps) / max(horizon - 1, 1), 1)
    by_step = numpy.stack([numpy.ones(steps), 2 * numpy.sqrt(reach) - 1.3])
    weights = weights[:, None] * np.exp(by_step[1, :, None] * alpha["weight by step"])
    spreads = np.sqrt(variances) * scales[:, None]
    means = means + spreads * np.dot(0.1 * by_step.T, alpha["own shift"])

    shares, weighted = _by_scale(weights), weights * means
    centres = _by_scale(weighted) / shares
    disagreement = np.maximum(_by_scale(weighted * means) / shares - centres**2, 0)
    spreads = np.sqrt(
        (_by_scale(weights * spreads) / shares) ** 2 + np.exp(alpha["disagreement"] - 1) * disagreement
    )
    spreads = spreads * np.exp(np.dot(np.dot(described, alpha["spread"]), 0.3 * by_step))
    centres = centres + spreads * np.dot(np.dot(described, alpha["shift"]), 0.1 * by_step)

    middles, unit = (_SCORES[1:] + _SCORES[:-1]) / 2, given.roughness.T[:, :, None]
    bend = np.dot(
        np.dot(described, alpha["skew and tails"]), 0.2 * numpy.stack([middles, abs(middles) - 0.8])
    )
    centres, spreads, covered = (
        centres * unit + given.base.transpose(1, 0, 2),
        spreads * unit,
        _covered(scores),
    )
    straight, logarithm = (
        centres[at] + spreads[at] * np.dot(covered, np.exp(0.3 * alpha["shape"][at] + bend).T)[:, :, None]
        for at in range(2)
    )
    lifted = 1 + given.offset[:, None]
    curved = lifted * np.exp(np.minimum(logarithm / lifted, given.highest[:, None] / lifted + 3)) + (
        1 - lifted
    )
    return np.maximum(
        straight + shares[1] / (shares[0] + shares[1]) * (curved - straight), given.floor[:, None]
    )


def share_of_zeros(alpha: Parameters, given: Inputs) -> Any:
    """Of the model of zeros in each window's forecast."""
    logits = given.intermittent.suitability.clip(-50) + 3 * np.dot(given.descriptions, alpha["zeros"])
    return ((given.intermittent.suitability > -numpy.inf) / (1 + np.exp(-logits)))[:, None]


def quantiles(
    alpha: Parameters,
    given: Inputs,
    seasons: Seasons,
    horizon: int,
    scores: Floats,
    of_zeros: Floats,
    exact: bool,
) -> Any:
    """(scores, windows, steps) at these normal scores, in units of each series' size. They rise with the score.

    The `given` descriptions have been standardised, and start with a constant.
    """
    found = _quantiles(alpha, given, seasons, horizon, scores, exact)
    if (given.intermittent.suitability == -numpy.inf).all():
        return found
    return found + share_of_zeros(alpha, given) * (of_zeros - found)


def _by_scale(values: Any) -> Any:
    """From (windows, steps, models) to the sums over each scale's, as (2, windows, steps)."""
    sums = np.dot(numpy.eye(2).repeat(WIDTH, axis=1), np.reshape(values, (-1, MODELS)).T)
    return np.reshape(sums, (2, *values.shape[:2]))


def _covered(scores: Floats) -> Floats:
    """How much of each stretch between knots lies between 0 and each score. The outer stretches have no end."""
    low, high = numpy.append(-numpy.inf, _SCORES[1:-1]), numpy.append(_SCORES[1:-1], numpy.inf)
    return numpy.asarray(scores[:, None].clip(low, high) - numpy.clip(0, low, high))


@lru_cache(maxsize=8)
def _waves(seasons: Seasons, periods: int) -> Floats:
    return seasons.waves(numpy.arange(periods))
