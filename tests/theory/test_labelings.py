"""Count the labelings that the real solvers produce, and hold the bounds against them."""

import math

import numpy as np
import pytest

import certune as ct
from certune import theory

PLAIN = {"intercept": False, "scale": False}


def regression(random, instances, rows, features):
    A, A_val = random.normal(size=(2, instances, rows, features))
    theta = random.normal(size=(instances, features, 1))
    b, b_val = ((design @ theta)[..., 0] + random.normal(size=(instances, rows)) for design in (A, A_val))
    return A, b, A_val, b_val


def ridge(random, instances, p):
    data = ct.Instances.from_arrays(*regression(random, instances, 3, 2))
    return ct.Objective(ct.Ridge([0, p - 1], **PLAIN), data), theory.Ridge(p, 2)


def group_lasso(random, instances, p):
    data = ct.Instances.from_arrays(*regression(random, instances, 4, 3))
    return ct.Objective(ct.GroupLasso([0, 0, p - 1], **PLAIN), data), theory.GroupLasso(p, 3)


def svm(random, instances, p):
    A, b, A_val, b_val = regression(random, instances, 4, 2)
    groups = np.tile(np.arange(4) % p, (instances, 1))
    data = ct.Instances.from_arrays(A, np.sign(b), A_val, np.sign(b_val), cost_groups=groups)
    return ct.Objective(ct.CostSensitiveSVM(**PLAIN), data), theory.CostSensitiveSVM(p, 2, 4, 4)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("model", [ridge, group_lasso, svm])
def test_labelings_are_within_the_bound(model, p):
    random, instances = np.random.default_rng(0), 120
    objective, structure = model(random, instances, p)
    losses = np.array([objective(alpha).losses for alpha in np.exp(random.uniform(-3, 4, size=(1_500, p)))])
    # A threshold between a loss's extremes is not at a plateau, where rounding would split one label in two.
    low, high = losses.min(axis=0), losses.max(axis=0)
    thresholds = low + random.uniform(0.02, 0.2, size=instances) * (high - low) + 1e-6
    count = len(np.unique(losses >= thresholds, axis=0))
    bound = theory.log_growth(structure, instances)
    assert math.log(count) <= bound < instances * math.log(2)
    # The count refutes a structure that is too simple: one hyperparameter and one test for each label.
    assert math.log(count) > theory.log_growth(theory.AffineTests(1, tests=1), instances)


@pytest.mark.parametrize("rows", [3, 8], ids=["fewer rows than columns", "full rank"])
def test_group_lasso_solutions_are_the_rational_function_of_the_proof(rows):
    groups, alpha = np.array([0, 0, 1, 1, 2]), np.array([0.5, 6.0, 2.0])
    A, b, A_val, b_val = regression(np.random.default_rng(1), 20, rows, 5)
    objective = ct.Objective(ct.GroupLasso(groups, **PLAIN), ct.Instances.from_arrays(A, b, A_val, b_val))
    solutions = objective.coefficients(alpha)
    assert 0 < np.mean(solutions == 0) < 1
    for design, target, theta in zip(A, b, solutions, strict=True):
        sigma = (np.sqrt(np.bincount(groups, theta**2)) / alpha)[groups]
        r = np.linalg.solve(np.eye(5) + 2 * design.T @ design * sigma, 2 * design.T @ target)
        np.testing.assert_allclose(sigma * r, theta, atol=1e-6)
        assert (np.sqrt(np.bincount(groups, r**2)) <= alpha + 1e-6).all()
