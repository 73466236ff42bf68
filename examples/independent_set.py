"""Tune a heuristic: the greedy algorithm for a heavy set of vertices of which no two are neighbours.

It takes the vertex with the greatest weight / (1 + degree)^rho, removes it with its neighbours, and goes on.
The graphs are made up. The loss is the share of all the weight that is left out.

    python examples/independent_set.py
"""

import numpy as np

import certune as ct
from certune import exact

SPACE = {"rho": ct.Range(0, 3)}
DEFAULT = {"rho": 0.0}  # the heaviest vertex first
LOSS_RANGE = (0, 1)


def instances(count, seed=0):
    """Random graphs of 30 vertices, each as its weights and its vertices' sets of neighbours."""
    rng = np.random.default_rng(seed)
    edges = np.triu(rng.random((count, 30, 30)) < 0.15, 1)
    graphs = [[set(np.flatnonzero(row).tolist()) for row in each | each.T] for each in edges]
    return list(zip(rng.uniform(1, 3, size=(count, 30)).tolist(), graphs, strict=True))


def loss(setting, instance):
    weights, neighbours = instance
    left, taken = set(range(len(weights))), set()
    while left:
        best = max(sorted(left), key=lambda v: weights[v] / (1 + len(neighbours[v] & left)) ** setting["rho"])
        taken.add(best)
        left -= neighbours[best] | {best}
    return 1 - sum(weights[v] for v in sorted(taken)) / sum(weights)


if __name__ == "__main__":
    [first] = instances(1)
    found = exact.pieces(lambda rho: loss({"rho": rho}, first), 0, 3)
    print("The first graph's loss changes at rho =", np.round(found.breaks, 4))
    problem = ct.Function(loss, SPACE, default=DEFAULT, loss_range=LOSS_RANGE)
    result = ct.tune(problem, instances(600), prove=120)
    print(result)
