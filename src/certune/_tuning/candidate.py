"""One model's tuning: what its pilot fixes, and the search on all tuning draws."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from certune._arrays import Floats
from certune._data.dataset import Dataset
from certune._errors import InputError
from certune._linear.model import Model
from certune._search.journal import Journal
from certune._search.mean_loss import MeanLoss
from certune._search.search import SAMPLE, Search, edges
from certune._search.spread_loss import mean_loss
from certune._search.task import Box, Task
from certune._threads import in_parallel
from certune._tuning import progress
from certune._tuning.partition import Partition
from certune._tuning.scores import Method, Scores, score
from certune._tuning.settings import Settings
from certune._wording import counted

_CLIP_PERCENTILE = 99


@dataclass(frozen=True)
class Candidate:
    task: Task
    box: Box
    alpha: Floats
    shared: float
    scores: Scores  # of the tuning instances
    loss: float
    moves: list[dict[str, Any]]
    warnings: list[str]
    sample: MeanLoss  # of the tuning loss, to show its shape

    def edges(self) -> dict[str, dict[str, str]]:
        sides = edges(self.task, self.box, self.alpha)
        return {
            name: {"side": side, "meaning": self.task.model._edge_meaning(side == "upper")}
            for name, side in sides.items()
        }


class Tuner:
    """It remembers the search under way, for a run that is interrupted."""

    def __init__(self, partition: Partition, settings: Settings, journal: Journal) -> None:
        self._partition, self._settings, self._journal = partition, settings, journal
        self._current: tuple[Task, Search] | None = None
        self.clip = settings.clip

    def best_so_far(self) -> dict[str, float] | None:
        if self._current is None or self._current[1].latest is None:
            return None
        return self._current[0].named(self._current[1].latest.alpha)

    def tune(self, model: Model) -> Candidate:
        """Unless it was given, the first model's pilot fixes H for all."""
        settings, pilot, tuning = self._settings, self._partition.pilot.gather(), self._partition.tuning
        progress.stage(f"Learning scales and ranges from a pilot of {counted(len(pilot), 'instance')}")
        if (only := pilot.only_class()) is not None:
            raise InputError(
                f"Every row of the pilot's {counted(len(pilot), 'instance')} is of the class {only!r}, and a "
                "classifier needs two. Check the target and the positive class (--positive)."
            )
        task = Task.learn(model, pilot, settings.loss)
        box = task.box(
            settings.bounds, lambda: in_parallel(task.default_bounds, [pilot], settings.threads)[0]
        )
        if self.clip is None:
            self.clip = self._pilot_clip(task, pilot, box)
        watch = progress.searching(f"Tuning {model.name} on {counted(len(tuning), 'instance')}")
        mean = mean_loss(task, tuning, settings.threads).clipped(self.clip)
        if len(tuning) > 2 * SAMPLE:
            mean = replace(
                mean, head=MeanLoss.of(task, tuning.take(slice(SAMPLE)).gather(), settings.threads)
            )
        search = Search(box, settings.seed, self._journal, watch)
        self._current = task, search
        shared = search.best_shared(mean).alpha
        alpha = search.best(mean, shared).alpha
        if settings.prove is not None:
            alpha = self._improved(task, box, alpha, mean, search)
        scores = Scores.of_folds(mean.fold_losses(alpha), tuning.split.folds, self.clip)
        loss = scores.summary(tuning, self.clip)["loss"]
        return Candidate(
            task,
            box,
            alpha,
            float(shared[0]),
            scores,
            loss,
            search.moves,
            self._imprecision(task, pilot, alpha, scores),
            mean.sample(SAMPLE),
        )

    def _imprecision(self, task: Task, pilot: Dataset, alpha: Floats, scores: Scores) -> list[str]:
        """A warning if the search's losses are not those that the pilot's rows give."""
        methods: dict[str, Method] = {
            "tuned": lambda chunk, batch, state: task.fit(chunk, batch, alpha, state)
        }
        true = score(task, pilot, methods, np.inf, self._settings.threads)["tuned"].unclipped
        if np.abs(scores.unclipped[: len(pilot)] - true).sum() <= 1e-3 * true.sum():
            return []
        return [
            "The search's losses differ from those of the rows, as when the target is fitted to within rounding, "
            "so alpha may be poor. Subtract from the target the part that is known exactly."
        ]

    def _improved(self, task: Task, box: Box, alpha: Floats, mean: MeanLoss, search: Search) -> Floats:
        """Look for a better basin by branch and bound, within a count of boxes and not a time."""
        from certune._tuning.proof import explore

        tuning, clip, threads = self._partition.tuning.gather(), mean.clip, self._settings.threads
        found = np.array(
            self._journal.step(lambda: explore(task, tuning, box, clip, alpha, threads).tolist())
        )
        if np.array_equal(found, alpha):
            return alpha
        settled = search.settle(mean, found)
        return settled.alpha if settled.loss < mean(alpha).loss else alpha

    def _pilot_clip(self, task: Task, pilot: Dataset, box: Box) -> float:
        mean = MeanLoss.of(task, pilot, self._settings.threads)
        shared = Search(box, self._settings.seed, self._journal).best_shared(mean).alpha
        losses = mean.fold_losses(shared)
        return float(np.percentile(losses, _CLIP_PERCENTILE) or losses.max() or 1.0)
