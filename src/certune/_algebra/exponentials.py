"""Functions of one variable x, built from arithmetic, powers, exponentials and logarithms.

A function is a sum of terms, and a term is a rational times powers of *atoms*: x, the logarithm of a sum,
or the exponential of a product of atoms. Rationals under a logarithm are split into primes, so 4^x and
(2^x)² are one term. Terms that cancel are truly equal; the converse is never relied on.

Whoever takes a logarithm, or a power that is not a natural number, vouches that its base is positive.
"""

import math
import re
from collections.abc import Iterable
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from flint import arb, ctx, fmpq, fmpz

from certune._algebra.budget import tick

PRECISION = 320  # bits
_MOST_FACTORED = 2**100
_MOST_PRODUCTS = 200_000
_HIGHEST_POWER = 100_000

Exponent = int | Fraction


class UndecidedError(ArithmeticError):
    """Neither an enclosure nor an identity settles a question."""


class Atom(NamedTuple):
    kind: str  # "x", "log" of a Sum, or "exp" of a Monomial
    of: Any = None
    varies: bool = True
    base: Any = None  # the Sum s, if this is exp(log s)


Monomial = frozenset[tuple[Atom, Exponent]]
X = Atom("x")
_NONE: Monomial = frozenset()
_X: Monomial = frozenset({(X, 1)})


class Part(NamedTuple):
    """scale · exp(rate·x + the sum of `exponents`) · the product of `factors`, with its constants enclosed."""

    scale: arb
    rate: arb
    exponents: "list[tuple[arb, Sum]]"
    factors: list[tuple[Atom, Exponent]]


class Sum:
    def __init__(self, terms: dict[Monomial, fmpq]) -> None:
        self.terms = terms

    @staticmethod
    def of(value: fmpq | int) -> "Sum":
        return Sum({_NONE: fmpq(value)} if value else {})

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset((monomial, int(c.p), int(c.q)) for monomial, c in self.terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sum) and self.terms == other.terms

    def __reduce__(self) -> tuple[Any, ...]:
        return Sum, (self.terms,)

    @cached_property
    def varies(self) -> bool:
        return any(atom.varies for monomial in self.terms for atom, _ in monomial)

    def __add__(self, other: "Sum") -> "Sum":
        return total((self, other))

    def __sub__(self, other: "Sum") -> "Sum":
        return total((self, other.scaled(-1)))

    def scaled(self, factor: fmpq | int) -> "Sum":
        return Sum({monomial: c * factor for monomial, c in self.terms.items()} if factor else {})

    def __mul__(self, other: "Sum") -> "Sum":
        if len(self.terms) * len(other.terms) > _MOST_PRODUCTS:
            raise UndecidedError("a product has too many terms")
        tick()
        return total(_product(a, b, c * d) for a, c in self.terms.items() for b, d in other.terms.items())

    def __pow__(self, exponent: Exponent) -> "Sum":
        if exponent % 1:
            return self.log().scaled(rational(exponent)).exp()
        if abs(float(exponent)) > _HIGHEST_POWER:
            raise UndecidedError("a power is too high")
        if (whole := int(exponent)) < 0:
            size = abs(next(iter(self.terms.values())))
            return self.scaled(1 / size).log().scaled(whole).exp().scaled(size**whole)
        result = Sum.of(1)
        for bit in f"{whole:b}":
            result = result * result * self if bit == "1" else result * result
        return result

    def exp(self) -> "Sum":
        powers = {}
        for monomial, c in self.terms.items():
            inner, times = next(iter(monomial)) if len(monomial) == 1 else (X, 0)
            base = inner.of if inner.kind == "log" and times == 1 else None
            atom = Atom("exp", monomial, any(each.varies for each, _ in monomial), base)
            powers[X if base == VARIABLE else atom] = int(c.p) if c.q == 1 else Fraction(int(c.p), int(c.q))
        return term(fmpq(1), powers)

    def log(self) -> "Sum":
        if len(self.terms) != 1:
            return _logarithm(self)
        [(monomial, c)] = self.terms.items()
        parts = [_log_of_whole(abs(int(c.p))), _log_of_whole(int(c.q)).scaled(-1)]
        parts += [Sum({atom.of: rational(k)}) for atom, k in monomial if atom.kind == "exp"]
        rest = {atom: k for atom, k in monomial if atom.kind != "exp"}
        if c > 0 and list(rest) == [X] and (rest[X] < 0 or rest[X] % 2):  # then x itself is positive
            parts.append(_logarithm(VARIABLE).scaled(rational(rest[X])))
        elif rest:
            parts.append(_logarithm(Sum({frozenset(rest.items()): c / abs(c)})))
        return total(parts)

    @cached_property
    def slope(self) -> "Sum":
        def by(monomial: Monomial, c: fmpq, atom: Atom, k: Exponent) -> Sum:
            if atom.kind == "exp":
                return Sum({monomial: c * rational(k)}) * Sum({atom.of: fmpq(1)}).slope
            outer = term(c * rational(k), {**dict(monomial), atom: k - 1})
            return outer if atom == X else outer * atom.of.slope * atom.of**-1

        return total(by(m, c, atom, k) for m, c in self.terms.items() for atom, k in m if atom.varies)

    def at(self, x: fmpq) -> "Sum":
        """The constant that it is at a rational."""

        def positive(value: Sum) -> Sum:
            if not value.ball(arb(x)) > 0:
                raise UndecidedError("a logarithm or a power is not defined there")
            return value

        def power(atom: Atom, k: Exponent) -> Sum:
            if atom.kind == "exp" and atom.base is None:
                return Sum({atom.of: rational(k)}).at(x).exp()
            if atom.kind == "log":
                return positive(atom.of.at(x)).log() ** k
            value: Sum = Sum.of(x) if atom.kind == "x" else atom.base.at(x)
            return (value if is_natural(k) else positive(value)) ** k if value.terms or k < 0 else value

        return total(math.prod((power(*each) for each in m), start=Sum.of(c)) for m, c in self.terms.items())

    def cleared(self) -> "Sum":
        """A positive multiple without denominators, and without a positive factor that all terms share."""
        found = self
        while found.terms:
            rows = [dict(monomial) for monomial in found.terms]
            divisor = {}
            for atom in {atom for row in rows for atom in row}:
                powers = [row.get(atom, 0) for row in rows]
                if (atom.base is not None and not _is_rational(atom.base)) or not (
                    atom.kind == "exp" or all(map(is_natural, powers))
                ):
                    divisor[atom] = -min(powers)
                elif atom.kind == "exp" and atom.varies and len(rows) > 1:
                    divisor[atom] = -powers[0]
            if not any(divisor.values()):
                break
            found = total(_product(m, frozenset(divisor.items()), c) for m, c in found.terms.items())
        return found

    @cached_property
    def parts(self) -> list[Part]:
        """Terms that differ by a constant factor are one part, which keeps enclosures narrow."""
        scales: dict[Monomial, arb] = {}
        with ctx.workprec(PRECISION):
            for monomial, c in self.terms.items():
                scale, rest = _constant_and_rest(monomial)
                scales[rest] = scales.get(rest, arb(0)) + scale * c
            return [_part(scale, rest) for rest, scale in scales.items()]

    def ball(self, x: arb, tilt: arb | int = 0) -> arb:
        """An enclosure of its values times exp(−tilt·x), at the caller's precision."""
        found = arb(0)
        for scale, rate, exponents, factors in self.parts:
            exponent = (rate - tilt) * x
            for weight, shape in exponents:
                exponent += weight * shape.ball(x)
            value = scale * exponent.exp()
            for atom, k in factors:
                value *= _power(atom, k, x)
            found += value
        return found

    def __str__(self) -> str:
        def shown(atom: Atom, k: Exponent) -> str:
            if atom.kind == "exp" and atom.base is None:
                return f"exp({Sum({atom.of: rational(k)})})"
            name = "x" if atom.kind == "x" else f"log({atom.of})" if atom.kind == "log" else f"({atom.base})"
            return name if k == 1 else f"{name}**{k if k % 1 == 0 else float(k)}"

        terms = (
            "*".join([f"{float(c):.15g}", *sorted(shown(*each) for each in m)]) for m, c in self.terms.items()
        )
        return re.sub(r"(^-?| )1\*", r"\1", " + ".join(terms).replace("+ -", "- ")) or "0"


VARIABLE = Sum({_X: fmpq(1)})


def rational(value: Exponent | float) -> fmpq:
    return fmpq(*value.as_integer_ratio())


def is_natural(exponent: Exponent) -> bool:
    return exponent >= 0 and exponent % 1 == 0


def total(sums: Iterable[Sum]) -> Sum:
    terms: dict[Monomial, fmpq] = {}
    for each in sums:
        for monomial, c in each.terms.items():
            terms[monomial] = terms[monomial] + c if monomial in terms else c
    return Sum({monomial: c for monomial, c in terms.items() if c})


def term(c: fmpq, powers: dict[Atom, Exponent]) -> Sum:
    """Whole powers of exp(log s) are multiplied out, so that they cancel against s."""
    kept, outside = [], []
    for atom, k in powers.items():
        if atom.base is not None and (k >= 1 or (k < 0 and _is_rational(atom.base))):
            whole, k = divmod(k, 1)
            outside.append(atom.base**whole if whole > 0 else Sum.of(1 / atom.base.terms[_NONE]) ** -whole)
        if k:
            kept.append((atom, k if k % 1 else int(k)))
    found = Sum({frozenset(kept): c})
    for each in outside:
        found *= each
    return found


def _is_rational(value: Sum) -> bool:
    return list(value.terms) == [_NONE]


def _product(first: Monomial, second: Monomial, c: fmpq) -> Sum:
    if not second:
        return Sum({first: c})
    powers = dict(first)
    for atom, k in second:
        powers[atom] = powers.get(atom, 0) + k
    return term(c, powers)


def _logarithm(value: Sum) -> Sum:
    return Sum({frozenset({(Atom("log", value, value.varies), 1)}): fmpq(1)})


@lru_cache(maxsize=4096)
def _log_of_whole(whole: int) -> Sum:
    twos = (whole & -whole).bit_length() - 1
    odd = fmpz(whole >> twos)
    factors = [(fmpz(2), twos), *(odd.factor() if odd < _MOST_FACTORED else [(odd, 1)])]
    return total(_logarithm(Sum.of(int(prime))).scaled(k) for prime, k in factors)


@lru_cache(maxsize=4096)
def _constant_and_rest(monomial: Monomial) -> tuple[arb, Monomial]:
    scale = arb(1)
    for atom, k in monomial:
        if not atom.varies:
            scale *= _power(atom, k, arb(0))
    return scale, frozenset(each for each in monomial if each[0].varies)


def _part(scale: arb, monomial: Monomial) -> Part:
    weights: dict[Monomial, arb] = {}
    factors = []
    for atom, k in monomial:
        if atom.kind == "exp" and atom.base is None:
            weight, shape = _constant_and_rest(atom.of)
            weights[shape] = weights.get(shape, arb(0)) + weight * rational(k)
        else:
            factors.append((atom, k))
    rate = weights.pop(_X, arb(0))
    return Part(scale, rate, [(weight, Sum({shape: fmpq(1)})) for shape, weight in weights.items()], factors)


def _power(atom: Atom, k: Exponent, x: arb) -> arb:
    if atom.kind == "exp" and atom.base is None:
        return Sum({atom.of: rational(k)}).ball(x).exp()
    base: arb = x if atom.kind == "x" else atom.of.ball(x).log() if atom.kind == "log" else atom.base.ball(x)
    if base > 0:
        return base ** arb(rational(k))
    if is_natural(k):  # Arb's own power of a ball around 0 is not finite
        radius = base.abs_upper() ** int(k)
        if base < 0:
            return (-base) ** int(k) * (-1 if k % 2 else 1)
        return base if k == 1 else radius.union(-radius if k % 2 else arb(0))
    if k < 0 or not base.is_finite():
        return arb("nan")
    # A root is continued by 0, so that an interval may end where its base vanishes.
    return (base.upper() ** arb(rational(k))).union(arb(0)) if base.upper() > 0 else arb(0)
