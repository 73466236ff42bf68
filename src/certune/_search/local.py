"""Local moves in a box's coordinates: downhill, off plateaus, and from perturbed points.

The spots hold each loss as its height above the problem's floor, since steps are judged by shares of it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from certune._arrays import Floats, Ints
from certune._search.mean_loss import MeanLoss, WarmStarts
from certune._search.space import Box

_STRIDE = 1.2  # of a walk across a plateau
_FLAT = 1e-4  # a hyperparameter is on a plateau if a step of 1 moves the losses by less than this share
_EDGE_RISE = 10  # a rise this many times what the slopes foretold marks the edge of a plateau
_ROUGH = 5e-4  # a share of the loss
MANY = 16  # hyperparameters, past which trying them one by one costs too much
_ADAM_STEPS = 20


class Spot(NamedTuple):
    """A point that has been evaluated. The slopes are in the coordinates."""

    alpha: Floats
    loss: float
    slope: Floats | None = None
    sensitivity: Floats | None = None


Watcher = Callable[[Spot], None]


class Surface:
    """The loss during one move, with that move's warm starts."""

    def __init__(self, mean: MeanLoss, box: Box, watch: Watcher) -> None:
        self._mean, self._watch, self.box = mean, watch, box
        self.tolerance = mean.tolerance
        self._warm: WarmStarts = {}
        self.lower, self.upper = box.coordinates(box.lower), box.coordinates(box.upper)

    def at(self, alpha: Floats) -> Spot:
        found = self._mean(alpha, self._warm)
        slope, felt = (each if each is None else self.box.slope(alpha, each) for each in found[1:3])
        spot = Spot(alpha, found.loss - self._mean.criterion.floor, slope, felt)
        self._watch(spot)
        return spot

    def at_coordinates(self, point: Floats) -> Spot:
        # exp(log(x)) may miss x, and an edge must be met exactly.
        inside = np.where(point <= self.lower + 1e-9, self.box.lower, self.box.alpha(point))
        return self.at(np.where(point >= self.upper - 1e-9, self.box.upper, inside))


def descend(surface: Surface, alpha: Floats) -> Spot:
    """The best point that a local method meets, starting from `alpha`."""
    best = surface.at(surface.box.clip(alpha))
    while best.loss > 0:
        start, best = best, _one_descent(surface, best)
        # Sensitivities change along the way, so a method that has come far starts again with new ones.
        if best.loss > start.loss * (1 - 100 * surface.tolerance * max(len(alpha) / MANY, 1) ** 2):
            break
    return best


def _one_descent(surface: Surface, start: Spot) -> Spot:
    best, origin = start, surface.box.coordinates(start.alpha)
    if start.loss == 0:
        return start
    if start.sensitivity is None:
        stretch = np.ones(len(origin))
    else:
        # In a penalty's logarithm, curvature is about as large as the slopes: this makes the first step about 1 long.
        stretch = np.sqrt(np.maximum(start.sensitivity / start.loss, _FLAT / 100))

    def visit(position: Floats) -> Spot:
        nonlocal best
        spot = surface.at_coordinates(origin + position / stretch) if position.any() else start
        best = spot if spot.loss < best.loss else best
        return spot

    def loss_and_slope(position: Floats) -> tuple[float, Floats]:
        spot = visit(position)
        assert spot.slope is not None
        return spot.loss / start.loss, spot.slope / (stretch * start.loss)

    limits = scipy.optimize.Bounds((surface.lower - origin) * stretch, (surface.upper - origin) * stretch)
    zero = np.zeros(len(origin))
    if start.slope is None:
        options = {"initial_tr_radius": 1.0, "final_tr_radius": 0.02, "maxfev": 100 * len(origin)}
        scipy.optimize.minimize(
            lambda x: visit(x).loss, zero, method="COBYQA", bounds=limits, options=options
        )
    else:
        options = {"ftol": surface.tolerance / 4, "gtol": 1e-5, "maxls": 5, "maxfun": 300, "maxcor": 20}
        scipy.optimize.minimize(
            loss_and_slope, zero, jac=True, method="L-BFGS-B", bounds=limits, options=options
        )
    return best


def adam(surface: Surface, alpha: Floats) -> Spot:
    """Short steps in every hyperparameter at once, each by its own recent slopes.

    With many hyperparameters, a quasi-Newton step flings some of them past their minimum onto a plateau.
    """
    best = spot = surface.at(alpha)
    mean = square = np.zeros(len(alpha))
    for step in range(1, _ADAM_STEPS + 1):
        if spot.slope is None or spot.loss == 0:
            break
        slope = spot.slope / spot.loss
        mean, square = 0.6 * mean + 0.4 * slope, 0.7 * square + 0.3 * slope**2
        heading = mean / (1 - 0.6**step) / np.sqrt(square / (1 - 0.7**step) + 1e-20)
        spot = surface.at_coordinates(
            surface.box.coordinates(spot.alpha) - 0.6 * (1 - (step - 1) / _ADAM_STEPS) * heading
        )
        best = min(best, spot, key=lambda each: each.loss)
    return best


def leave_plateaus(surface: Surface, alpha: Floats, rng: np.random.Generator) -> Spot:
    """Walk each hyperparameter that no instance feels, such as a group that is always off, until they do.

    One that finds nothing better is left on the edge of the box that its plateau reaches.
    """
    best = surface.at(alpha)
    felt = next(each for each in (best.sensitivity, best.slope, 0 * alpha) if each is not None)
    flat = np.flatnonzero(np.abs(felt) <= _FLAT * best.loss)
    # A few are walked one by one, and many all together.
    subsets = (
        np.array_split(rng.permutation(flat), len(flat) if len(alpha) <= MANY else 1) if len(flat) else []
    )
    for axes in subsets:
        for upward in (False, True):
            best = _walk(surface, best, axes, upward)
    return best


def _walk(surface: Surface, start: Spot, axes: Ints, upward: bool) -> Spot:
    best, origin = start, surface.box.coordinates(start.alpha)
    edge = (surface.upper if upward else surface.lower)[axes]
    strides = min(math.ceil(float(np.abs(edge - origin[axes]).max()) / _STRIDE - 1e-6), 40)

    def visit(stride: float) -> Spot:
        nonlocal best
        moved = origin.copy()
        moved[axes] += (edge - origin[axes]) * stride / strides
        spot = surface.at_coordinates(moved)
        on_edge = stride == strides and (upward or spot.loss < start.loss * (1 - 1e-12))
        if spot.loss < best.loss * (1 - surface.tolerance) or (
            on_edge and spot.loss <= best.loss * (1 + 1e-12)
        ):
            best = spot
        return spot

    def is_level(one: Spot, other: Spot) -> bool:
        return abs(one.loss - other.loss) <= surface.tolerance / 10 * one.loss

    last, at_edge = start, None
    for stride in range(1, strides + 1):
        before, last = last, visit(stride)
        if last.loss > best.loss * (1 + 10 * _FLAT):
            # Where a plateau ends abruptly, a narrow dip may lie along its edge.
            if (
                before.sensitivity is not None
                and before.sensitivity[axes].max() * _EDGE_RISE < last.loss - before.loss
            ):
                for part in (0.2, 0.4, 0.6, 0.8):
                    visit(stride - part)
            break
        # A penalty that has switched its group off keeps it off, and one look at the edge shows that.
        if upward and stride < strides and is_level(before, last):
            at_edge = at_edge or visit(strides)
            if is_level(last, at_edge):
                break
    return best


def is_rough(spot: Spot, box: Box) -> bool:
    """Whether a descent stopped on a kink so sharp that deeper minima may lie close by."""
    if spot.slope is None or len(spot.alpha) > MANY:
        return False
    held = ((spot.alpha <= box.lower) & (spot.slope > 0)) | ((spot.alpha >= box.upper) & (spot.slope < 0))
    return bool(np.linalg.norm(spot.slope[~held]) > _ROUGH * spot.loss)


def restart(surface: Surface, alpha: Floats) -> Spot:
    """Descend from the most promising few of some points around `alpha`. The answer may be worse than it."""
    origin, size = surface.box.coordinates(alpha), len(alpha)
    shifts = [length * np.ones(size) for length in (-0.9, -0.45, 0.45, 0.9)]
    shifts += [length * axis for axis in np.eye(size) for length in (-3.0, -0.7, 0.7)]
    moved = (np.clip(origin + shift, surface.lower, surface.upper) for shift in shifts)
    probes = [surface.at_coordinates(each) for each in moved if np.abs(each - origin).max() > 0.1]
    on_diagonal, others = (
        probes[:4],
        [spot for spot in probes[4:] if not _on_one_plateau(surface.box, spot, origin)],
    )
    starts = [min(some, key=lambda spot: spot.loss) for some in (on_diagonal, others) if some]
    return min(
        (_one_descent(surface, start) for start in starts),
        key=lambda spot: spot.loss,
        default=surface.at(alpha),
    )


def _on_one_plateau(box: Box, spot: Spot, origin: Floats) -> bool:
    moved = np.abs(box.coordinates(spot.alpha) - origin) > 0.1
    return spot.sensitivity is not None and bool(spot.sensitivity[moved].max() <= _FLAT * spot.loss)
