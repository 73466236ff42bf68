"""The problems of configuration.py. The solver-like ones are another function for each seed."""

import functools
import math
import re
import runpy
import subprocess
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import certune as ct


class Problem(NamedTuple):
    space: dict
    default: dict
    loss: Callable
    instances: Callable  # of a count and a seed
    worst: float = math.inf
    budget: int = 1000
    held_out: int = 1000


def example(name, seed):
    own = runpy.run_path(Path(__file__).parents[1] / "examples" / f"{name}.py")
    worst = own["LOSS_RANGE"][1]

    def loss(values, instance):
        try:
            return own["loss"](values, instance)
        except RuntimeError:
            return worst

    return Problem(
        own["SPACE"], own["DEFAULT"], loss, own["instances"], worst, held_out=300 if name == "highs" else 1000
    )


def independent_set(seed):
    """Greedily by weight / (1 + degree)^rho, with the degree among all vertices or among those that are left."""

    def instances(count, seed):
        rng, made = np.random.default_rng(seed), []
        for _ in range(count):
            reach = rng.uniform(0.1, 0.7, 30)
            edges = np.triu(rng.random((30, 30)) < np.outer(reach, reach), 1)
            made.append((edges | edges.T, rng.uniform(0.5, 1.5, 30) * (0.5 + reach)))
        return made

    def loss(values, instance):
        edges, weights = instance
        left, taken, degrees = np.ones(len(weights), dtype=bool), 0.0, edges.sum(axis=1)
        while left.any():
            degrees = edges[:, left].sum(axis=1) if values["degree"] == "left" else degrees
            best = np.argmax(left * weights / (1 + degrees) ** values["rho"])
            taken, left = taken + weights[best], left & ~edges[best]
            left[best] = False
        return 1 - taken / weights.sum()

    space = {"rho": ct.Range(0, 3), "degree": ct.Choice(["all", "left"])}
    return Problem(space, {"rho": 1.0, "degree": "all"}, loss, instances, 1)


def minisat(seed):
    """Thousands of propagations on random 3-SAT at the threshold. Unlike seconds, they do not depend on the machine."""
    own = {
        "luby": (ct.Choice(["luby", "no-luby"]), "luby"),
        "init": (ct.Choice(["no-rnd-init", "rnd-init"]), "no-rnd-init"),
        "elim": (ct.Choice(["elim", "no-elim"]), "elim"),
        "rnd-freq": (ct.Range(0, 0.5), 0.0),
        "var-decay": (ct.Range(0.5, 0.999), 0.95),
        "cla-decay": (ct.Range(0.5, 0.9999), 0.999),
        "rinc": (ct.Range(1.1, 4), 2.0),
        "rfirst": (ct.Range(10, 1000, log=True, integer=True), 100),
        "phase-saving": (ct.Choice(["0", "1", "2"]), "2"),
        "ccmin-mode": (ct.Choice(["0", "1", "2"]), "2"),
    }

    def instances(count, seed):
        rng, size, clauses, made = np.random.default_rng(seed), 100, 426, []
        for _ in range(count):
            literals = (rng.random((clauses, size)).argsort()[:, :3] + 1) * rng.choice([-1, 1], (clauses, 3))
            lines = "".join(f"{a} {b} {c} 0\n" for a, b, c in literals.tolist())
            made.append(f"p cnf {size} {clauses}\n{lines}".encode())
        return made

    def loss(values, formula):
        flags = [
            f"-{value}" if name in ("luby", "init", "elim") else f"-{name}={value}"
            for name, value in values.items()
        ]
        output = subprocess.run(["minisat", *flags], input=formula, capture_output=True).stdout
        return int(re.search(rb"propagations\s*: (\d+)", output)[1]) / 1000

    space, default = ({name: each[at] for name, each in own.items()} for at in (0, 1))
    return Problem(space, default, loss, instances, held_out=300)


def solver_like(count, seed):
    """A made-up running time with a heavy tail, erratic in every value, and penalised tenfold from 100 on.

    The default is right in two thirds of its values. A few values matter much, and some only together.
    """
    rng = np.random.default_rng([count, seed])
    options = rng.choice([0, 0, 0, 2, 3, 4], count)
    is_choice, is_right = options > 0, rng.random(count) < 2 / 3
    best = np.where(is_choice, rng.integers(np.maximum(options, 1)), rng.uniform(0.1, 0.9, count))
    other = np.where(is_choice, (best + 1) % np.maximum(options, 1), rng.random(count))
    usual = np.where(is_right, best + ~is_choice * rng.normal(0, 0.03, count), other)
    weights = rng.lognormal(0, 1, count)
    weights *= np.where(is_choice, 0.25, 1) * 1.5 * math.sqrt(count) / weights.sum()
    pairs = rng.integers(count, size=(2, count // 3))
    names = [f"x{at:02}" for at in range(count)]
    space = {
        name: ct.Choice([str(each) for each in range(size)]) if size else ct.Range(0, 1)
        for name, size in zip(names, options, strict=True)
    }
    default = {
        name: str(int(value)) if size else float(np.clip(value, 0, 1))
        for name, size, value in zip(names, options, usual, strict=True)
    }

    def instances(number, seed):
        rng = np.random.default_rng(seed)
        return [(rng.lognormal(0.5, 0.8), rng.normal(0, 0.08, count)) for _ in range(number)]

    def loss(values, instance):
        hardness, shift = instance
        x = np.array([float(values[name]) for name in names])
        miss = np.where(is_choice, x != best, np.minimum(2 * np.abs(x - best - shift), 1) ** 1.5)
        joint = np.sqrt(weights[pairs].prod(axis=0)) @ miss[pairs].max(axis=0)
        erratic = np.random.default_rng(zlib.crc32(x.round(4).tobytes() + shift.tobytes())).normal(0, 0.25)
        seconds = hardness * math.exp(weights @ miss + joint / 2 + erratic)
        return seconds if seconds < 100 else 1000.0

    return Problem(space, default, loss, instances)


PROBLEMS = {
    "knapsack": functools.partial(example, "knapsack"),
    "independent-set": independent_set,
    "linkage": functools.partial(example, "linkage"),
    "highs": functools.partial(example, "highs"),
    "minisat": minisat,
    **{f"solver-{count}": functools.partial(solver_like, count) for count in (12, 25, 50)},
}
