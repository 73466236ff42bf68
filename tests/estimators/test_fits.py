"""The fixed estimators, against scikit-learn, CVXPY and the normal equations."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model

import certune as ct
from certune.estimators import CostSensitiveSVC, MultiRidge, WeightedGroupLasso

# Few rows go to the solver as they are, and many are first reduced to their sums of squares.
ROWS = pytest.mark.parametrize("rows", [5, 12, 90])
FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_array])


def problem(rows, targets=()):
    rng = np.random.default_rng(rows)
    X = (rng.normal(size=(rows, 6)) + 1) * (rng.random((rows, 6)) < [0.3, 0.4, 0.6, 0.8, 1, 1])
    y = X @ rng.normal(size=(6, *targets)) + 3 + rng.normal(size=(rows, *targets))
    return X, y, rng.uniform(0.2, 3, rows)


@ROWS
@FORMS
@pytest.mark.parametrize("targets", [(), (3,)])
@pytest.mark.parametrize("intercept", [True, False])
def test_one_alpha_is_scikit_learns_ridge(rows, form, targets, intercept):
    X, y, weight = problem(rows, targets)
    ours = MultiRidge(2.5, fit_intercept=intercept).fit(form(X), y, sample_weight=weight)
    theirs = linear_model.Ridge(2.5, fit_intercept=intercept).fit(X, y, sample_weight=weight)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-10)
    np.testing.assert_allclose(ours.predict(form(X)), theirs.predict(X), atol=1e-10)


@ROWS
def test_groups_matrices_and_free_columns_solve_the_normal_equations(rows):
    X, y, _ = problem(rows)
    fitted = MultiRidge(
        {"a": 2, "smooth": 7},
        groups={"a": [0, 1, 2]},
        penalties={"smooth": ct.Penalty.difference([2, 0, 1])},
        unpenalized=[4],
        fit_intercept=False,
    ).fit(X, y)
    A, D = X[:, [0, 1, 2, 4]], np.array([[1, 0, -1, 0], [-1, 1, 0, 0]])
    truth = np.linalg.solve(A.T @ A + np.diag([2, 2, 2, 0]) + 7 * D.T @ D, A.T @ y)
    np.testing.assert_allclose(fitted.coef_, [*truth[:3], 0, truth[3], 0], atol=1e-10)


@FORMS
def test_huge_means_tiny_columns_constants_and_copies_keep_their_digits(form):
    X, y, weight = problem(200)
    X = np.column_stack([X[:, :4], X[:, 4] + 1e7, X[:, 5] * 1e-7, np.full(200, 0.1), X[:, 0]])
    alpha = np.array([1, 1, 1, 1, 1, 1e-14, 1, 1])
    fitted = MultiRidge(alpha).fit(form(X), y, sample_weight=weight)
    A = (X - np.average(X, axis=0, weights=weight)) * np.sqrt(weight)[:, None]
    b = (y - np.average(y, weights=weight)) * np.sqrt(weight)
    truth = np.linalg.lstsq(np.vstack([A / np.sqrt(alpha), np.eye(8)]), np.append(b, np.zeros(8)))[0]
    np.testing.assert_allclose(fitted.coef_ * np.sqrt(alpha), truth, atol=1e-7)


@ROWS
@FORMS
def test_the_group_lasso_is_cvxpys(rows, form):
    X, y, weight = problem(rows)
    alpha = [0.5, 1e4, 3.0]
    fitted = WeightedGroupLasso(alpha, groups=[0, 0, 1, 1, 2, 2]).fit(form(X), y, sample_weight=weight)
    theta, offset = cp.Variable(6), cp.Variable()
    penalty = sum(alpha[i] * cp.norm(theta[2 * i : 2 * i + 2]) for i in range(3))
    cp.Problem(cp.Minimize(weight @ cp.square(X @ theta + offset - y) + penalty)).solve(cp.CLARABEL)
    np.testing.assert_allclose([*fitted.coef_, fitted.intercept_], [*theta.value, offset.value], atol=1e-3)
    assert not fitted.coef_[2:4].any()


@FORMS
@pytest.mark.parametrize("by_class", [True, False])
def test_the_svm_is_cvxpys(form, by_class):
    X, y, weight = problem(60)
    signs = np.where(y > np.median(y), 1, -1)
    group = signs if by_class else np.arange(60) % 3
    alpha = {-1: 2.0, 1: 9.0} if by_class else {0: 0.5, 1: 20.0, 2: 4.0, 7: 1.0}
    fitted = CostSensitiveSVC(alpha, lam=0.7).fit(form(X), signs, weight, None if by_class else group)
    w = cp.Variable(7)
    cost = np.array([alpha[each] for each in group]) * weight / weight.sum()
    hinge = cp.pos(1 - cp.multiply(signs, X @ w[:6] + w[6]))
    cp.Problem(cp.Minimize(0.35 * cp.sum_squares(w) + cost @ hinge)).solve(cp.CLARABEL)
    np.testing.assert_allclose([*fitted.coef_[0], *fitted.intercept_], w.value, atol=1e-4)


def test_ridge_takes_more_columns_than_there_may_be_hyperparameters():
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((40, 6000), density=0.01, format="csr", rng=rng), rng.normal(size=40)
    truth = linear_model.Ridge().fit(X.toarray(), y)
    np.testing.assert_allclose(MultiRidge().fit(X, y).coef_, truth.coef_, atol=1e-10)


@pytest.mark.parametrize("kind", [MultiRidge, WeightedGroupLasso])
def test_a_sparse_regression_makes_no_dense_copy(kind):
    rng = np.random.default_rng(0)
    X = sparse.random_array((60_000, 100), density=0.01, format="csr", rng=rng)
    y = X @ np.arange(100.0)
    kind().fit(X[:500], y[:500])  # loads the kernels
    tracemalloc.start()
    try:
        fitted = kind(1e-6, groups=np.arange(100) // 20).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(fitted.coef_, np.arange(100), atol=1e-4)
    assert peak < 60_000 * 100 * 8 / 4
