"""Posteriors with more rows, without the old ones.

An instance's old rows are remembered as the quadratic expansion of their loss about its mode m, with the Hessian
G = K − Λ and the gradient −Λ(m − Bz). For the Gaussian family that is exact.
Each wide coefficient is remembered apart from the others, which is an approximation.
"""

import numpy as np

from certune import _sparse as sparse
from certune._arrays import Floats
from certune._data.dataset import Dataset
from certune._models.mixed.fitting import Posterior, require_solved
from certune._models.mixed.population import Population
from certune._models.mixed.structure import Structure
from certune._models.rows import NOISE_ROWS, square
from certune._solvers.lanes import separated
from certune._solvers.mixed.stack import Panel, Stack

_MOST_STEPS, _SWEEPS = 300, 40


def updated(
    structure: Structure, population: Population, old: Posterior, latest: Floats, data: Dataset
) -> Posterior:
    """`old` has a row for each instance of `data`. `latest` is the time of its last old row, if that is known."""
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
    later = _periods_after(latest, panel, data, structure.units.step)
    last = np.maximum(np.maximum.reduceat(later, starts), 0)
    kept, recency = np.exp(-prior.decay * last), np.exp(-prior.decay * (last[owner] - later))
    gram = kept[:, None, None] * (square(old.precision, stack.width) - prior.precision)
    own = old.mode - old.traits @ prior.centre.T
    pull, centre = kept[:, None] * own @ prior.precision, traits @ prior.centre.T
    fixed = panel.offset + panel.shared(prior.common)
    if old.wide.nnz:
        fixed += panel.wide.multiply(old.wide[owner]).sum(axis=1)

    mode, weights = old.mode.copy(), panel.weight * recency
    pairs = stack.pairs.tocsr()[stack.slots] if stack.pairs.nnz else sparse.without_columns(len(x))
    places = stack.pair_owner, stack.pair_feature
    before, held = (
        np.asarray(each[places]) if pairs.nnz else np.empty(0) for each in (old.wide, old.wide_weight)
    )
    fading, stiffness, shift = kept[places[0]], 1 / prior.variances[places[1]], np.zeros(len(before))
    curvature, crowding = 0 * shift, np.diff(pairs.indptr).max()
    for done in range(_MOST_STEPS):
        if pairs.nnz and done < _SWEEPS:  # the pairs and the dense coefficients take turns
            scores = fixed + pairs @ shift + np.einsum("rd,rd->r", x, mode[owner])
            slope, bend = family.derivatives(scores, panel.target, prior.dispersion)
            curvature = (weights * bend) @ pairs.power(2)
            force = (
                stiffness * (fading * before - before - shift)
                - fading * held * shift
                - (weights * slope) @ pairs
            )
            move = force / (crowding * curvature + fading * held + stiffness)
            shift += move if family.quadratic else move.clip(-1, 1)
        scores, moved = fixed + pairs @ shift + np.einsum("rd,rd->r", x, mode[owner]), mode - old.mode
        slope, bend = family.derivatives(scores, panel.target, prior.dispersion)
        bent, shrunk = np.einsum("nij,nj->ni", gram, moved), (mode - centre) @ prior.precision
        downhill = pull - bent - shrunk - total(x * (weights * slope)[:, None])
        fresh = separated(stack.grams(stack.laid_out((weights * bend)[None]))[0], count)
        precision = gram + square(fresh, stack.width) + prior.precision
        step = np.linalg.solve(precision, downhill[..., None])[..., 0]
        solved = np.vecdot(step, downhill) <= 1e-18 * total(weights * (1 + slope * slope))
        if solved.all() and (done >= _SWEEPS or not pairs.nnz):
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
    wide, wide_weight = old.wide, old.wide_weight
    if pairs.nnz or wide_weight.nnz:
        wide = wide + sparse.csr_array((shift, places), wide.shape)
        wide_weight = wide_weight.multiply(kept[:, None]).tocsr() + sparse.csr_array(
            (curvature, places), wide.shape
        )
    return Posterior(
        mode, precision[:, np.tri(stack.width, dtype=bool)], noise, traits, weight, rows, wide, wide_weight
    )


def _periods_after(latest: Floats, panel: Panel, data: Dataset, step: float) -> Floats:
    """Each row's period, counted from its instance's last old one. A row that comes late has 0 or less."""
    if data.features.times is None or not step:
        return panel.period.astype(np.float64) + 1
    since = data.features.times[data.whole().rows] - latest[panel.owner]
    is_old = since <= 0
    old_periods = np.maximum.reduceat(
        np.where(is_old, panel.period + 1, 0), np.cumsum(data.counts) - data.counts
    )
    return np.asarray(np.where(is_old, since / step, panel.period + 1 - old_periods[panel.owner]), np.float64)
