"""Arithmetic on algebraic numbers, with minimal polynomials found only when they are needed."""

import math
from collections.abc import Callable, Iterable, Sequence

from flint import arb, ctx, fmpq, fmpq_poly, fmpz

from certune._algebra.budget import tick
from certune._algebra.fields import Element, Field, trimmed
from certune._algebra.polynomials import multivariate, ring_of, univariate
from certune._algebra.projection import resultant
from certune._algebra.roots import Root, ends, identify

_PLANE = ring_of(("operand", "result"))


class Deferred:
    """A number known by its enclosures. Most comparisons need no more; equality needs the root itself.

    The value of a sum over many instances has a minimal polynomial far too large to write down.
    """

    __slots__ = ("_root", "ball", "degree", "find")
    rational = None

    def __init__(self, ball: Callable[[int], arb], find: Callable[[], fmpq_poly], degree: int) -> None:
        self.ball = ball
        self.find = find
        self.degree = degree  # a rough upper limit, which only says whether resolving is cheap
        self._root: Root | None = None

    def resolved(self) -> Root:
        if self._root is None:
            self._root = identify(self.find(), self.ball)
        return self._root


Number = Root | Deferred


def enclosure(number: Number, bits: int) -> tuple[fmpq, fmpq]:
    """Rational ends at most 2^−bits apart."""
    if number.rational is not None:
        return number.rational, number.rational
    precision = bits + 16
    while True:
        with ctx.workprec(precision + 32):
            ball = number.ball(precision)
        if ball.is_finite():
            low, high = ends(ball)
            if (high - low) * 2**bits <= 1:
                return low, high
        tick()
        precision *= 2


def compare(first: Number, second: Number) -> int:
    if first is second:
        return 0
    if isinstance(first, Deferred) or isinstance(second, Deferred):
        for bits in (48, 256):
            (low, high), (other_low, other_high) = enclosure(first, bits), enclosure(second, bits)
            if high < other_low or other_high < low:
                return -1 if high < other_low else 1
    return first.resolved().compare(second.resolved())


def quotient(field: Field, above: Element, below: Element) -> Number:
    """above/below, for elements of a field."""
    if above.is_zero():
        return Root.of(0)
    ratio = above.leading_coefficient() / below.leading_coefficient()
    if above == below * ratio:
        return Root.of(ratio)
    return Deferred(
        lambda bits: field.ball(above, bits) / field.ball(below, bits),
        lambda: field.norm(trimmed([-above, below])),
        field.degree,
    )


def fraction_at(above: fmpq_poly, below: fmpq_poly, at: Root) -> Number:
    """The value of a rational function, away from its poles."""
    if at.rational is not None:
        return Root.of(above(at.rational) / below(at.rational))
    field = Field(at)
    if at.degree > 8:
        # Reducing by a large minimal polynomial would only swell the coefficients.
        return Deferred(
            lambda bits: field.ball(above, bits) / field.ball(below, bits),
            lambda: field.norm([-above % field.modulus, below % field.modulus]),
            at.degree,
        )
    return quotient(field, above % field.modulus, below % field.modulus)


def total(numbers: Iterable[Number], scale: fmpq | int = 1) -> Number:
    """scale × the sum."""
    every = list(numbers)
    offset = sum((number.rational for number in every if number.rational is not None), fmpq(0))
    rest = [number for number in every if number.rational is None]
    if not rest or scale == 0:
        return Root.of(offset * scale)
    if len(rest) == 1 and offset == 0 and scale == 1:
        return rest[0]

    def ball(terms: Sequence[Number], bits: int) -> arb:
        return sum((number.ball(bits) for number in terms), arb(0))

    def find() -> fmpq_poly:
        operand, result = _PLANE.gens()
        partial = rest[0].resolved()
        for number in rest[1:]:
            pair = (partial, number.resolved())
            shifted = multivariate(fmpq_poly(pair[1].minimal), _PLANE, 1).compose(operand, result - operand)
            sums = resultant(multivariate(fmpq_poly(partial.minimal), _PLANE, 0), shifted, 0)
            partial = identify(univariate(sums, 1), lambda bits, pair=pair: ball(pair, bits))  # type: ignore[misc]
        return fmpq_poly(partial.minimal)(fmpq_poly([-offset, 1 / fmpq(scale)]))

    degree = math.prod(number.degree for number in rest)
    return Deferred(lambda bits: (ball(rest, bits) + arb(offset)) * arb(fmpq(scale)), find, degree)


def product(first: Number, second: Number) -> Number:
    if first.rational is not None:
        return total([second], first.rational)
    if second.rational is not None:
        return total([first], second.rational)

    def find() -> fmpq_poly:
        one, other = first.resolved(), second.resolved()
        scaled: dict[tuple[int, ...], fmpz] = {
            (other.degree - k, k): value for k, value in enumerate(other.minimal.coeffs())
        }
        minimal = multivariate(fmpq_poly(one.minimal), _PLANE, 0)
        return univariate(resultant(minimal, _PLANE.from_dict(scaled), 0), 1)

    return Deferred(lambda bits: first.ball(bits) * second.ball(bits), find, first.degree * second.degree)


def reciprocal(number: Number) -> Number:
    if compare(number, Root.of(0)) == 0:
        raise ZeroDivisionError("division by zero")
    if number.rational is not None:
        return Root.of(1 / number.rational)
    return Deferred(
        lambda bits: 1 / number.ball(bits),
        lambda: fmpq_poly(number.resolved().minimal.coeffs()[::-1]),
        number.degree,
    )
