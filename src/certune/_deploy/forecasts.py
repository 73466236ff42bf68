"""A solution's predictions of single validation rows, from models fitted on the training rows."""

from dataclasses import dataclass

import numpy as np

from certune._arrays import Flags, Floats
from certune._certify.statements import draw_means
from certune._data.dataset import Dataset, Selection
from certune._design.predictive import Predictive
from certune._models.rows import InstanceModels, RowSolution


@dataclass(frozen=True)
class Forecasts:
    data: Dataset
    models: InstanceModels
    rows: Selection
    target: Floats
    predictive: Predictive | None
    shares: Floats  # each row's, of its instance's weight

    @classmethod
    def of(cls, solution: RowSolution, data: Dataset, threads: int) -> "Forecasts":
        data = data.last_fold()
        models, rows = solution.fit(data, threads, training_only=True), data.problems()[1]
        predictive = models.predictive(data.features, rows.rows, rows.instance)
        return cls(data, models, rows, data.targets(rows), predictive, data.shares(rows))

    def by_draw(self, values: Floats | Flags) -> Floats:
        """The rows' values, averaged as losses are."""
        by_instance: Floats = np.add.reduceat(self.shares * values, self.rows.starts[:-1])
        return draw_means(by_instance, self.data.draws(), None)
