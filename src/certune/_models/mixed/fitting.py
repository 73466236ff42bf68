"""The posterior of each instance of a batch, under the learned prior."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from certune._arrays import Floats, Ints
from certune._data import hashing
from certune._data.dataset import Dataset
from certune._design.old_families import FAMILIES
from certune._errors import ConvergenceError, listed
from certune._models.mixed.encoding import Encoding, by_feature
from certune._models.mixed.population import Learned
from certune._solvers import lanes
from certune._solvers.mixed.folds import given_folds
from certune._solvers.mixed.modes import Modes, Training
from certune._solvers.mixed.stack import stacks

NOISE_ROWS = 5  # the shared noise counts as this many of an instance's own rows


class Posterior(NamedTuple):
    """A row for each instance, in the encoding's units. The D dense coefficients are about N(mode, noise · K⁻¹)."""

    mode: Floats  # (N, D)
    precision: Floats  # (N, D (D + 1) / 2): the lower triangle of K = XᵀWX + Λ, row after row
    noise: Floats  # (N,)
    traits: Floats  # (N, Q): z, so that the instance's centre is Bz
    weight: Floats  # (N,): of all its rows
    rows: Floats  # (N,): their number, each counted by its recency
    wide: Any  # (N, E) as CSR: how far the instance's wide coefficients are from the common ones

    def take(self, instances: Ints) -> "Posterior":
        return Posterior(*(each[instances] for each in self))


def batches(encoding: Encoding, data: Dataset) -> Iterator[Dataset]:
    return data.chunks(len(by_feature([*encoding.dense, *encoding.traits])) + len(encoding.wide))


def require_solved(values: Floats, ids: pl.DataFrame) -> None:
    """`values` has numbers for each instance, with NaN where a fit failed."""
    if len(failed := np.flatnonzero(~np.isfinite(values.reshape(len(ids), -1)).all(axis=1))):
        raise ConvergenceError(
            "The hierarchical solver did not reach its optimality tolerance on the instances "
            f"{listed(hashing.names(ids[failed]))}. Look for extreme values in their rows."
        )


def joined(parts: list[Posterior], order: Ints) -> Posterior:
    """It empties `parts` field by field, so that no more than one field is held twice."""
    columns, fields = [list(each) for each in zip(*parts, strict=True)], []
    parts.clear()
    place = np.argsort(order)
    for pieces in columns[:-1]:
        whole, end = np.empty((len(order), *pieces[0].shape[1:])), len(order)
        while pieces:
            piece = pieces.pop()
            whole[place[end - len(piece) : end]], end = piece, end - len(piece)
        fields.append(whole)
    return Posterior._make([*fields, sparse.vstack(columns[-1], format="csr")[order]])


def fitted(encoding: Encoding, learned: Learned, batch: Dataset, training_only: bool = False) -> Posterior:
    panel, prior = learned.completed(encoding.panel(batch)), learned.prior
    family, damping = FAMILIES[encoding.family], np.array(encoding.damping)
    used: Any = given_folds(batch).trains.any(axis=0) if training_only else np.ones(len(panel.target))
    parts, all_stacks = [], stacks(panel, encoding.varies)
    for stack in all_stacks:
        training, count = Training(stack, stack.laid_out(used[None]), damping), len(stack.instances)
        modes = Modes(training, family, prior)
        require_solved(np.where(modes.solved, 0, np.nan).ravel()[:count], batch.ids[stack.instances])
        (dense, paired), noise = stack.parts(modes.own), np.ones(modes.solved.shape)
        rows = stack.over_rows(np.sign(training.weight) * modes.recency)
        if family.has_noise:
            noise = (modes.squares() + NOISE_ROWS * learned.noise) / (rows + NOISE_ROWS)
        precision = modes.curvature.grams + prior.precision[np.tri(stack.width, dtype=bool)][:, None]
        mode, weight = dense + prior.centre @ training.traits, stack.over_rows(training.weight)
        own = [
            lanes.separated(each[0], count)
            for each in (mode, precision, noise, training.traits, weight, rows)
        ]
        places, shape = (stack.pair_owner, stack.pair_feature), (count, len(prior.common))
        parts.append(Posterior._make([*own, sparse.csr_array((paired[0], places), shape)]))
    return joined(parts, np.argsort(np.concatenate([each.instances for each in all_stacks])))
