"""A data set's minorants, clipped and averaged exactly as its losses are."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from certune._arrays import Floats, Ints
from certune._compile import kernel
from certune._data.instance_set import InMemory
from certune._errors import InputError
from certune._proving.clock import Clock
from certune._search.criterion import Criterion
from certune._search.minorant import UNIT_ROUNDOFF, Surveyor
from certune._search.space import Box
from certune._threads import in_parallel

MOST_BYTES = 2**31  # of the minorants' own states
_CELLS_IN_A_BATCH = 2**22
_PROBLEMS_IN_A_BATCH = 512
_CELLS_IN_A_TABLE = 2**24  # corners times draws, for one box
_CELLS_IN_A_JOB = 2**18


class Means(NamedTuple):
    """A survey of B boxes, averaged within each draw."""

    values: Floats  # (B, draws, 2^k)
    points: Floats  # (B, K, tuned)
    losses: Floats  # (B, draws, K)
    blame: Floats  # (B, k)
    cuts: Floats  # (B, tuned)
    unbounded: Ints  # (B,): the problems that have only the trivial minorant


class _Batch(NamedTuple):
    minorant: Surveyor
    divisors: Floats
    draws: Ints
    shares: Floats


class Relaxation:
    """`draws` and `shares` give each instance's mean, numbered from 0, and its weight in that mean."""

    def __init__(
        self, criterion: Criterion, data: InMemory, box: Box, clip: float | None, draws: Ints, shares: Floats
    ) -> None:
        self._name, self._minorants = criterion.name, criterion.minorants
        self._width = self._minorants.width if self._minorants else 0
        self._data, self._clip = data, math.inf if clip is None else clip
        self._draws, self._shares = draws, shares
        self.box, self.axes = box, np.flatnonzero(box.lower < box.upper)
        self.draw_count, self.problems = int(draws.max()) + 1, len(data) * data.split.folds
        self._batches: list[_Batch] = []
        self._left_out = self.problems
        self.weakness = "the time ran out before its minorants were ready"
        """Why some problems may have only the trivial minorant."""

    @property
    def is_trivial(self) -> bool:
        return not self._batches

    @property
    def effort(self) -> int:
        """A rough count of the operations that one box takes. It does not depend on the machine."""
        return (
            sum(batch.minorant.effort for batch in self._batches) + (self.problems << len(self.axes)) * 1000
        )

    @property
    def boxes_in_a_job(self) -> int:
        """Enough to hide Python's overhead, and few enough to stay in the cache and to see the clock."""
        cells = min(self.problems, _PROBLEMS_IN_A_BATCH) * (2 ** len(self.axes) + self._width * 3)
        return int(np.clip(_CELLS_IN_A_JOB // max(cells, self.draw_count * 2 ** len(self.axes)), 1, 32))

    def prepare(self, threads: int, clock: Clock) -> None:
        k = len(self.axes)
        if self._minorants is None:
            self.weakness = f"the model {self._name} has no minorant"
            return
        if k > Surveyor.most_axes or self.draw_count * 2**k > _CELLS_IN_A_TABLE:
            self.weakness = _too_many(k)
            return
        largest = int(self._data.counts.max()) * self._data.split.folds * self._width
        if 8 * largest > MOST_BYTES // 4:  # a minorant makes a few dense copies of its rows
            self.weakness = _too_large()
            return
        batches: list[_Batch] = []
        used, weakness = 0, None
        for batch in self._each_batch(threads, clock):
            if isinstance(batch, str):
                weakness = batch
            elif (used := used + batch.minorant.held_bytes) > MOST_BYTES:
                weakness = _too_large()
            else:
                batches.append(batch)
            if used > MOST_BYTES or not batches:
                break
        peers = [batch.minorant for batch in batches]
        for minorant in peers:
            minorant.meet(peers)
        self._left_out = self.problems - sum(len(batch.draws) for batch in batches)
        self._batches, self.weakness = batches, weakness or peers[0].weakness

    def survey(self, lower: Floats, upper: Floats, clock: Clock) -> Means:
        assert self._minorants is not None
        boxes, k, is_tuned = len(lower), len(self.axes), np.isnan(self._minorants.fixed)
        axes, ends = np.flatnonzero(is_tuned)[self.axes], np.tile(self._minorants.fixed, (2, boxes, 1))
        ends[:, :, is_tuned] = lower, upper
        widths, means = np.log(upper / lower)[:, self.axes].copy(), None
        widths /= widths.sum(axis=1, keepdims=True) + 1e-300
        for minorant, divisors, draws, shares in self._batches:
            clock.check()
            found = minorant.survey(ends[0], ends[1], axes)
            if found.values.shape != (wanted := (boxes, len(draws), 2**k)):
                raise InputError(
                    f"A minorant's at_corners must return the shape {wanted}, not {found.values.shape}."
                )
            if means is None:
                means = Means(
                    np.zeros((boxes, self.draw_count, 2**k)),
                    found.points[:, :, is_tuned],
                    np.zeros((boxes, self.draw_count, found.points.shape[1])),
                    np.zeros((boxes, k)),
                    found.cuts[:, is_tuned],
                    np.full(boxes, self._left_out),
                )
            _add(
                (found.values, found.losses, found.blame),
                (divisors, draws, shares),
                self._clip,
                UNIT_ROUNDOFF * (2 * self.problems + 16),
                widths,
                (means.values, means.losses, means.blame, means.unbounded),
            )
        assert means is not None
        return means

    def _each_batch(self, threads: int, clock: Clock) -> Iterator[_Batch | str]:
        """A few at a time, so that the rows of only a few are ever in memory."""
        data, width = self._data, self._width
        cells = (data.counts + min(width, 512)) * (width + 1)
        load = np.cumsum(np.maximum(cells / _CELLS_IN_A_BATCH, 1 / _PROBLEMS_IN_A_BATCH) * data.split.folds)
        edges = np.unique([0, *np.searchsorted(load, np.arange(1, load[-1]), side="right"), len(data)])
        pieces = [slice(start, stop) for start, stop in pairwise(edges.tolist())]
        for start in range(0, len(pieces), threads):
            clock.check()
            yield from in_parallel(self._batch, pieces[start : start + threads], threads)

    def _batch(self, piece: slice) -> _Batch | str:
        """A batch, or the reason why there is none."""
        assert self._minorants is not None
        (minorant, divisors), folds = self._minorants.of(self._data.take(piece)), self._data.split.folds
        if isinstance(minorant, str):
            return minorant
        if minorant.most_axes < len(self.axes):
            return minorant.weakness if minorant.most_axes < 0 else _too_many(len(self.axes))
        draws, shares = np.repeat(self._draws[piece], folds), np.repeat(self._shares[piece] / folds, folds)
        return _Batch(minorant, divisors, draws, shares)


def _too_large() -> str:
    return f"the minorants would take more than {MOST_BYTES / 2**30:g} GiB"


def _too_many(k: int) -> str:
    return f"a box in {k} hyperparameters has too many corners; fix some of them, or group more columns"


@kernel
def _add(
    survey: tuple[Floats, Floats, Floats],
    batch: tuple[Floats, Ints, Floats],
    clip: float,
    rounding: float,
    widths: Floats,
    means: tuple[Floats, Floats, Floats, Ints],
) -> None:
    values, losses, blame = survey
    divisors, draws, shares = batch
    value_sums, loss_sums, blame_sums, unbounded = means
    count, points, k = values.shape[2], losses.shape[2], blame.shape[2]
    for box in range(len(values)):
        for criterion in range(len(draws)):
            draw, share, scale = draws[criterion], shares[criterion], 1 / divisors[criterion]
            size = level = loss = blamed = 0.0
            for v in range(count):
                size += abs(values[box, criterion, v] * scale)
                level += min(values[box, criterion, v] * scale, clip) / count
            # One minorant serves the whole box: this one or 0, never the larger at each corner.
            if size < math.inf and level > 0:
                for v in range(count):
                    value = min(values[box, criterion, v] * scale, clip)
                    value_sums[box, draw, v] += share * (value - rounding * abs(value))
            else:
                unbounded[box] += not size < math.inf
                level = 0.0
            for point in range(points):
                estimate = losses[box, criterion, point] * scale
                estimate = min(estimate, clip) if abs(estimate) < math.inf else 0.0
                loss_sums[box, draw, point] += share * estimate
                loss += estimate / points
            for a in range(k):
                blamed += blame[box, criterion, a] * scale
            known = size < math.inf and 0 < blamed < math.inf
            slack = max(loss - level, 0.0)
            # Slack that the minorant does not account for, such as its rounding allowance, goes by width.
            explained = min(slack, 2 * blamed) if known else 0.0
            for a in range(k):
                own = explained * (blame[box, criterion, a] * scale / blamed) if known else 0.0
                blame_sums[box, a] += share * (own + (slack - explained) * widths[box, a])
