"""The tuning draws that statement 4 counts."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from certune import theory
from certune._arrays import Flags
from certune._certify.statements import Statement, draw_means
from certune._certify.uniform import uniform_statements
from certune._search.task import Task
from certune._tuning.partition import Partition
from certune._tuning.scores import Scores


@dataclass(frozen=True)
class Counted:
    structure: theory.Structure | None
    instances: Flags  # among the tuning instances
    scope: str

    @classmethod
    def of(cls, task: Task, partition: Partition, limits: tuple[int, int] | None) -> "Counted":
        """Those outside the pilot and, where the count depends on sizes, within the user's or the pilot's."""
        tuning, layout = partition.tuning, task.preprocessing.layout
        train, validation = tuning.sizes()
        if limits is None:
            limits = int(train[: partition.pilot_size].max()), int(validation[: partition.pilot_size].max())
        structure = task.model.structure(layout, *limits)
        counted = np.arange(len(tuning)) >= partition.pilot_size
        scope = "This is about the optimistic loss. " if isinstance(structure, theory.GroupLasso) else ""
        if scope and getattr(task.model, "unpenalized", None):
            scope = "This is about the optimistic loss, with the shortest unpenalised coefficients. "
        if not isinstance(structure, theory.Ridge | theory.GroupLasso | None):
            draws = tuning.draws()
            counted &= (np.bincount(draws, (train > limits[0]) | (validation > limits[1])) == 0)[draws]
            scope += f"It covers draws of instances up to {limits[0]:,} training and {limits[1]:,} validation rows."
        return cls(structure, counted, scope)

    def statements(
        self,
        partition: Partition,
        scores: Scores,
        clip: float,
        delta: float,
        families: int,
        eta: float | None = None,
    ) -> dict[str, Statement]:
        draws = np.unique(partition.tuning.draws()[self.instances], return_inverse=True)[1]
        losses = draw_means(scores.clipped[self.instances], draws, clip)
        return uniform_statements(
            self.structure, losses, clip, delta, families=families, eta=eta, scope=self.scope
        )

    def structure_record(self) -> dict[str, Any] | None:
        built_in = theory.Ridge | theory.GroupLasso | theory.CostSensitiveSVM
        return (
            {"kind": self.structure.kind, **asdict(self.structure)}
            if isinstance(self.structure, built_in)
            else None
        )
