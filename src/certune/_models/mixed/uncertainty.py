"""The spread of coefficients and of targets, by the Laplace approximation. The learned prior is taken as known."""

import numpy as np

from certune._arrays import Floats, Ints
from certune._design.old_families import FAMILIES
from certune._design.predictive import Counts, Normal, Predictive
from certune._models.mixed.encoding import Encoding, by_feature
from certune._models.mixed.population import Learned
from certune._solvers.mixed.stack import Panel

_CELLS_AT_A_TIME = 2**20


def _inverses(triangles: Floats, width: int) -> Floats:
    (row, column), full = np.tril_indices(width), np.empty((len(triangles), width, width))
    full[:, row, column] = full[:, column, row] = triangles
    return np.asarray(np.linalg.inv(full))


def leverages(learned: Learned, precision: Floats, panel: Panel, instance: Ints) -> Floats:
    """The variance of each row's score, over the noise's. An instance without rows has the prior's."""
    x, prior = panel.dense, learned.prior
    found = np.einsum("ri,ri->r", x @ prior.covariance, x) + panel.wide.power(2) @ prior.variances
    known, step = np.flatnonzero(instance >= 0), _CELLS_AT_A_TIME // x.shape[1] ** 2 + 1
    known = known[np.argsort(instance[known], kind="stable")]
    for part in (known[start : start + step] for start in range(0, len(known), step)):
        present, place = np.unique(instance[part], return_inverse=True)
        moved = _inverses(precision[present], x.shape[1])[place] @ x[part, :, None]
        found[part] = np.einsum("ri,ri->r", moved[..., 0], x[part])
    return np.asarray(found)


def predictive(
    encoding: Encoding, learned: Learned, means: Floats, noise: Floats, leverage: Floats
) -> Predictive:
    family = FAMILIES[encoding.family]
    if family.quadratic:
        return Normal(means, np.maximum(encoding.scale * np.sqrt(noise * (1 + leverage)), 1e-150))
    unsure = np.square(means) * np.expm1(np.minimum(noise * leverage, 10))
    return Counts(means, np.sqrt(noise * family.variance(means, learned.prior.dispersion) + unsure))


def errors(encoding: Encoding, learned: Learned, precision: Floats, noise: Floats) -> Floats:
    """In the order of the coefficients. The wide features have NaN, for their precision is not kept."""
    scales = np.array([each.scale for each in by_feature(encoding.dense)])
    shifts = np.array([shift for each in encoding.dense for shift in each.shift or [0.0] * len(each.names)])
    width, count = len(learned.prior.covariance), len(scales)
    to_data = np.zeros((width, width))  # from the intercept first, to the data's units and the intercept last
    to_data[1 + np.arange(count), np.arange(count)] = encoding.scale / scales
    to_data[: 1 + count, -1] = encoding.scale * np.append(1, -shifts / scales)
    if learned.trees:
        to_data[-1, -2] = 1 / learned.trees.scale
    step = _CELLS_AT_A_TIME // width**2 + 1
    blocks = (_inverses(precision[start : start + step], width) for start in range(0, len(noise), step))
    found = np.sqrt(
        np.concatenate([((each @ to_data) * to_data).sum(axis=1) for each in blocks]) * noise[:, None]
    )
    return np.asarray(np.insert(found, [count] * len(learned.prior.common), np.nan, axis=1))
