"""Directions within a group that the training rows do not see, such as the sum of centred indicators.

θ has next to nothing along them, whatever α is. A slope along them would cost the minorant 1/α, so the
kernel removes it, and pays for what θ may have there.
"""

from typing import NamedTuple

import numpy as np

from certune._arrays import Flags, Floats, Ints
from certune._data.batch import Rows
from certune._models import lanes
from certune._models.regression import scaled_table
from certune._models.ridge.moments import Moments

_UNSEEN = 1e-11  # a share of the group's largest singular value


class Idle(NamedTuple):
    vectors: Floats  # (blocks, R, d, lanes): unit vectors n, or zeros
    leaks: Floats  # (blocks, R, lanes): at least α_i |nᵀθ|
    owners: Ints  # (R,): that i

    @classmethod
    def of(cls, train: Rows, moments: Moments, alone: Flags, rounding: float) -> "Idle":
        entries, width, count = moments.entries, moments.width, len(train)
        plain = (alone & (np.bincount(entries.row, minlength=width) == 1))[entries.row] & (entries.value == 1)
        table = scaled_table(train, moments.centres, averaged=False)
        packed = lanes.separated(moments.train, count)
        vectors, leaks, owners = [], [], []
        for owner in np.unique(entries.owner[plain]):
            columns = entries.row[plain & (entries.owner == owner)]
            high, low = np.maximum.outer(columns, columns), np.minimum.outer(columns, columns)
            gram = packed[:, high * (high + 1) // 2 + low]
            lengths = np.sqrt(np.einsum("pjj->pj", gram))
            # The kernel deals with columns of zeros itself.
            filler = (lengths == 0) * np.maximum(lengths.max(axis=1, keepdims=True) ** 2, 1e-300)
            squares, basis = np.linalg.eigh(gram + filler[:, :, None] * np.eye(len(columns)))
            for place in range(int((squares <= 1e-13 * squares[:, -1:]).sum(axis=1).max())):
                vector = basis[:, :, place] * (lengths > 0)
                seen = np.einsum("rj,rj->r", table[:, columns], vector[train.problem])
                seen = np.sqrt(np.bincount(train.problem, seen**2, count))
                vector[seen > _UNSEEN * np.sqrt(squares[:, -1])] = 0
                leak = (seen + 4 * rounding * (np.abs(vector) * lengths).sum(axis=1)) * np.sqrt(packed[:, -1])
                vectors.append(np.zeros((count, width)))
                vectors[-1][:, columns] = vector
                leaks.append(2 * leak)
                owners.append(owner)
        return cls(
            lanes.interleaved(np.reshape(vectors, (len(owners), count, width)).transpose(1, 0, 2)),
            lanes.interleaved(np.reshape(leaks, (len(owners), count)).T),
            np.array(owners, dtype=np.int64),
        )
