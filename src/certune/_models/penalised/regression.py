"""What the penalised regressions share: groups of columns, an intercept and the squared error."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from certune import _options
from certune._arrays import Floats, Ints
from certune._data.batch import Batch, Layout
from certune._data.dataset import Dataset
from certune._data.schema import Columns, Schema, as_list
from certune._design.design import Preprocessing
from certune._design.scales import constant_within
from certune._errors import InputError, listed
from certune._models.groups import Checked, Groups, checked_groups, column_kinds, group_places, resolved
from certune._models.penalised.losses import Squared
from certune._models.penalised.penalty_values import require_few
from certune._models.penalised.preset import Preset, checked_fixed
from certune._models.penalised.regulariser import Regulariser
from certune._solvers.centring import centres_of


@dataclass(frozen=True)
class Grouped(Regulariser):
    groups: Checked
    unpenalized: list[Any]
    intercept: bool
    shrink_to: str

    any_size = True

    def places(self, layout: Layout) -> dict[str, Ints]:
        groups = self.groups
        if not isinstance(groups, dict):  # the model is used directly, and has met no table
            schema = Schema(list(dict.fromkeys(layout.sources)))
            groups = resolved(groups, schema.match(self.unpenalized), schema)
        return group_places(groups, layout)

    def centres(self, batch: Batch) -> Floats:
        return centres_of(batch.train, self.intercept)

    def names(self, layout: Layout) -> Sequence[str]:
        return list(self.places(layout))

    def free_coefficients(self, layout: Layout) -> int:
        return sum(source in self.unpenalized for source in layout.sources)

    def doubts(self, pilot: Dataset, preprocessing: Preprocessing) -> list[str]:
        if not self.intercept or not (traits := constant_within(pilot)):
            return []
        return [
            f"{listed(traits)} {'do' if traits[1:] else 'does'} not vary within any of the pilot's instances. The "
            "intercept absorbs such a column, and its coefficient is 0. The hierarchical model (certune fit) learns "
            "from it."
        ]

    def kinds(self, layout: Layout) -> Ints:
        return column_kinds(self.places(layout).values(), len(layout.columns))

    def edge_meaning(self, upper: bool) -> str:
        if upper:
            outcome = "takes the pooled fit" if self.shrink_to == "pooled" else "is as good as left out"
            return (
                f"the strongest penalty allowed is best, so the group {outcome}, unless the box is too narrow"
            )
        return "the weakest penalty allowed is best, so the group may need no penalty at all"


class Regression(Preset):
    _preset_loss = Squared()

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

    def _resolved_on(self, schema: Schema) -> Self:
        bound = copy.copy(self)
        unpenalized = schema.match(self.unpenalized)
        bound.unpenalized, bound.groups = [*unpenalized], resolved(self.groups, unpenalized, schema)
        require_few(len(bound.groups) - len(self.fixed))  # at least so many, known before a column is read
        return bound

    def _used_columns(self, schema: Schema) -> list[str]:
        assert isinstance(self.groups, dict)
        return [
            *map(str, self.unpenalized),
            *(column for members in self.groups.values() for column in members),
        ]

    def _require_disjoint(self) -> Self:
        assert isinstance(self.groups, dict)
        owners: dict[str, str] = {}
        for name, members in self.groups.items():
            for column in members:
                if owners.setdefault(column, name) != name:
                    raise InputError(
                        f"Column {column!r} is in the groups {owners[column]!r} and {name!r}, "
                        f"but the {self._preset_title.lower()}'s groups cannot overlap."
                    )
        return self
