"""Every loss that a space of settings gives some draws. The space is cut into cells, numbered from 0."""

from functools import cached_property
from typing import Any

import numpy as np

from certune._arrays import Floats, Ints

Staircase = tuple[Ints, Floats, Floats]
"""One draw's steps: the first cell of each, and the least and the greatest loss on it."""


class Steps:
    """The losses lie from `floor` to `clip`."""

    def __init__(self, draws: list[Staircase], cells: int, floor: float, clip: float) -> None:
        self.draws, self.cells, self.floor, self.clip = len(draws), cells, floor, clip
        empty = np.zeros(0, np.int64), np.zeros(0), np.zeros(0)
        self.first, lower, upper = (np.concatenate(part) for part in zip(empty, *draws, strict=True))
        # From here on, losses are shares of the way from the floor to H.
        self.lower, self.upper = (np.clip((each - floor) / (clip - floor), 0, 1) for each in (lower, upper))
        self.owner = np.cumsum(self.first == 0) - 1
        self.rounding = 4 * np.finfo(float).eps * len(self.first) + 1e-12
        """A limit on the error of `means`, for values from 0 to 1."""

    def means(self, values: Floats) -> Floats:
        """For each cell, the mean over the draws of a value that is given by step."""
        jumps = np.where(self.first == 0, values, np.diff(values, prepend=0.0))
        means: Floats = np.bincount(self.first, jumps, self.cells).cumsum() / self.draws
        return means

    def lowest(self, start: int, stop: int) -> Floats:
        """Each draw's least loss on the cells from `start` up to `stop`, as a share."""
        rows = np.arange(self.draws) * self.cells
        ends = self._keys.searchsorted(rows + start, "right") - 1, self._keys.searchsorted(rows + stop)
        found: Floats = np.minimum.reduceat(self._padded, np.column_stack(ends).ravel())[::2]
        return found

    @cached_property
    def _keys(self) -> Ints:
        return np.asarray(self.owner * self.cells + self.first)

    @cached_property
    def _padded(self) -> Floats:
        return np.append(self.lower, 1.0)

    def least(self) -> float:
        """No setting has a lower mean loss."""
        return float(self.as_loss(self.means(self.lower).min() - self.rounding))

    def as_loss(self, share: Any) -> Any:
        return self.floor + share * (self.clip - self.floor)


class Table(Steps):
    """A finite space: `losses` has a row for every setting and a column for every instance.

    `draws` numbers each instance's draw from 0, where some are not independent.
    """

    def __init__(self, losses: Floats, floor: float, clip: float, draws: Ints | None = None) -> None:
        if np.isnan(losses).any():
            raise ValueError("A table of losses must be complete.")
        draws = np.arange(losses.shape[1]) if draws is None else draws
        sums = np.array([np.bincount(draws, row) for row in np.clip(losses, floor, clip)])
        self._table = np.clip(sums / np.bincount(draws), floor, clip)
        cells = np.arange(len(losses))
        super().__init__([(cells, column, column) for column in self._table.T], len(cells), floor, clip)

    def take(self, draws: Any) -> "Table":
        """The table of those draws that a mask marks."""
        return Table(self._table[:, np.flatnonzero(draws)], self.floor, self.clip)

    def minimiser(self) -> int:
        """The first row with the least mean loss."""
        return int(self._table.mean(axis=1).argmin())

    def losses(self, row: int) -> Floats:
        return np.array(self._table[row])
