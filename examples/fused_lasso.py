"""The weighted fused lasso: denoise signals, with a penalty on jumps for each third of their length.

The signals are made up. They jump often in the first third, seldom in the second, and never in the last.

    python examples/fused_lasso.py
"""

import cvxpy as cp
import numpy as np

import certune as ct

THIRDS = {"early": slice(0, 15), "middle": slice(15, 30), "late": slice(30, 45)}
SPACE = {name: ct.Range(1e-2, 1e2, log=True) for name in THIRDS}


def instances(count, seed=0):
    """Each signal is measured twice: once to fit, and once to validate."""
    rng = np.random.default_rng(seed)
    jumps = rng.normal(scale=2, size=(count, 45)) * (rng.random((count, 45)) < np.repeat([0.6, 0.1, 0], 15))
    return list(jumps.cumsum(axis=1)[:, None] + rng.normal(size=(count, 2, 45)))


def fused_lasso(alpha, instance):
    seen, held = instance
    signal = cp.Variable(len(seen))
    penalty = sum(alpha[name] * cp.norm1(cp.diff(signal)[third]) for name, third in THIRDS.items())
    problem = cp.Problem(cp.Minimize(cp.sum_squares(signal - seen) + penalty))
    return problem, cp.sum_squares(signal - held) / len(held)


if __name__ == "__main__":
    result = ct.tune(ct.Convex(fused_lasso, SPACE, default=dict.fromkeys(THIRDS, 0.5)), instances(200))
    print(result)
