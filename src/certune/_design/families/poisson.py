"""Counts. Training uses the negative binomial likelihood, with variance μ + κμ². At κ = 0 it is Poisson's."""

import numpy as np
import scipy

from certune._arrays import Floats
from certune._design.family import LARGEST_SCORE, SmoothFamily
from certune._design.predictive import Counts
from certune._errors import InputError
from certune._notices import option

_LEAST_COUNT = 5  # whole numbers that all lie above this are measurements
LARGEST_COUNT = 1000  # where most lie above this, they are amounts


class Poisson(SmoothFamily):
    scale, log_link, overdispersed = "the logarithm of {target}", True, True

    def admits(self, target: Floats) -> bool:
        return bool(target.min() >= 0 and not (target % 1).any() and np.median(target) <= LARGEST_COUNT)

    def suits(self, target: Floats) -> bool:
        """Ratings and scores are whole numbers too, but vary less than counts do, or lack their long upper tail."""
        centred = target - target.mean()
        is_dispersed = centred.var() >= 0.8 * target.mean() and np.mean(centred**3) > 0.3 * centred.std() ** 3
        return bool(target.min() <= _LEAST_COUNT and is_dispersed)

    def response(self, target: Floats) -> Floats:
        if (least := target.min(initial=0)) < 0:
            raise InputError(
                f"The poisson family is for counts, and the target holds {least:g}. "
                f"Correct the negative values, or tune with {option('family', 'gaussian')}."
            )
        return target

    def mean(self, score: Floats) -> Floats:
        return np.exp(np.minimum(score, LARGEST_SCORE))

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def constant(self, target: Floats, weight: Floats, offset: Floats) -> float:
        return float(np.log((weight @ target + weight.mean() / 2) / (weight @ self.mean(offset))))

    def deviance(self, score: Floats, target: Floats) -> Floats:
        excess = (
            scipy.special.xlogy(target, target)
            - target * np.minimum(score, LARGEST_SCORE)
            + self.mean(score)
            - target
        )
        return np.asarray(2 * np.maximum(excess, 0))

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return mean * (1 + dispersion * mean)

    def derivatives(self, score: Floats, target: Floats, dispersion: float) -> tuple[Floats, Floats]:
        mean = self.mean(score)
        damping = 1 / (1 + dispersion * mean)
        return (mean - target) * damping, mean * damping * damping * (1 + dispersion * target)

    def slope_in_dispersion(self, score: Floats, target: Floats, dispersion: float) -> Floats:
        mean = self.mean(score)
        return (target - mean) * mean / np.square(1 + dispersion * mean)

    def predictive(self, mean: Floats, noise: Floats, variance: Floats, dispersion: float) -> Counts:
        unsure = np.square(mean) * np.expm1(np.minimum(variance, 10))
        return Counts(mean, np.sqrt(noise * self.variance(mean, dispersion) + unsure))


FAMILY = Poisson()
