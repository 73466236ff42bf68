"""A batch of ridge problems, kept as the moments of their rows."""

import mmap
from dataclasses import dataclass

import numpy as np

from certune._arrays import Floats, Ints
from certune._data.batch import Batch, Rows
from certune._solvers import lanes
from certune._solvers.centring import scaled_table, with_intercepts
from certune._solvers.lane_algebra import triangle
from certune._solvers.ridge import kernels, singular
from certune._solvers.ridge.penalties import Entries

_TALL = 10_000  # rows


@dataclass(frozen=True)
class Moments:
    entries: Entries
    centres: Floats  # (P, d + 1)
    train: Floats  # (blocks, triangle(d + 1), lanes)
    validation: Floats  # the same, as means

    @classmethod
    def of(cls, batch: Batch, entries: Entries, centres: Floats) -> "Moments":
        held = batch.validation
        shares = held.weight / held.total(np.ones(len(held.weight)))[held.problem]
        return cls(
            entries,
            centres,
            _moments(batch.train, batch.train.weight, centres),
            _moments(held, shares, centres),
        )

    @property
    def width(self) -> int:
        return int(self.centres.shape[1]) - 1

    def lean(self) -> "Moments":
        """For a search, which needs no centres. It holds most of a large run's memory, and must give it back."""
        both = np.frombuffer(mmap.mmap(-1, 2 * self.train.nbytes, access=mmap.ACCESS_COPY))
        train, validation = np.stack([self.train, self.validation], out=both.reshape(2, *self.train.shape))
        return Moments(self.entries, np.broadcast_to(np.nan, self.centres.shape), train, validation)

    def fit(self, alpha: Floats) -> Floats:
        """`alpha` is one vector, or one for each problem."""
        theta = lanes.separated(self._solve(alpha, self.validation[:0])[0], len(self.centres))
        return with_intercepts(theta, self.centres)

    def evaluate(self, alpha: Floats) -> tuple[Floats, Floats]:
        results = lanes.separated(self._solve(alpha, self.validation)[1], len(self.centres))
        return results[:, 1], results[:, 2:]

    def leave_one_out(self, train: Rows, intercept: bool, alphas: Floats) -> Floats:
        """Each problem's leave-one-out error under each row of `alphas`: (P, len(alphas))."""
        lower = np.tril_indices(self.width)
        penalties = lanes.interleaved(
            np.array([self.entries.dense(alpha, self.width)[lower] for alpha in alphas])
        )
        share = intercept * train.weight / train.total(np.ones(len(train.weight)))[train.problem]
        width = self.width
        factor, fitted, whitened, errors = lanes.empties(
            (triangle(width),), (width,), (width, 4), (len(train), len(penalties))
        )
        table = scaled_table(train, self.centres, averaged=False)
        kernels.leave_one_out(
            table, share, train.starts, self.train, penalties, factor, fitted, whitened, errors
        )
        return errors.reshape(len(train), -1)[:, : len(alphas)]

    def _solve(self, alpha: Floats, validation: Floats) -> tuple[Floats, Floats]:
        """The coefficients and the kernel's results, both still in lanes."""
        width, count, blocks = self.width, len(self.centres), len(self.train)
        theta, results, factor, work = lanes.empties(
            (blocks, width), (blocks, 2 + alpha.shape[-1]), (triangle(width),), (2, width)
        )
        packed = (
            lanes.interleaved(alpha) if alpha.ndim > 1 else np.repeat(alpha[None, :, None], lanes.WIDTH, 2)
        )
        kernels.solve(self.train, validation, *self.entries, packed, factor, work, theta, results)
        if len(hard := np.flatnonzero(results[:, 0].ravel()[:count] == 0)):
            alphas = np.broadcast_to(alpha, (count, alpha.shape[-1]))[hard]
            for each in np.unique(alphas, axis=0):
                block, lane = np.divmod(own := hard[(alphas == each).all(axis=1)], lanes.WIDTH)
                solved = self._solve_singular(own, each)
                theta[block, :, lane], results[block, 1, lane], results[block, 2:, lane] = solved
        return theta, results

    def _solve_singular(self, problems: Ints, alpha: Floats) -> tuple[Floats, Floats, Floats]:
        theta, adjoint = np.empty((2, len(problems), self.width))
        train, validation = self._square(self.train, problems), self._square(self.validation, problems)
        penalty = self.entries.dense(alpha, self.width)
        if self.entries.is_diagonal:
            singular.solve(train, validation, penalty, theta, adjoint)
        else:  # in a basis where the directions that no penalty sees are exactly unpenalised
            basis, seen = self.entries.eigenbasis(self.width)
            penalty = basis.T @ penalty @ basis * seen * seen[:, None]
            singular.solve(_rotated(train, basis), _rotated(validation, basis), penalty, theta, adjoint)
            theta, adjoint = theta @ basis.T, adjoint @ basis.T
        misfit = np.column_stack([theta, -np.ones(len(problems))])
        losses = np.einsum("pi,pij,pj->p", misfit, validation, misfit)
        sizes = np.einsum("pi,pi->p", np.abs(misfit), np.sqrt(np.einsum("pii->pi", validation)))
        return theta, kernels.with_rounding(losses, sizes, self.width), -self.entries.forms(adjoint, theta)

    def _square(self, packed: Floats, problems: Ints) -> Floats:
        i, j = np.indices((self.width + 1, self.width + 1))
        place = np.maximum(i, j) * (np.maximum(i, j) + 1) // 2 + np.minimum(i, j)
        return np.ascontiguousarray(packed[problems // lanes.WIDTH, :, problems % lanes.WIDTH][:, place])


def _rotated(moments: Floats, basis: Floats) -> Floats:
    """The moments of A·basis. A column that is only the rounding of its terms becomes zero."""
    change = np.eye(len(basis) + 1)
    change[:-1, :-1] = basis
    rotated, terms = change.T @ moments @ change, np.sqrt(np.einsum("pii->pi", moments)) @ np.abs(change)
    real = np.einsum("pii->pi", rotated) > 1e-14 * terms**2
    cleaned: Floats = rotated * real[:, None] * real[..., None]
    return cleaned


def _moments(rows: Rows, weight: Floats, centres: Floats) -> Floats:
    size = centres.shape[1]
    moments = lanes.empty(lanes.blocks(len(rows)), triangle(size))
    tile = lanes.empty(kernels.TILE, size)
    starts, is_tall = rows.starts, len(rows) == 1 and len(weight) >= _TALL
    if is_tall:  # its rows are dealt over the lanes
        starts = np.arange(lanes.WIDTH + 1) * len(weight) // lanes.WIDTH
        centres = np.repeat(centres, lanes.WIDTH, axis=0)
    kernels.fill_moments(rows.features, rows.target, weight, starts, centres, tile, moments)
    if is_tall:
        moments[..., 0], moments[..., 1:] = moments.sum(axis=-1), 0
    return moments
