"""Threads for the kernels, which release the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from certune import _options

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_INTERRUPTIBLE = ContextVar("interruptible", default=False)


@contextmanager
def interruptible() -> Iterator[None]:
    """Keep all kernels off this thread, at a small cost for each call, so that it sees Ctrl-C at once."""
    token = _INTERRUPTIBLE.set(True)
    try:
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


def in_parallel(work: Callable[[Item], Outcome], items: Iterable[Item], threads: int) -> list[Outcome]:
    """The outcomes in the items' order. An error or Ctrl-C cancels the items not yet started."""
    pending = list(items)
    if (threads == 1 or len(pending) == 1) and not _INTERRUPTIBLE.get():
        return [work(item) for item in pending]
    return list(_pool(threads, os.getpid()).map(work, pending))
