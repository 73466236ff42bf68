"""Measure the real gap between tuning loss and true loss, beside the uniform bound on it.

The population is a fixed pool of ridge instances and draws are taken with replacement, so the true loss is
known exactly. Run: python benchmarks/uniform_gap.py. It prints a table, and
redraws docs/reference/uniform-gap.png.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from workloads import BOX, regression

import certune as ct
from certune import theory

HYPERPARAMETERS, FEATURES, ROWS, VALIDATION_ROWS = 4, 12, 20, 10
POPULATION, PILOT = 10_000, 200
SIZES = (10, 30, 100, 300, 1_000, 3_000, 10_000)
REPEATS, DELTA = 100, 0.05
WORKLOAD = regression(N=PILOT + POPULATION, n=ROWS, nv=VALIDATION_ROWS, d=FEATURES, p=HYPERPARAMETERS)
FIGURE = Path(__file__).parent.parent / "docs/reference/uniform-gap.png"


def objective(chosen):
    data = ct.Instances.from_arrays(*(array[chosen] for array in WORKLOAD[:4]))
    return ct.Objective(ct.Ridge(WORKLOAD.groups, intercept=False, scale=False), data, threads=1)


def measure():
    """For each size: the real gap's 95th percentile, the hold-out margin and the bound, as shares of H."""
    random = np.random.default_rng(0)
    pilot, population = objective(slice(POPULATION, None)), objective(slice(POPULATION))
    clip = np.quantile(pilot(ct.minimize(pilot, bounds=BOX).alpha).losses, 0.99)
    for size in SIZES:
        gaps, margins = [], []
        for _ in range(REPEATS):
            tuning, held_out = random.integers(POPULATION, size=(2, size))
            alpha = ct.minimize(objective(tuning), bounds=BOX).alpha
            losses = np.minimum(population(alpha).losses / clip, 1)
            gaps.append(losses.mean() - losses[tuning].mean())
            margins.append(
                ct.certify(losses[held_out], clip=1, delta=DELTA).risk.bound - losses[held_out].mean()
            )
        bound = theory.deviation(theory.Ridge(HYPERPARAMETERS, FEATURES), size, delta=DELTA).risk
        yield size, np.quantile(gaps, 1 - DELTA), np.median(margins), bound


def draw(rows):
    sizes, gaps, margins, bounds = np.array(rows).T
    figure = Figure(figsize=(7, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.loglog(sizes, bounds, "o-", label="uniform bound")
    axes.loglog(sizes, margins, "s-", label="hold-out certificate's margin, on N more instances")
    axes.loglog(sizes, gaps, "^-", label="real gap, 95th percentile")
    axes.axhline(1, color="grey", linestyle=":")
    axes.text(sizes[-1], 1.08, "vacuous above this line", color="grey", ha="right")
    axes.set(xlabel="instances N", ylabel="true loss − sample loss, as a share of H")
    axes.set_title(f"Ridge with {HYPERPARAMETERS} penalties and {FEATURES} features, δ = {DELTA}")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False, loc="lower left")
    figure.savefig(FIGURE, dpi=110)


def main():
    rows = []
    print("| N | real gap | hold-out margin | uniform bound | bound / real gap |")
    for size, gap, margin, bound in measure():
        rows.append((size, gap, margin, bound))
        shown = np.ceil(bound * 1000) / 1000
        print(f"| {size:,} | {gap:.4f} | {margin:.4f} | {shown:.3f} | {bound / gap:.0f} |", flush=True)
    draw(rows)


if __name__ == "__main__":
    main()
