"""The group lasso's minorant, for every minimiser and any rank.

The residual ρ = b − Aθ is the same for all minimisers, and lies in a ball around the interpolation of the
corners' residuals. The tangent's slope is split as Aᵀy + z: the ball bounds yᵀAθ, and the optimality
conditions bound zᵀθ. A problem is (d + 1, rows): the columns of A, group after group, and then b.
"""

import math
from typing import NamedTuple

import numpy as np

from certune._arrays import Floats, Ints
from certune._compile import kernel, routine
from certune._data.batch import Batch
from certune._search.minorant import UNIT_ROUNDOFF
from certune._solvers import dense, lanes
from certune._solvers.centring import centres_of
from certune._solvers.dense import row_dot
from certune._solvers.group_lasso.problems import Problems
from certune._solvers.interpolation import Interpolating, largest_gap, share_blame

_MOST_RANK = 500
_FIRM = 1e4  # how much more a slope along a live group's direction costs than one across it


class GroupLassoMinorant(Interpolating):
    weakness = "the group lasso's solver did not converge at a corner of the box"

    def __init__(self, batch: Batch, groups: list[Ints], intercept: bool) -> None:
        count, width = len(batch.train), len(batch.layout.columns)
        super().__init__(count, count * width)
        if min(width, np.diff(batch.train.starts).max()) > _MOST_RANK:
            self.weakness = f"the group lasso has no minorant for more than {_MOST_RANK} rows and columns"
            self.most_axes = -1
            return
        self._problems = Problems.of(batch, groups, centres_of(batch.train, intercept))
        self._train = np.ascontiguousarray(lanes.separated(self._problems.train, count))
        self._held = np.ascontiguousarray(lanes.separated(self._problems.validation, count))
        # It only proposes y, so its accuracy affects no bound's validity.
        lengths = np.linalg.norm(self._train[:, :-1], axis=2, keepdims=True)
        lengths[lengths == 0] = 1
        inverse = np.linalg.pinv(self._train[:, :-1] / lengths, rcond=1e-13) / lengths.transpose(0, 2, 1)
        self._inverse = np.ascontiguousarray(inverse)
        self.effort = 8 * count * (width + 10) * (self._train.shape[2] + 10) ** 2
        self.held_bytes = 3 * self._train.nbytes + 2 * self._held.nbytes

    def _solve(self, alpha: Floats) -> Floats:
        problems = self._problems
        theta = problems._solve(alpha, problems.start(alpha), problems.validation[:0])[0]
        return lanes.separated(theta, self._count).ravel()

    def _fill(self, alphas: Floats, solutions: Floats, values: Floats, losses: Floats, blame: Floats) -> None:
        edges = self._problems.edges
        work = _Work.sized(len(alphas), edges[-1], len(edges) - 1, self._train.shape[2], self._held.shape[2])
        _survey(self._train, self._held, self._inverse, edges, alphas, solutions, work, values, losses, blame)


class _Work(NamedTuple):
    # By corner.
    theta: Floats
    rho: Floats  # a feasible dual point
    r: Floats  # 2Aᵀρ
    theta_norms: Floats
    r_norms: Floats
    misfit: Floats  # on the validation rows; a last row holds their mean μ
    pairs: Floats
    # By group.
    sizes: Floats  # ‖A_i‖_F
    r_errors: Floats
    slope_errors: Floats
    live: Floats  # 0 where the group is off throughout the box
    rates: Floats  # ξ_i, and its allowance
    # For the split.
    slope: Floats  # v, and z
    y: Floats  # two proposals, and a spare row
    system: Floats

    @classmethod
    def sized(cls, count: int, width: int, groups: int, rank: int, rows: int) -> "_Work":
        by_corner = [(count, size) for size in (width, rank, width, groups, groups)]
        by_corner += [(count + 1, rows), (count + 2, count)]
        return cls(
            *map(np.empty, (*by_corner, *[(groups,)] * 4, (2, groups), (2, width), (3, rank), (rank, rank)))
        )


@kernel
def _survey(
    train: Floats,
    held: Floats,
    inverse: Floats,
    edges: Ints,
    alphas: Floats,
    solutions: Floats,
    work: _Work,
    values: Floats,
    losses: Floats,
    blame: Floats,
) -> None:
    count, width, rank, rows = len(alphas), edges[-1], train.shape[2], held.shape[2]
    rounding = UNIT_ROUNDOFF * (2 * (width + rank + rows) + count + 32)
    for problem in range(len(values)):
        table, check, size = train[problem], held[problem], 0.0
        for v in range(count):
            for j in range(width):
                work.theta[v, j] = solutions[v, problem * width + j]
                size += work.theta[v, j] ** 2
        if not size < math.inf:
            continue
        radius, budget = _radius(table, edges, alphas, rounding, work, blame[problem])
        loss = _tangent(check, edges, rounding, work, losses[problem])

        for k in range(rank):
            work.y[0, k] = row_dot(inverse[problem], k, work.slope, 0, width)
        _propose(table, edges, alphas, budget, work)
        best, slack, most = 0, math.inf, -math.inf
        for proposal in range(2):
            cost = _split_cost(table, edges, alphas, radius, budget, rounding, work, proposal)
            worth = row_dot(work.y, proposal, table, width, rank) - cost
            for v in range(count):
                worth -= row_dot(work.y, proposal, work.rho, v, rank) / count
            if worth > most:
                best, slack, most = proposal, cost, worth
        target = math.sqrt(row_dot(check, width, check, width, rows) * loss)
        level = 2 * row_dot(work.misfit, count, check, width, rows) - loss - 4 * rounding * (target + loss)
        level += row_dot(work.y, best, table, width, rank) - slack
        mean = tangent_slack = 0.0
        for v in range(count):
            values[problem, v] = level - row_dot(work.y, best, work.rho, v, rank)
            mean += values[problem, v] / count
            tangent_slack += (losses[problem, v] - loss) / count
        # Any multiple of μ gives a tangent, and 0 gives the trivial minorant.
        scale = min(max((mean + loss) / (2 * loss), 0.0), 1.0) if loss > 0 else 0.0
        for v in range(count):
            values[problem, v] = scale * (values[problem, v] + (1 - scale) * loss)
        share_blame(work.theta, tangent_slack, slack, blame[problem])


@routine
def _residual(table: Floats, theta: Floats, into: Floats) -> None:
    for k in range(len(into)):
        into[k] = table[len(theta), k]
    for j in range(len(theta)):
        for k in range(len(into)):
            into[k] -= theta[j] * table[j, k]


@routine
def _group_dot(left: Floats, left_row: int, right: Floats, right_row: int, edges: Ints, group: int) -> float:
    result = 0.0
    for j in range(edges[group], edges[group + 1]):
        result += left[left_row, j] * right[right_row, j]
    return result


@routine
def _radius(
    table: Floats, edges: Ints, alphas: Floats, rounding: float, work: _Work, edge_gaps: Floats
) -> tuple[float, float]:
    """How far the true ρ can be from the interpolated one, and the most that the penalty can be."""
    theta, rho, r, sizes, r_errors = work.theta, work.rho, work.r, work.sizes, work.r_errors
    (count, groups), width, rank = alphas.shape, edges[-1], table.shape[1]
    target = math.sqrt(row_dot(table, width, table, width, rank))
    for i in range(groups):
        square = 0.0
        for j in range(edges[i], edges[i + 1]):
            square += row_dot(table, j, table, j, rank)
        sizes[i], r_errors[i] = math.sqrt(square), 0.0
    drift = padding = objective = 0.0
    for v in range(count):
        _residual(table, theta[v], rho[v])
        length, scale, mass, penalty = math.sqrt(row_dot(rho, v, rho, v, rank)), 1.0, target, 0.0
        for j in range(width):
            r[v, j] = 2 * row_dot(table, j, rho, v, rank)
        for i in range(groups):
            error = 4 * rounding * sizes[i] * length
            work.theta_norms[v, i] = math.sqrt(_group_dot(theta, v, theta, v, edges, i))
            work.r_norms[v, i] = math.sqrt(_group_dot(r, v, r, v, edges, i))
            if work.r_norms[v, i] + error > alphas[v, i]:
                scale = min(scale, alphas[v, i] / (work.r_norms[v, i] + error))
            r_errors[i] = max(r_errors[i], error)
            mass += sizes[i] * work.theta_norms[v, i]
            penalty += alphas[v, i] * work.theta_norms[v, i]
        for k in range(rank):
            rho[v, k] *= scale
        for j in range(width):
            r[v, j] *= scale
        drift = max(drift, (1 - scale) * length + 2 * rounding * mass)
        objective = (length + rounding * mass) ** 2 + penalty  # the last corner's is the largest
    for v in range(count):
        own = 0.0
        for i in range(groups):
            own += (r_errors[i] + 4 * rounding * alphas[count - 1, i]) * work.theta_norms[v, i]
        padding = max(padding, own)
        for other in range(count):
            work.pairs[v, other] = row_dot(alphas, v, work.theta_norms, other, groups)
            work.pairs[v, other] -= row_dot(r, v, theta, other, width)
    gap = largest_gap(work.pairs[:count], work.pairs[count:], edge_gaps) + padding
    radius = (math.sqrt(gap / 2) + drift) * (1 + rounding)
    for i in range(groups):
        work.live[i] = 0.0
        for v in range(count):
            if (work.r_norms[v, i] + r_errors[i] + 2 * sizes[i] * radius) * (1 + rounding) >= alphas[v, i]:
                work.live[i] = 1.0
    return radius, min(objective, target**2 / 2) * (1 + 2 * rounding)


@routine
def _tangent(check: Floats, edges: Ints, rounding: float, work: _Work, losses: Floats) -> float:
    """The corners' losses, μ and the slope v = −2A′ᵀμ. Returns ‖μ‖²."""
    misfit, count, rows = work.misfit, len(losses), check.shape[1]
    for k in range(rows):
        misfit[count, k] = 0.0
    for v in range(count):
        _residual(check, work.theta[v], misfit[v])
        losses[v] = row_dot(misfit, v, misfit, v, rows)
        for k in range(rows):
            misfit[count, k] += misfit[v, k] / count
    loss = row_dot(misfit, count, misfit, count, rows)
    for i in range(len(edges) - 1):
        square = 0.0
        for j in range(edges[i], edges[i + 1]):
            work.slope[0, j] = -2 * row_dot(check, j, misfit, count, rows)
            square += row_dot(check, j, check, j, rows)
        work.slope_errors[i] = 4 * rounding * math.sqrt(square * loss)
    return loss


@routine
def _propose(table: Floats, edges: Ints, alphas: Floats, budget: float, work: _Work) -> None:
    """A y that leaves each live group's z_i across its r_i, by weighted least squares."""
    system, y, along, rank = work.system, work.y[1], work.y[2], table.shape[1]
    for a in range(rank):
        y[a] = 0.0
        for b in range(a + 1):
            system[a, b] = a == b
    for i in range(len(edges) - 1):
        if not work.live[i]:
            continue
        weight, square, slope = 2 * budget / alphas[0, i] ** 2, 1e-300, 0.0
        for a in range(rank):
            along[a] = 0.0
        for j in range(edges[i], edges[i + 1]):
            direction = work.r[0, j] + work.r[len(alphas) - 1, j]
            square, slope = square + direction**2, slope + direction * work.slope[0, j]
            for a in range(rank):
                along[a] += direction * table[j, a]
            _add_equation(system, y, table[j], work.slope[0, j], weight)
        _add_equation(system, y, along, slope, _FIRM * (weight + 1 / work.sizes[i] ** 2) / square)
    dense.cholesky(system, rank, 1e-15)
    dense.forward(system, rank, y)
    dense.backward(system, rank, y)


@routine
def _add_equation(system: Floats, right: Floats, row: Floats, target: float, weight: float) -> None:
    for a in range(len(row)):
        right[a] += weight * row[a] * target
        for b in range(a + 1):
            system[a, b] += weight * row[a] * row[b]


@routine
def _split_cost(
    table: Floats,
    edges: Ints,
    alphas: Floats,
    radius: float,
    budget: float,
    rounding: float,
    work: _Work,
    proposal: int,
) -> float:
    """How far vᵀθ can be below yᵀ(b − ρ̃), for a minimiser θ anywhere in the box."""
    slope, y, width, rank = work.slope, work.y, edges[-1], table.shape[1]
    length, worst = math.sqrt(row_dot(y, proposal, y, proposal, rank)), 0.0
    for i in range(len(edges) - 1):
        if not work.live[i]:
            continue
        for k in range(rank):
            y[2, k] = 0.0
        for j in range(edges[i], edges[i + 1]):
            slope[1, j] = slope[0, j] - row_dot(table, j, y, proposal, rank)
            for k in range(rank):
                y[2, k] += slope[1, j] * table[j, k]
        size = math.sqrt(_group_dot(slope, 1, slope, 1, edges, i))
        against = -math.inf
        for v in range(len(alphas)):
            against = max(against, -_group_dot(slope, 1, work.r, v, edges, i))
        against += 2 * radius * (math.sqrt(row_dot(y, 2, y, 2, rank)) + rounding * work.sizes[i] * size)
        against += 2 * work.r_errors[i] * size
        error = work.slope_errors[i] + 2 * rounding * work.sizes[i] * length
        work.rates[0, i], work.rates[1, i] = min(size, max(against, 0.0) / alphas[0, i]), error
        worst = max(worst, (work.rates[0, i] + error) / alphas[0, i])
    cost = budget * worst
    if cost > 0:
        step = 2 * radius / (math.sqrt(budget) * worst)
        cost = min(
            cost, 2 * radius**2 / step + budget * _rate_within_gap(edges, alphas, step, rounding, work)
        )
    target = math.sqrt(row_dot(table, width, table, width, rank))
    return (length * (radius + 8 * rounding * target) + cost) * (1 + 4 * rounding)


@routine
def _rate_within_gap(edges: Ints, alphas: Floats, step: float, rounding: float, work: _Work) -> float:
    """The largest ξ_i, given that the duality gap also limits how far θ_i turns from r̃_i.

    At a small α the ball is far larger than r itself, and only this keeps the bound sharp.
    """
    worst = 0.0
    for i in range(len(edges) - 1):
        if not work.live[i]:
            continue
        excess = 0.0
        for v in range(len(alphas)):
            square = 0.0
            for j in range(edges[i], edges[i + 1]):
                square += (work.r[v, j] - step * work.slope[1, j]) ** 2
            length = math.sqrt(square) * (1 + 4 * rounding) + 2 * work.r_errors[i]
            excess = max(excess, length / alphas[v, i] - 1 + 4 * rounding)
        worst = max(
            worst, min(excess / step, work.rates[0, i] / alphas[0, i]) + work.rates[1, i] / alphas[0, i]
        )
    return worst
