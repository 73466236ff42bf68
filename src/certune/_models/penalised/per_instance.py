"""The baseline in which each instance tunes one value for all hyperparameters, on its own training rows."""

from typing import Any

import numpy as np

from certune._arrays import Floats
from certune._data.batch import Batch, places, subset
from certune._data.dataset import Dataset
from certune._models.penalised.criterion import PenalisedCriterion
from certune._models.penalised.model import Penalised
from certune._search import diagonal
from certune._search.space import Box

_FOLDS = 3


def candidate_values(model: Penalised, box: Box, shared: float) -> list[float]:
    """Values around the best shared one, the nearest first. A grid over the whole box would waste most of them."""
    count, reach = (30, 1e3) if model.is_direct else (10, 1e2)
    low, high = diagonal.ends(box)
    values = np.geomspace(max(low, shared / reach), min(high, shared * reach), count)
    # The grid is symmetric, and rounding must not decide which of a pair comes first.
    distances = np.abs(np.log(values / shared)).round(6)
    return [float(value) for value in values[np.argsort(distances, kind="stable")]]


def fit(
    criterion: PenalisedCriterion, values: list[float], data: Dataset, batch: Batch, state: Any
) -> Floats:
    """Each problem's coefficients at the value that cross-validates best; the first of any that tie."""
    model = criterion.model
    alphas = np.array([criterion.full(criterion.shared(value)) for value in values])
    if model.is_direct:
        errors = model.leave_one_out(batch, state, alphas)
    else:
        errors = np.sum(
            [_fold_errors(criterion, data, batch, fold, values) for fold in range(_FOLDS)], axis=0
        )
    choice = np.argmax(errors <= errors.min(axis=1, keepdims=True) * (1 + 1e-9), axis=1)
    sums = (fitted := model.fit_each(state, alphas, choice)).sum(axis=1)
    for place in choice[~np.isfinite(sums)]:
        criterion.require_solved(
            np.where(choice == place, sums, 0), data.ids, criterion.shared(values[place])
        )
    return fitted


def _fold_errors(
    criterion: PenalisedCriterion, data: Dataset, batch: Batch, fold: int, values: list[float]
) -> Floats:
    model, counts = criterion.model, np.diff(batch.train.starts)
    validates = (places(counts) % _FOLDS == fold) & (counts > 1)[batch.train.problem]
    inner = Batch(subset(batch.train, ~validates), subset(batch.train, validates), batch.layout)
    state, rows = model.prepare(inner), inner.validation
    fits = (criterion.fit(data, inner, criterion.shared(value), state) for value in values)
    return np.column_stack([rows.total(model.family.losses_at(fitted, rows)) for fitted in fits])
