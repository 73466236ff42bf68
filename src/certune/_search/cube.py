"""Settings as points of the unit cube, and new points near given ones."""

import math

import numpy as np

from certune._arrays import Floats
from certune._search.domain import Domain
from certune._search.parameters import Choice, Values
from certune._search.space import Space
from certune._search.trials import Candidate

_DIGITS = 5  # of a range's width: a value should be short enough to read


class Cube:
    """An option has the middle of an equal share of its axis. An inactive hyperparameter has its usual value."""

    def __init__(self, domain: Domain) -> None:
        self.domain, self._space = domain, Space(domain.space)
        kinds, box = domain.space.values(), self._space.box
        self.options = np.array([len(each.options) if isinstance(each, Choice) else 0 for each in kinds])
        self._whole = np.array([isinstance(each, Choice) or each.integer for each in kinds])
        self._low = box.coordinates(box.lower) - 0.5 * (self.options > 0)
        self._width = box.coordinates(box.upper) + 0.5 * (self.options > 0) - self._low
        self._points: dict[Candidate, Floats] = {}
        self.usual = self._point(domain.usual)

    def point(self, candidate: Candidate) -> Floats:
        if candidate not in self._points:
            self._points[candidate] = self._point(self.domain.usual | candidate.values)
        return self._points[candidate]

    def _point(self, values: Values) -> Floats:
        return self._of_alpha(self._space.alpha(values))

    def _of_alpha(self, alpha: Floats) -> Floats:
        shares: Floats = (self._space.box.coordinates(alpha) - self._low) / self._width
        return shares.clip(0, 1)

    def _alpha(self, points: Floats) -> Floats:
        alpha = self._space.box.alpha(self._low + self._width * points)
        return np.where(self._whole, np.rint(alpha), alpha)

    def snapped(self, points: Floats) -> Floats:
        return np.where(self._whole, self._of_alpha(self._alpha(points)), np.clip(points, 0, 1))

    def setting(self, point: Floats, parent: Candidate) -> Values:
        """Where the point is its parent's, so is the value, to the last digit."""
        values, moved = self.domain.usual | parent.values, np.flatnonzero(point != self.point(parent))
        kinds, is_usual = list(self.domain.space.items()), (point == self.usual).tolist()
        for at, own in zip(moved.tolist(), self._alpha(point)[moved].tolist(), strict=True):
            name, each = kinds[at]
            if is_usual[at]:
                values[name] = self.domain.usual[name]
            elif isinstance(each, Choice):
                values[name] = each.options[int(own)]
            else:
                size = min(each.high - each.low, own if each.log else math.inf)
                short = int(own) if each.integer else round(own, _DIGITS - math.floor(math.log10(size)))
                values[name] = min(max(short, each.low), each.high)
        return self.domain.active(values)

    def distances(self, points: Floats) -> Floats:
        """From the usual values, along each axis."""
        apart = np.abs(points - self.usual)
        return np.where(self.options > 0, 0.5 * (apart > 1e-9), apart)

    def varied(self, parents: list[Candidate], favourites: Floats, rng: np.random.Generator) -> Floats:
        """A point for each parent, in which a few active values have taken a step or been drawn anew."""
        own = {each: [name in each.values for name in self.domain.space] for each in dict.fromkeys(parents)}
        points, active = (
            np.array([self.point(each) for each in parents]),
            np.array([own[each] for each in parents]),
        )
        shape, count = points.shape, len(self.options)
        changes = np.exp(rng.uniform(0, math.log(2 + count / 2), (len(points), 1)))
        turn = np.where(active, rng.random(shape), 2).argsort(axis=1).argsort(axis=1)
        steps = rng.normal(size=shape) * rng.choice([0.005, 0.03, 0.1, 0.25, 0.25], (len(points), 1))
        way, drawn = rng.random(shape), rng.random(shape)
        new = np.where((way < 0.25) | (self.options > 0), drawn, points + steps)
        new = np.where(way > 0.7, favourites, np.where(way > 0.65, self.usual, new))
        # A value that a change may switch on must not always start from the same place.
        moves = np.where(active, turn < changes.astype(int), rng.random(shape) < 0.5 / count)
        return np.where(moves, self.snapped(np.where(active, new, drawn)), points)

    def leap(self, parent: Candidate, rng: np.random.Generator) -> Floats:
        """Many values drawn anew, most often near the ends of their ranges: no model can see past a plateau."""
        count = len(self.options)
        drawn = np.where(self.options > 0, rng.random(count), rng.beta(0.4, 0.4, count))
        moves = rng.random(count) < rng.uniform(0.4, 1) * min(1, 8 / count)
        return np.where(moves, self.snapped(drawn), self.point(parent))
