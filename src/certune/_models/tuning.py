"""One run, as its learners see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from certune import _progress
from certune._arrays import Floats
from certune._data.shards import Shards
from certune._search.journal import Journal
from certune._search.search import Search
from certune._search.space import Space
from certune._store.settings import Settings

_CLIP_PERCENTILE = 99


def percentile(losses: Floats) -> float:
    """The one at which losses are clipped, which is above 0."""
    return float(np.percentile(losses, _CLIP_PERCENTILE) or losses.max() or 1.0)


@dataclass
class Tuning:
    """The instances are in a random order, so any first part is a sample."""

    instances: Shards
    pilot_size: int
    settings: Settings
    threads: int
    journal: Journal
    clip: float | None = None
    """H, once it is fixed."""
    held_out: int = 0
    """How many instances will be scored, which a budget must allow for."""
    starts: Sequence[Any] = ()
    """Values to start from, as the user gave them."""
    best_so_far: Callable[[], dict[str, Any] | None] = lambda: None
    """The values to show if the run is interrupted."""

    @property
    def pilot(self) -> Shards:
        return self.instances.take(slice(self.pilot_size))

    def fix_clip(self, pilot_losses: Callable[[], Floats]) -> float:
        """H. Unless it was given, the first learner's losses on the pilot fix it for all."""
        if self.clip is None:
            self.clip = percentile(pilot_losses())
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
        self.best_so_far = lambda: search.latest and space.values(search.latest.alpha)
        return search
