"""The losses of a prior on instances that are split as the user asked."""

from dataclasses import replace

import numpy as np

from certune._arrays import Floats
from certune._data.dataset import Dataset
from certune._design.family import FoldScores
from certune._models.mixed.structure import Structure
from certune._solvers.mixed.folds import given_folds
from certune._solvers.mixed.modes import Modes, Prior, Training
from certune._solvers.mixed.stack import Panel, stacks

_VAGUE = 25.0  # the variance of a lone instance's intercept


class Scoring:
    def __init__(self, structure: Structure, data: Dataset, panel: Panel) -> None:
        self.structure, self.panel, (self._trains, validates) = structure, panel, given_folds(data)
        self._validation = data.target_rows(data.problems()[1])
        # The same rows in the panel's numbering.
        fold, row = np.nonzero(validates)
        order = np.lexsort((fold, panel.owner[row]))
        self._fold, self._row = fold[order], row[order]
        self._training: list[Training] = []

    def of_prior(self, prior: Prior, lift: float = 0.0) -> FoldScores:
        """NaN where a fit is not solved."""
        structure, scores = self.structure, np.empty(self._trains.shape)
        self._training = self._training or [
            Training(each, each.laid_out(self._trains), structure.damping)
            for each in stacks(self.panel, structure.varies)
        ]
        for rows in self._training:
            stack, modes = rows.stack, Modes(rows, structure.family, prior)
            scores[:, stack.rows] = stack.gathered(
                np.where(stack.to_rows(modes.solved), modes.scores, np.nan)
            )
        return self._scored(scores[self._fold, self._row] + lift)

    def of_scores(self, scores: Floats) -> FoldScores:
        """Given each row's score, the same in all folds."""
        return self._scored(scores[self._row])

    def _scored(self, scores: Floats) -> FoldScores:
        units = self.structure.units
        return self.structure.family.scored(scores * units.scale + units.shift, self._validation)


def alone(start: Prior, variance: float) -> Prior:
    """Ridge towards slopes of 0, with a nearly free intercept."""
    centre, variances = np.zeros_like(start.centre), np.full(len(start.centre), variance)
    centre[0, 0], variances[0] = start.centre[0, 0], _VAGUE
    common = np.zeros_like(start.common)
    return replace(
        start, centre=centre, covariance=np.diag(variances), common=common, variances=common + variance
    )
