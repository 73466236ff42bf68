"""The losses of a prior on instances that are split as the user asked."""

from dataclasses import replace
from typing import Any

import numpy as np

from certune._arrays import Floats
from certune._data.dataset import Dataset
from certune._design.old_families import FAMILIES
from certune._models.learner import FoldScores
from certune._models.mixed.encoding import Encoding
from certune._solvers.mixed.folds import given_folds
from certune._solvers.mixed.modes import Modes, Prior, Training
from certune._solvers.mixed.stack import Panel, stacks

_VAGUE = 25.0  # the variance of a lone instance's intercept


class Scoring:
    def __init__(self, encoding: Encoding, data: Dataset, panel: Panel) -> None:
        self.encoding, self.family, self.panel = encoding, FAMILIES[encoding.family], panel
        self._folds, self._count = given_folds(data), len(data)
        self._fold, self._row = np.nonzero(self._folds.validates)
        self._training: list[Training] = []

    def of_prior(self, prior: Prior) -> FoldScores:
        """NaN where a fit is not solved."""
        damping, scores = np.array(self.encoding.damping), np.empty(self._folds.trains.shape)
        self._training = self._training or [
            Training(each, each.laid_out(self._folds.trains), damping)
            for each in stacks(self.panel, self.encoding.varies)
        ]
        for rows in self._training:
            stack, modes = rows.stack, Modes(rows, self.family, prior)
            scores[:, stack.rows] = stack.gathered(
                np.where(stack.to_rows(modes.solved), modes.scores, np.nan)
            )
        return self._of_validating(scores[self._fold, self._row])

    def of_scores(self, scores: Floats) -> FoldScores:
        """Given each row's score, the same in all folds."""
        return self._of_validating(scores[self._row])

    def _of_validating(self, scores: Floats) -> FoldScores:
        folds, target, weight = (
            len(self._folds.trains),
            self.panel.target[self._row],
            self.panel.weight[self._row],
        )
        problem, size = self.panel.owner[self._row] * folds + self._fold, self._count * folds
        share = weight / np.bincount(problem, weight, size)[problem]
        losses: Any = (
            np.bincount(problem, share * self.family.deviance(scores, target), size) * self.encoding.scale**2
        )
        if self.encoding.classes is None:
            return FoldScores(losses)
        cell = 4 * self.panel.owner[self._row] + 2 * (target > 0) + ((scores > 0) != (target > 0))
        by_class: Any = np.bincount(cell, share / folds, 4 * self._count)
        return FoldScores(losses, by_class.reshape(-1, 2, 2))


def alone(start: Prior, variance: float) -> Prior:
    """Ridge towards slopes of 0, with a nearly free intercept."""
    centre, variances = np.zeros_like(start.centre), np.full(len(start.centre), variance)
    centre[0, 0], variances[0] = start.centre[0, 0], _VAGUE
    common = np.zeros_like(start.common)
    return replace(
        start, centre=centre, covariance=np.diag(variances), common=common, variances=common + variance
    )
