"""An alarm for losses that have left a certified bound. docs/proofs/statements.md has the proof."""

import numpy as np

from certune._arrays import Floats

_FRACTIONS = np.array([0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95])


def evidence(ratios: Floats) -> Floats:
    """After each period, from the periods' mean losses over the bound.

    While each ratio's expectation given the past is at most 1, this ever reaches 1/δ with a chance of at most δ.
    """
    wealth, found = np.full(len(_FRACTIONS), -np.inf), np.empty(len(ratios))  # in logarithms
    for period, ratio in enumerate(ratios, 1):
        wealth = np.logaddexp(wealth, -np.log(period * (period + 1))) + np.log1p(_FRACTIONS * (ratio - 1))
        found[period - 1] = np.exp(np.minimum(wealth, 600)).mean() + 1 / (period + 1)
    return found
