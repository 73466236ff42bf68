"""A model's own distribution of each row's target, as nested intervals. At width z they are like a normal's ±z."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from certune._arrays import Flags, Floats


class Situation(NamedTuple):
    """What else is known of the rows, and may bear on their errors."""

    covariates: Callable[[], Floats]
    ahead: Floats  # the time since the instance's last fitted row, or NaN
    unseen: Flags  # whether the instance has no rows
    familiar: Floats  # the deviation, were all of the row's levels known


@dataclass(frozen=True)
class Predictive(ABC):
    mean: Floats
    deviation: Floats
    situation: Situation = field(
        kw_only=True, default=Situation(lambda: np.empty((0, 0)), np.empty(0), np.empty(0, bool), np.empty(0))
    )

    @abstractmethod
    def limits(self, width: float) -> Floats:
        """(rows, 2). They widen as `width` grows."""

    @abstractmethod
    def needed(self, target: Floats) -> Floats:
        """For each row, the width beyond which its interval holds the target."""


@dataclass(frozen=True)
class Normal(Predictive):
    floor: float = -np.inf

    def limits(self, width: float) -> Floats:
        return np.maximum(self.mean[:, None] + np.multiply.outer(self.deviation, [-width, width]), self.floor)

    def needed(self, target: Floats) -> Floats:
        return np.where(target < self.floor, np.inf, np.abs(target - self.mean) / self.deviation)


class Amounts(Predictive):
    """0 with the chance that a Tweedie law of these moments gives it, and otherwise a gamma."""

    def limits(self, width: float) -> Floats:
        from scipy.special import gammainccinv, gammaincinv, ndtr

        tail, (some, shape, scale) = ndtr(-width), self._law()
        low = gammaincinv(shape, np.clip((tail - (1 - some)) / some, 0, 1))
        return np.column_stack([scale * low, scale * gammainccinv(shape, np.minimum(tail / some, 1))])

    def needed(self, target: Floats) -> Floats:
        from scipy.special import gammainc, gammaincc, ndtri

        some, shape, scale = self._law()
        below = 1 - some + some * gammainc(shape, np.maximum(target, 0) / scale)
        above = np.where(target > 0, some * gammaincc(shape, np.maximum(target, 0) / scale), 1)
        return np.where(target < 0, np.inf, np.maximum(-ndtri(np.minimum(below, above)), 0))

    def _law(self) -> tuple[Floats, Floats, Floats]:
        """The chance of more than 0, and the gamma's shape and scale."""
        relative = np.clip(np.square(self.deviation / self.mean), 1e-12, 1e12)
        some = -np.expm1(-2 / relative)
        shape = 1 / (some * relative - (1 - some))
        return some, shape, self.mean / some / shape


class Counts(Predictive):
    """A negative binomial with these moments, and at least a Poisson's variance. Its limits are whole numbers."""

    def limits(self, width: float) -> Floats:
        from scipy.special import ndtr

        tail, law = ndtr(-width), self._law()
        return np.column_stack([np.maximum(law.ppf(tail), 0), law.isf(tail)])

    def needed(self, target: Floats) -> Floats:
        from scipy.special import ndtri

        law = self._law()
        tail = np.minimum(law.cdf(np.floor(target)), law.sf(np.ceil(target) - 1))
        return np.asarray(np.maximum(-ndtri(tail), 0))

    def _law(self) -> Any:
        from scipy.stats import nbinom

        mean = np.clip(self.mean, 1e-12, 1e15)
        chance = np.clip(mean / np.square(self.deviation), 1e-9, 1 - 1e-6)
        return nbinom(mean * chance / (1 - chance), chance)
