import json

import cvxpy as cp
import numpy as np
import polars as pl
import pytest
import workloads
from scipy import sparse

import certune as ct
from certune import theory

EXACT = {"intercept": False, "scale": False}


def objective_of(data, **options):
    return ct.Objective(
        ct.ElasticNet(data.groups, **{**EXACT, **options}), ct.Instances.from_arrays(*data[:4])
    )


def training_objective(A, b, theta, l1, l2):
    return cp.sum_squares(A @ theta - b) + l1 @ cp.abs(theta) + l2 @ cp.square(theta)


@pytest.mark.parametrize(("n", "d"), [(30, 12), (8, 20), (25, 140)])
@pytest.mark.parametrize("seed", range(3))
def test_it_minimises_its_objective_and_its_gradient_is_the_differences(n, d, seed):
    data = workloads.regression(N=9, n=n, nv=10, d=d, p=4, rho=0.9, seed=seed)
    objective = objective_of(data)
    alpha = np.exp(np.random.default_rng(seed).uniform(np.log(1e-2), np.log(50), 8))
    assert objective.names[:3] == ("0.l1", "0.l2", "1.l1")
    for A, b, ours in zip(data.A[:3], data.b, objective.coefficients(alpha), strict=False):
        theta = cp.Variable(d)
        cp.Problem(cp.Minimize(training_objective(A, b, theta, *alpha.reshape(4, 2)[data.groups].T))).solve(
            solver=cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12
        )
        np.testing.assert_allclose(ours, theta.value, atol=1e-5)
    steps = 1e-6 * np.diag(alpha)
    differences = [(objective(alpha + step).loss - objective(alpha - step).loss) / 2e-6 for step in steps]
    np.testing.assert_allclose(alpha * objective(alpha).gradient, differences, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_awkward_designs_meet_the_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    A = rng.integers(0, 2, size=(16, rng.integers(2, 14), 10)).astype(float)
    A[..., 1], A[..., 2], A[..., 3] = A[..., 0], 0, 1 - A[..., 4]
    b = rng.integers(0, 4, size=A.shape[:2]).astype(float)
    objective = ct.Objective(ct.ElasticNet([0] * 5 + [1] * 5, **EXACT), ct.Instances.from_arrays(A, b, A, b))
    for alpha in (np.ones(4), *10.0 ** rng.integers(-8, 3, size=(6, 4))):
        l1, l2 = np.repeat(alpha.reshape(2, 2), 5, axis=0).T
        theta = objective.coefficients(alpha)
        pull = 2 * np.einsum("nrd,nr->nd", A, b - np.einsum("nrd,nd->nr", A, theta)) - 2 * l2 * theta
        assert np.where(theta != 0, np.abs(pull - l1 * np.sign(theta)), np.abs(pull) - l1).max() < 1e-8


def test_its_limits_are_ridge_and_the_lasso_with_an_intercept_and_free_columns():
    data = workloads.regression(N=5, n=20, nv=10, d=6, p=2)
    instances, alpha = ct.Instances.from_arrays(*data[:4]), np.array([1.0, 3, 5, 7, 9])
    net = ct.Objective(ct.ElasticNet(unpenalized=[2]), instances)
    for model, place in ((ct.GroupLasso, 0), (ct.Ridge, 1)):
        both, other = np.full((5, 2), 1e-10), ct.Objective(model(unpenalized=[2]), instances)
        both[:, place] = alpha
        np.testing.assert_allclose(net.coefficients(both.ravel()), other.coefficients(alpha), atol=1e-6)
        assert net(both.ravel()).loss == pytest.approx(other(alpha).loss)


def test_sparse_rows_give_the_dense_answer():
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(6, 20, 300)) * (rng.random((6, 20, 300)) < 0.02), rng.normal(size=(6, 20))
    model, alpha = ct.ElasticNet(np.arange(300) % 2, scale=False), [0.3, 1, 0.1, 2]
    dense, thin = (
        ct.Objective(model, ct.Instances.from_arrays(each, b))(alpha)
        for each in (A, [*map(sparse.csr_array, A)])
    )
    assert thin.loss == pytest.approx(dense.loss)
    np.testing.assert_allclose(thin.gradient, dense.gradient)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_the_search_is_as_good_as_ridges_in_any_units(unit):
    data = workloads.regression(N=60, n=20, nv=20, d=12, p=4)
    instances = ct.Instances.from_arrays(data.A, unit * data.b, data.Av, unit * data.bv)
    net, ridge = (
        ct.minimize(ct.Objective(kind(data.groups), instances)) for kind in (ct.ElasticNet, ct.Ridge)
    )
    assert net.loss <= 1.002 * ridge.loss


def test_the_command_tunes_it_with_a_uniform_bound(run, tmp_path):
    data = workloads.regression(N=60, n=15, d=4, p=2)
    frame = pl.DataFrame(data.A.reshape(-1, 4), schema=list("abcd"))
    frame = frame.with_columns(y=data.b.ravel(), id=np.repeat(np.arange(60), 15))
    frame.write_csv(tmp_path / "data.csv")
    flags = (
        "--instance id --target y --model elastic-net --group u=a,b --group v=c,d --fixed v.l2=2 --pilot 10"
    )
    outcome = run("tune", tmp_path / "data.csv", *flags.split(), "--json", "--out", tmp_path / "result")
    record = json.loads(outcome.out)
    assert list(record["alpha"]) == ["u.l1", "u.l2", "v.l1", "v.l2"]
    assert record["structure"] == theory.ElasticNet(4, 4).to_dict()
    assert record["certificate"]["uniform"]["risk"]["status"] == "vacuous"
    result, one = ct.load(tmp_path / "result"), frame.filter(id=0)
    estimator = result.estimator().fit(one.select(list("abcd")), one["y"])
    np.testing.assert_allclose(estimator.predict(one.select(list("abcd"))), result.fit(one).predict(one))
