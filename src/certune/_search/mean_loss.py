"""The one mean that the search and every statement use.

Each fold's loss is clipped, then averaged over folds, over a draw's instances, and over draws.
"""

import pickle
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from certune._arrays import Floats, Ints
from certune._data.batch import Batch, Rows
from certune._data.dataset import Dataset
from certune._data.instance_set import draw_shares
from certune._errors import InputError
from certune._linear.model import offers, validation_losses
from certune._memory import check_memory
from certune._search.task import Task
from certune._threads import in_parallel

Memory = dict[int, dict[str, Any]]
"""Each part's warm starts, during one search."""

_FEWEST_PARTS_TO_ESTIMATE = 8


class Evaluation(NamedTuple):
    loss: float
    gradient: Floats | None
    sensitivity: Floats | None
    """The mean size of the problems' gradients. It vanishes only where no instance feels a hyperparameter."""
    fold_losses: list[Floats]  # by part, unclipped


@dataclass(frozen=True)
class Part:
    """Some problems, prepared."""

    ids: pl.DataFrame  # to name an instance in an error
    state: Any
    validation: Rows | None  # kept for a model without `evaluate`
    divisors: Floats
    shares: Floats

    @classmethod
    def of(cls, task: Task, ids: pl.DataFrame, batch: Batch, divisors: Floats, shares: Floats) -> "Part":
        model = task.model
        if offers(model, "evaluate"):
            return cls(ids, model._for_search(model.prepare(batch)), None, divisors, shares)
        return cls(ids, model.prepare(batch), batch.validation, divisors, shares)

    @property
    def bytes(self) -> int:
        """The size of its arrays, which pickling reports without a copy."""
        buffers: list[pickle.PickleBuffer] = []
        try:
            rest = pickle.dumps((self.state, self.validation), protocol=5, buffer_callback=buffers.append)
        except (pickle.PicklingError, TypeError, AttributeError):
            return 0
        return len(rest) + sum(buffer.raw().nbytes for buffer in buffers)

    def evaluate(self, task: Task, alpha: Floats, clip: float | None, memory: dict[str, Any]) -> Evaluation:
        model, full = task.model, task.full(alpha)
        if self.validation is None:
            losses, gradients = model.evaluate(self.state, full, memory)
        else:
            losses, gradients = validation_losses(model, model.fit(self.state, full), self.validation), None
        losses, weights = losses / self.divisors, self.shares / self.divisors
        if not (losses.min() >= 0 and losses.max() < np.inf):
            task.require_solved(losses, self.ids, alpha)
            raise InputError(
                f"{model.name} gave a negative loss, {losses.min():g}. Losses must be at least 0."
            )
        loss = float(self.shares @ (losses if clip is None else np.minimum(losses, clip)))
        if gradients is None:
            return Evaluation(loss, None, None, [losses])
        if clip is not None:
            weights *= losses < clip
        gradient, sensitivity = weights @ gradients, weights @ np.abs(gradients)
        if not sensitivity.sum() < np.inf:
            task.require_solved(gradients.sum(axis=1), self.ids, alpha)
        return Evaluation(loss, gradient[task.is_tuned], sensitivity[task.is_tuned], [losses])


@dataclass(frozen=True)
class MeanLoss:
    task: Task
    parts: list[Part]
    threads: int
    clip: float | None = None
    order: Ints | None = None
    """The index that puts the parts' instances in the data's order, if they are not in it."""
    head: "MeanLoss | None" = None
    """A random sample, prepared apart, so that a search does not depend on how the rest is stored."""

    @classmethod
    def of(cls, task: Task, data: Dataset, threads: int, shares: Floats | None = None) -> "MeanLoss":
        """`shares` are the instances' weights in the mean, if they are only a part of it."""
        chunks, folds = list(task.batching.chunks(data)), data.split.folds
        shares = draw_shares(data.draws()) if shares is None else shares
        pieces = list(
            zip(
                chunks,
                np.split(shares, np.cumsum([len(each) for each in chunks[:-1]], dtype=int)),
                strict=True,
            )
        )

        def prepare(piece: tuple[Dataset, Floats]) -> Part:
            chunk, own = piece
            divisors = task.preprocessing.divisors(chunk)
            return Part.of(
                task, chunk.ids, task.batching.batch(chunk), divisors, np.repeat(own / folds, folds)
            )

        if len(pieces) < _FEWEST_PARTS_TO_ESTIMATE or task.batching.shares(data):
            return cls(task, in_parallel(prepare, pieces, threads), threads)
        first = in_parallel(prepare, pieces[:2], threads)
        needed = min(part.bytes for part in first) * (len(pieces) - 2)
        remedy = "Use fewer instances, folds or columns, or a cluster."
        check_memory(needed, f"{task.model.name} on {len(data):,} instances", remedy)
        return cls(task, first + in_parallel(prepare, pieces[2:], threads), threads)

    def __call__(self, alpha: Floats, memory: Memory | None = None) -> Evaluation:
        def evaluate(place: int) -> Evaluation:
            remembered = {} if memory is None else memory.setdefault(place, {})
            return self.parts[place].evaluate(self.task, alpha, self.clip, remembered)

        # Sums run in the parts' order, so they do not depend on the number of threads.
        return summed(in_parallel(evaluate, range(len(self.parts)), self.threads))

    def fold_losses(self, alpha: Floats) -> Floats:
        """Unclipped, in the data's order, with an instance's folds side by side."""
        losses = np.concatenate(self._unordered_losses(alpha))
        return losses if self.order is None else losses.reshape(len(self.order), -1)[self.order].ravel()

    def _unordered_losses(self, alpha: Floats) -> list[Floats]:
        return self(alpha).fold_losses

    @property
    def instances(self) -> int:
        return sum(len(part.ids) for part in self.parts)

    @property
    def bytes(self) -> int:
        return sum(part.bytes for part in self.parts)

    def clipped(self, clip: float | None) -> "MeanLoss":
        return replace(self, clip=clip)

    def sample(self, instances: int) -> "MeanLoss":
        """About this many instances from all over the data, or all of them if that would save little."""
        if self.head is not None:
            return replace(self.head, clip=self.clip).sample(instances)
        count = -(-instances * len(self.parts) // self.instances)
        if 2 * count > len(self.parts):
            return self
        parts = [self.parts[place * len(self.parts) // count] for place in range(count)]
        mass = sum(part.shares.sum() for part in parts)
        return replace(self, parts=[replace(part, shares=part.shares / mass) for part in parts], order=None)


def summed(evaluations: list[Evaluation]) -> Evaluation:
    losses, gradients, sensitivities, fold_losses = zip(*evaluations, strict=True)
    each_part = [part for each in fold_losses for part in each]
    if gradients[0] is None:
        return Evaluation(sum(losses), None, None, each_part)
    return Evaluation(
        sum(losses), sum(gradients[1:], gradients[0]), sum(sensitivities[1:], sensitivities[0]), each_part
    )


def instance_losses(fold_losses: Floats, folds: int, clip: float | None) -> Floats:
    clipped = fold_losses if clip is None else np.minimum(fold_losses, clip)
    means: Floats = clipped if folds == 1 else clipped.reshape(-1, folds).mean(axis=1)
    return means if clip is None else np.minimum(means, clip)  # a mean of H's may round above H
