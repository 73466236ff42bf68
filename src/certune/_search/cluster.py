"""Work on shards that a Dask cluster's workers hold."""

import contextlib
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from typing import Any

from certune import _progress
from certune._errors import CertuneError, InputError
from certune._threads import Outcome

_PATIENCE = "distributed.scheduler.no-workers-timeout"
_ATTEMPTS = 4
_MUST_AGREE = ("certune", "polars")  # their objects travel as pickles


@dataclass
class _Handle:
    """Dask makes a task's outcome again if its worker is lost, but not what was sent to it. This can do both."""

    make: Callable[[], Any]
    future: Any

    def live(self) -> Any:
        if self.future.status in ("cancelled", "lost"):
            self.future = self.make()
        return self.future


class Cluster:
    is_remote = True

    def __init__(self, client: Any) -> None:
        if not all(hasattr(client, name) for name in ("map", "gather", "nthreads")):
            raise InputError(f"client must be a dask.distributed.Client, not {type(client).__name__}.")
        self._client = client
        self._threads: dict[str, int] = {}
        with self._explained():
            self._require_workers()
        self.slots = sum(self._threads.values())

    def map(self, work: Callable[..., Outcome], *arguments: Sequence[Any]) -> list[Outcome]:
        return self._gathered(lambda: self._submitted(work, arguments))

    def keep(self, work: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        def again(*own: Any) -> Any:
            return self._submitted(work, [[each] for each in own])[0]

        with self._explained():
            futures = self._submitted(work, arguments)
        return [
            _Handle(partial(again, *own), future) for future, *own in zip(futures, *arguments, strict=True)
        ]

    def send(self, values: Sequence[Any]) -> list[Any]:
        def scattered(*some: Any) -> Any:
            self._require_workers()
            return self._client.scatter(list(some), hash=False)

        return [
            _Handle(partial(lambda value: scattered(value)[0], value), future)
            for value, future in zip(values, self._persisting(lambda: scattered(*values)), strict=True)
        ]

    def map_briefly(self, work: Callable[[Any], Outcome], handles: Sequence[Any]) -> list[Outcome]:
        groups: list[list[int]] = []

        def submitted() -> list[Any]:
            futures = [each.live() for each in handles]
            holders, held = self._client.who_has(futures), defaultdict(list)
            for place, future in enumerate(futures):
                held[min(holders.get(future.key, ()), default="")].append(place)
            # Those that are still being made have no worker yet, and get a task each.
            groups[:] = [[place] for place in held.pop("", ())]
            for worker, places in held.items():
                threads = min(self._threads.get(worker, 1), len(places))
                groups.extend(places[thread::threads] for thread in range(threads))
            wanted = [[futures[place] for place in group] for group in groups]
            return list(self._client.map(partial(_on_each, work), wanted, pure=False))

        outcomes = self._gathered(submitted)
        found = {
            place: each
            for pair in zip(groups, outcomes, strict=True)
            for place, each in zip(*pair, strict=True)
        }
        return [found[place] for place in range(len(handles))]

    def _submitted(self, work: Callable[..., Any], arguments: Sequence[Sequence[Any]]) -> list[Any]:
        live = [
            [each.live() if isinstance(each, _Handle) else each for each in column] for column in arguments
        ]
        return list(self._client.map(work, *live, pure=False))

    def _gathered(self, submit: Callable[[], list[Any]]) -> list[Any]:
        def gathered() -> list[Any]:
            self._wait(futures := submit())
            return list(self._client.gather(futures))

        return self._persisting(gathered)

    def _persisting(self, attempt: Callable[[], list[Any]]) -> list[Any]:
        """A worker that is lost while it is sent something closes the connection, just as a lost scheduler does."""
        from distributed.comm import CommClosedError

        with self._explained():
            for _ in range(_ATTEMPTS):
                with contextlib.suppress(CancelledError, CommClosedError):
                    return attempt()
                self._require_workers()
        raise CertuneError(
            f"The cluster lost its shards {_ATTEMPTS} times in a row. Check its workers' logs."
        )

    def _wait(self, futures: list[Any]) -> None:
        """Until all are done, or one has failed."""
        for future in futures:
            while future.status == "pending":
                try:
                    future.exception(timeout=1)
                except TimeoutError:
                    self._require_workers()
            if future.status != "finished":
                future.result()

    def _require_workers(self) -> None:
        import dask.config
        import dask.utils

        if not (threads := self._client.nthreads()):
            patience = float(dask.utils.parse_timedelta(dask.config.get(_PATIENCE, None) or 60))
            _progress.warn(f"The cluster has no workers. Waiting up to {patience:g} seconds for one.")
            demand = self._client.submit(int, pure=False)  # an adaptive cluster grows only when there is work
            end = time.monotonic() + patience
            while not (threads := self._client.nthreads()):
                if time.monotonic() > end:
                    raise CertuneError(
                        f"The cluster has had no workers for {patience:g} seconds. Start some, or allow longer "
                        f"with Dask's setting {_PATIENCE}."
                    )
                time.sleep(0.1)
            self._demand = demand  # a worker that holds nothing would be retired at once
        if new := threads.keys() - self._threads.keys():
            self._require_same_versions(new)
        self._threads = threads

    def _require_same_versions(self, workers: set[str]) -> None:
        found = self._client.get_versions(packages=list(_MUST_AGREE))["workers"]
        for worker in sorted(workers & found.keys()):
            for name in _MUST_AGREE:
                own, theirs = sys.modules[name].__version__, found[worker]["packages"].get(name)
                if theirs != own:
                    raise InputError(
                        f"The worker at {worker} has {f'{name} {theirs}' if theirs else f'no {name}'}, and this "
                        f"process has {own}. Install the same version on every worker."
                    )

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker as error:
            raise CertuneError(
                f"One shard killed several workers, which may have too little memory: {error}"
            ) from None
        except Exception as error:
            if self._client.status == "running" and not self._is_cut_off(error):
                raise
            raise CertuneError(
                "The connection to the Dask scheduler is closed. Start the cluster again, and connect a new client."
            ) from error

    @staticmethod
    def _is_cut_off(error: Exception) -> bool:
        from distributed.comm import CommClosedError

        return isinstance(error, CommClosedError) or isinstance(error.__cause__, CommClosedError)


def _on_each(work: Callable[[Any], Outcome], held: Sequence[Any]) -> list[Outcome]:
    return [work(each) for each in held]
