"""Each family's link, loss and derivatives, as functions of the score η."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import xlogy

from certune._arrays import Floats
from certune._errors import InputError

_LARGEST_SCORE = 150.0  # its exponential may still be squared


class Family(ABC):
    """Training minimises a convex loss ℓ(η) with |ℓ‴| ≤ ℓ″, and validation measures the deviance."""

    name: str
    loss = "deviance"
    scale: str
    """The score in words."""
    quadratic = False
    most_variance, least_noise = 100.0, 0.1
    """Under a link, instances of one class or of zeros alone would drive the estimates beyond any limit."""
    has_noise = True
    """Whether the targets' variance has a free factor."""
    overdispersed = False
    """Whether the training loss depends on the dispersion κ."""

    @abstractmethod
    def mean(self, score: Floats) -> Floats: ...

    @abstractmethod
    def link(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def constant(self, target: Floats, weight: Floats, offset: Floats) -> float:
        """A finite score near the best one for all rows."""

    @abstractmethod
    def deviance(self, score: Floats, target: Floats) -> Floats:
        """Its slope in η is 2 (mean − target)."""

    @abstractmethod
    def variance(self, mean: Floats, dispersion: float) -> Floats: ...

    def require_valid(self, target: Floats) -> None:  # noqa: B027
        """Of targets as they were read."""

    def derivatives(self, score: Floats, target: Floats, dispersion: float) -> tuple[Floats, Floats]:
        """ℓ′ and ℓ″."""
        mean = self.mean(score)
        return mean - target, self.variance(mean, dispersion)

    def pearson(self, score: Floats, target: Floats, dispersion: float) -> Floats:
        """The squared residual over the variance."""
        mean = self.mean(score)
        return np.square(target - mean) / np.maximum(self.variance(mean, dispersion), 1e-12)

    def slope_in_dispersion(self, score: Floats, target: Floats, dispersion: float) -> Floats:
        """∂ℓ′/∂κ."""
        return np.zeros_like(score)


class Gaussian(Family):
    name, quadratic, scale = "gaussian", True, "{target}"
    loss, most_variance, least_noise = "squared error", 1e7, 1e-12

    def mean(self, score: Floats) -> Floats:
        return score

    def link(self, mean: Floats) -> Floats:
        return mean

    def constant(self, target: Floats, weight: Floats, offset: Floats) -> float:
        return float(np.average(target - offset, weights=weight))

    def deviance(self, score: Floats, target: Floats) -> Floats:
        return np.square(score - target)

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return np.broadcast_to(1.0, mean.shape)


class Binomial(Family):
    """Targets are 0 or 1."""

    name, has_noise, scale = "binomial", False, "the log odds of {target}"

    def mean(self, score: Floats) -> Floats:
        return np.asarray(1 / (1 + np.exp(np.minimum(-score, _LARGEST_SCORE))))

    def link(self, mean: Floats) -> Floats:
        return np.asarray(np.log(mean) - np.log1p(-mean))

    def constant(self, target: Floats, weight: Floats, offset: Floats) -> float:
        odds = (weight @ target + weight.mean() / 2) / (weight @ (1 - target) + weight.mean() / 2)
        return float(np.log(odds) - np.average(offset, weights=weight))

    def deviance(self, score: Floats, target: Floats) -> Floats:
        return np.asarray(2 * (np.log1p(np.exp(-np.abs(score))) + np.maximum(score, 0) - target * score))

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return mean * (1 - mean)


class Poisson(Family):
    """Training uses the negative binomial likelihood, with variance μ + κμ². At κ = 0 it is Poisson's."""

    name, overdispersed, scale = "poisson", True, "the logarithm of {target}"

    def mean(self, score: Floats) -> Floats:
        return np.exp(np.minimum(score, _LARGEST_SCORE))

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def constant(self, target: Floats, weight: Floats, offset: Floats) -> float:
        return float(np.log((weight @ target + weight.mean() / 2) / (weight @ self.mean(offset))))

    def deviance(self, score: Floats, target: Floats) -> Floats:
        excess = (
            xlogy(target, target) - target * np.minimum(score, _LARGEST_SCORE) + self.mean(score) - target
        )
        return np.asarray(2 * np.maximum(excess, 0))

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return mean * (1 + dispersion * mean)

    def require_valid(self, target: Floats) -> None:
        if (least := target.min(initial=0)) < 0:
            raise InputError(
                f"The poisson family is for counts, and the target holds {least:g}. "
                'Correct the negative values, or tune with family="gaussian" (certune fit --family gaussian).'
            )

    def derivatives(self, score: Floats, target: Floats, dispersion: float) -> tuple[Floats, Floats]:
        mean = self.mean(score)
        damping = 1 / (1 + dispersion * mean)
        return (mean - target) * damping, mean * damping * damping * (1 + dispersion * target)

    def slope_in_dispersion(self, score: Floats, target: Floats, dispersion: float) -> Floats:
        mean = self.mean(score)
        return (target - mean) * mean / np.square(1 + dispersion * mean)


FAMILIES = {family.name: family for family in (Gaussian(), Binomial(), Poisson())}
