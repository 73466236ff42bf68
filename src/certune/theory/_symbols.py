"""Symbolic numbers for tracing: rational functions whose comparisons are answered by an `Oracle`."""

import math
import operator
from collections.abc import Callable
from numbers import Rational, Real
from typing import Any, NoReturn, Protocol

from flint import fmpq, fmpq_mpoly

from certune.theory._opaque import Opaque

_MOST_PRODUCTS = 2_000_000


class Oracle(Protocol):
    def record(self, value: "Symbol") -> None:
        """Note a value that the function computed."""

    def nonnegative(self, value: "Symbol") -> bool:
        """Choose the outcome of `value >= 0` on this branch."""

    def refuse(self, reason: str) -> NoReturn:
        """End the trace."""


def _arithmetic(operation: Callable[["Symbol", "Symbol"], "Symbol"]) -> tuple[Any, Any]:
    """An operator and its reflection, which accept plain numbers too."""

    def forward(self: "Symbol", other: object) -> Any:
        return operation(self, self.lift(other)) if isinstance(other, Symbol | Real) else NotImplemented

    def reflected(self: "Symbol", other: object) -> Any:
        return operation(self.lift(other), self) if isinstance(other, Real) else NotImplemented

    return forward, reflected


def _comparison(plain: Callable[[float, float], bool], test: Callable[["Symbol"], bool]) -> Any:
    def compare(self: "Symbol", other: object) -> Any:
        if isinstance(other, float) and math.isinf(other):
            # A running minimum often starts at infinity, and every real number compares with that as 0 does.
            return plain(0.0, other)
        return test(self - other) if isinstance(other, Symbol | Real) else NotImplemented

    return compare


class Symbol(Opaque):
    """numerator / denominator, in lowest terms and with a monic denominator."""

    def __init__(self, numerator: fmpq_mpoly, denominator: fmpq_mpoly, oracle: Oracle) -> None:
        if denominator.is_zero():
            oracle.refuse("The function divides by a value that is always zero. Guard that division.")
        common = numerator.gcd(denominator) * denominator.leading_coefficient()
        self.numerator, self.denominator = numerator / common, denominator / common
        self.oracle = oracle
        oracle.record(self)

    def lift(self, value: object) -> "Symbol":
        """`value` as a symbol. A float stands for the exact number that it holds."""
        if isinstance(value, Symbol):
            return value
        if isinstance(value, Rational):
            exact = fmpq(int(value.numerator), int(value.denominator))
        elif isinstance(value, Real) and math.isfinite(value):
            exact = fmpq(*float(value).as_integer_ratio())
        else:
            self.oracle.refuse(f"The function computes with {value!r}. Use finite numbers.")
        ring = self.numerator.context()
        return Symbol(ring.constant(exact), ring.constant(1), self.oracle)

    def text(self) -> str:
        if self.denominator.is_one():
            return str(self.numerator)
        return f"({self.numerator})/({self.denominator})"

    def _product(self, left: fmpq_mpoly, right: fmpq_mpoly) -> fmpq_mpoly:
        if len(left) * len(right) > _MOST_PRODUCTS:
            self.oracle.refuse(
                f"The function multiplies polynomials of {len(left):,} and {len(right):,} terms, which is "
                "too large to trace. State its degree and predicates in theory.Algorithm instead."
            )
        return left * right

    def _plus(self, other: "Symbol") -> "Symbol":
        if self.denominator == other.denominator:
            return Symbol(self.numerator + other.numerator, self.denominator, self.oracle)
        numerator = self._product(self.numerator, other.denominator)
        numerator = numerator + self._product(other.numerator, self.denominator)
        return Symbol(numerator, self._product(self.denominator, other.denominator), self.oracle)

    def _times(self, other: "Symbol") -> "Symbol":
        numerator = self._product(self.numerator, other.numerator)
        return Symbol(numerator, self._product(self.denominator, other.denominator), self.oracle)

    def _inverse(self) -> "Symbol":
        return Symbol(self.denominator, self.numerator, self.oracle)

    def _nonnegative(self) -> bool:
        return self.oracle.nonnegative(self)

    def __neg__(self) -> "Symbol":
        return Symbol(-self.numerator, self.denominator, self.oracle)

    def __pos__(self) -> "Symbol":
        return self

    def __abs__(self) -> "Symbol":
        return self if self._nonnegative() else -self

    def __bool__(self) -> bool:
        return not (self._nonnegative() and (-self)._nonnegative())

    def __pow__(self, exponent: Any) -> "Symbol":
        if not isinstance(exponent, Real) or exponent % 1 != 0:
            self._not_rational("takes a power that is not a whole number")
        base = self._inverse() if exponent < 0 else self
        result = self.lift(1)
        for bit in f"{abs(math.floor(exponent)):b}":
            result = result._times(result)
            if bit == "1":
                result = result._times(base)
        return result

    def outside(self, action: str) -> NoReturn:
        self.oracle.refuse(f"The function {action}. Use only + − × ÷, whole powers and comparisons.")

    def _not_rational(self, action: str) -> NoReturn:
        self.oracle.refuse(
            f"The function {action}, and Theorem A.1 counts only + − × ÷, whole powers and comparisons. With one "
            "hyperparameter, exact.pieces(function, low, high) takes powers and exponentials too."
        )

    def __rpow__(self, base: object) -> NoReturn:
        self._not_rational("has a variable exponent")

    def exp(self) -> NoReturn:
        self._not_rational("takes an exponential, a logarithm or a root")

    log = sqrt = exp

    __add__, __radd__ = _arithmetic(_plus)
    __sub__, __rsub__ = _arithmetic(lambda left, right: left._plus(-right))
    __mul__, __rmul__ = _arithmetic(_times)
    __truediv__, __rtruediv__ = _arithmetic(lambda left, right: left._times(right._inverse()))

    __ge__ = _comparison(operator.ge, lambda gap: gap._nonnegative())
    __lt__ = _comparison(operator.lt, lambda gap: not gap._nonnegative())
    __le__ = _comparison(operator.le, lambda gap: (-gap)._nonnegative())
    __gt__ = _comparison(operator.gt, lambda gap: not (-gap)._nonnegative())
    __eq__ = _comparison(operator.eq, lambda gap: not gap)
    __ne__ = _comparison(operator.ne, bool)
    __hash__ = Opaque.__hash__
