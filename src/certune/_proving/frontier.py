"""The boxes that are still open, least bound first, in bounded memory."""

import heapq
import math
from itertools import count
from typing import NamedTuple

MOST_BOXES = 500_000


class Open(NamedTuple):
    bound: float
    serial: int  # breaks ties, oldest first
    ends: bytes  # the lower corner and then the upper, as doubles
    axis: int  # to split next
    cut: float
    unbounded: int


class Frontier:
    """Every point of the root box lies in an open box, or in one that was set aside with a bound ≥ `floor`."""

    def __init__(self) -> None:
        self._heap: list[Open] = []
        self._serials = count()
        self.floor, self._unbounded_at_floor = math.inf, 0
        self.overflowed = False

    def __len__(self) -> int:
        return len(self._heap)

    @property
    def least(self) -> tuple[float, int]:
        """The least bound of any box, and how many problems had no minorant there."""
        if self._heap and self._heap[0].bound < self.floor:
            return self._heap[0].bound, self._heap[0].unbounded
        return self.floor, self._unbounded_at_floor

    def set_aside(self, bound: float, unbounded: int) -> None:
        if bound < self.floor:
            self.floor, self._unbounded_at_floor = bound, unbounded

    def push(self, bound: float, ends: bytes, axis: int, cut: float, unbounded: int) -> None:
        heapq.heappush(self._heap, Open(bound, next(self._serials), ends, axis, cut, unbounded))
        if len(self._heap) > MOST_BOXES:
            self._heap.sort()  # a sorted list is a heap
            first = self._heap[MOST_BOXES // 2]
            self.set_aside(first.bound, first.unbounded)
            del self._heap[MOST_BOXES // 2 :]
            self.overflowed = True

    def pop(self, most: int, below: float) -> list[Open]:
        """Boxes whose splitting can still raise the least bound towards `below`."""
        taken: list[Open] = []
        while self._heap and len(taken) < most and self._heap[0].bound < min(below, self.floor):
            taken.append(heapq.heappop(self._heap))
        return taken

    def restore(self, boxes: list[Open]) -> None:
        for box in boxes:
            heapq.heappush(self._heap, box)
