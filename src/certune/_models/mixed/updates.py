"""Posteriors with more rows, without the old ones.

An instance's old rows are remembered as the quadratic expansion of their loss about its mode m, with the Hessian
G = K − Λ and the gradient −Λ(m − Bz). For the Gaussian family that is exact. Its wide coefficients stay as they are.
"""

import numpy as np

from certune._arrays import Floats
from certune._data.dataset import Dataset
from certune._models.mixed.fitting import Posterior, require_solved
from certune._models.mixed.population import Population
from certune._models.mixed.structure import Structure
from certune._models.rows import NOISE_ROWS, square
from certune._solvers.lanes import separated
from certune._solvers.mixed.stack import Stack

_MOST_STEPS = 300


def updated(structure: Structure, population: Population, old: Posterior, data: Dataset) -> Posterior:
    """`old` has a row for each instance of `data`. With an order, the new rows come after all the old."""
    panel, prior, family = structure.panel(data), population.prior, structure.family
    given, owner, damping = panel.traits.shape[1], panel.owner, structure.damping
    panel.traits[:] = old.traits[:, :given]
    panel, starts = population.completed(panel), np.cumsum(data.counts) - data.counts
    x, count, stack = panel.dense, len(data), Stack(panel, np.arange(len(data)), structure.varies)

    def total(values: Floats) -> Floats:
        return np.add.reduceat(values, starts, axis=0)

    weight = old.weight + total(panel.weight)
    sums = old.traits[:, given:] * (old.weight[:, None] + damping)
    sums += total(x[:, 1 : 1 + len(damping)] * panel.weight[:, None])
    traits = np.hstack([panel.traits, sums / (weight[:, None] + damping)])
    last = np.maximum.reduceat(panel.period, starts)
    kept, recency = np.exp(-prior.decay * (last + 1)), np.exp(-prior.decay * (last[owner] - panel.period))
    gram = kept[:, None, None] * (square(old.precision, stack.width) - prior.precision)
    own = old.mode - old.traits @ prior.centre.T
    pull, centre = kept[:, None] * own @ prior.precision, traits @ prior.centre.T
    fixed = panel.offset + panel.wide @ prior.common + panel.wide.multiply(old.wide[owner]).sum(axis=1)

    mode, weights = old.mode.copy(), panel.weight * recency
    for _ in range(_MOST_STEPS):
        scores, moved = fixed + np.einsum("rd,rd->r", x, mode[owner]), mode - old.mode
        slope, bend = family.derivatives(scores, panel.target, prior.dispersion)
        bent, shrunk = np.einsum("nij,nj->ni", gram, moved), (mode - centre) @ prior.precision
        downhill = pull - bent - shrunk - total(x * (weights * slope)[:, None])
        fresh = separated(stack.grams(stack.laid_out((weights * bend)[None]))[0], count)
        precision = gram + square(fresh, stack.width) + prior.precision
        step = np.linalg.solve(precision, downhill[..., None])[..., 0]
        solved = np.vecdot(step, downhill) <= 1e-18 * total(weights * (1 + slope * slope))
        if solved.all():
            break
        reach = np.maximum.reduceat(np.abs(np.einsum("rd,rd->r", x, step[owner])), starts)
        damped = (reach > 1) & (not family.quadratic)
        mode += step * np.where(damped, np.log1p(reach) / np.maximum(reach, 1), 1)[:, None]
    require_solved(np.where(solved, 0, np.nan), data.ids)

    rows, noise = kept * old.rows + total(recency), old.noise
    if family.has_noise:
        squares = kept * (noise * (old.rows + NOISE_ROWS) - NOISE_ROWS * population.noise) - np.vecdot(
            own, pull
        )
        squares += np.vecdot(moved, bent - 2 * pull) + np.vecdot(mode - centre, shrunk)
        squares += total(weights * family.pearson(scores, panel.target, prior.dispersion))
        noise = (np.maximum(squares, 0) + NOISE_ROWS * population.noise) / (rows + NOISE_ROWS)
    return Posterior(
        mode, precision[:, np.tri(stack.width, dtype=bool)], noise, traits, weight, rows, old.wide
    )
