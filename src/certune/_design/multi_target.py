"""Batches of many targets on the same features, which are stored once."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from certune._arrays import Floats, Ints
from certune._data.batch import Batch, Rows, starts_of
from certune._data.dataset import Dataset, Selection
from certune._design.design import Design

_DERIVING = threading.RLock()


@dataclass(frozen=True)
class MultiTargetRows(Rows):
    """`features` holds one target's rows, fold after fold, and serves every target. No row has a weight."""

    fold_starts: Ints

    def by_fold(self, values: Floats) -> list[Floats]:
        """A value for each row, as one (targets, rows) matrix for each fold."""
        targets = len(self) // (len(self.fold_starts) - 1)
        return np.split(values.reshape(targets, -1), self.fold_starts[1:-1], axis=1)

    def designs(self) -> list[Floats]:
        return np.split(self.features, self.fold_starts[1:-1])

    def total(self, values: Floats) -> Floats:
        return np.column_stack([fold.sum(axis=1) for fold in self.by_fold(values)]).ravel()

    def mean(self, values: Floats) -> Floats:
        means: Floats = self.total(values) / np.maximum(np.diff(self.starts), 1)
        return means

    def scores(self, coefficients: Floats) -> Floats:
        folds = [coefficients[fold :: len(self.fold_starts) - 1] for fold in range(len(self.fold_starts) - 1)]
        parts = [
            own[:, :-1] @ design.T + own[:, -1:] for own, design in zip(folds, self.designs(), strict=True)
        ]
        return np.hstack(parts).ravel()


@dataclass(frozen=True)
class MultiTargetBatch(Batch):
    train: MultiTargetRows
    validation: MultiTargetRows
    derived: dict[str, Any] | None = None

    def once(self, name: str, derive: Callable[[], Any]) -> Any:
        """Something that depends on the design alone, made for the first chunk and kept for the rest."""
        assert self.derived is not None
        return _once(self.derived, name, derive)


def multi_target_batch(design: Design, data: Dataset, rows: str) -> MultiTargetBatch:
    def designs() -> dict[str, Any]:
        pairs = [
            (each, design.standardised(data.features, each.rows))
            for each in data.take(slice(1)).selections(rows)
        ]
        return {"designs": pairs, "owner": design}  # held, so that its id is not given to another

    derived = _once(data.designs, (id(design), rows), designs)
    targets = data.target[data.position]

    def part(selection: Selection, features: Floats) -> MultiTargetRows:
        target = targets.take(selection.rows, axis=1)
        target -= design.offsets(features)
        ones, zeros = np.broadcast_to(1.0, target.size), np.broadcast_to(0, target.size)
        starts = starts_of(np.tile(np.diff(selection.starts), len(data)))
        return MultiTargetRows(features, target.ravel(), ones, zeros, starts, selection.starts)

    train, validation = (part(*pair) for pair in derived["designs"])
    return MultiTargetBatch(train, validation, design.layout, derived=derived)


def _once(cache: dict[Any, Any], key: Any, derive: Callable[[], Any]) -> Any:
    with _DERIVING:
        if key not in cache:
            cache[key] = derive()
        return cache[key]
