"""The instances that one polynomial of a given degree shatters. docs/proofs/guarantees.md has the proof.

With K = 2^B, the minimiser θ spells α_j in base K, and instance (j, i, b) reads bit b of its i-th digit.
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import TYPE_CHECKING, ClassVar

from certune._errors import InputError
from certune.theory._checks import exact_threshold, whole_number
from certune.theory._piecewise import Enclosure, Exact, spell
from certune.theory._structures import Piecewise, TrainingLoss

if TYPE_CHECKING:
    from flint import fmpq_poly

_MOST_BITS = 8  # of one hyperparameter, in a check that minimises every objective at every value
_MOST_DIGIT_BITS = 5
_MOST_BOXES = 20_000


@dataclass(frozen=True)
class DegreeConstruction:
    """Instances that a training loss without boundaries claims to shatter. `shatter` checks the claim."""

    source: ClassVar[str] = "Section 5.2's bound in the degree"
    structure: TrainingLoss
    threshold: Exact = Fraction(1, 4)

    def __post_init__(self) -> None:
        exact_threshold(self.threshold)

    @property
    def bits(self) -> int:
        """B, the bits of one digit."""
        return self.structure.training.degree.bit_length() - 2

    @property
    def instances(self) -> int:
        """How many are shattered: a lower bound on the pseudo-dimension of this class."""
        return self.structure.hyperparameters * self.structure.parameters * self.bits

    def witness(self, labels: Sequence[int]) -> Sequence[Exact]:
        return spell(self.structure.parameters * self.bits)(labels)

    def objective(self, instance: int, alpha: Sequence[Exact], theta: Sequence[Exact]) -> Exact:
        """f(α, θ) for one instance. Each θ_i ranges from 0 to K − 1."""
        j, place = divmod(instance, self.structure.parameters * self.bits)
        return self._lower(place, alpha[j], [(value, value) for value in theta])

    def _realised(self) -> Piecewise:
        return Piecewise(0, 1, 2 * max(poly.degree() for poly in self._polynomials()))

    def _polynomials(self) -> "list[fmpq_poly]":
        if self.bits > _MOST_DIGIT_BITS or self.bits * self.structure.parameters > _MOST_BITS:
            raise InputError(
                f"These objectives are too large to minimise exactly. Ask for a degree below {4 << _MOST_DIGIT_BITS}, "
                f"and keep parameters × ⌊log₂(degree / 2)⌋ at most {_MOST_BITS}."
            )
        return _polynomials(self.bits, self.structure.parameters)

    def _losses(self, alpha: Exact) -> list[Enclosure]:
        """The losses of one hyperparameter's instances."""
        return [self._minimum(place, alpha) for place in range(self.structure.parameters * self.bits)]

    def _lower(self, place: int, alpha: Exact, box: Sequence[Enclosure]) -> Exact:
        """No more than the objective anywhere in a box, and its value if the box is a point."""
        self._polynomials()
        (axis, bit), sizes = divmod(place, self.bits), (self.bits, self.structure.parameters)
        low, high = (sum(side[end] * 2 ** (self.bits * i) for i, side in enumerate(box)) for end in (0, 1))
        walls = sum(_least_square(*sizes, 0, side) for side in box)
        found: Exact = (
            walls + max(low - alpha, alpha - high, 0) ** 2 + _least_square(*sizes, 1 + bit, box[axis])
        )
        return found

    def _minimum(self, place: int, alpha: Exact) -> Enclosure:
        """Branch and bound over the whole box of θ, until the minimum is known to be on one side of the threshold."""
        box: tuple[Enclosure, ...] = ((Fraction(0), Fraction(2**self.bits - 1)),) * self.structure.parameters
        queue, least = [(self._lower(place, alpha, box), box)], self._lower(place, alpha, [(0, 0)] * len(box))
        for _ in range(_MOST_BOXES):
            if not queue[0][0] < self.threshold <= least:
                break
            box = heapq.heappop(queue)[1]
            point = [round(Fraction(low + high, 2)) for low, high in box]
            least = min(least, self._lower(place, alpha, list(zip(point, point, strict=True))))
            axis = max(range(len(box)), key=lambda i: (box[i][1] - box[i][0]) * 2 ** (self.bits * i))
            low, high = box[axis]
            for side in ((low, Fraction(low + high, 2)), (Fraction(low + high, 2), high)):
                part = (*box[:axis], side, *box[axis + 1 :])
                heapq.heappush(queue, (self._lower(place, alpha, part), part))
        return queue[0][0], least


def degree_construction(hyperparameters: int, parameters: int, *, degree: int) -> DegreeConstruction:
    """p·d·⌊log₂(Δ/2)⌋ instances, each with one polynomial of degree at most Δ as its training objective."""
    used = 1 << whole_number("degree", degree, 4).bit_length() - 1
    return DegreeConstruction(TrainingLoss(hyperparameters, parameters, Piecewise(0, 1, used)))


@lru_cache(maxsize=8)
def _polynomials(bits: int, parameters: int) -> "list[fmpq_poly]":
    """A steep polynomial that vanishes at the digits, and then one for each bit that takes its values there."""
    from flint import fmpq_poly

    digits = range(1 << bits)
    wall = math.prod((fmpq_poly([-k, 1]) for k in digits), start=fmpq_poly([1]))
    spikes = [wall // fmpq_poly([-k, 1]) / wall.derivative()(k) for k in digits]
    readers = [sum((spikes[k] for k in digits if k >> bit & 1), fmpq_poly()) for bit in range(bits)]
    return [wall * 2 * len(digits) ** (parameters + len(digits)), *readers]


@lru_cache(maxsize=1 << 16)
def _least_square(bits: int, parameters: int, which: int, side: Enclosure) -> Fraction:
    """From below, by Taylor's expansion at the middle of an interval."""
    from flint import fmpq, fmpq_poly

    low, high = (fmpq(*end.as_integer_ratio()) for end in side)
    shifted = _polynomials(bits, parameters)[which](fmpq_poly([(low + high) / 2, (high - low) / 2]))
    least = max(2 * abs(shifted[0]) - sum(map(abs, shifted.coeffs()), fmpq(0)), fmpq(0)) ** 2
    return Fraction(int(least.p), int(least.q))
