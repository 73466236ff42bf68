"""What `tune` asks of a model. A learner sees the tuning draws alone, and returns what it learned."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from certune._arrays import Floats
from certune._data.reading import Reader
from certune._data.shards import Shards
from certune._design.family import FoldScores
from certune._models.learned import Learned
from certune._models.tuning import Tuning
from certune._notices import Notice
from certune._search.criterion import Criterion
from certune._search.space import Space
from certune._store.record import Diagnostics, Move, Record
from certune._store.settings import Settings

if TYPE_CHECKING:
    from certune.exact._curve import Curve
    from certune.exact._steps import Table


class Covered(NamedTuple):
    """Every setting's losses, on the tuning draws that a uniform bound may count and on held-out ones."""

    counted: "Curve | Table"
    held_out: "Curve | Table"
    tuned: Any
    """A curve's float, or a table's row."""


class RunScores(FoldScores):
    """Of runs that may have failed."""

    failures: Sequence[str] = ()


class Searched(NamedTuple):
    """Where the hyperparameters are one vector in a box."""

    criterion: Criterion
    space: Space
    alpha: Floats


@dataclass(frozen=True)
class Tuned:
    """What a learner found."""

    learned: Learned
    fold_losses: Floats
    """On all tuning instances, unclipped and in their order."""
    moves: list[Move]
    notices: Sequence[Notice] = ()
    searched: Searched | None = None
    diagnose: Callable[[Shards], Diagnostics] = lambda _: Diagnostics({}, 0)
    """Given a sample of held-out instances, once the model is chosen."""
    importance: dict[str, float] = field(default_factory=dict)
    runs: bytes | None = None
    """A table of the search's evaluations, as Parquet."""
    cover: Callable[[Shards], Covered | str] | None = None
    """For `prove`, in place of a search of the box. It is given the held-out draws, and may say why it cannot."""


class Learner(ABC):
    """A model joined to a user's instances."""

    name: str
    reader: Reader
    identity: Any
    """Plain data that differs between models whose checkpoints must not be mixed."""
    accepts: Collection[str] = ()
    """Which of bounds, loss, prove, size_limits, evaluations, seconds, start, portfolio and baselines it uses."""

    @abstractmethod
    def __init__(self, model: Any, data: Any) -> None: ...

    @staticmethod
    @abstractmethod
    def restored(model: Any, record: Record) -> Learned:
        """From a saved result. Parts that do not fit together raise a ValueError, TypeError or LookupError."""

    def needs_pilot(self, settings: Settings) -> bool:
        """Without one, the uniform bound counts every tuning draw."""
        return True

    @abstractmethod
    def samples(self, tuning: Tuning) -> list[Shards]:
        """The parts of the tuning instances that it will gather."""

    @abstractmethod
    def tune(self, tuning: Tuning) -> Tuned:
        """It must fix `tuning.clip`, if that is still open."""
