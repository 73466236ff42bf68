"""An unpenalised intercept under the squared error: take each problem's means away, and put them back."""

import numpy as np

from certune._arrays import Floats, Ints
from certune._compile import kernel
from certune._data.batch import Rows, by_row


def centres_of(train: Rows, intercept: bool) -> Floats:
    """Each problem's mean features and mean target (P, d + 1), or zeros without an intercept."""
    centres = np.zeros((len(train), train.features.shape[1] + 1))
    if intercept:
        _fill_means(train.features, train.target, train.weight, train.starts, centres)
    return centres


def with_intercepts(slopes: Floats, centres: Floats) -> Floats:
    return np.column_stack([slopes, centres[:, -1] - np.einsum("pd,pd->p", slopes, centres[:, :-1])])


def scaled_table(rows: Rows, centres: Floats, *, averaged: bool) -> Floats:
    """[A b] less the centres, weighted so that plain sums of squares give weighted sums or means."""
    weight = rows.weight / by_row(rows, rows.total(np.ones(len(rows.weight)))) if averaged else rows.weight
    table = np.empty((len(weight), centres.shape[1]))
    _fill_table(rows.features, rows.target, np.sqrt(weight), rows.starts, centres, table)
    return table


@kernel
def _fill_table(
    features: Floats, target: Floats, factor: Floats, starts: Ints, centres: Floats, table: Floats
) -> None:
    width = features.shape[1]
    for problem in range(len(centres)):
        for row in range(starts[problem], starts[problem + 1]):
            for j in range(width):
                table[row, j] = (features[row, j] - centres[problem, j]) * factor[row]
            table[row, width] = (target[row] - centres[problem, width]) * factor[row]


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
