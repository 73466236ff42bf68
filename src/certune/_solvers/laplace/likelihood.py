"""The estimates that lme4 defines (Bates, Mächler, Bolker and Walker, 2015), by descent with exact gradients.

The score is Xβ + Uu with U = ZT, where T holds a lower triangle for each block of random effects, and u is standard
normal but for the noise's scale. With p the deviance plus |u|² at u's mode, the criterion is log det H + p. Where the
noise is estimated, p gives way to n log p. REML adds log det XᵀV⁻¹X, and takes β's size from n.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize

from certune._arrays import Floats, Ints
from certune._design.family import SmoothFamily
from certune._errors import ConvergenceError
from certune._solvers.laplace.system import Pattern, System

_MOST_STEPS, _NUDGE = 100, 1e-4
_NEGLIGIBLE = 1e-4  # of the criterion, which is minus twice a log likelihood
_NO_MAXIMUM = (
    "The likelihood has no maximum that could be found. A term may predict the target exactly, or mark rows whose "
    "targets are all alike. Use fewer terms."
)


class Block(NamedTuple):
    """Random effects that may be correlated. Each level of their factor has its own."""

    is_other: bool  # than the first factor, whose blocks come first
    level: Ints  # (rows,), from 0
    columns: Floats  # (rows, effects)


class Rows(NamedTuple):
    x: Floats
    target: Floats
    weight: Floats
    offset: Floats


class Solution(NamedTuple):
    effects: Floats
    covariance: Floats  # of those
    noise: float  # its variance
    criterion: float
    """Minus twice the log likelihood, or REML's. Without noise, it lacks the part that depends on the targets alone."""
    roots: list[Floats]
    """For each block, R with its effects' covariance RRᵀ times the noise's variance."""
    levels: list[Floats]  # for each block, (levels, effects)
    errors: list[Floats]  # of those, which allow for β's


class _Point(NamedTuple):
    criterion: float
    gradient: Floats  # in T's free entries, and then in β
    beta: Floats
    noise: float
    system: System
    matrix: Any  # U
    bend: Floats  # W


class Likelihood:
    def __init__(
        self, rows: Rows, blocks: Sequence[Block], family: SmoothFamily, has_noise: bool, reml: bool
    ) -> None:
        self._rows, self._blocks, self._family, self._has_noise, self._reml = (
            rows,
            blocks,
            family,
            has_noise,
            reml,
        )
        # Whitened columns name the same model, and make each entry of T of about the size 1.
        self._whiten = [np.linalg.inv(np.linalg.cholesky(np.cov(z.T, bias=True) + np.outer(*[z.mean(axis=0)] * 2)).T)
                        for _, _, z in blocks]  # fmt: skip
        self._z = np.hstack([each.columns @ own for each, own in zip(blocks, self._whiten, strict=True)])
        widths, counts = (
            np.array(each)
            for each in zip(*((z.shape[1], level.max() + 1) for _, level, z in blocks), strict=True)
        )
        self._ends, self._free = np.cumsum(widths), linalg.block_diag(*map(np.tri, widths)) > 0
        self._counts = np.repeat(counts, widths)
        others, rest = [np.empty((len(rows.x), 0), np.int64)], 0
        for block, width, count in zip(blocks, widths, counts, strict=True):
            if block.is_other:
                others.append(rest + block.level[:, None] * width + np.arange(width))
                rest += int(width * count)
        own = sum(each.columns.shape[1] for each in blocks if not each.is_other)
        self._pattern = Pattern.of(blocks[0].level, own, np.hstack(others), rest)
        self._u, self._beta = np.zeros(self._pattern.first + rest), np.zeros(rows.x.shape[1])
        self._last: tuple[Floats, _Point] | None = None
        self._beta += np.linalg.lstsq(rows.x, np.full(len(rows.x), family.constant(*rows[1:])))[0]

    def maximised(self) -> Solution:
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            if np.isfinite((found := self._maximised()).covariance).all():
                return found
        raise ConvergenceError(_NO_MAXIMUM)

    def _maximised(self) -> Solution:
        size, root = int(self._free.sum()), np.eye(len(self._free))[self._free]
        # The criterion is even in T's columns, so a variance of 0 needs no bound. These scales even its curvature.
        scale = np.diag(self._counts[np.nonzero(self._free)[0]] ** -0.5)
        if self._family.quadratic:
            point = self._descended(root / 2, scale)
        else:  # log det H depends on β, so β is searched too
            start = self._at(root / 2, None)
            information = self._through(start.system, start.matrix, start.bend)[2]
            of_beta = np.linalg.inv(np.linalg.cholesky(information / start.noise).T)
            point = self._descended(
                np.append(root / 2, start.beta), scale := linalg.block_diag(scale, of_beta)
            )
        point = self._with_zeros(point)
        hessian = None if self._family.quadratic else self._hessian(point, scale)
        found = self._of(point)
        _, moved, information = self._through(found.system, found.matrix, found.bend)
        covariance = plain = found.noise * np.linalg.inv(information)
        if (
            hessian is not None and np.linalg.eigvalsh(hessian)[0] > 0
        ):  # as lme4 does, it allows for T's errors
            covariance = 2 * (scale @ np.linalg.inv(hessian) @ scale.T)[size:, size:]
        return Solution(
            found.beta, covariance, found.noise, found.criterion, *self._by_block(point, found, moved, plain)
        )

    def _of(self, point: Floats) -> _Point:
        size = int(self._free.sum())
        if self._last is None or not np.array_equal(self._last[0], point):
            self._last = point, self._at(point[:size], None if self._family.quadratic else point[size:])
        return self._last[1]

    def _descended(self, start: Floats, scale: Floats) -> Floats:
        def criterion(move: Floats) -> tuple[float, Floats]:
            with suppress(np.linalg.LinAlgError, ConvergenceError):
                found = self._of(start + scale @ move)
                return found.criterion, found.gradient[: len(start)] @ scale
            return np.inf, np.zeros(len(move))

        found = optimize.minimize(
            criterion, np.zeros(len(start)), jac=True, method="BFGS", options={"gtol": 1e-3}
        )
        if not np.isfinite(found.fun) or found.jac @ found.hess_inv @ found.jac > 100 * _NEGLIGIBLE:
            raise ConvergenceError(_NO_MAXIMUM)
        return np.asarray(start + scale @ found.x)

    def _with_zeros(self, point: Floats) -> Floats:
        """Each small entry of T that does nothing for the likelihood becomes 0."""
        size, least = int(self._free.sum()), self._of(point).criterion
        for at in np.flatnonzero(np.abs(point[:size]) < 0.02):
            if self._of(trial := point * (np.arange(len(point)) != at)).criterion < least + _NEGLIGIBLE / 10:
                point = trial
        return point

    def _hessian(self, point: Floats, scale: Floats) -> Floats:
        slope = self._of(point).gradient
        rows = np.array([(self._of(point + 1e-3 * each).gradient - slope) @ scale / 1e-3 for each in scale.T])
        return np.asarray((rows + rows.T) / 2)

    def _root(self, entries: Floats) -> Floats:
        root = np.zeros(self._free.shape)
        root[self._free] = entries
        return root

    @cached_property
    def _gram(self) -> Floats:
        return np.asarray((self._rows.x.T * self._rows.weight) @ self._rows.x)

    def _through(self, system: System, matrix: Any, bend: Floats) -> tuple[Floats, Floats, Floats]:
        """UᵀWX; Q = H⁻¹UᵀWX, by which u falls as β rises; and XᵀV⁻¹X."""
        weighted = bend[:, None] * self._rows.x
        moved = system.solve(crossed := matrix.T @ weighted)
        gram = self._gram if self._family.quadratic else weighted.T @ self._rows.x
        return crossed, moved, gram - crossed.T @ moved

    def _at(self, root: Floats, beta: Floats | None) -> _Point:
        """Without `beta`, it is solved for together with u."""
        (x, target, weight, offset), family = self._rows, self._family
        entries = self._z @ self._root(root)
        matrix, is_free = self._pattern.matrix(entries), beta is None
        u, beta = self._u, self._beta if beta is None else beta

        def penalised(u: Floats, beta: Floats) -> tuple[float, Floats]:
            scores = x @ beta + matrix @ u + offset
            return float(weight @ family.deviance(scores, target) + u @ u), scores

        least, scores = penalised(u, beta)
        for _ in range(_MOST_STEPS):
            slope, bend = family.derivatives(scores, target, 0.0)
            bend, residual = weight * bend, -weight * slope
            system = System(self._pattern, entries, bend)
            step, along = system.solve(downhill := residual @ matrix - u), np.zeros(len(beta))
            if is_free or family.quadratic:
                crossed, moved, information = self._through(system, matrix, bend)
                along = np.asarray(np.linalg.solve(information, pull := residual @ x - step @ crossed), float)
                step, gain = step - moved @ along, step @ downhill + along @ pull
            else:
                gain = step @ downhill
            if not family.quadratic and gain < 1e-15 * least:
                break
            length = 1.0
            while not (trial := penalised(u + length * step, beta + length * along))[0] <= least * (
                1 + 1e-12
            ):
                if family.quadratic or (length := length / 2) < 1e-12:
                    break
            u, beta, (least, scores) = u + length * step, beta + length * along, trial
            if family.quadratic:
                residual = weight * (target - scores)
                break
        else:
            raise ConvergenceError(_NO_MAXIMUM)
        self._u, self._beta, count = u, beta, len(x) - self._reml * len(beta)
        noise = max(least / count, 1e-300) if self._has_noise else 1.0
        criterion = system.log_determinant + (
            count * (1 + np.log(2 * np.pi * noise)) if self._has_noise else least
        )
        # The derivatives in the scores, with u following its mode, and then in U's entries.
        inverse, places = system.inverse_times_rows(), self._pattern.places
        in_scores, in_entries = -2 * residual / noise, 2 * bend[:, None] * inverse
        if not family.quadratic:
            above, below = (family.derivatives(scores + each, target, 0.0)[1] for each in (_NUDGE, -_NUDGE))
            change = np.vecdot(entries, inverse) * weight * (above - below) / (2 * _NUDGE)
            adjoint = system.solve(change @ matrix)
            in_scores += change - bend * (matrix @ adjoint)
            in_entries += residual[:, None] * adjoint[places]
        in_entries += in_scores[:, None] * u[places]
        if self._reml:
            criterion += np.linalg.slogdet(information)[1]
            left, right = x - matrix @ moved, moved @ np.linalg.inv(information)
            in_entries -= (
                2 * bend[:, None] * np.column_stack([np.vecdot(left, right[each]) for each in places.T])
            )
        gradient = np.append((self._z.T @ in_entries)[self._free], in_scores @ x)
        return _Point(float(criterion), gradient, beta, noise, system, matrix, bend)

    def _by_block(
        self, point: Floats, found: _Point, moved: Floats, of_beta: Floats
    ) -> tuple[list[Floats], list[Floats], list[Floats]]:
        pattern, whole = self._pattern, self._root(point[: int(self._free.sum())])
        (blocks, _, rest), roots, levels, errors = found.system.inverse(), [], [], []
        for block, whiten, end in zip(self._blocks, self._whiten, self._ends, strict=True):
            own = slice(end - len(whiten), end)
            places = pattern.places[np.unique(block.level, return_index=True)[1], own]
            if block.is_other:
                pairs = np.broadcast_arrays(
                    places[:, :, None] - pattern.first, places[:, None] - pattern.first
                )
                spread = rest[np.maximum(*pairs), np.minimum(*pairs)]
            else:
                spread = blocks[:, own, own]
            root, falls = whiten @ whole[own, own], moved[places]
            spread = found.noise * spread + np.tensordot(falls, of_beta, 1) @ falls.transpose(0, 2, 1)
            roots.append(root)
            levels.append(self._u[places] @ root.T)
            errors.append(np.sqrt(np.maximum(np.vecdot(root @ spread, root), 0)))
        return roots, levels, errors
