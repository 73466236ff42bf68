"""Where work on shards is done: on this machine's threads, or on a Dask cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from certune._data.instance_set import Outcome
from certune._data.sharded import Runner
from certune._errors import CertuneError, InputError
from certune._threads import in_parallel


@dataclass(frozen=True)
class Threads:
    slots: int
    is_remote: bool = False

    def map(self, work: Callable[..., Outcome], *arguments: Sequence[Any]) -> list[Outcome]:
        return in_parallel(lambda each: work(*each), zip(*arguments, strict=True), self.slots)

    def keep(self, work: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        return self.map(work, *arguments)


@dataclass(frozen=True)
class Cluster:
    """Handles are futures. Dask keeps how each was made, and makes it again if its worker is lost."""

    client: Any
    slots: int
    is_remote: bool = True

    def map(self, work: Callable[..., Outcome], *arguments: Sequence[Any]) -> list[Outcome]:
        from distributed import KilledWorker

        try:
            return list(self.client.gather(self.keep(work, *arguments)))
        except KilledWorker as error:
            raise CertuneError(
                f"One shard killed several workers, which may have too little memory: {error}"
            ) from None

    def keep(self, work: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        return list(self.client.map(work, *arguments, pure=False))


def runner_for(client: Any, threads: int) -> Runner:
    if client is None:
        return Threads(threads)
    if not all(hasattr(client, name) for name in ("map", "gather", "nthreads")):
        raise InputError(f"client must be a dask.distributed.Client, not {type(client).__name__}.")
    if not (slots := sum(client.nthreads().values())):
        raise InputError("The cluster has no workers. Start some, or call client.wait_for_workers(1) first.")
    return Cluster(client, slots)
