"""What the report shows of a linear model's held-out fits. None of it enters a certificate."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from certune._arrays import Flags, Floats, Ints
from certune._data.dataset import Dataset
from certune._data.shards import Shards
from certune._design import narrowing
from certune._models.penalised.criterion import PenalisedCriterion
from certune._search.mean_loss import MeanLoss
from certune._search.profiles import profiles
from certune._search.space import Space
from certune._store.record import Diagnostics, Errors
from certune._threads import in_parallel

_MOST_FITS = 1000


def diagnostics(
    criterion: PenalisedCriterion,
    space: Space,
    alpha: Floats,
    sample: MeanLoss,
    threads: int,
    held_out: Shards,
) -> Diagnostics:
    model = criterion.model
    # An iterative solver pays more for a profile's long steps than for a search's.
    found = profiles(space, alpha, sample, None if model.is_direct else sample.instances // 3 + 1)
    # Held-out draws are in the order of their hashes, so the first ones are a random sample.
    some = held_out.take(slice(max(_MOST_FITS // held_out.split.folds, 1)))
    if len(some) and (groups := model.switches(criterion.design.layout)):
        found = replace(
            found,
            selected=_selection_rates(criterion, groups, alpha, some.gather(), threads),
            fitted=len(some),
        )
    if len(some) and criterion.model.family.takes_classes:
        found = replace(found, errors=_errors(criterion, alpha, some.gather(), threads), fitted=len(some))
    return found


def _selection_rates(
    criterion: PenalisedCriterion, groups: Mapping[str, Ints], alpha: Floats, data: Dataset, threads: int
) -> dict[str, float]:
    """The share of the training fits in which each group is not switched off."""

    def selected(chunk: Dataset) -> Flags:
        batch = criterion.batching.batch(chunk)
        fitted = narrowing.outward(batch, criterion.fit(chunk, batch, alpha))
        return np.column_stack([fitted[:, columns].any(axis=1) for columns in groups.values()])

    rates = np.concatenate(in_parallel(selected, criterion.batching.chunks(data), threads)).mean(axis=0)
    return dict(zip(groups, rates.tolist(), strict=True))


def _errors(criterion: PenalisedCriterion, alpha: Floats, data: Dataset, threads: int) -> list[Errors]:
    """Validation rows by cost group and class: their number, and the weighted share that is misclassified."""
    design, classes = criterion.design, criterion.design.classes
    assert classes is not None
    # The first place is for rows with no cost group, or with one that the pilot never saw.
    groups = [None, *(design.cost_groups or ())]

    def tally(chunk: Dataset) -> Floats:
        batch = criterion.batching.batch(chunk)
        rows, positive = batch.validation, batch.validation.target > 0
        wrong = (criterion.model.family.scores(criterion.fit(chunk, batch, alpha), rows) > 0) != positive
        cell = 2 * (rows.cost_group + 1) * (len(groups) > 1) + positive
        return np.array(
            [np.bincount(cell, each, 2 * len(groups)) for each in (None, rows.weight, rows.weight * wrong)]
        )

    counts, weights, missed = np.sum(in_parallel(tally, criterion.batching.chunks(data), threads), axis=0)
    return [
        Errors(
            groups[cell // 2],
            classes.positive if cell % 2 else classes.negative,
            int(counts[cell]),
            float(weights[cell]),
            float(missed[cell] / weights[cell]),
        )
        for cell in np.flatnonzero(counts)
    ]
