"""A classifier's y as ±1, and the labels that scikit-learn expects back."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets

from certune._arrays import Floats
from certune._data.array_source import labels_of, real_numbers
from certune._data.classes import Classes
from certune._data.labels import as_number, label_text
from certune._errors import InputError, listed


class Coded(NamedTuple):
    signs: Floats
    classes: Classes
    labels: NDArray[Any]
    """The negative and the positive class, as `predict` gives them."""


def coded(y: NDArray[Any], saved: Classes | None) -> Coded:
    """By a result's classes, of which one instance may have only one; or else by y's two values."""
    if saved is None:
        check_classification_targets(y)
        if len(labels := np.unique(y)) != 2:
            found = "one class" if len(labels) == 1 else f"{len(labels):,} classes"
            raise InputError(
                f"Only binary classification is supported, and y has {found}: {listed(labels.tolist())}."
            )
        classes = Classes(label_text(labels[0]), label_text(labels[1]), "pair")
        return Coded(np.where(y == labels[1], 1.0, -1.0), classes, labels)
    labels = np.array([saved.negative, saved.positive])
    if saved.rule != "comparison":
        return Coded(saved.signs(labels_of("y", y)), saved, _like(y, labels))
    if y.dtype.kind == "b":  # the comparison has been made already
        return Coded(np.where(y, 1.0, -1.0), saved, np.array([False, True]))
    if y.dtype.kind in "UO" and set(y.tolist()) <= set(labels.tolist()):
        return Coded(np.where(y == saved.positive, 1.0, -1.0), saved, labels)
    return Coded(saved.signs(real_numbers("y", y)), saved, labels)


def _like(y: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    """A result keeps its classes as text, so give them the type of y's values where they can have it."""
    words, numbers = np.char.lower(labels), [as_number(label) for label in labels]
    if y.dtype.kind == "b" and set(words) == {"true", "false"}:
        return np.asarray(words == "true")
    if y.dtype.kind in "iuf" and None not in numbers:
        return typed if ((typed := np.array(numbers).astype(y.dtype)) == numbers).all() else np.array(numbers)
    return labels
