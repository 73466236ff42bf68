"""Ridge's minorant: a second-order expansion with an enclosed remainder. docs/proving.md has the proof."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from certune._arrays import Floats, Ints
from certune._data.batch import Batch
from certune._models import lanes
from certune._models.minorant import UNIT_ROUNDOFF, Survey, Surveyor, blank_survey
from certune._models.ridge import minorant_kernel
from certune._models.ridge.moments import Moments

if TYPE_CHECKING:
    from certune._models.ridge.model import Ridge

_MOST_COLUMNS = 500
_KNEE = 0.4  # correlation leaves a column about this share of its sum of squares


class RidgeMinorant(Surveyor):
    weakness = "the penalised normal equations are singular, or too ill-conditioned to bound their rounding"

    def __init__(self, model: "Ridge", batch: Batch) -> None:
        width, self._count = len(batch.layout.columns), len(batch.train)
        if width > _MOST_COLUMNS:
            self.weakness = f"ridge has no minorant for more than {_MOST_COLUMNS} columns"
            self._most_axes = -1
            return
        entries = model._entries(batch.layout)
        self._moments = moments = Moments.of(batch, entries, model._centres(batch.train))
        self._bytes = moments.train.nbytes + moments.validation.nbytes

        on = entries.row == entries.column
        self._alone = ~np.isin(np.arange(width), [entries.row[~on], entries.column[~on]])
        squares = lanes.separated(moments.train, self._count)[:, entries.row[on] * (entries.row[on] + 3) // 2]
        owner = entries.owner[on]
        self._even = np.bincount(owner, squares.mean(axis=0)) / np.bincount(owner, entries.value[on])
        self._knee = _KNEE * self._even

        # The longest chain of roundings behind any entry of a factor, a solution or a form.
        rows = int(np.diff(batch.train.starts).max() + np.diff(batch.validation.starts).max())
        matrices = [each._matrix for each in model.penalties.values() if each._matrix is not None]
        penalty_rows = max(map(len, matrices), default=0)
        self._rounding = UNIT_ROUNDOFF * (2 * rows + penalty_rows + 4 * width + 2 * len(self._even) + 32)

    def _join(self, peers: Sequence[Self]) -> None:
        # Slopes cancel across problems only if all of them are measured in the same coordinates.
        if self is peers[0]:
            knee = _KNEE * np.median([peer._even for peer in peers], axis=0)
            for peer in peers:
                peer._knee = knee

    def _survey(self, lower: Floats, upper: Floats, axes: Ints) -> Survey:
        if self._most_axes < 0:
            return blank_survey(lower[:, None], self._count, axes)
        # The centre is the box's midpoint in 1/(α + knee), in which the loss is nearly affine.
        reach = (upper - lower) / (upper + lower + 2 * self._knee)
        steps = np.stack([reach * (lower + self._knee), reach * (upper + self._knee)], axis=1)
        centre = np.minimum(lower + steps[:, 0], upper)
        survey, moments = blank_survey(centre[:, None], self._count, axes), self._moments
        slot = np.full(lower.shape[1], -1)
        slot[axes] = np.arange(len(axes))
        minorant_kernel.survey(
            moments.train,
            moments.validation,
            minorant_kernel.Penalties(*moments.entries, slot, self._alone),
            np.stack([lower, upper, centre], axis=1),
            np.ascontiguousarray(np.concatenate([steps, reach[:, None]], axis=1)[:, :, axes]),
            self._rounding,
            minorant_kernel.Work.sized(moments.width, len(axes)),
            survey.values,
            survey.losses,
            survey.blame,
        )
        return survey
