"""A penalised model as certune drives it: its options, its family and its solver."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from inspect import signature
from typing import Any, Self

import numpy as np

from certune import _options
from certune._arrays import Floats, Ints
from certune._data.batch import Batch, Layout
from certune._data.dataset import Dataset
from certune._data.labelled import by_name
from certune._data.schema import Columns, Schema, as_list
from certune._design.design import Design
from certune._design.family import Family
from certune._errors import InputError
from certune._models.learned import Complexity
from certune._notices import Notice
from certune._search.criterion import Warm
from certune._search.minorant import Surveyor
from certune._store.settings import Keywords


class Penalised(ABC):
    """A training problem for each positive vector alpha. Only the abstract methods are needed.

    It pickles, and does not change once it is resolved. A problem that could not be solved is reported by NaN.
    """

    name: str
    title: str
    family: Family
    fixed: Mapping[str, float]
    intercept: bool
    scale: bool
    features: Columns | None = None
    shrink_to = "zero"
    same_scale: Sequence[Any] = ()

    parameter = "group"
    """What one entry of alpha belongs to."""
    is_direct = False
    """Whether it solves in closed form. It then has `leave_one_out`, and a long step in alpha is no dearer."""
    any_size = False
    """Whether its complexity is known not to depend on the number of rows."""
    takes_many_targets = False
    """Whether it takes many targets on one design as they are: see _design/multi_target.py."""
    prefers_row_spans = False
    """Whether wide problems should come in the span of their rows: see _design/narrowing.py."""

    def resolved_on(self, schema: Schema) -> Self:
        """A copy in which the patterns among its options are replaced by the names of columns."""
        bound = copy.copy(self)
        bound.features = schema.in_order(
            schema.features if self.features is None else schema.match(self.features)
        )
        return bound

    def columns(self) -> list[str]:
        """Those that it uses, once it is resolved."""
        return list(map(str, as_list(self.features)))

    def arguments(self) -> Keywords | None:
        """Those from which `of` makes it again. They are its attributes of the same names."""
        return {name: getattr(self, name) for name in signature(type(self)).parameters}

    @classmethod
    def of(cls, arguments: Keywords) -> Self:
        return cls(**arguments)

    @property
    def identity(self) -> Any:
        """What a checkpoint compares."""
        return [self.name, self.arguments()]

    @abstractmethod
    def hyperparameters(self, layout: Layout) -> Sequence[str]: ...

    @abstractmethod
    def prepare(self, batch: Batch) -> Any:
        """Do the work that does not depend on alpha, and return its state."""

    @abstractmethod
    def fit(self, state: Any, alpha: Floats) -> Floats:
        """Each problem's d coefficients and then its intercept: (P, d + 1)."""

    @abstractmethod
    def evaluate(self, state: Any, alpha: Floats, warm: Warm) -> tuple[Floats, Floats | None]:
        """Each problem's mean validation loss (P,) and, if known, its gradient in alpha (P, p)."""

    def fit_each(self, state: Any, alphas: Floats, choice: Ints) -> Floats:
        """As `fit`, with each problem at its own `choice` among the rows of `alphas`."""
        owners = [np.flatnonzero(choice == place) for place in np.unique(choice)]
        parts = [np.asarray(self.fit(state, alphas[choice[own[0]]].copy()))[own] for own in owners]
        return np.concatenate(parts, dtype=np.float64)[np.argsort(np.concatenate(owners))]

    def for_search(self, state: Any) -> Any:
        """The state without what only `fit` needs."""
        return state

    def default_bounds(self, batch: Batch) -> tuple[float, float] | None:
        """A range of alpha that suits this batch's scale."""
        return None

    def complexity(self, layout: Layout, train_rows: int, validation_rows: int) -> Complexity | None:
        return None

    def minorant(self, batch: Batch) -> Surveyor | None:
        return None

    def optimistic(self, batch: Batch, alpha: Floats) -> Floats | None:
        """Each problem's least validation loss over all of its training minimisers."""
        return None

    def leave_one_out(self, batch: Batch, state: Any, alphas: Floats) -> Floats:
        """Each problem's leave-one-out error on its training rows, under each row of `alphas`."""
        raise NotImplementedError

    def curvature(self, layout: Layout, alpha: Floats) -> Floats | None:
        """P, if the penalty is θᵀPθ."""
        return None

    def free_coefficients(self, layout: Layout) -> int:
        """How many no penalty holds, without the intercept."""
        return 0

    def notices(self, pilot: Dataset, design: Design) -> list[Notice]:
        """Where it does not do to these columns what a user would expect."""
        return []

    def kinds(self, layout: Layout) -> Ints | None:
        """A number for each column, equal where the penalties treat them alike: see _design/narrowing.py."""
        return None

    def switches(self, layout: Layout) -> Mapping[str, Ints]:
        """The groups of columns that it can set to exactly zero."""
        return {}

    def edge_meaning(self, upper: bool) -> str | None:
        """What it says of the data if a value ends on this edge of its range."""
        return None


def checked_fixed(fixed: Mapping[str, float] | None) -> dict[str, float]:
    fixed = by_name(fixed)
    if fixed is not None and not isinstance(fixed, Mapping):
        raise InputError(f"fixed must map hyperparameters' names to values, not be {fixed!r}.")
    return {
        str(name): _options.positive_number(f"The fixed value of {name!r}", value)
        for name, value in (fixed or {}).items()
    }
