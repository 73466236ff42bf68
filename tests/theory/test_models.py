"""The models' lower bound, what a box does to ridge's upper bound, and the count for rational paths."""

import itertools
from dataclasses import replace
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest

import certune as ct
from certune import theory


@pytest.mark.parametrize("group_lasso", [False, True])
@pytest.mark.parametrize(("p", "d", "size"), [(1, 1, 1), (1, 15, 4), (3, 2, 2), (2, 13, 4), (3, 21, 9)])
def test_every_labeling_occurs_exactly(p, d, size, group_lasso):
    construction = theory.ridge_construction(p, d, group_lasso=group_lasso)
    found = theory.shatter(construction)
    assert (found.passed, found.exhaustive, found.instances) == (True, True, size)
    assert size <= theory.pdim_bound(construction.structure)
    assert theory.shatter(replace(construction, threshold=Fraction(11, 10))).misses == 2**size - 1


def test_the_lower_bound_is_counted_at_any_size():
    assert theory.ridge_construction(8, 40).instances == 16
    assert theory.ridge_construction(1000, 10**9).instances == 19_000
    assert theory.best_construction(theory.GroupLasso(8, 40, groups=2)).instances == 8


@pytest.mark.parametrize("model", [ct.Ridge, ct.GroupLasso])
def test_the_real_solvers_give_every_labeling(model):
    construction = theory.ridge_construction(2, 14, group_lasso=model is ct.GroupLasso)
    data = ct.Instances.from_arrays(*construction.arrays())
    objective = ct.Objective(model(np.repeat([0, 1], 7), intercept=False, scale=False), data)
    for labels in itertools.product((0, 1), repeat=6):
        alpha = np.array(construction.witness(labels), dtype=float)
        np.testing.assert_allclose(objective(alpha).losses, labels, atol=1e-4)


def digits_design(d):
    """Least squares whose solution in [0, 1]^d has the binary digits of θ_0 as θ_1, θ_2 and so on."""
    steep, faint = 2**d, Fraction(1, 16 ** (d - 1))
    rows = [[Fraction(1), *[Fraction(0)] * (d - 1), Fraction(1)]]
    for k in range(1, d):
        row = [-steep * 2**k, *(steep * 2 ** (k - i) for i in range(1, k)), 1, *[0] * (d - 1 - k)]
        rows.append([faint**k * entry for entry in (*row, Fraction(1, 2) - steep)])
    return rows


def test_ridge_in_a_box_shatters_more_than_the_unconstrained_bound():
    from flint import fmpq, fmpq_mat

    d = 13
    table = fmpq_mat([[fmpq(*entry.as_integer_ratio()) for entry in row] for row in digits_design(d)])
    squares = table.transpose() * table
    for code in range(2 ** (d - 1)):
        digits = [code >> (d - 1 - k) & 1 for k in range(1, d)]
        alpha = fmpq(2**d, 2 * code + 1) - 1
        # With the digits at the walls, solve for θ_0. The conditions below then prove this the minimiser.
        pull = -(squares * fmpq_mat(d + 1, 1, [0, *digits, -1]))[0, 0]
        first = pull / (squares[0, 0] + alpha)
        slopes = squares * fmpq_mat(d + 1, 1, [first, *digits, -1])
        assert alpha > 0
        assert 0 < first < 1
        assert [int(slopes[k, 0] < 0) for k in range(1, d)] == digits
    assert theory.pdim_bound(theory.Ridge(1, d)) == 11 < d - 1 <= theory.pdim_bound(theory.BoxedRidge(1, d))


def test_the_count_for_a_path_is_below_the_general_one():
    general = theory.ValidationLoss(2, 20, theory.Piecewise(20, 3**20, 3), theory.Piecewise(0, 1, 2))
    path = theory.RationalPath(2, pieces=3**20, tests=40, degree=20)
    assert theory.pdim_bound(theory.ElasticNet(2, 20)) == theory.pdim_bound(path) == 101
    assert theory.pdim_bound(general) == 914
    hinges = replace(path, validation=theory.Piecewise(5, 11, 1))
    assert hinges.polynomial_tests == theory.PolynomialTests(2, tests=3**20 * (40 + 10 + 11), degree=40)
    assert theory.Structure.from_dict(hinges.to_dict()) == hinges
    assert theory.pdim_bound(theory.BoxedRidge(2, 10**9)) > 10**9


@pytest.mark.parametrize("seed", range(4))
def test_a_boxed_optimistic_loss_is_the_best_of_the_proofs_candidates(seed):
    """Two of the four coefficients are not determined by training."""
    random = np.random.default_rng(seed)
    A, b, A_val, b_val = (random.normal(size=shape) for shape in ((1, 4), 1, (3, 4), 3))
    K, c = A.T @ A + np.diag([0.7, 0, 0, 0]), A.T @ b
    best = np.inf
    for face in map(np.array, itertools.product((-1.0, 0.0, 1.0), repeat=4)):
        theta, free = face.copy(), np.eye(4)[:, face == 0]
        inverse = np.linalg.pinv(free.T @ K @ free, rcond=1e-10)
        theta += free @ inverse @ free.T @ (c - K @ theta)
        idle = free - free @ inverse @ free.T @ K @ free
        idle[np.abs(idle) < 1e-10] = 0
        theta += idle @ np.linalg.pinv(A_val @ idle, rcond=1e-10) @ (b_val - A_val @ theta)
        if np.abs(theta).max() <= 1 + 1e-9 and (face * (K @ theta - c) <= 1e-9).all():
            best = min(best, np.sum((A_val @ theta - b_val) ** 2))
    x = cp.Variable(4, bounds=[-1, 1])
    cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) + 0.7 * x[0] ** 2)).solve("CLARABEL")
    ties = [A @ x == A @ x.value, x[0] == x.value[0]]
    assert best == pytest.approx(
        cp.Problem(cp.Minimize(cp.sum_squares(A_val @ x - b_val)), ties).solve(), abs=1e-3
    )
