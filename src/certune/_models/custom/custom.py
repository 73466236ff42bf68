"""What all of a user's own objectives share: a declared space, a default, a range of losses, and failures."""

import copy
import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from numbers import Real
from types import CodeType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from certune import theory
from certune._data.objects import Item, ObjectReader
from certune._errors import CertuneError, InputError
from certune._search.domain import Domain
from certune._search.parameters import Values, is_number, shown
from certune._search.trials import Outcome
from certune.theory._structures import not_a_structure

NEEDS_FEATURES = (
    "A result holds no code, so give a portfolio's again: certune.load(path, model=..., features=...)."
)


class Job(NamedTuple):
    values: Values
    item: Item
    seed: int | None = None
    cap: float = math.inf
    """The loss at which a timed run may be cut short."""


def run_seed(seed: int, name: str, fingerprint: int, repeat: int = 0) -> int:
    """All settings get the same, so that they are compared fairly. No other instance does, even under this name."""
    digest = hashlib.blake2b(repr((seed, name, int(fingerprint), repeat)).encode(), digest_size=8).digest()
    return 1 + int.from_bytes(digest) % (2**31 - 2)


Run = Callable[[Sequence[Job]], list[Outcome]]


class FailedError(Exception):
    """An evaluation gave no loss, for the reason in the message."""


class Custom(ABC):
    kind: ClassVar[str]
    _error: ClassVar[type[CertuneError]] = CertuneError
    _rounding: ClassVar[float] = 1e-9
    """The share of its range by which a loss may stray outside."""
    is_random = False
    """Whether each run takes a seed."""
    is_time = is_timed = False
    """Whether the loss is a time, and whether a run can then be cut short."""
    features: Callable[[Any], Any] | None = None
    """Of an instance, for a portfolio."""

    def __init__(
        self,
        name: str,
        domain: Domain,
        loss_range: tuple[float, float],
        failure: float | None,
        structure: theory.Structure | None,
    ) -> None:
        self.name, self.domain, self.space, self.default = name, domain, domain.space, domain.default
        self.loss_range = low, high = _checked_range(loss_range)
        if failure is not None and not (is_number(failure) and low <= failure <= high):
            raise InputError(
                f"failure must be a loss within loss_range, {low:g} to {high:g}, not {failure!r}. For a higher "
                "price, end loss_range with inf: a finite end that high would weaken the certificate."
            )
        self.ceiling = high
        """H, unless it is infinite."""
        self.failure = None if failure is None else float(failure)
        self.structure = _checked_structure(structure, len(self.space))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name}, {self.space!r})"

    @abstractmethod
    def running(self, threads: int, gradient: bool = False) -> AbstractContextManager[Run]:
        """A way to evaluate, with the gradients in the values if they are wanted and known."""

    @property
    @abstractmethod
    def identity(self) -> Any:
        """What a checkpoint compares, besides the options."""

    def reader(self, data: Any) -> ObjectReader:
        return ObjectReader(data)

    def inspect(self, item: Item) -> tuple[bool, list[str]]:
        """Whether the loss has gradients that a search can follow, and any warnings."""
        return False, []

    def arguments(self, job: Job) -> tuple[Any, ...]:
        """Of the call that a worker process makes for it."""
        return (dict(job.values), job.item.value, *[job.seed] * self.is_random)

    def outcome(self, job: Job, loss: Any, slopes: list[float] | None = None) -> Outcome:
        """From what that call returned."""
        if isinstance(loss, np.ndarray | np.generic) and loss.size == 1:
            loss = loss.item()
        if not hasattr(loss, "__float__") or isinstance(loss, np.ndarray):
            raise InputError(f"{self._where(job)}, the loss is {loss!r:.80}. Return one number.")
        if not math.isfinite(loss := float(loss)):
            return self.failed(job, f"the loss is {loss}")
        self.require_in_range(loss, lambda: self._where(job))
        return Outcome(min(max(loss, self.loss_range[0]), self.loss_range[1]), slopes)

    def require_in_range(self, loss: float, where: Callable[[], str]) -> None:
        low, high = self.loss_range
        rounding = self._rounding * max(abs(low), abs(high) if high < math.inf else 1)
        if not low - rounding <= loss <= high + rounding:
            raise InputError(
                f"{where()}, the loss is {loss:.10g}, which is outside loss_range, {low:g} to "
                f"{high:g}. Widen loss_range"
                + (", or end it with inf to have large losses clipped." if loss > high else ".")
            )

    def failed(self, job: Job, fault: str, cause: BaseException | None = None) -> Outcome:
        text = f"{self._where(job)}, {fault.rstrip('.')}."
        if self.failure is None:
            remedy = "Mend that, narrow the space, or give `failure`, the loss that a failure counts as."
            raise self._error(f"{text} {remedy}") from cause
        return Outcome(self.failure, None, text)

    def _where(self, job: Job) -> str:
        seed = f" with the seed {job.seed}" * self.is_random
        return f"On the instance {job.item.name!r} at {shown(job.values)}{seed}"


def with_features(model: object, features: Callable[[Any], Any] | None) -> object:
    if features is None:
        return model
    if not isinstance(model, Custom):
        raise InputError(
            "features is for the portfolio of one ct.Function or ct.Convex. Give that as the model."
        )
    if not callable(features):
        raise InputError(f"features must be a function of an instance, not {features!r:.80}.")
    model = copy.copy(model)
    model.features = features
    return model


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
