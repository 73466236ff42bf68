"""The goal of bounding the mean loss."""

import math
from contextlib import suppress

import numpy as np

from certune._arrays import Floats
from certune._data.instance_set import InMemory, draw_shares
from certune._errors import ConvergenceError
from certune._proving.branching import Goal
from certune._proving.clock import Clock
from certune._proving.relaxation import Relaxation
from certune._search import local
from certune._search.mean_loss import MeanLoss
from certune._search.space import Box


class LeastLoss(Goal):
    """The gap is closed once the best loss met is at most 1 + `gap` times the bound."""

    trivial = 0.0

    def __init__(self, mean: MeanLoss, data: InMemory, box: Box, gap: float, start: Floats) -> None:
        self._mean, self._gap = mean, gap
        one_mean = np.zeros(len(data), dtype=np.int64)
        self.relaxation = Relaxation(
            mean.criterion, data, box, mean.clip, one_mean, draw_shares(data.draws())
        )
        self._best = start, math.inf

    @property
    def alpha(self) -> Floats:
        """The best point met so far."""
        return self._best[0]

    @property
    def upper(self) -> float:
        return self._best[1]

    @property
    def enough(self) -> float:
        return self.upper / (1 + self._gap)

    def bounds(self, values: Floats) -> Floats:
        least: Floats = values[:, 0].min(axis=1)
        return least

    def estimates(self, losses: Floats) -> Floats:
        return losses[:, 0]

    def evaluate(self, alpha: Floats) -> float:
        return self._keep(alpha, self._mean(alpha).loss)

    def visit(self, alpha: Floats, clock: Clock) -> None:
        def watch(spot: local.Spot) -> None:
            self._keep(spot.alpha, spot.loss)
            clock.check()

        before, surface = self.upper, local.Surface(self._mean, self.relaxation.box, watch)
        with suppress(ConvergenceError):  # a point that cannot be solved is no candidate
            if surface.at(alpha).loss < before:
                local.descend(surface, alpha)

    def _keep(self, alpha: Floats, loss: float) -> float:
        if loss < self.upper:
            self._best = alpha, loss  # in one step, which Ctrl-C cannot split
        return loss
