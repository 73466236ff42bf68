"""Tune a heuristic: the greedy knapsack algorithm, which packs items in order of value / weight^rho.

The instances are made up. The loss is the share of the fractional optimum that the algorithm misses.

    python examples/knapsack.py
"""

import numpy as np

import certune as ct
from certune import exact

SPACE = {"rho": ct.Range(0, 3)}
DEFAULT = {"rho": 1.0}
LOSS_RANGE = (0, 1)


def instances(count, seed=0):
    """A few heavy items fill each knapsack, so the usual order by value / weight leaves much room unused."""
    rng = np.random.default_rng(seed)
    weights = rng.uniform(1, 100, size=(count, 20))
    values = weights**0.9 * rng.lognormal(sigma=0.15, size=weights.shape)
    return list(zip(values, weights, rng.uniform(100, 250, size=count), strict=True))


def loss(setting, instance):
    values, weights, capacity = instance
    room, packed = capacity, 0.0
    for item in np.argsort(-values / weights ** setting["rho"], kind="stable"):
        if weights[item] <= room:
            room, packed = room - weights[item], packed + values[item]
    order = np.argsort(-values / weights)
    return 1 - packed / np.interp(capacity, weights[order].cumsum(), values[order].cumsum())


if __name__ == "__main__":
    [first] = instances(1)
    found = exact.pieces(lambda rho: loss({"rho": rho}, first), 0, 3)
    print("The first knapsack's loss changes at rho =", np.round(found.breaks, 4))
    problem = ct.Function(loss, SPACE, default=DEFAULT, loss_range=LOSS_RANGE)
    result = ct.tune(problem, instances(3000), evaluations=20_000, prove=60)
    print(result)
