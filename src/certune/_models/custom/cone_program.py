"""min ½xᵀPx + qᵀx + r subject to b − Ax in a cone, with data that are affine in the hyperparameters."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import clarabel
import numpy as np
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL, dims_to_solver_cones
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from certune._arrays import Flags, Floats, Ints
from certune._models.custom.cones import projection_derivative

_RIDGE = 1e-11  # solutions and multipliers need not be unique, and then the optimality system is singular
_LARGEST_DENSE = 400
_INFINITE = 1e21  # to Clarabel, a bound this large is none
# An interior-point method that stalls short of its tolerance often gets there by shorter steps.
_ATTEMPTS: tuple[dict[str, Any], ...] = (
    {},
    {"max_step_fraction": 0.8},
    {"max_step_fraction": 0.6, "equilibrate_enable": False},
)


class Data(NamedTuple):
    rows: Ints  # of the entries of [[P, Aᵀ], [A, 0]]
    columns: Ints
    entries: Floats
    vector: Floats  # q, −b and r

    @classmethod
    def of(cls, data: dict[str, Any], offset: float) -> Self:
        """From what CVXPY gives Clarabel."""
        size, A = len(data["c"]), data["A"].tocoo()
        parts = [(A.row + size, A.col, A.data), (A.col, A.row + size, A.data)]
        if "P" in data:
            P = data["P"].tocoo()
            parts.append((P.row, P.col, P.data))
        rows, columns, entries = map(np.concatenate, zip(*parts, strict=True))
        return cls(
            rows, columns, entries, np.concatenate([data["c"], -np.minimum(data["b"], _INFINITE), [offset]])
        )


class Solved(NamedTuple):
    status: str  # CVXPY's
    value: float
    x: Floats
    slack: Floats
    dual: Floats
    weights: Floats


class _Affine:
    """A weighted sum of sparse matrices. Their common pattern comes column by column."""

    def __init__(self, rows: Ints, columns: Ints, entries: Any, shape: tuple[int, int]) -> None:
        self.rows, self.columns, self.entries, self.shape = rows, columns, entries, shape
        self._starts = np.searchsorted(columns, np.arange(shape[1] + 1))

    @classmethod
    def of(cls, terms: Sequence[Data]) -> Self:
        side = len(terms[0].vector) - 1
        keys = np.concatenate([each.columns.astype(np.int64) * side + each.rows for each in terms])
        places, own = np.unique(keys, return_inverse=True)
        owner = np.repeat(np.arange(len(terms)), [len(each.entries) for each in terms])
        values = np.concatenate([each.entries for each in terms])
        entries = sparse.csr_array((values, (own, owner)), shape=(len(places), len(terms)))
        return cls(places % side, places // side, entries, (side, side))

    def block(self, kept: Flags, top: int, shape: tuple[int, int]) -> "_Affine":
        return _Affine(self.rows[kept] - top, self.columns[kept], self.entries[kept], shape)

    def at(self, weights: Floats) -> Any:
        return sparse.csc_array((self.entries @ weights, self.rows, self._starts), shape=self.shape)


class ConeProgram:
    def __init__(self, matrix: _Affine, vectors: Floats, origin: Floats, size: int, dims: Any) -> None:
        """The terms of `matrix` and `vectors` are the data at `origin`, and their slope in each hyperparameter."""
        self.dims, self._origin, self._size = dims, origin, size
        self._matrix, self._vectors = matrix, vectors
        rows, columns, side = matrix.rows, matrix.columns, matrix.shape[0]
        self._quadratic = matrix.block((rows <= columns) & (columns < size), 0, (size, size))
        self._constraints = matrix.block(rows >= size, size, (side - size, size))
        slopes = matrix.entries[:, 1:].tocoo()
        places = slopes.col.astype(np.int64) * side + rows[slopes.row], columns[slopes.row]
        self._slopes = sparse.csr_array((slopes.data, places), shape=(len(origin) * side, side))
        self._is_dual = np.arange(side) >= size

    @classmethod
    def probed(
        cls, data_at: Callable[[Floats], Data], low: Floats, high: Floats, size: int, dims: Any
    ) -> Self | None:
        """From the data at a corner of the box and along its edges. None if they are not affine after all."""
        widths = np.where(high > low, high - low, 1)
        shares = (np.arange(1, len(low) + 1) * 0.618034) % 1
        probes = [data_at(each) for each in (low, *(low + np.diag(widths)), low + shares * widths)]
        matrix, vectors = _Affine.of(probes), np.array([each.vector for each in probes])
        misfit = np.array([1 - shares.sum(), *shares, -1])
        for values in (matrix.entries, vectors.T):
            if not (np.abs(values @ misfit) <= 1e-12 * (abs(values) @ np.abs(misfit))).all():
                return None
        differences = np.eye(len(probes), len(probes) - 1)
        differences[0, 1:] = -1
        scales = np.append(1, 1 / widths)
        matrix.entries = matrix.entries @ sparse.csr_array(differences) @ sparse.diags_array(scales)
        return cls(matrix, scales[:, None] * (differences.T @ vectors), low, size, dims)

    @property
    def is_linear(self) -> bool:
        return not (len(self._quadratic.rows) or self.dims.soc or self.dims.psd or self.dims.exp)

    def solve(self, alpha: Floats) -> Solved:
        weights = np.append(1, alpha - self._origin)
        vector, size = weights @ self._vectors, self._size
        data = self._quadratic.at(weights), vector[:size], self._constraints.at(weights), -vector[size:-1]
        for options in _ATTEMPTS:
            settings = CLARABEL.parse_solver_opts(False, {"max_threads": 1, **options})
            found = clarabel.DefaultSolver(*data, dims_to_solver_cones(self.dims), settings).solve()
            if (status := CLARABEL.STATUS_MAP.get(str(found.status), "solver_error")) == "optimal":
                break
        return Solved(
            status,
            found.obj_val + vector[-1],
            np.array(found.x),
            np.array(found.s),
            np.array(found.z),
            weights,
        )

    def value_gradient(self, solved: Solved) -> Floats:
        """By the envelope theorem, that of the Lagrangian."""
        point = np.concatenate([solved.x, solved.dual])
        products = (self._slopes @ point).reshape(-1, len(point))
        gradient: Floats = products @ point / 2 + self._vectors[1:] @ np.append(point, 1)
        return gradient

    def solution_slopes(self, solved: Solved) -> Floats:
        """(hyperparameters, x). With v = dual − slack and Π the projection onto the dual cone, differentiate

        Px + q + AᵀΠ(v) = 0  and  Ax − b + Π(v) − v = 0.
        """
        point = np.concatenate([solved.x, solved.dual])
        derivative = projection_derivative(self.dims, solved.slack, solved.dual, self._size)
        moved = (self._slopes @ point).reshape(-1, len(point)) + self._vectors[1:, :-1]
        matrix, shift = self._matrix.at(solved.weights), np.where(self._is_dual, -1 - _RIDGE, _RIDGE)
        if len(point) <= _LARGEST_DENSE:
            dense, diagonal = matrix.toarray(), np.diag_indices(len(point))
            dense[diagonal] += self._is_dual
            dense = (derivative @ dense).T
            dense[diagonal] += shift
            slopes: Floats = lapack.dgesv(dense, -moved.T, overwrite_a=True)[2]
        else:
            jacobian = (matrix + sparse.diags_array(1.0 * self._is_dual)) @ derivative + sparse.diags_array(
                shift
            )
            slopes = splu(jacobian.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.01).solve(
                -moved.T
            )
        return slopes[: self._size].T
