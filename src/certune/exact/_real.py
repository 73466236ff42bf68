"""Exact real numbers, and reading the user's numbers exactly."""

import math
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias

from flint import fmpq, fmpq_poly

from certune._algebra.budget import spending
from certune._algebra.numbers import Number, compare, enclosure, product, reciprocal, total
from certune._algebra.printing import approximation, closed_form, decimal, exact_text
from certune._algebra.roots import Root, real_roots
from certune._errors import InputError, listed, unknown_name
from certune.exact import _limits

_NUMBER = re.compile(r"[+-]?(?:\d+/\d+|(?:\d+\.?\d*|\.\d+)(?:[eE]([+-]?\d+))?)", re.ASCII)
# Results of arithmetic up to this degree get their minimal polynomial at once, so chains stay shallow.
_RESOLVED_DEGREE = 16


def brief(value: object) -> str:
    text = "a huge integer" if isinstance(value, int) and value.bit_length() > 4000 else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def read_rational(value: object, what: str) -> fmpq:
    """Text is read as written, and a float as the decimal that it prints as: 0.1 is 1/10."""
    if isinstance(value, Real):
        if not value.is_rational:
            raise InputError(f"{what} is irrational. Give a fraction or a decimal.")
        value = value.as_fraction()
    if isinstance(value, numbers.Rational):
        exact = fmpq(int(value.numerator), int(value.denominator))
        if exact.height_bits() > _limits.COEFFICIENT_BITS:
            raise InputError(f"{what} has more than {_limits.COEFFICIENT_BITS:,} bits. Round it.")
        return exact
    text = str(value).strip() if isinstance(value, str | Decimal | numbers.Real) else ""
    match = _NUMBER.fullmatch(text[: _limits.DIGITS + 1])
    if match is None or re.search(r"/0+$", text):
        raise InputError(f"{what} is {brief(value)}. Give a finite number, such as 3, 0.25 or 1/3.")
    if len(text) > _limits.DIGITS or len(text) + abs(int(match[1] or 0)) > _limits.DIGITS:
        raise InputError(f"{what} needs more than {_limits.DIGITS:,} digits. Round or rescale it.")
    fraction = Fraction(text)
    return fmpq(fraction.numerator, fraction.denominator)


def read_number(value: object, what: str) -> Number:
    return value._number if isinstance(value, Real) else Root.of(read_rational(value, what))


def read_point(point: object, names: Sequence[str], kind: str) -> list[Root]:
    return [number.resolved() for number in read_coordinates(point, names, kind)]


def read_coordinates(point: object, names: Sequence[str], kind: str) -> list[Number]:
    """Coordinates by name, or in order."""
    if isinstance(point, Mapping):
        for name in point:
            if name not in names:
                raise unknown_name(kind, name, names)
        if missing := [name for name in names if name not in point]:
            raise InputError(f"There is no value for {listed(missing)}. Give one for each {kind}.")
        values = [point[name] for name in names]
    else:
        is_sequence = hasattr(point, "__len__") and not isinstance(point, str | set | frozenset)
        values = list(point) if is_sequence else [point]  # type: ignore[call-overload]
        if len(values) != len(names):
            raise InputError(f"There are {len(values)} values for {listed(names)}. Give one for each {kind}.")
    return [read_number(value, f"The {kind} {name!r}") for name, value in zip(names, values, strict=True)]


def as_fraction(value: fmpq) -> Fraction:
    return Fraction(int(value.p), int(value.q))


def real(number: Number) -> "Real":
    wrapped = Real.__new__(Real)
    wrapped._number = number
    return wrapped


def written_out(number: "Real", highest_degree: int) -> str | None:
    """The number itself, or None if its minimal polynomial may be too large to find."""
    return exact_text(number._root()) if number._number.degree <= highest_degree else None


def named(names: Sequence[str], values: Sequence[Number]) -> dict[str, "Real"]:
    return {name: real(value) for name, value in zip(names, values, strict=True)}


def _operand(value: object) -> Number | None:
    if isinstance(value, Real):
        return value._number
    if isinstance(value, numbers.Rational):
        return Root.of(fmpq(int(value.numerator), int(value.denominator)))
    return None


def _arithmetic(
    exactly: Callable[[Number, Number], Number], roughly: Callable[[float, float], float]
) -> tuple[Callable[["Real", Any], Any], Callable[["Real", Any], Any]]:
    """An operator and its reflection. As with Fraction, a float operand gives a float."""

    def apply(left: Any, right: Any) -> Any:
        if isinstance(left, float) or isinstance(right, float):
            return roughly(float(left), float(right))
        one, other = _operand(left), _operand(right)
        if one is None or other is None:
            return NotImplemented
        with spending(None, "doing arithmetic"):
            result = exactly(one, other)
            return real(result.resolved() if result.degree <= _RESOLVED_DEGREE else result)

    return apply, lambda right, left: apply(left, right)


def _comparison(*orders: int) -> Callable[["Real", Any], bool]:
    def test(number: "Real", other: Any) -> Any:
        if isinstance(other, float | Decimal):
            if other != other or abs(other) == math.inf:
                return other == other and (-1 if other > 0 else 1) in orders
            other = Fraction(other)
        if (operand := _operand(other)) is None:
            return NotImplemented
        with spending(None, "comparing numbers"):
            return compare(number._number, operand) in orders

    return test


class Real:
    """A real algebraic number. It compares exactly with others, and with ints, Fractions and floats.

    `Real("1/3")` and `Real(0.1)` are rational; `Real.roots([-2, 0, 1])` gives −√2 and √2.
    """

    __slots__ = ("_number",)
    _number: Number

    def __init__(self, value: "Rational") -> None:
        self._number = read_number(value, "The number")

    @staticmethod
    def roots(coefficients: Sequence["Rational"]) -> tuple["Real", ...]:
        """The distinct real roots of c₀ + c₁x + c₂x² + …, in increasing order."""
        poly = fmpq_poly([read_rational(value, "A coefficient") for value in coefficients])
        if poly.is_zero():
            raise InputError("Every number is a root of the zero polynomial. Give a nonzero coefficient.")
        with spending(None, "finding roots"):
            return tuple(real(root) for root in real_roots(poly))

    def _root(self) -> Root:
        with spending(None, "finding a minimal polynomial"):
            return self._number.resolved()

    @property
    def minimal_polynomial(self) -> tuple[int, ...]:
        """Coprime integer coefficients, the constant first."""
        return tuple(int(value) for value in self._root().minimal.coeffs())

    @property
    def is_rational(self) -> bool:
        return self._root().rational is not None

    def as_fraction(self) -> Fraction:
        if (value := self._root().rational) is None:
            raise InputError(f"{self} is irrational. Use enclosure() for fractions on either side of it.")
        return as_fraction(value)

    def enclosure(self, bits: int = 64) -> tuple[Fraction, Fraction]:
        """Fractions at most 2^−bits apart, with the number between them."""
        with spending(None, "enclosing a number"):
            low, high = enclosure(self._number, max(bits, 0) + 1)
        if low != high:
            scale = 4 << max(bits, 0)
            low, high = fmpq((low * scale).floor(), scale), fmpq((high * scale).ceil(), scale)
        return as_fraction(low), as_fraction(high)

    def __float__(self) -> float:
        with spending(None, "rounding a number"):
            return float(as_fraction(approximation(self._number, 80)))

    def __str__(self) -> str:
        with spending(None, "printing a number"):
            text = closed_form(self._number)
            if text is not None and self.is_rational:
                return text
            digits = decimal(self._number)
        return f"{digits:g}…" if text is None else f"{text} ≈ {digits:g}"

    def __repr__(self) -> str:
        return f"Real({self})"

    def __format__(self, specification: str) -> str:
        if not specification or specification[-1] not in "eEfFgG%":
            return format(str(self), specification)
        with spending(None, "printing a number"):
            return format(decimal(self._number, 120), specification)

    def __hash__(self) -> int:
        return hash(self.as_fraction() if self.is_rational else self.minimal_polynomial)

    def __reduce__(self) -> tuple[Any, ...]:
        root = self._root()
        return _restored, (self.minimal_polynomial, as_fraction(root.low), as_fraction(root.high))

    def __bool__(self) -> bool:
        return self != 0

    def __neg__(self) -> "Real":
        number = self._number
        return real(-number if isinstance(number, Root) else total([number], -1))

    def __abs__(self) -> "Real":
        return -self if self < 0 else self

    def __pow__(self, exponent: int) -> "Real":
        if not isinstance(exponent, int):
            return NotImplemented
        if abs(exponent) > _limits.DEGREE:
            raise InputError(f"The exponent {brief(exponent)} is above the limit of {_limits.DEGREE}.")
        result = Real(1)
        for _ in range(abs(exponent)):
            result = result * self if exponent > 0 else result / self
        return result

    __add__, __radd__ = _arithmetic(lambda a, b: total([a, b]), lambda a, b: a + b)
    __sub__, __rsub__ = _arithmetic(lambda a, b: total([a, total([b], -1)]), lambda a, b: a - b)
    __mul__, __rmul__ = _arithmetic(product, lambda a, b: a * b)
    __truediv__, __rtruediv__ = _arithmetic(lambda a, b: product(a, reciprocal(b)), lambda a, b: a / b)
    __eq__ = _comparison(0)
    __lt__ = _comparison(-1)
    __le__ = _comparison(-1, 0)
    __gt__ = _comparison(1)
    __ge__ = _comparison(0, 1)


Rational: TypeAlias = int | Fraction | Decimal | float | str | Real
Coordinates: TypeAlias = Mapping[str, Rational] | Sequence[Rational]


def _restored(minimal: tuple[int, ...], low: Fraction, high: Fraction) -> Real:
    within = (fmpq(low.numerator, low.denominator), fmpq(high.numerator, high.denominator))
    return real(real_roots(fmpq_poly(list(minimal)), within)[0])
