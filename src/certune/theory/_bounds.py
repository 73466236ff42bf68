"""Bounds: explicit numbers, each proved in docs/proofs/guarantees.md and rounded upward."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from certune._errors import unknown_name
from certune.theory._checks import probability, share_of_clip, whole_number
from certune.theory._structures import Structure

SMALLEST_EPSILON = 1e-6


@dataclass(frozen=True)
class Deviation:
    """The two terms of the uniform guarantee, as shares of H. Each holds with probability 1 − δ.

    For every α at once, L(α) ≤ L̂(α) + H·risk. If L̂(α̂) ≤ inf L̂ + η, then L(α̂) ≤ inf L + η + H·excess.
    """

    risk: float
    excess: float


def log_growth(structure: Structure, instances: int, *, cap: bool = True) -> float:
    """A bound on ln Π(N), where Π(N) counts the labelings that α can give N thresholded instances.

    Π(N) is never above 2^N. `cap=False` gives the structure's formula without that limit.
    """
    from certune.theory._counting import log_labelings

    return log_labelings(structure, whole_number("instances", instances), cap=cap)


def pdim_bound(structure: Structure) -> int:
    """A bound on the pseudo-dimension: one less than the first N with fewer than 2^N labelings."""
    from certune.theory._counting import cannot_shatter

    return first_true(lambda instances: cannot_shatter(structure, instances)) - 1


def deviation(structure: Structure, instances: int, *, delta: float = 0.05) -> Deviation:
    """How far the mean loss of `instances` independent draws can mislead, for a loss in [0, H]."""
    from certune.theory._counting import deviations

    return Deviation(
        *deviations(structure, whole_number("instances", instances), probability("delta", delta))
    )


def instances_needed(
    structure: Structure,
    epsilon: float,
    *,
    delta: float = 0.05,
    term: Literal["excess", "risk"] = "excess",
) -> int:
    """The fewest instances at which this term of `deviation` is at most `epsilon`."""
    epsilon = share_of_clip("epsilon", epsilon, SMALLEST_EPSILON)
    if term not in ("excess", "risk"):
        raise unknown_name("term", term, ("excess", "risk"))
    return first_true(lambda n: getattr(deviation(structure, n, delta=delta), term) <= epsilon)


def cell_bound(*, polynomials: int, degree: int, variables: int) -> int:
    """A bound on the connected sign cells of a family of polynomials: Lemma 2.3 with its constants."""
    s, p = whole_number("polynomials", polynomials, 0), whole_number("variables", variables)
    degree = whole_number("degree", degree)
    subsets = sum(math.comb(s, j) << 2 * j for j in range(min(s, p) + 1))
    return int(subsets * degree * (2 * degree - 1) ** (p - 1))


def first_true(holds: Callable[[int], bool]) -> int:
    """A positive N where `holds` turns true. It is the first if `holds` stays true from there on."""
    low, high = 0, 1
    while not holds(high):
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
