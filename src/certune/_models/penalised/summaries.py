"""What a least-squares fit needs to remember of each instance's rows."""

from typing import NamedTuple

import numpy as np

from certune._arrays import Floats, Ints
from certune._data.batch import Rows, starts_of


class Summaries(NamedTuple):
    """A row for each instance. The moments are of the features and then the target, as the model sees them."""

    rows: Floats
    squares: Floats  # the residuals' mean square, times the rows
    weight: Floats
    mean: Floats  # (N, d + 1), or (N, 0) if no moments are kept
    scatter: Floats  # the lower triangle of the weighted sums of products about the mean

    @classmethod
    def of(cls, rows: Rows, predictions: Floats, *, moments: bool) -> "Summaries":
        counts, weight = np.diff(rows.starts), rows.total(np.ones(len(predictions)))
        squares = counts * rows.mean(np.square(predictions - rows.target))
        if not moments:
            return cls(counts * 1.0, squares, weight, np.empty((len(counts), 0)), np.empty((len(counts), 0)))
        table = np.column_stack([rows.features, rows.target])
        mean, lower = rows.mean(table), np.tri(table.shape[1], dtype=bool)
        table = (table - mean[rows.problem]) * np.sqrt(rows.weight)[:, None]
        scatter = np.empty((len(counts), lower.sum()))
        for count in np.unique(counts):
            alike = np.flatnonzero(counts == count)
            stacked = table[rows.starts[alike, None] + np.arange(count)]
            scatter[alike] = (stacked.mT @ stacked)[:, lower]
        return cls(counts * 1.0, squares, weight, mean, scatter)

    @classmethod
    def joined(cls, parts: list["Summaries"]) -> "Summaries":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def take(self, instances: Ints | slice) -> "Summaries":
        return Summaries._make(each[instances] for each in self)

    def square(self) -> Floats:
        """The scatter as (N, d + 1, d + 1)."""
        row, column = np.tril_indices(self.mean.shape[1])
        full = np.empty((len(self.rows), self.mean.shape[1], self.mean.shape[1]))
        full[:, row, column] = full[:, column, row] = self.scatter
        return full

    def merged(self, other: "Summaries") -> "Summaries":
        """Of both sets of rows (Chan, Golub and LeVeque, 1983). `squares` waits for a new fit."""
        weight, step = self.weight + other.weight, other.mean - self.mean
        share, (row, column) = (other.weight / weight)[:, None], np.tril_indices(step.shape[1])
        scatter = self.scatter + other.scatter + self.weight[:, None] * share * step[:, row] * step[:, column]
        return Summaries(self.rows + other.rows, self.squares, weight, self.mean + share * step, scatter)

    def as_rows(self) -> Rows:
        """Rows with the same moments, and so the same fit: the mean, plus and minus each principal axis."""
        scatter, size = self.square(), self.mean.shape[1]
        lengths = np.sqrt(np.einsum("nii->ni", scatter))
        units = np.where(lengths > 0, lengths, 1)
        values, axes = np.linalg.eigh(scatter / units[:, None] / units[..., None])
        values[values < 1e-13 * size] = 0  # rounding would turn a collinear column into a real one
        steps = axes.mT * lengths[:, None] * np.sqrt(values * size / self.weight[:, None])[..., None]
        table = (self.mean[:, None] + np.concatenate([steps, -steps], axis=1)).reshape(-1, size)
        return Rows(
            np.ascontiguousarray(table[:, :-1]),
            table[:, -1].copy(),
            np.repeat(self.weight / (2 * size), 2 * size),
            np.zeros(len(table), dtype=np.int64),
            starts_of(np.full(len(self.rows), 2 * size)),
        )
