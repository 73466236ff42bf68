"""What `tune` asks of a model. A learner sees the tuning draws alone, and returns a frozen solution."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np

from certune import _progress, theory
from certune._arrays import Floats
from certune._data.instance_set import InstanceSet
from certune._data.reading import Reader
from certune._search.criterion import Criterion
from certune._search.journal import Journal
from certune._search.search import Search
from certune._search.space import Space
from certune._store.record import Description, Diagnostics, Move, Plain, Record
from certune._store.settings import DataSettings, Keywords, Settings
from certune._threads import in_parallel

_CLIP_PERCENTILE = 99


@dataclass
class Tuning:
    """One run, as its learners see it. The instances are in a random order, so any first part is a sample."""

    instances: InstanceSet
    pilot_size: int
    settings: Settings
    threads: int
    journal: Journal
    clip: float | None = None
    """H, once it is fixed."""
    held_out: int = 0
    """How many instances will be scored, which a budget must allow for."""
    best_so_far: Callable[[], dict[str, Any] | None] = lambda: None
    """The values to show if the run is interrupted."""

    @property
    def pilot(self) -> InstanceSet:
        return self.instances.take(slice(self.pilot_size))

    def fix_clip(self, pilot_losses: Callable[[], Floats]) -> float:
        """H. Unless it was given, the first learner's losses on the pilot fix it for all."""
        if self.clip is None:
            losses = pilot_losses()
            self.clip = float(np.percentile(losses, _CLIP_PERCENTILE) or losses.max() or 1.0)
        return self.clip

    def search(self, space: Space, title: str) -> Search:
        """A local search that shows its progress, and that a checkpoint can resume."""
        _progress.stage(title)
        turn = count(1)
        search = Search(
            space.box,
            self.settings.seed,
            self.journal,
            lambda best: _progress.passing(f"{title}: evaluation {next(turn)}, loss {best.loss:.6g}"),
        )
        self.best_so_far = lambda: search.latest and space.plain(search.latest.alpha)
        return search


class FoldScores(NamedTuple):
    """One method's, on a batch."""

    losses: Floats  # an instance's folds side by side
    by_class: Floats | None = None
    """For two classes, (instances, 2, 2): the share of the validation weight in each class, right and wrong."""


class Complexity(NamedTuple):
    """What the uniform bound needs. All but the hyperparameters that it counts must come from the pilot alone."""

    structure: theory.Structure
    any_size: bool = True
    """Whether it holds for instances of more rows than were asked for."""
    scope: str = ""
    """A sentence on which loss it is about."""


class Saved(NamedTuple):
    """A solution's own parts of the record."""

    arguments: Keywords | None
    preprocessing: Plain = {}
    baselines: Plain = {}
    learned: Plain = {}
    format: int = 2


class Solution(ABC):
    """Tuned values with all else that was learned, and their baselines. It is frozen, and pickles."""

    criterion: Criterion
    alpha: Floats

    @abstractmethod
    def describe(self, tuning_instances: int) -> Description: ...

    @abstractmethod
    def saved(self) -> Saved: ...

    @abstractmethod
    def reader(self, data: Any, before: DataSettings) -> Reader:
        """Of fresh instances, which must be described as the tuning data was `before`."""

    @abstractmethod
    def score(self, batch: Any, methods: Sequence[str]) -> dict[str, FoldScores]:
        """The losses of "tuned" and of baselines, by name, on one of the problem's batches."""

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

        return in_parallel(of_batch, self.criterion.batches(instances), threads)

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

    def warnings(self, sample: InstanceSet, whose: str) -> list[str]:
        """Where new instances, the "held-out" or "training" ones, are unlike the pilot."""
        return []

    def edge_meaning(self, upper: bool) -> str:
        return f"a {'larger' if upper else 'smaller'} value may do better"


@dataclass(frozen=True)
class Tuned:
    """What a learner found."""

    solution: Solution
    space: Space
    """With the ranges that were searched."""
    fold_losses: Floats
    """Of the solution on all tuning instances, unclipped and in their order."""
    moves: list[Move]
    warnings: list[str] = field(default_factory=list)
    diagnose: Callable[[InstanceSet], Diagnostics] = lambda _: Diagnostics({}, 0)
    """Given a sample of held-out instances, once the solution is chosen."""


class Learner(ABC):
    """A model joined to a user's instances."""

    name: str
    reader: Reader
    identity: Any
    """Plain data that differs between models whose checkpoints must not be mixed."""
    accepts: Collection[str] = ()
    """Which of bounds, loss, prove, size_limits, evaluations, seconds and baselines it uses. The rest are refused."""

    def needs_pilot(self, settings: Settings) -> bool:
        """Without one, the uniform bound counts every tuning draw."""
        return True

    def samples(self, tuning: Tuning) -> list[InstanceSet]:
        """The parts of the tuning instances that it will gather."""
        return [tuning.pilot]

    @abstractmethod
    def tune(self, tuning: Tuning) -> Tuned:
        """It must fix `tuning.clip`, if that is still open."""


class Tunable(ABC):
    """What `tune` takes. These classes are public, so their methods here are not."""

    @abstractmethod
    def _learner(self, data: Any) -> Learner: ...

    @abstractmethod
    def _saved_solution(self, record: Record) -> Solution:
        """From a saved result. Parts that do not fit together raise a ValueError, TypeError or LookupError."""

    @classmethod
    def _rebuilt(cls, arguments: Keywords) -> Self:
        return cls(**arguments)
