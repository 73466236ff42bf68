"""The names and masks that users' arrays carry, which NumPy would drop without a word."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certune._data.labels import label_text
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


def row_labels(values: Any) -> Any:
    """The index of a pandas Series or DataFrame, or None."""
    return values.index if hasattr(values, "iloc") else None


def paired(name: str, values: Any, labels: Any, whose: str) -> Any:
    """In the order of `labels`, if both sides have any. An index of 0, 1, … may be mere positions."""
    own = row_labels(values)
    if own is None or labels is None or len(own) != len(labels) or own.equals(labels):
        return values
    if _is_reordered(own, labels):
        return values.iloc[own.get_indexer(labels)]
    if any(list(each) == list(range(len(each))) for each in (own, labels)):
        return values
    raise InputError(
        f"{name} has the labels {listed(own, most=3)}, and {whose} have {listed(labels, most=3)}. Give both the "
        "same distinct labels, or pair them by position with .to_numpy()."
    )


def require_same_order(name: str, values: Any, counterpart: Any) -> None:
    """Other labels may be meant, as for a target that is one day ahead. The same ones in another order are not."""
    own, labels = row_labels(values), row_labels(counterpart)
    if own is not None and labels is not None and not own.equals(labels) and _is_reordered(own, labels):
        raise InputError(
            f"{name} has the same row labels as its counterpart, in another order. Sort both alike, or pair them by "
            "position with .to_numpy()."
        )


def by_ids(values: Any, ids: Sequence[str]) -> Any:
    """A Series whose labels are the instances' ids, in their order. Anything else comes back as it is."""
    own = row_labels(values)
    places = {} if own is None else {label_text(label): at for at, label in enumerate(own)}
    is_labelled = places.keys() == set(ids) and len(own) == len(ids) and list(own) != list(range(len(own)))
    return values.iloc[[places[each] for each in ids]] if is_labelled else values


def _is_reordered(own: Any, labels: Any) -> bool:
    return bool(len(own) == len(labels) and own.is_unique and labels.is_unique and own.isin(labels).all())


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
