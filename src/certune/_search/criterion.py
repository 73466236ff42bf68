"""All that a search knows of what it tunes: a space, and the loss of each fold of each instance."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from certune._arrays import Floats
from certune._data import hashing
from certune._errors import ConvergenceError, listed
from certune._search.minorant import Minorants
from certune._search.space import Space

Warm = dict[str, Any]
"""One batch's warm starts. It begins empty, and lasts through one move of a search."""


class Gradient(NamedTuple):
    """Of a weighted sum of losses, in alpha."""

    total: Floats
    sensitivity: Floats | None = None
    """The same sum of the gradients' sizes, if known. It vanishes only where no instance feels an entry."""


class Losses(NamedTuple):
    values: Floats
    """An instance's folds side by side, with NaN where a solve failed."""
    gradient: Callable[[Floats], Gradient] | None = None
    """From a weight for each of `values`. It is called at most once, before the batch's next evaluation."""


class Criterion(ABC):
    """It is frozen and pickles, and its methods run in several threads at once, on different batches."""

    floor = 0.0
    """No loss is below this."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def space(self) -> Space: ...

    @abstractmethod
    def batches(self, instances: Any) -> Iterable[Any]:
        """Instances in memory as consecutive batches, which must not depend on the machine."""

    @abstractmethod
    def prepare(self, batch: Any) -> Any:
        """Do the work that does not depend on alpha, and return its state."""

    @abstractmethod
    def evaluate(self, state: Any, alpha: Floats, warm: Warm) -> Losses: ...

    @property
    def minorants(self) -> Minorants | None:
        """What the global search needs."""
        return None

    def edge_meaning(self, upper: bool) -> str:
        """What it says of the data if a value ends on this edge of its range."""
        return f"a {'larger' if upper else 'smaller'} value may do better"

    def require_solved(self, values: Floats, ids: pl.DataFrame, alpha: Floats) -> None:
        """`values` has numbers for each of these instances, which are not finite where the solver failed."""
        if np.isfinite(values).all():
            return
        failed = np.flatnonzero(~np.isfinite(values.reshape(len(ids), -1)).all(axis=1))
        numbers = [(name, each) for name, each in self.space.values(alpha).items() if isinstance(each, float)]
        setting = ", ".join(f"{name}={value:.3g}" for name, value in numbers[:8])
        raise ConvergenceError(
            f"The {self.name} solver did not reach its optimality tolerance{setting and f' at {setting}'}, on the "
            f"instances {listed(hashing.names(ids[failed]))}. Narrow the bounds, or scale the columns."
        )
