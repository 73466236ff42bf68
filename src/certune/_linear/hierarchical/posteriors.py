"""Each instance's posterior under the learned prior, and its predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse

from certune._arrays import Floats, Ints
from certune._data import hashing
from certune._data.dataset import Dataset, Features
from certune._data.instance_set import InstanceSet
from certune._errors import ConvergenceError, listed
from certune._linear import lanes
from certune._linear.fits import InstanceModels
from certune._linear.hierarchical import pooled, structure
from certune._linear.hierarchical.encoding import Encoding, by_feature
from certune._linear.hierarchical.families import FAMILIES
from certune._linear.hierarchical.folds import given_folds
from certune._linear.hierarchical.learned import Learned
from certune._linear.hierarchical.modes import Modes, Training
from certune._linear.hierarchical.stack import stacks
from certune._memory import check_memory
from certune._threads import in_parallel

_NOISE_ROWS = 5  # the shared noise counts as this many of an instance's own rows
_ROWS_AT_A_TIME = 2**15


class Posterior(NamedTuple):
    """A row for each instance, in the encoding's units. The D dense coefficients are about N(mode, noise · K⁻¹)."""

    mode: Floats  # (N, D)
    precision: Floats  # (N, D (D + 1) / 2): the lower triangle of K = XᵀWX + Λ, row after row
    noise: Floats  # (N,)
    traits: Floats  # (N, q)
    wide: Any  # (N, E) as CSR: how far the instance's wide coefficients are from the common ones


def batches(encoding: Encoding, data: Dataset) -> Iterator[Dataset]:
    return data.chunks(len(by_feature([*encoding.dense, *encoding.traits])) + len(encoding.wide))


def require_solved(values: Floats, ids: pl.DataFrame) -> None:
    """`values` has numbers for each instance, with NaN where a fit failed."""
    if len(failed := np.flatnonzero(~np.isfinite(values.reshape(len(ids), -1)).all(axis=1))):
        raise ConvergenceError(
            "The hierarchical solver did not reach its optimality tolerance on the instances "
            f"{listed(hashing.names(ids[failed]))}. Look for extreme values in their rows."
        )


def _joined(parts: list[Posterior], order: Ints) -> Posterior:
    """It empties `parts` field by field, so that no more than one field is held twice."""
    columns, joined = [list(each) for each in zip(*parts, strict=True)], []
    parts.clear()
    place = np.argsort(order)
    for pieces in columns[:-1]:
        whole, end = np.empty((len(order), *pieces[0].shape[1:])), len(order)
        while pieces:
            piece = pieces.pop()
            whole[place[end - len(piece) : end]], end = piece, end - len(piece)
        joined.append(whole)
    return Posterior._make([*joined, sparse.vstack(columns[-1], format="csr")[order]])


def _of_batch(encoding: Encoding, learned: Learned, training_only: bool, batch: Dataset) -> Posterior:
    panel, prior, family = learned.completed(encoding.panel(batch)), learned.prior, FAMILIES[encoding.family]
    used: Any = (
        given_folds(batch).trains.any(axis=0) if training_only else np.ones(len(panel.target), dtype=bool)
    )
    parts, all_stacks = [], stacks(panel, encoding.varies)
    for stack in all_stacks:
        rows, count = (
            Training(stack, stack.laid_out(used[None]), np.array(encoding.damping)),
            len(stack.instances),
        )
        modes = Modes(rows, family, prior)
        require_solved(np.where(modes.solved, 0, np.nan).ravel()[:count], batch.ids[stack.instances])
        (dense, paired), noise = stack.parts(modes.own), np.ones(modes.solved.shape)
        if family.has_noise:
            noise = (modes.squares() + _NOISE_ROWS * learned.noise) / (
                stack.over_rows(np.sign(rows.weight)) + _NOISE_ROWS
            )
        precision = modes.curvature.grams + prior.precision[np.tri(stack.width, dtype=bool)][:, None]
        in_lanes = (dense + prior.centre @ rows.traits, precision, noise)
        wide = sparse.csr_array(
            (paired[0], (stack.pair_owner, stack.pair_feature)), (count, len(prior.common))
        )
        own = [lanes.separated(each[0], count) for each in in_lanes]
        parts.append(Posterior._make([*own, panel.traits[stack.instances], wide]))
    return _joined(parts, np.argsort(np.concatenate([each.instances for each in all_stacks])))


def _of_shard(
    encoding: Encoding, learned: Learned, training_only: bool, data: Dataset, threads: int
) -> Posterior:
    parts = in_parallel(
        partial(_of_batch, encoding, learned, training_only), batches(encoding, data), threads
    )
    return _joined(parts, np.arange(len(data)))


@dataclass(frozen=True)
class Posteriors(InstanceModels):
    encoding: Encoding
    learned: Learned
    ids: pl.DataFrame
    posterior: Posterior

    predicts_unseen = True

    @classmethod
    def of(
        cls, encoding: Encoding, learned: Learned, data: InstanceSet, threads: int, training_only: bool
    ) -> Self:
        parts, order = data.each(partial(_of_shard, encoding, learned, training_only), threads)
        return cls(encoding, learned, data.ids, _joined(parts, order))

    def coefficients(self) -> tuple[list[str], Floats]:
        encoding, trees, own = self.encoding, self.learned.trees, self.posterior
        blocks = [*encoding.dense, *encoding.wide]
        names, width = [name for each in blocks for name in each.names], own.mode.shape[1] - bool(trees)
        check_memory(
            24 * len(self.ids) * len(names), "the table of coefficients", "Fit fewer instances at a time."
        )
        slopes = np.hstack([own.mode[:, 1:width], own.wide.toarray() + self.learned.prior.common])
        slopes *= encoding.scale / np.array([each.scale for each in by_feature(blocks)])
        shifts = [shift for each in blocks for shift in each.shift or [0.0] * len(each.names)]
        intercepts = own.mode[:, 0] * encoding.scale + encoding.shift - slopes @ shifts
        last = [own.mode[:, width] / trees.scale] if trees else []
        names += [structure.TREES] * len(last)
        return [*names, structure.INTERCEPT], np.column_stack([slopes, *last, intercepts])

    def scores(self, features: Features, rows: Ints, instance: Ints) -> Floats:
        scores = np.empty(len(rows))
        for start in range(0, len(rows), _ROWS_AT_A_TIME):
            part = slice(start, start + _ROWS_AT_A_TIME)
            scores[part] = self._scores(features, rows[part], instance[part])
        return scores * self.encoding.scale + self.encoding.shift

    def _scores(self, features: Features, rows: Ints, instance: Ints) -> Floats:
        learned, own, known = self.learned, self.posterior, instance >= 0
        panel = self.encoding.single_rows(features, rows)
        panel.traits[known] = own.traits[instance[known]]
        panel = learned.completed(panel)
        scores = np.einsum("rd,rd->r", panel.dense, own.mode[instance]) + panel.wide @ learned.prior.common
        if own.wide.nnz:
            cells = panel.wide.tocoo()
            scores += np.bincount(cells.row, cells.data * own.wide[instance[cells.row], cells.col], len(rows))
        return np.where(known, scores + panel.offset, pooled.scores(learned.prior, learned.pooled, panel))

    def means(self, scores: Floats) -> Floats:
        return FAMILIES[self.encoding.family].mean(scores)
