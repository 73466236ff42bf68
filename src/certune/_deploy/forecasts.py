"""Predictions of single validation rows, from models fitted on the training rows."""

from dataclasses import dataclass

import numpy as np

from certune._arrays import Flags, Floats
from certune._certify.statements import draw_means
from certune._data.dataset import Dataset, Selection
from certune._data.shards import Shards, held
from certune._deploy.models import InstanceModels
from certune._design.predictive import Predictive
from certune._models.rows import RowLearned
from certune._search.runners import Threads


@dataclass(frozen=True)
class Forecasts:
    data: Dataset
    models: InstanceModels
    rows: Selection
    target: Floats
    predictive: Predictive | None
    shares: Floats  # each row's, of its instance's weight

    @classmethod
    def of(cls, learned: RowLearned, sample: Shards, threads: int) -> "Forecasts":
        data = sample.gather().last_fold()
        models, rows = (
            InstanceModels.of(learned, held(data, Threads(threads)), "training"),
            data.problems()[1],
        )
        predictive = models.predictive(data.features, rows.rows, rows.instance)
        return cls(data, models, rows, data.targets(rows), predictive, data.shares(rows))

    def by_draw(self, values: Floats | Flags) -> Floats:
        """The rows' values, averaged as losses are."""
        by_instance: Floats = np.add.reduceat(self.shares * values, self.rows.starts[:-1])
        return draw_means(by_instance, self.data.draws(), None)
