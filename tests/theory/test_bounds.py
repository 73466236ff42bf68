import itertools
import json
import math
import subprocess
import sys
from decimal import Decimal, localcontext
from math import comb

import numpy as np
import pytest
from flint import arb

from certune import InputError, theory
from certune.theory._counting import binomial_sum

SMALL = theory.Piecewise(3, 9, 2)
REFERENCE = [
    (theory.Ridge(8, 40), 100, 87.9210, 31_123),
    (theory.GroupLasso(8, 40), 1_471, 1016.9012, 235_264),
    (theory.CostSensitiveSVM(4, 20, 100, 100), 450, 318.6157, 84_449),
    (theory.TrainingLoss(2, 2, SMALL), 65, 50.5801, 17_042),
    (theory.ValidationLoss(2, 2, SMALL, SMALL), 115, 84.0828, 25_296),
]


# The rules again, term by term in Python's integers.
def affine(p, tests):
    return sum(comb(tests, i) for i in range(p + 1))


def polynomial(p, tests, degree, n):
    return 2**n if n * tests < p else 2 * (2 * Decimal(1).exp() * n * tests * degree / p) ** p


def one_block(p, branches, k, polynomials, degree, n):
    degree = max(degree, 2)
    sets = n * branches * sum(comb(polynomials + 1, j) * 4**j for j in range(1, k + 2))
    return 1 + sum(sets**j * degree * (2 * degree - 1) ** (p + j * (2 * k + 2) - 1) for j in range(1, p + 1))


def svm(p, d, rows, validation_rows, n):
    faces = sum(2**s * comb(rows, s) for s in range(d + 1))
    return affine(p, n * faces * (2 * rows + validation_rows)) * affine(p, n)


F, G = theory.Piecewise(2, 5, 1), theory.Piecewise(4, 7, 3)
RULES = [
    (theory.AffineTests(3, tests=1), lambda n: affine(3, n)),
    (theory.AffineTests(5, tests=7), lambda n: affine(5, 7 * n)),
    (theory.PolynomialTests(7, tests=2, degree=3), lambda n: polynomial(7, 2, 3, n)),
    (theory.Algorithm(2, predicates=5, degree=3), lambda n: polynomial(2, 5, 6, n)),
    (theory.Ridge(1, 1), lambda n: polynomial(1, 1, 2, n)),
    (theory.Ridge(4, 9), lambda n: polynomial(4, 1, 18, n)),
    (theory.GroupLasso(2, 7, groups=5), lambda n: one_block(2, 1, 5, 11, 16, n)),
    (theory.CostSensitiveSVM(2, 3, 11, 5), lambda n: svm(2, 3, 11, 5, n)),
    (theory.CostSensitiveSVM(3, 9, 4, 2), lambda n: svm(3, 9, 4, 2, n)),
    (theory.CostSensitiveSVM(3, 70, 90, 8), lambda n: svm(3, 70, 90, 8, n)),
    (theory.TrainingLoss(3, 4, F), lambda n: one_block(3, 5, 4, 11, 1, n)),
    (theory.ValidationLoss(2, 3, F, G), lambda n: one_block(2, 175, 6, 22, 3, n)),
    (
        theory.FormulaFamily(2, branches=3, polynomials=2, degree=4, blocks=(6,)),
        lambda n: one_block(2, 3, 6, 2, 4, n),
    ),
]


@pytest.mark.parametrize(("structure", "pdim", "logarithm", "instances"), REFERENCE)
def test_reference_values(structure, pdim, logarithm, instances):
    assert theory.pdim_bound(structure) == pdim
    assert theory.log_growth(structure, 1000, cap=False) == pytest.approx(logarithm, abs=5e-5)
    assert theory.instances_needed(structure, 0.1) == instances


@pytest.mark.parametrize(("structure", "rule"), RULES)
def test_numbers_are_just_above_the_exact_ones(structure, rule):
    with localcontext(prec=60):
        for n in (1, 2, 5, 64, 10**4, 10**9):
            exact = Decimal(rule(n)).ln()
            assert 0 <= Decimal(theory.log_growth(structure, n, cap=False)) - exact < exact / 10**14
            capped = min(exact, n * Decimal(2).ln())
            assert 0 <= Decimal(theory.log_growth(structure, n)) - capped < capped / 10**14
            complexity, surprise = (2 * capped / n).sqrt(), -Decimal.from_float(0.01).ln()
            found = theory.deviation(structure, n, delta=0.01)
            assert 0 <= Decimal(found.risk) - complexity - (surprise / (2 * n)).sqrt() < 1e-14
            assert 0 <= Decimal(found.excess) - complexity - (2 * surprise / n).sqrt() < 1e-14


@pytest.mark.parametrize(("structure", "rule"), RULES)
def test_pdim_bound_is_the_first_crossing(structure, rule):
    assert theory.pdim_bound(structure) == next(n for n in itertools.count(1) if rule(n) < 2**n) - 1


@pytest.mark.parametrize("weight", [1, 2, 4])
@pytest.mark.parametrize("n", [0, 1, 2, 7, 30, 400])
def test_binomial_sums_on_both_sides_of_the_largest_term(n, weight):
    terms = [weight**s * comb(n, s) for s in range(n + 3)]
    for top, exact in list(enumerate(itertools.accumulate(terms)))[1:]:
        upper = binomial_sum(arb(n), top, weight).upper().fmpq()
        assert exact <= upper
        assert (upper - exact) * 10**10 <= exact


@pytest.mark.parametrize("p", [3, 300])
def test_no_precision_is_lost_between_large_and_huge_counts(p):
    with localcontext(prec=60):
        for bits in range(20, 200, 9):
            exact = Decimal(affine(p, 2**bits + 1)).ln()
            found = theory.log_growth(theory.AffineTests(p, tests=2**bits + 1), 1, cap=False)
            assert 0 <= Decimal(found) - exact < exact / 10**14


def test_huge_sizes_do_not_overflow():
    p, d, n = 1_000, 100_000, 1_000_000
    # The sum of faces is its last term times less than 1.06, and C(x, p) is x^p / p! for huge x.
    last = d * math.log(2) + math.lgamma(n + 1) - math.lgamma(d + 1) - math.lgamma(n - d + 1)
    floor = p * (last + math.log(3 * n * n)) - math.lgamma(p + 1) + math.log(affine(p, n))
    found = theory.log_growth(theory.CostSensitiveSVM(p, d, n, n), n, cap=False)
    assert floor < found < floor + p * math.log(1.06)
    hinges = theory.Piecewise(n, 3**2000, 2)
    for structure in (
        theory.Ridge(p, d),
        theory.GroupLasso(p, d),
        theory.ValidationLoss(p, d, hinges, hinges),
    ):
        made = theory.plan(structure, epsilon=0.1)
        assert p < made.pdim_bound < made.instances < 10**13


def test_numpy_sizes_become_python_integers():
    structure = theory.CostSensitiveSVM(*np.array([4, 20, 100, 100], dtype=np.int8))
    assert theory.pdim_bound(structure) == 450
    assert json.loads(json.dumps(structure.to_dict()))["train_rows"] == 100


def test_affine_rule_is_met_by_lines_in_general_position():
    # Tangents to a parabola: no two are parallel and no three meet.
    slopes = np.arange(-3, 4)
    x, y = np.meshgrid(np.linspace(-6, 6, 201), np.linspace(-30, 30, 601))
    labelings = np.unique(2 * slopes * x.reshape(-1, 1) - slopes**2 >= y.reshape(-1, 1), axis=0)
    bound = math.exp(theory.log_growth(theory.AffineTests(2, tests=1), 7))
    assert len(labelings) <= bound < len(labelings) + 1e-9


@pytest.mark.parametrize(
    ("polynomials", "degree", "variables", "cells", "bound"),
    [(1, 2, 1, 5, 10), (1, 2, 2, 5, 30), (2, 1, 2, 9, 25), (3, 4, 1, 25, 52), (0, 1, 3, 1, 1)],
    ids=["z²−1", "xy−1", "two axes", "twelve roots", "none"],
)
def test_cell_bound(polynomials, degree, variables, cells, bound):
    assert cells <= theory.cell_bound(polynomials=polynomials, degree=degree, variables=variables) == bound


def test_uniform_deviation_covers_a_class_that_overfits():
    # Instance j has loss 1[α_j ≥ 0], so the worst α picks the instances that the sample holds too few of.
    p, draws, delta = 60, 2_000, 0.05
    counts = np.random.default_rng(0).multinomial(draws, np.full(p, 1 / p), size=500)
    worst = np.maximum(1 / p - counts / draws, 0).sum(axis=1)
    assert np.mean(worst > theory.deviation(theory.AffineTests(p, tests=1), draws, delta=delta).risk) <= delta
    # Hoeffding's bound for one fixed α fails here, so the complexity term is what passes this test.
    assert np.mean(worst > math.sqrt(math.log(1 / delta) / (2 * draws))) > 0.9


@pytest.mark.parametrize("term", ["risk", "excess"])
def test_instances_needed_is_the_least(term):
    structure = theory.Ridge(3, 10)
    n = theory.instances_needed(structure, 0.3, delta=0.01, term=term)
    at, before = (getattr(theory.deviation(structure, size, delta=0.01), term) for size in (n, n - 1))
    assert at <= 0.3 < before


@pytest.mark.parametrize("blocks", [(1, 1), (2, 1), (1, 1, 1, 1), (3, 2, 2)])
@pytest.mark.parametrize(
    ("p", "branches", "polynomials", "degree"), [(1, 1, 1, 1), (2, 5, 3, 2), (3, 2, 9, 4)]
)
def test_several_blocks_cover_the_cells_of_collinss_projection(blocks, p, branches, polynomials, degree):
    structure = theory.FormulaFamily(
        p, branches=branches, polynomials=polynomials, degree=degree, blocks=blocks
    )
    s, itemised, D = polynomials, polynomials, max(degree, 2)
    for _ in range(sum(blocks)):
        # Leading coefficients, subresultants with a derivative, and subresultants of pairs.
        itemised = itemised * (D + 1) + itemised * D * (D - 1) + comb(itemised * D, 2) * D
        s, D = s**2 * D**3, 2 * D**2
    cells = theory.cell_bound(polynomials=50 * branches * itemised, degree=D, variables=p)
    found = theory.log_growth(structure, 50, cap=False)
    assert math.log(cells) <= found == pytest.approx(p * math.log(500 * branches * s * D), rel=1e-12)
    bound = theory.pdim_bound(structure)
    assert [(10 * n * branches * s * D) ** p < 2**n for n in (bound, bound + 1)] == [False, True]


def test_several_blocks_have_a_number_up_to_512_variables():
    assert 2**512 < theory.pdim_bound(theory.Lifted(2, 250, norms=6)) < 2**530
    structure = theory.Lifted(2, 250, norms=7)
    assert not structure.has_bound
    for ask in (theory.pdim_bound, lambda s: theory.deviation(s, 10), lambda s: theory.plan(s, epsilon=0.1)):
        with pytest.raises(InputError, match="514 variables in two or more quantifier blocks"):
            ask(structure)


@pytest.mark.parametrize("structure", [*(structure for structure, _ in RULES), theory.Lifted(2, 4, norms=2)])
def test_structures_survive_json(structure):
    record = json.loads(json.dumps(structure.to_dict())) | {"added_later": 1}
    assert theory.Structure.from_dict(record) == structure


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.Ridge(0, 4), "hyperparameters is 0"),
        (lambda: theory.Ridge(10**13, 4), "too large"),
        (lambda: theory.Ridge(2, 4.0), "features is 4.0"),
        (lambda: theory.Ridge(True, 4), "hyperparameters is True"),
        (lambda: theory.GroupLasso(2, 4, groups=0), "groups is 0"),
        (lambda: theory.Piecewise(-1, 1, 1), "boundaries is -1"),
        (lambda: theory.TrainingLoss(1, 1, (3, 9, 2)), "Give a Piecewise"),
        (lambda: theory.FormulaFamily(1, branches=1, polynomials=1, degree=1, blocks=()), "blocks is"),
        (lambda: theory.pdim_bound("ridge"), "not a structure"),
        (lambda: theory.log_growth(theory.Ridge(1, 1), 0), "instances is 0"),
        (lambda: theory.deviation(theory.Ridge(1, 1), 5, delta=1), "delta is 1"),
        (lambda: theory.instances_needed(theory.Ridge(1, 1), math.nan), "epsilon is nan"),
        (lambda: theory.instances_needed(theory.Ridge(1, 1), 0.1, term="gap"), "no term 'gap'"),
        (lambda: theory.Structure.from_dict({"kind": "rigde"}), "Did you mean 'ridge'"),
        (lambda: theory.Structure.from_dict({"kind": "svm", "features": 2}), "incomplete"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_import_loads_no_heavy_library():
    heavy = "{'numpy', 'scipy', 'matplotlib', 'flint'}"
    code = f"import sys, certune.theory; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
