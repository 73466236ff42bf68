"""An unpenalised intercept under the squared error: take each problem's means away, and put them back."""

import numpy as np

from certune._arrays import Floats, Ints
from certune._compile import kernel
from certune._data.batch import Rows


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
