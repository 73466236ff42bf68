"""The posterior of each instance of a batch, under the learned prior."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from certune import _sparse as sparse
from certune._arrays import Floats
from certune._data import hashing
from certune._data.dataset import Dataset
from certune._errors import ConvergenceError, listed
from certune._models.mixed.population import Population
from certune._models.mixed.structure import Structure
from certune._models.rows import NOISE_ROWS, Arrays, joined
from certune._solvers import lanes
from certune._solvers.mixed.folds import given_folds
from certune._solvers.mixed.modes import Modes, Training
from certune._solvers.mixed.stack import stacks


class Posterior(NamedTuple):
    """A row for each instance, in a panel's units. The D dense coefficients are about N(mode, noise · K⁻¹)."""

    mode: Floats  # (N, D), the intercept first
    precision: Floats  # (N, D (D + 1) / 2): the lower triangle of K = XᵀWX + Λ, row after row
    noise: Floats  # (N,)
    traits: Floats  # (N, Q): z, so that the instance's centre is Bz
    weight: Floats  # (N,): of all its rows
    rows: Floats  # (N,): their number, each counted by its recency
    wide: Any  # (N, E) as CSR: how far the instance's wide coefficients are from the common ones
    wide_weight: Any  # the same: the curvature of its rows' loss in each of those

    def kept(self, scale: float) -> Arrays:
        """With the mode in the target's units."""
        arrays = self._asdict()
        return {"coefficients": np.roll(arrays.pop("mode"), -1, axis=1) * scale, **arrays}

    @classmethod
    def kept_in(cls, fits: Arrays, scale: float) -> "Posterior":
        return cls(
            np.roll(fits["coefficients"], 1, axis=1) / scale, *(fits[name] for name in cls._fields[1:])
        )


def require_solved(values: Floats, ids: pl.DataFrame) -> None:
    """`values` has numbers for each instance, with NaN where a fit failed."""
    if len(failed := np.flatnonzero(~np.isfinite(values.reshape(len(ids), -1)).all(axis=1))):
        raise ConvergenceError(
            "The hierarchical solver did not reach its optimality tolerance on the instances "
            f"{listed(hashing.names(ids[failed]))}. Look for extreme values in their rows."
        )


def fitted(structure: Structure, population: Population, batch: Dataset, training_only: bool) -> Arrays:
    panel, prior, family = population.completed(structure.panel(batch)), population.prior, structure.family
    used: Any = given_folds(batch).trains.any(axis=0) if training_only else np.ones(len(panel.target))
    parts, all_stacks = [], stacks(panel, structure.varies)
    for stack in all_stacks:
        training, count = Training(stack, stack.laid_out(used[None]), structure.damping), len(stack.instances)
        modes = Modes(training, family, prior)
        require_solved(np.where(modes.solved, 0, np.nan).ravel()[:count], batch.ids[stack.instances])
        (dense, paired), noise = stack.parts(modes.own), np.ones(modes.solved.shape)
        rows = stack.over_rows(np.sign(training.weight) * modes.recency)
        if family.has_noise:
            noise = (modes.squares() + NOISE_ROWS * population.noise) / (rows + NOISE_ROWS)
        precision = modes.curvature.grams + prior.precision[np.tri(stack.width, dtype=bool)][:, None]
        mode, weight = dense + prior.centre @ training.traits, stack.over_rows(training.weight)
        own = [
            lanes.separated(each[0], count)
            for each in (mode, precision, noise, training.traits, weight, rows)
        ]
        wide = sparse.csr_array(
            (paired[0], (stack.pair_owner, stack.pair_feature)), (count, len(prior.common))
        )
        bends = modes.curvature.weight.ravel() @ stack.pairs.power(2) if stack.pairs.nnz else paired[0]
        wide_weight = sparse.csr_array((bends, (stack.pair_owner, stack.pair_feature)), wide.shape)
        parts.append(Posterior._make([*own, wide, wide_weight]).kept(structure.units.scale))
    return joined(parts, np.argsort(np.concatenate([each.instances for each in all_stacks])))
