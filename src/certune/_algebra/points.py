"""Points with algebraic coordinates, all held in one number field."""

from collections.abc import Mapping

from flint import fmpq, fmpq_poly

from certune._algebra.budget import tick
from certune._algebra.fields import RATIONALS, Element, Field, FieldPoly, trimmed
from certune._algebra.numbers import Number, quotient
from certune._algebra.polynomials import Monic, Poly, constant_of, sign
from certune._algebra.roots import Root


class Point:
    """Values for some variables of a ring."""

    def __init__(self) -> None:
        self.field: Field = RATIONALS
        self.coordinates: dict[int, Root] = {}
        self.signs: dict[Monic, int] = {}  # those found so far
        self._rational: dict[int | str, fmpq] = {}
        self._powers: dict[int, list[Element]] = {}  # of each irrational coordinate

    @staticmethod
    def of(coordinates: Mapping[int, Root]) -> "Point":
        point = Point()
        for variable, value in coordinates.items():
            point = point.extended(variable, value)
        return point

    def extended(self, variable: int, value: Root, poly: FieldPoly | None = None) -> "Point":
        """This point with one more coordinate, which is a root of `poly` if that is given."""
        point = Point()
        point.field, point._rational, point._powers = self.field, self._rational, self._powers
        point.coordinates = {**self.coordinates, variable: value}
        point.signs = dict(self.signs)
        if value.rational is not None:
            point._rational = {**self._rational, variable: value.rational}
            return point
        point.field, old, new = self.field.adjoin(value, poly)
        if point.field is not self.field:
            point._powers = {
                index: [powers[0], point.field.compose(powers[1], old)]
                for index, powers in self._powers.items()
            }
        point._powers = {**point._powers, variable: [fmpq_poly([1]), new]}
        return point

    def _collect(self, poly: Poly, upto: int) -> dict[tuple[int, ...], Element]:
        """Substitute the coordinates below `upto`: the coefficient of each monomial in the rest."""
        rational = {index: value for index, value in self._rational.items() if int(index) < upto}
        irrational = [(index, powers) for index, powers in self._powers.items() if index < upto]
        modulus = self.field.modulus
        found: dict[tuple[int, ...], Element] = {}
        for exponents, value in (poly.subs(rational) if rational else poly).terms():
            term = fmpq_poly([value])
            for index, powers in irrational:
                while len(powers) <= exponents[index]:
                    tick()
                    powers.append(powers[-1] * powers[1] % modulus)
                term *= powers[exponents[index]]
            rest = exponents[upto:]
            found[rest] = found[rest] + term if rest in found else term
        return {rest: element % modulus for rest, element in found.items()} if len(irrational) > 1 else found

    def element(self, poly: Poly) -> Element:
        return self._collect(poly, poly.context().nvars()).get((), fmpq_poly())

    def number(self, above: Poly, below: Poly) -> Number:
        return quotient(self.field, self.element(above), self.element(below))

    def sign_of(self, poly: Poly) -> int:
        if not self._powers:
            return sign(constant_of(poly.subs(self._rational) if self._rational else poly))
        return self.field.sign(self.element(poly))

    def sign(self, poly: Monic) -> int:
        if poly not in self.signs:
            self.signs[poly] = self.sign_of(poly.poly)
        return self.signs[poly]

    def fibre(self, poly: Poly, variable: int) -> FieldPoly:
        """What is left of a polynomial whose highest variable is the only one without a value."""
        dense = [fmpq_poly()] * (int(poly.degrees()[variable]) + 1)
        for rest, element in self._collect(poly, variable).items():
            dense[rest[0]] = element
        return trimmed(dense)

    def residue(self, poly: Poly, variable: int) -> Poly:
        """Lazard's evaluation: the first derivative, in lexicographic order, that survives at the point."""
        for index in sorted(self.coordinates):
            while index < variable and all(
                part.is_zero() for part in self._collect(poly, index + 1).values()
            ):
                poly = poly.derivative(index)
        return poly
