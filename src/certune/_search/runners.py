"""Where work on shards is done: on this machine's threads, or on a Dask cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from certune._data.instance_set import Outcome
from certune._data.sharded import Runner
from certune._search.cluster import Cluster
from certune._threads import in_parallel


@dataclass(frozen=True)
class Threads:
    slots: int
    is_remote: bool = False

    def map(self, work: Callable[..., Outcome], *arguments: Sequence[Any]) -> list[Outcome]:
        return in_parallel(lambda each: work(*each), zip(*arguments, strict=True), self.slots)

    def keep(self, work: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        return self.map(work, *arguments)

    def send(self, values: Sequence[Any]) -> list[Any]:
        return list(values)

    def map_briefly(self, work: Callable[[Any], Outcome], handles: Sequence[Any]) -> list[Outcome]:
        return self.map(work, handles)


def runner_for(client: Any, threads: int) -> Runner:
    return Threads(threads) if client is None else Cluster(client)
