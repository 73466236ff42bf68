"""The public objective: the mean validation loss of many instances as a function of alpha."""

from dataclasses import dataclass

import numpy as np

from certune import _options
from certune._arrays import Floats
from certune._data import narrowing
from certune._data.dataset import Dataset
from certune._data.instance_set import draw_shares
from certune._data.instances import Instances
from certune._errors import InputError
from certune._linear.model import Model, offers
from certune._memory import check_memory
from certune._search.mean_loss import MeanLoss, instance_losses
from certune._search.task import Alpha, Task, bind, request_for
from certune._threads import in_parallel, thread_count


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
        model: Model,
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
        bound, columns = bind(model, data)
        everything = data._source.load(request_for(bound, columns, data))
        self._data = everything.require_usable()
        self._task = Task.learn(bound, self._data, loss)
        self._mean = MeanLoss.of(self._task, self._data, threads).clipped(clip)
        self.skipped = len(everything) - len(self._data)

    @property
    def names(self) -> tuple[str, ...]:
        """The hyperparameters that are not fixed, in the order of an array alpha and of the gradient."""
        return self._task.names

    @property
    def columns(self) -> tuple[str, ...]:
        """The features, in the order of `coefficients`."""
        return self._task.preprocessing.layout.columns

    @property
    def ids(self) -> list[str]:
        """The instances, in the order in which they first appear in the data."""
        return self._data.names(np.arange(len(self._data)))

    def __call__(self, alpha: Alpha) -> Point:
        evaluation = self._mean(self._task.vector(alpha))
        return Point(evaluation.loss, self._by_instance(evaluation.fold_losses), evaluation.gradient)

    def optimistic(self, alpha: Alpha) -> Point:
        """The paper's loss: where training has several minimisers, that of the one which validates best.

        No deployed model can reach it, because it looks at the validation rows. It has no gradient.
        """
        model, preprocessing = self._task.model, self._task.preprocessing
        vector = self._task.vector(alpha)
        if not offers(model, "_optimistic"):
            raise InputError(f"{model.name} does not describe its minimisers, so it has no optimistic loss.")
        self._mean(vector)  # names any instance that cannot be solved

        def solve(chunk: Dataset) -> Floats:
            return model._optimistic(
                preprocessing.batch(chunk), self._task.full(vector)
            ) / preprocessing.divisors(chunk)

        losses = self._by_instance(
            in_parallel(solve, self._data.chunks(preprocessing.width), self._mean.threads)
        )
        return Point(float(draw_shares(self._data.draws()) @ losses), losses, None)

    def coefficients(self, alpha: Alpha) -> Floats:
        """(N, d), in the data's own units, fitted on the training rows; with folds, on all rows."""
        return self._fitted(alpha)[:, :-1]

    def intercepts(self, alpha: Alpha) -> Floats:
        """(N,), to go with `coefficients`."""
        return self._fitted(alpha)[:, -1]

    def _fitted(self, alpha: Alpha) -> Floats:
        task = self._task
        fitted = fit_instances(task, self._data, task.vector(alpha), self._mean.threads, training_only=True)
        return task.preprocessing.in_data_units(fitted)

    def _by_instance(self, fold_losses: list[Floats]) -> Floats:
        return instance_losses(np.concatenate(fold_losses), self._data.split.folds, self._mean.clip)


def fit_instances(task: Task, data: Dataset, alpha: Floats, threads: int, *, training_only: bool) -> Floats:
    """Each instance's coefficients and then its intercept, in the model's units."""
    batching = task.batching
    check_memory(
        16 * len(data) * task.preprocessing.width,
        f"the coefficients of {len(data):,} instances",
        "Fit fewer at a time.",
    )

    def fit(chunk: Dataset) -> Floats:
        batch = batching.batch(chunk, "training" if training_only else "whole")
        return narrowing.outward(batch, task.fit(chunk, batch, alpha))

    return np.concatenate(in_parallel(fit, batching.chunks(data), threads))
