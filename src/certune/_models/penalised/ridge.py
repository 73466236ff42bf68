"""The ridge model: its options, and how it meets the data."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

from certune._data.schema import Columns, Schema, as_list
from certune._errors import InputError
from certune._models.groups import Groups
from certune._models.penalised.quadratic import Quadratic
from certune._models.penalised.regression import Regression
from certune._models.penalised.regulariser import LinearModel
from certune._solvers.ridge.penalties import Penalty
from certune._store.settings import Keywords


class Ridge(Regression):
    """Minimise ‖Aθ − b‖² + Σ α_i ‖D_i θ‖², and validate by the mean squared error.

    Where there are several minimisers, the model is the shortest.

    Args:
        groups: Names mapped to columns, or an integer for each column. Each group gets one α. None makes
            each column a group, unless there are `penalties`. Groups may overlap.
        penalties: Names mapped to matrices D_i or to `Penalty` objects, or a list of them.
        fixed: Values for the hyperparameters that are not to be tuned.
        unpenalized: Columns that are fitted without a penalty.
        intercept: Whether each instance has an unpenalised intercept.
        scale: Whether θ refers to columns divided by their pooled within-instance standard deviations.
        same_scale: Columns that are divided by one common spread, so that penalties compare them in their own units.
        shrink_to: "zero", or "pooled" to penalise the distance from one fit to all instances.
    """

    _preset_name, _preset_title = "ridge", "Ridge"

    def __init__(
        self,
        groups: Groups = None,
        *,
        penalties: Mapping[str, Any] | Iterable[Any] | None = None,
        fixed: Mapping[str, float] | None = None,
        unpenalized: Columns | None = None,
        intercept: bool = True,
        scale: bool = True,
        same_scale: Columns | None = None,
        shrink_to: str = "zero",
    ) -> None:
        self.same_scale: list[Any] = as_list(same_scale)
        self.penalties = _named(penalties)
        super().__init__(
            {} if groups is None and self.penalties else groups,
            fixed=fixed,
            unpenalized=unpenalized,
            intercept=intercept,
            scale=scale,
            shrink_to=shrink_to,
        )

    @property
    def _regulariser(self) -> Quadratic:
        return Quadratic(self.groups, self.unpenalized, self.intercept, self.shrink_to, self.penalties)

    def _resolved_on(self, schema: Schema) -> Self:
        bound = super()._resolved_on(schema)
        bound.same_scale = schema.match(self.same_scale)
        bound.penalties = {name: copy.copy(penalty) for name, penalty in self.penalties.items()}
        for name, penalty in bound.penalties.items():
            if isinstance(bound.groups, dict) and name in bound.groups:
                raise InputError(f"{name!r} names both a group and a penalty. Rename one.")
            # A matrix has a column for every feature; differences skip the unpenalised ones.
            spanned = [each for each in schema.features if not (penalty._order and each in bound.unpenalized)]
            penalty.columns = list(spanned if penalty.columns is None else schema.match(penalty.columns))
        return bound

    def _linear_model(self) -> LinearModel:
        return replace(super()._linear_model(), same_scale=self.same_scale)

    def _used_columns(self, schema: Schema) -> list[str]:
        spanned = (str(column) for penalty in self.penalties.values() for column in penalty.columns or ())
        return [*super()._used_columns(schema), *spanned]

    def _arguments(self) -> Keywords:
        penalties = {name: penalty._to_dict() for name, penalty in self.penalties.items()}
        return {**super()._arguments(), "penalties": penalties}

    @classmethod
    def _rebuilt(cls, arguments: Keywords) -> Self:
        penalties = {
            name: Penalty._from_dict(saved) for name, saved in arguments.get("penalties", {}).items()
        }
        return super()._rebuilt({**arguments, "penalties": penalties})


def _named(penalties: Mapping[str, Any] | Iterable[Any] | None) -> dict[str, Penalty]:
    if isinstance(penalties, Penalty) or len(getattr(penalties, "shape", ())) == 2:
        penalties = [penalties]
    if penalties is None:
        return {}
    if not isinstance(penalties, Mapping):
        penalties = {f"penalty{place}": penalty for place, penalty in enumerate(penalties)}
    return {
        str(name): each if isinstance(each, Penalty) else Penalty(each) for name, each in penalties.items()
    }
