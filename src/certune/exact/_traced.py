"""A hyperparameter that notes, as a function compares it, how far to the right each comparison keeps its outcome."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from numbers import Rational, Real
from typing import Any, NoReturn

import numpy as np
from flint import fmpq

from certune._algebra.exponentials import VARIABLE, Sum, UndecidedError, rational
from certune._algebra.zeros import Zero, sign_at, zeros
from certune.theory._opaque import Opaque, Refusal

_PLAIN = (float, int, Real, np.bool_)
_MOST_REMEMBERED = 500_000  # values and comparisons, each of about a kilobyte


class _Test:
    """The difference of two values. Its `sign` holds up to `next`, and `roots` has all its zeros up to `until`."""

    __slots__ = ("form", "next", "roots", "sign", "until")

    def __init__(self, form: Sum, start: Zero) -> None:
        self.form, self.next, self.until = form, start, start
        self.roots: list[Zero] = []
        self.sign = 0


class Sweep:
    """Answers comparisons at `start` or just right of it. `start` only moves right, so each is solved once."""

    def __init__(self, low: Zero, high: Zero) -> None:
        self.fault: str | None = None
        self.is_running = False
        self._high, self._remembered = high, _MOST_REMEMBERED
        self.begin(low, False)

    def begin(self, start: Zero, is_point: bool) -> "Traced":
        """The hyperparameter, for one run."""
        self._start, self._is_point = start, is_point
        self._ends, self._reach, self._defined = [self._high], self._high.above, self._high
        if self._remembered >= _MOST_REMEMBERED:
            self._values: dict[Sum, Traced] = {}
            self._remembered = 0
        return self.value(VARIABLE)

    def end(self) -> Zero:
        """Where the first of this run's comparisons turns."""
        return min(end for end in self._ends if end.below <= self._reach)

    def value(self, form: Sum) -> "Traced":
        self._remembered += 1
        if (found := self._values.get(form)) is None:
            found = self._values[form] = Traced(form, self)
        return found

    def test(self, left: Sum, right: Sum) -> _Test:
        self._remembered += 1
        return _Test(self.decided(lambda: (left - right).cleared()), self._start)

    def sign(self, test: _Test, guards: bool = False) -> int:
        """`guards` says that a division, a logarithm or a power is defined only while this sign lasts."""
        if test.next.below <= self._start.above and not self.decided(self._advance, test):
            return 0
        if (turn := test.next) is not self._high:
            if turn.below <= self._reach:
                self._ends.append(turn)
                self._reach = min(self._reach, turn.above)
            if guards:
                self._defined = self.decided(min, self._defined, turn)
        return test.sign

    def _advance(self, test: _Test) -> bool:
        """Bring a test up to `start`. False if the run is at one of its zeros."""
        start, is_stale = self._start, False
        if not start < test.until:
            test.until, is_stale = self._defined, True
            test.roots = zeros(test.form, start.number.low, test.until.number.high)[::-1]
        while test.roots and (side := test.roots[-1].compare(start)) <= 0:
            if side == 0 and self._is_point:
                test.next = start
                return False
            test.roots.pop()
            is_stale = True
        if is_stale:
            test.next = min([test.until, *test.roots[-1:]])
            test.sign = sign_at(test.form, start.before(test.next))
        return True

    def decided(self, ask: Callable[..., Any], *arguments: object) -> Any:
        """No failure of the algebra may reach the function, which could catch it and go on."""
        try:
            return ask(*arguments)
        except UndecidedError as error:
            self.refuse(f"The function cannot be traced exactly: {error}. Narrow the range, or simplify it.")
        except Exception as error:
            self.fault = self.fault or str(error)
            raise Refusal from error

    def refuse(self, reason: str) -> NoReturn:
        self.fault = self.fault or reason
        raise Refusal


def _key(value: object) -> object:
    """What a result is remembered under. None for what is no number."""
    if type(value) is Traced:
        return value.key
    return value if isinstance(value, _PLAIN) else None


def _reciprocal(form: Sum, sign: int) -> Sum:
    return (form.scaled(sign) ** -1).scaled(sign)


def _exponential(base: Sum, exponent: Sum) -> Sum:
    return (exponent * base.log()).exp()


def _arithmetic(exact: Callable[[Sum, Sum], Sum], unbounded: Callable[["Traced", float], Any]) -> Any:
    def operate(self: "Traced", other: Any) -> Any:
        if (found := self.known.get(key := (exact, _key(other)))) is not None:
            return found
        if (form := self.operand(other)) is None:
            return NotImplemented
        return self.derived(key, exact, self.form, form) if isinstance(form, Sum) else unbounded(self, form)

    return operate


def _comparison(holds: Callable[[float, float], bool]) -> Any:
    def compare(self: "Traced", other: Any) -> Any:
        if (found := self.tests.get(key := other.key if type(other) is Traced else _key(other))) is None:
            if (form := self.operand(other)) is None:
                return NotImplemented
            if not isinstance(form, Sum):  # every real number compares with infinity as 0 does
                return holds(0.0, form)
            found = self.tests[key] = self.sweep.test(self.form, form), 1
            if type(other) is Traced:
                other.tests[self.key] = found[0], -1
        return holds(self.sweep.sign(found[0]) * found[1], 0)

    return compare


class Traced(Opaque):
    """A function of the hyperparameter. It remembers its results, since the next run repeats most of this one."""

    def __init__(self, form: Sum, sweep: Sweep) -> None:
        self.form, self.sweep, self.key = form, sweep, object()
        self.known: dict[object, Traced] = {}
        self.tests: dict[object, tuple[_Test, int]] = {}  # with −1 where the sides are swapped

    def derived(self, key: object, make: Callable[..., Sum], *arguments: object) -> "Traced":
        if (found := self.known.get(key)) is None:
            found = self.known[key] = self.sweep.value(self.sweep.decided(make, *arguments))
        return found

    def operand(self, other: Any) -> Sum | float | None:
        """A number exactly, unless it is infinite or NaN. None for anything else."""
        if type(other) is Traced:
            if other.sweep is not self.sweep:
                self.sweep.refuse(
                    "The function mixes two traced numbers. Trace one hyperparameter at a time."
                )
            return other.form
        if isinstance(other, Rational):
            return Sum.of(fmpq(int(other.numerator), int(other.denominator)))
        if not isinstance(other, _PLAIN):
            return None
        return Sum.of(rational(number)) if math.isfinite(number := float(other)) else number

    def outside(self, action: str) -> NoReturn:
        self.sweep.refuse(
            f"The function {action}, which hides from the trace how its result depends on the hyperparameter. "
            "Use arithmetic, **, comparisons, np.exp, np.log and np.sqrt, on numbers or on arrays of dtype=object."
        )

    def __repr__(self) -> str:
        return (
            self.outside("prints a value, or turns it into text")
            if self.sweep.is_running
            else super().__repr__()
        )

    def _sign(self, guards: bool = False) -> int:
        if (found := self.tests.get(0)) is None:
            found = self.tests[0] = self.sweep.test(self.form, Sum.of(0)), 1
        return self.sweep.sign(found[0], guards)

    def _undefined(self, action: str) -> NoReturn:
        self.sweep.refuse(f"The function {action}. Narrow the range, or test the value first.")

    def _inverse(self) -> "Traced":
        if not (sign := self._sign(guards=True)):  # Python would raise, and NumPy would go on with infinity
            self._undefined("divides by zero")
        return self.derived(sign, _reciprocal, self.form, sign)

    def __truediv__(self, other: Any) -> Any:
        if (found := self.known.get(key := ("/", _key(other)))) is not None:
            return found
        if (form := self.operand(other)) is None:
            return NotImplemented
        if not isinstance(form, Sum):
            return self * (1 / form)
        if type(other) is Traced:
            return self * other._inverse()
        found = self.known[key] = self * self.sweep.value(form)._inverse()
        return found

    def __rtruediv__(self, other: Any) -> Any:
        return self._inverse().__mul__(other)

    def __pow__(self, other: Any) -> Any:
        if type(other) is Traced:
            return 0.0**other if not self._sign(guards=True) else (other * self.log()).exp()
        if (form := self.operand(other)) is None:
            return NotImplemented
        if not isinstance(form, Sum):
            self._undefined(f"has the exponent {form}")
        exponent = Fraction(other if isinstance(other, Fraction) else float(other))
        if exponent < 0:
            return self._inverse() ** -exponent if exponent % 1 == 0 else (self.log() * exponent).exp()
        if exponent % 1 and (sign := self._sign(guards=True)) <= 0:
            return self._undefined("takes a root of a negative number") if sign else self * 0
        return self.derived(("power", exponent), pow, self.form, exponent)

    def __rpow__(self, other: Any) -> Any:
        if (found := self.known.get(key := ("exponent", _key(other)))) is not None:
            return found
        if (form := self.operand(other)) is None:
            return NotImplemented
        if not isinstance(form, Sum) or other < 0:
            self._undefined(f"raises {other} to a variable power")
        if not other:
            sign = self._sign()
            return self._undefined("divides by zero") if sign < 0 else self * 0 + (sign == 0)
        return self.derived(key, _exponential, form, self.form)

    # NumPy's functions call the methods of these names.
    def exp(self) -> "Traced":
        return self.derived("exp", self.form.exp)

    def log(self) -> "Traced":
        if self._sign(guards=True) <= 0:
            self._undefined("takes a logarithm or a power of a number that is not positive")
        return self.derived("log", self.form.log)

    def sqrt(self) -> Any:
        return self**0.5

    def exp2(self) -> Any:
        return 2**self

    def expm1(self) -> Any:
        return self.exp() - 1

    def log1p(self) -> Any:
        return (self + 1).log()

    def log2(self) -> Any:
        return self.log() / (self * 0 + 2).log()

    def log10(self) -> Any:
        return self.log() / (self * 0 + 10).log()

    def tanh(self) -> Any:
        return 1 - 2 / ((2 * self).exp() + 1)

    def conjugate(self) -> "Traced":
        return self

    __pos__ = conjugate

    def __neg__(self) -> "Traced":
        return self.derived("negative", self.form.scaled, -1)

    def __abs__(self) -> "Traced":
        return -self if self._sign() < 0 else self

    def __bool__(self) -> bool:
        return bool(self._sign())

    __add__ = __radd__ = _arithmetic(lambda a, b: a + b, lambda _, far: far)
    __sub__ = _arithmetic(lambda a, b: a - b, lambda _, far: -far)
    __rsub__ = _arithmetic(lambda a, b: b - a, lambda _, far: far)
    __mul__ = __rmul__ = _arithmetic(lambda a, b: a * b, lambda self, far: self._sign() * far)

    __lt__, __le__, __eq__ = map(_comparison, (operator.lt, operator.le, operator.eq))
    __gt__, __ge__, __ne__ = map(_comparison, (operator.gt, operator.ge, operator.ne))
    __hash__ = Opaque.__hash__
