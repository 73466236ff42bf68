"""A batch of group-lasso problems, with the unpenalised columns solved for and the rows reduced."""

from dataclasses import dataclass

import numpy as np

from certune._arrays import Floats, Ints
from certune._data.batch import Batch, starts_of
from certune._solvers import lanes
from certune._solvers.centring import scaled_table, with_intercepts
from certune._solvers.group_lasso import newton
from certune._solvers.group_lasso.reduction import reduced


@dataclass(frozen=True)
class Problems:
    penalised: Ints  # the layout's columns, group after group
    free: Ints
    edges: Ints  # of the groups within `penalised`
    centres: Floats
    absorbed: Floats  # (P, penalised + 1, free): each column's and the target's fit on the free columns
    train: Floats  # (blocks, penalised + 1, rows, lanes)
    ranks: Ints  # the rows in use in each block
    validation: Floats
    pull: Floats  # (blocks, p, lanes): 2‖A_iᵀb‖, the α_i above which the group alone would be off
    curvature: Floats  # the same shape: twice the mean square length of the group's columns
    narrow: Floats  # (blocks, 1, lanes): 1 where the rows can support most groups at once

    @classmethod
    def of(cls, batch: Batch, groups: list[Ints], centres: Floats) -> "Problems":
        width = len(batch.layout.columns)
        penalised, edges = np.concatenate(groups), starts_of(np.array([len(group) for group in groups]))
        free = np.setdiff1d(np.arange(width), penalised)
        order = np.concatenate([free, penalised, [width]])
        train = scaled_table(batch.train, centres, averaged=False).take(order, axis=1)
        head, body, ranks = reduced(train, batch.train.starts, len(free), width)
        body = body[:, len(free) :]
        held = scaled_table(batch.validation, centres, averaged=True).take(order, axis=1)
        absorbed = head[:, len(free) :] @ np.linalg.pinv(head[:, : len(free)], rcond=1e-15)
        if len(free):
            fitted = np.einsum("rf,rcf->rc", held[:, : len(free)], absorbed[batch.validation.problem])
            held = held[:, len(free) :] - fitted
        validation = reduced(held, batch.validation.starts, 0, held.shape[1])[1]

        design = body[:, :-1]
        products = np.einsum("pjk,pk->pj", design, body[:, -1])
        pull = 2 * np.sqrt(np.add.reduceat(products**2, edges[:-1], axis=1))
        squares = np.add.reduceat(np.einsum("pjk,pjk->pj", design, design), edges[:-1], axis=1)
        return cls(
            penalised,
            free,
            edges,
            centres,
            absorbed,
            lanes.interleaved(body),
            np.maximum.reduceat(ranks, np.arange(0, len(ranks), lanes.WIDTH)),
            lanes.interleaved(validation),
            lanes.interleaved(pull),
            lanes.interleaved(2 * squares / np.diff(edges)),
            lanes.interleaved((len(groups) <= 2 * ranks[:, None] + 16).astype(np.float64)),
        )

    def fit(self, alpha: Floats) -> Floats:
        theta = self._solve(alpha, self.start(alpha), self.validation[:0])[0]
        return self.completed(lanes.separated(theta, len(self.centres)))

    def completed(self, theta: Floats) -> Floats:
        """From the penalised coefficients, all of them in the layout's order, and the intercept."""
        slopes = np.empty((len(theta), len(self.penalised) + len(self.free)))
        slopes[:, self.penalised] = theta
        slopes[:, self.free] = self.absorbed[:, -1] - np.einsum("pj,pjf->pf", theta, self.absorbed[:, :-1])
        return with_intercepts(slopes, self.centres)

    def evaluate(self, alpha: Floats, norms: Floats) -> tuple[Floats, Floats]:
        """The losses and their gradients. `norms` is the start, and is updated."""
        results = lanes.separated(self._solve(alpha, norms, self.validation)[1], len(self.centres))
        return results[:, 0], results[:, 1:]

    def start(self, alpha: Floats) -> Floats:
        """Each ‖θ_i‖ as it would be with orthogonal columns; zero where most groups must be off."""
        excess = np.maximum(self.pull - alpha[:, None], 0) * self.narrow
        return np.divide(excess, self.curvature, out=np.zeros_like(excess), where=excess > 0)

    def _solve(self, alpha: Floats, norms: Floats, validation: Floats) -> tuple[Floats, Floats]:
        blocks, width = len(self.train), len(self.penalised)
        theta, results = lanes.empty(blocks, width), lanes.empty(blocks, 1 + len(alpha))
        work = newton.Work.sized(width, self.train.shape[2], len(alpha))
        newton.solve(self.train, self.ranks, validation, self.edges, alpha, work, norms, theta, results)
        return theta, results
