"""The numbers that all instances have in common, as the tuning draws fix them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from certune._arrays import Floats, Ints
from certune._models.mixed.structure import Structure
from certune._models.mixed.trees import Trees
from certune._solvers.mixed.modes import Prior
from certune._solvers.mixed.stack import Panel
from certune._store.record import Plain
from certune._store.view import restored


@dataclass(frozen=True)
class Population:
    prior: Prior
    noise: float
    """φ, the variance of a row of weight 1 over its family's, in a panel's units."""
    correlated: bool
    trees: Trees | None
    pooled: Floats
    """The model of an instance without rows: see pooled.py."""
    start: Prior
    """The marginal likelihood's prior, without trees. It and `alone` are baselines."""
    alone: float
    """The slopes' variance for an instance that borrows nothing from the others."""

    def completed(self, panel: Panel, parts: Ints | None = None) -> Panel:
        """With the trees' score as its last dense feature, if there are trees."""
        return panel.with_feature(self.trees.scores(panel, parts)) if self.trees else panel

    @classmethod
    def of(cls, saved: Plain, structure: Structure) -> Self:
        """Parts that do not fit the structure raise a ValueError."""
        own = restored(saved, cls)
        dense, traits, wide = (each.width for each in (structure.dense, structure.traits, structure.wide))
        width = 1 + dense + (own.trees is not None)
        for forest in own.trees.forests if own.trees else ():
            if not np.isin(forest.columns, np.arange(dense + traits + wide)).all():
                raise ValueError("a tree reads a feature that the model lacks")
        for prior, size in ((own.prior, width), (own.start, 1 + dense)):
            found = [each.shape for each in (prior.centre, prior.covariance, prior.common, prior.variances)]
            if found != [(size, 1 + traits + dense), (size, size), (wide,), (wide,)]:
                raise ValueError("a prior is not of the shape that the features give")
            if (
                np.linalg.eigvalsh(prior.covariance)[0] <= 0
                or (prior.variances <= 0).any()
                or prior.dispersion < 0
            ):
                raise ValueError("a variance is not positive")
        if own.pooled.shape != (width + traits + 1,) or len(structure.damping) != dense:
            raise ValueError("some learned values are not of the shape that the features give")
        return own
