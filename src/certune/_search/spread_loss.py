"""The mean loss over instances that are kept in shards. Each shard is read once, and stays prepared."""

import uuid
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from certune._arrays import Floats, Ints
from certune._data.instance_set import InstanceSet, draw_shares
from certune._data.sharded import Runner, Shard, ShardedSet
from certune._search.mean_loss import Evaluation, MeanLoss, Memory, summed
from certune._search.task import Task


def mean_loss(task: Task, data: InstanceSet, threads: int) -> MeanLoss:
    if not isinstance(data, ShardedSet):
        return MeanLoss.of(task, data.gather(), threads)
    shards, members, order = data.by_shard()
    shares = np.empty(len(data))
    shares[order] = draw_shares(data.draws())
    split = np.split(shares, np.cumsum([len(each) for each in members[:-1]], dtype=int))
    prepared = data.runner.keep(partial(_Resident.of, task), shards, members, split)
    if data.runner.is_remote:
        return _RemoteLoss(task, [], threads, order=order, residents=prepared, runner=data.runner)
    return MeanLoss(task, [part for each in prepared for part in each.mean.parts], threads, order=order)


@dataclass
class _Resident:
    """A prepared shard, with the warm starts of the latest move."""

    mean: MeanLoss
    move: str | None = None
    memory: Memory = field(default_factory=dict)

    @classmethod
    def of(cls, task: Task, shard: Shard, members: Ints, shares: Floats) -> "_Resident":
        return cls(MeanLoss.of(task, shard.load().take(members), 1, shares))

    def __sizeof__(self) -> int:
        """Dask moves the work to the data only if it knows that the data is large."""
        return self.mean.bytes


def _sums(alpha: Floats, clip: float | None, move: str | None, resident: _Resident) -> Evaluation:
    if move is None or move != resident.move:
        resident.move, resident.memory = move, {}
    return resident.mean.clipped(clip)(alpha, resident.memory)._replace(fold_losses=[])


def _losses(alpha: Floats, resident: _Resident) -> Floats:
    return np.concatenate(resident.mean(alpha).fold_losses)


@dataclass(frozen=True, kw_only=True)
class _RemoteLoss(MeanLoss):
    """An evaluation sends alpha out, and brings each shard's sums back."""

    residents: list[Any]
    runner: Runner

    def __call__(self, alpha: Floats, memory: Memory | None = None) -> Evaluation:
        move = None if memory is None else memory.setdefault(0, {"move": uuid.uuid4().hex})["move"]
        return summed(self.runner.map(partial(_sums, alpha, self.clip, move), self.residents))

    @property
    def instances(self) -> int:
        return len(np.asarray(self.order))

    def sample(self, instances: int) -> MeanLoss:
        return self if self.head is None else replace(self.head, clip=self.clip).sample(instances)

    def _unordered_losses(self, alpha: Floats) -> list[Floats]:
        return self.runner.map(partial(_losses, alpha), self.residents)
