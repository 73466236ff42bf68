"""Real algebraic numbers, each an irreducible polynomial and an interval that holds one of its roots."""

from collections.abc import Callable
from itertools import pairwise

from flint import arb, ctx, fmpq, fmpq_poly, fmpz, fmpz_poly

from certune._algebra.budget import check_size, tick
from certune._algebra.polynomials import sign, size

_SHIFT = fmpz_poly([1, 1])


class Root:
    """A rational has `low == high`. Any other root is the only one of `minimal` in (low, high)."""

    __slots__ = ("_left_sign", "_parts", "high", "low", "minimal")

    def __init__(self, minimal: fmpz_poly, low: fmpq, high: fmpq) -> None:
        self.minimal = minimal
        self.low = low
        self.high = high
        self._left_sign = 0 if low == high else sign(minimal(low))
        self._parts = 4

    @staticmethod
    def of(value: fmpq | int) -> "Root":
        exact = fmpq(value)
        return Root(fmpz_poly([-exact.p, exact.q]), exact, exact)

    @property
    def rational(self) -> fmpq | None:
        return None if self._left_sign else self.low

    @property
    def degree(self) -> int:
        return int(self.minimal.degree())

    def resolved(self) -> "Root":
        return self

    def refine(self) -> None:
        """Narrow the interval, quadratically once the secant is a good guide."""
        if not self._left_sign:
            return
        tick()
        at_low, at_high = self.minimal(self.low), self.minimal(self.high)
        step = (self.high - self.low) / self._parts
        guess = self.low + step * (self._parts * at_low / (at_low - at_high) + fmpq(1, 2)).floor()
        for cut in (guess, guess + step, guess - step):
            self._cut(cut)
        if self.high - self.low <= step:
            self._parts *= self._parts
        else:
            self._parts = max(4, 1 << (self._parts.bit_length() // 2))
            self._cut((self.low + self.high) / 2)

    def _cut(self, at: fmpq) -> None:
        if self.low < at < self.high:
            if sign(self.minimal(at)) == self._left_sign:
                self.low = at
            else:
                self.high = at

    def ball(self, bits: int) -> arb:
        """An enclosure at most about 2^−bits wide. The caller sets Arb's working precision."""
        while (self.high - self.low) * fmpz(2) ** bits > 1:
            self.refine()
        return arb(self.low).union(arb(self.high))

    def compare_rational(self, value: fmpq) -> int:
        if not self._left_sign:
            return sign(self.low - value)
        if self.low < value < self.high:
            return 1 if sign(self.minimal(value)) == self._left_sign else -1
        return 1 if value <= self.low else -1

    def compare(self, other: "Root") -> int:
        if self.high < other.low:
            return -1
        if other.high < self.low:
            return 1
        if not other._left_sign:
            return self.compare_rational(other.low)
        if not self._left_sign:
            return -other.compare_rational(self.low)
        low, high = max(self.low, other.low), min(self.high, other.high)
        if low < high and self.minimal == other.minimal and sign(self.minimal(low) * self.minimal(high)) < 0:
            return 0
        while self.low < other.high and other.low < self.high:
            (self if self.high - self.low > other.high - other.low else other).refine()
        return -1 if self.high <= other.low else 1

    def __lt__(self, other: "Root") -> bool:
        return self.compare(other) < 0

    def floor(self, scale: fmpz) -> fmpz:
        """⌊scale × the number⌋."""
        while (self.high - self.low) * scale > 1:
            self.refine()
        guess = (self.high * scale).floor()
        return guess if self.compare_rational(fmpq(guess, scale)) >= 0 else guess - 1

    def __neg__(self) -> "Root":
        mirrored = self.minimal(fmpz_poly([0, -1]))
        return Root(mirrored * sign(mirrored.leading_coefficient()), -self.high, -self.low)


def real_roots(poly: fmpq_poly, within: tuple[fmpq, fmpq] | None = None) -> list[Root]:
    """The distinct real roots in increasing order, or only those in a closed interval."""
    if poly.degree() < 1:
        return []
    if poly.degree() == 1 and within is None:
        return [Root.of(-poly[0] / poly[1])]
    check_size(size(poly))
    found = []
    for factor, _ in poly.numer().factor()[1]:
        if factor.degree() > 1:
            found += _isolate(factor, within)
            continue
        value = fmpq(-factor[0], factor[1])
        if within is None or within[0] <= value <= within[1]:
            found.append(Root(factor, value, value))
    return sorted(found)


def _isolate(minimal: fmpz_poly, within: tuple[fmpq, fmpq] | None) -> list[Root]:
    """Bisect by Descartes's rule of signs. No cut is a root, as the polynomial is irreducible.

    FLINT's `complex_roots` would do, but it finds every complex root too and cannot be stopped.
    """
    if within is None:
        bound = _root_bound(minimal)
        return _isolate(minimal, (-bound, fmpq(0))) + _isolate(minimal, (fmpq(0), bound))
    start, end = within
    if start == end:
        return []
    found = []
    pending = [(fmpq_poly(minimal)(fmpq_poly([start, end - start])).numer(), start, end)]
    while pending:
        tick()
        poly, low, high = pending.pop()
        values = poly.coeffs()
        signs = [value > 0 for value in fmpz_poly(values[::-1])(_SHIFT).coeffs() if value]
        changes = sum(one != other for one, other in pairwise(signs))
        if changes == 1:
            found.append(Root(minimal, low, high))
        elif changes > 1:
            left = fmpz_poly([value << (len(values) - 1 - power) for power, value in enumerate(values)])
            middle = (low + high) / 2
            pending += [(left(_SHIFT), middle, high), (left, low, middle)]
    return found


def _root_bound(poly: fmpz_poly) -> fmpq:
    """A power of two above Fujiwara's bound, 2·max |a_{n−k}/a_n|^{1/k}."""
    lead, *rest = (int(value.bit_length()) for value in poly.coeffs()[::-1])
    return fmpq(2) ** (1 + max(-((lead - 1 - bits) // k) for k, bits in enumerate(rest, start=1) if bits))


def identify(poly: fmpq_poly, enclose: Callable[[int], arb]) -> Root:
    """The root of `poly` to which the enclosures converge."""
    bits = 64
    candidates = None
    while candidates is None or len(candidates) > 1:
        tick()
        with ctx.workprec(bits + 32):
            ball = enclose(bits)
            if ball.is_finite():
                low, high = ends(ball)
                nearby = real_roots(poly, (low, high)) if candidates is None else candidates
                candidates = [
                    root for root in nearby if root.compare_rational(low) >= 0 >= root.compare_rational(high)
                ]
        bits *= 2
    return candidates[0]


def ends(ball: arb) -> tuple[fmpq, fmpq]:
    middle, radius = ball.mid().fmpq(), ball.rad().fmpq()
    return middle - radius, middle + radius


def between(low: Root | None, high: Root | None) -> fmpq:
    """A rational with few binary digits, strictly between two numbers. None is infinite."""
    if high is not None and high.compare_rational(fmpq(0)) <= 0:
        return -between(-high, None if low is None else -low)
    if low is None or low.compare_rational(fmpq(0)) < 0:
        return fmpq(0)
    digits = 0
    while True:
        scale = fmpz(2) ** digits
        candidate = fmpq(low.floor(scale) + 1, scale)
        if high is None or high.compare_rational(candidate) > 0:
            return candidate
        digits += 1 + digits // 8
