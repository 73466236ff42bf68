"""Real number fields Q(γ), and polynomials over them.

An element is a polynomial in γ, reduced by γ's minimal polynomial. A polynomial over the field is a
list of elements, lowest power first, whose last entry is not zero.
"""

import math
from itertools import pairwise

from flint import arb, arb_poly, ctx, fmpq, fmpq_mat, fmpq_poly, fmpz, fmpz_poly

from certune._algebra.budget import check_size, tick
from certune._algebra.polynomials import height, integer_scale, sign, size
from certune._algebra.roots import Root, between, identify, real_roots

Element = fmpq_poly
FieldPoly = list[Element]

# Past this length a pseudo-remainder sequence swells faster than inverses do.
_LONGEST_PSEUDO_DIVISOR = 6


def trimmed(poly: FieldPoly) -> FieldPoly:
    while poly and poly[-1].is_zero():
        poly.pop()
    return poly


def value_at(poly: FieldPoly, at: fmpq) -> Element:
    total = fmpq_poly()
    for value in reversed(poly):
        total = total * at + value
    return total


def _interpolate(values: list[fmpz]) -> fmpq_poly:
    """The integer polynomial with these values at 0, 1, 2, …, by Newton's divided differences."""
    differences = []
    while values:
        tick()
        differences.append(values[0])
        values = [(after - before) // len(differences) for before, after in pairwise(values)]
    poly = fmpz_poly()
    for at in reversed(range(len(differences))):
        poly = poly * fmpz_poly([-at, 1]) + differences[at]
    return fmpq_poly(poly)


class Field:
    def __init__(self, generator: Root) -> None:
        self.generator = generator
        self.modulus = fmpq_poly(generator.minimal)
        self.degree = generator.degree

    def ball(self, element: Element, bits: int) -> arb:
        return arb_poly([arb(value) for value in element.coeffs()])(self.generator.ball(bits))

    def sign(self, element: Element) -> int:
        if element.degree() < 1:
            return sign(element[0])
        # A reduced element that is not the zero polynomial is not zero, so this ends.
        bits = 32
        while True:
            with ctx.workprec(bits + 32):
                ball = self.ball(element, bits)
            if ball > 0 or ball < 0:
                return 1 if ball > 0 else -1
            tick()
            bits *= 2

    def inverse(self, element: Element) -> Element:
        check_size(self.degree * (size(element) + size(self.modulus)))
        return element.xgcd(self.modulus)[1]

    def compose(self, outer: fmpq_poly, element: Element) -> Element:
        total = fmpq_poly()
        for value in reversed(outer.coeffs()):
            total = (total * element + value) % self.modulus
            tick()
        return total

    def norm(self, poly: FieldPoly) -> fmpq_poly:
        """The product of the polynomial's conjugates, up to a constant."""
        if all(value.degree() < 1 for value in poly):
            return fmpq_poly([value[0] for value in poly])
        # Interpolating resultants of integer polynomials is far quicker than one resultant in two variables.
        scale = math.lcm(*(int(value.denom()) for value in poly))
        whole = [(value * scale).numer() for value in poly]
        minimal, top = self.generator.minimal, max(value.degree() for value in whole)
        count = self.degree * (len(poly) - 1) + 1
        check_size(
            count * (self.degree * max(value.height_bits() for value in whole) + top * minimal.height_bits())
        )
        values = []
        for at in range(count):
            tick()
            element = sum((value * at**power for power, value in enumerate(whole)), fmpz_poly())
            values.append(
                minimal.resultant(element) * minimal.leading_coefficient() ** (top - max(element.degree(), 0))
            )
        return _interpolate(values)

    def divide(self, dividend: FieldPoly, divisor: FieldPoly) -> tuple[FieldPoly, FieldPoly]:
        """Quotient and remainder, for a monic divisor."""
        rest, quotient = list(dividend), []
        while len(rest) >= len(divisor):
            tick()
            top = rest.pop()
            quotient.append(top)
            shift = len(rest) + 1 - len(divisor)
            for power, value in enumerate(divisor[:-1]):
                rest[shift + power] = (rest[shift + power] - top * value) % self.modulus
        return quotient[::-1], trimmed(rest)

    def monic(self, poly: FieldPoly) -> FieldPoly:
        inverse = self.inverse(poly[-1])
        return [value * inverse % self.modulus for value in poly]

    def gcd(self, first: FieldPoly, second: FieldPoly) -> FieldPoly:
        while len(second) > 1:
            if len(second) > _LONGEST_PSEUDO_DIVISOR:
                second = self.monic(second)
            first, second = second, self._pseudo_remainder(first, second)
        return [fmpq_poly([1])] if second else self.monic(first)

    def _pseudo_remainder(self, dividend: FieldPoly, divisor: FieldPoly) -> FieldPoly:
        """A multiple of the remainder, found without inverses: each multiplies the digits by the degree."""
        rest = list(dividend)
        while len(rest) >= len(divisor):
            top = rest.pop()
            check_size(size(top))
            shifted = [fmpq_poly()] * (len(rest) + 1 - len(divisor)) + divisor[:-1]
            rest = [(a * divisor[-1] - top * b) % self.modulus for a, b in zip(rest, shifted, strict=True)]
        values = [value for element in rest for value in element.coeffs()]
        scale = integer_scale(values) if values else 1
        return trimmed([element * scale for element in rest])

    def squarefree(self, poly: FieldPoly) -> FieldPoly:
        slope = [value * power for power, value in enumerate(poly)][1:]
        return self.divide(poly, self.gcd(poly, slope))[0]

    def roots(self, poly: FieldPoly) -> list[Root]:
        """The distinct real roots, in increasing order."""
        if len(poly) < 2:
            return []
        candidates = real_roots(self.norm(poly))
        if all(value.degree() < 1 for value in poly):
            return candidates
        with ctx.workprec(96):
            enclosure = arb_poly([self.ball(value, 64) for value in poly])
            candidates = [root for root in candidates if enclosure(root.ball(64)).contains(0)]
        # The survivors include every root, and a simple root is a change of sign.
        fences = list(map(between, [None, *candidates], [*candidates, None]))
        changes = self._sign_changes(poly, fences)
        if not all(changes):
            changes = self._sign_changes(self.squarefree(poly), fences)
        return [root for root, changed in zip(candidates, changes, strict=True) if changed]

    def _sign_changes(self, poly: FieldPoly, fences: list[fmpq]) -> list[bool]:
        signs = [self.sign(value_at(poly, fence)) for fence in fences]
        return [signs[index] != signs[index + 1] for index in range(len(signs) - 1)]

    def adjoin(self, root: Root, poly: FieldPoly | None) -> tuple["Field", Element, Element]:
        """The field that also holds `root`, and in it the old generator and the root.

        `poly`, if given, vanishes at the root; it keeps the work small.
        """
        identity = fmpq_poly([0, 1])
        if self.degree == 1:
            return Field(root), fmpq_poly([self.generator.low]), identity
        minimal = [fmpq_poly([value]) for value in root.minimal.coeffs()]
        if poly is None:
            defining = self.monic(minimal)
        else:
            irreducible = len(poly) == 2 or root.degree == self.degree * (len(poly) - 1)
            defining = self.monic(poly) if irreducible else self.gcd(minimal, poly)
        if len(defining) == 2:
            return self, identity, -defining[0]
        # All but finitely many of the numbers root + shift·γ generate the field.
        shift = 0
        while (found := self._express(defining, shift)) is None:
            shift = -shift + (shift <= 0)
        characteristic, old = found
        field = Field(
            identify(characteristic, lambda bits: root.ball(bits) + shift * self.generator.ball(bits))
        )
        old %= field.modulus
        return field, old, (identity - old * shift) % field.modulus

    def _express(self, defining: FieldPoly, shift: int) -> tuple[fmpq_poly, fmpq_poly] | None:
        """In the algebra Q(γ)[y]/(defining), the polynomial of δ = y + shift·γ, and γ in terms of δ."""
        width = len(defining) - 1
        dimension = width * self.degree

        def coordinates(poly: FieldPoly) -> list[fmpq]:
            padded = poly + [fmpq_poly()] * (width - len(poly))
            return [element[power] for element in padded for power in range(self.degree)]

        offset = fmpq_poly([0, shift])
        power, columns = [fmpq_poly([1])], []
        for _ in range(dimension):
            columns.append(coordinates(power))
            raised = zip([fmpq_poly(), *power], [*power, fmpq_poly()], strict=True)
            power = self.divide([(lower + same * offset) % self.modulus for lower, same in raised], defining)[
                1
            ]
            check_size(dimension**2 * max((height(value) for value in power), default=0))
        targets = fmpq_mat([coordinates(power), coordinates([fmpq_poly([0, 1])])])
        try:
            solution = fmpq_mat(columns).transpose().solve(targets.transpose())
        except ZeroDivisionError:
            return None
        top, old = ([solution[row, column] for row in range(dimension)] for column in (0, 1))
        return fmpq_poly([*(-value for value in top), 1]), fmpq_poly(old)


RATIONALS = Field(Root.of(0))
