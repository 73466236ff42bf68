"""The public objective: the mean validation loss of many instances as a function of alpha."""

from dataclasses import dataclass

import numpy as np

from certune import _options, _progress
from certune._arrays import Floats
from certune._data.dataset import Dataset
from certune._data.instance_set import draw_shares
from certune._data.instances import Instances
from certune._data.ranges import shortened
from certune._errors import InputError
from certune._models.catalogue import learner_class
from certune._models.penalised.criterion import PenalisedCriterion
from certune._models.penalised.learner import PenalisedLearner
from certune._models.penalised.model import Penalised
from certune._models.penalised.own import Model
from certune._models.penalised.penalty_values import Alpha, Bounds
from certune._search.diagonal import best_from_shared
from certune._search.mean_loss import MeanLoss, instance_losses
from certune._search.search import Search
from certune._search.space import Space
from certune._threads import in_parallel, one_blas_thread, thread_count


@dataclass(frozen=True)
class Point:
    """The objective at one alpha."""

    loss: float
    losses: Floats
    """Each instance's loss, in the order of `Objective.ids`."""
    gradient: Floats | None
    """Of `loss`, with respect to the hyperparameters in `Objective.names`. None if the model has none."""


class Objective:
    """The mean validation loss over all instances, with the work that does not depend on alpha done once.

    It takes no hold-out, and learns its scales from all of `data`, so it certifies nothing: `tune` does.
    Instances too small to split are left out, and counted in `skipped`.

    Args:
        threads: How many to use; all cores by default. The results do not depend on it.
        clip: Clip each fold's loss at this value.
        loss: "absolute", or "relative" to divide a squared error by the training target's variance.
    """

    def __init__(
        self,
        model: Model | Penalised,
        data: Instances,
        *,
        threads: int | None = None,
        clip: float | None = None,
        loss: str = "absolute",
    ) -> None:
        threads, clip = (
            thread_count(threads),
            None if clip is None else _options.positive_number("clip", clip),
        )
        if learner_class(model) is not PenalisedLearner:
            raise InputError(f"An Objective takes a penalised model, such as certune.Ridge(), not {model!r}.")
        learner = PenalisedLearner(model, data)
        everything = learner.reader.source.load(learner.reader.request)
        for notice in shortened(learner.reader.source.notices(everything)):
            if notice.code == "outliers":
                _progress.warn(notice)
        self.data = everything.require_usable()
        self.criterion = PenalisedCriterion.learn(learner.model, self.data, loss)
        self.mean = MeanLoss.of(self.criterion, self.data, threads).clipped(clip)
        self.skipped = len(everything) - len(self.data)

    @property
    def names(self) -> tuple[str, ...]:
        """The hyperparameters that are not fixed, in the order of an array alpha and of the gradient."""
        return self.criterion.names

    @property
    def columns(self) -> tuple[str, ...]:
        """The features, in the order of `coefficients`."""
        return self.criterion.design.layout.columns

    @property
    def ids(self) -> list[str]:
        """The instances, in the order in which they first appear in the data."""
        return self.data.names(np.arange(len(self.data)))

    def __call__(self, alpha: Alpha) -> Point:
        evaluation = self.mean(self.criterion.vector(alpha))
        return Point(evaluation.loss, self._by_instance(evaluation.fold_losses), evaluation.gradient)

    def optimistic(self, alpha: Alpha) -> Point:
        """The paper's loss: where training has several minimisers, that of the one which validates best.

        No deployed model can reach it, because it looks at the validation rows. It has no gradient.
        """
        criterion, vector = self.criterion, self.criterion.vector(alpha)
        design = criterion.design
        self.mean(vector)  # names any instance that cannot be solved

        def solve(chunk: Dataset) -> Floats:
            losses = criterion.model.optimistic(design.batch(chunk), criterion.full(vector))
            if losses is None:
                raise InputError(
                    f"{criterion.name} does not describe its minimisers, so it has no optimistic loss."
                )
            return losses / design.divisors(chunk)

        losses = self._by_instance(in_parallel(solve, self.data.chunks(design.width), self.mean.threads))
        return Point(float(draw_shares(self.data.draws()) @ losses), losses, None)

    def coefficients(self, alpha: Alpha) -> Floats:
        """(N, d), in the data's own units, fitted on the training rows; with folds, on all rows."""
        return self._fitted(alpha)[:, :-1]

    def intercepts(self, alpha: Alpha) -> Floats:
        """(N,), to go with `coefficients`."""
        return self._fitted(alpha)[:, -1]

    def _fitted(self, alpha: Alpha) -> Floats:
        criterion = self.criterion
        fitted = criterion.fit_all(self.data, criterion.vector(alpha), self.mean.threads, "training")
        return criterion.design.in_data_units(fitted)

    def bounded(self, bounds: Bounds | None) -> Space:
        return self.criterion.bounded(bounds, lambda: self.criterion.default_bounds(self.data))

    def _by_instance(self, fold_losses: list[Floats]) -> Floats:
        return instance_losses(np.concatenate(fold_losses), self.data.split.folds, self.mean.clip)


@dataclass(frozen=True)
class Minimum:
    """The best point that a search found. It is a local minimum: nothing proves that it is the best."""

    alpha: dict[str, float]
    loss: float
    edges: dict[str, str]
    """For each hyperparameter that ended on an edge of the box, which one: "lower" or "upper"."""
    evaluations: int


def minimize(objective: Objective, bounds: Bounds | None = None, *, seed: int = 0) -> Minimum:
    """Search the box for the alpha with the least loss, in log alpha.

    `bounds` is one (low, high) pair, or pairs by name; by default it suits the data's scale. The answer
    depends on `seed`, and not on the number of threads.
    """
    if not isinstance(objective, Objective):
        raise InputError(f"minimize takes a certune.Objective(model, data), not {type(objective).__name__}.")
    space = objective.bounded(bounds)
    search = Search(space.box, _options.whole_number("seed", seed, 0))
    with one_blas_thread:
        best = best_from_shared(search, objective.mean)
    return Minimum(space.values(best.alpha), best.loss, space.edges(best.alpha), search.evaluations)
