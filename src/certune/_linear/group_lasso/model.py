"""The group-lasso model: its options, and how it meets the data."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from certune import theory
from certune._arrays import Floats
from certune._data.batch import Batch, Layout
from certune._data.schema import Schema
from certune._errors import InputError
from certune._linear import lanes
from certune._linear.group_lasso.problems import Problems
from certune._linear.optimistic import least_validation_losses
from certune._linear.regression import Regression

if TYPE_CHECKING:
    from certune._search.minorant import Minorant


class GroupLasso(Regression):
    """Minimise ‖Aθ − b‖² + Σ α_i ‖θ_i‖, and validate by the mean squared error.

    A large α_i switches group i off. Where there are several minimisers, the model is the one with the
    shortest penalised coefficients. The arguments are those of `Ridge`, but groups cannot overlap.
    """

    _prefers_row_spans = True

    @property
    def name(self) -> str:
        return "group-lasso"

    def hyperparameters(self, layout: Layout) -> list[str]:
        return list(self._group_columns(layout))

    def prepare(self, batch: Batch) -> Problems:
        return Problems.of(
            batch, list(self._group_columns(batch.layout).values()), self._centres(batch.train)
        )

    def fit(self, state: Problems, alpha: Floats) -> Floats:
        return state.fit(alpha)

    def evaluate(self, state: Problems, alpha: Floats, memory: dict[str, Any]) -> tuple[Floats, Floats]:
        # After a long jump, the last solution is a worse start than a guess.
        if "alpha" in memory and np.abs(np.log(alpha / memory["alpha"])).max() < 2:
            memory["alpha"] = alpha
            losses, gradients = state.evaluate(alpha, memory["norms"])
            if np.isfinite(losses).all():
                return losses, gradients
        memory.update(alpha=alpha, norms=state.start(alpha))
        return state.evaluate(alpha, memory["norms"])

    def default_bounds(self, batch: Batch) -> tuple[float, float] | None:
        """Up to a value that switches every group off, and far below each group's usual one."""
        state = self.prepare(batch)
        pull = lanes.separated(state.pull, len(state.centres))
        usual = [np.median(group[group > 0]) for group in pull.T if group.any()]
        return (1e-4 * float(min(usual)), 2 * float(pull.max())) if usual else None

    def structure(self, layout: Layout, train_rows: int, validation_rows: int) -> theory.Structure:
        return theory.GroupLasso(len(self.hyperparameters(layout)), len(layout.columns))

    def minorant(self, batch: Batch) -> "Minorant":
        from certune._linear.group_lasso.minorant import GroupLassoMinorant

        return GroupLassoMinorant(self, batch)

    def _bind(self, schema: Schema) -> tuple[Self, list[str]]:
        bound, columns = super()._bind(schema)
        assert isinstance(bound.groups, dict)
        owners: dict[str, str] = {}
        for name, members in bound.groups.items():
            for column in members:
                if owners.setdefault(column, name) != name:
                    raise InputError(
                        f"Column {column!r} is in the groups {owners[column]!r} and {name!r}, "
                        "but a group lasso's groups cannot overlap."
                    )
        return bound, columns

    def _optimistic(self, batch: Batch, alpha: Floats) -> Floats:
        state = self.prepare(batch)
        fitted = state.fit(alpha)
        groups = list(self._group_columns(batch.layout).values())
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
