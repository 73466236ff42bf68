"""A Gaussian process on all runs, so that settings share their evidence, as a race alone cannot.

    height of a run = f(setting) + hardness(case) + noise

The hardness is integrated out. f is a curve for each hyperparameter, a slope in the distance from the default, and
smooth interactions. Their variances are learned by MacKay's fixed point, a step or two in each round.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import scipy
from scipy import sparse

from certune._arrays import Flags, Floats
from certune._search.cube import Cube
from certune._search.trials import Candidate

MOST_MODELLED = 200  # settings
UNUSUAL = 2  # times the median loss
_KNOTS = np.linspace(0, 1, 65)
_REACHES = (1.0, 0.25)  # of the interactions, in the cube
_BELIEF = 0.5  # in a variance's prior, in degrees of freedom


class Surrogate:
    def __init__(
        self, cube: Cube, met: Sequence[Candidate], clip: float, floor: float, variances: list[float] | None
    ) -> None:
        """`variances` are an earlier surrogate's, from which this one goes on."""
        self._cube, self.points = cube, np.array([cube.point(each) for each in met])
        count = len(cube.options)
        self._basis = _curves(int(np.clip(40 // count, 5, 16)))
        self._reals = reals = np.flatnonzero(cube.options == 0)
        self._choices = np.repeat(np.arange(count), cube.options)
        self._option = np.concatenate([np.arange(each) for each in cube.options])
        self._owner = np.concatenate([np.repeat(reals, self._basis.shape[1]), reals, self._choices, [count]])
        """For each feature, the number of its variance."""
        heights, errors, self.is_logarithmic = _heights(met, clip, floor)
        # One for each hyperparameter; then the distance, the interactions, and what no neighbour shares.
        prior = np.array([*[1 / count] * count, 1, 0.3, 0.05, 0.01])
        own = prior if variances is None else np.array(variances)
        features, identity = self._features(self.points), np.eye(len(met))
        for turn in range(5 if variances is None else 1, -1, -1):
            self._variances, self._scales = own, own[self._owner]
            joint = self._interactions(self.points)
            kernel = (features * self._scales) @ features.T + own[-1] * identity
            kernel += own[-3] * joint[0] + own[-2] * joint[1] + 10
            self._inverse = inverse = _inverse(kernel + errors)
            self._weights = weights = inverse @ heights
            if turn:
                fits = np.bincount(self._owner, (weights @ features) ** 2)
                freedom = np.bincount(self._owner, ((inverse @ features) * features).sum(axis=0))
                fits = np.append(fits, [weights @ each @ weights for each in (*joint, identity)])
                freedom = np.append(freedom, [np.vdot(inverse, each) for each in (*joint, identity)])
                usual = np.append(np.full(count, np.mean(own[:count]) / 2), own[count:])
                own = np.clip(
                    (own**2 * fits + _BELIEF * usual) / (own * freedom + _BELIEF), 1e-5 * prior, 1e3
                )
        self._known, self.variances = features * self._scales, own.tolist()
        self.means: Floats = kernel @ weights
        """Of the settings that were met. Only their order and their differences mean anything."""
        apart = kernel - kernel[best := self.means.argmin()]
        spread = np.diag(apart) - apart[:, best] - ((apart @ inverse) * apart).sum(axis=1)
        self.deviations: Floats = np.sqrt(np.maximum(spread, 0))
        """Of their differences from the best."""
        self.leverages: Floats = 1 - (errors * inverse).sum(axis=1)
        """How much each adds to what the others say."""

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """The means, and the deviations of the differences from the first point."""
        features, own = self._features(points), self._variances
        near, far = self._interactions(points), self._interactions(points, points[:1])
        cross = features @ self._known.T + own[-3] * near[0] + own[-2] * near[1] + 10
        apart = cross - cross[0]
        spread = (features - features[0]) ** 2 @ self._scales - ((apart @ self._inverse) * apart).sum(axis=1)
        spread += 2 * (own[-3] * (1 - far[0]) + own[-2] * (1 - far[1]))[:, 0]
        return cross @ self._weights, np.sqrt(np.maximum(spread, 0))

    def favourites(self) -> Floats:
        """For each hyperparameter, the coordinate at which its own curve is lowest."""
        cube = self._cube
        lines = cube.snapped(np.tile(np.linspace(0, 1, 41)[:, None], len(cube.options)))
        weights = self._weights @ self._known
        owners = sparse.csr_array((weights, (np.arange(len(weights)), self._owner)))
        curves = (self._features(lines) @ owners)[:, :-1]
        curves += weights[-1] * cube.distances(lines) / np.sqrt(len(cube.options))
        favourites: Floats = lines[curves.argmin(axis=0), np.arange(lines.shape[1])]
        return favourites

    def _features(self, points: Floats) -> Floats:
        place, distances = points[:, self._reals] * (len(_KNOTS) - 1), self._cube.distances(points)
        knot = np.minimum(place.astype(int), len(_KNOTS) - 2)
        curves = self._basis[knot] + (place - knot)[..., None] * np.diff(self._basis, axis=0)[knot]
        whole = distances.sum(axis=1) / np.sqrt(points.shape[1])
        return np.column_stack(
            [
                curves.reshape(len(points), -1),
                0.5 * distances[:, self._reals],
                0.7 * self._chosen(points),
                whole,
            ]
        )

    def _chosen(self, points: Floats) -> Flags:
        """A column for each option."""
        chosen: Flags = (points * self._cube.options).astype(int)[:, self._choices] == self._option
        return chosen

    def _interactions(self, points: Floats, others: Floats | None = None) -> list[Floats]:
        """Matérn kernels, in which a hyperparameter counts for more if its own curve does."""
        options = self._cube.options
        relevance = np.sqrt(self._variances[: len(options)])
        weights = relevance / relevance.sum() * min(len(options), 4)

        scales = np.sqrt(np.append(weights[self._reals], 0.16 * weights[self._choices]))
        a, b = (
            np.column_stack([each[:, self._reals], self._chosen(each)]) * scales
            for each in (points, self.points if others is None else others)
        )
        apart = np.sqrt(3 * np.maximum((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T, 0))
        return [(1 + apart / reach) * np.exp(apart / -reach) for reach in _REACHES]


def _heights(met: Sequence[Candidate], clip: float, floor: float) -> tuple[Floats, Floats, bool]:
    """Each setting's estimate in a standard unit, the covariance of their errors, and whether it is a logarithm."""
    counts = np.array([len(each.losses) for each in met])
    who = np.repeat(np.arange(len(met)), counts)
    where = np.unique([at for each in met for at in each.losses], return_inverse=True)[1]
    losses = np.minimum([loss for each in met for loss in each.losses.values()], clip) - floor
    losses /= losses.max() or 1
    visits = np.bincount(where)
    meetings = sparse.csr_array((np.ones(len(who)), (who, where)))
    meetings = meetings.toarray() if len(visits) < 500 else meetings
    # Times vary by factors. Box and Cox's likelihood says whether these losses do.
    logarithms = np.log(losses + 0.1 * (np.median(losses) or losses.mean() or 1))
    plain, on_log = (
        (runs - (np.bincount(where, runs) / visits)[where]).std() for runs in (losses, logarithms)
    )
    runs, weights = losses, np.ones(len(visits))
    if is_logarithmic := bool(on_log * np.exp(logarithms.mean()) < 0.8 * plain):
        # A factor on a large loss moves the mean more than one on a small loss does.
        levels = np.bincount(where, losses) / visits
        runs, weights = logarithms, np.clip(levels / (UNUSUAL * np.median(levels) or 1), 1, 10)
    # A hardness varies about three times as much as the noise does.
    shares, runs, own = 1 / (visits + 0.1), runs - runs.mean(), weights[where]
    errors = _inverse(np.diag(np.bincount(who, own)) - (meetings * (shares * weights)) @ meetings.T)
    means = errors @ np.bincount(who, own * (runs - (np.bincount(where, runs) * shares)[where]))
    noise = runs - means[who] - (np.bincount(where, runs - means[who]) / visits)[where]
    variance = own @ noise**2 / max(len(who) - len(met) - len(visits) + 1, 1)
    unit = np.sqrt(means.var() + variance / counts.mean()) or 1.0
    return (means - means.mean()) / unit, errors * (variance / unit**2 + 1e-9), is_logarithmic


def _inverse(matrix: Floats) -> Floats:
    """Of a positive definite one."""
    factor, failed = scipy.linalg.lapack.dpotrf(matrix, lower=True)
    if failed:  # by rounding
        return np.linalg.pinv(matrix, hermitian=True).astype(np.float64)
    half = scipy.linalg.lapack.dpotri(factor, lower=True)[0]
    whole: Floats = half + np.tril(half, -1).T
    return whole


@cache
def _curves(count: int) -> Floats:
    """The leading eigenfunctions of a Matérn kernel, at the knots."""
    apart = np.abs(_KNOTS[:, None] - _KNOTS) * np.sqrt(3) / 0.5
    values, vectors = np.linalg.eigh((1 + apart) * np.exp(-apart))
    curves: Floats = (vectors * np.sqrt(np.abs(values)))[:, -count:]
    return curves
