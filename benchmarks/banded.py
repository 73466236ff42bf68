"""Banded ridge on one design with 5 folds, against himalaya's random search with shared weights."""

import numpy as np
import workloads
from himalaya.ridge import GroupRidgeCV
from measuring import SEEDS, timed

import certune as ct


def compare(seed):
    x, y, groups = workloads.banded(seed=seed)
    data = ct.Instances.from_targets(x, y, folds=5)

    def objective():
        return ct.Objective(
            ct.Ridge(groups, intercept=False, scale=False),
            ct.Instances.from_targets(x, y, folds=5),
            threads=1,
        )

    seconds, found = timed(lambda: ct.minimize(objective(), workloads.BOX), 3)
    fold = data.source.dataset.block  # the peer gets the same folds
    folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(5)]
    options = {
        "n_iter": 100,
        "alphas": np.geomspace(*workloads.BOX, 15),
        "local_alpha": False,
        "progress_bar": False,
    }
    peer = GroupRidgeCV(
        groups=groups, cv=folds, solver_params=options, random_state=seed, fit_intercept=False
    )
    theirs, _ = timed(lambda: peer.fit(x, y))
    above = objective()(np.exp(-peer.deltas_[:, 0].astype(float))).loss / found.loss - 1
    print(
        f"seed {seed}: loss {found.loss:.5f} in {seconds:.2f} s; "
        f"himalaya {above:+.3%} in {theirs:.1f} s: {theirs / seconds:.1f}x"
    )


if __name__ == "__main__":
    for seed in SEEDS:
        compare(seed)
