"""Tune agglomerative clustering: its linkage, anywhere from single to complete, and its distance.

The instances are made-up points in three clusters. The loss is the share of pairs that are wrongly joined or parted.

    python examples/linkage.py
"""

import numpy as np
from scipy.spatial.distance import cdist

import certune as ct

SPACE = {
    "complete": ct.Range(0, 1),  # 0 is single linkage, and 1 is complete
    "stretch": ct.Range(0.05, 20, log=True),  # of the second coordinate
    "third": ct.Range(0.05, 20, log=True),  # and of the third
    "metric": ct.Choice(["euclidean", "cityblock", "chebyshev"]),
}
DEFAULT = {"complete": 1.0, "stretch": 1.0, "third": 1.0, "metric": "euclidean"}
LOSS_RANGE = (0, 1)


def instances(count, seed=0):
    """The second coordinate is in small units, and the third is mostly noise."""
    rng = np.random.default_rng(seed)
    labels = np.arange(24) % 3
    centres = rng.normal(size=(count, 3, 3)) * [3, 3, 0.5]
    points = (centres[:, labels] + rng.standard_t(5, size=(count, 24, 3))) * [1, 0.3, 2]
    return [(each, labels) for each in points]


def loss(setting, instance):
    points, labels = instance
    points = points * [1, setting["stretch"], setting["third"]]
    near = cdist(points, points, setting["metric"])
    far, is_open = near.copy(), ~np.tri(len(points), dtype=bool)  # the pairs of clusters that are left
    cluster, share = np.arange(len(points)), setting["complete"]
    for _ in range(len(points) - 3):
        closest = np.argmin(near[is_open] + share * (far - near)[is_open])
        a, b = divmod(np.flatnonzero(is_open)[closest], len(points))
        near[a] = near[:, a] = np.minimum(near[a], near[b])
        far[a] = far[:, a] = np.maximum(far[a], far[b])
        is_open[b] = is_open[:, b] = False
        cluster[cluster == b] = a
    return np.mean((cluster == cluster[:, None]) != (labels == labels[:, None]))


if __name__ == "__main__":
    problem = ct.Function(loss, SPACE, default=DEFAULT, loss_range=LOSS_RANGE)
    result = ct.tune(problem, instances(600), evaluations=6000)
    print(result)

    # With the distance fixed, one real hyperparameter is left, and its whole curve can be traced.
    # New instances keep the statements true, since the distance was learned from the others.
    linkage = ct.Function(
        lambda setting, instance: loss(result.alpha | setting, instance),
        {"complete": SPACE["complete"]},
        default={"complete": 1.0},
        loss_range=LOSS_RANGE,
    )
    print(ct.tune(linkage, instances(300, seed=1), prove=60))
