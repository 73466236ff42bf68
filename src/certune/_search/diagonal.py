"""A start for a search in positive numbers of one kind, such as penalties: the best single value for all."""

from functools import partial

import numpy as np
import scipy

from certune._search.local import Spot, Surface
from certune._search.mean_loss import MeanLoss
from certune._search.search import SAMPLE, Search
from certune._search.space import Box


def ends(box: Box) -> tuple[float, float]:
    return float(box.lower.min()), float(box.upper.max())


def best_shared(search: Search, mean: MeanLoss, *, precise: bool = True) -> Spot:
    """From the box's lowest edge to its highest, so the answer may lie outside the box."""

    def along(loss: MeanLoss, low: float, high: float, precise: bool) -> Spot:
        cube = Box(*(np.full(len(search.box.lower), end) for end in (low, high)))
        return search.move(loss, partial(_best_on_diagonal, precise=precise), cube)

    low, high = ends(search.box)
    sample = mean.sample(SAMPLE)
    whole = sample.instances == mean.instances
    best = along(sample, low, high, precise and whole)
    if precise and not whole:
        near = max(low, best.alpha[0] / 10), min(high, best.alpha[0] * 10)
        best = along(mean, *near, True)
        if best.alpha[0] in near and best.alpha[0] not in (low, high):  # the sample misled
            best = along(mean, low, high, True)
    return best


def best_from_shared(search: Search, mean: MeanLoss, *, restarts: bool = True) -> Spot:
    """The whole search, from a rough shared value."""
    start = best_shared(search, mean.clipped(None).sample(SAMPLE), precise=False)
    return search.best(mean, start.alpha, restarts=restarts)


def _best_on_diagonal(surface: Surface, *, precise: bool) -> Spot:
    low, high = float(surface.lower[0]), float(surface.upper[0])
    seen = []

    def loss(log: float) -> float:
        seen.append(surface.at_coordinates(np.full(len(surface.lower), log)))
        return seen[-1].loss

    grid = np.linspace(high, low, min(2 + int((high - low) / (1.0 if precise else 2.3)), 80))
    best = int(np.argmin([loss(log) for log in grid]))
    if precise and low < high:
        around = grid[min(best + 1, len(grid) - 1)], grid[max(best - 1, 0)]
        scipy.optimize.minimize_scalar(loss, bounds=around, method="bounded", options={"xatol": 3e-3})
    return min(seen, key=lambda spot: spot.loss)
