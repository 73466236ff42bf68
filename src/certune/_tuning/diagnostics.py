"""What the report shows besides the losses. None of it enters a certificate."""

from typing import Any

import numpy as np

from certune._arrays import Flags, Floats
from certune._data import narrowing
from certune._data.dataset import Dataset
from certune._errors import ConvergenceError
from certune._linear.group_lasso.model import GroupLasso
from certune._linear.ridge.model import Ridge
from certune._search.mean_loss import MeanLoss, Memory
from certune._search.task import Box, Task
from certune._threads import in_parallel

_FACTORS = (3.0, 15.0, 200.0)  # from the tuned value, each way; then comes the box's edge
_LEVEL, _STEEP = 1e-4, 1.25
_MOST_PROFILES = 24
_INSTANCES_IN_ALL_PROFILES = 1500
_MOST_FITS = 1000


def diagnostics(
    task: Task, alpha: Floats, box: Box, sample: MeanLoss, held_out: Dataset, threads: int
) -> dict[str, Any]:
    """The loss along each hyperparameter on tuning instances, and what the held-out fits look like."""
    affordable = _INSTANCES_IN_ALL_PROFILES // min(len(alpha), _MOST_PROFILES)
    if not isinstance(
        task.model, Ridge
    ):  # an iterative solver pays more for these long jumps than for a search's
        affordable = min(affordable, sample.instances // 3 + 1)
    sample = sample.sample(affordable)
    found = {"profiles": _profiles(task, alpha, box, sample), "profile_instances": sample.instances}
    # Held-out draws are in the order of their hashes, so the first ones are a random sample.
    some = held_out.take(slice(max(_MOST_FITS // held_out.split.folds, 1)))
    if len(some) and isinstance(task.model, GroupLasso):
        found |= {"selected": _selection_rates(task, task.model, alpha, some, threads), "fitted": len(some)}
    if len(some) and task.model.classifier:
        found |= {"errors": _errors(task, alpha, some, threads), "fitted": len(some)}
    return found


def _profiles(task: Task, alpha: Floats, box: Box, sample: MeanLoss) -> dict[str, Any]:
    tuned, places = sample(alpha), np.arange(len(alpha))
    if len(alpha) > _MOST_PROFILES:  # those that the instances feel most
        felt = np.zeros(len(alpha)) if tuned.sensitivity is None else alpha * tuned.sensitivity
        places = np.sort(np.argsort(-felt, kind="stable")[:_MOST_PROFILES])
    profiles = {}
    for place in places:
        losses = {float(alpha[place]): tuned.loss}
        for edge in (box.lower[place], box.upper[place]):
            losses |= _walk(sample, alpha, int(place), float(edge), tuned.loss)
        profiles[task.names[place]] = {"alpha": sorted(losses), "loss": [losses[a] for a in sorted(losses)]}
    return profiles


def _walk(sample: MeanLoss, alpha: Floats, place: int, edge: float, tuned: float) -> dict[float, float]:
    """The loss as one hyperparameter goes to an edge of the box, in ever longer steps."""
    start, moved, last = float(alpha[place]), alpha.copy(), tuned
    steps = [start * factor if edge > start else start / factor for factor in _FACTORS]
    pending = [value for value in steps if min(start, edge) < value < max(start, edge)] + [edge] * (
        edge != start
    )
    losses: dict[float, float] = {}
    memory: Memory = {}
    while pending:
        moved[place] = value = pending.pop(0)
        try:
            losses[value] = loss = sample(moved.copy(), memory).loss
        except ConvergenceError:  # far from the tuned alpha, and so no reason to lose the result
            break
        # Points on a plateau, or far above the tuned loss, add nothing to the picture.
        if abs(loss - last) <= _LEVEL * tuned or loss > _STEEP * tuned:
            pending = pending[-1:]
        last = loss
    return losses


def _selection_rates(
    task: Task, model: GroupLasso, alpha: Floats, data: Dataset, threads: int
) -> dict[str, float]:
    """The share of the training fits in which each group is not switched off."""
    groups = model._group_columns(task.preprocessing.layout)

    def selected(chunk: Dataset) -> Flags:
        batch = task.batching.batch(chunk)
        fitted = narrowing.outward(batch, task.fit(chunk, batch, alpha))
        return np.column_stack([fitted[:, columns].any(axis=1) for columns in groups.values()])

    rates = np.concatenate(in_parallel(selected, task.batching.chunks(data), threads)).mean(axis=0)
    return dict(zip(groups, rates.tolist(), strict=True))


def _errors(task: Task, alpha: Floats, data: Dataset, threads: int) -> list[dict[str, Any]]:
    """Validation rows by cost group and class: their number, and the weighted share that is misclassified."""
    preprocessing, classes = task.preprocessing, task.preprocessing.classes
    assert classes is not None
    # The first place is for rows with no cost group, or with one that the pilot never saw.
    groups = [None, *(preprocessing.cost_groups or ())]

    def tally(chunk: Dataset) -> Floats:
        batch = task.batching.batch(chunk)
        rows, positive = batch.validation, batch.validation.target > 0
        wrong = (task.model.predict(task.fit(chunk, batch, alpha), rows) > 0) != positive
        cell = 2 * (rows.cost_group + 1) * (len(groups) > 1) + positive
        return np.array(
            [np.bincount(cell, each, 2 * len(groups)) for each in (None, rows.weight, rows.weight * wrong)]
        )

    counts, weights, missed = np.sum(in_parallel(tally, task.batching.chunks(data), threads), axis=0)
    return [
        {
            "cost_group": groups[cell // 2],
            "class": classes.positive if cell % 2 else classes.negative,
            "rows": int(counts[cell]),
            "weight": float(weights[cell]),
            "error_rate": float(missed[cell] / weights[cell]),
        }
        for cell in np.flatnonzero(counts)
    ]
