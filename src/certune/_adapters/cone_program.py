"""min ½xᵀPx + qᵀx + r subject to b − Ax in a cone, with data that are affine in the hyperparameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import clarabel
import numpy as np
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL, dims_to_solver_cones
from scipy import sparse
from scipy.sparse.linalg import splu

from certune._adapters.cones import projection_derivative
from certune._arrays import Floats

_RIDGE = 1e-11  # solutions and multipliers need not be unique, and then the optimality system is singular
_INFINITE = 1e21  # to Clarabel, a bound this large is none
# An interior-point method that stalls short of its tolerance often gets there by shorter steps.
_ATTEMPTS: tuple[dict[str, Any], ...] = (
    {},
    {"max_step_fraction": 0.8},
    {"max_step_fraction": 0.6, "equilibrate_enable": False},
)


class Data(NamedTuple):
    matrix: Any  # [[P, Aᵀ], [A, 0]]
    vector: Floats  # q, −b and r

    @classmethod
    def of(cls, data: dict[str, Any], offset: float) -> Self:
        """From what CVXPY gives Clarabel."""
        size, constraints = len(data["c"]), data["A"]
        quadratic = data.get("P", sparse.csc_array((size, size)))
        matrix = sparse.block_array([[quadratic, constraints.T], [constraints, None]], format="csc")
        return cls(matrix, np.concatenate([data["c"], -np.minimum(data["b"], _INFINITE), [offset]]))


class Solved(NamedTuple):
    status: str  # CVXPY's
    value: float
    x: Floats
    slack: Floats
    dual: Floats
    weights: Floats


@dataclass(frozen=True)
class _Affine:
    """A weighted sum of sparse matrices."""

    pattern: Any
    entries: Any  # (the pattern's, matrices)

    @classmethod
    def of(cls, matrices: Sequence[Any]) -> Self:
        height, width = matrices[0].shape
        parts = [each.tocoo() for each in matrices]
        keys = np.concatenate([each.col.astype(np.int64) * height + each.row for each in parts])
        places, own = np.unique(keys, return_inverse=True)
        owner = np.repeat(np.arange(len(parts)), [each.nnz for each in parts])
        values = np.concatenate([each.data for each in parts])
        columns, rows = np.divmod(places, max(height, 1))
        pattern = sparse.csc_array((np.ones(len(places)), (rows, columns)), shape=(height, width))
        return cls(pattern, sparse.csr_array((values, (own, owner)), shape=(len(places), len(parts))))

    def at(self, weights: Floats) -> Any:
        pattern = self.pattern
        return sparse.csc_array(
            (self.entries @ weights, pattern.indices, pattern.indptr), shape=pattern.shape
        )


class ConeProgram:
    def __init__(self, terms: Sequence[Data], origin: Floats, size: int, dims: Any) -> None:
        """`terms` has the data at `origin`, and then their slope in each hyperparameter."""
        self.dims, self._origin, self._size = dims, origin, size
        matrices = [each.matrix for each in terms]
        self._vectors = np.array([each.vector for each in terms])
        self._slopes = sparse.vstack(matrices[1:], format="csr")
        self._quadratic = _Affine.of([sparse.triu(each[:size, :size]) for each in matrices])
        self._constraints = _Affine.of([each[size:, :size] for each in matrices])
        is_dual = np.arange(matrices[0].shape[0]) >= size
        self._system = _Affine.of([matrices[0] + sparse.diags_array(1.0 * is_dual), *matrices[1:]])
        self._shift = sparse.diags_array(np.where(is_dual, -1 - _RIDGE, _RIDGE), format="csc")

    @classmethod
    def probed(
        cls, data_at: Callable[[Floats], Data], low: Floats, high: Floats, size: int, dims: Any
    ) -> Self | None:
        """From the data at a corner of the box and along its edges. None if they are not affine after all."""
        base, widths = data_at(low), np.where(high > low, high - low, 1)
        terms = [base]
        for width, step in zip(widths, np.diag(widths), strict=True):
            moved = data_at(low + step)
            terms.append(Data((moved.matrix - base.matrix) / width, (moved.vector - base.vector) / width))
        shares = (np.arange(1, len(low) + 1) * 0.618034) % 1
        for part, true in enumerate(data_at(low + shares * widths)):
            guess = sum(
                (weight * each[part] for weight, each in zip(shares * widths, terms[1:], strict=True)),
                base[part],
            )
            if not (abs(guess - true) - 1e-9 * (abs(true) + abs(base[part]))).max() <= 1e-12:
                return None
        return cls(terms, low, size, dims)

    @property
    def is_linear(self) -> bool:
        return not (self._quadratic.pattern.nnz or self.dims.soc or self.dims.psd or self.dims.exp)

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
        jacobian = self._system.at(solved.weights) @ derivative + self._shift
        moved = (self._slopes @ point).reshape(-1, len(point)) + self._vectors[1:, :-1]
        slopes: Floats = splu(jacobian, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.01).solve(-moved.T)
        return slopes[: self._size].T
