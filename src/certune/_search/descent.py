"""The local search for a costly loss with gradients, on the same journalled and budgeted evaluations as a race."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from certune import _progress
from certune._arrays import Floats
from certune._search import local
from certune._search.criterion import Criterion
from certune._search.mean_loss import Evaluation, MeanLoss, WarmStarts
from certune._search.search import Search
from certune._search.space import Box
from certune._search.trials import Candidate, Trials
from certune._store.record import Move

_SAMPLE = 12  # instances that are enough to find the basin
_PROBES = 5
_LINEAR_STEPS = 5.0  # across a range without a logarithm


class _BudgetSpentError(Exception):
    pass


@dataclass
class Descent:
    criterion: Criterion
    trials: Trials
    seed: int
    leader: Candidate | None = None
    moves: list[Move] = field(default_factory=list)
    _best: tuple[int, float] = (0, np.inf)  # the leader's instances, negated, and its loss on them

    method = "Implicit gradients"

    def run(self, given: Sequence[Candidate]) -> Candidate | None:
        """None if the gradients vanish everywhere, as they do for a loss that is piecewise constant."""
        box, count = self.criterion.space.box, self.trials.instances
        unit = np.where(box.log, 1.0, (box.upper - box.lower) / _LINEAR_STEPS)
        search = Search(Box(box.lower / unit, box.upper / unit, box.log), self.seed)
        self.leader, self.moves = given[0], search.moves
        whole = _Mean(self.criterion, [], 1, self.trials.clip, descent=self, count=count, unit=unit)
        # Clipped instances have no gradient, so the unclipped loss leads the way.
        sample = replace(whole, count=min(count, _SAMPLE), clip=None)
        low, high = (search.box.coordinates(each) for each in (search.box.lower, search.box.upper))
        first = [self.criterion.space.alpha(each.values) / unit for each in given]
        probes = [search.box.alpha(low + (high - low) * (at + 0.5) / _PROBES) for at in range(_PROBES)]
        with suppress(_BudgetSpentError):
            spots = [search.move(sample, partial(local.Surface.at, alpha=each)) for each in (*first, *probes)]
            if all(np.abs(np.asarray(spot.slope)).max() <= 1e-6 * spot.loss for spot in spots):
                return None
            near = search.move(
                sample, partial(local.adam, alpha=min(spots, key=lambda spot: spot.loss).alpha)
            )
            start = min((*first, near.alpha), key=lambda alpha: whole(alpha).loss)
            search.settle(whole, start, restarts=False)
        return self.leader

    def evaluate(self, alpha: Floats, count: int, clip: float | None) -> Evaluation:
        trials, sample = self.trials, np.arange(count)
        candidate = trials.enter(self.criterion.space.values(alpha))
        if trials.cost([candidate], sample) > max(trials.left, 0):
            raise _BudgetSpentError
        losses, zero = trials.losses([candidate], sample)[0], [0.0] * len(alpha)
        gradients = np.array([candidate.gradients.get(at, zero) for at in range(count)])
        if (rank := (-count, float(np.minimum(losses, trials.clip).mean()))) < self._best:
            self.leader, self._best = candidate, rank
        _progress.passing(f"Descending: {trials.made:,} evaluations, loss {self._best[1]:.6g}")
        if clip is not None:
            losses, gradients = np.minimum(losses, clip), gradients * (losses < clip)[:, None]
        return Evaluation(float(losses.mean()), gradients.mean(axis=0), np.abs(gradients).mean(axis=0), [])


@dataclass(frozen=True, kw_only=True)
class _Mean(MeanLoss):
    """Over the first instances, with each hyperparameter in a unit in which a step of 1 is a large one."""

    descent: Descent
    count: int
    unit: Floats

    tolerance = 1e-4  # each step is costly, and further digits are far below the sampling error

    def __call__(self, alpha: Floats, warm: WarmStarts | None = None) -> Evaluation:
        # Rounding must not make a second candidate of the same point, or take one out of the box.
        box = self.criterion.space.box
        rounded = box.clip(np.array([float(f"{each:.14g}") for each in alpha * self.unit]))
        loss, gradient, sensitivity, _ = self.descent.evaluate(rounded, self.count, self.clip)
        return Evaluation(loss, self.unit * np.asarray(gradient), self.unit * np.asarray(sensitivity), [])

    @property
    def instances(self) -> int:
        return self.count
