"""Checks of single options, so that one fault reads the same everywhere."""

import math
from collections.abc import Hashable, Sequence
from numbers import Integral, Real
from typing import Any

from certune._errors import InputError, listed

EXTREMES = (1e-140, 1e140)  # squares must neither overflow nor vanish


def positive_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive, finite number, not {value!r}.")
    return float(value)


def share(name: str, value: object, *, zero: bool = False, one: bool = False) -> float:
    """A number between 0 and 1, with the ends allowed as asked."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if 0 < number < 1 or (zero and number == 0) or (one and number == 1):
            return number
    low, high = "at least 0" if zero else "above 0", "at most 1" if one else "below 1"
    raise InputError(f"{name} must be {low} and {high}, not {value!r}.")


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def flag(name: str, value: object) -> bool:
    """Text such as "no" is true to Python, so only what equals True or False will do."""
    if not isinstance(value, Hashable) or value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def choice(name: str, value: object, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {listed(choices, most=len(choices))}, not {value!r}.")
    return value


def positive_range(pair: Any) -> tuple[float, float]:
    try:
        low, high = (float(end) for end in pair)
    except (TypeError, ValueError):
        low = high = 0.0
    if not EXTREMES[0] <= low <= high <= EXTREMES[1]:
        raise InputError(f"Bounds are two positive, finite numbers with the smaller first, not {pair!r}.")
    return low, high
