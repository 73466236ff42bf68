"""A model of zeros: a period has a value with some chance, and that value is lognormal. It follows Croston's idea."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from certune._arrays import Floats

_REMEMBERED, _FEWEST_PERIODS = 8, 20  # about so many values that are not 0, and periods, decide the chance
_USUAL_VARIATION = 0.5  # the squared coefficient of variation of amounts, which counts as one more value


class Intermittent(NamedTuple):
    """In units of each series' size."""

    chance: Floats  # (windows, steps)
    amount: Floats  # likewise: the mean of a value that is not 0
    spread: Floats  # of its logarithm
    suitability: Floats  # the logit of its share in a forecast, before tuning

    @classmethod
    def of(
        cls, relative: Floats, adjusted: Floats, effects: Floats, least: Floats, lag: int
    ) -> "Intermittent":
        """`adjusted` lacks the known effects, and `effects` are those ahead. No amount is below the `least`.

        A few returns count as zeros.
        """
        chance, amount = np.zeros((2, *effects.shape))
        spread, suitability = np.zeros(len(relative)), np.full(len(relative), -np.inf)
        own = np.flatnonzero(
            (relative == 0).any(axis=1)
            & (relative > 0).any(axis=1)
            & (4 * (relative < 0).sum(axis=1) <= (relative > 0).sum(axis=1))
        )
        values, seen, least = np.fmax(relative[own], 0), relative[own] == relative[own], least[own]
        counts, positive = seen.sum(axis=1), (values > 0).sum(axis=1)
        memory = np.maximum(_REMEMBERED * counts / positive, _FEWEST_PERIODS)
        weights = seen * np.exp(-np.arange(seen.shape[1])[::-1] / memory[:, None])
        share = (weights * (values > 0)).sum(axis=1) / weights.sum(axis=1)
        mean = (weights * values).sum(axis=1) / (share * weights.sum(axis=1))
        variation = (values**2).sum(axis=1) * positive / values.sum(axis=1) ** 2 - 1
        usual = _USUAL_VARIATION * np.maximum(1 - least / mean, 0)
        spread[own] = np.sqrt(np.log1p(np.maximum(positive * variation + usual, 0) / positive))
        factor = np.maximum(1 + effects[own], 0.1)
        chance[own] = 1 - (1 - share[:, None]) ** factor
        amount[own] = (share * mean)[:, None] * factor / np.maximum(chance[own], 1e-300)
        # Values that come by chance change by about twice their share of zeros. A timetable's change less.
        zeros, change = 1 - positive / counts, np.full(len(own), np.inf)
        for each in {1, lag}:
            sizes = np.abs(adjusted[own, each:] - adjusted[own, :-each])
            pairs = (sizes == sizes).sum(axis=1)
            change = np.minimum(change, (np.nansum(sizes, axis=1) + 4) / (pairs + 2))
        suitability[own] = 12 * (zeros - 0.7) + 6 * np.log(np.minimum(change / (1.6 * zeros), 1))
        return cls(chance, amount, spread, suitability)

    def quantiles(self, scores: Floats) -> Floats:
        """(scores, windows, steps)."""
        found, own = np.zeros((len(scores), *self.chance.shape)), np.flatnonzero(self.suitability > -np.inf)
        above, spread = (
            ndtr(-scores)[:, None, None] / np.maximum(self.chance[own], 1e-300),
            self.spread[own, None],
        )
        sizes = self.amount[own] * np.exp(-spread * ndtri(above.clip(1e-300, 1 - 1e-9)) - spread**2 / 2)
        found[:, own] = np.where(above < 1, sizes, 0)
        return found
