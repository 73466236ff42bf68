"""The paper's section 5, where the loss is an optimal value: how much capacity should two depots rent?

Each instance is one made-up day, whose linear program ships from the depots to meet what it can of the demand.
The loss is the rent less the day's margin, so it is negative on a good day.

    python examples/linear_program.py
"""

import cvxpy as cp
import numpy as np

import certune as ct

SPACE = {"north": ct.Range(0, 100), "south": ct.Range(0, 100)}
RENT = {"north": 1.0, "south": 2.0}


def instances(count, seed=0):
    rng = np.random.default_rng(seed)
    return [(rng.uniform(0, 20, size=6), rng.uniform(0, [[3], [5]], size=(2, 6))) for _ in range(count)]


def shipping(capacity, day):
    demand, margins = day
    shipped = cp.Variable(margins.shape, nonneg=True)
    rent = sum(RENT[depot] * capacity[depot] for depot in SPACE)
    limits = [cp.sum(shipped[row]) <= capacity[depot] for row, depot in enumerate(SPACE)]
    objective = cp.Minimize(rent - cp.sum(cp.multiply(margins, shipped)))
    return cp.Problem(objective, [*limits, cp.sum(shipped, axis=0) <= demand]), None


if __name__ == "__main__":
    problem = ct.Convex(shipping, SPACE, default={"north": 60, "south": 60}, loss_range=(-360, 300))
    result = ct.tune(problem, instances(300))
    print(result)
