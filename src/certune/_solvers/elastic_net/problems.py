"""A batch of elastic nets. alpha has each group's l1 penalty and then its l2 penalty, group after group."""

from dataclasses import dataclass

import numpy as np

from certune._arrays import Floats, Ints
from certune._compile import kernel
from certune._data.batch import Batch
from certune._solvers import lanes
from certune._solvers.elastic_net import active_set, newton
from certune._solvers.group_lasso.problems import Problems as Reduced
from certune._solvers.lane_algebra import triangle

_MOST_COLUMNS_IN_LANES = 128  # beyond this, factorising all the columns costs more than following the support


@dataclass(frozen=True)
class Problems:
    rows: Reduced
    places: Ints  # (2, penalised): of each column's two penalties in alpha
    moments: Floats | None  # (blocks, triangle(penalised + 1), lanes)

    @classmethod
    def of(cls, batch: Batch, groups: list[Ints], centres: Floats) -> "Problems":
        rows = Reduced.of(batch, groups, centres)
        places = 2 * np.repeat(np.arange(len(groups)), np.diff(rows.edges)) + np.arange(2)[:, None]
        if len(rows.penalised) > _MOST_COLUMNS_IN_LANES:
            return cls(rows, places, None)
        moments = lanes.empty(len(rows.train), triangle(len(rows.penalised) + 1))
        newton.fill_moments(rows.train, moments)
        return cls(rows, places, moments)

    def evaluate(self, alpha: Floats, start: Floats | None = None) -> tuple[Floats, Floats, Floats]:
        """Each problem's loss, its gradient in alpha, and its penalised coefficients, which can be a `start`."""
        rows = self.rows
        count, width = len(rows.centres), len(rows.penalised)
        l1, ridge = alpha[self.places]
        if self.moments is None:
            theta = np.zeros((count, width)) if start is None else start.copy()
            adjoint, losses, hard = np.empty((count, width)), np.empty(count), np.arange(count)
        else:
            theta, adjoint, outcome = self._in_lanes(self.moments, l1 / 2, ridge, start)
            losses, hard = outcome[:, 1], outcome[:, 0].nonzero()[0]
        if len(hard):
            block, lane = np.divmod(hard, lanes.WIDTH)
            tables = (np.ascontiguousarray(each[block, :, :, lane]) for each in (rows.train, rows.validation))
            own, back, scored = theta[hard], np.zeros((len(hard), width)), np.empty(len(hard))
            active_set.solve(next(tables), next(tables), l1 / 2, ridge, own, back, scored)
            theta[hard], adjoint[hard], losses[hard] = own, back, scored
        gradients = np.zeros((count, len(alpha)))
        _fill_gradients(theta, adjoint, self.places, gradients)
        return losses, gradients, theta

    def _in_lanes(
        self, moments: Floats, threshold: Floats, ridge: Floats, start: Floats | None
    ) -> list[Floats]:
        width, held, blocks = len(ridge), self.rows.validation, len(moments)
        theta, adjoint, outcome, factor, signs, spare, residual = lanes.empties(
            (blocks, width),
            (blocks, width),
            (blocks, 2),
            (triangle(width),),
            (width,),
            (width,),
            (held.shape[2],),
        )
        theta, work = theta if start is None else lanes.interleaved(start), (factor, signs, spare, residual)
        newton.solve(moments, held, threshold, ridge, start is not None, work, theta, adjoint, outcome)
        return [lanes.separated(each, len(self.rows.centres)) for each in (theta, adjoint, outcome)]


@kernel
def _fill_gradients(theta: Floats, adjoint: Floats, places: Ints, gradients: Floats) -> None:
    """On the support, (G + diag l2) dθ = −sign θ · dl1/2 − θ · dl2."""
    for problem in range(len(theta)):
        for j in range(theta.shape[1]):
            gradients[problem, places[0, j]] -= adjoint[problem, j] * np.sign(theta[problem, j])
            gradients[problem, places[1, j]] -= 2 * adjoint[problem, j] * theta[problem, j]
