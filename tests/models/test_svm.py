import cvxpy as cp
import numpy as np
import polars as pl
import pytest
from samples import classifier, described, plain, stores

import certune as ct


@pytest.mark.parametrize("alpha", [(1.0, 1.0), (1e4, 1e4), (30.0, 1e3)])
def test_an_uninformative_problem_with_most_rows_on_the_margin(alpha):
    """With few positives and no signal, the answer is the constant −1, and every negative row is on the margin."""
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((1, 900, 4)), np.where(rng.random((1, 900)) < 0.15, 1, -1)
    found = ct.Objective(
        ct.CostSensitiveSVM(scale=False), ct.Instances.from_arrays(a, b, a[:, :50], b[:, :50])
    )
    w, cost = cp.Variable(5), np.where(b[0] > 0, alpha[1], alpha[0]) / 900
    goal = cp.sum_squares(w) / 2 + cost @ cp.pos(1 - cp.multiply(b[0], a[0] @ w[:4] + w[4]))
    best = cp.Problem(cp.Minimize(goal)).solve(cp.CLARABEL)
    w.value = np.append(found.coefficients(alpha)[0], found.intercepts(alpha)[0])
    assert found.names == ("-1", "1")
    assert goal.value <= best + 1e-9 * cost.sum()


def test_many_more_columns_than_rows_match_liblinear():
    from sklearn.svm import LinearSVC

    rng = np.random.default_rng(1)
    a, b = rng.standard_normal((1, 12, 300)), np.resize([1, -1], (1, 12))
    found = ct.Objective(plain(ct.CostSensitiveSVM, lam=2.0), ct.Instances.from_arrays(a, b, a, b))
    peer = LinearSVC(C=1 / 24, loss="hinge", fit_intercept=False, tol=1e-10, max_iter=10**6, random_state=0)
    peer.fit(a[0], b[0], sample_weight=np.where(b[0] > 0, 0.05, 3.0))
    np.testing.assert_allclose(found.coefficients([3.0, 0.05]), peer.coef_, atol=1e-7)


@pytest.mark.parametrize(
    ("target", "positive", "names"),
    [
        (pl.col("sales"), ">= 10", ("<10", ">=10")),
        (pl.col("sales") >= 10, None, ("false", "true")),
        (pl.col("sales") >= 10, True, ("false", "true")),
        ((pl.col("sales") >= 10).cast(pl.Float64), 1, ("0", "1")),
        (
            pl.when(pl.col("sales") >= 10).then(pl.lit("high")).otherwise(pl.lit("low")),
            "high",
            ("low", "high"),
        ),
        (pl.when(pl.col("sales") >= 10).then(pl.lit("high")).otherwise("kind"), "high", ("not high", "high")),
    ],
)
def test_every_way_to_name_the_positive_class(target, positive, names):
    frame = stores(10)
    signs = frame.with_columns(sales=pl.when(pl.col("sales") >= 10).then(1).otherwise(-1))
    found = ct.Objective(classifier(), described(frame.with_columns(sales=target), positive=positive))
    assert found.names == names
    assert found([2, 7]).loss == ct.Objective(classifier(), described(signs))([2, 7]).loss


def test_cost_groups_come_from_any_column():
    found = ct.Objective(
        classifier(fixed={"bulk": 1}), described(stores(10), positive=">10", cost_group="kind")
    )
    assert found.names == ("fancy", "plain")
    assert found([1, 5]).loss != found([5, 1]).loss


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (classifier(), {}, "needs two classes"),
        (classifier(), {"positive": "yes"}, "no class 'yes'"),
        (ct.Ridge({"a": "price"}), {"cost_group": "kind"}, "for a classifier"),
    ],
)
def test_faults_in_classes(model, options, message):
    with pytest.raises(ct.InputError, match=message):
        ct.Objective(model, described(stores(5), **options))
