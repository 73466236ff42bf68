"""The gap that `select` closes on ASlib: python benchmarks/selection.py FOLDER [SEED ...].

FOLDER holds scenarios from https://github.com/coseal/aslib_data, one in each subfolder.
"""

import sys
import time
from pathlib import Path

import numpy as np

import certune as ct


def measure(folder, seed):
    closed = []
    for description in sorted(Path(folder).glob("*/description.txt")):
        started = time.process_time()
        made = ct.select(description.parent, cross_validate=True, seed=seed, threads=1)
        paid, gain = made.cross_validation.with_feature_costs, made.certificate.gain.best_single
        closed.append(made.gap_closed)
        print(
            f"{description.parent.name:14} closed {made.gap_closed:.3f}, with features' costs "
            f"{f'{paid.gap_closed:.3f}' if paid else '    -'}, gain {gain.estimate:7.0f}, at least "
            f"{gain.bound or np.nan:7.0f}, {time.process_time() - started:.0f} s"
        )
    print(f"seed {seed}: mean {np.mean(closed):.3f}", flush=True)


if __name__ == "__main__":
    for seed in sys.argv[2:] or [0]:
        measure(sys.argv[1], int(seed))
