"""Time `decide` beside QEPCAD B on the formulas that QEPCAD finishes, and time the cell counts.

    python benchmarks/exact_formulas.py [--repeats 3]

QEPCAD B comes from Debian's `qepcad` package. Both sides read a formula and produce an equivalent one
without quantifiers. QEPCAD is a fresh process each time, so its start-up is measured on a trivial formula
and the comparison is made both with and without it. certune's import is not counted; it is shown last.
"""

import argparse
import ast
import json
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean

from certune import exact

PROBLEMS = json.loads((Path(__file__).parents[1] / "tests/exact/problems.json").read_text())
TRIVIAL = {"free": ["z"], "blocks": [["exists", ["u"]]], "matrix": "u == z"}
SYMBOLS = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: " ", ast.Pow: "^", ast.And: "/\\", ast.Or: "\\/"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Eq: "=", ast.NotEq: "/=", ast.GtE: ">=", ast.Gt: ">"},
}
EACH_WITHIN = 5.0
# A time net of start-up is never taken as less than this, which is about the noise of starting a process.
RESOLUTION = 0.001


def qepcad_syntax(node):
    match node:
        case ast.BoolOp(connective, parts):
            return "[" + f" {SYMBOLS[type(connective)]} ".join(map(qepcad_syntax, parts)) + "]"
        case ast.UnaryOp(ast.Not(), operand):
            return f"[~ {qepcad_syntax(operand)}]"
        case ast.UnaryOp(ast.USub(), operand):
            return f"(-{qepcad_syntax(operand)})"
        case ast.Compare(left, [relation], [right]):
            return f"[{qepcad_syntax(left)} {SYMBOLS[type(relation)]} {qepcad_syntax(right)}]"
        case ast.BinOp(left, operator, right):
            return f"({qepcad_syntax(left)}{SYMBOLS[type(operator)]}{qepcad_syntax(right)})"
    return ast.unparse(node)


def run_qepcad(case, seconds=60):
    names = [*case["free"], *(name for _, block in case["blocks"] for name in block)]
    prefix = "".join(
        f"({'E' if word == 'exists' else 'A'} {name})" for word, block in case["blocks"] for name in block
    )
    matrix = qepcad_syntax(ast.parse(case["matrix"], mode="eval").body)
    script = f"[]\n({','.join(names)})\n{len(case['free'])}\n{prefix}{matrix}.\nfinish\n"
    done = subprocess.run(
        ["qepcad", "-noecho"], input=script, capture_output=True, text=True, timeout=seconds
    )
    if "An equivalent quantifier-free formula" not in done.stdout:
        raise RuntimeError(f"QEPCAD gave no answer:\n{done.stdout[-400:]}")


def run_certune(case):
    str(exact.decide(exact.Formula(case["free"], case["blocks"], case["matrix"])))


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure(action, repeats):
    """The least wall time and the least CPU time."""
    runs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), cpu_seconds()
        action()
        runs.append((time.perf_counter() - wall, cpu_seconds() - cpu))
    return tuple(map(min, zip(*runs, strict=True)))


def show(name, *times):
    print(f"{name:<36}" + "".join(f"{1000 * value:>13.1f}" for pair in times for value in pair))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    if shutil.which("qepcad") is None:
        sys.exit("QEPCAD B is not installed. On Debian: apt-get install qepcad")

    headings = ("certune wall", "certune CPU", "QEPCAD wall", "QEPCAD CPU")
    print(f"{'milliseconds':<36}" + "".join(f"{heading:>13}" for heading in headings))
    ours, theirs = [], []
    for case in PROBLEMS["formulas"]:
        if case["qepcad_finishes_in_20_s"]:
            ours.append(measure(lambda case=case: run_certune(case), repeats))
            theirs.append(measure(lambda case=case: run_qepcad(case), repeats))
            show(case["name"], ours[-1], theirs[-1])
    start = measure(lambda: run_qepcad(TRIVIAL), 2 * repeats)
    net = [
        [max(value - base, RESOLUTION) for value, base in zip(pair, start, strict=True)] for pair in theirs
    ]
    own, whole, less = (
        [geometric_mean(column) for column in zip(*side, strict=True)] for side in (ours, theirs, net)
    )
    show("geometric mean", own, whole)
    show(f"  less QEPCAD's start-up of {1000 * start[1]:.0f} ms", own, less)

    print()
    counts = []
    for case in PROBLEMS["cell_counts"]:
        counts.append(measure(lambda c=case: exact.sign_cells(c["polynomials"], c["variables"]), repeats))
        show(f"cells: {case['name']}", counts[-1])
    command = [sys.executable, "-c", "import certune.exact"]
    show("starting Python and importing", measure(lambda: subprocess.run(command, check=True), repeats))

    slowest = max(cpu for _, cpu in ours + counts)
    print(f"\nslowest case: {slowest:.2f} s of CPU (target: {EACH_WITHIN:g} s)")
    print(
        f"CPU time over QEPCAD's: {own[1] / whole[1]:.2f} (target: 1), or {own[1] / less[1]:.2f} without its start-up"
    )
    sys.exit(slowest > EACH_WITHIN or own[1] > whole[1])


if __name__ == "__main__":
    main()
