"""Amounts that are never negative, and may be 0, such as revenue. The variance is φ μ^1.5, and the link a logarithm."""

import numpy as np

from certune._arrays import Floats
from certune._design.families import poisson
from certune._design.family import LARGEST_SCORE, SmoothFamily
from certune._design.predictive import Amounts
from certune._errors import InputError
from certune._notices import option


class Tweedie(SmoothFamily):
    """Its loss is ℓ = 2√μ + 2y/√μ."""

    scale, log_link, has_units, least_noise = "the logarithm of {target}", True, True, 1e-10

    def admits(self, target: Floats) -> bool:
        return bool(target.min() >= 0 and not poisson.FAMILY.admits(target))

    def response(self, target: Floats) -> Floats:
        if (least := target.min(initial=0)) < 0:
            raise InputError(
                f"The tweedie family is for amounts that are never negative, and the target holds {least:g}. "
                f"Correct the negative values, or tune with {option('family', 'gaussian')}."
            )
        return target

    def mean(self, score: Floats) -> Floats:
        return np.exp(np.clip(score, -LARGEST_SCORE, LARGEST_SCORE))

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def constant(self, target: Floats, weight: Floats, offset: Floats) -> float:
        return float(np.log((weight @ target + 1e-9 * weight.sum()) / (weight @ self.mean(offset))))

    def deviance(self, score: Floats, target: Floats) -> Floats:
        root = np.sqrt(self.mean(score))
        return np.asarray(4 * np.square(root - np.sqrt(target)) / root)

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return mean * np.sqrt(mean)

    def derivatives(self, score: Floats, target: Floats, dispersion: float) -> tuple[Floats, Floats]:
        root = np.sqrt(self.mean(score))
        return root - target / root, (root + target / root) / 2

    def predictive(self, mean: Floats, noise: Floats, variance: Floats, dispersion: float) -> Amounts:
        unsure = np.square(mean) * np.expm1(np.minimum(variance, 10))
        return Amounts(mean, np.sqrt(np.maximum(noise * self.variance(mean, dispersion) + unsure, 1e-300)))


FAMILY = Tweedie()
