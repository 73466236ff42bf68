"""Checks on the numbers that describe a structure or a question about it."""

import operator
from numbers import Rational, Real
from typing import Any

from certune._errors import InputError


def whole_number(name: str, value: Any, least: int = 1) -> int:
    """`value` as a Python integer, so that arithmetic on a NumPy one cannot wrap around."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise InputError(f"{name} is {value!r}. Give a whole number of at least {least}.")
    return operator.index(value)


def dimension(name: str, value: Any) -> int:
    """A number of variables or rows. These become exponents, which Arb needs in a machine word."""
    size = whole_number(name, value)
    if size > 10**12:
        raise InputError(f"{name} is too large. Give at most 10^12.")
    return size


def probability(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{name} is {value!r}. Give a probability above 0 and below 1, such as 0.05.")
    return float(value)


def share_of_clip(name: str, value: Any, least: float = 0.0) -> float:
    """A number in units of H, the largest loss."""
    if isinstance(value, bool) or not (isinstance(value, Real) and least <= float(value) <= 1):
        raise InputError(
            f"{name} is {value!r}. Give a share of the largest loss H, from {least:g} to 1, such as 0.1."
        )
    return float(value)


def exact_threshold(value: object) -> None:
    if not isinstance(value, Rational):
        raise InputError(f"The threshold is {value!r}. Give an int or a Fraction, which are exact.")
