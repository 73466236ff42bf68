"""Each instance's own intercept in the pooled baseline, where the loss is not the squared error.

A free intercept overfits a few rows, so it is a penalised step, an *offset*, from the common one.
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from certune._arrays import Floats
from certune._data.batch import Rows
from certune._design.family import Family

_STEPS = np.linspace(-2, 2, 41)
PENALTIES = (1e6, *np.geomspace(10, 1e-3, 9))
SCALES = tuple(np.geomspace(4.0**-5, 4.0**10, 16))

Form = Literal["squared", "residual", "other"]


def form(family: Family, width: int) -> Form:
    """Whether the loss is the square of a linear score's residual, another function of it, or neither."""
    if family.takes_classes:
        return "other"
    rng, count = np.random.default_rng(0), 12
    features, target = rng.uniform(size=(count, width)), np.arange(1.0, count + 1)
    rows = Rows(features, target, np.ones(count), np.zeros(count, dtype=np.int64), np.array([0, count]))
    coefficients = np.append(rng.uniform(size=width) / width, 5.25)[None]
    with np.errstate(all="ignore"):
        losses = family.losses_at(coefficients, rows)
        moved = family.losses_at(_moved(coefficients, 3), replace(rows, target=target + 3))
        ratios = losses / (rows.scores(coefficients) - target) ** 2
    if not np.allclose(losses, moved):
        return "other"
    return "squared" if np.allclose(ratios, ratios[0]) else "residual"


def best(
    family: Family, train: Rows, fitted: Floats, scale: float, penalties: tuple[float, ...]
) -> list[Floats]:
    """`fitted` with each problem's best offset, under each of the penalties."""
    losses = np.column_stack([mean_losses(family, train, _moved(fitted, scale * step)) for step in _STEPS])
    return [
        _moved(fitted, scale * _STEPS[np.argmin(losses + each * _STEPS**2, axis=1)]) for each in penalties
    ]


def mean_losses(family: Family, rows: Rows, fitted: Floats) -> Floats:
    """Infinite where an offset takes a prediction out of the loss's range."""
    with np.errstate(all="ignore"):
        means = rows.mean(family.losses_at(fitted, rows))
    return np.where(means >= 0, means, np.inf)


def _moved(fitted: Floats, offsets: Floats | float) -> Floats:
    return np.column_stack([fitted[:, :-1], fitted[:, -1] + offsets])
