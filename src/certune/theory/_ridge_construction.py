"""The instances that ridge and the group lasso shatter. docs/proofs/guarantees.md has the proof.

All instances train on b = 1 and a diagonal A, with entries 2, 4, …, 2^m in each group. Under the ridge
penalty 4^r, the validation row of instance (j, i) has the residual "bit i of r" on group j.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import TYPE_CHECKING, ClassVar

from certune._errors import InputError
from certune.theory._checks import exact_threshold
from certune.theory._piecewise import Enclosure, Exact, spell
from certune.theory._structures import GroupLasso, Ridge

if TYPE_CHECKING:
    from certune._arrays import Floats

_MOST_BITS = 6  # the exact numbers have about m² bits, for m = 2^bits − 1
_ROOT_BITS = 32


@dataclass(frozen=True)
class RidgeConstruction:
    """Instances that ridge, or the group lasso, claims to shatter. `shatter` checks the claim.

    The first `groups` hyperparameters each penalise 2^`bits` − 1 features, and decide `bits` instances.
    """

    source: ClassVar[str] = "Diagonal design"
    structure: Ridge | GroupLasso
    threshold: Exact = Fraction(1, 2)

    def __post_init__(self) -> None:
        exact_threshold(self.threshold)

    @property
    def groups(self) -> int:
        sizes = self.structure
        allowed = sizes.groups if isinstance(sizes, GroupLasso) else None
        return min(sizes.hyperparameters, sizes.features, allowed or sizes.features)

    @property
    def bits(self) -> int:
        return (self.structure.features // self.groups + 1).bit_length() - 1

    @property
    def instances(self) -> int:
        """How many are shattered: a lower bound on this model's pseudo-dimension, with equal groups."""
        return self.groups * self.bits

    def witness(self, labels: Sequence[int]) -> list[Exact]:
        """An α that should give these labels, with one entry for each of the `groups`."""
        rooted, spelled = isinstance(self.structure, GroupLasso), spell(self.bits)(labels)
        return [_rounded_norm_penalty(self._width, r) if rooted else 4**r for r in spelled]

    def arrays(self) -> "tuple[Floats, Floats, Floats, Floats]":
        """A, b, A′ and b′ of every instance, rounded to floats, as `Instances.from_arrays` takes them.

        Features come group after group. Fit them without an intercept and without scaling.
        """
        import numpy as np

        width, count = self._width, self.instances
        design = np.diag(np.tile(2.0 ** np.arange(1, width + 1), self.groups))
        rows = np.array(_validation_rows(self.bits), dtype=np.float64)
        return (
            np.tile(design, (count, 1, 1)),
            np.ones((count, len(design))),
            np.kron(np.eye(self.groups), rows[:, :-1]).astype(np.float64)[:, None, :],
            np.tile(rows[:, -1], self.groups)[:, None],
        )

    def _losses(self, alpha: Exact) -> list[Enclosure]:
        """The losses of one group's instances, when its hyperparameter is `alpha`."""
        width = self._width
        ends = _ridge_penalty(width, alpha) if isinstance(self.structure, GroupLasso) else (alpha, alpha)
        solutions = [_solution(width, end) for end in ends]  # each coefficient lies between these two
        found: list[Enclosure] = []
        for *row, target in _validation_rows(self.bits):
            terms = [(w * one, w * other) for w, one, other in zip(row, *solutions, strict=True)]
            low, high = sum(map(min, terms)) - target, sum(map(max, terms)) - target
            found.append((max(low, -high, 0) ** 2, max(-low, high) ** 2))
        return found

    @property
    def _width(self) -> int:
        if self.bits > _MOST_BITS:
            raise InputError(
                f"Groups of {2**self.bits - 1:,} features are too large to write out exactly. "
                f"Ask for at most {2 ** (_MOST_BITS + 1) - 2} features for each hyperparameter."
            )
        return (1 << self.bits) - 1


def ridge_construction(
    hyperparameters: int, features: int, *, group_lasso: bool = False
) -> RidgeConstruction:
    """p⌊log₂(⌊d/p⌋ + 1)⌋ instances that ridge shatters by its validation loss. So does the group lasso."""
    return RidgeConstruction((GroupLasso if group_lasso else Ridge)(hyperparameters, features))


def _solution(width: int, penalty: Exact) -> list[Fraction]:
    return [Fraction(2**k) / (4**k + penalty) for k in range(1, width + 1)]


@lru_cache(maxsize=_MOST_BITS)
def _validation_rows(bits: int) -> list[list[Fraction]]:
    """For each i, the (w, c) with w·θ − c = bit i of r at the penalty 4^r, for every r."""
    from flint import fmpq, fmpq_mat

    size = 1 << bits
    system = [
        [*(fmpq(*x.as_integer_ratio()) for x in _solution(size - 1, 4**r)), fmpq(-1)] for r in range(size)
    ]
    solved = fmpq_mat(system).solve(fmpq_mat([[r >> i & 1 for i in range(bits)] for r in range(size)]))
    return [[Fraction(int(x.p), int(x.q)) for x in row] for row in solved.transpose().tolist()]


def _squared_norm_penalty(width: int, penalty: Exact) -> Fraction:
    """α² for the group lasso that has ridge's solution: α = 2·penalty·‖θ‖, which rises with the penalty."""
    return 4 * penalty**2 * sum((x * x for x in _solution(width, penalty)), Fraction())


@lru_cache(maxsize=1 << _MOST_BITS)
def _rounded_norm_penalty(width: int, r: int) -> Fraction:
    return Fraction(math.isqrt(int(_squared_norm_penalty(width, 4**r) * 4**_ROOT_BITS)), 2**_ROOT_BITS)


def _ridge_penalty(width: int, alpha: Exact) -> Enclosure:
    """Two close ridge penalties around the one that has the group lasso's solution at `alpha`."""
    low, high = Fraction(0), Fraction(1)
    while _squared_norm_penalty(width, high) < alpha**2:
        low, high = high, 4 * high
    for _ in range(_ROOT_BITS // 2):
        middle = (low + high) / 2
        low, high = (middle, high) if _squared_norm_penalty(width, middle) < alpha**2 else (low, middle)
    return low, high
