"""The counting rules of docs/proofs/guarantees.md, in ball arithmetic.

An Arb ball encloses the true value and has an unbounded exponent, so nothing overflows, and the upper end
of each result is a true upper bound. Importing this module loads python-flint.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial

from flint import arb, ctx

from certune._errors import InputError
from certune.theory import _structures as structures

_PRECISION = 128
# From here on C(n, s) is replaced by n^s / s!, which exceeds it by a share of about s² / n.
_HUGE = 2**80
_MOST_TERMS = 5_000
_NEGLIGIBLE = 2.0**-70

Count = Callable[[int], arb]


def log_labelings(structure: structures.Structure, instances: int, *, cap: bool) -> float:
    """ln of the bound on Π(N), rounded up."""
    with ctx.workprec(_PRECISION):
        return _round_up(_log_count(structure, instances, cap))


def cannot_shatter(structure: structures.Structure, instances: int) -> bool:
    """Whether the bound on Π(N) is certainly below 2^N."""
    with ctx.workprec(_PRECISION):
        return bool(_log_count(structure, instances, cap=False) < instances * arb.const_log2())


def deviations(structure: structures.Structure, instances: int, delta: float) -> tuple[float, float]:
    """The risk and excess terms of the uniform guarantee, as shares of H, rounded up."""
    with ctx.workprec(_PRECISION):
        complexity = (2 * _log_count(structure, instances, cap=True) / instances).sqrt()
        confidence = (-arb(delta).log() / (2 * instances)).sqrt()
        return _round_up(complexity + confidence), _round_up(complexity + 2 * confidence)


def _log_count(structure: structures.Structure, instances: int, cap: bool) -> arb:
    if isinstance(structure, structures.Lifted):
        structure = structure.formulas
    if isinstance(structure, structures.FormulaFamily) and len(structure.blocks) > 1:
        logarithm = _log_of_blocks(structure, instances)
    else:
        logarithm = _rule(structure)(instances).log()
    return logarithm.min(instances * arb.const_log2()) if cap else logarithm


def _round_up(ball: arb) -> float:
    return math.nextafter(float(ball.upper()), math.inf)


def _rule(structure: structures.Structure) -> Count:
    """The function of N that bounds this structure's labelings."""
    match structure:
        case structures.AffineTests(p, tests=tests):
            return lambda instances: _affine(p, arb(instances * tests))
        case structures.PolynomialTests(p, tests=tests, degree=degree):
            return partial(_polynomial, p, tests, degree)
        case structures.Algorithm(p, predicates=predicates, degree=degree):
            return partial(_polynomial, p, predicates, 2 * degree)
        case structures.Ridge(p, d):
            return partial(_polynomial, p, 1, 2 * d)
        case structures.BoxedRidge(p, d) | structures.ElasticNet(p, d):
            # A rational path of 3^d pieces, which may be too many for a Python integer.
            return partial(_polynomial, p, arb(3) ** d * (2 * d + 1), 2 * d)
        case structures.RationalPath():
            return _rule(structure.polynomial_tests)
        case structures.GroupLasso(p, d, int(groups)):
            return partial(_one_block, p, 1, groups, 2 * groups + 1, 2 * d + 2)
        case structures.CostSensitiveSVM(p, d, n, m):
            return partial(_svm, p, d, n, m)
        case structures.TrainingLoss(p, d, f):
            return partial(_one_block, p, f.pieces, d, f.boundaries + 2 * d + 1, f.degree)
        case structures.ValidationLoss(p, d, f, g):
            polynomials = 2 * f.boundaries + g.boundaries + 4 * d + 2
            pairs = arb(f.pieces) ** 2 * g.pieces
            return partial(_one_block, p, pairs, 2 * d, polynomials, max(f.degree, g.degree))
        case structures.FormulaFamily(p, blocks=(size,)):
            return partial(_one_block, p, structure.branches, size, structure.polynomials, structure.degree)
    raise structures.not_a_structure(structure)


def _affine(p: int, tests: arb) -> arb:
    return binomial_sum(tests, p)


def _polynomial(p: int, tests: int | arb, degree: int, instances: int) -> arb:
    if not instances * tests >= p:
        return arb(2) ** instances
    return 2 * (2 * arb.const_e() * (instances * tests * degree) / p) ** p


def _one_block(p: int, branches: int | arb, size: int, polynomials: int, degree: int, instances: int) -> arb:
    degree = max(degree, 2)
    base = arb(2 * degree - 1)
    critical_sets = _subsets(polynomials + 1, size + 1, weight=4) - 1
    # The sum over j is geometric, and its ratio is far above 1.
    ratio = instances * branches * critical_sets * base ** (2 * size + 2)
    return 1 + degree * base ** (p - 1) * ratio * (ratio**p - 1) / (ratio - 1)


def _log_of_blocks(family: structures.FormulaFamily, instances: int) -> arb:
    """ln (10·N·L·s·D)^p, for the s polynomials of degree D that Collins's projection leaves.

    The count itself is doubly exponential, and too large even for a ball.
    """
    if not family.has_bound:
        raise InputError(
            f"With {sum(family.blocks):,} variables in two or more quantifier blocks, the explicit bound is above "
            f"2^{structures.MOST_QUANTIFIED}, and is not computed. Ask for its order instead."
        )
    count, degree = arb(family.polynomials).log(), arb(max(family.degree, 2)).log()
    for _ in range(sum(family.blocks)):
        count, degree = 2 * count + 3 * degree, 2 * degree + arb.const_log2()
    return family.hyperparameters * (arb(10 * instances * family.branches).log() + count + degree)


def _svm(p: int, d: int, n: int, m: int, instances: int) -> arb:
    faces = _subsets(n, d, weight=2)
    return _affine(p, instances * faces * (2 * n + m)) * _affine(p, arb(instances))


@lru_cache(maxsize=64)
def _subsets(count: int, top: int, weight: int) -> arb:
    """These sums do not depend on N, and a search over N would repeat them."""
    return binomial_sum(arb(count), top, weight)


def binomial_sum(count: arb, top: int, weight: int = 1) -> arb:
    """A ball whose upper end is at least Σ_{s ≤ top} weight^s C(n, s), for any whole n in `count`."""
    if not count < _HUGE * top:
        scaled = count.upper() * weight
        return _falling_sum(scaled**top / arb(top + 1).gamma(), top, lambda s: s / scaled)
    n = int(count.upper().fmpq().floor())
    everything = arb(1 + weight) ** n
    if top * (1 + weight) < n * weight:
        first = arb(weight) ** top * arb(n).bin(top)
        return _falling_sum(first, top, lambda s: arb(s) / (weight * (n - s + 1))).min(everything)
    # Past the largest term it is shorter to subtract the rest, and subtracting too little is safe.
    term = arb(weight) ** top * arb(n).bin(top) if top < n else arb(0)
    for s in range(top + 1, min(n, top + _MOST_TERMS) + 1):
        term = term * (weight * (n - s + 1)) / s
        everything -= term
        if term < everything * _NEGLIGIBLE:
            break
    return everything


def _falling_sum(term: arb, top: int, ratio: Callable[[int], arb]) -> arb:
    """Sum from term `top` down to term 0, where term s − 1 is `ratio(s)` < 1 times term s.

    The ratio falls with s, so a geometric series bounds the terms that are left out.
    """
    total = term
    for s in range(top, 0, -1):
        step = ratio(s)
        if term < total * _NEGLIGIBLE or top - s >= _MOST_TERMS:
            return total + term * step / (1 - step)
        term *= step
        total += term
    return total
