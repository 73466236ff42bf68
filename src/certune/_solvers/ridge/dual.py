"""Designs with many more columns than rows, under group penalties: one n × n system each.

Columns in the same groups form a class c with the penalty λ_c. With K_c = A_c A_cᵀ and M = I + Σ K_c/λ_c,
the residual is a = M⁻¹b and θ_c = A_cᵀa/λ_c. Unpenalised columns are projected out first, and the rows are
rotated so that those which no column reaches are exactly zero: M then stays well posed as λ → 0.
"""

import copy
from typing import Any

import numpy as np

from certune import _sparse as sparse
from certune._arrays import Floats, Ints
from certune._solvers.ridge.designs import LastSolved
from certune._solvers.ridge.penalties import Entries

_DEPENDENT = 1e-13
_RESIDUAL = 1e-7

Statistics = tuple[
    Floats, Floats, Floats
]  # the rotated b, the validation b, and the unpenalised columns' fit


def _t(stack: Any) -> Any:
    return stack.swapaxes(-1, -2)


class Dual:
    def __init__(self, train: Floats, held: Floats, entries: Entries, shared: bool) -> None:
        width, self._solved, self._shared = train.shape[2], LastSolved(shared), shared
        self._owners = sparse.csr_array(
            (entries.value, (entries.row, entries.owner)), (width, entries.owner[-1] + 1)
        )
        self._free = np.setdiff1d(np.arange(width), entries.row)
        self._free_train, self._free_held = train[..., self._free], held[..., self._free]
        self._unfree = np.linalg.pinv(self._free_train, rcond=1e-12)
        self._absorbed = self._unfree @ train
        if len(self._free):
            train, held = train - self._free_train @ self._absorbed, held - self._free_held @ self._absorbed
            train[..., self._free] = held[..., self._free] = 0
        self._train, self._held = train, held

        # A random mixture of the penalties tells the classes apart.
        marks = self._owners @ np.random.default_rng(0).uniform(1, 2, self._owners.shape[1])
        marks, examples, classes = np.unique(marks, return_index=True, return_inverse=True)
        self._kernels: tuple[Floats, Floats] | None = None
        squares = np.einsum("drj,drj->dj", train, train)
        # A column far larger than the rest of its class would hide their rows from the class's kernel.
        even = (squares.max(axis=1) <= 1e8 * np.where(squares > 0, squares, np.inf).min(axis=1)).all()
        self._rotation = np.empty(0)
        if not even or len(marks) * train.shape[1] > width:
            self._rotation = _reached(train / np.where(squares > 0, squares, 1)[:, None] @ _t(train))
        if len(marks) * train.shape[1] <= width:  # then the kernels are smaller than the columns
            members = [np.flatnonzero(classes == each) for each in np.flatnonzero(marks)]
            self._class_owners = self._owners[examples[marks > 0]].toarray()
            kernels, held_kernels = (
                np.stack(each, axis=1) for each in zip(*map(self._products, members), strict=True)
            )
            sizes = np.einsum("dcrr->dc", kernels)
            if even:
                self._rotation = _reached(
                    np.einsum("dcrs,dc->drs", kernels, 1 / np.where(sizes > 0, sizes, 1))
                )
            rotation = self._rotation[:, None]
            self._kernels = _t(rotation) @ kernels @ rotation, held_kernels @ rotation

    def _products(self, columns: Ints) -> tuple[Floats, Floats]:
        run = slice(columns[0], columns[-1] + 1) if columns[-1] - columns[0] < len(columns) else columns
        own = self._train[..., run]
        return own @ _t(own), self._held[..., run] @ _t(own)

    def lean(self) -> "Dual":
        if self._shared or self._kernels is None:
            return self
        lean = copy.copy(self)
        lean._train = lean._held = lean._absorbed = np.empty(0)
        return lean

    def statistics(self, targets: Floats, held_targets: Floats) -> Statistics:
        free = targets @ _t(self._unfree)
        return targets @ self._rotation, held_targets - free @ _t(self._free_held), free

    def coefficients(self, statistics: Statistics, alpha: Floats) -> Floats:
        residual = statistics[0] @ self._solved.at(alpha, self._solve)[0]
        theta: Floats = residual @ _t(self._rotation) @ self._train * self._ease(alpha)
        theta[..., self._free] = statistics[2] - theta @ _t(self._absorbed)
        return theta

    def evaluate(self, statistics: Statistics, alpha: Floats) -> tuple[Floats, Floats]:
        inverse, reach = self._solved.at(alpha, self._solve)
        residual = statistics[0] @ inverse
        misfit = residual @ _t(reach) - statistics[1]
        carried = misfit @ reach @ inverse
        # ∂g/∂λ_c = −2 (eᵀK′_c − zᵀK_c) a / λ_c², with e the validation misfit and z = M⁻¹ Σ K′_cᵀe/λ_c.
        if self._kernels is None:
            back = _t(self._rotation)
            forms = (misfit @ self._held - carried @ back @ self._train) * (residual @ back @ self._train)
            slopes = (forms * self._ease(alpha) ** 2).reshape(-1, forms.shape[2]) @ self._owners
        else:
            pulls = misfit[:, None] @ self._kernels[1] - carried[:, None] @ self._kernels[0]
            slopes = (
                np.einsum("dctr,dtr->dtc", pulls, residual)
                / (self._class_owners @ alpha) ** 2
                @ self._class_owners
            )
        return np.einsum("dtr,dtr->dt", misfit, misfit), -2 * slopes.reshape(*misfit.shape[:2], -1)

    def smooth(self, statistics: Statistics, alpha: Floats) -> tuple[Floats, Floats]:
        hat = self._rotation - self._rotation @ self._solve(alpha)[0]
        fitted = statistics[0] @ _t(hat) + statistics[2] @ _t(self._free_train)
        leverage = np.einsum("drs,drs->dr", hat, self._rotation) + np.einsum(
            "drf,dfr->dr", self._free_train, self._unfree
        )
        return fitted, leverage

    def _ease(self, alpha: Floats) -> Floats:
        """1/λ for each column, and 0 for an unpenalised one."""
        penalty = self._owners @ alpha
        ease: Floats = np.divide(1, penalty, out=np.zeros_like(penalty), where=penalty > 0)
        return ease

    def _solve(self, alpha: Floats) -> tuple[Floats, Floats]:
        """M⁻¹, which is NaN where its residual is too large, and Σ K′_c/λ_c for the validation rows."""
        if self._kernels is None:
            rotated = _t(self._rotation) @ self._train
            eased = _t(rotated * self._ease(alpha))
            system, reach = rotated @ eased, self._held @ eased
        else:
            system, reach = (
                np.einsum("dcrs,c->drs", each, 1 / (self._class_owners @ alpha)) for each in self._kernels
            )
        identity = np.eye(system.shape[1])
        system += identity
        inverse = _t(np.linalg.inv(system))
        inverse[~(np.abs(inverse @ system - identity).max(axis=(1, 2)) <= _RESIDUAL)] = np.nan
        return inverse, reach


def _reached(kernels: Floats) -> Floats:
    """Orthonormal columns that span each kernel's range, and zero columns for the rest."""
    values, vectors = np.linalg.eigh(kernels)
    basis: Floats = vectors * (values > _DEPENDENT * values[:, -1:])[:, None]
    return basis
