"""The zeros of a `Sum`, and their exact order. docs/proofs/pieces.md says why each step is valid."""

import math
import operator
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

from flint import arb, ctx, fmpq, fmpq_poly, fmpz_poly

from certune._algebra.budget import tick
from certune._algebra.exponentials import (
    PRECISION,
    VARIABLE,
    Atom,
    Sum,
    UndecidedError,
    X,
    is_natural,
    rational,
    term,
    total,
)
from certune._algebra.polynomials import Poly, ring_of
from certune._algebra.roots import Root, between, ends, real_roots

_HIGHEST_DEGREE = 200
_MOST_BOXES = 4_000
_FLATTEST = 8  # the highest multiplicity of a zero at a rational that is looked for
_TIGHT = fmpq(1, 2**200)  # as a share of the number
_FLOAT_TIGHT = fmpq(1, 2**64)


class Crossing(NamedTuple):
    """The only zero of `form` from `low` to `high`, which are very close. It is not known to be rational."""

    form: Sum
    low: fmpq
    high: fmpq


class Zero:
    """A real number, with two floats around it that settle most comparisons."""

    __slots__ = ("above", "below", "is_float", "nearest", "number")

    def __init__(self, number: Root | Crossing) -> None:
        _narrow(number, _FLOAT_TIGHT)
        self.number, self.nearest = number, int(number.low.p) / int(number.low.q)
        self.is_float = number.low == number.high == rational(self.nearest)
        self.below, self.above = (math.nextafter(self.nearest, way) for way in (-math.inf, math.inf))

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(number := self.number, Crossing):
            return Zero, (number,)
        return _of_root, (number.minimal.coeffs(), number.low, number.high)

    @staticmethod
    def of(value: float) -> "Zero":
        return Zero(Root.of(rational(value)))

    def compare(self, other: "Zero") -> int:
        if self.above < other.below or other.above < self.below:
            return -1 if self.above < other.below else 1
        first, second = self.number, other.number
        if first is second:
            return 0
        if isinstance(first, Root) and isinstance(second, Root):
            return first.compare(second)
        for each in (first, second):
            _narrow(each, _TIGHT)
        if first.high < second.low or second.high < first.low:
            return -1 if first.high < second.low else 1
        with ctx.workprec(PRECISION):
            if _coincide(first, second):
                return 0
        raise UndecidedError(f"two comparisons turn at {self.nearest!r}, and may or may not turn together")

    def __lt__(self, other: "Zero") -> bool:
        return self.compare(other) < 0

    def before(self, other: "Zero") -> fmpq:
        """A rational strictly between this number and a greater one."""
        if self.above < (middle := self.nearest / 2 + other.nearest / 2) < other.below:
            return rational(middle)
        first, second = self.number, other.number
        if isinstance(first, Root) and isinstance(second, Root):
            return between(first, second)
        for each in (first, second):
            _narrow(each, _TIGHT)
        return (first.high + second.low) / 2


def _of_root(coefficients: list[int], low: fmpq, high: fmpq) -> Zero:
    """FLINT's polynomials cannot be pickled."""
    return Zero(Root(fmpz_poly(coefficients), low, high))


def sign_at(form: Sum, x: fmpq) -> int:
    with ctx.workprec(PRECISION):
        value = form.ball(arb(x))
        if value > 0 or value < 0:
            return 1 if value > 0 else -1
        if not form.at(x).terms:
            return 0
    raise UndecidedError(f"two values cannot be told apart at {float(x)!r}, nor proved equal")


def enclose(form: Sum, low: fmpq, high: fmpq) -> arb:
    """All its values on an interval: the narrower of the plain enclosure and the mean value theorem's."""
    with ctx.workprec(PRECISION):
        box, middle = arb(low).union(arb(high)), arb((low + high) / 2)
        plain, sloped = form.ball(box), form.ball(middle) + form.slope.ball(box) * (box - middle)
        return sloped if sloped.is_finite() and not plain.rad() < sloped.rad() else plain


def zeros(form: Sum, low: fmpq, high: fmpq) -> list[Zero]:
    """All zeros from `low` to `high` in order, and perhaps one just outside. A constant has none."""
    if not form.varies:
        return []
    with ctx.workprec(PRECISION):
        if (poly := _polynomial(form)) is not None:
            return [Zero(root) for root in real_roots(poly, (low, high))]
        if (found := _of_two_exponentials(form, low, high)) is None:
            try:
                found = _isolated(form, low, high)
            except UndecidedError:
                if (simpler := _without_squares(form)) is None:
                    raise
                found = _isolated(simpler, low, high)
    return sorted(map(Zero, found))


def _narrow(number: Root | Crossing, share: fmpq) -> None:
    while isinstance(number, Root) and number.high - number.low > share * min(
        abs(number.low), abs(number.high)
    ):
        number.refine()


def _polynomial(form: Sum) -> fmpq_poly | None:
    poly = fmpq_poly()
    for monomial, c in form.terms.items():
        powers = dict(monomial)
        if not is_natural(k := powers.pop(X, 0)) or powers or k > _HIGHEST_DEGREE:
            return None
        poly[int(k)] = c
    return poly


def _of_two_exponentials(form: Sum, low: fmpq, high: fmpq) -> list[Root | Crossing] | None:
    """a·exp(rx) + b·exp(sx) has one zero at most, in closed form."""
    if len(form.parts) != 2 or any(part.exponents or part.factors for part in form.parts):
        return None
    one, other = form.parts
    if (ratio := -other.scale / one.scale) < 0:
        return []
    if not (ball := ratio.log() / (one.rate - other.rate)).is_finite():
        return None
    start, end = ends(ball)
    return [_recognised(form, start, end)] if start <= high and low <= end else []


def _never_zero(form: Sum, low: fmpq, high: fmpq) -> bool:
    """Dividing by the fastest or the slowest exponential lets one enclosure cover a long interval."""
    rates = [part.rate.mid() for part in form.parts]
    box = arb(low).union(arb(high))
    return bool(rates) and (
        any(abs(form.ball(box, tilt)) > 0 for tilt in (max(rates), min(rates)))
        or abs(enclose(form, low, high)) > 0
    )


def _isolated(form: Sum, start: fmpq, end: fmpq) -> list[Root | Crossing]:
    found: list[Root | Crossing] = []
    exact: set[fmpq] = set()
    pending = [(start, end)]
    for _ in range(_MOST_BOXES):
        if not pending:
            return [*found, *map(Root.of, exact)]
        tick()
        low, high = pending.pop()
        if _never_zero(form, low, high):
            continue
        signs = {x: sign_at(form, x) for x in (low, high)}
        exact.update(x for x, sign in signs.items() if not sign)
        if any(_is_only_zero(form, x, low, high) for x, sign in signs.items() if not sign):
            continue
        if all(signs.values()) and abs(enclose(form.slope, low, high)) > 0:
            if signs[low] != signs[high]:
                found.append(_recognised(form, *_closed_in(form, low, high, signs[low])))
            continue
        if high - low < _TIGHT * (end - start):
            break
        # Cutting at simple fractions makes them ends, where a zero of any multiplicity can be proved.
        cut = _simplest(low + (high - low) / 4, high - (high - low) / 4)
        pending += [(cut, high), (low, cut)]
    raise UndecidedError(f"the zeros of a comparison cannot be isolated near {float(low):.6g}")


def _is_only_zero(form: Sum, x: fmpq, low: fmpq, high: fmpq) -> bool:
    """By Rolle's theorem, if k derivatives vanish with it at x, and the next one nowhere."""
    for _ in range(_FLATTEST):
        form = form.slope.cleared()  # which is finite where a root of x begins
        if not form.ball(arb(x)).is_finite():
            return False
        if sign_at(form, x):
            return _never_zero(form, low, high)
    return False


def _closed_in(form: Sum, low: fmpq, high: fmpq, left: int) -> tuple[fmpq, fmpq]:
    """Newton's method on intervals, with bisection, around the one zero of a monotone function."""
    for _ in range(4 * PRECISION):
        width, middle = high - low, arb((low + high) / 2).mid()
        value = form.ball(middle)
        step = middle - value / form.slope.ball(arb(low).union(arb(high)))
        if step.is_finite():
            start, end = ends(step)
            low, high = max(low, start), min(high, end)
        if value * left > 0:
            low = max(low, middle.fmpq())
        elif value * left < 0:
            high = min(high, middle.fmpq())
        if high - low > width * 3 / 4 or high - low < _TIGHT**2 or high - low < _TIGHT * abs(low) / 2**40:
            break
    return low, high


def _recognised(form: Sum, low: fmpq, high: fmpq) -> Root | Crossing:
    """The one zero in a tiny interval, as a rational if it is 0, a float or a simple fraction."""
    nearest = int(low.p) / int(low.q)
    for guess in (fmpq(0), rational(nearest), rational(Fraction(nearest).limit_denominator(10**6))):
        if low <= guess <= high and not sign_at(form, guess):
            return Root.of(guess)
    if high - low > _TIGHT * abs(low):
        raise UndecidedError(f"a zero near {nearest:.6g} is too flat to locate")
    return Crossing(form, low, high)


def _simplest(low: fmpq, high: fmpq) -> fmpq:
    """The fraction with the least denominator in a closed interval, by continued fractions."""
    if low <= 0 <= high:
        return fmpq(0)
    if low.ceil() <= high:
        return fmpq(min(max((low / 2 + high / 2).floor(), low.ceil()), high.floor()))
    whole = low.floor()
    return whole + 1 / _simplest(1 / (high - whole), 1 / (low - whole))


def _coincide(first: Root | Crossing, second: Root | Crossing) -> bool:
    """Whether a factor of both forms changes sign in an interval on which each is monotone."""
    low, high = min(first.low, second.low), max(first.high, second.high)
    low, high = low - _TIGHT * abs(low), high + _TIGHT * abs(high)
    forms = [
        each.form
        if isinstance(each, Crossing)
        else total((VARIABLE**k).scaled(int(c)) for k, c in enumerate(each.minimal.coeffs()))
        for each in (first, second)
    ]
    if low <= 0 <= high or not all(abs(enclose(form.slope, low, high)) > 0 for form in forms):
        return False
    commons = (_common_factor(*pair) for pair in (forms, map(_in_logarithms, forms)))
    return any(common and sign_at(common, low) * sign_at(common, high) < 0 for common in commons)


def _in_logarithms(form: Sum) -> Sum:
    """log a − log b for a − b, if both are exponentials. It has the same zeros."""
    sides = [Sum({m: abs(c)}) for m, c in form.terms.items() if all(atom.kind == "exp" for atom, _ in m)]
    if len(sides) == len(form.terms) == 2 and math.prod(form.terms.values()) < 0:
        return (sides[0].log() - sides[1].log()).cleared()
    return form


def _common_factor(first: Sum, second: Sum) -> Sum | None:
    monomial, c = next(iter(first.terms.items()))
    if all(atom.kind != "log" for atom, _ in monomial):
        multiple = second * Sum({monomial: c})
        if any(first * Sum({other: d}) == multiple for other, d in second.terms.items()):
            return first
    atoms = _Atoms([first, second])
    return atoms.as_sum(atoms.polys[0].gcd(atoms.polys[1])) if atoms.polys else None


def _without_squares(form: Sum) -> Sum | None:
    atoms = _Atoms([form])
    factors = atoms.polys[0].factor_squarefree()[1] if atoms.polys else []
    if all(power == 1 for _, power in factors):
        return None
    return atoms.as_sum(reduce(operator.mul, (factor for factor, _ in factors)))


class _Atoms:
    """Sums as polynomials with a variable for a power of each atom, unless their degree would be too high."""

    def __init__(self, forms: list[Sum]) -> None:
        powers: dict[Atom, list[Fraction]] = {}
        for atom, k in (each for form in forms for monomial in form.terms for each in monomial):
            powers.setdefault(atom, []).append(Fraction(k))
        self.units = {
            atom: Fraction(math.gcd(*(k.numerator for k in ks)), math.lcm(*(k.denominator for k in ks)))
            for atom, ks in powers.items()
        }
        ring = ring_of(f"v{at}" for at in range(len(powers)))
        self.polys: list[Poly] = []
        for form in forms:
            rows = [[dict(m).get(atom, 0) // unit for atom, unit in self.units.items()] for m in form.terms]
            # Only positive atoms have negative powers, so this shift changes no zero.
            least = [min(0, *column) for column in zip(*rows, strict=True)]
            shifted = [tuple(k - shift for k, shift in zip(row, least, strict=True)) for row in rows]
            if max(map(max, shifted)) > _HIGHEST_DEGREE:
                self.polys = []
                return
            self.polys.append(ring.from_dict(dict(zip(shifted, form.terms.values(), strict=True))))

    def as_sum(self, poly: Poly) -> Sum:
        return total(
            term(c, {atom: int(k) * unit for (atom, unit), k in zip(self.units.items(), row, strict=True)})
            for row, c in poly.to_dict().items()
        )
