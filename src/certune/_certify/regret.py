"""The regret: the least, over the box, of a lower confidence bound on ℓ_α − ℓ_α̂."""

import math
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from certune._arrays import Floats
from certune._certify.statements import draw_means
from certune._compile import kernel, routine
from certune._confidence import bets
from certune._data.instance_set import InMemory
from certune._errors import ConvergenceError
from certune._proving.branching import BranchAndBound, Goal
from certune._proving.clock import Clock
from certune._proving.relaxation import Relaxation
from certune._search.criterion import Criterion
from certune._search.mean_loss import MeanLoss, instance_losses
from certune._search.space import Box
from certune._store.certificate import Regret
from certune._wording import at_most, counted

_LEAST_MEAN = 1e-4  # of Y + H, as a share of H: with it, a product of _RUN factors cannot overflow
_RUN = 64
_LOG_ALLOWANCE = 2e-13  # per draw: a factor is at least 0.01, so its rounding moves its logarithm by less
_STEPS = 40
_WEAK = (
    0.5  # the share of a regret bound that the search's own gap must exceed for the bound to be called weak
)


class LeastBound(Goal):
    """The confidence bound as a function of alpha. The gap is closed within `gap` times the held-out loss."""

    def __init__(
        self,
        criterion: Criterion,
        data: InMemory,
        box: Box,
        clip: float,
        losses: Floats,
        delta: float,
        gap: float,
        threads: int,
    ) -> None:
        self._criterion, self._data, self._threads = criterion, data, threads
        self._mean: MeanLoss | None = None
        self._draws = draws = data.draws()
        self.relaxation = Relaxation(criterion, data, box, clip, draws, 1 / np.bincount(draws)[draws])
        self.losses, self.clip, self.delta = losses, clip, delta
        self._tolerance = gap * float(losses.mean())
        self.trivial = float(self.bounds(np.zeros((1, len(losses), 1)))[0])
        self._upper = float(self.bounds(losses.reshape(1, -1, 1))[0])

    @property
    def upper(self) -> float:
        return self._upper

    @property
    def enough(self) -> float:
        return self._upper - self._tolerance

    def bounds(self, values: Floats) -> Floats:
        return confidence_bounds(values, self.losses, self.clip, self.delta)

    def estimates(self, losses: Floats) -> Floats:
        by_point = losses.transpose(0, 2, 1)
        return self.bounds(by_point.reshape(-1, len(self.losses), 1)).reshape(by_point.shape[:2])

    def visit(self, alpha: Floats, clock: Clock) -> None:
        """A better point only tells the search when to stop. It never replaces the tuned alpha."""
        if self._mean is None:
            self._mean = MeanLoss.of(self._criterion, self._data, self._threads)
        with suppress(ConvergenceError):
            folds = np.concatenate(self._mean(alpha).fold_losses)
            losses = draw_means(
                instance_losses(folds, self._data.split.folds, self.clip), self._draws, self.clip
            )
            self._upper = min(self._upper, float(self.bounds(losses.reshape(1, -1, 1))[0]))


def regret_statement(search: BranchAndBound, goal: LeastBound) -> Regret:
    bound, draws = max(-search.lower, 0.0), len(goal.losses)
    attainable = min(max(-goal.upper, 0.0), bound)
    weakness = search.weakness
    if weakness is None and not search.closed and bound - attainable > _WEAK * bound:
        weakness = (
            f"the search ended after {search.boxes:,} box{'es' * (search.boxes != 1)}, with its gap open"
        )
    made = worded_regret(bound, goal.clip, goal.delta, draws, "box")
    return replace(
        made,
        reason=made.reason + f" The bound is weak: {weakness}." * bool(weakness),
        attainable=attainable,
        closed=search.closed,
        weak=weakness is not None,
        boxes=search.boxes,
    )


def worded_regret(bound: float, width: float, delta: float, draws: int, space: str) -> Regret:
    if bound >= width:
        reason = f"Vacuous: {counted(draws, 'draw')} and this search cannot show a regret below H."
        return Regret(width, "vacuous", reason, delta, draws)
    reason = (
        f"No setting in the {space} has an expected clipped loss more than {at_most(bound)} below this one's."
    )
    return Regret(bound, "certified", reason, delta, draws)


def confidence_bounds(values: Floats, losses: Floats, clip: float, delta: float) -> Floats:
    """For each box, a number that is at most the confidence bound on ℓ_α − `losses` at every α in it.

    `values` (B, draws, corners) are the draws' clipped minorants.
    """
    fractions, weights = bets(len(losses), delta)
    needed = -math.log(delta) + _LOG_ALLOWANCE * len(losses)
    means = np.empty(len(values))
    _largest_rejected(values / clip, 1 - losses / clip, fractions, weights, needed, means)
    # The subtraction covers the rounding of each Y + H, of their shares of H, and of this line.
    bounds: Floats = np.maximum(means - 1e-14, 0) * clip - clip
    return bounds


@kernel
def _largest_rejected(
    excess: Floats, room: Floats, fractions: Floats, weights: Floats, needed: float, means: Floats
) -> None:
    """`excess` + `room` is (Y + H)/H. Each of `means` becomes 0, or a mean that its whole box rejects."""
    draws, count = excess.shape[1:]
    for box in range(len(excess)):
        table, sums = np.empty((count, draws)), np.zeros(count)
        for draw in range(draws):
            least = 0.0
            for v in range(count):
                least = min(least, excess[box, draw, v] + room[draw])
            for v in range(count):  # a stake needs Y ≥ −H, which the minorant 0 always gives
                table[v, draw] = room[draw] + (excess[box, draw, v] if least >= 0 else 0.0)
                sums[v] += table[v, draw]
        high = 2.0
        for v in range(count):
            high = min(high, sums[v] / draws)
        means[box] = _solve(table, fractions, weights, needed, high)


@routine
def _solve(table: Floats, fractions: Floats, weights: Floats, needed: float, high: float) -> float:
    """Illinois's method from `high`, which is not rejected. Only a mean that was seen to be rejected is returned."""
    if high <= _LEAST_MEAN:
        return 0.0
    at_high, low, step = (
        _log_wealth(table, fractions, weights, high) - needed,
        high,
        2 * needed / table.shape[1],
    )
    while True:
        low, step = max(low / (1 + step), _LEAST_MEAN), 4 * step
        at_low = _log_wealth(table, fractions, weights, low) - needed
        if at_low >= 0:
            break
        if low == _LEAST_MEAN:
            return 0.0
        high, at_high = low, at_low
    last = 0
    for _ in range(_STEPS):
        # Aiming a little high lands on the rejected side, where the search may end.
        middle = low + (high - low) * (at_low - 5e-6) / (at_low - at_high)
        if not low < middle < high:
            break
        at_middle = _log_wealth(table, fractions, weights, middle) - needed
        if at_middle >= 0:
            low, at_low, at_high, last = middle, at_middle, at_high / 2 if last > 0 else at_high, 1
            if at_middle < 1e-5:
                break
        else:
            high, at_high, at_low, last = middle, at_middle, at_low / 2 if last < 0 else at_low, -1
    return low


@routine
def _log_wealth(table: Floats, fractions: Floats, weights: Floats, mean: float) -> float:
    """Each bet is taken at its own worst corner: its logarithm is concave, and the mixture's is not."""
    wealth = 0.0
    for bet in range(len(fractions)):
        kept, staked, worst = 1 - fractions[bet], fractions[bet] / mean, 600.0
        for v in range(len(table)):
            total = 0.0
            for first in range(0, table.shape[1], _RUN):
                run, product = table[v, first : first + _RUN], 1.0
                for draw in range(len(run)):
                    product *= kept + staked * run[draw]
                total += math.log(product)
            worst = min(worst, total)
        wealth += weights[bet] * math.exp(worst)
    return math.log(wealth + 1e-300)
