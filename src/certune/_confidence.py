"""A lower confidence bound on a mean, by betting (Waudby-Smith and Ramdas, 2024).

docs/proofs/statements.md has the proof. Every choice here depends on the number of draws, on delta and on
what the caller expected beforehand, never on the values.
"""

import math

import numpy as np
from numpy.typing import NDArray

FEWEST_DRAWS = 10  # held-out ones, for any statement
_LARGE_FRACTIONS = (0.5, 0.7, 0.9, 0.99)
_FAVOURED_WEIGHT = 0.95
_AT_A_TIME = 2**12  # draws, whose stakes stay in the cache
_STEP = 2.0**-34  # a bound is a multiple of this share of the sample mean
# Covers the rounding of a sum of logarithms, per draw, so that rounding never rejects a mean.
_LOG_ALLOWANCE = 1e-13


def bets(
    draws: int, delta: float, expected: float | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The fractions staked, and their weights, which sum to 1.

    `expected` is a guess at (mean − floor) / spread, from other draws. A wrong one costs width, never validity.
    """
    # The best fraction is near sqrt(2 ln(1/delta) / N) · (mean − floor) / spread.
    fraction = math.sqrt(-2 * math.log(delta) / draws) / 2
    small = []
    while fraction < 0.4:
        small.append(fraction)
        fraction *= 2
    fractions = np.array([*small, *_LARGE_FRACTIONS])
    weights = np.full(len(fractions), 1 / len(fractions))
    favoured = math.sqrt(-2 * math.log(delta) / draws) * (math.inf if expected is None else expected)
    if favoured >= _LARGE_FRACTIONS[0]:  # that rule ignores how dearly a large stake pays for one loss of H
        return fractions, weights
    return np.append(fractions, favoured), np.append(weights * (1 - _FAVOURED_WEIGHT), _FAVOURED_WEIGHT)


def refutes(values: NDArray[np.float64], mean: float, delta: float, expected: float | None = None) -> bool:
    """For independent `values` ≥ 0 with an expectation of at most `mean`, true with a chance of at most `delta`."""
    return _surplus(mean, values, delta, expected) >= 0


def _surplus(mean: float, values: NDArray[np.float64], delta: float, expected: float | None) -> float:
    """The log of the wealth, less the log of what refutes."""
    fractions, weights = bets(len(values), delta, expected)
    wealth = np.zeros(len(fractions))
    # Eight draws share a logarithm. The cap keeps their product finite, and can only lower the wealth.
    gains = np.append(np.minimum(values / mean - 1, 1e30), np.zeros(-len(values) % 8))
    for start in range(0, len(gains), _AT_A_TIME):
        factors = 1 + gains[start : start + _AT_A_TIME].reshape(8, 1, -1) * fractions[:, None]
        wealth += np.log(factors.prod(axis=0)).sum(axis=1)
    needed = -math.log(delta) + _LOG_ALLOWANCE * len(values)
    return float(np.logaddexp.reduce(wealth + np.log(weights)) - needed)


def lower_confidence_bound(
    values: NDArray[np.float64], floor: float, delta: float, expected: float | None = None
) -> float:
    """A number that is at most the mean of independent `values` ≥ `floor`, with probability 1 − `delta`."""
    excess = np.asarray(values, dtype=np.float64) - floor
    if not (np.isfinite(excess).all() and (excess >= 0).all()):
        raise ValueError("A confidence bound needs finite values that are not below their floor.")
    if not excess.any():
        return floor
    mean = float(excess.mean())
    excess = excess / mean

    # Wealth falls as the candidate rises, and is at most 1 at the sample mean.
    from scipy.optimize import brentq

    gap = min(0.5, 8 / math.sqrt(len(excess)))
    while not refutes(excess, low := max(1 - gap, _STEP), delta, expected):
        if low == _STEP:
            return floor
        gap *= 2
    root = brentq(_surplus, low, 1, (excess, delta, expected), xtol=_STEP / 1024, disp=False)
    low = math.floor(root / _STEP) * _STEP
    while not refutes(excess, low, delta, expected):
        low -= _STEP
    return max(floor, math.nextafter(floor + low * mean, -math.inf))
