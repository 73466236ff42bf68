"""What the penalised regressions share: groups of columns, an intercept and the squared error."""

import copy
from collections.abc import Mapping, Sequence
from typing import Self

from certune import _options
from certune._arrays import Floats, Ints
from certune._data.batch import Batch, Layout
from certune._data.dataset import Dataset
from certune._data.schema import Columns, Schema, as_list
from certune._design.choices import constant_within
from certune._design.design import Design
from certune._design.families import gaussian
from certune._errors import listed
from certune._models.groups import (
    Groups,
    checked_groups,
    column_kinds,
    group_places,
    owners_of,
    resolved,
)
from certune._models.penalised.model import Penalised, checked_fixed
from certune._models.penalised.penalty_values import require_few
from certune._notices import Notice, advice
from certune._solvers.centring import centres_of


class _MeanSquares(gaussian.Gaussian):
    loss = "mean squared error"


class Regression(Penalised):
    family, any_size = _MeanSquares(), True
    disjoint = True
    """Whether its groups may not overlap."""

    def __init__(
        self,
        groups: Groups = None,
        *,
        fixed: Mapping[str, float] | None = None,
        unpenalized: Columns | None = None,
        intercept: bool = True,
        scale: bool = True,
        shrink_to: str = "zero",
    ) -> None:
        self.groups = checked_groups(groups)
        self.fixed = checked_fixed(fixed)
        self.unpenalized = as_list(unpenalized)
        self.intercept, self.scale = _options.flag("intercept", intercept), _options.flag("scale", scale)
        self.shrink_to = _options.choice("shrink_to", shrink_to, ("zero", "pooled"))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.groups!r}, shrink_to={self.shrink_to!r})"

    def resolved_on(self, schema: Schema) -> Self:
        bound = copy.copy(self)
        unpenalized = schema.match(self.unpenalized)
        bound.unpenalized, bound.groups = [*unpenalized], resolved(self.groups, unpenalized, schema)
        require_few(len(bound.groups) - len(self.fixed))  # at least so many, known before a column is read
        if self.disjoint:
            owners_of(bound.groups, self.title.lower())
        return bound

    def columns(self) -> list[str]:
        assert isinstance(self.groups, dict)
        return [
            *map(str, self.unpenalized),
            *(column for members in self.groups.values() for column in members),
        ]

    def places(self, layout: Layout) -> dict[str, Ints]:
        groups = self.groups
        if not isinstance(groups, dict):  # the model is used directly, and has met no table
            schema = Schema(list(dict.fromkeys(layout.sources)))
            groups = resolved(groups, schema.match(self.unpenalized), schema)
        return group_places(groups, layout)

    def centres(self, batch: Batch) -> Floats:
        return centres_of(batch.train, self.intercept)

    def hyperparameters(self, layout: Layout) -> Sequence[str]:
        return list(self.places(layout))

    def free_coefficients(self, layout: Layout) -> int:
        return sum(source in self.unpenalized for source in layout.sources)

    def notices(self, pilot: Dataset, design: Design) -> list[Notice]:
        if not self.intercept or not (traits := constant_within(pilot)):
            return []
        message = (
            f"{listed(traits)} {'do' if traits[1:] else 'does'} not vary within any of the pilot's instances. The "
            "intercept absorbs such a column, and its coefficient is 0. The hierarchical model learns from it."
        )
        return [advice(message)]

    def kinds(self, layout: Layout) -> Ints:
        return column_kinds(self.places(layout).values(), len(layout.columns))

    def edge_meaning(self, upper: bool) -> str:
        if upper:
            outcome = "takes the pooled fit" if self.shrink_to == "pooled" else "is as good as left out"
            return (
                f"the strongest penalty allowed is best, so the group {outcome}, unless the box is too narrow"
            )
        return "the weakest penalty allowed is best, so the group may need no penalty at all"
