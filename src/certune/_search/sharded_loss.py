"""The mean loss over instances that are kept in shards. Each shard is read once, and stays prepared."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from certune._arrays import Floats, Ints
from certune._data.instance_set import draw_shares
from certune._data.shards import Runner, Shard, Shards
from certune._search.criterion import Criterion
from certune._search.mean_loss import Evaluation, MeanLoss, Prepared, WarmStarts, summed
from certune._search.search import SAMPLE
from certune._threads import Outcome


def mean_loss(criterion: Criterion, data: Shards, threads: int) -> MeanLoss:
    """Over instances in a random order, wherever they are kept."""
    mean = _prepared(criterion, data, threads)
    if len(data) <= 2 * SAMPLE:
        return mean
    return replace(mean, head=MeanLoss.of(criterion, data.take(slice(SAMPLE)).gather(), threads))


def _prepared(criterion: Criterion, data: Shards, threads: int) -> MeanLoss:
    shards, members, order = data.by_shard()
    if data.units is None:
        split = [np.array([1 / len(data)])] * len(shards)
    else:
        shares = np.empty(len(data))
        shares[order] = draw_shares(data.draws())
        split = np.split(shares, np.cumsum([len(each) for each in members[:-1]], dtype=int))
    prepared = data.runner.keep(partial(_Resident.of, criterion, data.threads), shards, members, split)
    if data.runner.is_remote:
        return _RemoteLoss(criterion, [], threads, order=order, residents=prepared, runner=data.runner)
    return MeanLoss(
        criterion, [batch for each in prepared for batch in each.mean.batches], threads, order=order
    )


@dataclass
class _Resident:
    """A prepared shard, with the warm starts of the latest move."""

    mean: MeanLoss
    move: str | None = None
    warm: WarmStarts = field(default_factory=dict)

    @classmethod
    def of(
        cls, criterion: Criterion, threads: int, shard: Shard, members: Ints, shares: Floats
    ) -> "_Resident":
        data = shard.load().take(members)
        return cls(MeanLoss.of(criterion, data, threads, np.broadcast_to(shares, len(data))))

    def __sizeof__(self) -> int:
        """Dask moves the work to the data only if it knows that the data is large."""
        return self.mean.bytes


def _sums(alpha: Floats, clip: float | None, move: str | None, resident: _Resident) -> Evaluation:
    if move is None or move != resident.move:
        resident.move, resident.warm = move, {}
    return resident.mean.clipped(clip)(alpha, resident.warm)._replace(fold_losses=[])


def _mapped(work: Callable[[Prepared], Outcome], resident: _Resident) -> list[Outcome]:
    return resident.mean.map(work)


@dataclass(frozen=True, kw_only=True)
class _RemoteLoss(MeanLoss):
    """An evaluation sends alpha out, and brings each shard's sums back."""

    residents: list[Any]
    runner: Runner

    def __call__(self, alpha: Floats, warm: WarmStarts | None = None) -> Evaluation:
        move = None if warm is None else warm.setdefault(0, {"move": uuid.uuid4().hex})["move"]
        return summed(self.runner.map_briefly(partial(_sums, alpha, self.clip, move), self.residents))

    @property
    def instances(self) -> int:
        return len(np.asarray(self.order))

    def sample(self, instances: int) -> MeanLoss:
        return self if self.head is None else replace(self.head, clip=self.clip).sample(instances)

    def map(self, work: Callable[[Prepared], Outcome]) -> list[Outcome]:
        return [each for some in self.runner.map(partial(_mapped, work), self.residents) for each in some]
