"""The tuning draws that the uniform bound counts."""

from dataclasses import dataclass

import numpy as np

from certune import theory
from certune._arrays import Flags, Floats
from certune._certify.statements import draw_means
from certune._certify.uniform import uniform_statements
from certune._models.learned import Learned
from certune._models.tuning import Tuning
from certune._store.certificate import Uniform
from certune._store.record import Plain


@dataclass(frozen=True)
class UniformSample:
    tuning: Tuning
    floor: float
    structure: theory.Structure | None
    instances: Flags  # among the tuning instances
    scope: str = ""
    families: int = 1

    @classmethod
    def of(cls, learned: Learned, tuning: Tuning) -> "UniformSample":
        """Those outside the pilot and, where the count depends on sizes, within the user's or the pilot's."""
        (train, validation), pilot, floor = (
            tuning.instances.sizes(),
            tuning.pilot_size,
            learned.floor,
        )
        limits = tuning.settings.size_limits or (
            int(train[:pilot].max(initial=1)),
            int(validation[:pilot].max(initial=1)),
        )
        counted = np.arange(len(train)) >= pilot
        if (complexity := learned.complexity(*limits)) is None:
            return cls(tuning, floor, None, counted)
        structure, any_size, scope, families = complexity
        if not any_size:
            draws = tuning.instances.draws()
            counted &= (np.bincount(draws, (train > limits[0]) | (validation > limits[1])) == 0)[draws]
            scope += f"It covers draws of instances up to {limits[0]:,} training and {limits[1]:,} validation rows."
        return cls(tuning, floor, structure, counted, scope, families)

    @property
    def advice(self) -> str:
        return "A smaller pilot leaves more of them." * (
            2 * self.tuning.pilot_size > len(self.tuning.instances)
        )

    def statements(
        self, losses: Floats, clip: float, families: int, eta: float | None, delta: float
    ) -> Uniform:
        """`losses` are all the tuning instances', clipped."""
        tuning = self.tuning
        draws = tuning.instances.take(self.instances).draws()
        return uniform_statements(
            self.structure,
            draw_means(losses[self.instances], draws, clip),
            clip,
            delta,
            families=families * self.families,
            eta=eta,
            scope=self.scope,
            floor=self.floor,
            advice=self.advice,
        )

    def saved_structure(self) -> Plain | None:
        """A user's own kind of structure could not be read back."""
        return (
            self.structure.to_dict()
            if self.structure and type(self.structure).__module__.startswith("certune.")
            else None
        )
