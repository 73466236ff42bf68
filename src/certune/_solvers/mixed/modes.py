"""Each instance's fit under a prior, and the exact gradient of any function of the fits in that prior.

An instance with traits z has the coefficients Bz + u on its dense features, and γ + v on its wide ones. With Λ = Σ⁻¹,
its own part (u, v) minimises

    Σ_rows weight · ρ^age · ℓ(score) + ½ uᵀΛu + ½ Σ_k v_k² / s_k.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from certune._arrays import Flags, Floats
from certune._design.family import SmoothFamily
from certune._solvers.mixed import kernels
from certune._solvers.mixed.stack import Stack

_MOST_NEWTON_STEPS = 300
_MOST_CG_STEPS = 500
_SHORT_STEP = 0.25
_EXACT = 1e-18


@dataclass(frozen=True)
class Prior:
    centre: Floats  # B, (D, Q)
    covariance: Floats  # Σ, (D, D), over the noise's variance
    common: Floats  # γ, (E,)
    variances: Floats  # s, (E,)
    dispersion: float = 0.0  # κ
    decay: float = 0.0  # −log ρ

    @cached_property
    def precision(self) -> Floats:
        inverse = np.linalg.inv(np.linalg.cholesky(self.covariance))
        return inverse.T @ inverse


class Training:
    """The rows of a stack on which each fold trains, and the traits that they give its instances.

    The traits are the given ones, and then each dense feature's mean Σ w x / (Σ w + k). The constants k, `damping`,
    shrink the mean of a few rows towards the population's, which is 0.
    """

    def __init__(self, stack: Stack, trains: Floats, damping: Floats) -> None:
        self.stack, self.weight = stack, trains * stack.weight
        sums = stack.dense_pulls(self.weight)
        means = sums[:, :, 1 : 1 + len(damping)] / (sums[:, :, :1] + damping[:, None])
        given = np.broadcast_to(stack.traits, (len(trains), *stack.traits.shape))
        self.traits = np.concatenate([given, means], axis=2)

    @cached_property
    def age(self) -> Floats:
        """In periods before the instance's last training row."""
        periods = self.stack.period * (self.weight > 0)
        return self.stack.to_rows(self.stack.over_rows(periods, np.maximum)) - periods

    @cached_property
    def grams(self) -> Floats | None:
        """None where they would be larger than the rows. They then cost less to make again than to factorise."""
        stack = self.stack
        return stack.grams(self.weight) if 2 * stack.length > stack.blocks * stack.width else None

    def shared_scores(self, centre: Floats, common: Floats) -> Floats:
        scores = self.stack.dense_scores(centre @ self.traits)
        if len(common):
            scores += (self.stack.wide @ common).reshape(scores.shape[1:])
        return scores


class Curvature:
    """The Hessians K = XᵀWX + the prior's precision."""

    def __init__(self, stack: Stack, prior: Prior, weight: Floats, grams: Floats | None = None) -> None:
        self.stack, self.prior, self.weight = stack, prior, weight
        self.grams = stack.grams(weight) if grams is None else grams
        self.factors = np.empty_like(self.grams)
        kernels.factorise(
            self.grams, prior.precision[np.tri(stack.width, dtype=bool)], stack.width, self.factors
        )

    def solve_dense(self, vectors: Floats) -> Floats:
        solved = vectors.copy()
        kernels.solve(self.factors, solved)
        return solved

    def solve(self, vectors: Floats, tolerance: float, enough: Floats | float = 0.0) -> Floats:
        """K⁻¹ vectors. With pairs, by conjugate gradients that are preconditioned by the dense part.

        They stop when the residual's squared size has fallen by the factor `tolerance`, or below `enough`.
        """
        stack = self.stack
        if not stack.pairs.nnz:
            return self._preconditioned(vectors)
        solved, residual = np.zeros_like(vectors), vectors
        direction = self._preconditioned(residual)
        size = first = stack.inner(residual, direction)
        for _ in range(_MOST_CG_STEPS):
            if not (unsolved := size > np.maximum(tolerance * first, enough)).any():
                break
            bent = stack.pulls(self.weight * stack.scores(direction)) + penalty_slope(
                stack, self.prior, direction
            )
            length = _ratio(size, stack.inner(direction, bent), unsolved)
            solved, residual = solved + stack.scaled(direction, length), residual - stack.scaled(bent, length)
            steepest, last = self._preconditioned(residual), size
            size = stack.inner(residual, steepest)
            direction = steepest + stack.scaled(direction, _ratio(size, last, unsolved))
        return solved

    @cached_property
    def _pair_diagonal(self) -> Floats:
        squares = self.weight.reshape(len(self.weight), -1) @ self.stack.squared_pairs
        return np.asarray(squares + 1 / self.prior.variances[self.stack.pair_feature])

    def pair_leverages(self) -> Floats:
        """Each row's, as if each pair were fitted alone."""
        variances = (1 / self._pair_diagonal) @ self.stack.squared_pairs.T
        return np.asarray(self.weight * variances.reshape(self.weight.shape))

    def _preconditioned(self, vectors: Floats) -> Floats:
        dense, paired = self.stack.parts(vectors)
        return self.stack.joined(
            self.solve_dense(dense), paired / self._pair_diagonal if paired.size else paired
        )


def penalty_slope(stack: Stack, prior: Prior, own: Floats) -> Floats:
    dense, paired = stack.parts(own)
    return stack.joined(prior.precision @ dense, paired / prior.variances[stack.pair_feature])


def _ratio(above: Floats, below: Floats, where: Flags) -> Floats:
    return np.divide(above, below, out=np.zeros_like(above), where=where)


class Modes:
    """The fits, by Newton's method from `start`.

    A fit is `solved` when its squared Newton decrement is at most `tolerance` times the size of its terms.
    """

    def __init__(
        self,
        rows: Training,
        family: SmoothFamily,
        prior: Prior,
        start: Floats | None = None,
        tolerance: float = _EXACT,
        offset: Floats | float = 0.0,
        before: "Modes | None" = None,
    ) -> None:
        """`before` had another offset and all else the same. It is the start, and lends what has not changed."""
        start = before.own if before else start
        self.rows, self.family, self.prior = rows, family, prior
        # Amounts may have so little noise that a rough fit's error would pass for the instances' differences.
        stack, tolerance = rows.stack, _EXACT if family.has_units else tolerance
        self.recency = np.exp(-prior.decay * rows.age) if prior.decay else 1.0
        self.weight = rows.weight * self.recency if prior.decay else rows.weight
        self.shared: Floats = (
            before.shared if before else rows.shared_scores(prior.centre, prior.common) + stack.offset
        )
        self.scores = self.shared + offset
        self.own: Floats = np.zeros((len(self.weight), stack.size))
        direct = family.quadratic and not stack.pairs.nnz
        if direct and tolerance > _EXACT:
            known = None if prior.decay else rows.grams
            self.curvature: Curvature = (
                before.curvature if before else Curvature(stack, prior, self.weight, known)
            )
            self._solve_once()
            return
        if start is not None and not direct:
            self.own += start
            self.scores += stack.scores(start)
        for done in range(_MOST_NEWTON_STEPS):
            slope, bend = family.derivatives(self.scores, stack.target, prior.dispersion)
            self.residuals = -self.weight * slope
            self.pulls = stack.pulls(self.residuals)
            downhill = self.pulls - penalty_slope(stack, prior, self.own)
            if not (done and family.quadratic):
                known = rows.grams if family.quadratic and not prior.decay else None
                self.curvature = Curvature(stack, prior, self.weight * bend, known)
                size = stack.over_rows(self.weight * (1 + slope * slope))
            step = self.curvature.solve(downhill, 0 if family.quadratic else 1e-4, 0.01 * tolerance * size)
            self.solved = stack.inner(downhill, step) <= tolerance * size
            if self.solved.all():
                break
            change = stack.scores(step)
            if not family.quadratic and np.abs(change).max() > 1:
                length = self._length(step, change)
                step, change = stack.scaled(step, length), change * stack.to_rows(length)
            self.own += step
            self.scores += change

    def _solve_once(self) -> None:
        """Least squares without the check. A search can trust it, for what it finds is checked when it is scored."""
        stack, prior = self.rows.stack, self.prior
        self.own = self.curvature.solve(stack.pulls(self.weight * (stack.target - self.scores)), 0)
        self.scores += stack.scores(self.own)
        self.residuals = self.weight * (stack.target - self.scores)
        self.pulls = penalty_slope(stack, prior, self.own)

    def _length(self, step: Floats, change: Floats) -> Floats:
        """A share of each Newton step that lowers the objective.

        As |ℓ‴| ≤ ℓ″, log(1 + r) / r does, where r is the largest change of a score. One far row makes that tiny, so
        longer steps are tried first: by convexity, any will do at whose end the objective still falls.
        """
        stack, prior = self.rows.stack, self.prior
        reach = stack.over_rows(np.abs(change) * (self.weight > 0), np.maximum)
        safe = np.where(reach > 1, np.log1p(reach) / np.maximum(reach, 1), 1)
        if safe.min() > _SHORT_STEP:
            return safe
        bent = penalty_slope(stack, prior, step)
        first, second, length = stack.inner(self.own, bent), stack.inner(step, bent), np.ones(safe.shape)
        while True:
            scores = self.scores + stack.to_rows(length) * change
            slope = self.family.derivatives(scores, stack.target, prior.dispersion)[0]
            rises = stack.over_rows(self.weight * slope * change) + first + length * second > 0
            if not (rises := rises & (length > safe)).any():
                return length
            length = np.where(rises, np.maximum(length / 2, safe), length)

    def squares(self) -> Floats:
        """Each instance's Pearson statistic plus its penalty. Its mean is about φ times the number of rows."""
        stack = self.rows.stack
        pearson = self.family.pearson(self.scores, stack.target, self.prior.dispersion)
        return stack.over_rows(self.weight * pearson) + stack.inner(self.own, self.pulls)

    def gradient(self, slopes: Floats) -> Prior:
        """Of a function of the scores, whose derivative in them is `slopes`. It comes in a prior's shape.

        With a = K⁻¹Xᵀ slopes, the derivative in the shared scores is c = slopes − WXa, and in Σ it is (Xᵀc)(Λu)ᵀ.
        """
        stack, prior = self.rows.stack, self.prior
        adjoint = self.curvature.solve(stack.pulls(slopes), 1e-8)
        moved = stack.scores(adjoint)
        (dense, paired), (dense_pull, paired_pull) = (
            stack.parts(each) for each in (penalty_slope(stack, prior, adjoint), self.pulls)
        )
        over = ([0, 1, 3], [0, 1, 3])
        covariance = np.tensordot(dense, dense_pull, over)
        common = np.zeros(len(prior.common))
        if len(common):
            common = (slopes - self.curvature.weight * moved).sum(axis=0).ravel() @ stack.wide
        dispersion = decay = 0.0
        if self.family.overdispersed:
            bend = self.family.slope_in_dispersion(self.scores, stack.target, prior.dispersion)
            dispersion = -float(np.vdot(moved, self.weight * bend))
        if stack.period.any():
            decay = -float(np.vdot(moved, self.residuals * self.rows.age))
        return Prior(
            np.tensordot(dense, self.rows.traits, over),
            (covariance + covariance.T) / 2,
            common,
            np.bincount(stack.pair_feature, (paired * paired_pull).sum(axis=0), len(common)).astype(float),
            dispersion,
            decay,
        )
