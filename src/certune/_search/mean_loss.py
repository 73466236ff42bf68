"""The one mean that the search and every statement use.

Each fold's loss is clipped, then averaged over folds, over a draw's instances, and over draws.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from certune._arrays import Floats
from certune._data.batch import Batch, Rows
from certune._data.dataset import Dataset, draw_shares
from certune._errors import InputError
from certune._models.model import offers, validation_losses
from certune._search.task import Task
from certune._search.workers import in_parallel

Memory = dict[int, dict[str, Any]]
"""Each part's warm starts, during one search."""


class Evaluation(NamedTuple):
    loss: float
    gradient: Floats | None
    sensitivity: Floats | None
    """The mean size of the problems' gradients. It vanishes only where no instance feels a hyperparameter."""
    fold_losses: list[Floats]  # by part, unclipped


@dataclass(frozen=True)
class Part:
    """Some problems, prepared."""

    data: Dataset  # to name an instance in an error
    state: Any
    validation: Rows | None  # kept for a model without `evaluate`
    divisors: Floats
    shares: Floats

    @classmethod
    def of(cls, task: Task, data: Dataset, batch: Batch, divisors: Floats, shares: Floats) -> "Part":
        rows = None if offers(task.model, "evaluate") else batch.validation
        return cls(data, task.model.prepare(batch), rows, divisors, shares)

    def evaluate(self, task: Task, alpha: Floats, clip: float | None, memory: dict[str, Any]) -> Evaluation:
        model, full = task.model, task.full(alpha)
        if self.validation is None:
            losses, gradients = model.evaluate(self.state, full, memory)
        else:
            losses, gradients = validation_losses(model, model.fit(self.state, full), self.validation), None
        losses = losses / self.divisors
        if not losses.min() >= 0 or losses.max() == np.inf:
            task.require_solved(losses, self.data, alpha)
            raise InputError(
                f"{model.name} gave a negative loss, {losses.min():g}. Losses must be at least 0."
            )
        loss = float(np.einsum("p,p", self.shares, losses if clip is None else np.minimum(losses, clip)))
        if gradients is None:
            return Evaluation(loss, None, None, [losses])
        weights = (
            self.shares / self.divisors if clip is None else (losses < clip) * self.shares / self.divisors
        )
        gradient, sensitivity = (
            np.einsum("p,pi", weights, gradients),
            np.einsum("p,pi", weights, np.abs(gradients)),
        )
        if not np.isfinite(sensitivity.sum()):
            task.require_solved(gradients.sum(axis=1), self.data, alpha)
        return Evaluation(loss, gradient[task.is_tuned], sensitivity[task.is_tuned], [losses])


@dataclass(frozen=True)
class MeanLoss:
    task: Task
    parts: list[Part]
    threads: int
    clip: float | None = None

    @classmethod
    def of(cls, task: Task, data: Dataset, threads: int) -> "MeanLoss":
        preprocessing, folds = task.preprocessing, data.split.folds
        chunks = list(data.chunks(preprocessing.width))
        shares = np.split(
            draw_shares(data.draws()) / folds, np.cumsum([len(chunk) for chunk in chunks[:-1]], dtype=int)
        )

        def prepare(piece: tuple[Dataset, Floats]) -> Part:
            chunk, share = piece
            return Part.of(
                task,
                chunk,
                preprocessing.batch(chunk),
                preprocessing.divisors(chunk),
                np.repeat(share, folds),
            )

        return cls(task, in_parallel(prepare, zip(chunks, shares, strict=True), threads), threads)

    def __call__(self, alpha: Floats, memory: Memory | None = None) -> Evaluation:
        def evaluate(place: int) -> Evaluation:
            remembered = {} if memory is None else memory.setdefault(place, {})
            return self.parts[place].evaluate(self.task, alpha, self.clip, remembered)

        # Sums run in the parts' order, so they do not depend on the number of threads.
        return summed(in_parallel(evaluate, range(len(self.parts)), self.threads))

    @property
    def instances(self) -> int:
        return sum(len(part.data) for part in self.parts)

    def clipped(self, clip: float | None) -> "MeanLoss":
        return replace(self, clip=clip)

    def sample(self, instances: int) -> "MeanLoss":
        """Parts spread evenly over the data that hold about this many instances, or all if that saves little."""
        count = -(-instances * len(self.parts) // self.instances)
        if 2 * count > len(self.parts):
            return self
        parts = [self.parts[place * len(self.parts) // count] for place in range(count)]
        mass = sum(part.shares.sum() for part in parts)
        return replace(self, parts=[replace(part, shares=part.shares / mass) for part in parts])


def summed(evaluations: list[Evaluation]) -> Evaluation:
    loss, gradient, sensitivity, _ = evaluations[0]
    for each in evaluations[1:]:
        loss += each.loss
        if each.gradient is not None and each.sensitivity is not None:
            gradient, sensitivity = each.gradient + gradient, each.sensitivity + sensitivity  # type: ignore[operator]
    return Evaluation(
        loss, gradient, sensitivity, [folds for each in evaluations for folds in each.fold_losses]
    )


def instance_losses(fold_losses: Floats, folds: int, clip: float | None) -> Floats:
    clipped = fold_losses if clip is None else np.minimum(fold_losses, clip)
    means: Floats = clipped.reshape(-1, folds).mean(axis=1)
    return means if clip is None else np.minimum(means, clip)  # a mean of H's may round above H
