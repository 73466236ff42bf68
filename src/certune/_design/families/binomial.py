"""Two classes, or shares of trials. The prediction is the chance of the positive one."""

import numpy as np

from certune._arrays import Floats
from certune._design.family import LARGEST_SCORE, SmoothFamily


class Binomial(SmoothFamily):
    scale = "the log odds of {target}"
    takes_classes, gives_classes, has_noise = True, False, False

    def response(self, target: Floats) -> Floats:
        return (target + 1) / 2

    def mean(self, score: Floats) -> Floats:
        return np.asarray(1 / (1 + np.exp(np.minimum(-score, LARGEST_SCORE))))

    def link(self, mean: Floats) -> Floats:
        return np.asarray(np.log(mean) - np.log1p(-mean))

    def constant(self, target: Floats, weight: Floats, offset: Floats) -> float:
        odds = (weight @ target + weight.mean() / 2) / (weight @ (1 - target) + weight.mean() / 2)
        return float(np.log(odds) - np.average(offset, weights=weight))

    def deviance(self, score: Floats, target: Floats) -> Floats:
        return np.asarray(2 * (np.log1p(np.exp(-np.abs(score))) + np.maximum(score, 0) - target * score))

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return mean * (1 - mean)


FAMILY = Binomial()
