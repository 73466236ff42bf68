"""An alarm for losses that have risen, or totals that are off. docs/proofs/statements.md has the proof."""

import numpy as np

from certune._arrays import Floats

LEVEL = 1.5  # times the usual loss
_BIAS = 0.25  # of a period's root mean square error
_FRACTIONS = np.array([0.6, 0.99])
_WEIGHTS = np.array([0.7, 0.15, 0.15])


def evidence(ratios: Floats, biases: Floats) -> Floats:
    """(periods, 3): for a higher loss, for totals that are too low, and for ones that are too high.

    `ratios` are the mean losses over their level, and `biases` the mean errors over their root mean squares. While
    the first have expectations of at most 1 and the second within ±_BIAS, the sum of the three takes at least A
    periods on average to reach A (Shiryaev and Roberts).
    """
    wealth, found = np.zeros((3, len(_FRACTIONS))), np.empty((len(ratios), 3))
    for period, stakes in enumerate(
        np.column_stack([ratios, (1 + biases) / (1 + _BIAS), (1 - biases) / (1 + _BIAS)])
    ):
        wealth = np.minimum((wealth + 1) * (1 + np.outer(np.minimum(stakes, 1e100) - 1, _FRACTIONS)), 1e100)
        found[period] = _WEIGHTS * wealth.mean(axis=1)
    return found
