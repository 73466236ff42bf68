"""Conjunctions of affine inequalities, by Fourier–Motzkin elimination.

A decomposition answers the same question, but builds thousands of cells for a dozen planes.
"""

from flint import fmpq

from certune._algebra.budget import tick
from certune._algebra.conditions import Atom, Condition, Junction

# slopes·x + offset ≥ 0, keyed by slopes; the flag is False where the inequality is strict.
Inequalities = dict[tuple[fmpq, ...], tuple[fmpq, bool]]


def feasible(condition: Condition) -> bool | None:
    """Whether a conjunction of convex affine conditions has a solution. None for any other condition."""
    if isinstance(condition, bool):
        return condition
    parts = condition.parts if isinstance(condition, Junction) and condition.every else (condition,)
    tests = [part for part in parts if isinstance(part, Atom)]
    if len(tests) < len(parts) or any(t.poly.poly.total_degree() > 1 or t.signs == {-1, 1} for t in tests):
        return None
    variables = sorted({variable for test in tests for variable in test.poly.variables})
    system: Inequalities = {}
    for test in tests:
        terms = {powers.index(1) if any(powers) else -1: value for powers, value in test.poly.poly.terms()}
        for direction in (1, -1):
            if -direction not in test.signs:
                *slopes, offset = (direction * terms.get(index, fmpq(0)) for index in (*variables, -1))
                _add(system, slopes, offset, 0 in test.signs)
    for _ in variables:
        system = _without_first_variable(system)
    return system.get((), (fmpq(0), True)) > (fmpq(0), False)


def _add(system: Inequalities, slopes: list[fmpq], offset: fmpq, weak: bool) -> None:
    """Of parallel inequalities keep the tightest."""
    scale = next((abs(slope) for slope in slopes if slope), fmpq(1))
    key, bound = tuple(slope / scale for slope in slopes), (offset / scale, weak)
    system[key] = min(system.get(key, bound), bound)


def _without_first_variable(system: Inequalities) -> Inequalities:
    reduced = {slopes[1:]: bound for slopes, bound in system.items() if not slopes[0]}
    falling = [(slopes, bound) for slopes, bound in system.items() if slopes[0] < 0]
    for slopes, (offset, weak) in system.items():
        if slopes[0] > 0:
            tick(len(falling))
            for other, (other_offset, other_weak) in falling:
                summed = [one + two for one, two in zip(slopes[1:], other[1:], strict=True)]
                _add(reduced, summed, offset + other_offset, weak and other_weak)
    return reduced
