"""All that tuning fixed. It scores instances, and that is all that a certificate sees of a model."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from certune import theory
from certune._data.reading import Reader
from certune._data.shards import Shards
from certune._design.family import FoldScores
from certune._models.tuning import Tuning
from certune._notices import Notice
from certune._store.estimates import Estimates
from certune._store.record import Description, Plain
from certune._store.settings import DataSettings, Keywords
from certune._threads import in_parallel


class Complexity(NamedTuple):
    """What the uniform bound needs. All but the hyperparameters that it counts must come from the pilot alone."""

    structure: theory.Structure
    any_size: bool = True
    """Whether it holds for instances of more rows than were asked for."""
    scope: str = ""
    """A sentence on which loss it is about."""
    families: int = 1
    """How many such families it was chosen among."""


class Saved(NamedTuple):
    """A model's own parts of the record."""

    arguments: Keywords | None
    preprocessing: Plain = {}
    baselines: Plain = {}
    learned: Plain = {}
    estimates: Estimates | None = None


class Learned(ABC):
    """With its baselines. It is frozen, and pickles."""

    @property
    def uses_order(self) -> bool:
        """Whether a fit depends on the order column, and not only the split."""
        return False

    @property
    @abstractmethod
    def name(self) -> str:
        """The model's."""

    @property
    @abstractmethod
    def alpha(self) -> dict[str, Any]:
        """The hyperparameters by name, as JSON can hold them."""

    @property
    def floor(self) -> float:
        """No loss is below this."""
        return 0.0

    @abstractmethod
    def batches(self, instances: Any) -> Iterable[Any]:
        """Instances in memory as consecutive batches, which must not depend on the machine."""

    @abstractmethod
    def describe(self, tuning_instances: int) -> Description: ...

    @abstractmethod
    def saved(self) -> Saved: ...

    @abstractmethod
    def reader(self, data: Any, before: DataSettings) -> Reader:
        """Of fresh instances, which must be described as the tuning data was `before`."""

    @abstractmethod
    def score(self, batch: Any, methods: Sequence[str]) -> dict[str, FoldScores]:
        """The losses of "tuned" and of baselines, by name, on one of the `batches`."""

    def score_given(self, batch: Any, column: str) -> FoldScores:
        """The losses of the user's own predictions. Needed if the learner accepts `baselines`."""
        raise NotImplementedError

    def score_all(
        self, methods: Sequence[str], given: Sequence[str], instances: Any, threads: int
    ) -> list[dict[str, FoldScores]]:
        """Batch by batch. Those of the `methods` that are `given` name columns."""

        def of_batch(batch: Any) -> dict[str, FoldScores]:
            own = self.score(batch, [name for name in methods if name not in given])
            return own | {name: self.score_given(batch, name) for name in methods if name in given}

        return in_parallel(of_batch, self.batches(instances), threads)

    @property
    def pending(self) -> Collection[str]:
        """Baselines that wait for `finished`, so that a run stopped meanwhile keeps its first statements."""
        return ()

    def finished(self, tuning: Tuning) -> Self:
        return self

    @property
    def withheld(self) -> Mapping[str, str]:
        """Baselines that cannot be scored fairly, each with the reason."""
        return {}

    def complexity(self, train_rows: int, validation_rows: int) -> Complexity | None:
        return None

    def notices(self, sample: Shards, whose: str) -> list[Notice]:
        """Where new instances, the "held-out" or "training" ones, are unlike the pilot."""
        return []
