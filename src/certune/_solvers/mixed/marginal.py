"""The prior that maximises the marginal likelihood, in Laplace's approximation where the family is not Gaussian.

A pass fits every instance, and sums over the stacks. With V the covariance of an instance's rows, A = XᵀV⁻¹X is its
information about its centre, and p = Λu its pull on it. The centre takes a step of generalised least squares, and
the covariance one of MacKay's fixed point towards Σ A = Σ ppᵀ / φ, where φ is the noise's variance.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from certune._arrays import Flags, Floats, Ints
from certune._design.family import SmoothFamily
from certune._errors import ConvergenceError
from certune._notices import option
from certune._solvers import lanes
from certune._solvers.mixed import kernels
from certune._solvers.mixed.modes import Curvature, Modes, Prior, Training
from certune._threads import in_parallel

LEAST_VARIANCE = 1e-7
_PASSES_WITH_PAIRS = 12
_FLAT = 1e-8  # the precision of a coefficient that is not shrunk


@dataclass(frozen=True)
class Ties:
    """Which entries of a prior are learned together."""

    groups: Ints  # (D + E,): features of one group share a variance
    varies: Flags  # (E,)
    free: Flags  # (D, Q): the other entries of the centre are 0
    ridges: Ints  # for each free entry and then each wide feature: which learned ridge shrinks it, or −1
    least_ridges: Floats  # each one's least precision
    frozen: Flags  # (D + E,): the variances that stay at their least


@dataclass(frozen=True)
class Estimate:
    prior: Prior
    noise: float
    ridges: Floats
    """The precisions of the ridges."""
    factor: Floats | None = None
    """The Cholesky factor of the free entries' precision, over φ⁻¹."""


class _Sums(NamedTuple):
    centre_pull: Floats
    common_pull: Floats
    centre_information: Floats  # Σ zzᵀ ⊗ A, on the free entries
    common_information: Floats
    information: Floats
    pulls: Floats
    pair_information: Floats
    pair_pulls: Floats
    scatter: Floats  # see _scatter
    rows: Floats
    instances: Floats


def _unpacking(size: int) -> Ints:
    """Each entry's place in a packed triangle."""
    high, low = np.maximum.outer(*[np.arange(size)] * 2), np.minimum.outer(*[np.arange(size)] * 2)
    return np.asarray(high * (high + 1) // 2 + low)


def marginal_weights(curvature: Curvature, values: Floats) -> Floats:
    """V⁻¹ values, as if instances differed in their dense features alone."""
    stack, weighted = curvature.stack, curvature.weight * values
    return weighted - curvature.weight * stack.dense_scores(
        curvature.solve_dense(stack.dense_pulls(weighted))
    )


def _marginal_pulls(modes: Modes, centre: Floats, common: Floats) -> tuple[Floats, Floats]:
    """The pulls on B and γ of `marginal_weights` of their scores, in two passes over X and not four.

    With c = Bz and the wide features' scores s, the instance ends at t = K⁻¹(Λc − XᵀWs), and pulls with Λ(c − t).
    """
    stack, curvature, precision = modes.rows.stack, modes.curvature, modes.prior.precision
    weighted = curvature.weight * (stack.wide @ common).reshape(curvature.weight.shape)
    held = precision @ (centre @ modes.rows.traits)
    ends = curvature.solve_dense(held - stack.dense_pulls(weighted))
    weighted += curvature.weight * stack.dense_scores(ends)
    dense = (held - precision @ ends)[0] @ modes.rows.traits[0].mT
    return dense.sum(axis=0), stack.by_feature @ weighted.ravel()


def _centre_information(each: Floats, traits: Floats, free: Flags) -> Floats:
    """From each instance's A as a packed triangle. Most traits move the intercept alone, and need only its row."""
    (feature, trait), entry = np.nonzero(free), _unpacking(len(free))
    moves_slopes = np.append(True, free[1:, 1:].any(axis=0))
    used, place = traits[:, moves_slopes], (np.cumsum(moves_slopes) - 1)[trait]
    first, second = np.nonzero(np.tri(used.shape[1], dtype=bool))
    packed = (used[:, first] * used[:, second]).T @ each
    information: Floats = packed[_unpacking(used.shape[1])[place][:, place], entry[feature][:, feature]]
    if not moves_slopes.all():
        rows = traits[:, free[0]].T @ (traits[:, trait] * each[:, entry[0, feature]])
        information[: len(rows)], information[:, : len(rows)] = rows, rows.T
    return information


def _scatter(modes: Modes, information: Floats) -> Floats:
    """A sum of squared residuals, its mean over φ, and that mean's slope in κ. `information` is each instance's A."""
    family, stack, dispersion = modes.family, modes.rows.stack, modes.prior.dispersion
    if not family.overdispersed:
        return (
            np.array([modes.squares().sum(), np.count_nonzero(modes.weight), 0])
            if family.has_noise
            else np.ones(3)
        )
    # A row tells of κ in proportion to its Fisher weight: rows of zeros, which are fitted too well, tell nothing.
    mean = family.mean(modes.scores)
    fisher = (modes.weight > 0) * mean / (1 + dispersion * mean)
    doubled = (modes.prior.covariance * (2 - np.eye(stack.width)))[np.tri(stack.width, dtype=bool)]
    # An instance's leverages add up to tr(ΣA). Its rows share that by their weights.
    per_weight = (doubled @ information) / np.maximum(stack.over_rows(fisher), 1e-300)
    left = fisher * np.maximum(1 - fisher * stack.to_rows(per_weight), 0.05)
    if stack.pairs.nnz:
        left *= np.maximum(1 - modes.curvature.pair_leverages(), 0.05)
    pearson = modes.weight * family.pearson(modes.scores, stack.target, dispersion)
    return np.array([np.vdot(fisher, pearson), left.sum(), np.vdot(fisher, left)])


def _summed(modes: Modes, free: Flags, seed: int) -> _Sums:
    rows, stack, curvature, prior = modes.rows, modes.rows.stack, modes.curvature, modes.prior
    width, extent = stack.width, len(prior.common)
    work, explained = lanes.empties((width + 1, width), curvature.grams.shape[1:-1])
    kernels.explained(curvature.grams[0], curvature.factors[0], work, explained)
    count = len(stack.instances)
    each = lanes.separated(curvature.grams[0] - explained, count)
    traits = lanes.separated(rows.traits[0], count)
    dense, paired = stack.parts(modes.pulls)
    pulls, information = lanes.separated(dense[0], count), each.sum(axis=0)[_unpacking(width)]
    pair_information = np.zeros(extent)
    if paired.size:
        # A is the covariance of the pulls of data drawn from the model itself, so one such draw estimates it.
        random = np.random.default_rng(seed)
        own, own_paired = stack.parts(np.asarray(random.standard_normal(modes.own.shape)))
        own = np.linalg.cholesky(prior.covariance) @ own
        scores = stack.scores(stack.joined(own, own_paired * np.sqrt(prior.variances[stack.pair_feature])))
        weighted = curvature.weight * scores + np.sqrt(curvature.weight) * random.standard_normal(
            scores.shape
        )
        fitted = stack.scores(curvature.solve(stack.pulls(weighted), 1e-6))
        own, own_paired = stack.parts(stack.pulls(weighted - curvature.weight * fitted))
        information = np.diag(np.square(own).sum(axis=(0, 1, 3)))
        pair_information = np.bincount(stack.pair_feature, own_paired[0] ** 2, extent).astype(float)
    return _Sums(
        pulls.T @ traits,
        modes.residuals.ravel() @ stack.wide if extent else np.empty(0),
        _centre_information(each, traits, free),
        curvature.weight.ravel() @ stack.wide.power(2) if extent else np.empty(0),
        information,
        pulls.T @ pulls,
        pair_information,
        np.bincount(stack.pair_feature, paired[0] ** 2, extent).astype(float),
        _scatter(modes, curvature.grams[0] - explained),
        np.array(np.count_nonzero(modes.weight)),
        np.array(count),
    )


class Likelihood:
    def __init__(self, rows: list[Training], family: SmoothFamily, ties: Ties, threads: int) -> None:
        self.rows, self.family, self.ties, self.threads = rows, family, ties, threads
        self._own: list[Floats | None] = [None] * len(rows)

    def maximised(
        self,
        estimate: Estimate,
        *,
        pseudo_instances: float | None = None,
        passes: int = 40,
        gain: float = 1e-3,
    ) -> Estimate:
        """With one variance for each group. With `pseudo_instances` the covariance is full instead, and shrunk towards
        the given one as if that many instances had shown it. It stops when a pass gains little for each instance.
        """
        anchor = estimate.prior.covariance
        # With pairs a pass is dear, and its information is too noisy for the gain to die away.
        for done in range(min(passes, _PASSES_WITH_PAIRS) if self.ties.varies.any() else passes):
            modes = self._modes(estimate.prior)
            parts = in_parallel(
                lambda each: _summed(each[1], self.ties.free, each[0]), enumerate(modes), self.threads
            )
            sums = _Sums(*(np.sum(each, axis=0) for each in zip(*parts, strict=True)))
            if not np.isfinite(sums.centre_pull).all():
                raise ConvergenceError(f"The prior could not be learned. Try {option('family', 'gaussian')}.")
            noise = max(float(sums.scatter[0] / sums.scatter[1]), self.family.least_noise)
            estimate = replace(estimate, noise=noise)
            last = estimate.prior
            estimate, moved = self._with_centre(estimate, sums, modes)
            del modes  # or two passes' factors would be held at once
            if done or pseudo_instances is not None:
                estimate = replace(
                    estimate, prior=self._with_spread(estimate, sums, anchor, pseudo_instances)
                )
                change = (estimate.prior.covariance - last.covariance) @ sums.information
                paired = (estimate.prior.variances - last.variances) * sums.pair_information
                moved += float((np.vdot(change, change.T) + paired @ paired) / sums.instances)
                # The more rows an instance has, the less its prior matters.
                if moved < gain * np.clip(sums.rows / 10, sums.instances, 10 * sums.instances):
                    break
        return estimate

    def _modes(self, prior: Prior) -> list[Modes]:
        def fit(place: int) -> Modes:
            return Modes(self.rows[place], self.family, prior, self._own[place], 1e-7)

        modes = in_parallel(fit, range(len(self.rows)), self.threads)
        self._own = [each.own for each in modes]
        return modes

    def _with_centre(self, estimate: Estimate, sums: _Sums, modes: list[Modes]) -> tuple[Estimate, float]:
        """A Newton step in B and γ, and MacKay's in their ridges. Also the step's gain in twice the log likelihood."""
        prior, free, tied = estimate.prior, self.ties.free, self.ties.ridges
        count, shrunk = int(free.sum()), tied >= 0
        ridge = np.append(estimate.ridges, _FLAT)[tied]
        hessian = sums.centre_information
        diagonal = np.maximum(np.diag(hessian), 0)
        hessian[np.diag_indices(count)] = diagonal + 1e-10 * diagonal.max() + ridge[:count]
        factor = np.asarray(np.linalg.cholesky(hessian), dtype=np.float64)
        values = np.append(prior.centre[free], prior.common)
        downhill = np.append(sums.centre_pull[free], sums.common_pull) - ridge * values
        step = self._step(downhill, factor, ridge, sums.common_information + ridge[count:], modes)
        if not self.family.quadratic:
            step /= max(1, np.sqrt(step @ downhill / sums.rows))
        values = values + step

        inverse = scipy.linalg.lapack.dtrtri(factor, lower=True)[0]
        uncertainty = np.append(np.square(inverse).sum(axis=0), 1 / (sums.common_information + ridge[count:]))
        freedom, squares = (
            np.bincount(tied[shrunk], each[shrunk], len(estimate.ridges))
            for each in (np.maximum(1 - ridge * uncertainty, 0), values**2)
        )
        least = np.maximum(self.ties.least_ridges * estimate.noise, _FLAT)
        ridges = np.clip((estimate.noise * freedom + 1e-20) / (squares + 1e-20), least, 1e9)
        centre = np.zeros_like(prior.centre)
        centre[free] = values[:count]
        prior = replace(prior, centre=centre, common=values[count:])
        return Estimate(prior, estimate.noise, ridges, factor), float(step @ downhill) / estimate.noise

    def _step(
        self, downhill: Floats, factor: Floats, ridge: Floats, diagonal: Floats, modes: list[Modes]
    ) -> Floats:
        """Wide features have no dense Hessian, so they take some steps of conjugate gradients."""
        free, count = self.ties.free, len(factor)

        def preconditioned(vector: Floats) -> Floats:
            return np.append(
                scipy.linalg.cho_solve((factor, True), vector[:count]), vector[count:] / diagonal
            )

        def bent(vector: Floats) -> Floats:
            centre = np.zeros(free.shape)
            centre[free] = vector[:count]

            def part(each: Modes) -> Floats:
                dense, wide = _marginal_pulls(each, centre, vector[count:])
                return np.append(dense[free], wide)

            return ridge * vector + sum(in_parallel(part, modes, self.threads))

        if not len(diagonal):
            return preconditioned(downhill)
        from scipy.sparse.linalg import LinearOperator, cg

        hessian, inverse = (
            LinearOperator((len(ridge),) * 2, each, dtype=float) for each in (bent, preconditioned)
        )
        return np.asarray(cg(hessian, downhill, rtol=1e-2, maxiter=20, M=inverse)[0])

    def _with_spread(self, estimate: Estimate, sums: _Sums, anchor: Floats, pseudo: float | None) -> Prior:
        prior, noise, width = estimate.prior, estimate.noise, len(anchor)
        most = min(self.family.most_variance / min(noise, 1), 1 / LEAST_VARIANCE)
        if self.family.overdispersed:
            # Whatever variance the counts have beyond μ + κμ² goes into κ.
            (squares, expected, slope), last = sums.scatter, prior.dispersion
            moved = np.clip(last + (squares - expected) / slope, last / 10, last * 10)
            prior = replace(prior, dispersion=float(np.clip(moved, 1e-4, 100)))
        if pseudo is None:
            groups = self.ties.groups
            pulls = np.bincount(groups, np.append(np.diag(sums.pulls), sums.pair_pulls)) / noise
            information = np.bincount(groups, np.append(np.diag(sums.information), sums.pair_information))
            ratio = np.divide(pulls, information, out=np.ones(len(pulls)), where=information > 1e-9)
            variances = (
                np.append(np.diag(prior.covariance), prior.variances) * np.clip(ratio, 0.02, 50)[groups]
            )
            variances = np.clip(variances, LEAST_VARIANCE, np.where(self.ties.frozen, LEAST_VARIANCE, most))
            return replace(prior, covariance=np.diag(variances[:width]), variances=variances[width:])
        root = np.linalg.cholesky(prior.covariance)
        whitened = scipy.linalg.solve_triangular(root, np.linalg.cholesky(anchor), lower=True)
        information = root.T @ sums.information @ root + (pseudo + 1e-9) * np.eye(width)
        pulls = root.T @ sums.pulls @ root / noise + pseudo * whitened @ whitened.T + 1e-9 * np.eye(width)
        values, vectors = np.linalg.eigh(information)
        mapped = root @ (vectors / np.sqrt(np.maximum(values, 1e-9))) @ vectors.T
        values, vectors = np.linalg.eigh(mapped @ pulls @ mapped.T)
        covariance = (vectors * np.clip(values, max(LEAST_VARIANCE, 1e-10 * values[-1]), most)) @ vectors.T
        return replace(prior, covariance=(covariance + covariance.T) / 2)
