"""Algebraic numbers as text."""

from decimal import Context, Decimal

from flint import fmpq, fmpq_poly, fmpz

from certune._algebra.numbers import Number, compare, enclosure
from certune._algebra.polynomials import multivariate, ring_of, show
from certune._algebra.roots import Root, real_roots

_LONGEST_CLOSED_FORM = 90
_HIGHEST_DEGREE_SHOWN = 12
_LINE = ring_of("x")


def approximation(number: Number, bits: int) -> fmpq:
    """A rational within a relative error of 2^−bits."""
    precision = bits + 8
    while True:
        low, high = enclosure(number, precision)
        if (high - low) * 2**bits <= min(abs(low), abs(high)) and low * high >= 0:
            return (low + high) / 2
        if low <= 0 <= high and compare(number, Root.of(0)) == 0:
            return fmpq(0)
        precision *= 2


def decimal(number: Number, digits: int = 10) -> Decimal:
    value = approximation(number, 4 * digits + 16)
    return Context(prec=digits).divide(Decimal(int(value.p)), Decimal(int(value.q)))


def closed_form(number: Number) -> str | None:
    """A fraction, a square root or `root(polynomial, x, k)`; None if that would be too long to read."""
    if number.degree > _HIGHEST_DEGREE_SHOWN:
        return None
    text = exact_text(number.resolved())
    return text if len(text) <= _LONGEST_CLOSED_FORM else None


def exact_text(root: Root) -> str:
    if root.rational is not None:
        return str(root.rational)
    if root.degree == 2:
        return _surd(root)
    minimal = fmpq_poly(root.minimal)
    position = 1 + sum(other < root for other in real_roots(minimal))
    return f"root({show(multivariate(minimal, _LINE, 0))}, x, {position})"


def short_text(number: Number) -> str:
    """The closed form if it is brief, and otherwise leading digits."""
    text = closed_form(number)
    return text if text is not None and len(text) <= 32 else f"{decimal(number):g}…"


def _surd(root: Root) -> str:
    c, b, a = root.minimal.coeffs()
    outside, inside = fmpz(1), b * b - 4 * a * c
    # Only small squares are taken out: full factoring could take for ever.
    for base in range(2, 200):
        while inside % (base * base) == 0:
            outside, inside = outside * base, inside // (base * base)
    common = outside.gcd(b).gcd(2 * a)
    whole, outside, below = -b // common, outside // common, 2 * a // common
    surd = f"sqrt({inside})" if outside == 1 else f"{outside}*sqrt({inside})"
    larger = root.compare_rational(fmpq(-b, 2 * a)) > 0
    if whole == 0:
        text = surd if larger else f"-{surd}"
        return text if below == 1 else f"{text}/{below}"
    text = f"{whole} {'+' if larger else '-'} {surd}"
    return text if below == 1 else f"({text})/{below}"
