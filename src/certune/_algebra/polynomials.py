"""Polynomials over the rationals in several variables."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx, fmpq_poly, fmpz

from certune._algebra.budget import check_size, tick

Poly = fmpq_mpoly
Ring = fmpq_mpoly_ctx

_ZERO = fmpq(0)


def ring_of(names: Iterable[str]) -> Ring:
    # FLINT takes ASCII names only.
    return fmpq_mpoly_ctx.get(tuple(name.encode("unicode_escape").decode() for name in names), "lex")


def names_of(ring: Ring) -> tuple[str, ...]:
    return tuple(name.encode().decode("unicode_escape") for name in ring.names())


def sign(value: fmpq | fmpz | int) -> int:
    return 0 if not value else 1 if value > _ZERO else -1


def variables_of(poly: Poly) -> tuple[int, ...]:
    return tuple(index for index, degree in enumerate(poly.degrees()) if degree > 0)


def degree_in(poly: Poly, variables: Iterable[int]) -> int:
    """The total degree in some of the variables."""
    indices = tuple(variables)
    return max((int(sum(powers[index] for index in indices)) for powers in poly.monoms()), default=0)


def constant_of(poly: Poly) -> fmpq:
    """The value of a constant polynomial."""
    return fmpq(0) if poly.is_zero() else poly.leading_coefficient()


def height(poly: Poly | fmpq_poly) -> int:
    if isinstance(poly, fmpq_poly):
        return int(max(poly.numer().height_bits(), poly.denom().bit_length()))
    return max((int(value.height_bits()) for value in poly.coeffs()), default=0)


def size(poly: Poly | fmpq_poly) -> int:
    return len(poly) * height(poly)


def coefficients(poly: Poly, variable: int) -> list[Poly]:
    """The coefficients of one variable, lowest power first."""
    groups: list[dict[tuple[int, ...], fmpq]] = [{} for _ in range(int(poly.degrees()[variable]) + 1)]
    for powers, value in poly.terms():
        groups[powers[variable]][(*powers[:variable], 0, *powers[variable + 1 :])] = value
    return [poly.context().from_dict(group) for group in groups]


def univariate(poly: Poly, variable: int) -> fmpq_poly:
    """A polynomial that has no other variable, in FLINT's dense form."""
    dense = [fmpq(0)] * (int(poly.degrees()[variable]) + 1)
    for powers, value in poly.terms():
        dense[powers[variable]] = value
    return fmpq_poly(dense)


def multivariate(poly: fmpq_poly, ring: Ring, variable: int) -> Poly:
    before, after = (0,) * variable, (0,) * (ring.nvars() - variable - 1)
    return ring.from_dict({(*before, power, *after): value for power, value in enumerate(poly.coeffs())})


def substitute_fractions(poly: Poly, numerators: Mapping[int, Poly], denominator: Poly) -> tuple[Poly, Poly]:
    """Replace variables by fractions with one denominator. The result is in lowest terms."""
    ring = poly.context()
    images = [numerators.get(index, generator) for index, generator in enumerate(ring.gens())]
    by_degree: dict[int, dict[tuple[int, ...], fmpq]] = {}
    for powers, value in poly.terms():
        by_degree.setdefault(int(sum(powers[index] for index in numerators)), {})[powers] = value
    degree = max(by_degree, default=0)
    total = ring.constant(0)
    for power in range(degree + 1):
        total = total * denominator + ring.from_dict(by_degree.get(power, {})).compose(*images)
        check_size(size(total))
    return lowest_terms(total, denominator**degree)


def lowest_terms(numerator: Poly, denominator: Poly) -> tuple[Poly, Poly]:
    common = numerator.gcd(denominator)
    common *= (denominator / common).leading_coefficient()
    return numerator / common, denominator / common


def onto_unit_box(ring: Ring, box: Sequence[tuple[fmpq, fmpq]]) -> list[Poly]:
    """The substitution under which a box in the first variables becomes [−1, 1]ⁿ."""
    images = list(ring.gens())
    for variable, (low, high) in enumerate(box):
        images[variable] = (images[variable] * (high - low) + (low + high)) / 2
    return images


def span(poly: Poly) -> tuple[fmpq, fmpq]:
    """A middle and a radius: on [−1, 1]ⁿ, the other terms move the constant one by at most their sizes."""
    middle = poly[(0,) * poly.context().nvars()]
    return middle, sum(map(abs, poly.coeffs()), -abs(middle))


def solve_linear(equations: Sequence[Sequence[Poly]]) -> tuple[list[Poly], Poly] | None:
    """Solve a square system whose last column is its right side, by fraction-free elimination.

    Gives numerators and their denominator, which is ± the determinant; None if that is identically zero.
    """
    rows = [list(row) for row in equations]
    previous = rows[0][0].context().constant(1)
    for step in range(len(rows)):
        chosen = next((index for index in range(step, len(rows)) if not rows[index][step].is_zero()), None)
        if chosen is None:
            return None
        rows[step], rows[chosen] = rows[chosen], rows[step]
        pivot = rows[step]
        check_size(size(pivot[step]))
        for row in rows:
            if row is not pivot:
                for column in range(step + 1, len(pivot)):
                    row[column] = (pivot[step] * row[column] - row[step] * pivot[column]) / previous
        previous = pivot[step]
    return [row[-1] for row in rows], previous


class Monic:
    """A nonconstant polynomial scaled to leading coefficient 1, so that it can be a key."""

    def __init__(self, poly: Poly) -> None:
        self.poly = poly / poly.leading_coefficient()
        self.variables = variables_of(poly)
        self.level = self.variables[-1]
        self._text = str(self.poly)

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Monic) and self._text == other._text

    def __lt__(self, other: "Monic") -> bool:
        """Simpler polynomials first."""
        return self._rank < other._rank

    def __repr__(self) -> str:
        return self._text

    @cached_property
    def _rank(self) -> tuple[int, int, int, str]:
        return int(self.poly.total_degree()), len(self.poly), self.level, self._text

    @cached_property
    def factors(self) -> tuple[tuple["Monic", int], ...]:
        """The irreducible factors and their powers, whose product is exactly this polynomial."""
        if self.poly.total_degree() == 1:
            return ((self, 1),)
        check_size(size(self.poly))
        found = [(Monic(factor), int(power)) for factor, power in self.poly.factor()[1]]
        tick()
        for factor, _ in found:
            factor.__dict__["factors"] = ((factor, 1),)
        return tuple(sorted(found))


def irreducible_factors(poly: Poly) -> list[Monic]:
    return [] if poly.is_constant() else [factor for factor, _ in Monic(poly).factors]


def integer_scale(values: Iterable[fmpq]) -> fmpq:
    """The positive multiplier that makes numbers, not all zero, into coprime integers."""
    every = list(values)
    return fmpq(math.lcm(*(int(value.q) for value in every)), math.gcd(*(int(value.p) for value in every)))


def show(poly: Poly, names: Sequence[str] | None = None) -> str:
    """Python syntax, highest degree first."""
    names = names_of(poly.context()) if names is None else names
    text = ""
    for powers, value in sorted(poly.terms(), key=lambda term: -sum(term[0])):
        parts = [
            name if power == 1 else f"{name}**{power}"
            for name, power in zip(names, powers, strict=True)
            if power
        ]
        if abs(value) != 1 or not parts:
            parts.insert(0, str(abs(value)))
        joint = (" - " if value < 0 else " + ") if text else ("-" if value < 0 else "")
        text += joint + "*".join(parts)
    return text or "0"


def show_integral(poly: Poly, names: Sequence[str] | None = None) -> str:
    """A positive multiple of the polynomial, with coprime integer coefficients."""
    return show(poly * integer_scale(poly.coeffs()), names)


def show_fraction(numerator: Poly, denominator: Poly) -> str:
    scale = integer_scale([*numerator.coeffs(), *denominator.coeffs()])
    scale *= sign(denominator.leading_coefficient())
    numerator, denominator = numerator * scale, denominator * scale
    if denominator.is_one():
        return show(numerator)
    above = f"({show(numerator)})" if len(numerator) > 1 else show(numerator)
    return f"{above}/{show(denominator)}" if denominator.is_constant() else f"{above}/({show(denominator)})"
