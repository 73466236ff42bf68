"""Tune a real solver's options: HiGHS's dual simplex method, through SciPy, on made-up covering programs.

Rough answers will do, as inside a heuristic. The loss is the iterations, plus one for each 1% by which the answer
misses the constraints or the optimum, up to 80. Unlike seconds, that is the same on every machine.

    python examples/highs.py
"""

import numpy as np
from scipy.optimize import linprog

import certune as ct

SPACE = {
    "simplex_dual_edge_weight_strategy": ct.Choice(["dantzig", "devex", "steepest-devex", "steepest"]),
    "presolve": ct.Choice([True, False]),
    "primal_feasibility_tolerance": ct.Range(1e-7, 1, log=True),
    "dual_feasibility_tolerance": ct.Range(1e-7, 1, log=True),
}
DEFAULT = {
    "simplex_dual_edge_weight_strategy": "steepest-devex",
    "presolve": True,
    "primal_feasibility_tolerance": 1e-7,
    "dual_feasibility_tolerance": 1e-7,
}
LOSS_RANGE = (0, 80)


def solve(cost, cover, options=None):
    return linprog(cost, A_ub=-cover, b_ub=-np.ones(len(cover)), method="highs-ds", options=options)


def instances(count, seed=0):
    rng, made = np.random.default_rng(seed), []
    for _ in range(count):
        cost = rng.uniform(1, 2, size=40)
        cover = rng.random((40, 40)) * (rng.random((40, 40)) < 0.25) + np.eye(40) / 10
        made.append((cost, cover, solve(cost, cover).fun))
    return made


def loss(options, instance):
    cost, cover, optimum = instance
    found = solve(cost, cover, options)
    if found.x is None:
        raise RuntimeError(found.message)
    miss = max(np.maximum(1 - cover @ found.x, 0).mean(), abs(found.fun / optimum - 1))
    return min(found.nit + 100 * miss, LOSS_RANGE[1])


if __name__ == "__main__":
    problem = ct.Function(loss, SPACE, default=DEFAULT, loss_range=LOSS_RANGE, failure=80)
    result = ct.tune(problem, instances(300), evaluations=2000)
    print(result)
