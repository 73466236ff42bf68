"""Worker processes, for what threads could not speed up or must not be allowed to crash.

They are plain subprocesses: a Dask worker may start no process of `multiprocessing`.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from joblib.externals.loky.backend.reduction import dumps

from certune import _progress
from certune._data.objects import UNPICKLABLE
from certune._errors import CertuneError
from certune._models.custom.custom import Custom, Job
from certune._models.custom.worker import Raised, command, kill_descendants
from certune._search.trials import Outcome
from certune._threads import in_parallel, interruptible

_SECONDS_TO_START = 1.0
_LEAST_SECONDS_TO_SEND = 0.005
_CHUNKS_FOR_A_WORKER = 8
_SECONDS_SPARE = 3.0  # for which a worker waits for a cluster's next task
_DIED = object()
_spare: dict["_Worker", bytes] = {}


class UnsendableError(CertuneError):
    pass


class _Worker:
    def __init__(self, function: bytes, environment: Mapping[str, str]) -> None:
        # In a session of its own, a signal for the caller's whole group leaves the keeper to clear up.
        self._keeper = subprocess.Popen(
            command("keep", os.getpid()),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **environment},
            start_new_session=True,
        )
        self.function, self._unsent = function, [function]

    def send(self, message: bytes) -> Any:
        """None once the calls have begun."""
        assert self._keeper.stdin
        with suppress(OSError, ValueError):
            for each in (*self._unsent, message):
                pickle.dump(each, self._keeper.stdin)
            self._keeper.stdin.flush()
        self._unsent = []
        return self.answer()

    def answer(self) -> Any:
        assert self._keeper.stdout
        try:
            return pickle.load(self._keeper.stdout)
        except (EOFError, ValueError, pickle.UnpicklingError):
            return _DIED

    def close(self) -> None:
        if self._keeper.poll() is None:
            kill_descendants(self._keeper.pid)
            self._keeper.terminate()
        with suppress(OSError), self._keeper:
            pass


class Processes:
    """Each call is answered on its own, so that a crash can be traced to one evaluation."""

    def __init__(
        self,
        custom: Custom,
        function: Callable[..., Any],
        count: int,
        environment: Mapping[str, str],
        here: Callable[[Job], Outcome] | None = None,
        isolated: bool = True,
    ) -> None:
        """`here` evaluates in this process: what cannot be sent and, unless `isolated`, until workers would pay."""
        self._custom, self._function, self._count = custom, function, count
        self._environment, self._here, self._isolated = environment, here, isolated
        self._made, self._seconds = 0, 0.0
        self._pickled = b""
        self._workers: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._lock = threading.Lock()

    def run(self, jobs: Sequence[Job]) -> list[Outcome]:
        done: list[Outcome] = []
        while len(done) < len(jobs):
            each = self._seconds / max(self._made, 1)
            ahead = each * (len(jobs) - len(done))
            pays = ahead > 2 * _LEAST_SECONDS_TO_SEND and self._seconds + ahead > _SECONDS_TO_START
            if self._isolated or (self._count > 1 and pays):
                try:
                    return done + self._spread(jobs[len(done) :], each)
                except UnsendableError as error:
                    if self._here is None:
                        raise
                    _progress.warn(
                        "Using one core, in this process, which a crash would end: the function or an instance "
                        f"cannot be sent to another ({error})."
                    )
                    self._count, self._isolated = 1, False
            assert self._here
            start = time.perf_counter()
            done.append(self._here(jobs[len(done)]))
            self._made, self._seconds = self._made + 1, self._seconds + time.perf_counter() - start
        return done

    def close(self) -> None:
        with self._lock:
            self._count, spare = 0, list(self._idle) if is_on_a_cluster() else []
        for worker in self._workers:
            if worker in spare:
                _spare[worker] = own = os.urandom(8)
                timer = threading.Timer(_SECONDS_SPARE, _retire, [worker, own])
                timer.daemon = True
                timer.start()
            else:
                worker.close()

    def _spread(self, jobs: Sequence[Job], seconds_each: float) -> list[Outcome]:
        self._pickled = self._pickled or _pickled(self._function)
        least = int(_LEAST_SECONDS_TO_SEND / seconds_each) if seconds_each else 1
        size = max(len(jobs) // (_CHUNKS_FOR_A_WORKER * self._count), least, 1)
        chunks = [jobs[start : start + size] for start in range(0, len(jobs), size)]
        with interruptible():
            return [each for some in in_parallel(self._send, chunks, self._count) for each in some]

    def _worker(self) -> _Worker:
        with self._lock:
            if not self._count:  # closing has killed the workers, and none may replace them
                raise CancelledError
            if self._idle:
                return self._idle.pop()
            spare = (
                each for each in list(_spare) if each.function == self._pickled and _spare.pop(each, b"")
            )
            self._workers.append(worker := next(spare, None) or _Worker(self._pickled, self._environment))
            return worker

    def _send(self, jobs: Sequence[Job]) -> list[Outcome]:
        done, chances = list[Outcome](), 2 + self._count  # a worker may have died while it was idle
        while rest := jobs[len(done) :]:
            message, worker = _message(list(map(self._custom.arguments, rest))), self._worker()
            returned = worker.send(message)
            if returned is not None and (returned is not _DIED or not (chances := chances - 1)):
                raise UnsendableError("a worker process could not start" if returned is _DIED else returned)
            start = time.perf_counter()
            for job in rest:
                if returned is not _DIED:
                    done.append(self._outcome(job, returned := worker.answer()))
            if returned is _DIED:
                worker.close()
                continue
            self._idle.append(worker)
            if self._isolated and self._here:
                self._made, self._seconds = (
                    self._made + len(rest),
                    self._seconds + time.perf_counter() - start,
                )
        return done

    def _outcome(self, job: Job, returned: Any) -> Outcome:
        custom = self._custom
        if returned is _DIED:
            return custom.failed(job, "the process that evaluated it died")
        if not isinstance(returned, Raised):
            return custom.outcome(job, returned)
        cause = RuntimeError(f"In a worker process:\n{returned.traceback}")
        return custom.failed(job, f"{custom.name} raised {returned.summary}", cause)


def is_on_a_cluster() -> bool:
    with suppress(KeyError, ValueError):
        return hasattr(sys.modules["distributed.worker"].thread_state, "execution_state")
    return False


def _retire(worker: _Worker, since: bytes) -> None:
    if _spare.get(worker) == since and _spare.pop(worker, b""):
        worker.close()


def _message(calls: list[tuple[Any, ...]]) -> bytes:
    """Each argument is pickled apart, and one that several calls share is sent once."""
    distinct = {id(each): each for arguments in calls for each in arguments}
    pickled = {key: _pickled(each) for key, each in distinct.items()}
    return pickle.dumps([[pickled[id(each)] for each in arguments] for arguments in calls])


def _pickled(value: object) -> bytes:
    try:
        return bytes(dumps(value))
    except UNPICKLABLE as error:
        raise UnsendableError(str(error)) from None
