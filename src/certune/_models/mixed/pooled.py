"""One model for all instances: the prediction for an instance without rows.

The prior's centre is tuned for instances that correct it with rows of their own, so it is not the best guess for
the others. This corrects the centre's score by a ridge regression, whose penalty is cross-validated over draws.
"""

import numpy as np

from certune._arrays import Floats, Ints
from certune._design.family import SmoothFamily
from certune._solvers.mixed.modes import Prior
from certune._solvers.mixed.stack import Panel

PARTS = 6
_PENALTIES = np.logspace(-5, 1, 13)
_MOST_STEPS = 50


def _design(prior: Prior, panel: Panel) -> Floats:
    """The dense features, the traits, the centre's score times each trait, and last that score."""
    traits = panel.traits[panel.owner]
    centre = np.einsum("rq,rq->r", panel.dense @ prior.centre[:, : traits.shape[1]], traits)
    centre += panel.shared(prior.common)
    scaled = traits[:, 1:] * (centre - prior.centre[0, 0])[:, None]
    return np.concatenate([panel.dense, traits[:, 1:], scaled, centre[:, None]], axis=1)


def scores(prior: Prior, coefficients: Floats, panel: Panel) -> Floats:
    return np.asarray(_design(prior, panel) @ coefficients + panel.offset)


def weights(panel: Panel, shares: Floats) -> Floats:
    """Each instance counts by its share, however many rows it has."""
    return np.asarray(panel.weight * (shares / np.bincount(panel.owner, panel.weight))[panel.owner])


def fitted(prior: Prior, panel: Panel, family: SmoothFamily, shares: Floats, draws: Ints) -> Floats:
    """The coefficients of the design's columns."""
    x, owner = _design(prior, panel), panel.owner
    target, offset, part = panel.target, panel.offset, draws[owner] % PARTS
    weight = weights(panel, shares)
    start, shrunk = np.eye(x.shape[1])[-1], np.diag(np.append(1e-6, np.ones(x.shape[1] - 1)))
    weight, parts = weight / weight.sum(), [np.flatnonzero(part == each) for each in np.unique(part)]

    def moments(change: Floats) -> tuple[Floats, Floats]:
        """Of each part's quadratic approximation about `change`."""
        slope, bend = family.derivatives(x @ (start + change) + offset, target, 0.0)
        rooted, slope = x * np.sqrt(weight * bend)[:, None], weight * slope
        grams = np.array([(own := rooted[rows]).T @ own for rows in parts])
        return grams, grams @ change - np.array([slope[rows] @ x[rows] for rows in parts])

    def descended(change: Floats, penalty: float) -> tuple[Floats, Floats, Floats]:
        for _ in range(_MOST_STEPS):
            grams, pulls = moments(change)
            step = np.linalg.solve(grams.sum(axis=0) + penalty * shrunk, pulls.sum(axis=0)) - change
            reach = 0.0 if family.quadratic else float(np.abs(x @ step).max())
            change = change + step * (np.log1p(reach) / reach if reach > 1 else 1)
            if reach < 0.05:
                break
        return change, grams, pulls

    def left_out(penalty: float) -> float:
        rest = grams.sum(axis=0) - grams + penalty * shrunk
        fits = np.linalg.solve(rest, (pulls.sum(axis=0) - pulls)[..., None])[..., 0]
        return float(np.einsum("pi,pij,pj->", fits, grams, fits) - 2 * np.vdot(fits, pulls))

    # Newton starts from a constant: under a log link the centre alone may be off by many orders of magnitude.
    constant = np.eye(len(start))[0] * family.constant(target, weight * len(weight), offset)
    change, grams, pulls = descended(constant - start, 1e-3)
    size = max(float(grams[:, 0, 0].sum()), 1e-6)
    penalty = min(size * _PENALTIES[::-1], key=left_out)
    coefficients = start + descended(change, penalty)[0]
    if family.log_link and weight @ target:  # only the canonical link makes the totals right by itself
        coefficients[0] += np.log(weight @ target / (weight @ family.mean(x @ coefficients + offset)))
    return np.asarray(coefficients)
