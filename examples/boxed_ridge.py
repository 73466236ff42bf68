"""Corollary E.2 as the paper writes it: ridge with a penalty for each group, and its coefficients in a box.

The instances are made up. The structure gives the uniform bound, which takes far more instances than these.

    python examples/boxed_ridge.py
"""

import cvxpy as cp
import numpy as np

import certune as ct
from certune import theory

GROUPS = {"strong": slice(0, 3), "weak": slice(3, 6), "noise": slice(6, 9)}
SPACE = {name: ct.Range(1e-2, 1e4, log=True) for name in GROUPS}


def instances(count, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(count, 40, 9))
    effects = rng.uniform(-1, 1, size=(count, 9)) * np.repeat([1, 0.3, 0], 3)
    targets = np.einsum("nrd,nd->nr", features, effects) + rng.normal(size=(count, 40))
    return [(x[:12], y[:12], x[12:], y[12:]) for x, y in zip(features, targets, strict=True)]


def boxed_ridge(alpha, instance):
    A, b, A_held, b_held = instance
    theta = cp.Variable(9)
    penalty = sum(alpha[name] * cp.sum_squares(theta[group]) for name, group in GROUPS.items())
    problem = cp.Problem(cp.Minimize(cp.sum_squares(A @ theta - b) + penalty), [theta >= -1, theta <= 1])
    return problem, cp.sum_squares(A_held @ theta - b_held) / len(b_held)


if __name__ == "__main__":
    problem = ct.Convex(
        boxed_ridge, SPACE, default=dict.fromkeys(GROUPS, 0.1), structure=theory.BoxedRidge(3, 9)
    )
    result = ct.tune(problem, instances(200), pilot=50)
    print(result)
