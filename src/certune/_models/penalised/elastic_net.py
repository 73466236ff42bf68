"""The elastic net: its objective, as its solver and its bounds see it."""

from collections.abc import Sequence

import numpy as np

from certune import theory
from certune._arrays import Floats, Ints
from certune._data.batch import Batch, Layout
from certune._models.learned import Complexity
from certune._models.penalised.regression import Regression
from certune._search.criterion import Warm
from certune._solvers import lanes
from certune._solvers.elastic_net.problems import Problems


class ElasticNet(Regression):
    """Minimise ‖Aθ − b‖² + Σ (α_i ‖θ_i‖₁ + α′_i ‖θ_i‖²), and validate by the mean squared error.

    Group i has the hyperparameters "i.l1" and "i.l2". The arguments are those of `GroupLasso`.
    """

    name, title = "elastic-net", "Elastic net"
    parameter = "penalty"

    def hyperparameters(self, layout: Layout) -> Sequence[str]:
        return [f"{group}.{norm}" for group in self.places(layout) for norm in ("l1", "l2")]

    def switches(self, layout: Layout) -> dict[str, Ints]:
        return {f"{group}.l1": columns for group, columns in self.places(layout).items()}

    def prepare(self, batch: Batch) -> Problems:
        return Problems.of(batch, list(self.places(batch.layout).values()), self.centres(batch))

    def fit(self, state: Problems, alpha: Floats) -> Floats:
        return state.rows.completed(state.evaluate(alpha)[2])

    def evaluate(self, state: Problems, alpha: Floats, warm: Warm) -> tuple[Floats, Floats]:
        losses, gradients, warm["theta"] = state.evaluate(alpha, warm.get("theta"))
        return losses, gradients

    def default_bounds(self, batch: Batch) -> tuple[float, float] | None:
        """Wide enough for both kinds: l1 acts near a group's pull, and l2 near its columns' sums of squares."""
        rows = self.prepare(batch).rows
        sizes = np.hstack([lanes.separated(each, len(rows.centres)) for each in (rows.pull, rows.curvature)])
        usual = [np.median(each[each > 0]) for each in sizes.T if each.any()]
        return (
            (1e-4 * float(min(usual)), max(2 * float(rows.pull.max()), 1e3 * float(rows.curvature.max())))
            if usual
            else None
        )

    def complexity(self, layout: Layout, train_rows: int, validation_rows: int) -> Complexity:
        return Complexity(theory.ElasticNet(len(self.hyperparameters(layout)), len(layout.columns)))
