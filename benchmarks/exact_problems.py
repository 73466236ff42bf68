"""Time the cases that QEPCAD B does not finish, posed as problems, and exact minimisation.

    python benchmarks/exact_problems.py [--qepcad SECONDS]

With --qepcad, QEPCAD gets that long for each case's literal formula.
"""

import argparse
import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
from exact_formulas import PROBLEMS, measure, run_qepcad

import certune as ct
from certune import exact

EXAMPLES = Path(__file__).parents[1] / "examples/exact"
RIDGE = "(s - 1)**2 + (t - 2)**2 + (s + t - 2)**2 + a*s**2 + {}*t**2"
RIDGE_SCORE = "5*(2*s - 1)**2 + 20*(t - 1)**2"
ONE, TWO = {"a": (0, 4)}, {"a": (0, 4), "b": (0, 4)}
SQUARE = {"s": (-2, 2), "t": (-2, 2)}
# The training and validation objectives, the two boxes, and the threshold.
CASES = {
    "lasso1_val": ("(t - 1)**2 + a*abs(t)", "(2*t - 1)**2", ONE, {"t": (-2, 2)}, "tau"),
    "svm2_val": ("t**2 + a*max(0, 1 - t) + b*max(0, 1 + 2*t)", "max(0, 1 - t)", TWO, {"t": (-4, 4)}, "1/2"),
    "ridge2_p1_val": (RIDGE.format("a"), RIDGE_SCORE, ONE, SQUARE, 1),
    "ridge2_p2_val": (RIDGE.format("b"), RIDGE_SCORE, TWO, SQUARE, 1),
    "glasso_d1": ("(t - 1)**2 + a*norm(t)", "(2*t - 1)**2/8", ONE, {"t": None}, "tau"),
    "glasso_d2": (
        *("(s - 3)**2 + (t - 4)**2 + a*norm(s, t)", "(s - 1)**2 + (t - 2)**2"),
        *({"a": (0, 20)}, {"s": None, "t": None}, 1),
    ),
}
EACH_WITHIN, MINIMISE_WITHIN, AGREEMENT = 5.0, 30.0, 1e-4


def region(train, validation, hyperparameters, parameters, threshold):
    problem = exact.Problem(
        train=train, validation=validation, hyperparameters=hyperparameters, parameters=parameters
    )
    return str(problem.region({}, threshold))


def qepcad_outcome(name, seconds):
    case = next(case for case in PROBLEMS["formulas"] if case["name"] == name)
    try:
        return f"{measure(lambda: run_qepcad(case, seconds), 1)[1]:.1f} s of CPU"
    except subprocess.TimeoutExpired:
        return f"no answer in {seconds:g} s"
    except RuntimeError:
        return "aborted"


def lassos():
    """Both tuners on the example table. θ is unbounded and α positive, as the numerical one requires."""
    with (EXAMPLES / "lasso.csv").open() as file:
        rows = list(csv.DictReader(file))
    problem = exact.Problem(
        train="(x*t - y)**2 + a*abs(t)",
        validation="(u*t - v)**2",
        hyperparameters={"a": (0.01, 4)},
        parameters={"t": None},
    )
    x, y, u, v = (np.array([[float(row[name])] for row in rows]) for name in "xyuv")
    data = ct.Instances.from_arrays(x[..., None], y, u[..., None], v)

    def numerically():
        model = ct.GroupLasso(intercept=False, scale=False)
        return ct.minimize(ct.Objective(model, data, threads=1), bounds=(0.01, 4))

    results = []
    print(f"\n{f'{len(rows)} scalar lassos':<20}{'wall s':>9}{'CPU s':>9}{'alpha':>14}{'mean loss':>16}")
    for name, tune in (("exact", lambda: problem.minimize(rows)), ("numerical", numerically)):
        best, (wall, cpu) = tune(), measure(tune, 1)
        alpha, loss = float(*best.alpha.values()), float(best.loss)
        print(f"{name:<20}{wall:>9.2f}{cpu:>9.2f}{alpha:>14.8f}{loss:>16.12f}")
        results.append((cpu, loss))
    (cpu, least), (_, reached) = results
    print(f"the numerical search, which is local, ends {reached / least - 1:.1e} above the exact minimum")
    return cpu <= MINIMISE_WITHIN and -1e-9 <= reached / least - 1 <= AGREEMENT


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--qepcad", type=float, metavar="SECONDS")
    seconds = parser.parse_args().qepcad
    print(f"{'region of loss ≥ τ':<20}{'wall s':>9}{'CPU s':>9}{'   QEPCAD' if seconds else ''}")
    slowest = 0.0
    for name, case in CASES.items():
        wall, cpu = measure(lambda case=case: region(*case), 3)
        slowest = max(slowest, cpu)
        print(f"{name:<20}{wall:>9.3f}{cpu:>9.3f}   {qepcad_outcome(name, seconds) if seconds else ''}")
    met = lassos() and slowest <= EACH_WITHIN
    targets = f"{EACH_WITHIN:g} s each; {MINIMISE_WITHIN:g} s, agreeing to {AGREEMENT:g}"
    print(f"\ntargets ({targets}): {'met' if met else 'missed'}")
    sys.exit(not met)


if __name__ == "__main__":
    main()
