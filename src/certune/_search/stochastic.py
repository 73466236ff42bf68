"""Descent on gradients of small samples, for hundreds of hyperparameters that need no box."""

from collections.abc import Callable

import numpy as np

from certune._arrays import Floats

_MOMENTUM, _MEMORY = 0.9, 0.99
_SMALL = 1e-3  # a slope below which a step shrinks with it, so that what hardly matters hardly moves


def adam(
    sampled: Callable[[Floats], tuple[float, Floats]], start: Floats, steps: int, rate: float, longest: float
) -> tuple[Floats, list[float]]:
    """The last point and each step's loss, by Kingma and Ba's rule with a rate that falls to zero.

    A gradient is shortened to `longest`, so that one wild sample does not decide many steps.
    """
    point, mean, square, losses = start, np.zeros_like(start), np.zeros_like(start), []
    for step in range(1, steps + 1):
        loss, gradient = sampled(point)
        gradient = gradient * longest / max(float(np.linalg.norm(gradient)), longest)
        mean, square = (
            mean + (1 - _MOMENTUM) * (gradient - mean),
            square + (1 - _MEMORY) * (gradient**2 - square),
        )
        direction = mean / (1 - _MOMENTUM**step) / (np.sqrt(square / (1 - _MEMORY**step)) + _SMALL)
        point = point - rate * (1 + np.cos(np.pi * step / steps)) / 2 * direction
        losses.append(loss)
    return point, losses
