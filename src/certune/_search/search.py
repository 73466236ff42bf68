"""The whole search: from a start, downhill, and off every plateau."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from certune._arrays import Floats
from certune._search import local
from certune._search.journal import Journal
from certune._search.local import Spot, Surface, Watcher
from certune._search.mean_loss import MeanLoss
from certune._search.space import Box
from certune._store.record import Move

SAMPLE = 600  # instances that are enough to find the basin
_MOST_ESCAPES = 8


class Search:
    """A sequence of moves. Each starts cold, so that it depends on its arguments alone and can be replayed."""

    def __init__(
        self, box: Box, seed: int, journal: Journal | None = None, watch: Watcher | None = None
    ) -> None:
        self.box, self._seed, self._journal, self._watch = box, seed, journal or Journal(), watch
        self.moves: list[Move] = []
        self.latest: Spot | None = None
        """The best point of the move under way, or of the last."""

    @property
    def evaluations(self) -> int:
        return sum(len(move.losses) for move in self.moves)

    def best(self, mean: MeanLoss, start: Floats, *, restarts: bool = True) -> Spot:
        """The answer is no worse than `start`, if that lies in the box."""
        # Clipped instances have no gradient, so the unclipped loss leads the way.
        sample, start = mean.clipped(None).sample(SAMPLE), self.box.clip(start)
        many = len(start) > local.MANY
        is_final = sample.instances == mean.instances and mean.clip is None
        near = self.move(sample, partial(local.adam, alpha=start)).alpha if many else start
        best = self.settle(sample, near, restarts=restarts and is_final)
        if is_final:
            return best
        starts = [best.alpha, start]
        better = self.move(mean, lambda surface: min(map(surface.at, starts), key=lambda spot: spot.loss))
        return self.settle(mean, better.alpha, restarts=restarts)

    def settle(self, mean: MeanLoss, start: Floats, *, restarts: bool = True) -> Spot:
        """Descend from `start`, and again after every escape from a plateau or from a shallow minimum."""
        best = self.move(mean, partial(local.descend, alpha=start))
        for escape in range(_MOST_ESCAPES):
            rng = np.random.default_rng([self._seed, escape])
            settled, best = best, self.move(mean, partial(local.leave_plateaus, alpha=best.alpha, rng=rng))
            if best.loss < settled.loss * (1 - 10 * mean.tolerance):
                best = self.move(mean, partial(local.descend, alpha=best.alpha))
                continue
            # Many instances smooth the kinks away.
            if not (restarts and mean.instances <= 2 * SAMPLE and local.is_rough(best, self.box)):
                break
            settled, found = best, self.move(mean, partial(local.restart, alpha=best.alpha))
            self.latest = best = min(best, found, key=lambda spot: spot.loss)
            if best.loss >= settled.loss * (1 - 100 * mean.tolerance):
                break
        return best

    def move(self, mean: MeanLoss, move: Callable[[Surface], Spot], box: Box | None = None) -> Spot:
        """Make one move, such as those in local.py, or recall it from the journal."""
        losses: list[float] = []

        def watch(spot: Spot) -> None:
            if not losses or self.latest is None or spot.loss < self.latest.loss:
                self.latest = spot
            losses.append(spot.loss)
            if self._watch:
                self._watch(self.latest)

        def compute() -> dict[str, Any]:
            spot = move(Surface(mean, box or self.box, watch))
            slope = None if spot.slope is None else spot.slope.tolist()
            return {"alpha": spot.alpha.tolist(), "loss": spot.loss, "slope": slope, "losses": losses}

        done = self._journal.step(compute)
        met = [loss + mean.criterion.floor for loss in done["losses"]]
        self.moves.append(Move(mean.instances, mean.clip is not None, met))
        self.latest = Spot(
            np.array(done["alpha"]), done["loss"], None if done["slope"] is None else np.array(done["slope"])
        )
        return self.latest
