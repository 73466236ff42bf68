"""Every solver on every kind of awkward data, against CVXPY and against finite differences."""

import itertools
import warnings

import cvxpy as cp
import numpy as np
import pytest
from samples import plain

import certune as ct

GROUPS = np.array([2, 0, 1, 0, 2, 2, 1])
LAM = 0.7
KINDS = ["ridge", "group-lasso", "svm"]
SHAPES = ["regular", "wide", "constant column", "duplicated columns", "constant target", "indicators"]
CORNERS = [np.array(corner) for corner in itertools.product((1e-3, 1e4), repeat=3)]


def awkward(kind, shape, scale, count=2):
    rng = np.random.default_rng([SHAPES.index(shape), KINDS.index(kind)])
    rows = 4 if shape == "wide" else 18
    x = rng.standard_normal((count, rows + 8, len(GROUPS)))
    if shape == "indicators":
        x = (x > 0.5).astype(float)
    if shape == "constant column":
        x[..., 1], x[..., 4] = 3.0, 0.0
    if shape == "duplicated columns":
        x[..., 3], x[..., 6] = x[..., 1], x[..., 0]  # one within a group, one across two
    y = np.einsum("krd,kd->kr", x, rng.standard_normal((count, len(GROUPS)))) + rng.standard_normal(
        x.shape[:2]
    )
    if shape == "constant target":
        y[0] = 2.0  # for the SVM, an instance of one class
    y = np.where(y > 0, 1.0, -1.0) if kind == "svm" else y * scale
    return x[:, :rows] * scale, y[:, :rows], x[:, rows:] * scale, y[:, rows:]


def model_of(kind):
    if kind == "svm":
        return plain(ct.CostSensitiveSVM, lam=LAM)
    return plain(ct.Ridge if kind == "ridge" else ct.GroupLasso, GROUPS)


def objective_of(kind, arrays):
    groups = np.arange(arrays[1].shape[1]) % 3 if kind == "svm" else None
    return ct.Objective(model_of(kind), ct.Instances.from_arrays(*arrays, cost_groups=groups))


def training(kind, a, b, alpha, theta):
    """The documented objective, for numbers or for a CVXPY variable."""
    if kind == "svm":
        hinge = cp.pos(1 - cp.multiply(b, a @ theta))
        return LAM / 2 * cp.sum_squares(theta) + alpha[np.arange(len(b)) % 3] @ hinge / len(b)
    size = cp.sum_squares if kind == "ridge" else cp.norm
    return cp.sum_squares(a @ theta - b) + sum(
        alpha[i] * size(theta[np.flatnonzero(i == GROUPS)]) for i in range(3)
    )


def cvxpy_solution(kind, a, b, alpha, scale):
    """CVXPY gets the problem in units near 1, which is when it is at its best."""
    unit = 1 / max(scale, 1) if kind == "svm" else 1.0
    theta = cp.Variable(a.shape[1])
    if kind == "svm":
        hinge = cp.pos(1 - cp.multiply(b, (a * unit) @ theta))
        cost = alpha[np.arange(len(b)) % 3] / len(b)
        goal = (LAM * unit**2 / 2 * cp.sum_squares(theta) + cost @ hinge) / cost.sum()
    else:
        goal = training(kind, a / scale, b / scale, np.minimum(alpha / scale**2, 1e9), theta)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        cp.Problem(cp.Minimize(goal)).solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    return theta.value * unit


@pytest.mark.parametrize("scale", [1, 1e-8, 1e8])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", KINDS)
def test_training_objective_is_no_worse_than_cvxpys(kind, shape, scale):
    arrays = awkward(kind, shape, scale)
    objective = objective_of(kind, arrays)
    inside = np.exp(np.random.default_rng(0).uniform(np.log(1e-3), np.log(1e4), (2, 3)))
    for place, alpha in enumerate([*CORNERS, np.ones(3), *inside]):
        a, b, ours = arrays[0][place % 2], arrays[1][place % 2], objective.coefficients(alpha)[place % 2]
        at_zero, at_ours, at_theirs = (
            training(kind, a, b, alpha, theta).value
            for theta in (np.zeros(len(ours)), ours, cvxpy_solution(kind, a, b, alpha, scale))
        )
        assert at_ours <= min(at_theirs, at_zero) + 1e-8 * at_zero, alpha


@pytest.mark.parametrize("scale", [1, 1e-8, 1e8])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", KINDS)
def test_loss_is_that_of_the_coefficients_and_gradient_matches_differences(kind, shape, scale):
    arrays = awkward(kind, shape, scale, count=9)
    objective, rng, smooth = objective_of(kind, arrays), np.random.default_rng(1), 0
    jittered = [corner * rng.uniform(0.9, 1.1, 3) for corner in CORNERS]
    for alpha in [*jittered, *np.exp(rng.uniform(-3, 4, (4, 3)))]:
        point = objective(alpha)
        scores = np.einsum("krd,kd->kr", arrays[2], objective.coefficients(alpha))
        by_row = np.maximum(1 - arrays[3] * scores, 0) if kind == "svm" else (scores - arrays[3]) ** 2
        np.testing.assert_allclose(point.losses, by_row.mean(axis=1), rtol=1e-7, atol=1e-9 * point.loss)
        for i, step in enumerate(1e-4 * np.eye(3)):
            above, below = objective(alpha * (1 + step)).loss, objective(alpha * (1 - step)).loss
            if abs(above + below - 2 * point.loss) < 1e-3 * abs(above - below) + 1e-9 * point.loss:  # no kink
                smooth += 1
                expected = pytest.approx((above - below) / 2e-4, rel=2e-3, abs=2e-5 * point.loss)
                assert alpha[i] * point.gradient[i] == expected, alpha
    assert smooth >= 30


@pytest.mark.parametrize("kind", KINDS)
def test_instances_of_different_sizes_are_solved_as_they_are_alone(kind):
    a, b, a_val, b_val = awkward(kind, "regular", 1, count=11)
    sizes = [18, 3, 9, 17, 8, 4, 16, 7, 3, 12, 5]
    groups = [np.arange(size) % 3 for size in sizes] if kind == "svm" else None
    cut = [[rows[:size] for rows, size in zip(part, sizes, strict=True)] for part in (a, b)]
    model = model_of(kind)
    together = ct.Objective(model, ct.Instances.from_arrays(*cut, a_val, b_val, cost_groups=groups))
    alpha = [0.3, 2.0, 11.0]
    for k, size in enumerate(sizes):
        alone = objective_of(
            kind, (a[k : k + 1, :size], b[k : k + 1, :size], a_val[k : k + 1], b_val[k : k + 1])
        )
        assert together(alpha).losses[k] == pytest.approx(alone(alpha).loss, rel=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_warm_starts_change_nothing(kind):
    objective, rng, memory = (
        objective_of(kind, awkward(kind, "indicators", 1, count=9)),
        np.random.default_rng(2),
        {},
    )
    for alpha in np.exp(np.cumsum(rng.normal(0, 0.3, (40, 3)), axis=0)):
        assert objective.mean(alpha, memory).loss == pytest.approx(objective(alpha).loss, rel=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_whole_number_weights_equal_repeated_rows(kind):
    a, b, a_val, b_val = awkward(kind, "regular", 1)
    rng, groups = np.random.default_rng(3), np.arange(18) % 3
    weights, weights_val = rng.integers(0, 4, 18), rng.integers(1, 4, 8)
    model = (
        ct.CostSensitiveSVM() if kind == "svm" else (ct.Ridge if kind == "ridge" else ct.GroupLasso)(GROUPS)
    )
    costs = (groups, groups.repeat(weights)) if kind == "svm" else (None, None)
    weighted = ct.Instances.from_arrays(
        a, b, a_val, b_val, weights=weights, weights_val=weights_val, cost_groups=costs[0]
    )
    copies = [
        part.repeat(times, axis=1)
        for part, times in ((a, weights), (b, weights), (a_val, weights_val), (b_val, weights_val))
    ]
    repeated = ct.Instances.from_arrays(*copies, cost_groups=costs[1])
    first, second = (ct.Objective(model, data)([0.5, 3.0, 9.0]) for data in (weighted, repeated))
    np.testing.assert_allclose(first.losses, second.losses, rtol=1e-8)
    np.testing.assert_allclose(first.gradient, second.gradient, rtol=1e-6, atol=1e-10)


def test_a_solve_that_fails_names_its_instances(monkeypatch):
    def fragile(*given, evaluate=ct.Ridge.evaluate):
        losses, gradients = evaluate(*given)
        return np.where(np.arange(len(losses)) == 1, np.nan, losses), gradients

    monkeypatch.setattr(ct.Ridge, "evaluate", fragile)
    data = ct.Instances.from_arrays(*awkward("ridge", "regular", 1, count=3), ids=["a", "b", "c"])
    with pytest.raises(ct.ConvergenceError, match=r"on the instances 'b'\."):
        ct.Objective(ct.Ridge(GROUPS), data)([1, 1, 1])


def test_the_group_lasso_refuses_what_it_cannot_solve():
    """Columns of one group that differ by 1e12 are past what its K can hold in doubles."""
    a, b, a_val, b_val = awkward("group-lasso", "regular", 1, count=16)
    sizes = np.array([1e-6, 1e6, 1e6, 1e-6, 1e6, 1, 1e-6])
    objective = objective_of("group-lasso", (a * sizes, b, a_val * sizes, b_val))
    with pytest.raises(ct.ConvergenceError, match="scale the columns"):
        objective([1e-9, 1e4, 1e-3])


def test_a_subclass_of_a_built_in_model_is_refused():
    class Mine(ct.Ridge):
        pass

    with pytest.raises(ct.InputError, match=r"subclass certune\.Model"):
        ct.tune(Mine(GROUPS), ct.Instances.from_arrays(*awkward("ridge", "regular", 1, count=40)))
