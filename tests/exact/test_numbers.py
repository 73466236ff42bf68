import math
import pickle
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq_poly, fmpz_poly

from certune import InputError
from certune._algebra.polynomials import ring_of
from certune._algebra.projection import stepwise_resultant
from certune.exact import Real


def sqrt(n):
    return Real.roots([-n, 0, 1])[1]


@pytest.mark.parametrize("seed", range(20))
def test_roots_match_those_that_flint_isolates(seed):
    rng = random.Random(seed)
    factors = [
        fmpz_poly([rng.randint(-(10**k), 10**k) for _ in range(rng.randint(1, 6))] + [1]) for k in (1, 2, 9)
    ]
    poly = factors[0] ** 2 * factors[1] * factors[2]
    expected = sorted(float(root.real) for root, _ in poly.complex_roots() if root.imag == 0)
    assert [float(root) for root in Real.roots([int(c) for c in poly.coeffs()])] == pytest.approx(
        expected, rel=1e-12
    )


def test_roots_closer_than_a_float_can_tell_are_ordered():
    # Mignotte's polynomial has two roots within about 1e-66 of 1e-6.
    poly = fmpq_poly([0] * 20 + [1]) - 2 * fmpq_poly([-1, 10**6]) ** 2
    _, low, high, _ = Real.roots([int(c.p) for c in poly.coeffs()])
    assert float(low) == float(high)
    assert low < Fraction(1, 10**6) < high


def test_identities_hold_exactly():
    assert sqrt(2) * sqrt(3) == sqrt(6)
    assert (sqrt(2) + sqrt(3)) ** 2 == 5 + 2 * sqrt(6)
    assert (sqrt(2) + sqrt(3)).minimal_polynomial == (1, 0, -10, 0, 1)
    assert 1 / (sqrt(2) - 1) == sqrt(2) + 1
    assert (sqrt(8) - 2 * sqrt(2)).as_fraction() == 0
    assert abs(1 - sqrt(2)) == sqrt(2) - 1
    with pytest.raises(ZeroDivisionError):
        1 / (sqrt(2) ** 2 - 2)


def test_a_sum_of_high_degree_compares_without_its_polynomial():
    primes = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53]
    whole = sum(map(sqrt, primes))
    assert float(whole) == pytest.approx(sum(map(math.sqrt, primes)))
    assert whole < whole + Fraction(1, 10**40)
    assert str(whole).endswith("…")


def test_comparisons_with_python_numbers():
    assert sqrt(2) != math.sqrt(2)
    assert -math.inf < Decimal("1.41") < sqrt(2) < math.sqrt(2) < math.inf
    assert (sqrt(2) < math.nan, sqrt(2) >= math.nan) == (False, False)
    assert {Real("1/2"), Fraction(1, 2), 0.5} == {0.5}
    assert len({sqrt(2), sqrt(8) / 2, -sqrt(2)}) == 2
    assert sqrt(2) + 0.5 == math.sqrt(2) + 0.5


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (Real("-0.75"), "-3/4"),
        (-sqrt(8), "-2*sqrt(2) ≈ -2.828427125"),
        ((1 + sqrt(5)) / 2, "(1 + sqrt(5))/2 ≈ 1.618033989"),
        (3 - sqrt(2), "3 - sqrt(2) ≈ 1.585786438"),
        (Real.roots([1, -3, 0, 1])[1], "root(x**3 - 3*x + 1, x, 2) ≈ 0.3472963553"),
    ],
)
def test_printing_and_pickling(number, text):
    assert str(number) == text
    assert f"{number:.3f}" == f"{float(number):.3f}"
    assert pickle.loads(pickle.dumps(number)) == number


def test_an_enclosure_is_as_narrow_as_asked():
    low, high = sqrt(2).enclosure(200)
    assert low**2 < 2 < high**2
    assert high - low <= Fraction(1, 2**200)


@pytest.mark.parametrize(
    "given", [0.1, "0.1", " 1e-1", "1/10", Decimal("0.10"), np.float32(0.1), np.float64(0.1)]
)
def test_decimals_are_read_as_written(given):
    assert Real(given).as_fraction() == Fraction(1, 10)


@pytest.mark.parametrize(
    "given", [math.nan, math.inf, "1/0", "", "one", None, 1j, "1e999999999", 2**30000], ids=range(9)
)
def test_what_is_not_a_number_is_refused(given):
    with pytest.raises(InputError):
        Real(given)


@pytest.mark.parametrize("seed", range(20))
def test_the_stepwise_resultant_matches_flint(seed):
    rng, ring = random.Random(seed), ring_of("xyz")

    def sparse():
        terms = {tuple(rng.randint(0, k) for k in (2, 1, 6)): rng.randint(-9, 9) for _ in range(4)}
        return ring.from_dict(terms) + ring.gen(2) ** rng.randint(1, 7) * (ring.gen(0) + 11)

    first, second = sparse(), sparse()
    second = second * first if seed == 0 else second
    expected = first.resultant(second, 2)
    assert stepwise_resultant(first, second, 2) in (expected, -expected)
