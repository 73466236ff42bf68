"""The processor time of exact pieces on three examples, and their statements: python benchmarks/pieces.py [N]."""

import runpy
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from certune._certify.exhaustive import exact_regret, exact_uniform
from certune.exact import Budget
from certune.exact._curve import Curve

EXAMPLES = {"knapsack": ("rho", 100), "independent_set": ("rho", 100), "linkage": ("complete", 20)}


def measure(name, parameter, count):
    example = runpy.run_path(Path(__file__).parents[1] / "examples" / f"{name}.py")
    span = example["SPACE"][parameter]

    def loss(instance, x):
        return example["loss"](example["DEFAULT"] | {parameter: x}, instance)

    losses = {str(at): partial(loss, each) for at, each in enumerate(example["instances"](count))}
    started = time.process_time()
    curve = Curve.trace(losses, span.low, span.high, 0, 1, budget=Budget(seconds=3600, progress=False))
    traced = time.process_time()
    tunes = np.arange(count) < count // 2
    tuning = curve.take(tunes)
    best = tuning.minimiser()
    regret, uniform = exact_regret(curve.take(~tunes), best, 0.05), exact_uniform(tuning, best, 0.05)
    print(
        f"{name}: {count} instances, {curve.cells // 2 - 1:,} breaks, traced in {traced - started:.1f} s. "
        f"Half tune to {best}, with a regret of at most {regret.bound:.3f} and a uniform excess of at most "
        f"{uniform.excess.bound:.3f}, in {time.process_time() - traced:.1f} s."
    )


if __name__ == "__main__":
    for name, (parameter, count) in EXAMPLES.items():
        measure(name, parameter, int(sys.argv[1]) if sys.argv[1:] else count)
