"""Where work on shards is done: on this machine's threads, or on a Dask cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from certune._data.shards import Runner
from certune._search.cluster import Cluster
from certune._threads import Outcome, in_parallel


@dataclass(frozen=True)
class Threads:
    slots: int
    is_remote: bool = False

    def map(self, work: Callable[..., Outcome], *arguments: Sequence[Any]) -> list[Outcome]:
        calls = list(zip(*arguments, strict=True))
        if len(calls) == 1:  # it may use the threads itself, and then sees Ctrl-C
            return [work(*calls[0])]
        return in_parallel(lambda each: work(*each), calls, self.slots)

    def keep(self, work: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        return self.map(work, *arguments)

    def send(self, values: Sequence[Any]) -> list[Any]:
        return list(values)

    def map_briefly(self, work: Callable[[Any], Outcome], handles: Sequence[Any]) -> list[Outcome]:
        return self.map(work, handles)


def runner_for(client: Any, threads: int) -> Runner:
    return Threads(threads) if client is None else Cluster(client)
