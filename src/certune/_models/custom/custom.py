"""What all of a user's own objectives share: a declared space, a default, a range of losses, and failures."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from types import CodeType
from typing import Any, ClassVar

import numpy as np

from certune import theory
from certune._data.objects import Item, ObjectReader
from certune._errors import CertuneError, InputError
from certune._search.parameters import Declared, Values, checked_default, checked_space, is_number, shown
from certune._search.trials import Outcome
from certune._threads import in_parallel
from certune.theory._structures import not_a_structure

Job = tuple[Values, Item]
Run = Callable[[Sequence[Job]], list[Outcome]]


class FailedError(Exception):
    """An evaluation gave no loss, for the reason in the message."""


class Custom(ABC):
    kind: ClassVar[str]
    _error: ClassVar[type[CertuneError]] = CertuneError
    _rounding: ClassVar[float] = 1e-9
    """The share of its range by which a loss may stray outside."""

    def __init__(
        self,
        name: str,
        space: Declared,
        default: Mapping[str, Any] | None,
        loss_range: tuple[float, float],
        failure: float | None,
        structure: theory.Structure | None,
    ) -> None:
        self.name, self.space = name, checked_space(space)
        self.default = checked_default(self.space, default)
        self.loss_range = low, high = _checked_range(loss_range)
        if failure is not None and not (is_number(failure) and low <= failure <= high):
            raise InputError(
                f"failure must be a loss within loss_range, {low:g} to {high:g}, not {failure!r}."
            )
        self.failure = None if failure is None else float(failure)
        self.structure = _checked_structure(structure, len(self.space))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name}, {self.space!r})"

    @abstractmethod
    def evaluate(self, values: Values, item: Item, gradient: bool) -> tuple[Any, list[float] | None]:
        """The loss and, if it is wanted and known, its gradient in the values. It may raise FailedError."""

    @property
    @abstractmethod
    def identity(self) -> Any:
        """What a checkpoint compares, besides the options."""

    def reader(self, data: Any) -> ObjectReader:
        return ObjectReader(data)

    def inspect(self, item: Item) -> tuple[bool, list[str]]:
        """Whether the loss has gradients that a search can follow, and any warnings."""
        return False, []

    @contextmanager
    def running(self, threads: int, gradient: bool = False) -> Iterator[Run]:
        yield lambda jobs: in_parallel(lambda job: self.attempt(*job, gradient), jobs, threads)

    def attempt(self, values: Values, item: Item, gradient: bool = False) -> Outcome:
        try:
            loss, slopes = self.evaluate(dict(values), item, gradient)
        except FailedError as error:
            return self.failed(values, item, str(error), error.__cause__)
        return self.outcome(values, item, loss, slopes)

    def outcome(self, values: Values, item: Item, loss: Any, slopes: list[float] | None = None) -> Outcome:
        if isinstance(loss, np.ndarray | np.generic) and loss.size == 1:
            loss = loss.item()
        if not hasattr(loss, "__float__") or isinstance(loss, np.ndarray):
            raise InputError(f"{self._where(values, item)}, the loss is {loss!r:.80}. Return one number.")
        if not math.isfinite(loss := float(loss)):
            return self.failed(values, item, f"the loss is {loss}")
        low, high = self.loss_range
        rounding = self._rounding * max(abs(low), abs(high) if high < math.inf else 1)
        if not low - rounding <= loss <= high + rounding:
            raise InputError(
                f"{self._where(values, item)}, the loss is {loss:.10g}, which is outside loss_range, {low:g} to "
                f"{high:g}. Widen loss_range"
                + (", or end it with inf to have large losses clipped." if loss > high else ".")
            )
        return Outcome(min(max(loss, low), high), slopes)

    def failed(self, values: Values, item: Item, fault: str, cause: BaseException | None = None) -> Outcome:
        text = f"{self._where(values, item)}, {fault.rstrip('.')}."
        if self.failure is None:
            remedy = "Mend that, narrow the space, or give `failure`, the loss that a failure counts as."
            raise self._error(f"{text} {remedy}") from cause
        return Outcome(self.failure, None, text)

    def _where(self, values: Values, item: Item) -> str:
        return f"On the instance {item.name!r} at {shown(values)}"


def name_of(function: object, role: str) -> str:
    if not callable(function):
        raise InputError(f"{role} must be a function of two arguments, not {function!r:.80}.")
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    return name if name.isidentifier() else role


def code_of(function: object) -> Any:
    """Enough to notice that a function was edited. What it calls or closes over is not seen."""
    function = getattr(function, "func", function)
    code = function if isinstance(function, CodeType) else getattr(function, "__code__", None)
    if code is None:
        return repr(function) if isinstance(function, str | Real) else type(function).__name__
    return [code.co_code.hex(), code.co_names, [code_of(each) for each in code.co_consts]]


def _checked_range(pair: Any) -> tuple[float, float]:
    try:
        low, high = (float(end) for end in pair)
    except (TypeError, ValueError):
        low = high = 0.0
    if not -math.inf < low < high:
        raise InputError(
            f"loss_range is the least and the greatest loss, such as (0, 1) or (-5, inf), not {pair!r}."
        )
    return low, high


def _checked_structure(structure: object, hyperparameters: int) -> theory.Structure | None:
    if structure is None:
        return None
    if not isinstance(structure, theory.Structure):
        raise not_a_structure(structure)
    if not structure.has_bound:
        raise InputError(f"This {structure.kind} structure has an order but no explicit bound. Leave it out.")
    if structure.hyperparameters < hyperparameters:
        raise InputError(
            f"The structure counts {structure.hyperparameters} of the space's {hyperparameters} hyperparameters, "
            "so its bound would be false. Count them all."
        )
    return structure
