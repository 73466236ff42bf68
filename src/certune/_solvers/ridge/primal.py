"""Designs with at least about as many rows as columns: one d × d system each."""

import copy

import numpy as np
import scipy

from certune._arrays import Floats
from certune._solvers.ridge.designs import LastSolved
from certune._solvers.ridge.kernels import with_rounding
from certune._solvers.ridge.penalties import Entries

_LEAST_PIVOT = 1e-8
_DEPENDENT = 1e-13
_RESIDUAL = 1e-6

Statistics = tuple[Floats, Floats, Floats]  # Aᵀb, and the validation rows' Aᵀb and bᵀb


class Primal:
    def __init__(self, train: Floats, held: Floats, entries: Entries, shared: bool) -> None:
        self._train, self._held, self._entries, self._solved = train, held, entries, LastSolved(shared)
        self._gram, self._held_gram = (
            np.array([design.T @ design for design in each]) for each in (train, held)
        )
        self._shared = shared

    def lean(self) -> "Primal":
        if self._shared:
            return self
        lean = copy.copy(self)
        lean._train = lean._held = np.empty(0)
        return lean

    def statistics(self, targets: Floats, held_targets: Floats) -> Statistics:
        return (
            targets @ self._train,
            held_targets @ self._held,
            np.einsum("dtr,dtr->dt", held_targets, held_targets),
        )

    def coefficients(self, statistics: Statistics, alpha: Floats) -> Floats:
        theta: Floats = statistics[0] @ self._solved.at(alpha, self._solve)[0]
        return theta

    def evaluate(self, statistics: Statistics, alpha: Floats) -> tuple[Floats, Floats]:
        moments, held_moments, squares = statistics
        solver, inverse = self._solved.at(alpha, self._solve)
        theta = moments @ solver
        half_slope = theta @ self._held_gram
        half_slope -= held_moments
        losses = (
            squares
            + np.einsum("dtj,dtj->dt", theta, half_slope)
            - np.einsum("dtj,dtj->dt", theta, held_moments)
        )
        flat = (-1, theta.shape[2])
        forms = self._entries.forms((half_slope @ inverse).reshape(flat), theta.reshape(flat))
        sizes = (np.abs(theta) @ np.sqrt(np.einsum("djj->dj", self._held_gram))[..., None])[..., 0] + np.sqrt(
            squares
        )
        return with_rounding(losses, sizes, theta.shape[2]), -2 * forms.reshape(*losses.shape, -1)

    def smooth(self, statistics: Statistics, alpha: Floats) -> tuple[Floats, Floats]:
        hat = self._train @ self._solve(alpha)[0].swapaxes(1, 2)
        return statistics[0] @ hat.swapaxes(1, 2), np.einsum("drj,drj->dr", hat, self._train)

    def _solve(self, alpha: Floats) -> tuple[Floats, Floats]:
        """The matrices that take c to θ and ∇g to u, from the right. Both are K⁻¹ unless K is nearly singular."""
        penalty = self._entries.dense(alpha, self._gram.shape[1])
        solvers, inverses = np.empty((2, *self._gram.shape))
        for place, gram in enumerate(self._gram):
            system = gram + penalty
            factor, failed = scipy.linalg.lapack.dpotrf(system, lower=True)
            if not failed and (np.diag(factor) ** 2 > _LEAST_PIVOT * np.diag(system)).all():
                lower = scipy.linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
                solvers[place] = inverses[place] = lower + lower.T - np.diag(np.diag(lower))
            else:
                solvers[place], inverses[place] = _singular(gram, penalty)
            # Optimality, for the moments c of a mixture of all columns: |Kθ − c|_j ≤ tolerance · √K_jj · ‖b‖.
            lengths = np.sqrt(np.diag(system))
            mixture = np.cos(np.arange(len(gram))) / np.where(lengths > 0, lengths, 1)
            residual = (moment := gram @ mixture) @ solvers[place] @ system - moment
            if not (np.abs(residual) <= _RESIDUAL * lengths * np.sqrt(abs(mixture @ moment))).all():
                solvers[place] = np.nan
        return solvers, inverses


def _singular(gram: Floats, penalty: Floats) -> tuple[Floats, Floats]:
    """By the pseudo-inverse of [R; D] with G = RᵀR and P = DᵀD, in which a tiny P is not lost beside G."""
    (root, unroot), penalty_root = _root(gram), _root(penalty)[0]
    pseudo = np.linalg.pinv(np.vstack([root, penalty_root]), rcond=1e-14)
    return (pseudo[:, : len(root)] @ unroot).T, pseudo @ pseudo.T


def _root(square: Floats) -> tuple[Floats, Floats]:
    """R of full row rank with RᵀR = `square`, and the matrix that takes Rᵀx to x."""
    lengths = np.sqrt(np.diag(square))
    inverse = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    values, vectors = np.linalg.eigh(square * inverse * inverse[:, None])
    kept = values > _DEPENDENT * values[-1]
    sizes, rows = np.sqrt(values[kept])[:, None], vectors[:, kept].T
    return sizes * rows * lengths, rows * inverse / sizes
