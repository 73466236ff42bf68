"""Ridge's minorant: a second-order expansion with an enclosed remainder. docs/proofs/global-search.md has the proof."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from certune._arrays import Floats, Ints
from certune._data.batch import Batch
from certune._search.minorant import UNIT_ROUNDOFF, Survey, Surveyor, blank_survey, log_middle
from certune._solvers import lanes
from certune._solvers.centring import centres_of
from certune._solvers.ridge import minorant_kernel
from certune._solvers.ridge.minorant_idle import Idle, pin_unpenalised
from certune._solvers.ridge.moments import Moments
from certune._solvers.ridge.penalties import Entries

_MOST_COLUMNS = 500
_KNEE = 0.7  # as a share of the α at which a penalty is as large as its columns' sum of squares
_PULL = 0.7  # of a cut, from the middle in log α towards the centre


class RidgeMinorant(Surveyor):
    weakness = "the penalised normal equations are singular, or too ill-conditioned to bound their rounding"

    def __init__(self, batch: Batch, entries: Entries, intercept: bool, penalty_rows: int) -> None:
        width, self._count = len(batch.layout.columns), len(batch.train)
        if width > _MOST_COLUMNS:
            self.weakness = f"ridge has no minorant for more than {_MOST_COLUMNS} columns"
            self.most_axes = -1
            return
        self._moments = moments = Moments.of(batch, entries, centres_of(batch.train, intercept))

        on = entries.row == entries.column
        self._alone = ~np.isin(np.arange(width), [entries.row[~on], entries.column[~on]])
        squares = lanes.separated(moments.train, self._count)[:, entries.row[on] * (entries.row[on] + 3) // 2]
        owner = entries.owner[on]
        self._even = np.bincount(owner, squares.mean(axis=0)) / np.bincount(owner, entries.value[on])
        self._bend = np.zeros(len(self._even))  # 1/κ; at 0 the coordinates are α itself

        # The longest chain of roundings behind any entry of a factor, a solution or a form.
        rows = int(np.diff(batch.train.starts).max() + np.diff(batch.validation.starts).max())
        self._rounding = UNIT_ROUNDOFF * (2 * rows + penalty_rows + 4 * width + 2 * len(self._even) + 32)
        if pin_unpenalised(batch.train, moments, self._rounding):
            self._rounding *= 4  # the columns have moved as well
        self._idle = Idle.of(batch.train, moments, self._alone, self._rounding)
        self.effort = self._count * (width + 10) ** 3
        self.held_bytes = moments.train.nbytes + moments.validation.nbytes + self._idle.vectors.nbytes

    def meet(self, peers: Sequence[Self]) -> None:
        # Slopes cancel across problems only if all of them are measured in the same coordinates.
        if self is peers[0]:
            knee = _KNEE * np.median([peer._even for peer in peers], axis=0)
            for peer in peers:
                peer._bend = np.divide(1, knee, out=np.zeros_like(knee), where=knee > 1e-140)

    def survey(self, lower: Floats, upper: Floats, axes: Ints) -> Survey:
        if self.most_axes < 0:
            return blank_survey(lower[:, None], lower, self._count, axes)
        # The centre is the box's midpoint in 1/(α + κ), in which the loss is nearly affine.
        low, high = 1 + self._bend * lower, 1 + self._bend * upper
        half = (upper - lower) / (low + high)
        steps = np.stack([half * low, half * high, half * self._bend], axis=1)
        centre = np.minimum(lower + steps[:, 0], upper)
        cuts = centre**_PULL * log_middle(lower, upper) ** (1 - _PULL)
        survey, moments = blank_survey(centre[:, None], cuts, self._count, axes), self._moments
        slot = np.full(lower.shape[1], -1)
        slot[axes] = np.arange(len(axes))
        minorant_kernel.survey(
            moments.train,
            moments.validation,
            self._idle,
            minorant_kernel.Penalties(*moments.entries, slot, self._alone),
            np.stack([lower, upper, centre], axis=1),
            np.ascontiguousarray(steps[:, :, axes]),
            self._rounding,
            minorant_kernel.Work.sized(moments.width, len(axes)),
            survey.values,
            survey.losses,
            survey.blame,
        )
        return survey
