"""A batch of elastic nets. alpha has each group's l1 penalty and then its l2 penalty, group after group."""

from dataclasses import dataclass

import numpy as np

from certune._arrays import Floats, Ints
from certune._data.batch import Batch
from certune._linear import lanes
from certune._linear.elastic_net import active_set, newton
from certune._linear.group_lasso.problems import Problems as Reduced
from certune._linear.lane_algebra import triangle

_MOST_COLUMNS_IN_LANES = 128  # beyond this, factorising all the columns costs more than following the support


@dataclass(frozen=True)
class Problems:
    rows: Reduced
    moments: Floats | None  # (blocks, triangle(penalised + 1), lanes)

    @classmethod
    def of(cls, batch: Batch, groups: list[Ints], centres: Floats) -> "Problems":
        rows = Reduced.of(batch, groups, centres)
        if len(rows.penalised) > _MOST_COLUMNS_IN_LANES:
            return cls(rows, None)
        moments = lanes.empty(len(rows.train), triangle(len(rows.penalised) + 1))
        newton.fill_moments(rows.train, moments)
        return cls(rows, moments)

    def evaluate(self, alpha: Floats, start: Floats | None = None) -> tuple[Floats, Floats, Floats]:
        """Each problem's loss, its gradient in alpha, and its penalised coefficients, which can be a `start`."""
        rows = self.rows
        count, width = len(rows.centres), len(rows.penalised)
        l1, ridge = (np.repeat(alpha[kind::2], np.diff(rows.edges)) for kind in (0, 1))
        theta = np.zeros((count, width)) if start is None else start.copy()
        adjoint, losses, hard = np.zeros((count, width)), np.empty(count), np.arange(count)
        if self.moments is not None:
            theta, adjoint, outcome = self._in_lanes(self.moments, l1 / 2, ridge, theta, start is not None)
            losses, hard = outcome[:, 1], np.flatnonzero(outcome[:, 0])
        if len(hard):
            block, lane = np.divmod(hard, lanes.WIDTH)
            tables = (np.ascontiguousarray(each[block, :, :, lane]) for each in (rows.train, rows.validation))
            own, back, scored = theta[hard], np.zeros((len(hard), width)), np.empty(len(hard))
            active_set.solve(next(tables), next(tables), l1 / 2, ridge, own, back, scored)
            theta[hard], adjoint[hard], losses[hard] = own, back, scored
        # On the support, (G + diag l2) dθ = −sign θ · dl1/2 − θ · dl2.
        gradients = np.empty((count, len(alpha)))
        gradients[:, 0::2] = -np.add.reduceat(adjoint * np.sign(theta), rows.edges[:-1], axis=1)
        gradients[:, 1::2] = -2 * np.add.reduceat(adjoint * theta, rows.edges[:-1], axis=1)
        return losses, gradients, theta

    def _in_lanes(
        self, moments: Floats, threshold: Floats, ridge: Floats, start: Floats, warm: bool
    ) -> list[Floats]:
        width, held, blocks = len(ridge), self.rows.validation, len(moments)
        theta = lanes.interleaved(start)
        adjoint, outcome, factor, signs, spare, residual = lanes.empties(
            (blocks, width), (blocks, 2), (triangle(width),), (width,), (width,), (held.shape[2],)
        )
        work = factor, signs, spare, residual
        newton.solve(moments, held, threshold, ridge, warm, work, theta, adjoint, outcome)
        return [lanes.separated(each, len(start)) for each in (theta, adjoint, outcome)]
