"""Instances as plain arrays, and the same rearranged for the kernels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from certune import _sparse as sparse
from certune._arrays import Flags, Floats, Ints
from certune._data.batch import places, starts_of
from certune._solvers import lanes
from certune._solvers.lane_algebra import triangle
from certune._solvers.lanes import WIDTH
from certune._solvers.mixed import kernels

_CELLS_IN_A_STACK = 2**19
_FEWEST_ALONE, _MOST_ALONE = 1000, 32  # rows, and instances


@dataclass(frozen=True)
class Panel:
    """Standardised rows, instance after instance."""

    counts: Ints  # (N,)
    dense: Floats  # (R, D), the constant 1 first
    wide: Any  # (R, E) as CSR: the features that are left out of dense matrices
    traits: Floats  # (N, q), the constant 1 first
    target: Floats
    weight: Floats
    offset: Floats
    period: Ints
    """A row's rank among its instance's distinct order values, or 0 without an order."""

    @cached_property
    def owner(self) -> Ints:
        return np.arange(len(self.counts)).repeat(self.counts)

    def shared(self, coefficients: Floats) -> Floats | float:
        """What the wide features add to each row's score."""
        return self.wide @ coefficients if len(coefficients) else 0.0

    def with_feature(self, values: Floats) -> "Panel":
        return replace(self, dense=np.concatenate([self.dense, values[:, None]], axis=1))

    def without_feature(self) -> "Panel":
        return replace(self, dense=self.dense[:, :-1])


class Stack:
    """Some instances of a panel, eight to a block, padded with rows of weight 0.

    A vector over rows is (folds, rows, 8), and one over instances (folds, blocks, 8). An instance's own coefficients
    are its D dense ones and one for each *pair*: a wide feature that occurs in its rows. A vector over them is
    (folds, blocks · D · 8 + pairs).

    The rows of a lone instance are dealt out to all eight lanes, and its sums are gathered in the first.
    """

    def __init__(self, panel: Panel, instances: Ints, varies: Flags) -> None:
        """`varies` tells the wide features in which instances may differ."""
        self.instances, self.blocks, self.width = (
            instances,
            lanes.blocks(len(instances)),
            panel.dense.shape[1],
        )
        counts = panel.counts[instances]
        self._is_lone = len(instances) == 1
        longest = np.maximum.reduceat(counts, np.arange(0, len(counts), WIDTH))
        self._lengths = np.maximum(-(-longest // WIDTH) if self._is_lone else longest, 1)
        self._starts = starts_of(self._lengths)
        self.length = int(self._starts[-1])
        owner, place = np.repeat(np.arange(len(counts)), counts), places(counts)
        self.rows = starts_of(panel.counts)[instances][owner] + place
        self.slots = (
            place if self._is_lone else (self._starts[owner // WIDTH] + place) * WIDTH + owner % WIDTH
        )
        self.x = lanes.empty(self.length, self.width)
        self.x[self.slots // WIDTH, :, self.slots % WIDTH] = panel.dense[self.rows]
        self.target, self.weight = self.laid_out(panel.target), self.laid_out(panel.weight)
        self.offset, self.period = self.laid_out(panel.offset), self.laid_out(panel.period)
        self.traits = lanes.interleaved(panel.traits[instances])

        height, extent = self.length * WIDTH, len(varies)
        self.size, self.wide = self.blocks * self.width * WIDTH, sparse.without_columns(height)
        self.pairs, self.pair_owner, self.pair_feature = self.wide, owner[:0], owner[:0]
        if not extent:
            return
        cells = panel.wide[self.rows].tocoo()
        self.wide = sparse.csr_array((cells.data, (self.slots[cells.row], cells.col)), (height, len(varies)))
        if not varies.any():
            return
        row, column, value = (each[varies[cells.col]] for each in (cells.row, cells.col, cells.data))
        pairs, pair = np.unique(owner[row] * extent + column, return_inverse=True)
        self.pair_owner, self.pair_feature = np.divmod(pairs, extent)
        self.pairs = sparse.csr_array((value, (self.slots[row], pair)), (height, len(pairs)))
        self.size += len(pairs)

    def laid_out(self, values: Floats | Ints | Flags) -> Floats:
        """Values for the panel's rows, (..., R), as (..., rows, 8)."""
        placed = np.zeros((*values.shape[:-1], self.length * WIDTH))
        placed[..., self.slots] = values[..., self.rows]
        return placed.reshape(*values.shape[:-1], self.length, WIDTH)

    def gathered(self, values: Floats) -> Floats:
        """The inverse of `laid_out`, in the order of `rows`."""
        return values.reshape(*values.shape[:-2], -1)[..., self.slots]

    def over_rows(self, values: Floats, combine: np.ufunc = np.add) -> Floats:
        """Each instance's sum of its rows' values."""
        return self._in_first_lane(combine.reduceat(values, self._starts[:-1], axis=-2), combine)

    def _in_first_lane(self, sums: Any, combine: np.ufunc = np.add) -> Floats:
        if self._is_lone:
            sums[..., 0], sums[..., 1:] = combine.reduce(sums, axis=-1), 0
        return np.asarray(sums)

    def _in_all_lanes(self, values: Any) -> Any:
        return values[..., :1].repeat(WIDTH, axis=-1) if self._is_lone else values

    def to_rows(self, values: Any) -> Floats:
        return np.repeat(self._in_all_lanes(values), self._lengths, axis=-2)

    def parts(self, own: Floats) -> tuple[Floats, Floats]:
        """The dense coefficients as (folds, blocks, D, 8), and the pairs'."""
        cut = self.size - len(self.pair_owner)
        return own[:, :cut].reshape(len(own), self.blocks, self.width, WIDTH), own[:, cut:]

    def joined(self, dense: Floats, paired: Floats) -> Floats:
        flat = dense.reshape(len(dense), -1)
        return np.concatenate([flat, paired], axis=1) if paired.size else flat

    def inner(self, left: Floats, right: Floats) -> Floats:
        """Each instance's inner product of two vectors over own coefficients."""
        sums = np.zeros((len(left), self.blocks, WIDTH))
        kernels.inner(left, right, self._owner, sums.reshape(len(left), -1))
        return sums

    def scaled(self, own: Floats, factors: Floats) -> Floats:
        return own * factors.reshape(len(own), -1).take(self._owner, axis=1)

    @cached_property
    def _owner(self) -> Ints:
        """Of each own coefficient."""
        dense = np.arange(self.blocks * WIDTH).reshape(-1, 1, WIDTH).repeat(self.width, axis=1)
        return np.append(dense, self.pair_owner)

    @cached_property
    def squared_pairs(self) -> Any:
        return self.pairs.power(2)

    @cached_property
    def by_feature(self) -> Any:
        return self.wide.T

    @cached_property
    def _by_pair(self) -> Any:
        return self.pairs.T

    def dense_scores(self, coefficients: Floats) -> Floats:
        scores = np.empty((len(coefficients), self.length, WIDTH))
        kernels.scores(self.x, self._starts, np.ascontiguousarray(self._in_all_lanes(coefficients)), scores)
        return scores

    def dense_pulls(self, values: Floats) -> Floats:
        pulls = np.empty((len(values), self.blocks, self.width, WIDTH))
        kernels.pulls(self.x, self._starts, values, pulls)
        return self._in_first_lane(pulls)

    def scores(self, own: Floats) -> Floats:
        """X · own."""
        dense, paired = self.parts(own)
        scores = self.dense_scores(dense)
        if paired.size:
            scores += (self.pairs @ paired.T).T.reshape(scores.shape)
        return scores

    def pulls(self, values: Floats) -> Floats:
        """Xᵀ · values."""
        flat = values.reshape(len(values), -1)
        return self.joined(
            self.dense_pulls(values), (self._by_pair @ flat.T).T if self.pairs.nnz else flat[:, :0]
        )

    def grams(self, weights: Floats) -> Floats:
        """XᵀWX of the dense features."""
        tile, grams = lanes.empties(
            (kernels.TILE, self.width), (len(weights), self.blocks, triangle(self.width))
        )
        kernels.grams(self.x, self._starts, weights, tile, grams)
        return self._in_first_lane(grams)


def stacks(panel: Panel, varies: Flags) -> list[Stack]:
    """Instances of like size go together, so that little is padding. The cuts do not depend on the machine."""
    order, width = np.argsort(-panel.counts, kind="stable"), panel.dense.shape[1]
    sizes = np.pad(panel.counts[order], (0, WIDTH))
    # One that is far larger than those after it would make their block mostly padding.
    towering = np.flatnonzero(
        (sizes[:-WIDTH] >= _FEWEST_ALONE) & (sizes[:-WIDTH] > 4 * sizes[WIDTH // 2 : -WIDTH // 2])
    )
    lone, order = np.split(order, [towering[towering < _MOST_ALONE].max(initial=-1) + 1])
    in_a_row = width + 8 + panel.wide.nnz // max(len(panel.target), 1)
    cells = np.cumsum(WIDTH * (panel.counts[order[::WIDTH]] * in_a_row + triangle(width)))
    cuts = WIDTH * (1 + np.flatnonzero(np.diff(cells // _CELLS_IN_A_STACK)))
    return [Stack(panel, each, varies) for each in (*lone[:, None], *np.split(order, cuts)) if len(each)]
