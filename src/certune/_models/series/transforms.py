"""A history on the two scales that the bank sees: as it is, and as a logarithm. Neither depends on its units."""

from typing import NamedTuple

import numpy as np

from certune._arrays import Flags, Floats

_LEAST_ABOVE_ZERO = 0.05  # of a series' size, before its logarithm is taken


class Transformed(NamedTuple):
    values: Floats  # (2, windows, periods)
    size: Floats  # the mean absolute value, by which a history is divided
    offset: Floats  # added to that for the logarithm
    is_whole: Flags
    is_signed: Flags
    highest: Floats  # on the logarithm's scale

    @classmethod
    def of(cls, history: Floats) -> "Transformed":
        """Each row needs a value. Both scales have the slope 1 at the series' size, so their effects are alike."""
        seen = history == history
        size = np.abs(history).sum(axis=1, where=seen) / seen.sum(axis=1)
        relative = history / np.where(size > 0, size, 1)[:, None]
        low, high = np.fmin.reduce(relative, axis=1), np.fmax.reduce(relative, axis=1)
        is_whole = ((np.rint(history) == history) == seen).all(axis=1)
        offset = np.maximum(_LEAST_ABOVE_ZERO - low, is_whole / np.maximum(size, 0.5))
        # Where a series may be negative, zero is no floor, and the logarithm is made nearly straight.
        offset = np.where(low < 0, 3 * (high - low) - low + 1, offset)
        lifted = (1 + offset)[:, None]
        logarithm = lifted * np.log((relative + offset[:, None]) / lifted)
        return cls(
            np.stack([relative, logarithm]),
            size,
            offset,
            is_whole,
            low < 0,
            np.fmax.reduce(logarithm, axis=1),
        )
