"""What certune needs of a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from certune import theory
from certune._arrays import Floats, Ints
from certune._data.batch import Batch, Layout, Rows
from certune._data.schema import Columns, Schema

if TYPE_CHECKING:
    from certune._search.minorant import Minorant

_DEFINING = ("prepare", "fit", "predict", "loss")
_DERIVED = ("evaluate", "structure", "minorant", "_optimistic", "_leave_one_out", "_for_search")


class Model(ABC):
    """A family of small linear models, one for each setting of positive hyperparameters.

    A subclass gives `hyperparameters` and four operations on batches: `prepare`, `fit`, `predict` and
    `loss`. Everything else is optional. The operations are called from several threads, on different
    batches. A problem that could not be solved is reported by NaN, and certune names its instance.
    """

    classifier: ClassVar[bool] = False
    """Whether targets are two classes, given to the model as ±1."""

    _shares_designs: ClassVar[bool] = False
    _prefers_row_spans: ClassVar[bool] = False

    features: Columns | None = None
    """The columns to use; None for all that have no role."""
    intercept: bool = True
    scale: bool = True
    """Whether features reach the model divided by their pooled standard deviations."""
    shrink_to: str = "zero"
    """With "pooled", targets reach the model less the pooled fit, which is added back afterwards."""
    fixed: Mapping[str, float] = MappingProxyType({})
    """Hyperparameters that are not tuned. The operations still receive them, in their places."""

    def __init_subclass__(cls) -> None:
        """A subclass that changes the mathematics does not inherit what was proved or derived without it."""

        def depth(name: str) -> int:
            return next(place for place, base in enumerate(cls.__mro__) if name in vars(base))

        changed = min(map(depth, (*_DEFINING, "evaluate")))
        for name in _DERIVED:
            if depth(name) > changed and cls.__mro__[depth(name)] is not Model:
                setattr(cls, name, getattr(Model, name))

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

    def minorant(self, batch: Batch) -> "Minorant | None":
        """Optional: lower bounds on this batch's losses over boxes of alpha, for the global search."""
        return None

    def _bind(self, schema: Schema) -> tuple[Self, list[str]]:
        """This model with its columns resolved to plain names, and all the columns that it uses."""
        return self, schema.in_order(
            schema.features if self.features is None else schema.match(self.features)
        )

    def _optimistic(self, batch: Batch, alpha: Floats) -> Floats:
        """Each problem's least validation loss over all of its training minimisers."""
        raise NotImplementedError

    def _column_kinds(self, layout: Layout) -> Ints | None:
        """A number for each column, equal where the penalties treat them alike: see _data/narrowing.py."""
        return None

    def _for_search(self, state: Any) -> Any:
        """The state without what only `fit` needs."""
        return state

    def _leave_one_out(self, batch: Batch, state: Any, alphas: Floats) -> Floats:
        """Each problem's leave-one-out error on its training rows, under each row of `alphas`."""
        raise NotImplementedError

    def _arguments(self) -> dict[str, Any] | None:
        """The arguments that make this model again, as plain data; None for a user's own."""
        return None

    def _edge_meaning(self, upper: bool) -> str:
        return f"a {'larger' if upper else 'smaller'} value may do better"


def offers(model: Model, operation: str) -> bool:
    """Whether the model has this optional operation."""
    return getattr(type(model), operation) is not getattr(Model, operation)


def validation_losses(model: Model, coefficients: Floats, rows: Rows) -> Floats:
    """Each problem's mean loss, straight from its rows."""
    return rows.mean(np.asarray(model.loss(model.predict(coefficients, rows), rows), dtype=np.float64))
