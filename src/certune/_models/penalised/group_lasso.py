"""The group lasso: its objective, as its solver and its bounds see it."""

import numpy as np

from certune import theory
from certune._arrays import Floats, Ints
from certune._data.batch import Batch, Layout
from certune._models.learned import Complexity
from certune._models.penalised.regression import Regression
from certune._search.criterion import Warm
from certune._search.minorant import Surveyor
from certune._solvers import lanes
from certune._solvers.group_lasso.problems import Problems
from certune._solvers.optimistic import least_validation_losses


class GroupLasso(Regression):
    """Minimise ‖Aθ − b‖² + Σ α_i ‖θ_i‖, and validate by the mean squared error.

    A large α_i switches group i off. Where there are several minimisers, the model is the one with the
    shortest penalised coefficients. The arguments are those of `Ridge`, but groups cannot overlap.
    """

    name, title = "group-lasso", "Group lasso"
    prefers_row_spans = True

    def switches(self, layout: Layout) -> dict[str, Ints]:
        return self.places(layout)

    def prepare(self, batch: Batch) -> Problems:
        return Problems.of(batch, list(self.places(batch.layout).values()), self.centres(batch))

    def fit(self, state: Problems, alpha: Floats) -> Floats:
        return state.fit(alpha)

    def evaluate(self, state: Problems, alpha: Floats, warm: Warm) -> tuple[Floats, Floats]:
        # After a long jump, the last solution is a worse start than a guess.
        if "alpha" in warm and np.abs(np.log(alpha / warm["alpha"])).max() < 2:
            warm["alpha"] = alpha
            losses, gradients = state.evaluate(alpha, warm["norms"])
            if np.isfinite(losses).all():
                return losses, gradients
        warm.update(alpha=alpha, norms=state.start(alpha))
        return state.evaluate(alpha, warm["norms"])

    def default_bounds(self, batch: Batch) -> tuple[float, float] | None:
        """Up to a value that switches every group off, and far below each group's usual one."""
        state = self.prepare(batch)
        pull = lanes.separated(state.pull, len(state.centres))
        usual = [np.median(group[group > 0]) for group in pull.T if group.any()]
        return (1e-4 * float(min(usual)), 2 * float(pull.max())) if usual else None

    def complexity(self, layout: Layout, train_rows: int, validation_rows: int) -> Complexity:
        shortest = ", with the shortest unpenalised coefficients" * bool(self.unpenalized)
        structure = theory.GroupLasso(len(self.hyperparameters(layout)), len(layout.columns))
        return Complexity(structure, scope=f"This is about the optimistic loss{shortest}. ")

    def minorant(self, batch: Batch) -> Surveyor:
        from certune._solvers.group_lasso.minorant import GroupLassoMinorant

        return GroupLassoMinorant(batch, list(self.places(batch.layout).values()), self.intercept)

    def optimistic(self, batch: Batch, alpha: Floats) -> Floats:
        state = self.prepare(batch)
        fitted = state.fit(alpha)
        groups = list(self.places(batch.layout).values())
        width = len(batch.layout.columns)

        def rays(problem: int, table: Floats) -> Floats:
            """Every minimiser has θ_i along r_i, and zero unless ‖r_i‖ = α_i."""
            theta = fitted[problem, :-1]
            r = 2 * table[:, :-1].T @ (table[:, -1] - table[:, :-1] @ theta)
            found = np.zeros((width, len(groups)))
            for i, columns in enumerate(groups):
                along = theta[columns] if theta[columns].any() else r[columns]
                if theta[columns].any() or abs(np.linalg.norm(along) / alpha[i] - 1) <= 1e-8:
                    found[columns, i] = along / np.linalg.norm(along)
            return found[:, found.any(axis=0)]

        return least_validation_losses(
            batch, state.centres, fitted, (np.arange(width)[:, None] == state.free) * 1.0, rays
        )
