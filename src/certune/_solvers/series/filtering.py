"""A robust Kalman filter of many histories under eight models each, and the exact slopes of what it returns.

An innovation is shrunk where it is far beyond the scale so far, unless the one before was too: a spike then counts
little, and a change of level counts in full from its second period.
"""

from typing import NamedTuple

import numpy as np

from certune._arrays import Flags, Floats, Ints
from certune._compile import kernel, leaf
from certune._solvers import lanes
from certune._solvers.lanes import load, root, splat, store
from certune._solvers.series.gains import (
    DRIFT,
    WAVES,
    add,
    advance,
    forget,
    forget_back,
    observed,
    observed_back,
    project_back,
    record,
    riccati,
    riccati_back,
    step_back,
)

MEMORIES = 3
SETTINGS = 3  # of one history under one model: the drift's mean, the squared threshold, and the scale's prior
PRIOR_PERIODS = 2.0  # that this prior counts for
_DRIFT, _THRESHOLD, _PRIOR = range(SETTINGS)
_TAPE = 8


class Histories(NamedTuple):
    values: Floats
    """(histories, periods), ending together. Each is 0 in its first period, and NaN in a gap."""
    lengths: Ints
    waves: Floats  # (periods + steps, an even number)
    discounts: Floats  # (MEMORIES,): of the sums over the periods. The second one's scale finds the spikes.
    steps: int


class Filtered(NamedTuple):
    means: Floats  # (histories, steps, 8)
    variances: Floats  # likewise, in units of the scale
    squares: Floats  # (histories, MEMORIES, 8): discounted sums of the standardised innovations' squares
    determinants: Floats  # likewise, of their variances' logarithms


def parts(packed: Floats, steps: int) -> Filtered:
    edges = 2 * steps, 2 * steps + MEMORIES
    return Filtered(
        packed[:, :steps], packed[:, steps : edges[0]], packed[:, edges[0] : edges[1]], packed[:, edges[1] :]
    )


def filtered(system: Floats, settings: Floats, histories: Histories, exact: bool) -> Floats:
    """The `parts` in one array. Unless it is `exact`, a history with gaps takes the gains of one without."""
    values, lengths, waves, discounts, steps = histories
    n, periods = WAVES + waves.shape[1], int(lengths.max()) + steps
    found = lanes.empty(len(values), 2 * (steps + MEMORIES))
    work = lanes.empties((n, n), (periods, 3 * n + 2), (periods,), (n,), (periods, _TAPE))
    own = exact & (np.count_nonzero(values == values, axis=1) < lengths)
    order, seen = np.lexsort((-lengths, own)), np.empty(periods, dtype=bool)
    system, settings = map(np.ascontiguousarray, (system, settings))
    _forward(system, settings, values, lengths, waves, discounts, order, own, seen, found, *work)
    return found


def slopes(system: Floats, settings: Floats, histories: Histories, outer: Floats) -> tuple[Floats, Floats]:
    """A loss's slopes in the `system` and the `settings`, from those in what `filtered` returns when not exact."""
    values, lengths, waves, discounts, steps = histories
    n, periods = WAVES + waves.shape[1], int(lengths.max()) + steps
    work = lanes.empties((n, n), (periods, 3 * n + 2), (periods,), (n,), (periods, _TAPE), (periods, n + 1))
    in_system, in_settings = lanes.empties((len(system),), (len(values), SETTINGS))
    system, settings, outer = *map(np.ascontiguousarray, (system, settings)), np.array(outer, order="C")
    order, seen = np.argsort(lengths, kind="stable"), np.arange(periods) < lengths.max()
    _backward(
        system, settings, values, lengths, waves, discounts, order, outer, seen, in_system, in_settings, *work
    )
    in_system[-2:] /= system[-2:]
    return in_system, in_settings


@leaf
def _filter(
    system: Floats,
    settings: Floats,
    values: Floats,
    waves: Floats,
    discounts: Floats,
    gains: Floats,
    state: Floats,
    tape: Floats,
) -> None:
    """The state after one history. The tape gets each period's damped states, innovation, scale and count."""
    n, row = len(state), gains.shape[1]
    for i in range(n):
        store(state, i, 0.0)
    store(state, DRIFT, load(settings, _DRIFT))
    threshold, prior = load(settings, _THRESHOLD), PRIOR_PERIODS * load(settings, _PRIOR)
    total, before, count = splat(0.0), splat(0.0), 0.0
    for t in range(1, len(values)):
        advance(state, 0, 1, system)
        innovation = values[t] - observed(state, 0, waves, t)
        record(tape, t, state, innovation)
        if np.isnan(values[t]):
            total *= discounts[1]
            count *= discounts[1]
            store(tape, t * _TAPE + 3, 0.0)
            continue
        square = innovation * innovation * (1 / load(gains, t * row + n))
        scale = (total + prior) * (1 / (count + PRIOR_PERIODS)) + before
        kept = threshold * scale / (threshold * scale + square)
        store(tape, t * _TAPE + 3, square * kept)
        store(tape, t * _TAPE + 4, scale)
        store(tape, t * _TAPE + 5, kept)
        store(tape, t * _TAPE + 6, 1 / (count + PRIOR_PERIODS))
        total = total * discounts[1] + square * kept
        before, count = square, count * discounts[1] + 1
        shrunk = innovation * root(kept)
        store(tape, t * _TAPE + 7, shrunk)
        for i in range(n):
            add(state, i, load(gains, t * row + i) * shrunk)


@kernel
def _forward(
    system: Floats,
    settings: Floats,
    values: Floats,
    lengths: Ints,
    waves: Floats,
    discounts: Floats,
    order: Ints,
    own: Flags,
    seen: Flags,
    found: Floats,
    covariance: Floats,
    gains: Floats,
    variances: Floats,
    state: Floats,
    tape: Floats,
) -> None:
    """The histories that share their gains come first in `order`, from the longest down."""
    n, row, steps, known = len(state), gains.shape[1], found.shape[1] // 2 - MEMORIES, 0
    for history in order:
        length, result = lengths[history], found[history]
        series = values[history, values.shape[1] - length :]
        if own[history] or not known:
            known = length
            for t in range(length + steps):
                seen[t] = t < length and not (own[history] and np.isnan(series[t]))
            riccati(system, waves, seen[: length + steps], covariance, gains)
            for t in range(length + steps):
                store(variances, t, load(gains, t * row + n))
        while known > length:
            known -= 1
            forget(system, waves, gains, known, steps, state, variances)
        _filter(system, settings[history], series, waves, discounts, gains, state, tape)
        for j in range(steps):
            advance(state, 0, 1, system)
            store(result, j, observed(state, 0, waves, length + j))
            store(result, steps + j, load(variances, length + j))
        for memory in range(MEMORIES):
            squares, determinant, weight = splat(0.0), splat(0.0), 1.0
            for t in range(length - 1, 0, -1):
                squares += weight * load(tape, t * _TAPE + 3)
                determinant += weight * (series[t] == series[t]) * load(gains, t * row + n + 1)
                weight *= discounts[memory]
            store(result, 2 * steps + memory, squares)
            store(result, 2 * steps + MEMORIES + memory, determinant)


@kernel
def _backward(
    system: Floats,
    settings: Floats,
    values: Floats,
    lengths: Ints,
    waves: Floats,
    discounts: Floats,
    order: Ints,
    outer: Floats,
    seen: Flags,
    in_system: Floats,
    in_settings: Floats,
    covariance: Floats,
    gains: Floats,
    in_variances: Floats,
    state: Floats,
    tape: Floats,
    in_gains: Floats,
) -> None:
    """The `order` is from the shortest history up."""
    n, row, steps, known = len(state), gains.shape[1], outer.shape[1] // 2 - MEMORIES, lengths.min()
    riccati(system, waves, seen, covariance, gains)
    for history in order:
        length, given, found = lengths[history], outer[history], in_settings[history]
        while known < length:
            forget_back(system, waves, gains, known, steps, in_variances, state, tape, in_gains, in_system)
            known += 1
        series, threshold = values[history, values.shape[1] - length :], load(settings[history], _THRESHOLD)
        _filter(system, settings[history], series, waves, discounts, gains, state, tape)
        for j in range(steps):
            advance(state, 0, 1, system)
            record(tape, length + j, state, load(given, j))
            add(in_variances, length + j, load(given, steps + j))
        project_back(system, waves, 0, length, length + steps, tape, state, in_system)
        in_total, in_before = splat(0.0), splat(0.0)
        for t in range(length - 1, 0, -1):
            in_kept_square, in_determinant = in_total, splat(0.0)
            for memory in range(2 * steps, 2 * steps + MEMORIES):
                in_kept_square += load(given, memory)
                in_determinant += load(given, memory + MEMORIES)
                store(given, memory, load(given, memory) * discounts[memory - 2 * steps])
                store(
                    given, memory + MEMORIES, load(given, memory + MEMORIES) * discounts[memory - 2 * steps]
                )
            in_total = in_total * discounts[1]
            if series[t] == series[t]:
                at, precision = t * _TAPE, 1 / load(gains, t * row + n)
                innovation, scale, kept = load(tape, at + 2), load(tape, at + 4), load(tape, at + 5)
                shrunk, square, in_shrunk = (
                    load(tape, at + 7),
                    innovation * innovation * precision,
                    splat(0.0),
                )
                for i in range(n):
                    in_shrunk += load(state, i) * load(gains, t * row + i)
                    add(in_gains, t * (n + 1) + i, load(state, i) * shrunk)
                # Of the logarithm of kept = 1 / (1 + square / (threshold · scale)).
                in_kept = in_kept_square * square * kept + 0.5 * in_shrunk * shrunk
                per_square = in_kept * kept / (threshold * scale)
                in_square = in_kept_square * kept + in_before - per_square
                in_before = per_square * square / scale
                add(found, _THRESHOLD, per_square * square)
                add(found, _PRIOR, PRIOR_PERIODS * in_before * load(tape, at + 6))
                in_total += in_before * load(tape, at + 6)
                add(in_gains, t * (n + 1) + n, (in_determinant - in_square * square) * precision)
                in_innovation = in_shrunk * root(kept) + 2 * in_square * innovation * precision
                observed_back(state, 0, waves, t, 0 - in_innovation)
            step_back(system, tape, t, state, in_system)
        store(found, _DRIFT, load(state, DRIFT))
        store(found, _THRESHOLD, load(found, _THRESHOLD) / threshold)
    for t in range(len(gains)):
        add(in_gains, t * (n + 1) + n, load(in_variances, t))
    riccati_back(system, waves, gains, in_gains, covariance, in_system)
