"""The whole search: from the best shared value, downhill, and off every plateau."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from certune import _options
from certune._arrays import Floats
from certune._errors import InputError
from certune._search import local
from certune._search.journal import Journal
from certune._search.local import Spot, Surface, Watcher
from certune._search.mean_loss import MeanLoss
from certune._search.objective import Objective
from certune._search.task import Bounds, Box, Task
from certune._threads import one_blas_thread

SAMPLE = 600  # instances that are enough to find the basin
_MOST_ESCAPES = 8


@dataclass(frozen=True)
class Minimum:
    """The best point that a search found. It is a local minimum: nothing proves that it is the best."""

    alpha: dict[str, float]
    loss: float
    edges: dict[str, str]
    """For each hyperparameter that ended on an edge of the box, which one: "lower" or "upper"."""
    evaluations: int


def minimize(objective: Objective, bounds: Bounds | None = None, *, seed: int = 0) -> Minimum:
    """Search the box for the alpha with the least loss, in log alpha.

    `bounds` is one (low, high) pair, or pairs by name; by default it suits the data's scale. The answer
    depends on `seed`, and not on the number of threads.
    """
    if not isinstance(objective, Objective):
        raise InputError(f"minimize takes a certune.Objective(model, data), not {type(objective).__name__}.")
    task = objective._task
    box = task.box(bounds, lambda: task.default_bounds(objective._data))
    search = Search(box, _options.whole_number("seed", seed, 0))
    with one_blas_thread:
        best = search.best(objective._mean)
    return Minimum(task.named(best.alpha), best.loss, edges(task, box, best.alpha), search.evaluations)


def edges(task: Task, box: Box, alpha: Floats) -> dict[str, str]:
    sides = np.select([alpha >= box.upper, alpha <= box.lower], ["upper", "lower"], "")
    return {name: str(side) for name, side in zip(task.names, sides, strict=True) if side}


class Search:
    """A sequence of moves. Each starts cold, so that it depends on its arguments alone and can be replayed."""

    def __init__(
        self, box: Box, seed: int, journal: Journal | None = None, watch: Watcher | None = None
    ) -> None:
        self._box, self._seed, self._journal, self._watch = box, seed, journal or Journal(), watch
        self.moves: list[dict[str, Any]] = []
        """For each move, the loss that it worked on and the values that it met."""
        self.latest: Spot | None = None
        """The best point of the move under way, or of the last."""

    @property
    def evaluations(self) -> int:
        return sum(len(move["losses"]) for move in self.moves)

    def best_shared(self, mean: MeanLoss, *, precise: bool = True) -> Spot:
        """The best single value for every hyperparameter, from the box's lowest edge to its highest."""

        def along(loss: MeanLoss, low: float, high: float, precise: bool) -> Spot:
            cube = Box(mean.task.shared(low), mean.task.shared(high))
            return self._move(loss, partial(local.best_on_diagonal, precise=precise), cube)

        low, high = self._box.diagonal
        sample = mean.sample(SAMPLE)
        whole = sample.instances == mean.instances
        best = along(sample, low, high, precise and whole)
        if precise and not whole:
            near = max(low, best.alpha[0] / 10), min(high, best.alpha[0] * 10)
            best = along(mean, *near, True)
            if best.alpha[0] in near and best.alpha[0] not in (low, high):  # the sample misled
                best = along(mean, low, high, True)
        return best

    def best(self, mean: MeanLoss, shared: Floats | None = None, *, hops: bool = True) -> Spot:
        """The answer is no worse than `shared`, if that is given and lies in the box."""
        # Clipped instances have no gradient, so the unclipped loss leads the way.
        sample = mean.clipped(None).sample(SAMPLE)
        start = self.best_shared(sample, precise=False).alpha if shared is None else shared
        start = np.clip(start, self._box.lower, self._box.upper)
        many = len(start) > local.MANY
        is_final = sample.instances == mean.instances and mean.clip is None
        crept = self._move(sample, partial(local.creep, alpha=start)).alpha if many else start
        best = self.settle(sample, crept, hops=hops and is_final)
        if is_final:
            return best
        starts = [best.alpha, start]
        better = self._move(mean, lambda surface: min(map(surface.at, starts), key=lambda spot: spot.loss))
        return self.settle(mean, better.alpha, hops=hops)

    def settle(self, mean: MeanLoss, start: Floats, *, hops: bool = True) -> Spot:
        """Descend from `start`, and again after every escape from a plateau or from a dent in rough ground."""
        best = self._move(mean, partial(local.descend, alpha=start))
        for escape in range(_MOST_ESCAPES):
            rng = np.random.default_rng([self._seed, escape])
            settled, best = best, self._move(mean, partial(local.leave_plateaus, alpha=best.alpha, rng=rng))
            if best.loss < settled.loss * (1 - 10 * local.IMPROVEMENT):
                best = self._move(mean, partial(local.descend, alpha=best.alpha))
                continue
            if not (
                hops and mean.instances <= 2 * SAMPLE and local.is_rough(best, self._box)
            ):  # many smooth it
                break
            settled, found = best, self._move(mean, partial(local.hop, alpha=best.alpha))
            self.latest = best = min(best, found, key=lambda spot: spot.loss)
            if best.loss >= settled.loss * (1 - 100 * local.IMPROVEMENT):
                break
        return best

    def _move(self, mean: MeanLoss, move: Callable[[Surface], Spot], box: Box | None = None) -> Spot:
        losses: list[float] = []

        def watch(spot: Spot) -> None:
            if not losses or self.latest is None or spot.loss < self.latest.loss:
                self.latest = spot
            losses.append(spot.loss)
            if self._watch:
                self._watch(self.latest)

        def compute() -> dict[str, Any]:
            spot = move(Surface(mean, box or self._box, watch))
            slope = None if spot.slope is None else spot.slope.tolist()
            return {"alpha": spot.alpha.tolist(), "loss": spot.loss, "slope": slope, "losses": losses}

        done = self._journal.step(compute)
        self.moves.append(
            {"instances": mean.instances, "clipped": mean.clip is not None, "losses": done["losses"]}
        )
        self.latest = Spot(
            np.array(done["alpha"]), done["loss"], None if done["slope"] is None else np.array(done["slope"])
        )
        return self.latest
