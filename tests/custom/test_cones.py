"""Losses and implicit gradients of cone programs, against CVXPY's own solves and their differences."""

import cvxpy as cp
import numpy as np
import pytest

from certune._models.custom.compiled import Compiled

RNG = np.random.default_rng(0)
A, HELD = RNG.normal(size=(2, 20, 6))
B, HELD_B = (each @ [2, -1, 0.5, 0, 0, 0] + RNG.normal(size=20) for each in (A, HELD))
S = A[:, :4].T @ A[:, :4] / 20


def fitted(penalty, constraints=lambda t, a, b: [], **attributes):
    def build(a, b):
        t = cp.Variable(6, **attributes)
        problem = cp.Problem(cp.Minimize(cp.sum_squares(A @ t - B) + penalty(t, a, b)), constraints(t, a, b))
        return problem, cp.sum_squares(HELD @ t - HELD_B) / 20

    return build


def ridge(t, a, b):
    return a * cp.sum_squares(t[:3]) + b * cp.sum_squares(t[3:])


def logistic(a, b):
    t = cp.Variable(6)
    training, validation = (
        cp.sum(cp.logistic(-cp.multiply(np.sign(y), x @ t))) for x, y in ((A, B), (HELD, HELD_B))
    )
    return cp.Problem(cp.Minimize(training + a * cp.sum_squares(t) + b / 5 * cp.norm1(t))), validation


def semidefinite(a, b):
    x = cp.Variable((4, 4), PSD=True)
    objective = cp.sum_squares(x - S) + a / 2 * cp.trace(x) + b / 20 * cp.sum(cp.abs(x))
    return cp.Problem(cp.Minimize(objective)), cp.sum_squares(x - np.diag([1, 2, 3, 4]))


def in_the_matrix(a, b):
    x = cp.Variable((2, 3))
    problem = cp.Problem(
        cp.Maximize(-cp.sum_squares(a * x - A[:2, :3]) - cp.sum_squares(x) - b), [b * x[0, 1] >= 1]
    )
    return problem, cp.huber(x[0, 1] + 3 * x[1, 2] - a) + b


def linear(a, b):
    x = cp.Variable(6, nonneg=True)
    return cp.Problem(cp.Minimize(cp.sum(x) + a * x[0] - 3 * b), [np.abs(A) @ x >= b, x <= np.inf]), cp.sum(x)


BUILDS = {
    "ridge": fitted(ridge),
    "box": fitted(ridge, lambda t, a, b: [t >= -0.5, t <= a]),
    "bounds": fitted(ridge, bounds=[-0.5, 1]),
    "nonneg": fitted(ridge, nonneg=True),
    "group lasso": fitted(lambda t, a, b: a * cp.norm(t[:3]) + b * cp.norm(t[3:])),
    "group off": fitted(lambda t, a, b: a * cp.norm(t[:3]) + 50 * b * cp.norm(t[3:])),
    "fused": fitted(lambda t, a, b: 4 * a * cp.norm1(t) + 4 * b * cp.norm1(cp.diff(t))),
    "logistic": logistic,
    "semidefinite": semidefinite,
    "in the matrix": in_the_matrix,
    "linear": linear,
}


@pytest.mark.parametrize(("validated", "dense"), [(True, 400), (True, 0), (False, 0)])
@pytest.mark.parametrize("name", BUILDS)
def test_the_loss_and_its_gradient_are_cvxpys(name, validated, dense, monkeypatch):
    monkeypatch.setattr("certune._models.custom.cone_program._LARGEST_DENSE", dense)

    def build(parameters):
        problem, validation = BUILDS[name](**parameters)
        return problem, validation if validated else None

    def truth(alpha):
        problem, validation = build(dict(zip("ab", alpha, strict=True)))
        problem.solve(solver=cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
        return validation.value if validated else problem.value

    alpha = np.array([1.3, 2.1])
    loss, gradient = Compiled(build, {"a": (0.01, 100), "b": (0, 10)}).evaluate(alpha, alpha)
    assert loss == pytest.approx(truth(alpha), rel=1e-4)
    differences = np.array([(truth(alpha + step) - truth(alpha - step)) / 0.04 for step in 0.02 * np.eye(2)])
    np.testing.assert_allclose(gradient, differences, atol=5e-3 * np.abs(differences).max())


def test_data_that_are_not_affine_in_the_hyperparameters_are_not_taken_to_be():
    def build(parameters):
        x, square = cp.Variable(), cp.CallbackParam(lambda: parameters["a"].value ** 2)
        return cp.Problem(cp.Minimize(cp.square(x - square))), x

    with pytest.raises(ValueError, match="CallbackParam"):
        Compiled(build, {"a": (0, 10)})


def test_a_mixed_integer_problem_is_solved_through_cvxpy():
    def build(parameters):
        x = cp.Variable(integer=True)
        return cp.Problem(cp.Minimize(x), [x >= parameters["a"]]), None

    compiled = Compiled(build, {"a": (0, 10)})
    assert [compiled.evaluate(np.array([a]), None)[0] for a in (2.5, 7.1)] == [3, 8]
