"""Numbers, under the squared error."""

import numpy as np

from certune._arrays import Floats
from certune._design.family import SmoothFamily


class Gaussian(SmoothFamily):
    loss, precedence, quadratic = "squared error", 9, True
    most_variance, least_noise = 1e7, 1e-12

    def suits(self, target: Floats) -> str:
        return "the target is a number, and does not look like counts"

    def constant(self, target: Floats, weight: Floats, offset: Floats) -> float:
        return float(np.average(target - offset, weights=weight))

    def deviance(self, score: Floats, target: Floats) -> Floats:
        return np.square(score - target)

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return np.broadcast_to(1.0, mean.shape)


FAMILY = Gaussian()
