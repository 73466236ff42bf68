"""The SVM's minorant: w lies in a ball around the interpolation of the corners' solutions."""

import math

import numpy as np

from certune._arrays import Floats
from certune._compile import kernel, routine
from certune._search.minorant import UNIT_ROUNDOFF
from certune._solvers import dense
from certune._solvers.interpolation import Interpolating, largest_gap, share_blame
from certune._solvers.lanes import WIDTH
from certune._solvers.svm import rows
from certune._solvers.svm.problems import Problems, Signed

_SWEEPS = 3


class SVMMinorant(Interpolating):
    weakness = "the SVM's solver did not converge at a corner of the box"

    def __init__(self, problems: Problems) -> None:
        self._problems, train, held = problems, problems.train, problems.validation
        count = len(train.starts) - 1
        self.held_bytes = train.z.nbytes + held.z.nbytes
        self.effort = 8 * len(train.share) * (train.z.shape[1] + 10) ** 2
        super().__init__(count, len(train.share) + count * train.z.shape[1])

    def _solve(self, alpha: Floats) -> Floats:
        multipliers = np.empty(len(self._problems.train.share))
        w = self._problems.solve(alpha, multipliers, warm=False)[0]
        return np.concatenate([multipliers, w.ravel()])

    def _fill(self, alphas: Floats, solutions: Floats, values: Floats, losses: Floats, blame: Floats) -> None:
        train, held, lam = self._problems
        costs = np.column_stack([alphas, np.ones(len(alphas))]) / lam
        _survey(train, held, costs, solutions, values, losses, blame)


@kernel
def _survey(
    train: Signed,
    held: Signed,
    costs: Floats,
    solutions: Floats,
    values: Floats,
    losses: Floats,
    blame: Floats,
) -> None:
    count, width = len(costs), train.z.shape[1]
    w, lengths, slope = np.empty((count, width)), np.empty(count), np.empty(width)
    for problem in range(len(values)):
        longest = 0.0
        for v in range(count):
            for k in range(width):
                w[v, k] = solutions[v, len(train.share) + problem * width + k]
            lengths[v] = math.sqrt(dense.row_dot(w, v, w, v, width))
            longest = max(longest, lengths[v]) if lengths[v] < math.inf else math.inf
        if longest == math.inf:
            continue
        z = held.z[held.starts[problem] : held.starts[problem + 1]]
        first, size = held.starts[problem] * WIDTH, len(z) * WIDTH
        rounding = UNIT_ROUNDOFF * (
            2 * (size + WIDTH * (train.starts[problem + 1] - train.starts[problem])) + 2 * width + count + 32
        )
        radius = _radius(train, problem, costs, solutions, w, longest, rounding, blame[problem])

        share, row_lengths = held.share[first : first + size], held.lengths[first : first + size]
        short, middle, weights = np.empty((count, size)), np.zeros(size), np.empty(size)
        for v in range(count):
            rows.margins(z, w[v], short[v])
            for j in range(size):
                short[v, j] = 1 - short[v, j]
                middle[j] += short[v, j] / count
        _choose_tangent(z, share, row_lengths, middle, radius, weights, slope)
        rows.combine(z, weights, slope)
        steepness = mass = tangent_slack = 0.0
        for k in range(width):
            steepness += slope[k] ** 2
        for j in range(size):
            mass += weights[j] * (1 + row_lengths[j] * (longest + radius))
        gap_slack = radius * math.sqrt(steepness)
        for v in range(count):
            loss = tangent = 0.0
            for j in range(size):
                loss += share[j] * max(short[v, j], 0.0)
                tangent += weights[j] * short[v, j]
            values[problem, v], losses[problem, v] = tangent - gap_slack - 4 * rounding * mass, loss
            tangent_slack += (loss - tangent) / count
        # What the tangent gives up to suit the ball is the ball's doing.
        given_up = 0.0
        for j in range(size):
            given_up += share[j] * max(middle[j], 0.0) - weights[j] * middle[j]
        share_blame(w, tangent_slack - given_up, gap_slack + given_up, blame[problem])


@routine
def _radius(
    train: Signed,
    problem: int,
    costs: Floats,
    solutions: Floats,
    w: Floats,
    longest: float,
    rounding: float,
    edges: Floats,
) -> float:
    """How far the true w can be from the interpolated one, anywhere in the box."""
    z = train.z[train.starts[problem] : train.starts[problem + 1]]
    first, size, count = train.starts[problem] * WIDTH, len(z) * WIDTH, len(w)
    by_row, pairs, pulled = np.empty((4, count, size)), np.empty((count + 2, count)), np.empty(w.shape[1])
    cost, beta, short, hinge = by_row[0], by_row[1], by_row[2], by_row[3]
    drift = mass = weight = 0.0
    for v in range(count):
        rows.margins(z, w[v], short[v])
        for j in range(size):
            cost[v, j] = costs[v, train.cost_group[first + j]] * train.share[first + j]
            s = solutions[v, first + j]
            beta[v, j] = cost[v, j] * min(s, 1.0) if s > 0 else 0.0
            short[v, j] = 1 - short[v, j]
            hinge[v, j] = max(short[v, j], 0.0)
        rows.combine(z, beta[v], pulled)
        square = 0.0
        for k in range(len(pulled)):
            square += (w[v, k] - pulled[k]) ** 2
        drift = max(drift, math.sqrt(square))
    for j in range(size):  # the last corner has the highest costs
        weight += cost[count - 1, j]
        mass += cost[count - 1, j] * train.lengths[first + j]
    for v in range(count):
        for other in range(count):
            pairs[v, other] = dense.row_dot(cost, v, hinge, other, size) - dense.row_dot(
                beta, v, short, other, size
            )
    gap = largest_gap(pairs[:count], pairs[count:], edges) + 8 * rounding * (weight + mass * longest)
    return (math.sqrt(gap) + drift + 2 * rounding * mass) * (1 + rounding)


@routine
def _choose_tangent(
    z: Floats, share: Floats, lengths: Floats, short: Floats, radius: float, weights: Floats, slope: Floats
) -> None:
    """Coordinate ascent on Σ τ_j q_j − radius·‖Σ τ_j z_j‖ over 0 ≤ τ ≤ share. Every such τ is valid."""
    for j in range(len(share)):
        weights[j] = share[j] if short[j] > 0 else 0.0
    rows.combine(z, weights, slope)
    for _ in range(_SWEEPS):
        square = 0.0
        for k in range(len(slope)):
            square += slope[k] ** 2
        ease = math.sqrt(square) / radius
        for j in range(len(share)):
            if lengths[j] > 0 and abs(short[j]) < radius * lengths[j]:
                along = 0.0
                for k in range(len(slope)):
                    along += z[j // WIDTH, k, j % WIDTH] * slope[k]
                moved = min(max(weights[j] + (short[j] * ease - along) / lengths[j] ** 2, 0.0), share[j])
                for k in range(len(slope)):
                    slope[k] += (moved - weights[j]) * z[j // WIDTH, k, j % WIDTH]
                weights[j] = moved
