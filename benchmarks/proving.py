"""How fast the certified search closes its gap.

    python benchmarks/proving.py                      # the rows that have a target
    python benchmarks/proving.py ridge-4 svm-3 flights-5 --seconds 60 --seed 1 --threads 1

MODEL-P is `lower_bound` on 200 instances with 12 columns and 30 training rows, over [1e-3, 1e4].
flights-3 and flights-5 are `tune(..., prove=SECONDS)` on the example table, with that many groups.
Compilation is left out of the times.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import workloads

import certune as ct

# The gap to prove (for flights, the regret as a share of the held-out loss), and the seconds allowed.
TARGETS = {
    "ridge-4": (0.01, 10),
    "ridge-6": (0.05, 180),
    "group-lasso-2": (0.01, 60),
    "svm-2": (0.01, 60),
    "flights-3": (0.05, 180),
}
FLIGHTS = Path(__file__).parents[1] / "examples" / "flights.csv.gz"
OTHERS = {
    "route": ["distance", "dest_lat", "dest_lon"],
    "time": ["dep_hour", "arr_hour"],
    "weather": ["temp", "humid", "wind_speed", "precip", "visib"],
}
FIRST = {"departure": ["dep_delay"], "airline": ["carrier"]}
FLIGHT_GROUPS = {
    3: {**FIRST, "rest": [column for columns in OTHERS.values() for column in columns]},
    5: {**FIRST, **OTHERS},
}


def objective(model, p, seed, threads, instances=200):
    plain = {"intercept": False, "scale": False}
    if model == "svm":
        w = workloads.svm(N=instances, n=30, d=12, p=p, seed=seed)
        data = ct.Instances.from_arrays(w.A, w.b, w.Av, w.bv, cost_groups=np.tile(w.groups, (instances, 1)))
        return ct.Objective(ct.CostSensitiveSVM(lam=w.lam, **plain), data, threads=threads)
    w = workloads.regression(N=instances, n=30, d=12, p=p, seed=seed)
    family = {"ridge": ct.Ridge, "group-lasso": ct.GroupLasso}[model]
    return ct.Objective(
        family(w.groups, **plain), ct.Instances.from_arrays(w.A, w.b, w.Av, w.bv), threads=threads
    )


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    return work(), time.perf_counter() - wall, time.process_time() - cpu


def synthetic(model, p, gap, seconds, seed, threads):
    ct.lower_bound(objective(model, p, seed, threads, instances=8), (1, 2), gap=10, seconds=600)
    problem = objective(model, p, seed, threads)
    found, wall, cpu = timed(lambda: ct.lower_bound(problem, workloads.BOX, gap, seconds))
    reached = found.upper / found.lower - 1 if found.lower else np.inf
    return reached, found.boxes, wall, cpu, f"loss in [{found.lower:.5f}, {found.upper:.5f}]"


def flights(groups, seconds, seed, threads):
    data = ct.Instances.from_files(FLIGHTS, instance=["date", "origin", "shift"], target="arr_delay")
    model = ct.Ridge(FLIGHT_GROUPS[groups])
    ct.tune(model, data, seed=seed, prove=0.5, threads=threads)
    result, wall, cpu = timed(lambda: ct.tune(model, data, seed=seed, prove=seconds, threads=threads))
    record = result.to_dict()
    regret, loss = record["certificate"]["regret"], record["held_out"]["tuned"]["loss"]
    eta = record["certificate"]["uniform"]["excess"]["eta"]
    note = f"a finished search gives at least {regret['attainable'] / loss:.2%}; eta is {eta / loss:.2%}"
    return regret["bound"] / loss, regret["boxes"], wall, cpu, note


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(TARGETS))
    parser.add_argument("--gap", type=float, help="instead of the case's own, or 0.01")
    parser.add_argument("--seconds", type=float, help="instead of the case's own, or 60")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    print(f"{'case':15}{'aim':>7}{'reached':>9}{'boxes':>10}{'wall s':>8}{'CPU s':>8}")
    for case in options.cases:
        gap, seconds = TARGETS.get(case, (0.01, 60))
        gap, seconds = options.gap or gap, options.seconds or seconds
        model, _, p = case.rpartition("-")
        if model == "flights":
            reached, boxes, wall, cpu, note = flights(int(p), seconds, options.seed, options.threads)
        else:
            reached, boxes, wall, cpu, note = synthetic(
                model, int(p), gap, seconds, options.seed, options.threads
            )
        print(f"{case:15}{gap:7.1%}{reached:9.2%}{boxes:10,}{wall:8.1f}{cpu:8.1f}  {note}", flush=True)


if __name__ == "__main__":
    main()
