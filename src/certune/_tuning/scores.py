"""How a way of fitting does on held-out instances, computed straight from their rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from certune._arrays import Flags, Floats
from certune._certify.statements import draw_means
from certune._data.batch import Batch
from certune._data.dataset import Dataset
from certune._data.instance_set import InstanceSet, draw_shares
from certune._errors import InputError
from certune._search.mean_loss import instance_losses
from certune._search.task import Task
from certune._threads import in_parallel

Method = Callable[[Dataset, Batch, Any], Floats]
"""From a chunk, its batch and its prepared state to each problem's coefficients."""


@dataclass(frozen=True)
class Scores:
    """By instance."""

    clipped: Floats
    unclipped: Floats
    was_clipped: Flags
    by_class: Floats | None = None
    """For a classifier, (N, 2, 2): the share of the validation weight in each class, right and wrong."""

    @classmethod
    def of_folds(cls, fold_losses: Floats, folds: int, clip: float, **details: Floats) -> "Scores":
        return cls(
            instance_losses(fold_losses, folds, clip),
            instance_losses(fold_losses, folds, None),
            fold_losses.reshape(-1, folds).max(axis=1) > clip,
            **details,
        )

    def summary(self, data: InstanceSet, clip: float) -> dict[str, Any]:
        draws = data.draws()
        by_draw, shares = draw_means(self.clipped, draws, clip), draw_shares(draws)
        summary = {
            "loss": float(by_draw.mean()),
            "unclipped_loss": float(draw_means(self.unclipped, draws, None).mean()),
            "spread": float(by_draw.std(ddof=1)) if len(by_draw) > 1 else None,
            "clipped_share": float(self.was_clipped.mean()),
        }
        if self.by_class is not None:
            table = np.einsum("n,ncr->cr", shares, self.by_class)
            present = table[table.sum(axis=1) > 0]
            summary["accuracy"] = float(table[:, 0].sum())
            summary["balanced_accuracy"] = float((present[:, 0] / present.sum(axis=1)).mean())
        return summary


def score(
    task: Task, data: InstanceSet, methods: Mapping[str, Method], clip: float, threads: int
) -> dict[str, Scores]:
    outcomes, order = data.each(partial(_score_chunks, task, methods), threads)
    chunks, scores = [chunk for each in outcomes for chunk in each], {}
    for name in methods:
        arrays = {
            key: np.concatenate([chunk[name][key] for chunk in chunks])[order] for key in chunks[0][name]
        }
        scores[name] = Scores.of_folds(arrays.pop("losses").ravel(), data.split.folds, clip, **arrays)
    return scores


def _score_chunks(
    task: Task, methods: Mapping[str, Method], data: Dataset, threads: int
) -> list[dict[str, dict[str, Floats]]]:
    model, folds = task.model, data.split.folds

    def score_chunk(chunk: Dataset) -> dict[str, dict[str, Floats]]:
        batch, divisors = task.batching.batch(chunk), task.preprocessing.divisors(chunk)
        state, rows = model.prepare(batch), batch.validation
        found = {}
        for name, method in methods.items():
            predictions = model.predict(method(chunk, batch, state), rows)
            losses = rows.mean(np.asarray(model.loss(predictions, rows), dtype=np.float64)) / divisors
            if not (np.isfinite(losses) & (losses >= 0)).all():
                raise InputError(
                    f"{model.name} gave a loss that is negative or not finite, for the {name} model."
                )
            found[name] = {"losses": losses.reshape(-1, folds)}
            if model.classifier:
                cell = 2 * (rows.target > 0) + ((predictions > 0) != (rows.target > 0))
                found[name]["by_class"] = rows.mean(np.eye(4)[cell]).reshape(-1, folds, 2, 2).mean(axis=1)
        return found

    return in_parallel(score_chunk, task.batching.chunks(data), threads)
