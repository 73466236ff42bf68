"""Time the bounds at very large sizes, the shattering check at its hardest, and the `plan` command.

Run: python benchmarks/theory_speed.py [--shatter]. The exit status is 1 if a target is missed.
"""

import statistics
import subprocess
import sys
import time

from certune import theory

P, D, ROWS = 1_000, 100_000, 1_000_000
HINGES = theory.Piecewise(ROWS, 3**10_000, 2)
STRUCTURES = [
    theory.Ridge(P, D),
    theory.GroupLasso(P, D),
    theory.CostSensitiveSVM(P, D, ROWS, ROWS),
    theory.TrainingLoss(P, D, HINGES),
    theory.ValidationLoss(P, D, HINGES, HINGES),
]
PLAN = "plan --model ridge --hyperparameters 8 --features 40 --epsilon 0.1"


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def main():
    rows = [(f"plan, {each.kind}", seconds(theory.plan, each, epsilon=0.1), 1.0) for each in STRUCTURES]
    command = [sys.executable, "-m", "certune", *PLAN.split()]
    runs = [seconds(subprocess.run, command, check=True, capture_output=True) for _ in range(7)]
    rows.append(("certune plan, median of 7", statistics.median(runs), 0.5))
    for name, taken, target in rows:
        print(f"{name:30} {taken:6.2f} s   target {target} s")
    if "--shatter" in sys.argv:
        for p in (4, 1):
            construction = theory.boundaries_construction(p, 16 // p, boundaries=16 // p)
            print(f"{f'shatter, N = 16, p = {p}':30} {seconds(theory.shatter, construction):6.2f} s")
    return int(any(taken > target for _, taken, target in rows))


if __name__ == "__main__":
    sys.exit(main())
