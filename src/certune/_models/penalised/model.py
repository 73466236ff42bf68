"""The public way to add a linear model, and its adapter."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np

from certune import theory
from certune._arrays import Floats, Ints
from certune._data.batch import Batch, Layout, Rows
from certune._data.instances import require_instances
from certune._data.schema import Columns, Schema
from certune._design.design import Preprocessing
from certune._errors import InputError
from certune._models.learner import Complexity, Tunable
from certune._models.penalised.criterion import PenalisedCriterion
from certune._models.penalised.learned import LinearSolution
from certune._models.penalised.learner import PenalisedLearner
from certune._models.penalised.losses import Loss
from certune._models.penalised.regulariser import LinearModel, Regulariser
from certune._search.criterion import Warm
from certune._search.minorant import Minorant
from certune._store.record import Record


class Model(Tunable):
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

    def _resolved_on(self, schema: Schema) -> Self:
        """This model with the patterns among its options replaced by the names of columns."""
        return self

    def _used_columns(self, schema: Schema) -> list[str]:
        return list(schema.features if self.features is None else schema.match(self.features))

    def _learner(self, data: Any) -> PenalisedLearner:
        schema = require_instances(data)._source.schema()
        model = self._resolved_on(schema)
        if not (columns := schema.in_order(model._used_columns(schema))):
            raise InputError("There are no features: every column has a role, or the model names none.")
        return PenalisedLearner(model._linear_model(), columns, data._source)

    def _saved_solution(self, record: Record) -> LinearSolution:
        preprocessing = Preprocessing.from_dict(record.preprocessing)
        is_resolved = record.settings.model is not None
        model = self if is_resolved else self._resolved_on(Schema(list(preprocessing.sources)))
        return LinearSolution.of(PenalisedCriterion(model._linear_model(), preprocessing), record)

    def _linear_model(self) -> LinearModel:
        return adapted(self)


def adapted(model: Model, parent: Regulariser | None = None) -> LinearModel:
    """A user's model. If it is a subclass of a built-in one, `parent` is that one's regulariser."""
    plain = {key: repr(value) for key, value in vars(model).items() if " at 0x" not in repr(value)}
    return LinearModel(
        name=model.name,
        title=model.name,
        loss=_OwnLoss(model),
        regulariser=_OwnRegulariser(model, parent),
        intercept=model.intercept,
        scale=model.scale,
        shrink_to=model.shrink_to,
        fixed=dict(model.fixed),
        arguments=None,
        identity=[type(model).__qualname__, plain],
    )


class _OwnLoss(Loss):
    def __init__(self, model: Model) -> None:
        self._model, self.takes_classes = model, model.classifier

    def predict(self, coefficients: Floats, rows: Rows) -> Floats:
        return self._model.predict(coefficients, rows)

    def __call__(self, predictions: Floats, rows: Rows) -> Floats:
        return np.asarray(self._model.loss(predictions, rows), dtype=np.float64)


@dataclass(frozen=True)
class _State:
    own: Any
    validation: Rows | None


class _OwnRegulariser(Regulariser):
    """It always gets plain dense rows. Nothing is used that was derived before the mathematics last changed."""

    def __init__(self, model: Model, parent: Regulariser | None) -> None:
        classes = type(model).__mro__

        def depth(name: str) -> int:
            return next((place for place, each in enumerate(classes) if name in vars(each)), len(classes))

        changed = min(map(depth, ("prepare", "fit", "predict", "loss", "evaluate")))
        self._model, self._parent = model, parent
        self._valid = {name for name in ("evaluate", "structure", "minorant") if depth(name) <= changed}
        self._same = parent if depth("_linear_model") <= changed else None
        self.is_direct = bool(self._same and self._same.is_direct)

    def names(self, layout: Layout) -> Sequence[str]:
        return self._model.hyperparameters(layout)

    def prepare(self, batch: Batch) -> _State:
        return _State(self._model.prepare(batch), None if "evaluate" in self._valid else batch.validation)

    def fit(self, state: _State, alpha: Floats) -> Floats:
        return self._model.fit(state.own, alpha)

    def evaluate(self, state: _State, alpha: Floats, warm: Warm) -> tuple[Floats, Floats | None]:
        if state.validation is None:
            return self._model.evaluate(state.own, alpha, warm)
        return state.validation.mean(_OwnLoss(self._model).of(self.fit(state, alpha), state.validation)), None

    def bounds(self, batch: Batch) -> tuple[float, float] | None:
        return self._model.default_bounds(batch)

    def complexity(self, layout: Layout, train_rows: int, validation_rows: int) -> Complexity | None:
        if "structure" not in self._valid:
            return None
        structure = self._model.structure(layout, train_rows, validation_rows)
        inherited = self._parent.complexity(layout, train_rows, validation_rows) if self._parent else None
        if structure is None or (inherited and inherited.structure == structure):
            return inherited if structure else None
        scope = "This is about the optimistic loss. " * isinstance(structure, theory.GroupLasso)
        return Complexity(structure, isinstance(structure, theory.Ridge | theory.GroupLasso), scope)

    def minorant(self, batch: Batch) -> Minorant | None:
        minorant = self._model.minorant(batch) if "minorant" in self._valid else None
        if not isinstance(minorant, Minorant | None):
            raise InputError(f"{self._model.name}.minorant must return a Minorant or None, not {minorant!r}.")
        return minorant

    def optimistic(self, batch: Batch, alpha: Floats) -> Floats | None:
        return None if self._same is None else self._same.optimistic(batch, alpha)

    def leave_one_out(self, batch: Batch, state: _State, alphas: Floats) -> Floats:
        assert self._same is not None
        return self._same.leave_one_out(batch, state.own, alphas)

    def free_coefficients(self, layout: Layout) -> int:
        return self._parent.free_coefficients(layout) if self._parent else 0

    def switches(self, layout: Layout) -> Mapping[str, Ints]:
        return self._parent.switches(layout) if self._parent else {}

    def edge_meaning(self, upper: bool) -> str | None:
        return self._parent.edge_meaning(upper) if self._parent else None
