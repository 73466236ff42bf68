"""The numbers that all instances have in common, as the tuning draws fix them."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from certune._arrays import Floats, Ints
from certune._models.mixed import pooled
from certune._models.mixed.structure import Structure
from certune._models.mixed.trees import Trees
from certune._solvers.mixed.modes import Prior
from certune._solvers.mixed.stack import Panel
from certune._store.record import Plain
from certune._store.view import restored

HEADROOM = np.log(3)  # above the highest score that was fitted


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
    lift: float = 0.0
    """What a fitted instance's score needs, under a log link, for its predictions to add up to the targets."""
    reach: Floats | None = None
    """For each dense feature, how far from its instance's mean a row to predict may be."""
    ceiling: float | None = None
    """Under a log link, the highest score without its offset that the data support."""
    steady: Floats | None = None
    """1 for each trait that never varied in an instance, so that another value is a change in the instance."""
    level_ridges: dict[str, float] = field(default_factory=dict)
    """For each column of text, the precision of a level's effect."""
    doubt: float = 1.0
    """A factor on every variance, since few rows leave the prior itself unsure."""
    pooled_trees: Trees | None = None
    """What `pooled` misses. The other trees learn how rows differ within instances, and these between them too."""
    early: Prior | None = None
    """With an order: the prior, with a centre that has not seen the periods that validate."""
    level_weights: Floats | None = None
    """For each wide feature, the weight of the rows that its shared coefficient was learned from."""
    fixed_levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """In a formula's model, the only levels of these columns that can be predicted."""

    def pooled_scores(self, panel: Panel) -> Floats:
        """For instances without rows, from a completed panel."""
        scores = pooled.scores(self.prior, self.pooled, panel)
        return scores + self.pooled_trees.scores(panel) if self.pooled_trees else scores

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
        for forest in own.pooled_trees.forests if own.pooled_trees else ():
            if not np.isin(forest.columns, np.arange(width - 1 + traits + wide)).all():
                raise ValueError("a tree reads a feature that the model lacks")
        for prior, size in ((own.prior, width), (own.early or own.prior, width), (own.start, 1 + dense)):
            found = [each.shape for each in (prior.centre, prior.covariance, prior.common, prior.variances)]
            if found != [(size, 1 + traits + dense), (size, size), (wide,), (wide,)]:
                raise ValueError("a prior is not of the shape that the features give")
            if (
                np.linalg.eigvalsh(prior.covariance)[0] <= 0
                or (prior.variances <= 0).any()
                or prior.dispersion < 0
            ):
                raise ValueError("a variance is not positive")
        sizes = (dense, own.reach), (traits, own.steady), (wide, own.level_weights)
        if any(each is not None and each.shape != (size,) for size, each in sizes):
            raise ValueError("some learned values are not of the shape that the features give")
        if own.pooled.shape != (width + 2 * traits + 1,) or len(structure.damping) != dense:
            raise ValueError("some learned values are not of the shape that the features give")
        return own
