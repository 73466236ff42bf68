"""A search's time budget. Compiling, which happens once on a machine, is not charged to it."""

import math
import threading
import time
from typing import Any

from numba.core import event


class OutOfTime(Exception):
    pass


class _Stopwatch(event.Listener):
    """It stands still while any thread compiles."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._compiling, self._paused_at, self._paused_for = 0, 0.0, 0.0

    def now(self) -> float:
        with self._lock:
            return (self._paused_at if self._compiling else time.monotonic()) - self._paused_for

    def on_start(self, started: Any) -> None:
        with self._lock:
            if not self._compiling:
                self._paused_at = time.monotonic()
            self._compiling += 1

    def on_end(self, ended: Any) -> None:
        with self._lock:
            if self._compiling == 1:
                self._paused_for += time.monotonic() - self._paused_at
            self._compiling = max(self._compiling - 1, 0)


_STOPWATCH = _Stopwatch()
event.register("numba:compile", _STOPWATCH)


class Clock:
    """Threads check it between pieces of work."""

    def __init__(self, seconds: float = math.inf) -> None:
        self._deadline = _STOPWATCH.now() + seconds

    def part(self, share: float) -> "Clock":
        """A clock with this share of the time that is left."""
        return Clock(share * (self._deadline - _STOPWATCH.now()))

    def stop(self) -> None:
        self._deadline = -math.inf

    def check(self) -> None:
        if _STOPWATCH.now() >= self._deadline:
            raise OutOfTime
