"""The SVM: its options and its objective, as its solver and its bounds see them."""

from collections.abc import Mapping

import numpy as np

from certune import _options, theory
from certune._arrays import Floats, Ints
from certune._data.batch import Batch, Layout, Rows
from certune._data.schema import Columns, as_list
from certune._design.family import Family
from certune._models.learned import Complexity
from certune._models.penalised.model import Penalised, checked_fixed
from certune._search.criterion import Warm
from certune._search.minorant import Surveyor
from certune._solvers.svm.problems import Problems, Signed

_NEAR = 0.35  # in log alpha


class Hinge(Family):
    loss, scale, takes_classes = "mean hinge", "the score of {target}", True

    def losses(self, scores: Floats, rows: Rows) -> Floats:
        return np.maximum(1 - rows.target * scores, 0)


class CostSensitiveSVM(Penalised):
    """Minimise λ/2 ‖w‖² + (1/n) Σ α_c(j) max(0, 1 − y_j a_jᵀw), and validate by the mean hinge.

    c(j) is row j's cost group: its class, unless the data names cost groups. The minimiser is unique.

    Args:
        lam: λ. Only α/λ matters, so it just sets the units of α.
        features: The columns to use. By default, all that have no role.
        fixed: Values for the costs that are not to be tuned.
        intercept: Whether to add a constant column, which is penalised like the others.
        scale: Whether w refers to columns divided by their pooled within-instance standard deviations,
            and, with an intercept, measured from their pooled means unless they are mostly zero.
    """

    name, title, family = "svm", "Cost-sensitive SVM", Hinge()
    parameter, prefers_row_spans = "cost group", True

    def __init__(
        self,
        *,
        lam: float = 1.0,
        features: Columns | None = None,
        fixed: Mapping[str, float] | None = None,
        intercept: bool = True,
        scale: bool = True,
    ) -> None:
        self.lam = _options.positive_number("lam", lam)
        self.features = None if features is None else as_list(features)
        self.fixed = checked_fixed(fixed)
        self.intercept, self.scale = _options.flag("intercept", intercept), _options.flag("scale", scale)

    def __repr__(self) -> str:
        return f"CostSensitiveSVM(lam={self.lam!r}, features={self.features!r})"

    def hyperparameters(self, layout: Layout) -> list[str]:
        return list(layout.cost_groups)

    def prepare(self, batch: Batch) -> Problems:
        return Problems(
            Signed.of(batch.train, self.intercept), Signed.of(batch.validation, self.intercept), self.lam
        )

    def fit(self, state: Problems, alpha: Floats) -> Floats:
        w = state.solve(alpha, np.empty(len(state.train.share)), warm=False)[0]
        return w if self.intercept else np.column_stack([w, np.zeros(len(w))])

    def evaluate(self, state: Problems, alpha: Floats, warm: Warm) -> tuple[Floats, Floats]:
        # After a long jump, most rows change sides and a cold start is quicker.
        is_near = "alpha" in warm and bool(np.abs(np.log(alpha / warm["alpha"])).max() < _NEAR)
        warm["alpha"] = alpha
        return state.solve(alpha, warm.setdefault("s", np.empty(len(state.train.share))), is_near)[1:]

    def default_bounds(self, batch: Batch) -> tuple[float, float] | None:
        """From costs that leave w near zero, to costs at which λ no longer matters."""
        squares = batch.train.mean(batch.train.features**2).mean(axis=0)
        squares = np.append(squares, 1.0) if self.intercept else squares
        if not squares.any():
            return None
        return 1e-3 * self.lam / float(squares.mean()), 1e4 * self.lam / float(
            np.median(squares[squares > 0])
        )

    def complexity(self, layout: Layout, train_rows: int, validation_rows: int) -> Complexity:
        width = len(layout.columns) + self.intercept
        structure = theory.CostSensitiveSVM(len(layout.cost_groups), width, train_rows, validation_rows)
        return Complexity(structure, any_size=False)

    def minorant(self, batch: Batch) -> Surveyor:
        from certune._solvers.svm.minorant import SVMMinorant

        return SVMMinorant(self.prepare(batch))

    def kinds(self, layout: Layout) -> Ints:
        return np.zeros(len(layout.columns), dtype=np.int64)

    def optimistic(self, batch: Batch, alpha: Floats) -> Floats:
        return batch.validation.mean(
            self.family.losses_at(self.fit(self.prepare(batch), alpha), batch.validation)
        )

    def edge_meaning(self, upper: bool) -> str:
        if upper:
            return "the highest cost allowed is best, so these rows are fitted as closely as they can be"
        return "the lowest cost allowed is best, so these rows are as good as ignored in training"
