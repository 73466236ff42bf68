"""The built-in linear models: each is some options, a loss and a regulariser, and can be subclassed."""

from abc import abstractmethod
from collections.abc import Mapping
from inspect import signature
from typing import Any, ClassVar, Self

from certune import _options, theory
from certune._arrays import Floats
from certune._data.batch import Batch, Layout, Rows
from certune._data.labelled import by_name
from certune._errors import InputError
from certune._models.penalised.losses import Loss
from certune._models.penalised.model import Model, adapted
from certune._models.penalised.regulariser import LinearModel, Regulariser
from certune._search.minorant import Minorant
from certune._store.settings import Keywords


class Preset(Model):
    """Its options are attributes, named as the arguments of `__init__` are."""

    _preset_name: ClassVar[str]
    _preset_title: ClassVar[str]
    _preset_loss: ClassVar[Loss]

    @property
    @abstractmethod
    def _regulariser(self) -> Regulariser: ...

    @property
    def name(self) -> str:
        return self._preset_name

    def hyperparameters(self, layout: Layout) -> list[str]:
        return list(self._regulariser.names(layout))

    def prepare(self, batch: Batch) -> Any:
        return self._regulariser.prepare(batch)

    def fit(self, state: Any, alpha: Floats) -> Floats:
        return self._regulariser.fit(state, alpha)

    def predict(self, coefficients: Floats, rows: Rows) -> Floats:
        return self._preset_loss.predict(coefficients, rows)

    def loss(self, predictions: Floats, rows: Rows) -> Floats:
        return self._preset_loss(predictions, rows)

    def evaluate(self, state: Any, alpha: Floats, memory: dict[str, Any]) -> tuple[Floats, Any]:
        return self._regulariser.evaluate(state, alpha, memory)

    def default_bounds(self, batch: Batch) -> tuple[float, float] | None:
        return self._regulariser.bounds(batch)

    def structure(self, layout: Layout, train_rows: int, validation_rows: int) -> theory.Structure | None:
        complexity = self._regulariser.complexity(layout, train_rows, validation_rows)
        return complexity.structure if complexity else None

    def minorant(self, batch: Batch) -> Minorant | None:
        return self._regulariser.minorant(batch)

    def _linear_model(self) -> LinearModel:
        if "_regulariser" not in vars(type(self)):
            return adapted(self, self._regulariser)
        return LinearModel(
            name=self._preset_name,
            title=self._preset_title,
            loss=self._preset_loss,
            regulariser=self._regulariser,
            intercept=self.intercept,
            scale=self.scale,
            shrink_to=self.shrink_to,
            fixed=self.fixed,
            arguments=self._arguments(),
            identity=[type(self).__name__, self._arguments()],
        )

    def _arguments(self) -> Keywords:
        return {name: getattr(self, name) for name in signature(type(self)).parameters}

    @classmethod
    def _rebuilt(cls, arguments: Keywords) -> Self:
        """A later release may have added keys."""
        return cls(**{name: value for name, value in arguments.items() if name in signature(cls).parameters})


def checked_fixed(fixed: Mapping[str, float] | None) -> dict[str, float]:
    fixed = by_name(fixed)
    if fixed is not None and not isinstance(fixed, Mapping):
        raise InputError(f"fixed must map hyperparameters' names to values, not be {fixed!r}.")
    return {
        str(name): _options.positive_number(f"The fixed value of {name!r}", value)
        for name, value in (fixed or {}).items()
    }
