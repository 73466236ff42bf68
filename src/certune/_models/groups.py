"""Named groups of columns, each of which gets its own penalty."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from certune._arrays import Ints
from certune._data.batch import Layout
from certune._data.labelled import by_name
from certune._data.schema import Columns, Schema, as_list
from certune._errors import InputError

Groups = Mapping[str, Columns] | Iterable[int] | None
Checked = dict[str, list[Any]] | list[int] | None


def resolved(groups: Checked, free: list[str], schema: Schema) -> dict[str, list[str]]:
    """Each group's columns by name, without the `free` ones."""
    if isinstance(groups, dict):
        return {name: _members(name, columns, schema, free) for name, columns in groups.items()}
    if groups is None:
        return {name: [name] for name in schema.features if name not in free}
    return _numbered(groups, schema, free)


def owners_of(groups: Mapping[str, list[str]], model: str) -> dict[str, str]:
    """Each column's group, for a model in which it may have one only."""
    owners: dict[str, str] = {}
    for name, column in ((name, column) for name, columns in groups.items() for column in columns):
        if owners.setdefault(column, name) != name:
            raise InputError(
                f"Column {column!r} is in the groups {owners[column]!r} and {name!r}, "
                f"but the {model}'s groups cannot overlap."
            )
    return owners


def group_places(groups: Mapping[str, list[Any]], layout: Layout) -> dict[str, Ints]:
    """Each group's places among the layout's features."""
    places = source_places(layout)
    return {
        name: np.array([place for column in columns for place in places.get(column, ())])
        for name, columns in groups.items()
    }


def column_kinds(groups: Iterable[Ints], width: int) -> Ints:
    """A number for each column, equal for those that are in the same groups."""
    kinds, fresh = np.zeros(width, dtype=np.int64), 1
    for columns in groups:  # each group splits the kinds that it meets
        distinct, renumbered = np.unique(kinds[columns], return_inverse=True)
        kinds[columns], fresh = fresh + renumbered, fresh + len(distinct)
    return kinds


def source_places(layout: Layout) -> dict[Any, list[int]]:
    places: dict[Any, list[int]] = {}
    for place, source in enumerate(layout.sources):
        places.setdefault(source, []).append(place)
    return places


def checked_groups(groups: Groups) -> Checked:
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
