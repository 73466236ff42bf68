"""Penalty matrices, as the solver reads them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certune import _sparse as sparse
from certune._arrays import Flags, Floats, Ints


class Entries(NamedTuple):
    """The nonzero entries on and below the diagonal of every P_i = D_iᵀD_i."""

    row: Ints
    column: Ints
    owner: Ints
    value: Floats

    @classmethod
    def of(cls, groups: Sequence[Ints], matrices: Sequence[tuple[Ints, Floats]]) -> "Entries":
        parts = [(places, places, np.ones(len(places))) for places in groups]
        for places, matrix in matrices:
            square = matrix.T @ matrix
            i, j = np.nonzero(square * (places[:, None] >= places))
            parts.append((places[i], places[j], square[i, j]))
        rows, columns, values = zip(*parts, strict=True)
        owner = np.repeat(np.arange(len(parts)), [len(part) for part in rows])
        return cls(np.concatenate(rows), np.concatenate(columns), owner, np.concatenate(values))

    @property
    def is_diagonal(self) -> bool:
        return np.array_equal(self.row, self.column)

    def eigenbasis(self, width: int) -> tuple[Floats, Flags]:
        """Orthonormal columns, and which of them some penalty sees. Columns that no matrix couples are kept."""
        together = self.dense(1 / np.bincount(self.owner, np.abs(self.value)), width)
        off = self.row != self.column
        coupled = np.union1d(self.row[off], self.column[off])
        basis, seen = np.eye(width), np.diag(together) > 0
        if len(coupled):
            values, basis[np.ix_(coupled, coupled)] = np.linalg.eigh(together[np.ix_(coupled, coupled)])
            seen[coupled] = values > 1e-14 * values[-1]
        return basis, seen

    def dense(self, alpha: Floats, width: int) -> Floats:
        """Σ α_i P_i."""
        lower = np.zeros((width, width))
        np.add.at(lower, (self.row, self.column), alpha[self.owner] * self.value)
        return lower + np.tril(lower, -1).T

    def forms(self, left: Floats, right: Floats) -> Floats:
        """leftᵀ P_i right for each problem and each i."""
        if self.is_diagonal:
            owners = sparse.csr_array(
                (self.value, (self.row, self.owner)), (left.shape[1], self.owner[-1] + 1)
            )
            forms: Floats = (left * right) @ (owners.toarray() if owners.shape[1] <= 64 else owners)
            return forms
        terms = left[:, self.row] * right[:, self.column] + left[:, self.column] * right[:, self.row]
        terms *= np.where(self.row == self.column, self.value / 2, self.value)
        return np.add.reduceat(terms, np.flatnonzero(np.diff(self.owner, prepend=-1)), axis=1)
