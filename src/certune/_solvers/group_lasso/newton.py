"""The group lasso by projected Newton on the convex φ(σ) = min_θ ‖Aθ − b‖² + Σ (‖θ_i‖²/σ_i + σ_i α_i²)/2.

With S = diag(σ) over each group's columns and K = I + 2ASAᵀ, the residual is ρ = K⁻¹b, r = 2Aᵀρ and
θ = Sr. Then ∂φ/∂σ_i = (α_i² − ‖r_i‖²)/2. A has full row rank, so K stays well posed as α → 0.

A block is eight problems (d + 1, rows, lanes): the columns of A, group after group, and then b.
"""

import math
from typing import NamedTuple

import numpy as np

from certune._arrays import Floats, Ints
from certune._compile import kernel, leaf, routine
from certune._solvers import lane_algebra as algebra
from certune._solvers import lanes
from certune._solvers.group_lasso import lane_steps, steps
from certune._solvers.lanes import WIDTH, if_greater, load, root, splat, store, total

_AIM = 1e-10  # for the largest |‖r_i‖/α_i − 1| that the optimality conditions forbid
_STALLS = 2  # steps without progress, after which rounding is taken to have stopped short of the aim
_ROUNDING = 1e-13  # of r_i, as a share of ‖A_i‖‖b‖
_GAP = 1e-9  # a share of the objective at θ = 0
_ROUNDS = 400
_TILE = 16


class Work(NamedTuple):
    factor: Floats
    tile: Floats
    rho: Floats
    spare: Floats
    r: Floats
    lengths: Floats  # ‖r_i‖
    whitened: Floats  # L⁻¹A_i r_i
    phi: Floats
    scratch: lane_steps.Scratch

    @classmethod
    def sized(cls, width: int, rows: int, groups: int) -> "Work":
        shapes = (
            (algebra.triangle(rows),), (_TILE, rows), (rows,), (rows,), (width,), (groups,), (groups, rows), (),
        )  # fmt: skip
        factor, tile, rho, spare, r, lengths, whitened, phi = lanes.empties(*shapes)
        return cls(factor, tile, rho, spare, r, lengths, whitened, phi, lane_steps.Scratch.sized(groups))


@kernel
def solve(
    train: Floats,
    ranks: Ints,
    validation: Floats,
    edges: Ints,
    alpha: Floats,
    work: Work,
    norms: Floats,
    theta: Floats,
    results: Floats,
) -> None:
    """`norms` holds each ‖θ_i‖ to start from, and gets the new ones. `results` gets the loss and its gradient.

    θ and the loss are NaN for a problem that does not converge.
    """
    groups = len(alpha)
    sigma = np.empty((groups, WIDTH))
    for block in range(len(train)):
        for i in range(groups):
            store(sigma, i, load(norms[block], i) / alpha[i])
        _minimise(train[block], ranks[block], edges, alpha, sigma, work)
        for i in range(groups):
            store(norms[block], i, load(sigma, i) * alpha[i])
            for j in range(edges[i], edges[i + 1]):
                store(theta[block], j, load(sigma, i) * load(work.r, j))
        _mark_failures(train[block], ranks[block], edges, alpha, sigma, work, theta[block])
        if len(validation):
            _differentiate(
                train[block],
                ranks[block],
                validation[block],
                edges,
                sigma,
                work,
                theta[block],
                results[block],
            )
            lane_steps.hypergradient(sigma, alpha, results[block, 1:], work.scratch)
            for lane in range(WIDTH):
                if not work.scratch.settled[lane]:
                    steps.hypergradient(sigma, alpha, work.whitened, ranks[block], lane, results[block, 1:])


@routine
def _minimise(block: Floats, rank: int, edges: Ints, alpha: Floats, sigma: Floats, work: Work) -> None:
    """Descend, and once more if a tie has been broken. The Hessian is left at the solution."""
    for may_tie in (True, False):
        _descend(block, rank, edges, alpha, sigma, work)
        lane_steps.fill_hessian(work.whitened, rank, work.scratch)
        if not may_tie:
            return
        lane_steps.rule_out_ties(sigma, alpha, work.lengths, work.scratch)
        moved = False
        for lane in range(WIDTH):
            if not work.scratch.settled[lane] and _violation(alpha, sigma, work.lengths, lane) < 100 * _AIM:
                moved |= steps.break_tie(sigma, alpha, work.lengths, work.whitened, rank, lane)
        if not moved:
            return


@routine
def _descend(block: Floats, rank: int, edges: Ints, alpha: Floats, sigma: Floats, work: Work) -> None:
    """The lanes share each evaluation, and each takes its own steps and backtracks by itself."""
    base, step, scratch = np.empty_like(sigma), np.empty_like(sigma), work.scratch
    status = np.zeros((7, WIDTH))
    value, descent, reach, best = status[0], status[1], status[2], status[3]
    stalls, stepping, done = status[4], status[5], status[6]
    store(best, 0, math.inf)
    for rounds_left in range(_ROUNDS, -1, -1):
        _evaluate(block, rank, edges, alpha, sigma, work)
        store(stepping, 0, 0.0)
        for lane in range(WIDTH):
            if done[lane]:
                continue
            # Armijo's test. φ is positive, so no slope promises a fall of more than its value.
            enough = value[lane] * (1 + 1e-12) + 1e-4 * max(reach[lane] * descent[lane], -value[lane])
            if reach[lane] > 0 and not work.phi[lane] <= enough:
                reach[lane] /= 2
                if reach[lane] < 1e-15 or rounds_left == 1:  # go back to the last good point, and stop there
                    reach[lane], stalls[lane] = 0, math.inf
                continue
            violation = _violation(alpha, sigma, work.lengths, lane)
            at_rounding = violation < 100 * _AIM or -descent[lane] < 1e-14 * value[lane]
            stalled = (at_rounding and violation > best[lane] / 2) or stalls[lane] > _STALLS
            stalls[lane], best[lane] = stalls[lane] + 1 if stalled else 0, min(best[lane], violation)
            done[lane] = violation <= _AIM or stalls[lane] > _STALLS or rounds_left <= 1
            stepping[lane] = not done[lane]
        if total(load(done, 0)) == WIDTH:
            return
        if total(load(stepping, 0)) > 0:
            lane_steps.fill_hessian(work.whitened, rank, scratch)
            lane_steps.newton_step(sigma, alpha, work.lengths, stepping, scratch)
        for lane in range(WIDTH):
            if stepping[lane]:
                if not scratch.settled[lane]:
                    scratch.descent[lane] = steps.newton_step(
                        sigma, alpha, work.lengths, work.whitened, rank, lane, scratch.step
                    )
                value[lane], descent[lane], reach[lane] = work.phi[lane], scratch.descent[lane], 1
                for i in range(len(alpha)):
                    base[i, lane], step[i, lane] = sigma[i, lane], scratch.step[i, lane]
            for i in range(0 if done[lane] else len(alpha)):
                sigma[i, lane] = max(base[i, lane] + reach[lane] * step[i, lane], 0.0)


@leaf
def _violation(alpha: Floats, sigma: Floats, lengths: Floats, lane: int) -> float:
    """Optimality: ‖r_i‖ ≤ α_i, with equality where σ_i > 0."""
    worst = 0.0
    for i in range(len(alpha)):
        excess = lengths[i, lane] / alpha[i] - 1
        worst = max(worst, abs(excess) if sigma[i, lane] > 0 else excess)
    return worst


@leaf
def _evaluate(block: Floats, rank: int, edges: Ints, alpha: Floats, sigma: Floats, work: Work) -> None:
    width, stride = len(block) - 1, block.shape[1]
    factor, tile, rho, spare, r = work.factor, work.tile, work.rho, work.spare, work.r
    algebra.clear(factor, 0, algebra.row_start(rank))
    count = 0
    for i in range(len(alpha)):
        if total(load(sigma, i)) > 0:
            size = root(load(sigma, i) * 2.0)
            for j in range(edges[i], edges[i + 1]):
                for k in range(rank):
                    store(tile, count * stride + k, size * load(block, j * stride + k))
                count += 1
                if count == _TILE:
                    algebra.add_outer_products(factor, rank, tile, stride, count)
                    count = 0
    algebra.add_outer_products(factor, rank, tile, stride, count)
    for k in range(rank):
        at = algebra.row_start(k) + k
        store(factor, at, load(factor, at) + 1.0)
    algebra.factorise(factor, rank, 1e-16)

    # The second pass refines r. Without it, a group with a tiny α has r_i in the rounding of the others'.
    algebra.clear(rho, 0, rank)
    algebra.clear(r, 0, width)
    for refining in range(2):
        for k in range(rank):
            store(spare, k, load(block, width * stride + k) - load(rho, k))
        for i in range(len(alpha) * refining):
            for j in range(edges[i], edges[i + 1]):
                algebra.add_multiple(spare, 0, 0.0 - load(sigma, i) * load(r, j), block, j * stride, rank)
        algebra.solve(factor, rank, spare, 0)
        algebra.add_multiple(rho, 0, splat(1.0), spare, 0, rank)
        for j in range(width):
            store(r, j, load(r, j) + algebra.dot(block, j * stride, spare, 0, rank) * 2.0)

    # φ is taken at θ itself, so that a poor solve makes a point look worse, and never better.
    algebra.copy(spare, 0, block, width * stride, rank)
    phi = splat(0.0)
    for i in range(len(alpha)):
        square = algebra.dot(r, edges[i], r, edges[i], edges[i + 1] - edges[i])
        store(work.lengths, i, root(square))
        phi += load(sigma, i) * (square + alpha[i] ** 2) * 0.5
        algebra.clear(work.whitened, i * stride, rank)
        for j in range(edges[i], edges[i + 1]):
            algebra.add_multiple(work.whitened, i * stride, load(r, j), block, j * stride, rank)
        algebra.add_multiple(spare, 0, 0.0 - load(sigma, i), work.whitened, i * stride, rank)
        algebra.forward(factor, rank, work.whitened, i * stride)
    store(work.phi, 0, phi + algebra.dot(spare, 0, spare, 0, rank))


@leaf
def _mark_failures(
    block: Floats, rank: int, edges: Ints, alpha: Floats, sigma: Floats, work: Work, theta: Floats
) -> None:
    """Check the duality gap, at ρ scaled until it is feasible up to the rounding of r."""
    stride = block.shape[1]
    at_zero = algebra.dot(block, len(theta) * stride, block, len(theta) * stride, rank)
    scale = splat(1.0)
    for i in range(len(alpha)):
        size = algebra.dot(
            block, edges[i] * stride, block, edges[i] * stride, (edges[i + 1] - edges[i]) * stride
        )
        feasible = (root(size * at_zero) * _ROUNDING + alpha[i]) / load(work.lengths, i)
        scale = if_greater(scale, feasible, feasible, scale)
    algebra.add_multiple(work.spare, 0, 0.0 - scale, work.rho, 0, rank)  # it held b − Aθ
    gap = algebra.dot(work.spare, 0, work.spare, 0, rank)
    for i in range(len(alpha)):
        slack = alpha[i] - scale * load(work.lengths, i)
        gap += load(sigma, i) * load(work.lengths, i) * if_greater(slack, 0.0, slack, 0.0 - slack)
    store(theta, 0, if_greater(at_zero * _GAP + 1e-300, gap, load(theta, 0), math.nan))


@routine
def _differentiate(
    block: Floats,
    rank: int,
    held: Floats,
    edges: Ints,
    sigma: Floats,
    work: Work,
    theta: Floats,
    result: Floats,
) -> None:
    """The loss g(θ), and ∂g/∂σ_i = r_iᵀ(v − 2AᵀK⁻¹ASv)_i with v = ∇g."""
    stride, rows, carried = block.shape[1], held.shape[1], work.spare
    misfit, slope = np.empty((rows, WIDTH)), np.empty((len(theta), WIDTH))
    algebra.copy(misfit, 0, held, len(theta) * rows, rows)
    for j in range(len(theta)):
        algebra.add_multiple(misfit, 0, 0.0 - load(theta, j), held, j * rows, rows)
    store(result, 0, algebra.dot(misfit, 0, misfit, 0, rows))
    algebra.clear(carried, 0, rank)
    for i in range(len(sigma)):
        for j in range(edges[i], edges[i + 1]):
            store(slope, j, algebra.dot(held, j * rows, misfit, 0, rows) * -2.0)
            algebra.add_multiple(carried, 0, load(sigma, i) * load(slope, j), block, j * stride, rank)
    algebra.solve(work.factor, rank, carried, 0)
    for i in range(len(sigma)):
        along = splat(0.0)
        for j in range(edges[i], edges[i + 1]):
            along += load(work.r, j) * (
                load(slope, j) - algebra.dot(block, j * stride, carried, 0, rank) * 2.0
            )
        store(result, 1 + i, along)
