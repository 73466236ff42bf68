"""Timing, and certune on the workloads."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np
import workloads

SEEDS = (0, 1)


def timed(work, repeats=1):
    """The least wall time of some runs, and the last one's outcome."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        outcome = work()
        times.append(time.perf_counter() - start)
    return min(times), outcome


class Finished(NamedTuple):
    seconds: float
    memory: float  # the peak, in GB
    output: str
    processor: float  # seconds


def in_a_process(*arguments, environment=None):
    """A fresh Python process."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {arguments}")
    return Finished(
        time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9, output, usage.ru_utime + usage.ru_stime
    )


def drawn(kind, seed, **sizes):
    return (workloads.svm if kind == "svm" else workloads.regression)(seed=seed, **sizes)


def unrelated_alphas(workload, seed, count):
    logs = np.random.default_rng(seed).uniform(*np.log(workloads.BOX), (count, len(workload.truth)))
    return np.exp(logs)


def objective(kind, workload, threads=1):
    import certune as ct

    exact = {"intercept": False, "scale": False}
    if kind == "svm":
        data = ct.Instances.from_arrays(*workload[:4], cost_groups=workload.groups)
        return ct.Objective(ct.CostSensitiveSVM(lam=workload.lam, **exact), data, threads=threads)
    model = {"ridge": ct.Ridge, "group-lasso": ct.GroupLasso, "elastic-net": ct.ElasticNet}[kind](
        workload.groups, **exact
    )
    return ct.Objective(model, ct.Instances.from_arrays(*workload[:4]), threads=threads)
