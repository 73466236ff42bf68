"""The options of ridge and the group lasso, against closed forms and exact arithmetic."""

import cvxpy as cp
import numpy as np
import polars as pl
import pytest
from flint import fmpq, fmpq_mat
from samples import GROUPS, described, labelled, plain, stores

import certune as ct

FAMILIES = [ct.Ridge, ct.GroupLasso]


def arrays(rows=12, width=6, count=3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((count, rows + 6, width))
    y = x @ rng.standard_normal(width) + 4 + rng.standard_normal(x.shape[:2])
    return x[:, :rows], y[:, :rows], x[:, rows:], y[:, rows:]


def objective(model, data):
    return ct.Objective(model, ct.Instances.from_arrays(*data))


def exactly(matrix):
    return fmpq_mat([[fmpq(*float(value).as_integer_ratio()) for value in row] for row in matrix])


@pytest.mark.parametrize("sizes", [1.0, 1e8, 1e-8, np.array([1e8, 1, 1e8, 1e-4, 1, 1e8])])
@pytest.mark.parametrize("rows", [3, 12])
def test_ridge_equals_the_rational_solution_even_where_the_penalty_is_below_rounding(rows, sizes):
    a, b, a_val, b_val = arrays(rows)
    a[..., 5], alpha = a[..., 0], np.array([1e-3, 1e4, 1.0])
    a, groups = a * sizes, np.array([0, 1, 2, 0, 1, 2])
    found = objective(plain(ct.Ridge, groups), (a, b, a_val, b_val)).coefficients(alpha)
    for k, theta in enumerate(found):
        design = exactly(a[k])
        system = design.transpose() * design + exactly(np.diag(alpha[groups]))
        truth = np.array(
            [float(value) for value in system.solve(design.transpose() * exactly(b[k, :, None])).entries()]
        )
        np.testing.assert_allclose(theta * sizes, truth * sizes, atol=1e-6 * np.abs(truth * sizes).max())


@pytest.mark.parametrize("rows", [1, 3, 12])
def test_overlapping_singular_penalties_give_the_shortest_minimiser(rows):
    data = a, b, a_val, b_val = arrays(rows)
    first, second = np.diff(np.eye(6)[:4], axis=0), np.diff(np.eye(6), 2, axis=0)[1:]
    penalties = {"flat": ct.Penalty.difference(range(4)), "line": second}
    found, alpha = objective(plain(ct.Ridge, penalties=penalties), data), np.array([0.4, 7.0])

    def truth(alpha):
        stacked = [np.vstack([each, alpha[0] ** 0.5 * first, alpha[1] ** 0.5 * second]) for each in a]
        return np.array([np.linalg.pinv(each)[:, :rows] @ y for each, y in zip(stacked, b, strict=True)])

    def loss(alpha):
        return ((np.einsum("krd,kd->kr", a_val, truth(alpha)) - b_val) ** 2).mean()

    np.testing.assert_allclose(found.coefficients(alpha), truth(alpha), atol=1e-8)
    slopes = [(loss(alpha + step) - loss(alpha - step)) / 2e-5 for step in 1e-5 * np.eye(2)]
    np.testing.assert_allclose(found(alpha).gradient, slopes, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
@pytest.mark.parametrize("rows", [3, 12])
def test_a_singular_penalty_equals_the_rational_solution_at_any_scale(rows, scale):
    a, b, a_val, b_val = (part * scale for part in arrays(rows))
    matrix = np.diff(np.eye(6), 2, axis=0)
    found = objective(plain(ct.Ridge, penalties=[matrix]), (a, b, a_val, b_val)).coefficients([3.0])
    for k, theta in enumerate(found):
        design = exactly(a[k])
        system = design.transpose() * design + exactly(3 * matrix.T @ matrix)
        truth = [
            float(value) for value in system.solve(design.transpose() * exactly(b[k, :, None])).entries()
        ]
        np.testing.assert_allclose(theta, truth, rtol=1e-6, atol=1e-6)


def test_more_unpenalized_columns_than_rows_give_the_shortest_minimiser():
    data = a, b, *_ = arrays(rows=8, width=12, count=2000)
    found = objective(ct.Ridge({"a": [0, 1], "b": [2, 3]}, unpenalized=range(4, 12), scale=False), data)
    free, target = (each - each.mean(axis=1, keepdims=True) for each in (a[..., 4:], b))
    truth = np.pad((np.linalg.pinv(free, 1e-10) @ target[..., None])[..., 0], ((0, 0), (4, 0)))
    np.testing.assert_allclose(found.coefficients([1e-2, 1e2]), truth, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_intercept_unpenalized_columns_and_fixed_values_match_cvxpy(family):
    data = a, b, *_ = arrays()
    model = family({"b": [5, 1], "a": [3], "c": ["x0"]}, unpenalized=["x2", 4], fixed={"a": 6.0}, scale=False)
    found = objective(model, data)
    assert found.names == ("b", "c")
    theta, offset, size = cp.Variable(6), cp.Variable(), cp.sum_squares if family is ct.Ridge else cp.norm
    penalty = 2 * size(theta[[5, 1]]) + 6 * size(theta[3:4]) + 9 * size(theta[:1])
    cp.Problem(cp.Minimize(cp.sum_squares(a[1] @ theta + offset - b[1]) + penalty)).solve(cp.CLARABEL)
    for alpha in ([2, 9], [2, 6, 9], {"c": 9, "b": 2}):
        np.testing.assert_allclose(found.coefficients(alpha)[1], theta.value, atol=2e-4)
        assert found.intercepts(alpha)[1] == pytest.approx(offset.value, abs=2e-4)
    assert ct.minimize(found).alpha["a"] == 6.0
    with pytest.raises(ct.InputError, match="fixed at 6"):
        found({"a": 1, "b": 2, "c": 9})


@pytest.mark.parametrize("family", FAMILIES)
def test_a_huge_penalty_leaves_the_pooled_fit(family):
    frame = labelled(stores(20))
    found = ct.Objective(
        family({"all": ["price", "discount"]}, shrink_to="pooled"), described(frame, split="part")
    )
    train = frame.filter(part="train")
    within = train.select(
        pl.col("price", "discount", "sales") - pl.col("price", "discount", "sales").mean().over("store")
    )
    pooled = np.linalg.lstsq(within.to_numpy()[:, :2], within["sales"].to_numpy())[0]
    np.testing.assert_allclose(found.coefficients([1e12]), np.tile(pooled, (20, 1)), rtol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
def test_scaling_makes_units_irrelevant(family):
    frame = stores(12)
    first = ct.Objective(family(GROUPS), described(frame))
    second = ct.Objective(
        family(GROUPS), described(frame.with_columns(pl.col("price") * 1e8 + 1e9, pl.col("discount") / 1e8))
    )
    assert first([1, 2, 3]).loss == pytest.approx(second([1, 2, 3]).loss, rel=1e-8)
    assert first.coefficients([1, 2, 3])[:, 0] == pytest.approx(
        1e8 * second.coefficients([1, 2, 3])[:, 0], rel=1e-6
    )


def test_the_critical_penalty_switches_a_group_off():
    data = a, b, *_ = arrays(count=1)
    found, critical = objective(plain(ct.GroupLasso, [0] * 6), data), 2 * np.linalg.norm(a[0].T @ b[0])
    assert not found.coefficients([critical * 1.000001]).any()
    assert found.coefficients([critical * 0.999999]).all()
    assert found([critical * 2]).gradient == [0]


def test_singleton_groups_give_the_lasso():
    from sklearn.linear_model import Lasso

    data = a, b, *_ = arrays(rows=20, width=90)
    found = objective(ct.GroupLasso(scale=False), data).coefficients(np.full(90, 3.0))
    truth = Lasso(alpha=3.0 / 40, tol=1e-13, max_iter=10**6).fit(a[0], b[0]).coef_
    np.testing.assert_allclose(found[0], truth, atol=1e-7)


def test_tied_group_lasso_minimisers_deploy_the_shortest_and_the_optimist_takes_the_best():
    a, b, a_val, b_val = arrays(width=3, count=5)
    a[..., 1], a[..., 2] = a[..., 0], -2 * a[..., 0]
    found, alpha = (
        objective(plain(ct.GroupLasso), (a, b + 3 * a[..., 0], a_val, b_val)),
        np.array([1.0, 1.0, 2.0]),
    )
    column, target = a[..., 0], b + 3 * a[..., 0]
    pull = (column * target).sum(axis=1)
    total = (
        np.sign(pull) * (np.abs(pull) - 0.5) / (column**2).sum(axis=1)
    )  # θ0 + θ1 − 2θ2, for every minimiser
    np.testing.assert_allclose(found.coefficients(alpha), total[:, None] * [1, 1, -2] / 6, rtol=1e-8)
    for k, loss in enumerate(found.optimistic(alpha).losses):
        mix = cp.Variable(3, nonneg=True)
        misfit = a_val[k] @ cp.multiply(total[k] * np.array([1, 1, -0.5]), mix) - b_val[k]
        assert loss == pytest.approx(
            cp.Problem(cp.Minimize(cp.sum_squares(misfit) / 6), [cp.sum(mix) == 1]).solve(), rel=1e-6
        )
    assert found.optimistic(alpha).loss < found(alpha).loss
    assert found.optimistic([1, 1.1, 2.3]).loss == pytest.approx(found([1, 1.1, 2.3]).loss, rel=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
def test_duplicated_unpenalized_columns_share_equally_and_free_the_optimist(family):
    a, b, a_val, b_val = arrays(width=4)
    a[..., 1] = a[..., 0]
    found = objective(family({"rest": [2, 3]}, unpenalized=[0, 1], scale=False), (a, b, a_val, b_val))
    theta = found.coefficients([2.0])
    np.testing.assert_allclose(theta[:, 0], theta[:, 1], rtol=1e-8)
    misfit = b_val - np.einsum("krd,kd->kr", a_val, theta) - found.intercepts([2.0])[:, None]
    free = a_val[..., 0] - a_val[..., 1]
    best = (misfit**2).mean(axis=1) - (misfit * free).mean(axis=1) ** 2 / (free**2).mean(axis=1)
    np.testing.assert_allclose(found.optimistic([2.0]).losses, best, rtol=1e-8)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ct.GroupLasso({"a": [0, 1], "b": [1]}), "cannot overlap"),
        (lambda: ct.Ridge([0, 1]), "groups has 2 entries"),
        (lambda: ct.Ridge(["x0", "x1"]), "must map names to columns"),
        (lambda: ct.Ridge({"a": []}), "has no columns"),
        (lambda: ct.Ridge({"a": ["x11"]}), "Did you mean 'x1'"),
        (lambda: ct.Ridge({"a": [9]}), "no column 9"),
        (lambda: ct.Ridge({"a": [0]}, unpenalized=0), "both unpenalized"),
        (lambda: ct.Ridge({"a": [0]}, fixed={"b": 1}), "no hyperparameter 'b'"),
        (lambda: ct.Ridge(fixed={"x0": 0}), "positive"),
        (lambda: ct.Ridge(penalties=[np.eye(4)]), "has 4 columns, but it applies to 6"),
        (lambda: ct.Ridge(penalties={"d": ct.Penalty.difference([0, 1], order=2)}), "at least 3 columns"),
        (lambda: ct.Ridge(unpenalized="x*"), "no hyperparameters"),
        (lambda: ct.Ridge(shrink_to="mean"), "'zero', 'pooled'"),
    ],
)
def test_a_faulty_model_names_its_fault(make, message):
    with pytest.raises(ct.InputError, match=message):
        objective(make(), arrays())
