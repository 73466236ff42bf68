"""The loss along each positive hyperparameter, for the report."""

import numpy as np

from certune._arrays import Floats
from certune._errors import ConvergenceError
from certune._search.mean_loss import MeanLoss, WarmStarts
from certune._search.space import Space
from certune._store.record import Diagnostics, Profile

_FACTORS = (3.0, 15.0, 200.0)  # from the tuned value, each way; then comes the box's edge
_LEVEL, _STEEP = 1e-4, 1.25
_MOST_PROFILES = 24
_INSTANCES_IN_ALL_PROFILES = 1500


def profiles(space: Space, alpha: Floats, sample: MeanLoss, most_instances: int | None = None) -> Diagnostics:
    box, names = space.box, list(space.ranges)
    places = {name: at for name in names if np.asarray(box.log)[at := space.places[name].start]}
    affordable = _INSTANCES_IN_ALL_PROFILES // min(max(len(places), 1), _MOST_PROFILES)
    sample = sample.sample(min(affordable, most_instances or affordable))
    tuned = sample(alpha)
    felt = np.zeros(len(alpha)) if tuned.sensitivity is None else alpha * tuned.sensitivity
    most_felt = set(sorted(places, key=lambda name: -felt[places[name]])[:_MOST_PROFILES])
    found = {}
    for name in filter(most_felt.__contains__, names):
        place = places[name]
        losses = {float(alpha[place]): tuned.loss}
        for edge in (box.lower[place], box.upper[place]):
            losses |= _walk(sample, alpha, place, float(edge), tuned.loss)
        found[name] = Profile(sorted(losses), [losses[value] for value in sorted(losses)])
    return Diagnostics(found, sample.instances)


def _walk(sample: MeanLoss, alpha: Floats, place: int, edge: float, tuned: float) -> dict[float, float]:
    """The loss as one hyperparameter goes to an edge of the box, in ever longer steps."""
    start, moved, last = float(alpha[place]), alpha.copy(), tuned
    steps = [start * factor if edge > start else start / factor for factor in _FACTORS]
    pending = [value for value in steps if min(start, edge) < value < max(start, edge)] + [edge] * (
        edge != start
    )
    losses: dict[float, float] = {}
    warm: WarmStarts = {}
    while pending:
        moved[place] = value = pending.pop(0)
        try:
            losses[value] = loss = sample(moved.copy(), warm).loss
        except ConvergenceError:  # far from the tuned alpha, and so no reason to lose the result
            break
        # Points on a plateau, or far above the tuned loss, add nothing to the picture.
        if abs(loss - last) <= _LEVEL * tuned or loss > _STEEP * tuned:
            pending = pending[-1:]
        last = loss
    return losses
