"""Penalty matrices, as users give them and as the solver reads them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from certune import _options
from certune._arrays import Flags, Floats, Ints
from certune._data.array_source import real_numbers
from certune._data.labelled import column_names
from certune._data.schema import Column, Columns, as_list
from certune._errors import InputError
from certune._memory import check_memory


class Penalty:
    """The ridge penalty ‖Dθ‖² on the given columns, in the order given.

    By default they are those that the matrix names, if it is a data frame, and otherwise all features.
    """

    def __init__(self, matrix: Any, columns: Columns | None = None) -> None:
        dense = matrix.toarray() if hasattr(matrix, "toarray") else matrix
        self._matrix: Floats | None = np.atleast_2d(real_numbers("A penalty matrix", dense)).copy()
        if self._matrix.ndim != 2 or not self._matrix.any():
            raise InputError("A penalty matrix must have two dimensions, and an entry that is not zero.")
        self._order = 0
        self.columns: Sequence[Column] | None = column_names(matrix) if columns is None else as_list(columns)

    @classmethod
    def difference(cls, columns: Columns | None = None, order: int = 1) -> "Penalty":
        """Differences of neighbouring coefficients: order 1 favours a constant, and order 2 a line."""
        penalty = cls(1.0, columns)
        penalty._matrix, penalty._order = None, _options.whole_number("order", order, 1)
        return penalty

    def __repr__(self) -> str:
        if self._matrix is None:
            return f"Penalty.difference({self.columns!r}, order={self._order})"
        return f"Penalty(<{' × '.join(map(str, self._matrix.shape))} matrix>, {self.columns!r})"

    def _matrix_for(self, name: str, width: int) -> Floats:
        check_memory(32 * width**2, f"penalty {name!r} on {width:,} columns", "Use groups, or fewer columns.")
        if self._matrix is None:
            if width <= self._order:
                raise InputError(
                    f"Differences of order {self._order} need at least {self._order + 1} columns, "
                    f"and penalty {name!r} has {width}."
                )
            return np.diff(np.eye(width), self._order, axis=0)
        if self._matrix.shape[1] != width:
            raise InputError(
                f"The matrix of penalty {name!r} has {self._matrix.shape[1]:,} columns, "
                f"but it applies to {width:,} features."
            )
        return self._matrix

    def _to_dict(self) -> dict[str, Any]:
        matrix = None if self._matrix is None else self._matrix.tolist()
        return {"matrix": matrix, "order": self._order, "columns": self.columns}

    @classmethod
    def _from_dict(cls, saved: dict[str, Any]) -> "Penalty":
        if saved["matrix"] is None:
            return cls.difference(saved["columns"], saved["order"])
        return cls(saved["matrix"], saved["columns"])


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
