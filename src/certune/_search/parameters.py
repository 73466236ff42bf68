"""The kinds of hyperparameter that users declare for an objective of their own."""

import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from certune import _options
from certune._arrays import Floats
from certune._errors import InputError, listed
from certune._search.rules import Rule
from certune._search.space import Box, Number, Parameter

Option = str | int | float | bool | None
Values = dict[str, Any]


@dataclass(frozen=True)
class Range(Number):
    """A number from `low` to `high`, both included. With `log`, it is searched by its logarithm.

    With `when`, such as {"rule": ["anneal"]}, it is active only for those values of others.
    """

    _: KW_ONLY
    log: bool = False
    integer: bool = False
    when: Any = None

    def __post_init__(self) -> None:
        ends = self.low, self.high
        if not all(map(is_number, ends)) or not self.low < self.high:
            raise InputError(f"A Range needs two finite numbers, the lower one first, not {ends!r}.")
        if _options.flag("log", self.log) and self.low <= 0:
            raise InputError(f"A Range with log=True needs ends above 0, not {ends!r}.")
        if _options.flag("integer", self.integer) and any(end != int(end) for end in ends):
            raise InputError(f"A Range with integer=True needs whole ends, not {ends!r}.")
        for name, end in zip(("low", "high"), ends, strict=True):
            object.__setattr__(self, name, int(end) if self.integer else float(end))
        object.__setattr__(self, "when", None if self.when is None else Rule.of(self.when))

    def value(self, entries: Floats) -> float:
        return round(entries[0]) if self.integer else float(entries[0])

    def middle(self) -> float:
        middle = math.sqrt(self.low) * math.sqrt(self.high) if self.log else self.low / 2 + self.high / 2
        return self.value(self.entries(middle))

    def checked(self, name: str, value: Any) -> float:
        if (
            not is_number(value)
            or not self.low <= value <= self.high
            or (self.integer and value != int(value))
        ):
            kind = "a whole number" if self.integer else "a number"
            raise InputError(
                f"{name} must be {kind} from {self.low:.15g} to {self.high:.15g}, not {value!r}."
            )
        return self.value(self.entries(value))


@dataclass(frozen=True, init=False)
class Choice(Parameter):
    """One of some options, in no order. Each is text, a number, True, False or None, so that it can be saved.

    `when` is as for a `Range`.
    """

    options: tuple[Option, ...]
    when: Rule | None

    def __init__(self, options: Iterable[Option], *, when: Any = None) -> None:
        if isinstance(options, str | Set | Mapping) or not isinstance(options, Iterable):
            raise InputError(f"A Choice needs a list of options, such as ['first', 'best'], not {options!r}.")
        plain = tuple(each.item() if isinstance(each, np.generic) else each for each in options)
        for each in plain:
            if not (each is None or isinstance(each, str | bool) or is_number(each)):
                raise InputError(
                    f"The option {each!r} could not be saved. Give it a name, and look the name up in your function."
                )
        if not plain or len(set(plain)) < len(plain):
            raise InputError(f"A Choice needs one or more options that all differ, not {list(plain)!r}.")
        object.__setattr__(self, "options", plain)
        object.__setattr__(self, "when", None if when is None else Rule.of(when))

    @property
    def box(self) -> Box:
        return Box(np.zeros(1), np.array([len(self.options) - 1.0]), log=False)

    def value(self, entries: Floats) -> Option:
        return self.options[int(np.rint(entries[0]))]

    def entries(self, value: Any) -> Floats:
        return np.array([self.options.index(value)], dtype=np.float64)

    def middle(self) -> Option:
        return self.options[0]

    def checked(self, name: str, value: Any) -> Option:
        if not isinstance(value, Option | np.generic) or value not in self.options:
            raise InputError(f"{name} must be one of {listed(self.options, most=12)}, not {value!r}.")
        return self.value(self.entries(value))


Declared = Mapping[str, Range | Choice]


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def shown(values: Values) -> str:
    """In full, so that a failure can be repeated."""
    return ", ".join(f"{name}={value!r}" for name, value in values.items())
