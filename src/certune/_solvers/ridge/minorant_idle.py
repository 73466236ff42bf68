"""Directions that the training rows do not see, such as the sum of centred indicators.

Within one group, θ has next to nothing along them, whatever α is. A slope along them would cost the minorant
1/α, so the kernel removes it, and pays for what θ may have there. Among unpenalised columns they make K singular.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from certune._arrays import Flags, Floats, Ints
from certune._data.batch import Rows
from certune._solvers import lanes
from certune._solvers.centring import scaled_table
from certune._solvers.ridge.moments import Moments

_UNSEEN = 1e-11  # a share of the columns' largest length


class Idle(NamedTuple):
    vectors: Floats  # (blocks, R, d, lanes): unit vectors n, or zeros
    leaks: Floats  # (blocks, R, lanes): at least α_i |nᵀθ|
    owners: Ints  # (R,): that i

    @classmethod
    def of(cls, train: Rows, moments: Moments, alone: Flags, rounding: float) -> "Idle":
        entries, width, count = moments.entries, moments.width, len(train)
        plain = (alone & (np.bincount(entries.row, minlength=width) == 1))[entries.row] & (entries.value == 1)
        target = np.sqrt(lanes.separated(moments.train[:, -1], count))
        vectors, leaks, owners = [], [], []
        for owner in np.unique(entries.owner[plain]):
            columns = entries.row[plain & (entries.owner == owner)]
            for vector, seen, lengths in _weakest_directions(train, moments, columns):
                vectors.append(np.zeros((count, width)))
                vectors[-1][:, columns] = vector * (seen <= _UNSEEN * lengths.max(axis=1))[:, None]
                leaks.append(2 * (seen + 4 * rounding * (np.abs(vector) * lengths).sum(axis=1)) * target)
                owners.append(owner)
        return cls(
            lanes.interleaved(np.reshape(vectors, (len(owners), count, width)).transpose(1, 0, 2)),
            lanes.interleaved(np.reshape(leaks, (len(owners), count)).T),
            np.array(owners, dtype=np.int64),
        )


def pin_unpenalised(train: Rows, moments: Moments, rounding: float) -> bool:
    """Add nnᵀ to AᵀA for each dependency n among unpenalised columns, which picks the shortest minimiser.

    A dependency counts if moving each column by `rounding` times its length makes it exact. Returns whether any did.
    """
    columns = np.setdiff1d(np.arange(moments.width), moments.entries.row)
    i, j = np.tril_indices(len(columns))
    added, moved = np.zeros((len(train), len(i))), np.zeros((len(train), len(columns)))
    for vector, seen, lengths in _weakest_directions(train, moments, columns):
        more = moved + seen[:, None] * np.abs(vector)
        exact = (more <= rounding * lengths).all(axis=1, keepdims=True)
        moved = np.where(exact, more, moved)
        added += exact * lengths.max(axis=1, keepdims=True) ** 2 * vector[:, i] * vector[:, j]
    moments.train[:, columns[i] * (columns[i] + 1) // 2 + columns[j]] += lanes.interleaved(added)
    return bool(added.any())


def _weakest_directions(
    train: Rows, moments: Moments, columns: Ints
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Orthonormal n for each problem, while some problem's An nearly vanishes; ‖An‖; and the columns' lengths."""
    if len(columns) < 2:
        return
    high, low = np.maximum.outer(columns, columns), np.minimum.outer(columns, columns)
    gram = lanes.separated(moments.train[:, high * (high + 1) // 2 + low], len(train))
    lengths = np.sqrt(np.einsum("pjj->pj", gram))
    # The kernel deals with columns of zeros itself.
    filler = (lengths == 0) * np.maximum(lengths.max(axis=1, keepdims=True) ** 2, 1e-300)
    squares, basis = np.linalg.eigh(gram + filler[:, :, None] * np.eye(len(columns)))
    if nullity := int((squares <= 1e-13 * squares[:, -1:]).sum(axis=1).max()):
        table = scaled_table(train, moments.centres, averaged=False)[:, columns]
        for place in range(nullity):
            vector = basis[:, :, place] * (lengths > 0)
            seen = np.einsum("rj,rj->r", table, vector[train.problem])
            yield vector, np.sqrt(np.bincount(train.problem, seen**2, len(train))), lengths
