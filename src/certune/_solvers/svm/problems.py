"""A batch of SVM problems, each divided by λ: ‖w‖²/2 + Σ C_j max(0, 1 − z_jᵀw)."""

import math
from typing import NamedTuple

import numpy as np

from certune._arrays import Floats, Ints
from certune._compile import kernel, leaf, routine
from certune._data.batch import Rows, places, starts_of
from certune._solvers import dense, lanes
from certune._solvers.lanes import WIDTH
from certune._solvers.svm import active_set, interior, rows, sweeps

_GAP = 1e-9  # a share of the objective at w = 0
_ROUNDING = 1e-12  # of Zᵀβ, as a share of the lengths of its terms
_MOST_CELLS_TOGETHER = 8000  # in a problem, so that eight stay in the cache
_MARGIN = 1e-11  # how far a row may be on the wrong side of the margin
_ROUNDED_MARGIN = 5e-10  # the same, where rounding keeps it from that


class Signed(NamedTuple):
    """Rows y_j a_j. Each problem's are padded to whole blocks, by rows of no weight."""

    z: Floats  # (blocks, d, lanes)
    lengths: Floats
    share: Floats  # of the problem's weight
    cost_group: Ints
    starts: Ints  # in blocks

    @classmethod
    def of(cls, source: Rows, intercept: bool) -> "Signed":
        counts = np.diff(source.starts)
        starts = starts_of(-(-counts // WIDTH))
        at = starts[source.problem] * WIDTH + places(counts)
        signed = source.features * source.target[:, None]
        signed = np.column_stack([signed, source.target]) if intercept else signed
        z = lanes.empty(starts[-1], signed.shape[1])
        z[at // WIDTH, :, at % WIDTH] = signed
        lengths, share = np.zeros((2, len(z) * WIDTH))
        lengths[at] = np.sqrt(np.einsum("rd,rd->r", signed, signed))
        share[at] = source.weight / source.total(np.ones(len(at)))[source.problem]
        cost_group = np.zeros(len(share), dtype=np.int64)
        cost_group[at] = source.cost_group
        return cls(z, lengths, share, cost_group, starts)


class Problems(NamedTuple):
    train: Signed
    validation: Signed
    lam: float

    def solve(self, alpha: Floats, multipliers: Floats, warm: bool) -> tuple[Floats, Floats, Floats]:
        """Each problem's w, loss and gradient. `multipliers` holds the s to start from, and gets the new ones."""
        count = len(self.train.starts) - 1
        w, losses = np.empty((count, self.train.z.shape[1])), np.empty(count)
        gradients = np.zeros((count, len(alpha) + 1))
        # The last place serves the cost group −1, of rows whose group has no hyperparameter.
        costs = np.append(alpha, 1.0) / self.lam
        _solve(self.train, self.validation, costs, warm, multipliers, w, losses, gradients)
        return w, losses, gradients[:, :-1] / self.lam


@kernel
def _solve(
    train: Signed,
    held: Signed,
    costs: Floats,
    warm: bool,
    multipliers: Floats,
    ws: Floats,
    losses: Floats,
    gradients: Floats,
) -> None:
    width, row_costs, guessed = ws.shape[1], np.empty(len(multipliers)), False
    for j in range(len(row_costs)):
        row_costs[j] = costs[train.cost_group[j]] * train.share[j]
    for problem in range(len(ws)):
        if problem % WIDTH == 0:
            guessed = not warm and _guess_together(train, problem, row_costs, multipliers)
        z = train.z[train.starts[problem] : train.starts[problem + 1]]
        first, size = train.starts[problem] * WIDTH, len(z) * WIDTH
        s, lengths, w = multipliers[first : first + size], train.lengths[first : first + size], ws[problem]
        cost, by_row = row_costs[first : first + size], np.empty(size)
        basis = active_set.new_basis(size, width)
        count = -1
        for attempt in range(0 if warm else 1, 4):
            if attempt == 1 and not guessed and width <= 2 * size:
                interior.guess(z, cost, s, np.bool_(True))
            elif attempt == 3 or (attempt == 1 and not guessed):
                for j in range(size):
                    s[j] = 0.0
            # A warm start is given up once it has cost about as much as a cold one.
            rounds = 2 * min(width, size) + 20 if attempt == 0 else 20 * min(size + width, 2000)
            tolerance = _MARGIN if attempt < 2 else _ROUNDED_MARGIN
            count = active_set.finish(z, lengths, cost, s, w, basis, rounds, tolerance)
            if count >= 0 and _gap_is_closed(z, lengths, cost, s, w, by_row, basis.vector):
                break
            count = -1
        if count < 0:
            w[0] = losses[problem] = math.nan
            continue

        # While no row changes sides, dw/dC_j = s_j (I − QᵀQ) z_j.
        slope = basis.vector
        losses[problem] = _hinge(held, problem, w, slope)
        steepness = dense.project_off(basis.q, 0, width, slope, basis.parts)
        dense.project_off(basis.q, count, width, slope, basis.parts)
        rows.margins(z, slope, by_row)
        for j in range(size):
            if abs(by_row[j]) > 1e-13 * steepness * lengths[j]:
                gradients[problem, train.cost_group[first + j]] += train.share[first + j] * s[j] * by_row[j]


@routine
def _guess_together(train: Signed, first: int, row_costs: Floats, multipliers: Floats) -> bool:
    """Guess for the next eight problems side by side, if they are small and padding wastes little."""
    width, last = train.z.shape[1], min(first + WIDTH, len(train.starts) - 1)
    blocks = 0
    for problem in range(first, last):
        blocks = max(blocks, train.starts[problem + 1] - train.starts[problem])
    size = blocks * WIDTH
    if (
        size * width > _MOST_CELLS_TOGETHER
        or width > 2 * size
        or size > 3 * (train.starts[last] - train.starts[first])
    ):
        return False
    z, cost, s = (
        interior.aligned(size * width).reshape(size, width, WIDTH),
        np.zeros(size * WIDTH),
        np.empty(size * WIDTH),
    )
    for lane in range(last - first):
        for block in range(train.starts[first + lane], train.starts[first + lane + 1]):
            row = (block - train.starts[first + lane]) * WIDTH
            for k in range(width):
                for j in range(WIDTH):
                    z[row + j, k, lane] = train.z[block, k, j]
            for j in range(WIDTH):
                cost[(row + j) * WIDTH + lane] = row_costs[block * WIDTH + j]
    if not sweeps.guess(z, cost, s):
        interior.guess(z, cost, s, np.bool_(False))
    for lane in range(last - first):
        start = train.starts[first + lane] * WIDTH
        for j in range(train.starts[first + lane + 1] * WIDTH - start):
            multipliers[start + j] = s[j * WIDTH + lane]
    return True


@leaf
def _gap_is_closed(
    z: Floats, lengths: Floats, cost: Floats, s: Floats, w: Floats, by_row: Floats, by_column: Floats
) -> bool:
    """The duality gap is Σ C_j ([q_j]₊ − s_j q_j) + ‖w − Zᵀβ‖²/2, with q = 1 − Zw."""
    rows.margins(z, w, by_row)
    gap = at_zero = mass = square = 0.0
    for j in range(len(cost)):
        short = 1 - by_row[j]
        gap += cost[j] * (max(short, 0.0) - s[j] * short)
        at_zero += cost[j]
        by_row[j] = cost[j] * s[j]
        mass += by_row[j] * lengths[j]
    rows.combine(z, by_row, by_column)
    for k in range(len(w)):
        square += (w[k] - by_column[k]) ** 2
    if not square <= (_ROUNDING * mass) ** 2:
        gap += square / 2
    return gap <= _GAP * at_zero


@routine
def _hinge(held: Signed, problem: int, w: Floats, slope: Floats) -> float:
    """The mean validation hinge. `slope` gets its gradient in w."""
    z = held.z[held.starts[problem] : held.starts[problem + 1]]
    by_row = np.empty(len(z) * WIDTH)
    rows.margins(z, w, by_row)
    loss = 0.0
    for j in range(len(by_row)):
        share = held.share[held.starts[problem] * WIDTH + j] if by_row[j] < 1 else 0.0
        loss += share * (1 - by_row[j])
        by_row[j] = -share
    rows.combine(z, by_row, slope)
    return loss
