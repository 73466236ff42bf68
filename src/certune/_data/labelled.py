"""The names and masks that users' arrays carry, which NumPy would drop without a word."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certune._errors import InputError, listed


def unmasked(name: str, values: Any) -> NDArray[Any]:
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked values. Fill them in, or leave out their rows.")
    return np.asarray(values)


def column_names(table: Any) -> list[str] | None:
    """A data frame's, if they are all text. Integers may be mere positions."""
    return _texts(getattr(table, "column_names", getattr(table, "columns", None)))


def by_name(values: Any) -> Any:
    """A pandas Series that is indexed by names, as a dict. Anything else comes back as it is."""
    names = _texts(getattr(values, "index", None))
    if names is not None and len(set(names)) < len(names):
        raise InputError(f"A name comes twice among {listed(names)}.")
    return values if names is None else dict(zip(names, values, strict=True))


def common_names(name: str, tables: Sequence[Any], known: Sequence[str] | None = None) -> list[str] | None:
    """The column names of those tables that have any, which must be the same, and the `known` ones if given."""
    common = None if known is None else list(known)
    for names in filter(None, map(column_names, tables)):
        if common is not None and names != common:
            raise InputError(
                f"{name} must have the same columns in the same order, not {listed(common, most=12)} "
                f"and then {listed(names, most=12)}."
            )
        common = names
    return common


def _texts(labels: Any) -> list[str] | None:
    names = list(labels) if np.iterable(labels) else []
    return names if names and all(isinstance(each, str) for each in names) else None
