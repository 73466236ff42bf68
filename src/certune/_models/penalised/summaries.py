"""What a least-squares fit needs to remember of each instance's rows."""

from typing import NamedTuple

import numpy as np

from certune._arrays import Floats, Ints
from certune._data.batch import Rows, starts_of
from certune._models.rows import NOISE_ROWS, Arrays, square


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
    def kept_in(cls, fits: Arrays, instances: Ints | slice = slice(None)) -> "Summaries":
        return cls._make(fits[name][instances] for name in cls._fields)

    def square(self) -> Floats:
        """The scatter as (N, d + 1, d + 1)."""
        return square(self.scatter, self.mean.shape[1])

    def merged(self, other: "Summaries") -> "Summaries":
        """Of both sets of rows (Chan, Golub and LeVeque, 1983). `squares` waits for a new fit."""
        weight, step = self.weight + other.weight, other.mean - self.mean
        share, (row, column) = (other.weight / weight)[:, None], np.tril_indices(step.shape[1])
        scatter = self.scatter + other.scatter + self.weight[:, None] * share * step[:, row] * step[:, column]
        return Summaries(self.rows + other.rows, self.squares, weight, self.mean + share * step, scatter)

    def uncertainty(
        self, usual: float, penalty: Floats | None, intercept: bool
    ) -> tuple[Floats, Floats | None]:
        """The noise's variance, and the coefficients' covariance if the penalty θᵀPθ is read as a normal prior."""
        if not self.mean.size:
            return (self.squares + NOISE_ROWS * usual) / (self.rows + NOISE_ROWS), None
        mean, gram, identity = self.mean[:, :-1], self.square()[:, :-1, :-1], np.eye(self.mean.shape[1] - 1)
        if not intercept:
            gram = gram + self.weight[:, None, None] * mean[:, None] * mean[..., None]
        # Without a quadratic penalty, each feature is taken to be held as by one row.
        weight = (self.weight / self.rows)[:, None, None]
        held = gram + (weight * identity if penalty is None else penalty)
        inverse = np.linalg.inv(held + 1e-9 * (held + weight) * identity)
        spent = np.einsum("nij,nij->n", inverse, gram) + intercept
        noise = (self.squares + NOISE_ROWS * usual) / (np.maximum(self.rows - spent, 0) + NOISE_ROWS)
        # The intercept is the mean target less the mean features times the slopes.
        lift = np.concatenate([np.broadcast_to(identity, gram.shape), -mean[:, None] * intercept], axis=1)
        covariance = lift @ inverse @ lift.mT
        covariance[:, -1, -1] += intercept / self.weight
        return noise, covariance * weight * noise[:, None, None]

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
