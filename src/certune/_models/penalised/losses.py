"""How a row's prediction is made and scored."""

from abc import ABC, abstractmethod

import numpy as np

from certune._arrays import Floats
from certune._data.batch import Rows


class Loss(ABC):
    takes_classes = False
    """Whether targets are two classes, as ±1."""
    words = "loss"

    def predict(self, coefficients: Floats, rows: Rows) -> Floats:
        return rows.scores(coefficients)

    @abstractmethod
    def __call__(self, predictions: Floats, rows: Rows) -> Floats:
        """Each row's loss, which is never negative."""

    def of(self, coefficients: Floats, rows: Rows) -> Floats:
        return self(self.predict(coefficients, rows), rows)

    def by_class(self, predictions: Floats, rows: Rows) -> Floats | None:
        """(problems, 2, 2): the share of the weight in each class, right and wrong."""
        if not self.takes_classes:
            return None
        cell = 2 * (rows.target > 0) + ((predictions > 0) != (rows.target > 0))
        return rows.mean(np.eye(4)[cell]).reshape(-1, 2, 2)


class Squared(Loss):
    words = "mean squared error"

    def __call__(self, predictions: Floats, rows: Rows) -> Floats:
        return (predictions - rows.target) ** 2


class Hinge(Loss):
    takes_classes = True
    words = "mean hinge"

    def __call__(self, predictions: Floats, rows: Rows) -> Floats:
        return np.maximum(1 - rows.target * predictions, 0)
