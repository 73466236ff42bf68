"""Waiting for compiled code on another thread, so that this one still sees Ctrl-C."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

Outcome = TypeVar("Outcome")


def outcome_of(future: Future[Outcome]) -> Outcome:
    # Ctrl-C may reach another thread, and this one then notices only when it wakes.
    while not wait([future], timeout=0.1).done:
        pass
    return future.result()


def on_another_thread(work: Callable[[], Outcome]) -> Outcome:
    pool = ThreadPoolExecutor(1)
    try:
        return outcome_of(pool.submit(work))
    finally:
        pool.shutdown(wait=False)
