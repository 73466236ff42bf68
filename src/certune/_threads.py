"""Threads for the kernels, which release the GIL."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, cached_property
from typing import Any, TypeVar

from certune import _options
from certune._forks import require_live_threads
from certune._waiting import outcome_of

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_INTERRUPTIBLE = ContextVar("interruptible", default=False)


@contextmanager
def interruptible() -> Iterator[None]:
    """Keep all kernels off this thread, at a small cost for each call, so that it sees Ctrl-C at once."""
    require_live_threads()
    token = _INTERRUPTIBLE.set(True)
    try:
        with one_blas_thread:
            yield
    finally:
        _INTERRUPTIBLE.reset(token)


def wait_for_polars() -> None:
    """If Ctrl-C finds another thread in Polars, every call of Polars raises it again until that thread has left."""
    import polars as pl

    for _ in range(100):
        with suppress(KeyboardInterrupt):
            pl.DataFrame({"any": [0]})[[0]]
            return
        time.sleep(0.01)


def thread_count(threads: int | None) -> int:
    if threads is not None:
        return _options.whole_number("threads", threads, 1)
    from joblib import cpu_count

    return int(cpu_count())  # within the process's affinity and its container's quota


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so it gets pools of its own."""
    return ThreadPoolExecutor(threads, thread_name_prefix="certune")


class _OneBlasThread:
    """BLAS threads under ours would fight for the cores, and make rounding depend on the machine's size.

    Every thread that computes enters this. MKL and OpenMP keep a limit for each thread, which that thread puts
    back. Other libraries have one for the process, which the last thread to leave puts back.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: dict[int, list[dict[Any, int]]] = {}  # by thread, the limits to put back at each exit
        self._shared: dict[Any, int] = {}

    @cached_property
    def _blas(self) -> Any:
        import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which must be found too)
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        own: dict[Any, int] = {}
        with self._lock:
            for library in self._blas.lib_controllers:
                if (before := library.num_threads) != 1:
                    self._set({library: 1})
                    if library.num_threads == 1:  # not while another of the user's threads sets the limit
                        layer = getattr(library, "threading_layer", None)
                        by_thread = library.internal_api == "mkl" or layer == "openmp"
                        (own if by_thread else self._shared).setdefault(library, before)
            self._entries.setdefault(threading.get_ident(), []).append(own)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            entries = self._entries[threading.get_ident()]
            limits = entries.pop()
            if not entries:
                del self._entries[threading.get_ident()]
            if not self._entries:
                limits, self._shared = limits | self._shared, {}
            if limits:
                self._set(limits)

    def _set(self, limits: dict[Any, int]) -> None:
        # threadpoolctl ignores other threads after one has set OpenBLAS's limit, until that one leaves a block.
        with self._blas.select(user_api=[]).limit():
            for library, limit in limits.items():
                library.set_num_threads(limit)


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

    def help_out() -> None:
        with one_blas_thread:
            serve()

    takes_part = not _INTERRUPTIBLE.get()
    with one_blas_thread:
        try:
            helpers = [
                _pool(threads, os.getpid()).submit(help_out)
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
