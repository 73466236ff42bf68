"""Resultants, and Lazard's projection operator.

McCallum, Parusiński and Paunescu (arXiv 1607.00264) prove the operator valid for every input.
"""

import math
from collections.abc import Iterable
from itertools import combinations

from certune._algebra.budget import check_size, tick
from certune._algebra.polynomials import (
    Monic,
    Poly,
    coefficients,
    height,
    irreducible_factors,
    size,
)

# Degree × degree × bits of the result that FLINT handles in well under a second.
_UNINTERRUPTED_WORK = 30_000_000


def resultant(first: Poly, second: Poly, variable: int) -> Poly:
    """The resultant, up to sign."""
    tick()
    first_degrees, second_degrees = first.degrees(), second.degrees()
    m, n = int(first_degrees[variable]), int(second_degrees[variable])
    degrees = [
        int(n * one + m * other)
        for index, (one, other) in enumerate(zip(first_degrees, second_degrees, strict=True))
        if index != variable and (one > 0 or other > 0)
    ]
    total = int(first.total_degree() * second.total_degree())
    terms = min(math.prod(degree + 1 for degree in degrees), math.comb(total + len(degrees), len(degrees)))
    work = m * n * terms * (n * height(first) + m * height(second) + m + n)
    if work <= _UNINTERRUPTED_WORK:
        return first.resultant(second, variable)
    return stepwise_resultant(first, second, variable)


def stepwise_resultant(first: Poly, second: Poly, variable: int) -> Poly:
    """The same by Collins's subresultant sequence, which the budget can stop between products."""
    a, b = sorted((coefficients(first, variable), coefficients(second, variable)), key=len, reverse=True)
    lead = scale = first.context().constant(1)
    while len(b) > 1:
        drop = len(a) - len(b)
        divisor = lead * scale**drop
        a, b = b, [_checked(value / divisor) for value in _pseudo_remainder(a, b)]
        if not b:
            return first.context().constant(0)
        lead = a[-1]
        scale = _checked(lead**drop * scale / scale**drop)
    return _checked(b[0] ** (len(a) - 1) * scale / scale ** (len(a) - 1))


def _pseudo_remainder(dividend: list[Poly], divisor: list[Poly]) -> list[Poly]:
    rest = list(dividend)
    while len(rest) >= len(divisor):
        top = rest.pop()
        shift = len(rest) + 1 - len(divisor)
        for power, value in enumerate(rest):
            scaled = value * divisor[-1]
            rest[power] = _checked(scaled - top * divisor[power - shift] if power >= shift else scaled)
    while rest and rest[-1].is_zero():
        rest.pop()
    return rest


def _checked(poly: Poly) -> Poly:
    check_size(size(poly))
    return poly


class Projector:
    """Projects sets of polynomials of one ring, and remembers every resultant."""

    def __init__(self) -> None:
        self._own: dict[Monic, list[Monic]] = {}
        self._crossings: dict[frozenset[Monic], list[Monic]] = {}
        self._levels: dict[tuple[frozenset[Monic], int], dict[int, list[Monic]]] = {}

    def levels(self, polys: Iterable[Monic], keep: int) -> dict[int, list[Monic]]:
        """Irreducible factors by level, once every variable above `keep` has been projected away."""
        key = (frozenset(polys), keep)
        if key not in self._levels:
            found = {factor for poly in key[0] for factor, _ in poly.factors}
            levels = {}
            for level in range(max((factor.level for factor in found), default=-1), -1, -1):
                levels[level] = sorted(factor for factor in found if factor.level == level)
                if level > keep:
                    found.update(self.step(levels[level]))
            self._levels[key] = levels
        return self._levels[key]

    def step(self, factors: list[Monic]) -> set[Monic]:
        """Project irreducible polynomials of one level."""
        found = {image for factor in factors for image in self.own(factor)}
        return found.union(*(self.crossing(*pair) for pair in combinations(factors, 2)))

    def own(self, factor: Monic) -> list[Monic]:
        """What keeps the number and the order of one polynomial's roots."""
        if factor not in self._own:
            self._own[factor] = _own_projection(factor)
        return self._own[factor]

    def crossing(self, first: Monic, second: Monic) -> list[Monic]:
        """What keeps the order between two polynomials' roots."""
        if first == second or len(first.variables) == len(second.variables) == 1:
            return []
        if (pair := frozenset((first, second))) not in self._crossings:
            self._crossings[pair] = irreducible_factors(resultant(first.poly, second.poly, first.level))
        return self._crossings[pair]


def _own_projection(factor: Monic) -> list[Monic]:
    if len(factor.variables) == 1:
        return []
    parts = [part for part in coefficients(factor.poly, factor.level) if not part.is_zero()]
    found = irreducible_factors(parts[-1])
    # The trailing coefficient matters only if all coefficients can vanish at once: otherwise a shift of the
    # variable makes it nonzero near any point. They cannot if one is constant, or if they are coprime
    # polynomials in a single variable.
    if len(factor.variables) > 2 and not any(part.is_constant() for part in parts):
        found += irreducible_factors(parts[0])
    if factor.poly.degrees()[factor.level] > 1:
        slope = factor.poly.derivative(factor.level)
        found += irreducible_factors(resultant(factor.poly, slope, factor.level) / parts[-1])
    return found
