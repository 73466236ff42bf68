"""What a Kalman filter computes without the data, so that all series without gaps share it. A lane is one model.

A state is a level, a constant drift, a damped slope, an autoregression and the coefficients of some harmonics. The
level moves by the drift and the slope. A `system` has a row for each state's first variance, one for each state's
noise, and then the observation's noise and the two dampings. Row t of `waves` holds the harmonics at time t.
"""

import math

from certune._arrays import Flags, Floats
from certune._compile import leaf
from certune._solvers.lanes import WIDTH, Lanes, load, splat, store

LEVEL, DRIFT, SLOPE, CYCLE, WAVES = range(5)


@leaf
def add(array: Floats, index: int, value: Lanes) -> None:
    store(array, index, load(array, index) + value)


@leaf
def observed(state: Floats, at: int, waves: Floats, t: int) -> Lanes:
    """What is seen at time t of the state that starts at `at`."""
    one, other = load(state, at + LEVEL), load(state, at + CYCLE)
    for wave in range(0, waves.shape[1], 2):
        one += load(state, at + WAVES + wave) * waves[t, wave]
        other += load(state, at + WAVES + wave + 1) * waves[t, wave + 1]
    return one + other


@leaf
def observed_back(state: Floats, at: int, waves: Floats, t: int, slope: Lanes) -> None:
    add(state, at + LEVEL, slope)
    add(state, at + CYCLE, slope)
    for wave in range(waves.shape[1]):
        add(state, at + WAVES + wave, slope * waves[t, wave])


@leaf
def advance(state: Floats, at: int, stride: int, system: Floats) -> None:
    slope, cycle, last = at + SLOPE * stride, at + CYCLE * stride, len(system) - 1
    add(state, at, load(state, at + DRIFT * stride) + load(state, slope))
    store(state, slope, load(state, slope) * load(system, last - 1))
    store(state, cycle, load(state, cycle) * load(system, last))


@leaf
def advance_back(state: Floats, at: int, stride: int, system: Floats) -> None:
    slope, cycle, last = at + SLOPE * stride, at + CYCLE * stride, len(system) - 1
    add(state, at + DRIFT * stride, load(state, at))
    store(state, slope, load(state, slope) * load(system, last - 1) + load(state, at))
    store(state, cycle, load(state, cycle) * load(system, last))


@leaf
def riccati(system: Floats, waves: Floats, seen: Flags, covariance: Floats, gains: Floats) -> None:
    """Row t of `gains` gets the gain, the innovation's variance and its logarithm, and two rows of the covariance."""
    n, row = len(covariance), gains.shape[1]
    for i in range(n):
        for j in range(n):
            store(covariance, i * n + j, load(system, i) if i == j else splat(0.0))
    for t in range(len(seen)):
        at = t * row
        for i in range(n):
            store(gains, at + i, observed(covariance, i * n, waves, t))
        variance = observed(gains, at, waves, t) + load(system, 2 * n)
        store(gains, at + n, variance)
        for lane in range(WIDTH):
            gains[t, n + 1, lane] = math.log(gains[t, n, lane])
        precision = 1 / variance if seen[t] else splat(0.0)
        for i in range(n):
            gain = load(gains, at + i) * precision
            for j in range(n):
                store(covariance, i * n + j, load(covariance, i * n + j) - gain * load(gains, at + j))
            advance(covariance, i * n, 1, system)
        for i in range(n):
            store(gains, at + i, load(gains, at + i) * precision)
            advance(covariance, i, n, system)
        for i in range(2 * n):
            store(gains, at + n + 2 + i, load(covariance, SLOPE * n + i))
        for i in range(n):
            add(covariance, i * n + i, load(system, n + i))


@leaf
def riccati_back(
    system: Floats, waves: Floats, gains: Floats, slopes: Floats, covariance: Floats, found: Floats
) -> None:
    """From the `slopes` of a loss in the gains and the variances to its slopes in the system.

    Those in the dampings are taken in their logarithms. `covariance` holds the symmetric slope in the covariance.
    """
    n, row = len(covariance), gains.shape[1]
    for i in range(n * n):
        store(covariance, i, 0.0)
    for t in range(len(gains) - 1, -1, -1):
        at, own = t * row, t * slopes.shape[1]
        for i in range(n):
            add(found, n + i, load(covariance, i * n + i))
            for damped in range(2):
                both = load(covariance, (SLOPE + damped) * n + i) * load(gains, at + (1 + damped) * n + 2 + i)
                add(found, 2 * n + 1 + damped, 2 * both)
        for i in range(n):
            advance_back(covariance, i, n, system)
        precision, in_variance = 1 / load(gains, at + n), load(slopes, own + n)
        for i in range(n):
            advance_back(covariance, i * n, 1, system)
            pulled = splat(0.0)
            for j in range(n):
                pulled += load(covariance, i * n + j) * load(gains, at + j)
            direct = load(slopes, own + i) * precision
            in_variance += (pulled - direct) * load(gains, at + i)
            store(slopes, own + i, direct - 2 * pulled)
        add(found, 2 * n, in_variance)
        observed_back(slopes, own, waves, t, in_variance)
        for i in range(n):
            half = 0.5 * load(slopes, own + i)
            observed_back(covariance, i * n, waves, t, half)
            add(covariance, LEVEL * n + i, half)
            add(covariance, CYCLE * n + i, half)
        for wave in range(n - WAVES):
            for i in range(n):
                add(covariance, (WAVES + wave) * n + i, load(slopes, own + i) * (0.5 * waves[t, wave]))
    for i in range(n):
        add(found, i, load(covariance, i * n + i))


@leaf
def forget(
    system: Floats, waves: Floats, gains: Floats, t: int, steps: int, state: Floats, variances: Floats
) -> None:
    """From the `variances` of the next values given period t to those without it: its innovation adds to each."""
    n, row = len(state), gains.shape[1]
    variance = load(gains, t * row + n)
    for i in range(n):
        store(state, i, load(gains, t * row + i))
    for later in range(t + 1, t + steps):
        advance(state, 0, 1, system)
        effect = observed(state, 0, waves, later)
        add(variances, later, effect * effect * variance)


@leaf
def forget_back(
    system: Floats,
    waves: Floats,
    gains: Floats,
    t: int,
    steps: int,
    in_variances: Floats,
    state: Floats,
    tape: Floats,
    slopes: Floats,
    found: Floats,
) -> None:
    n, row = len(state), gains.shape[1]
    variance, own = load(gains, t * row + n), t * slopes.shape[1]
    for i in range(n):
        store(state, i, load(gains, t * row + i))
    for j in range(1, steps):
        advance(state, 0, 1, system)
        slope, effect = load(in_variances, t + j), observed(state, 0, waves, t + j)
        add(slopes, own + n, slope * effect * effect)
        record(tape, j, state, 2 * slope * effect * variance)
    project_back(system, waves, t, 1, steps, tape, state, found)
    for i in range(n):
        add(slopes, own + i, load(state, i))


@leaf
def record(tape: Floats, row: int, state: Floats, value: Lanes) -> None:
    """The damped states, and one value more."""
    at = row * tape.shape[1]
    store(tape, at, load(state, SLOPE))
    store(tape, at + 1, load(state, CYCLE))
    store(tape, at + 2, value)


@leaf
def step_back(system: Floats, tape: Floats, row: int, state: Floats, found: Floats) -> None:
    """Through one `advance`, after which the damped states were those in this row of the tape."""
    for damped in range(2):
        add(
            found,
            len(found) - 2 + damped,
            load(state, SLOPE + damped) * load(tape, row * tape.shape[1] + damped),
        )
    advance_back(state, 0, 1, system)


@leaf
def project_back(
    system: Floats, waves: Floats, t: int, first: int, end: int, tape: Floats, state: Floats, found: Floats
) -> None:
    """The slope in a state, from the tape's slopes in what is seen of it as it advances without noise."""
    for i in range(len(state)):
        store(state, i, 0.0)
    for j in range(end - 1, first - 1, -1):
        observed_back(state, 0, waves, t + j, load(tape, j * tape.shape[1] + 2))
        step_back(system, tape, j, state, found)
