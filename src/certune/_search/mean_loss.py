"""The one mean that the search and every statement use.

Each fold's loss is clipped, then averaged over folds, over a draw's instances, and over draws.
"""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl

from certune._arrays import Floats, Ints
from certune._data import hashing
from certune._data.instance_set import InMemory, draw_shares
from certune._errors import ConvergenceError, InputError, listed
from certune._memory import check_memory
from certune._search.criterion import Criterion, Warm
from certune._threads import Outcome, in_parallel

WarmStarts = dict[int, Warm]

_FEWEST_BATCHES_TO_ESTIMATE = 8


class Evaluation(NamedTuple):
    loss: float
    gradient: Floats | None
    sensitivity: Floats | None
    fold_losses: list[Floats]  # by batch, unclipped


@dataclass(frozen=True)
class Prepared:
    """A batch, with the work that does not depend on alpha done."""

    ids: pl.DataFrame  # to name an instance in an error
    state: Any
    shares: Floats  # of the mean, for each fold

    def evaluate(self, criterion: Criterion, alpha: Floats, clip: float | None, warm: Warm) -> Evaluation:
        losses, gradient = criterion.evaluate(self.state, alpha, warm)
        require_in_range(criterion, losses, self.ids, alpha)
        loss = float(self.shares @ (losses if clip is None else np.minimum(losses, clip)))
        if gradient is None:
            return Evaluation(loss, None, None, [losses])
        total, sensitivity = gradient(self.shares if clip is None else self.shares * (losses < clip))
        if not abs(total.sum()) < np.inf:
            raise ConvergenceError(
                f"The {criterion.name} solver gave a gradient that is not finite, for one of the instances "
                f"{listed(hashing.names(self.ids))}. Narrow the bounds, or scale the columns."
            )
        return Evaluation(loss, total, sensitivity, [losses])


def require_in_range(criterion: Criterion, losses: Floats, ids: pl.DataFrame, alpha: Floats) -> None:
    if not (losses.min() >= criterion.floor and losses.max() < np.inf):
        criterion.require_solved(losses, ids, alpha)
        raise InputError(
            f"{criterion.name} gave a{' negative' * (criterion.floor == 0)} loss of {losses.min():g}. "
            f"Losses must be at least {criterion.floor:g}."
        )


@dataclass(frozen=True)
class MeanLoss:
    criterion: Criterion
    batches: list[Prepared]
    threads: int
    clip: float | None = None
    order: Ints | None = None
    """The index that puts the batches' instances in the data's order, if they are not in it."""
    head: "MeanLoss | None" = None
    """A random sample, prepared apart, so that a search does not depend on how the rest is stored."""

    tolerance: ClassVar[float] = 2e-6
    """The least share of the loss that is worth another descent."""

    @classmethod
    def of(
        cls, criterion: Criterion, data: InMemory, threads: int, shares: Floats | None = None
    ) -> "MeanLoss":
        """`shares` are the instances' weights in the mean, if they are only a part of it."""
        batches, folds = list(criterion.batches(data)), data.split.folds
        shares = draw_shares(data.draws()) if shares is None else shares
        ends = np.cumsum([len(each) for each in batches[:-1]], dtype=int)
        pieces = list(zip(batches, np.split(shares, ends), strict=True))

        def prepare(piece: tuple[InMemory, Floats]) -> Prepared:
            batch, own = piece
            return Prepared(batch.ids, criterion.prepare(batch), np.repeat(own / folds, folds))

        if len(pieces) < _FEWEST_BATCHES_TO_ESTIMATE:
            return cls(criterion, in_parallel(prepare, pieces, threads), threads)
        first = in_parallel(prepare, pieces[:2], threads)
        one, both = _bytes(first[:1]), _bytes(first)  # what the two share is counted once
        remedy = "Use fewer instances, folds or columns, or a cluster."
        check_memory(
            min(one, both - one) * (len(pieces) - 2), f"{criterion.name} on {len(data):,} instances", remedy
        )
        return cls(criterion, first + in_parallel(prepare, pieces[2:], threads), threads)

    def __call__(self, alpha: Floats, warm: WarmStarts | None = None) -> Evaluation:
        def evaluate(place: int) -> Evaluation:
            own = {} if warm is None else warm.setdefault(place, {})
            return self.batches[place].evaluate(self.criterion, alpha, self.clip, own)

        # Sums run in the batches' order, so they do not depend on the number of threads.
        return summed(in_parallel(evaluate, range(len(self.batches)), self.threads))

    def map(self, work: Callable[[Prepared], Outcome]) -> list[Outcome]:
        """Call `work` on each batch where it is kept. The outcomes come in a fixed order, and should be small."""
        return in_parallel(work, self.batches, self.threads)

    def fold_losses(self, alpha: Floats) -> Floats:
        """Unclipped, in the data's order, with an instance's folds side by side."""
        criterion = self.criterion
        losses = np.concatenate(self.map(lambda each: _losses(criterion, alpha, each)))
        return losses if self.order is None else losses.reshape(len(self.order), -1)[self.order].ravel()

    @property
    def instances(self) -> int:
        return sum(len(batch.ids) for batch in self.batches)

    @property
    def bytes(self) -> int:
        return _bytes(self.batches)

    def clipped(self, clip: float | None) -> "MeanLoss":
        return replace(self, clip=clip)

    def sample(self, instances: int) -> "MeanLoss":
        """About this many instances from all over the data, or all of them if that would save little."""
        if self.head is not None:
            return replace(self.head, clip=self.clip).sample(instances)
        count = -(-instances * len(self.batches) // self.instances)
        if 2 * count > len(self.batches):
            return self
        some = [self.batches[place * len(self.batches) // count] for place in range(count)]
        mass = sum(batch.shares.sum() for batch in some)
        return replace(self, batches=[replace(each, shares=each.shares / mass) for each in some], order=None)


def _losses(criterion: Criterion, alpha: Floats, batch: Prepared) -> Floats:
    losses = criterion.evaluate(batch.state, alpha, {}).values
    require_in_range(criterion, losses, batch.ids, alpha)
    return losses


def _bytes(batches: list[Prepared]) -> int:
    """The size of their arrays, which pickling reports without a copy."""
    buffers: list[pickle.PickleBuffer] = []
    try:
        rest = pickle.dumps([each.state for each in batches], protocol=5, buffer_callback=buffers.append)
    except (pickle.PicklingError, TypeError, AttributeError):
        return 0
    return len(rest) + sum(buffer.raw().nbytes for buffer in buffers)


def summed(evaluations: list[Evaluation]) -> Evaluation:
    losses, gradients, sensitivities, fold_losses = zip(*evaluations, strict=True)
    gradient, sensitivity = (
        None if each[0] is None else sum(each[1:], each[0]) for each in (gradients, sensitivities)
    )
    return Evaluation(sum(losses), gradient, sensitivity, [batch for each in fold_losses for batch in each])


def instance_losses(fold_losses: Floats, folds: int, clip: float | None) -> Floats:
    clipped = fold_losses if clip is None else np.minimum(fold_losses, clip)
    means: Floats = clipped if folds == 1 else clipped.reshape(-1, folds).mean(axis=1)
    return means if clip is None else np.minimum(means, clip)  # a mean of H's may round above H
