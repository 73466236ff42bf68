"""The public way to add a linear model, and how it is made one of the penalised ones."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from certune import theory
from certune._arrays import Floats
from certune._data.batch import Batch, Layout, Rows
from certune._data.schema import Columns
from certune._design.family import Family
from certune._errors import InputError
from certune._models.learned import Complexity
from certune._models.penalised.model import Penalised
from certune._search.criterion import Warm
from certune._search.minorant import Blind, Minorant, Surveyor


class Model(ABC):
    """A family of small linear models, one for each setting of positive hyperparameters.

    A subclass gives `hyperparameters` and four operations on batches: `prepare`, `fit`, `predict` and
    `loss`. Everything else is optional. The operations are called from several threads, on different
    batches. A problem that could not be solved is reported by NaN, and certune names its instance.
    """

    classifier: ClassVar[bool] = False
    """Whether targets are two classes, given to the model as ±1."""

    features: Columns | None = None
    """The columns to use; None for all that have no role."""
    intercept: bool = True
    scale: bool = True
    """Whether features reach the model divided by their pooled standard deviations."""
    shrink_to: str = "zero"
    """With "pooled", targets reach the model less the pooled fit, which is added back afterwards."""
    fixed: Mapping[str, float] = MappingProxyType({})
    """Hyperparameters that are not tuned. The operations still receive them, in their places."""

    @property
    def name(self) -> str:
        return type(self).__name__

    @abstractmethod
    def hyperparameters(self, layout: Layout) -> Sequence[str]:
        """The names of the p hyperparameters, in the order of every `alpha`."""

    @abstractmethod
    def prepare(self, batch: Batch) -> Any:
        """Do all the work that does not depend on alpha. The state that it returns must pickle."""

    @abstractmethod
    def fit(self, state: Any, alpha: Floats) -> Floats:
        """Each problem's d coefficients and then its intercept: (P, d + 1)."""

    @abstractmethod
    def predict(self, coefficients: Floats, rows: Rows) -> Floats:
        """A number for each row, from its own problem's coefficients."""

    @abstractmethod
    def loss(self, predictions: Floats, rows: Rows) -> Floats:
        """Each row's loss, which is never negative."""

    def evaluate(self, state: Any, alpha: Floats, memory: dict[str, Any]) -> tuple[Floats, Floats]:
        """Optional: each problem's mean validation loss (P,), and its gradient in alpha (P, p).

        `memory` starts empty, and lasts through one search: keep warm starts in it, never in `state`.
        """
        raise NotImplementedError

    def default_bounds(self, batch: Batch) -> tuple[float, float] | None:
        """Optional: a range of alpha that suits this batch's scale. None leaves it to the other batches."""
        return None

    def structure(self, layout: Layout, train_rows: int, validation_rows: int) -> theory.Structure | None:
        """Optional: the structure that bounds this family's complexity, on instances up to the given size."""
        return None

    def minorant(self, batch: Batch) -> Minorant | None:
        """Optional: lower bounds on this batch's losses over boxes of alpha, for the global search."""
        return None


def as_penalised(model: Model | Penalised) -> Penalised:
    return _Own(model) if isinstance(model, Model) else model


class _OwnFamily(Family):
    def __init__(self, model: Model) -> None:
        self._model, self.takes_classes = model, model.classifier
        self.scale = "the score of {target}" if model.classifier else "{target}"

    def scores(self, coefficients: Floats, rows: Rows) -> Floats:
        return self._model.predict(coefficients, rows)

    def losses(self, scores: Floats, rows: Rows) -> Floats:
        return np.asarray(self._model.loss(scores, rows), dtype=np.float64)


class _Own(Penalised):
    """It always gets plain dense rows. Nothing is used that was derived before the mathematics last changed."""

    def __init__(self, model: Model) -> None:
        classes = type(model).__mro__

        def depth(name: str) -> int:
            return next(place for place, each in enumerate(classes) if name in vars(each))

        changed = min(map(depth, ("prepare", "fit", "predict", "loss", "evaluate")))
        self._valid = {name for name in ("evaluate", "structure", "minorant") if depth(name) <= changed}
        self._model, self.family, self.name, self.title = model, _OwnFamily(model), model.name, model.name
        self.features, self.fixed = model.features, dict(model.fixed)
        self.intercept, self.scale, self.shrink_to = model.intercept, model.scale, model.shrink_to

    def arguments(self) -> None:
        return None

    @property
    def identity(self) -> Any:
        shown = {key: repr(value) for key, value in vars(self._model).items()}
        return [
            type(self._model).__qualname__,
            {key: each for key, each in shown.items() if " at 0x" not in each},
        ]

    def hyperparameters(self, layout: Layout) -> Sequence[str]:
        return self._model.hyperparameters(layout)

    def prepare(self, batch: Batch) -> tuple[Any, Rows | None]:
        return self._model.prepare(batch), None if "evaluate" in self._valid else batch.validation

    def fit(self, state: Any, alpha: Floats) -> Floats:
        return self._model.fit(state[0], alpha)

    def evaluate(self, state: Any, alpha: Floats, warm: Warm) -> tuple[Floats, Floats | None]:
        if (rows := state[1]) is None:
            return self._model.evaluate(state[0], alpha, warm)
        return rows.mean(self.family.losses_at(self.fit(state, alpha), rows)), None

    def default_bounds(self, batch: Batch) -> tuple[float, float] | None:
        return self._model.default_bounds(batch)

    def complexity(self, layout: Layout, train_rows: int, validation_rows: int) -> Complexity | None:
        structure = "structure" in self._valid and self._model.structure(layout, train_rows, validation_rows)
        if not structure:
            return None
        scope = "This is about the optimistic loss. " * isinstance(structure, theory.GroupLasso)
        return Complexity(structure, isinstance(structure, theory.Ridge | theory.GroupLasso), scope)

    def minorant(self, batch: Batch) -> Surveyor | None:
        minorant = self._model.minorant(batch) if "minorant" in self._valid else None
        if not isinstance(minorant, Minorant | None):
            raise InputError(f"{self._model.name}.minorant must return a Minorant or None, not {minorant!r}.")
        return None if minorant is None else Blind(minorant)
