"""Which rows of a panel train, and which validate."""

from typing import NamedTuple

import numpy as np

from certune._arrays import Flags, Ints
from certune._data.batch import places
from certune._data.dataset import Dataset

_FOLDS = 4
_ORIGINS = ((0.45, 0.7), (0.7, 1.0))  # the quantiles of the order between which each fold validates


class Folds(NamedTuple):
    """Of the shape (folds, rows)."""

    trains: Flags
    validates: Flags


def given_folds(data: Dataset) -> Folds:
    block, each = (
        data.block[np.repeat(data.starts, data.counts) + places(data.counts)],
        range(data.split.folds),
    )
    return Folds(np.array([data.split.trains(block, k) for k in each]), np.array([block == k for k in each]))


def search_folds(data: Dataset, seed: int, twins: Ints | None = None) -> Folds:
    """The search's own, since one split lets a few outliers lead it. Only a split by labels is kept.

    Each row goes with its first twin, if `twins` names those.
    """
    rows, owner, _ = data.whole()
    if data.order is not None:
        # One cut for all instances, so that no fold validates on a time at which another instance trains.
        time = data.order[rows]
        cuts = np.quantile(time, _ORIGINS, method="lower")
        found = Folds(time <= cuts[:, :1], (time > cuts[:, :1]) & (time <= cuts[:, 1:]))
        trained, validated = (np.bincount(owner, each[-1]) > 0 for each in found)
        if 4 * np.count_nonzero(trained & validated) >= len(data):
            return found
    if data.order is not None or data.split.is_given or data.split.is_ordered:
        return given_folds(data)
    rank = np.empty(len(owner), dtype=np.int64)
    rank[np.argsort(owner + np.random.default_rng(seed).random(len(rank)))] = places(data.counts)
    validates = ((rank if twins is None else rank[twins]) + owner) % _FOLDS == np.arange(_FOLDS)[:, None]
    return Folds(~validates, validates)
