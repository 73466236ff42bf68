"""The limits on one call, and the meter that every loop reports to."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from certune._errors import CertuneError, InputError

_SECONDS_BETWEEN_REPORTS = 3.0
_REMEDY = "or use fewer variables, lower degrees or fewer digits."


class BudgetError(CertuneError):
    """An exact computation was stopped by its `Budget`. Nothing is known about its answer."""


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What one call may spend.

    `seconds` is wall time, `cells` counts every cell built, and `bits` limits the size of any one
    polynomial (terms × bits of a coefficient). Every few seconds `progress` is called with a line of
    text; True prints that line to standard error.
    """

    seconds: float = 60.0
    cells: int = 1_000_000
    bits: int = 10_000_000
    progress: bool | Callable[[str], object] = True

    def __post_init__(self) -> None:
        for name in ("seconds", "cells", "bits"):
            limit = getattr(self, name)
            if isinstance(limit, bool) or not isinstance(limit, int | float) or not limit > 0:
                raise InputError(f"The budget's {name} must be a positive number, not {limit!r}.")


class Meter:
    """What a running call has spent."""

    def __init__(self, budget: Budget, task: str) -> None:
        self.budget = budget
        self.task = task
        self.cells = 0
        self.started = time.monotonic()
        self._next_report = _SECONDS_BETWEEN_REPORTS

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def deadline(self, share: float) -> float:
        """The elapsed time at which a share of what is now left will be gone."""
        return (1 - share) * self.elapsed + share * self.budget.seconds

    def tick(self, cells: int) -> None:
        self.cells += cells
        elapsed = self.elapsed
        if elapsed > self.budget.seconds:
            raise BudgetError(
                f"The time budget of {self.budget.seconds:g} s ran out while {self.task}. "
                f"Allow more `seconds`, {_REMEDY}"
            )
        if self.cells > self.budget.cells:
            raise BudgetError(
                f"The budget of {self.budget.cells:,} cells ran out while {self.task}. "
                f"Allow more `cells`, {_REMEDY}"
            )
        if elapsed > self._next_report and self.budget.progress:
            self._next_report = elapsed + _SECONDS_BETWEEN_REPORTS
            line = f"{self.task}: {self.cells:,} cells, {elapsed:.0f} s of {self.budget.seconds:g} s"
            if callable(self.budget.progress):
                self.budget.progress(line)
            else:
                print(line, file=sys.stderr)


_running: ContextVar[Meter | None] = ContextVar("meter", default=None)


@contextmanager
def spending(budget: Budget | None, task: str) -> Iterator[Meter]:
    """Meter a block of work. Without a budget of its own, an inner block draws on the outer one."""
    if budget is not None and not isinstance(budget, Budget):
        raise InputError(f"The budget must be a Budget, such as Budget(seconds=10), not {budget!r}.")
    outer = _running.get()
    if outer is not None and budget is None:
        interrupted, outer.task = outer.task, task
        try:
            yield outer
        finally:
            outer.task = interrupted
        return
    meter = Meter(budget or Budget(), task)
    token = _running.set(meter)
    try:
        yield meter
    finally:
        _running.reset(token)


def tick(cells: int = 0) -> None:
    if (meter := _running.get()) is not None:
        meter.tick(cells)


def check_size(bits: int) -> None:
    """Refuse a polynomial too large to factor: compiled code cannot be stopped once it has begun."""
    if (meter := _running.get()) is None:
        return
    if bits > meter.budget.bits:
        raise BudgetError(
            f"A polynomial of about {bits:,} bits, above the budget of {meter.budget.bits:,}, arose while "
            f"{meter.task}. Allow more `bits`, {_REMEDY}"
        )
    meter.tick(0)
