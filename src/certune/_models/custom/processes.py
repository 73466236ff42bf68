"""Worker processes for a Python function, which threads could not speed up. They start once they would pay."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from queue import SimpleQueue
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.backend.reduction import dumps

from certune import _progress
from certune._data.objects import UNPICKLABLE
from certune._models.custom.custom import Custom, Job
from certune._models.custom.worker import Raised, UnsendableError, call_all, hold
from certune._search.trials import Outcome
from certune._threads import in_parallel, interruptible

_SECONDS_TO_START = 1.0
_LEAST_SECONDS_TO_SEND = 0.005
_CHUNKS_FOR_A_WORKER = 8
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


class Processes:
    """Each worker has an executor of its own, so that a crash can be traced to one evaluation."""

    def __init__(self, custom: Custom, function: Callable[..., Any], count: int) -> None:
        self._custom, self._function, self._count = custom, function, count
        self._made, self._seconds = 0, 0.0  # in this process
        self._workers: list[Any] = []
        self._idle: SimpleQueue[Any] = SimpleQueue()

    def run(self, jobs: Sequence[Job]) -> list[Outcome]:
        done: list[Outcome] = []
        while len(done) < len(jobs):
            each = self._seconds / max(self._made, 1)
            ahead = each * (len(jobs) - len(done))
            if (
                self._count > 1
                and ahead > 2 * _LEAST_SECONDS_TO_SEND
                and self._seconds + ahead > _SECONDS_TO_START
            ):
                try:
                    return done + self._spread(jobs[len(done) :], each)
                except UnsendableError as error:
                    _progress.warn(
                        f"Using one core: the function or an instance cannot be pickled ({error})."
                    )
                    self._count = 1
            start = time.perf_counter()
            done.append(self._custom.attempt(*jobs[len(done)]))
            self._made, self._seconds = self._made + 1, self._seconds + time.perf_counter() - start
        return done

    def close(self) -> None:
        self._count = 0
        for worker in self._workers:
            worker.shutdown(kill_workers=True)

    def _spread(self, jobs: Sequence[Job], seconds_each: float) -> list[Outcome]:
        if not self._workers:
            self._pickled = _pickled(self._function)
            for _ in range(self._count):
                self._idle.put(self._worker())
        size = max(
            len(jobs) // (_CHUNKS_FOR_A_WORKER * self._count), int(_LEAST_SECONDS_TO_SEND / seconds_each), 1
        )
        chunks = [jobs[start : start + size] for start in range(0, len(jobs), size)]
        with interruptible():
            return [each for some in in_parallel(self._send, chunks, self._count) for each in some]

    def _worker(self) -> Any:
        if not self._count:  # closing has killed the workers, and none may replace them
            raise CancelledError
        self._workers.append(
            ProcessPoolExecutor(1, initializer=hold, initargs=(self._pickled,), env=_ONE_THREAD)
        )
        return self._workers[-1]

    def _send(self, jobs: Sequence[Job]) -> list[Outcome]:
        message, worker = _pickled([(values, item.value) for values, item in jobs]), self._idle.get()
        try:
            return list(map(self.outcome, jobs, worker.submit(call_all, message).result()))
        except BrokenExecutor:
            worker = self._worker()
        finally:
            self._idle.put(worker)
        if len(jobs) > 1:
            return [self._send([job])[0] for job in jobs]
        return [self._custom.failed(*jobs[0], "the process that evaluated it died")]

    def outcome(self, job: Job, returned: Any) -> Outcome:
        custom = self._custom
        if not isinstance(returned, Raised):
            return custom.outcome(*job, returned)
        cause = RuntimeError(f"In a worker process:\n{returned.traceback}")
        return custom.failed(*job, f"{custom.name} raised {returned.summary}", cause)


def _pickled(value: object) -> bytes:
    try:
        return bytes(dumps(value))
    except UNPICKLABLE as error:
        raise UnsendableError(error) from None
