"""A penalty matrix, as a user gives it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from certune import _options
from certune._arrays import Floats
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
        self.matrix: Floats | None = np.atleast_2d(real_numbers("A penalty matrix", dense)).copy()
        if self.matrix.ndim != 2 or not self.matrix.any():
            raise InputError("A penalty matrix must have two dimensions, and an entry that is not zero.")
        self.order = 0
        self.columns: Sequence[Column] | None = column_names(matrix) if columns is None else as_list(columns)

    @classmethod
    def difference(cls, columns: Columns | None = None, order: int = 1) -> "Penalty":
        """Differences of neighbouring coefficients: order 1 favours a constant, and order 2 a line."""
        penalty = cls(1.0, columns)
        penalty.matrix, penalty.order = None, _options.whole_number("order", order, 1)
        return penalty

    def __repr__(self) -> str:
        if self.matrix is None:
            return f"Penalty.difference({self.columns!r}, order={self.order})"
        return f"Penalty(<{' × '.join(map(str, self.matrix.shape))} matrix>, {self.columns!r})"

    def matrix_for(self, name: str, width: int) -> Floats:
        check_memory(32 * width**2, f"penalty {name!r} on {width:,} columns", "Use groups, or fewer columns.")
        if self.matrix is None:
            if width <= self.order:
                raise InputError(
                    f"Differences of order {self.order} need at least {self.order + 1} columns, "
                    f"and penalty {name!r} has {width}."
                )
            return np.diff(np.eye(width), self.order, axis=0)
        if self.matrix.shape[1] != width:
            raise InputError(
                f"The matrix of penalty {name!r} has {self.matrix.shape[1]:,} columns, "
                f"but it applies to {width:,} features."
            )
        return self.matrix

    def to_dict(self) -> dict[str, Any]:
        matrix = None if self.matrix is None else self.matrix.tolist()
        return {"matrix": matrix, "order": self.order, "columns": self.columns}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Penalty":
        if saved["matrix"] is None:
            return cls.difference(saved["columns"], saved["order"])
        return cls(saved["matrix"], saved["columns"])
