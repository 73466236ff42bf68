"""From the marginal likelihood's prior, downhill on the validation loss."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from certune._arrays import Flags, Floats, Ints
from certune._design.family import SmoothFamily
from certune._solvers.mixed.folds import Folds
from certune._solvers.mixed.marginal import Estimate, Ties
from certune._solvers.mixed.modes import Modes, Prior, Training
from certune._solvers.mixed.stack import Panel, Stack
from certune._threads import in_parallel

_EVALUATIONS = 15
_SOFT_CLIP = 10  # in mean losses
# How far the start is thought to be from the best prior: the centre in its standard errors, the rest in logarithms.
_CENTRE, _CENTRE_IN_TIME, _GROUP_SCALE, _COMMON_SCALE, _DISPERSION, _DECAY = 1.0, 2.0, 0.3, 0.5, 1.0, 1.2
_LEAST_SHARE = 0.03  # of a coefficient that an instance's own rows decide, at the start
_FIRST_DECAY = 0.4  # over an instance's typical span
_FURTHEST = 8.0  # of those distances


class Validation:
    """Each instance's mean deviance over the validation rows of all its folds."""

    def __init__(
        self,
        panel: Panel,
        stacks: list[Stack],
        folds: Folds,
        family: SmoothFamily,
        damping: Floats,
        threads: int,
    ) -> None:
        self.stacks, self.family, self.threads = stacks, family, threads
        count = len(panel.counts)
        # A fold in which an instance has nothing to train on is not what the prior is for.
        trained = np.array([np.bincount(panel.owner, each, count) > 0 for each in folds.trains])
        validates = folds.validates & trained[:, panel.owner]
        self.rows = np.bincount(panel.owner, validates.sum(axis=0), count)
        weights = validates * panel.weight
        weights /= np.maximum(np.bincount(panel.owner, weights.sum(axis=0), count), 1e-300)[panel.owner]
        self._weights = [stack.laid_out(weights) for stack in stacks]
        self._training = [Training(stack, stack.laid_out(folds.trains), damping) for stack in stacks]
        self._own: list[Floats | None] = [None] * len(stacks)
        self._known: list[tuple[Prior, Floats]] = []

    def _fitted(self, place: int, prior: Prior) -> tuple[Modes, Floats]:
        stack, modes = (
            self.stacks[place],
            Modes(self._training[place], self.family, prior, self._own[place], 1e-9),
        )
        self._own[place] = modes.own
        deviances = self._weights[place] * self.family.deviance(modes.scores, stack.target)
        return modes, stack.over_rows(deviances.sum(axis=0))

    def losses(self, prior: Prior) -> Floats:
        for scored, losses in self._known:
            if scored is prior:
                return losses
        losses = np.empty(len(self.rows))
        found = in_parallel(
            lambda place: self._fitted(place, prior)[1], range(len(self.stacks)), self.threads
        )
        for stack, each in zip(self.stacks, found, strict=True):
            losses[stack.instances] = each.ravel()[: len(stack.instances)]
        self._known.append((prior, losses))
        return losses

    def softened(self, prior: Prior, shares: Floats, clip: float) -> tuple[float, list[Prior]]:
        """Σ share · clip · log(1 + loss / clip), and each stack's part of its gradient."""

        def part(place: int) -> tuple[float, Prior]:
            stack, (modes, losses) = self.stacks[place], self._fitted(place, prior)
            own = np.zeros(losses.shape)
            own.ravel()[: len(stack.instances)] = shares[stack.instances]
            slopes = self.family.slope(modes.scores, stack.target) * self._weights[place]
            slopes *= stack.to_rows(2 * own / (1 + losses / clip))
            return clip * float(np.vdot(own, np.log1p(losses / clip))), modes.gradient(slopes)

        values, gradients = zip(*in_parallel(part, range(len(self.stacks)), self.threads), strict=True)
        return sum(values), list(gradients)


@dataclass(frozen=True)
class Neighbourhood:
    """Priors around a start. A point moves the centre, each group's scale, all scales, κ and the decay."""

    start: Prior
    free: Flags
    groups: Ints
    whitening: Floats

    @property
    def size(self) -> int:
        return len(self.whitening) + int(self.groups.max()) + 4

    def prior(self, point: Floats) -> Prior:
        start, count, width = self.start, len(self.whitening), len(self.free)
        centre, scales = start.centre.copy(), np.exp(point[count:-3] + point[-3])[self.groups]
        centre[self.free] += self.whitening @ point[:count]
        return Prior(
            centre,
            start.covariance * np.outer(scales[:width], scales[:width]),
            start.common,
            start.variances * scales[width:] ** 2,
            start.dispersion * float(np.exp(point[-2])),
            start.decay * float(np.exp(point[-1])),
        )

    def pull_back(self, prior: Prior, gradient: Prior) -> Floats:
        by_feature = np.append(
            (gradient.covariance * prior.covariance).sum(1), gradient.variances * prior.variances
        )
        by_group = np.bincount(self.groups, 2 * by_feature)
        last = by_group.sum(), gradient.dispersion * prior.dispersion, gradient.decay * prior.decay
        return np.concatenate([gradient.centre[self.free] @ self.whitening, by_group, last])


class Refined(NamedTuple):
    prior: Prior
    trail: list[float]


def refine(validation: Validation, start: Estimate, ties: Ties, shares: Floats, span: float) -> Refined:
    """Minimise the loss, weighed as a log likelihood, plus half the squared distance from the start.

    `shares` are the instances' weights. `span` is their typical number of periods less one: 0 without an order.
    """
    assert start.factor is not None
    whitening = np.sqrt(start.noise) * scipy.linalg.lapack.dtrtri(start.factor, lower=True)[0].T
    first = replace(start.prior, decay=_FIRST_DECAY / max(span, 1) if span else 0.0)
    # A step multiplies a variance, so one that the likelihood took to 0 could never come back.
    lift = np.maximum(_LEAST_SHARE / max(validation.rows.mean(), 1) - np.diag(first.covariance), 0)
    first = replace(first, covariance=first.covariance + np.diag(lift * ~ties.frozen[: len(lift)]))
    around, counted = Neighbourhood(first, ties.free, ties.groups, whitening), validation.rows > 0
    losses = validation.losses(start.prior)
    if counted.sum() < 2 or not losses.any():
        return Refined(start.prior, [])
    shares = shares * counted / shares[counted].sum()
    mean = float(shares @ losses)
    # The mean loss is as precise as one of this many Gaussian rows: fewer, where a few instances dominate it.
    rows = 1 / float(np.sum(shares[counted] ** 2 / validation.rows[counted]))
    rows = min(rows, 2 / max(float(np.sum(np.square(shares * (losses / mean - 1)))), 1e-300))
    weight = rows / 2 / (mean if validation.family.has_noise else 1)

    count = len(whitening)
    distances = np.full(around.size, _GROUP_SCALE)
    distances[:count], distances[-3:] = (
        _CENTRE_IN_TIME if span else _CENTRE,
        (_COMMON_SCALE, _DISPERSION, _DECAY),
    )
    # L-BFGS works in units in which the curvature is about 1.
    curvature = np.append(np.ones(count), np.full(around.size - count, 0.03 * counted.sum()))
    units = 1 / np.sqrt(1 + distances**2 * curvature)

    trail: list[float] = []

    def objective(scaled: Floats) -> tuple[float, Floats]:
        moved = scaled * units
        prior = around.prior(moved * distances)
        value, parts = validation.softened(prior, shares, _SOFT_CLIP * mean)
        trail.append(value)
        gradient = sum(around.pull_back(prior, each) for each in parts)
        return weight * (value - mean) + float(moved @ moved) / 2, (
            weight * gradient * distances + moved
        ) * units

    limit = np.append(np.full(count, np.inf), _FURTHEST / units[count:])
    found = scipy.optimize.minimize(
        objective,
        np.zeros(around.size),
        jac=True,
        method="L-BFGS-B",
        bounds=scipy.optimize.Bounds(-limit, limit),
        options={"maxfun": _EVALUATIONS, "maxiter": _EVALUATIONS, "gtol": 0.05, "ftol": 1e-4},
    )
    return Refined(around.prior(found.x * units * distances), trail)
