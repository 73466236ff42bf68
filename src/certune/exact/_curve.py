"""The mean loss of many instances, as an exact function of one real hyperparameter."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from certune._algebra.budget import Budget, spending, tick
from certune._algebra.exponentials import Sum, UndecidedError, rational, total
from certune._algebra.zeros import Zero, enclose, zeros
from certune._arrays import Floats, Ints
from certune._errors import InputError
from certune.exact._pieces import ROUNDING, Pieces, UntraceableError, Value, Varying, pieces
from certune.exact._steps import Staircase, Steps

Loss = Callable[[Any], Any]

_GRID = 256  # the parts of the range on which a piece that varies is enclosed
_TIE = 1e-12  # of the way from the floor to H


class Curve(Steps):
    """Cell 2k is the k-th of all the instances' edges, and cell 2k + 1 the interval after it."""

    def __init__(
        self,
        traced: Sequence[tuple[Loss, Pieces]],
        floor: float,
        clip: float,
        draws: Ints | None = None,
    ) -> None:
        self._traced = traced
        self._draws = draws = np.arange(len(traced)) if draws is None else draws
        self._sizes = np.bincount(draws)
        own = [found.exact_edges for _, found in traced]
        self._varies = any(isinstance(value, Varying) for _, found in traced for value in found.values)
        grid = _spaced(own[0][0].nearest, own[0][-1].nearest, _GRID).tolist() if self._varies else []
        self._edges, (*self._places, cuts) = _merged([*own, list(map(Zero.of, grid))])
        members: list[list[Staircase]] = [[] for _ in self._sizes]
        for draw, (_, found), places in zip(draws, traced, self._places, strict=True):
            members[draw].append(self._staircase(found, places, cuts))
        stairs = [_mean(each, floor, clip) for each in members]
        super().__init__(stairs, 2 * len(self._edges) - 1, floor, clip)

    @classmethod
    def trace(
        cls,
        losses: Mapping[str, Loss],
        low: float,
        high: float,
        floor: float,
        clip: float,
        draws: Ints | None = None,
        budget: Budget | None = None,
        run: Callable[[list[Callable[[], Pieces]]], list[Pieces]] = lambda calls: [each() for each in calls],
    ) -> "Curve":
        """`losses` has each instance's loss as a function of the hyperparameter, under the instance's name.

        It raises `UntraceableError` or `BudgetError` unless all are traced: some would not be a fair sample.
        `run` makes the calls that trace them, which it may send to other processes.
        """
        clipped = [partial(_clipped, loss, floor, clip) for loss in losses.values()]
        with spending(budget, "tracing the losses"):
            found = run(
                [partial(_named_pieces, *each, low, high) for each in zip(losses, clipped, strict=True)]
            )
            return cls(list(zip(clipped, found, strict=True)), floor, clip, draws)

    def take(self, instances: Any) -> "Curve":
        """The curve of those instances that a mask marks."""
        kept = np.flatnonzero(instances).tolist()
        draws = np.unique(self._draws[kept], return_inverse=True)[1]
        return Curve([self._traced[at] for at in kept], self.floor, self.clip, draws)

    def losses(self, x: float) -> Floats:
        """Each draw's loss, from the functions themselves in floating point."""
        return self._by_draw([loss(x) for loss, _ in self._traced])

    def agrees(self, x: float) -> bool:
        """Whether floating point gives each draw the loss that its pieces give it."""
        traced = self._by_draw([found(x) for _, found in self._traced])
        return bool((abs(traced - self.losses(x)) <= ROUNDING / 2 * (self.clip - self.floor)).all())

    def _by_draw(self, losses: list[float]) -> Floats:
        means: Floats = np.clip(np.bincount(self._draws, losses) / self._sizes, self.floor, self.clip)
        return means

    def minimiser(self) -> float:
        """A float with the least mean loss that any float was seen to give, both traced and in floating point."""
        for share, tries in self._lows():
            for x in tries:
                if abs(self.losses(x).mean() - self.as_loss(share)) <= ROUNDING * (self.clip - self.floor):
                    return x
        raise UntraceableError(
            "No value gives its traced loss in floating point. Make the loss repeat itself."
        )

    def least(self) -> float:
        return float(self.as_loss(next(self._lows())[0] - self.rounding - _TIE))

    def plot(self, points: int = 400) -> dict[str, list[float]]:
        """Some edges `x` with the mean loss `at` each, and its `low` and `high` strictly between neighbours."""
        x = np.array([edge.nearest for edge in self._edges])
        # The edges on both sides of each mark are kept, so that a long piece is drawn whole.
        after = x.searchsorted(_spaced(x[0], x[-1], points // 2)[1:-1])
        kept = np.unique([0, *after - 1, *after, len(x) - 1])
        lower, upper = self.means(self.lower), self.means(self.upper)
        between = np.column_stack([2 * kept[:-1] + 1, 2 * kept[1:]]).ravel()
        shares = {
            "at": (lower + upper)[2 * kept] / 2,
            "low": np.minimum.reduceat(lower, between)[::2],
            "high": np.maximum.reduceat(upper, between)[::2],
        }
        return {"x": x[kept].tolist()} | {name: self.as_loss(each).tolist() for name, each in shares.items()}

    def _staircase(self, found: Pieces, places: list[int], cuts: list[int]) -> Staircase:
        steps = [(2 * place, at, at) for place, at in zip(places, found.at_edges, strict=True)]
        for value, (start, stop) in zip(found.values, pairwise(places), strict=True):
            if not isinstance(value, Varying):
                steps.append((2 * start + 1, value, value))
                continue
            for left, right in pairwise([start, *(cut for cut in cuts if start < cut < stop), stop]):
                tick()
                ball = enclose(value.form, self._edges[left].number.low, self._edges[right].number.high)
                ends = (
                    (float(ball.lower()), float(ball.upper())) if ball.is_finite() else (-math.inf, math.inf)
                )
                steps.append((2 * left + (left == start), *ends))
        first, lower, upper = map(np.array, zip(*sorted(steps), strict=True))
        return first, lower, upper

    def _lows(self) -> Iterator[tuple[float, list[float]]]:
        """The mean's local infima and some of its values, as rising shares, each with floats that may reach it.

        Of equal ones the widest interval comes first, since its middle is safest from rounding.
        """
        means, x = self.means(self.lower), np.array([edge.nearest for edge in self._edges])
        widths = np.insert(np.zeros(len(x)), np.arange(1, len(x)), np.diff(x))
        found: list[tuple[int, float, float, list[float]]] = []
        for cell in np.lexsort((-widths, np.round(means / _TIE))).tolist():
            while found and found[0][0] < round(means[cell] / _TIE):
                yield heapq.heappop(found)[2:]
            left, right = self._edges[cell // 2], self._edges[(cell + 1) // 2]
            if not self._varies:
                yield means[cell], _inside(left.nearest, right.nearest)
                continue
            for share, rank, tries in self._lows_of(cell, left, right, means[cell]):
                heapq.heappush(found, (round(share / _TIE), rank, share, tries))
        yield from (each[2:] for each in sorted(found))

    def _lows_of(
        self, cell: int, left: Zero, right: Zero, lower: float
    ) -> list[tuple[float, float, list[float]]]:
        """On a cell the mean is one formula, which is least at an end or where its slope vanishes."""
        parts = []
        for (_, found), places, draw in zip(self._traced, self._places, self._draws, strict=True):
            at = bisect_left(places, cell / 2)
            value: Value = found.at_edges[at] if 2 * places[at] == cell else found.values[at - 1]
            form = value.form if isinstance(value, Varying) else Sum.of(rational(value))
            parts.append(form.scaled(1 / rational(int(self._sizes[draw]) * self.draws)))
        mean, start, end = total(parts), left.nearest, right.nearest

        def share(x: Zero) -> float:
            least = float(enclose(mean, x.number.low, x.number.high).lower())
            return max(lower, (least - self.floor) / (self.clip - self.floor))  # `lower`, if `least` is NaN

        if left is right or not mean.varies:
            return [(share(left), start - end, _inside(start, end))]
        # An end is not in the cell, so its limit counts for the infimum, and floats beside it for the minimiser.
        limit, near, far = min((share(left), start, end), (share(right), end, start))
        floats = [
            math.nextafter(near, far),
            *(near + (far - near) / 100**k for k in range(1, 7)),
            *_inside(start, end),
        ]
        lows = [(share(Zero.of(x)), 1.0, [x]) for x in floats if start < x < end]
        try:
            flat = [x for x in zeros(mean.slope, left.number.low, right.number.high) if left < x < right]
        except UndecidedError:
            return [*lows, (lower, 2.0, [])]
        return [
            *lows,
            (limit, 2.0, []),
            *((share(x), 0.0, [x.nearest]) for x in flat),
        ]


def _named_pieces(name: str, loss: Loss, low: float, high: float) -> Pieces:
    try:
        return pieces(loss, low, high)
    except InputError as error:
        raise type(error)(f"On the instance {name!r}: {error.message}") from error.__cause__


def _clipped(loss: Loss, floor: float, clip: float, x: Any) -> Any:
    value = loss(x)
    return min(max(value.item() if isinstance(value, np.ndarray) else value, floor), clip)


def _spaced(low: float, high: float, parts: int) -> Floats:
    return np.unique((np.geomspace if high > 100 * low > 0 else np.linspace)(low, high, parts + 1))


def _merged(rows: Sequence[Sequence[Zero]]) -> tuple[list[Zero], list[list[int]]]:
    """The distinct numbers in order, and where those of each row are among them."""
    every = sorted(
        ((edge, row) for row, edges in enumerate(rows) for edge in edges), key=lambda e: e[0].nearest
    )
    edges: list[Zero] = []
    places: list[list[int]] = [[] for _ in rows]
    try:
        for edge, row in sorted(every, key=lambda each: each[0]):
            if not edges or edges[-1] < edge:
                edges.append(edge)
            places[row].append(len(edges) - 1)
    except UndecidedError as error:
        raise UntraceableError(f"The instances' pieces cannot be put in order: {error}.") from None
    return edges, places


def _mean(members: list[Staircase], floor: float, clip: float) -> Staircase:
    first = np.unique(np.concatenate([member[0] for member in members]))
    rows = [np.clip(ends, floor, clip)[:, own.searchsorted(first, "right") - 1] for own, *ends in members]
    lower, upper = np.mean(rows, axis=0)
    return first, lower, upper


def _inside(start: float, end: float) -> list[float]:
    """A short decimal near the middle, and a number that is less likely to meet a tie in floating point."""
    middle = start + (end - start) / 2
    if start == end:
        return [start]
    return [round(middle, 1 - math.floor(math.log10(end - start))), start + (end - start) / math.e]
