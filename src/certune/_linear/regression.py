"""What ridge and the group lasso share: groups of columns, an intercept and the squared error."""

import copy
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np

from certune import _options
from certune._arrays import Floats, Ints
from certune._compile import kernel
from certune._data.batch import Layout, Rows
from certune._data.labelled import by_name
from certune._data.schema import Columns, Schema, as_list
from certune._errors import InputError
from certune._linear.model import Model

Groups = Mapping[str, Columns] | Iterable[int] | None


def checked_fixed(fixed: Mapping[str, float] | None) -> dict[str, float]:
    fixed = by_name(fixed)
    if fixed is not None and not isinstance(fixed, Mapping):
        raise InputError(f"fixed must map hyperparameters' names to values, not be {fixed!r}.")
    return {
        str(name): _options.positive_number(f"The fixed value of {name!r}", value)
        for name, value in (fixed or {}).items()
    }


class Regression(Model):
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
        self.groups = _checked_groups(groups)
        self.fixed = checked_fixed(fixed)
        self.unpenalized = as_list(unpenalized)
        self.intercept, self.scale = _options.flag("intercept", intercept), _options.flag("scale", scale)
        self.shrink_to = _options.choice("shrink_to", shrink_to, ("zero", "pooled"))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.groups!r}, shrink_to={self.shrink_to!r})"

    def predict(self, coefficients: Floats, rows: Rows) -> Floats:
        return rows.scores(coefficients)

    def loss(self, predictions: Floats, rows: Rows) -> Floats:
        return (predictions - rows.target) ** 2

    def _bind(self, schema: Schema) -> tuple[Self, list[str]]:
        bound = copy.copy(self)
        free = schema.match(self.unpenalized)
        if isinstance(self.groups, dict):
            groups = {name: _members(name, columns, schema, free) for name, columns in self.groups.items()}
        elif self.groups is None:
            groups = {name: [name] for name in schema.features if name not in free}
        else:
            groups = _numbered(self.groups, schema, free)
        bound.groups, bound.unpenalized = dict(groups), list(free)
        return bound, schema.in_order([*free, *(column for members in groups.values() for column in members)])

    def _group_columns(self, layout: Layout) -> dict[str, Ints]:
        """Each group's places among the layout's features."""
        if not isinstance(self.groups, dict):
            return self._bind(Schema(list(dict.fromkeys(layout.sources))))[0]._group_columns(layout)
        places = source_places(layout)
        return {
            name: np.array([place for column in columns for place in places.get(column, ())])
            for name, columns in self.groups.items()
        }

    def _column_kinds(self, layout: Layout) -> Ints:
        kinds = np.zeros(len(layout.columns), dtype=np.int64)
        fresh = 1
        for columns in self._group_columns(layout).values():  # each group splits the kinds that it meets
            distinct, renumbered = np.unique(kinds[columns], return_inverse=True)
            kinds[columns], fresh = fresh + renumbered, fresh + len(distinct)
        return kinds

    def _centres(self, train: Rows) -> Floats:
        """Each problem's mean features and mean target (P, d + 1), or zeros without an intercept."""
        centres = np.zeros((len(train), train.features.shape[1] + 1))
        if self.intercept:
            _fill_means(train.features, train.target, train.weight, train.starts, centres)
        return centres

    def _edge_meaning(self, upper: bool) -> str:
        if upper:
            outcome = "takes the pooled fit" if self.shrink_to == "pooled" else "is as good as left out"
            return (
                f"the strongest penalty allowed is best, so the group {outcome}, unless the box is too narrow"
            )
        return "the weakest penalty allowed is best, so the group may need no penalty at all"

    def _arguments(self) -> dict[str, Any]:
        names = ("groups", "fixed", "unpenalized", "intercept", "scale", "shrink_to")
        return {name: getattr(self, name) for name in names}


def source_places(layout: Layout) -> dict[Any, list[int]]:
    places: dict[Any, list[int]] = {}
    for place, source in enumerate(layout.sources):
        places.setdefault(source, []).append(place)
    return places


def with_intercepts(slopes: Floats, centres: Floats) -> Floats:
    return np.column_stack([slopes, centres[:, -1] - np.einsum("pd,pd->p", slopes, centres[:, :-1])])


def scaled_table(rows: Rows, centres: Floats, *, averaged: bool) -> Floats:
    """[A b] less the centres, weighted so that plain sums of squares give weighted sums or means."""
    weight = rows.weight / rows.total(np.ones(len(rows.weight)))[rows.problem] if averaged else rows.weight
    return (np.column_stack([rows.features, rows.target]) - centres[rows.problem]) * np.sqrt(weight)[:, None]


@kernel
def _fill_means(features: Floats, target: Floats, weight: Floats, starts: Ints, means: Floats) -> None:
    width = features.shape[1]
    for problem in range(len(means)):
        # Summing differences from the first row makes a constant column's mean exact.
        first, mass = starts[problem], 0.0
        for row in range(first, starts[problem + 1]):
            mass += weight[row]
            for j in range(width):
                means[problem, j] += weight[row] * (features[row, j] - features[first, j])
            means[problem, width] += weight[row] * (target[row] - target[first])
        for j in range(width):
            means[problem, j] = features[first, j] + means[problem, j] / mass
        means[problem, width] = target[first] + means[problem, width] / mass


def _checked_groups(groups: Groups) -> dict[str, list[Any]] | list[int] | None:
    if groups is None:
        return None
    if not isinstance(groups, Mapping) and isinstance(by_column := by_name(groups), Mapping):
        members: dict[str, list[Any]] = {}
        for column, group in by_column.items():
            if not isinstance(group, Integral):
                raise InputError(
                    "groups is a Series that could be read two ways. Give a dict of names to columns."
                )
            members.setdefault(str(group), []).append(column)
        return dict(sorted(members.items(), key=lambda item: int(item[0])))
    if isinstance(groups, Mapping):
        return {str(name): as_list(columns) for name, columns in groups.items()}
    numbers = as_list(groups)
    if not isinstance(groups, Iterable) or not all(isinstance(number, Integral) for number in numbers):
        raise InputError(
            "groups must map names to columns, such as {'price': ['price', 'discount']}, "
            "or give an integer for each column."
        )
    return [int(number) for number in numbers]


def _members(name: str, columns: list[Any], schema: Schema, free: list[str]) -> list[str]:
    members = []
    for column in columns:
        found = schema.match(column)
        if len(found) == 1 and found[0] in free:
            raise InputError(f"Column {found[0]!r} is both unpenalized and in group {name!r}. Choose one.")
        members += [each for each in found if each not in free]
    if not members:
        raise InputError(f"Group {name!r} has no columns.")
    return list(dict.fromkeys(members))


def _numbered(numbers: list[int], schema: Schema, free: list[str]) -> dict[str, list[str]]:
    if len(numbers) != len(schema.features):
        raise InputError(
            f"groups has {len(numbers):,} entries, but the data has {len(schema.features):,} features."
        )
    groups: dict[int, list[str]] = {}
    for number, column in zip(numbers, schema.features, strict=True):
        if column not in free:
            groups.setdefault(number, []).append(column)
    return {str(number): groups[number] for number in sorted(groups)}
