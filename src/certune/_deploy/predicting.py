"""Rows to predict, from a table or from matrices, and the forms in which predictions go back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from certune._arrays import Floats, Ints
from certune._data.array_source import listed_entries, real_numbers, stacked
from certune._data.classes import Classes
from certune._data.dataset import Features
from certune._data.labelled import common_names
from certune._data.labels import as_number
from certune._data.new_rows import NewRows
from certune._data.ranges import TO_PREDICT, unlike
from certune._data.source import Request
from certune._errors import InputError


@dataclass(frozen=True)
class Wanted:
    """Those of the given rows that can be predicted."""

    features: Features
    rows: Ints
    instance: Ints
    laid_out: Callable[[Floats], Floats]
    """From a value for each of `rows` to the shape that the caller expects, with NaN for the others."""
    notes: list[str]

    @classmethod
    def of_table(cls, new: NewRows, predicts_unseen: bool, notes: list[str]) -> "Wanted":
        rows = np.flatnonzero(predicts_unseen | (new.complete & (new.instance >= 0)))

        def laid_out(values: Floats) -> Floats:
            every = np.full(len(new.instance), np.nan)
            every[rows] = values
            return every

        return cls(new.features, rows, new.instance[rows], laid_out, notes)

    @classmethod
    def of_arrays(cls, matrices: Any, request: Request, columns: list[str], count: int) -> "Wanted":
        """Shaped like the targets: (instances, rows), (rows, instances) for one design, or else end to end."""
        shared = len(getattr(matrices, "shape", ())) == 2
        entries = [matrices] if shared else matrices
        numbers, counts = stacked("The features", entries, 2)
        if numbers.shape[1] != len(columns) or not (shared or len(counts) == count):
            raise InputError(
                f"predict needs a matrix of {len(columns):,} columns for each of {count:,} instances, "
                f"not {len(counts):,} with {numbers.shape[1]:,}."
            )
        common_names("The features", listed_entries(entries), columns)
        numbers = real_numbers("The features", numbers)[:, [columns.index(name) for name in request.features]]
        features, every = Features(tuple(request.features), numbers), np.arange(numbers.shape[0])

        def laid_out(values: Floats) -> Floats:
            if shared:
                return values.reshape(count, -1).T
            return (
                values.reshape(count, -1)
                if isinstance(matrices, np.ndarray) and matrices.ndim == 3
                else values
            )

        return cls(
            features,
            np.tile(every, count if shared else 1),
            np.repeat(np.arange(count), np.repeat(counts, count) if shared else counts),
            laid_out,
            unlike(request.ranges, {}, features, every, TO_PREDICT),
        )


def as_classes(scores: Floats, classes: Classes) -> NDArray[Any]:
    labels: list[Any] = [classes.negative, classes.positive]
    numbers, absent = [as_number(label) for label in labels], None
    if None not in numbers:
        whole = all(label.lstrip("-").isdecimal() and len(label) < 16 for label in labels)
        labels, absent = list(map(int, labels)) if whole else numbers, np.nan
    elif sorted(label.lower() for label in labels) == ["false", "true"]:
        labels = [label.lower() == "true" for label in labels]
    # The labels keep their own type unless some row has no prediction.
    gaps = np.isnan(scores)
    return np.array([*labels, absent] if gaps.any() else labels)[np.where(gaps, 2, scores > 0)]


def beside(first: pl.DataFrame, columns: Iterable[tuple[str, Any]]) -> pl.DataFrame:
    """A table and then more columns, whose names give way to any that are taken. NaN becomes null."""
    table = first.to_dict()
    for name, values in columns:
        while name in table:
            name += "_"
        table[name] = pl.Series(values, nan_to_null=True)
    return pl.DataFrame(table)
