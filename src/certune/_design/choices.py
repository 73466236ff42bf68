"""Choosing a design from tuning instances: the terms that each column gets, and what fills its gaps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from certune._arrays import Floats, Ints
from certune._data.dataset import Dataset
from certune._data.labels import Labels
from certune._design.design import Design
from certune._design.term import Sample
from certune._design.terms import proposed


def chosen(data: Dataset, rows: Ints, sample_of: Callable[[str], Sample | None]) -> Design:
    """Without any scale. The levels are those of the given rows, and a column without a sample gets no term."""
    features = data.features
    samples = filter(None, map(sample_of, features.names))
    return Design(
        sources=features.names,
        terms=tuple(term for each in samples for term in proposed(each)),
        levels={name: tuple(labels[rows].seen()) for name, labels in features.text.items()},
        classes=data.classes,
        cost_groups=None if data.cost_group is None else tuple(data.cost_group[rows].seen()),
    )


def sample(name: str, values: Floats | Labels, **wanted: Any) -> Sample:
    if isinstance(values, Labels):
        return Sample(name, values, **wanted)
    gaps = np.isnan(values)
    return Sample(name, values[~gaps], bool(gaps.any()), **wanted)


def medians(data: Dataset, rows: Ints) -> dict[str, float]:
    """Each is a value that occurs, so that a column of 0s and 1s stays one."""
    columns = (sample(name, data.features.column(name, rows)) for name in data.features.numeric)
    return {
        each.name: float(np.quantile(each.values, 0.5, method="lower")) if len(each.values) else 0.0
        for each in columns
    }


def is_constant_within(values: Floats | Labels, starts: Ints) -> bool:
    own = values.codes if isinstance(values, Labels) else values
    return bool(np.array_equal(own, np.repeat(own[starts[:-1]], np.diff(starts)), equal_nan=True))


def constant_within(data: Dataset) -> list[str]:
    """The columns that differ between instances, and never within one."""
    if data.is_multi_target or data.features.is_sparse:
        return []
    features, (rows, _, starts) = data.features, data.whole()
    # The first instance spares reading most columns.
    suspects = np.flatnonzero(~(np.ptp(features.numbers[rows[: starts[1]]], axis=0) > 0))
    columns = {features.numeric[at]: features.numbers[rows, at] for at in suspects}
    columns |= {name: labels.codes[rows] for name, labels in features.text.items()}
    return [
        name
        for name, values in columns.items()
        if is_constant_within(values, starts) and len(np.unique(values)) > 1
    ]
