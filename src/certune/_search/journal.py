"""The steps of a run that are done, so that a run which was stopped can go on from them."""

from collections.abc import Callable
from typing import Any


class Journal:
    """Steps must come in a fixed order, give plain data, and leave nothing else behind that later ones use."""

    def __init__(
        self, done: list[Any] | None = None, save: Callable[[list[Any]], None] | None = None
    ) -> None:
        self._done, self._save, self._next = list(done or ()), save, 0

    def step(self, compute: Callable[[], Any]) -> Any:
        if self._next == len(self._done):
            self._done.append(compute())
            if self._save:
                self._save(self._done)
        self._next += 1
        return self._done[self._next - 1]
