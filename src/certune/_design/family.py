"""How a score becomes a prediction, and what its loss is. A mixed model's families are in the folder `families`."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from certune._arrays import Floats
from certune._data.batch import Rows
from certune._design.predictive import Normal, Predictive


class FoldScores(NamedTuple):
    """One method's, on a batch."""

    losses: Floats  # an instance's folds side by side
    by_class: Floats | None = None
    """For two classes, (problems, 2, 2): the share of the validation weight in each class, right and wrong."""


class Family(ABC):
    loss = "loss"
    """In words."""
    scale = "{target}"
    """The score in words."""
    takes_classes = False
    """Whether targets are two classes, as ±1 with shares in between. The positive one's score is above zero."""
    log_link = False

    @property
    def gives_classes(self) -> bool:
        """Whether a prediction is a class, and not the target's mean."""
        return self.takes_classes

    def scores(self, coefficients: Floats, rows: Rows) -> Floats:
        return rows.scores(coefficients)

    @abstractmethod
    def losses(self, scores: Floats, rows: Rows) -> Floats:
        """Each row's, which is never negative."""

    def mean(self, score: Floats) -> Floats:
        return score

    def link(self, mean: Floats) -> Floats:
        return mean

    def predictive(self, mean: Floats, noise: Floats, variance: Floats, dispersion: float) -> Predictive:
        """The target's distribution, given φ and the score's own `variance`. Classes need none."""
        return Normal(mean, np.sqrt(np.maximum(noise + variance, 1e-300)))

    def losses_at(self, coefficients: Floats, rows: Rows) -> Floats:
        return self.losses(self.scores(coefficients, rows), rows)

    def scored(self, scores: Floats, rows: Rows) -> FoldScores:
        losses = rows.mean(self.losses(scores, rows))
        if not self.takes_classes:
            return FoldScores(losses)
        positive, said = (rows.target + 1) / 2, scores > 0
        cells = [(1 - positive) * ~said, (1 - positive) * said, positive * said, positive * ~said]
        return FoldScores(losses, rows.mean(np.column_stack(cells)).reshape(-1, 2, 2))


class SmoothFamily(Family):
    """What a mixed model needs. As functions of the score η, training minimises a convex ℓ with |ℓ‴| ≤ ℓ″, and
    validation measures the deviance. The derivatives here are those under the canonical link. All must be finite at a
    target of 0, which the rows that pad a batch have.
    """

    loss = "deviance"
    precedence = 1
    """Of the families that suit a target, the least is preferred."""
    quadratic = False
    has_units = False
    """Whether, under a log link, a target in other units gives the same model. The solver then gets one near 1."""
    most_variance, least_noise = 100.0, 0.1
    """Under a link, instances of one class or of zeros alone would drive the estimates beyond any limit."""
    has_noise = True
    """Whether the targets' variance has a free factor, φ."""
    overdispersed = False
    """Whether the training loss depends on the dispersion κ."""

    def admits(self, target: Floats) -> bool:
        """Whether it is worth trying on a target of numbers with these values, when none is named."""
        return False

    def suits(self, target: Floats) -> bool:
        """Whether to prefer it, unless another predicts better."""
        return False

    def response(self, target: Floats) -> Floats:
        """Targets as they were read, in the form that the methods below take. It may refuse them."""
        return target

    @abstractmethod
    def constant(self, target: Floats, weight: Floats, offset: Floats) -> float:
        """A finite score near the best one for all rows."""

    @abstractmethod
    def deviance(self, score: Floats, target: Floats) -> Floats: ...

    @abstractmethod
    def variance(self, mean: Floats, dispersion: float) -> Floats: ...

    def losses(self, scores: Floats, rows: Rows) -> Floats:
        return self.deviance(scores, self.response(rows.target))

    def slope(self, score: Floats, target: Floats) -> Floats:
        """Half the deviance's derivative, which is ℓ′ without dispersion."""
        return self.derivatives(score, target, 0.0)[0]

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


LARGEST_SCORE = 150.0  # its exponential may still be squared


def mean_error(predicted: Floats, actual: Floats, weight: Floats, classifies: bool) -> float:
    """As users are told it: the share of rows in the wrong class, or else a root mean square."""
    if classifies:
        return float(np.average(np.abs((predicted > 0.5) - actual), weights=weight))
    return float(np.sqrt(np.average(np.square(predicted - actual), weights=weight)))
