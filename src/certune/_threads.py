"""Threads for the kernels, which release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from typing import Any, TypeVar

from certune import _options
from certune._waiting import outcome_of

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_INTERRUPTIBLE = ContextVar("interruptible", default=False)


@contextmanager
def interruptible() -> Iterator[None]:
    """Keep all kernels off this thread, at a small cost for each call, so that it sees Ctrl-C at once."""
    token = _INTERRUPTIBLE.set(True)
    try:
        with one_blas_thread:
            yield
    finally:
        _INTERRUPTIBLE.reset(token)


def thread_count(threads: int | None) -> int:
    if threads is not None:
        return _options.whole_number("threads", threads, 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so it gets pools of its own."""
    return ThreadPoolExecutor(threads, thread_name_prefix="certune")


class _OneBlasThread:
    """BLAS threads under ours would fight for the cores, and make rounding depend on the machine's size."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._limit: Any = None

    @cached_property
    def _libraries(self) -> Any:
        import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which must be found too)
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = self._libraries.limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()


def in_parallel(work: Callable[[Item], Outcome], items: Iterable[Item], threads: int) -> list[Outcome]:
    """The outcomes in the items' order. An error or Ctrl-C cancels the items not yet started."""
    waiting = deque(enumerate(items))
    outcomes: dict[int, Outcome] = {}
    failures: dict[int, Exception] = {}

    # Each thread takes items until none are left, which costs far less than a future for each.
    def serve() -> None:
        while not failures:
            try:
                place, item = waiting.popleft()
            except IndexError:
                return
            try:
                outcomes[place] = work(item)
            except Exception as error:
                failures[place] = error

    takes_part = not _INTERRUPTIBLE.get()
    with one_blas_thread:
        try:
            helpers = [
                _pool(threads, os.getpid()).submit(serve)
                for _ in range(min(threads, len(waiting)) - takes_part)
            ]
            if takes_part:
                serve()
            for helper in helpers:
                if not (takes_part and helper.cancel()):
                    outcome_of(helper)
        finally:
            waiting.clear()
    if failures:
        raise failures[min(failures)]
    return [outcomes[place] for place in range(len(outcomes))]
