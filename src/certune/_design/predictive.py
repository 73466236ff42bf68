"""A model's own distribution of each row's target, as nested intervals. At width z they are like a normal's ±z."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from certune._arrays import Floats


@dataclass(frozen=True)
class Predictive(ABC):
    mean: Floats
    deviation: Floats

    @abstractmethod
    def limits(self, width: float) -> Floats:
        """(rows, 2). They widen as `width` grows."""

    @abstractmethod
    def needed(self, target: Floats) -> Floats:
        """For each row, the width beyond which its interval holds the target."""


class Normal(Predictive):
    def limits(self, width: float) -> Floats:
        return self.mean[:, None] + np.multiply.outer(self.deviation, [-width, width])

    def needed(self, target: Floats) -> Floats:
        return np.abs(target - self.mean) / self.deviation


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
