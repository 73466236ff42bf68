"""The hierarchical model beside its peers, in loss and processor time: python benchmarks/accuracy.py [TABLE ...].

It has its default settings and hold-out on every table. Each peer counts with its best setting on each table and
seed, judged on the rows to predict. The peers' runs take about an hour, and are kept: see accuracy_peers.py.
"""

import sys
import time

import numpy as np
from accuracy_peers import SEEDS, kept, run_missing
from accuracy_tables import TABLES, panel

import certune as ct

RIVALS = ("lme4", "GPBoost", "LightGBM")


def hierarchical(data, shared):
    """Its losses on known and on new instances, and the processor seconds of the fit."""
    start = time.process_time()
    roles = {"instance": "id", "target": "y", "order": data.order, "traits": data.traits}
    groups = {name: name for name in data.features}
    fitted = ct.fit(data.past, **roles, groups=groups, family=data.family, shared=shared, threads=1)
    seconds = time.process_time() - start
    return *data.score(fitted.predict(data.future)), seconds


def measured(table, seed):
    run_missing(table, seed)
    data, runs = panel(table, seed), kept(table, seed)
    own, linear = hierarchical(data, "auto"), hierarchical(data, "linear")

    def least(loss, peers):
        return min(
            (run[loss] for (peer, _), run in runs.items() if peer in peers and run[loss]), default=np.nan
        )

    def seconds(*setting):
        return runs[setting]["seconds"] if setting in runs else np.nan

    best = least("known", RIVALS)
    return {
        **{peer: least("known", [peer]) for peer in RIVALS},
        "certune": own[0],
        "ratio": own[0] / best,
        "linear ratio": linear[0] / best,
        "new ratio": own[1] / least("new", RIVALS),
        "lme4 s": seconds("lme4", "slopes"),
        "mixedlm-rs s": seconds("mixedlm-rs", "correlated slopes"),
        "linear s": linear[2],
        "LightGBM s": seconds("LightGBM", "large trees"),
        "certune s": own[2],
    }


if __name__ == "__main__":
    for warming in ("schools", "anger"):
        hierarchical(panel(warming, 0), "trees")
    rows = []
    for table in sys.argv[1:] or TABLES:
        runs = [measured(table, seed) for seed in SEEDS]
        if not rows:
            print("Geometric means over the seeds:\ntable", *runs[0], sep=" | ")
        rows.append({name: np.exp(np.mean([np.log(run[name]) for run in runs])) for name in runs[0]})
        print(table, *(f"{each:.4g}" for each in rows[-1].values()), sep=" | ", flush=True)
    for name in ("ratio", "linear ratio", "new ratio"):
        print(f"{name}, over the tables: {np.exp(np.mean([np.log(row[name]) for row in rows])):.3f}")
