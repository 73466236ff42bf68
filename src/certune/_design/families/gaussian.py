"""Numbers, under the squared error."""

import numpy as np

from certune._arrays import Floats
from certune._data.batch import Rows
from certune._design.family import SmoothFamily
from certune._design.predictive import Normal


class Gaussian(SmoothFamily):
    loss, precedence, quadratic = "squared error", 9, True
    most_variance, least_noise = 1e7, 1e-12

    def admits(self, target: Floats) -> bool:
        return True

    def suits(self, target: Floats) -> bool:
        return True

    def constant(self, target: Floats, weight: Floats, offset: Floats) -> float:
        return float(np.average(target - offset, weights=weight))

    def deviance(self, score: Floats, target: Floats) -> Floats:
        return np.square(score - target)

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return np.broadcast_to(1.0, mean.shape)

    def derivatives(self, score: Floats, target: Floats, dispersion: float) -> tuple[Floats, Floats]:
        return score - target, self.variance(score, dispersion)

    def pearson(self, score: Floats, target: Floats, dispersion: float) -> Floats:
        return self.deviance(score, target)


class NeverNegative(Gaussian):
    """It is fitted alike. A prediction or a limit below 0 becomes 0."""

    def mean(self, score: Floats) -> Floats:
        return np.maximum(score, 0)

    def losses(self, scores: Floats, rows: Rows) -> Floats:
        return super().losses(self.mean(scores), rows)

    def predictive(self, mean: Floats, noise: Floats, variance: Floats, dispersion: float) -> Normal:
        return Normal(mean, super().predictive(mean, noise, variance, dispersion).deviation, 0.0)


FAMILY = Gaussian()
