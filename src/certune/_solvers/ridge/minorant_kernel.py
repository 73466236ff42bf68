"""Ridge's minorant for eight problems at a time, in the symbols of docs/proofs/global-search.md.

The tangent of g at the centre's θ₀ leaves vᵀK(α)⁻¹c to be bounded. In coordinates s ∈ [−1, 1]^k that is
affine but for a form aᵀW(α)b, and W lies between its values at the box's lowest and highest corners.
"""

import math
from typing import NamedTuple

from certune._arrays import Flags, Floats, Ints
from certune._compile import kernel, routine
from certune._solvers import lane_algebra as algebra
from certune._solvers import lanes
from certune._solvers.lanes import WIDTH, Lanes, if_greater, load, root, splat, store
from certune._solvers.ridge.minorant_idle import Idle

_LARGEST_ERROR = 1e-2  # ω, beyond which the error analysis does not hold
_TINY = 1e-150  # keeps a balance finite where one of its sides is zero


class Penalties(NamedTuple):
    row: Ints
    column: Ints
    owner: Ints
    value: Floats
    slot: Ints  # each hyperparameter's place among the axes, or −1
    alone: Flags  # the columns that no penalty ties to another


class Work(NamedTuple):
    factor: Floats
    diagonal: Floats  # of K(hi)
    theta: Floats
    slope: Floats  # v
    adjoint: Floats  # u
    spare: Floats
    pushed: Floats  # P_i u for each axis, P_i θ₀ for each axis, v, c
    whitened: Floats  # the same under L(lo)⁻¹ and under L(hi)⁻¹, the first 2k times their steps
    forms: Floats  # uᵀP_i u, θ₀ᵀP_i θ₀ and uᵀP_i θ₀
    blame: Floats
    field: Floats
    corners: Floats

    @classmethod
    def sized(cls, width: int, k: int) -> "Work":
        vectors = [(width,)] * 5
        rest = (2 * k + 2, width), (2, 2 * k + 2, width), (3, k), (k,), (2**k,), (2**k,)
        return cls(*(lanes.empty(*shape) for shape in ((algebra.triangle(width),), *vectors, *rest)))


@kernel
def survey(
    train: Floats,
    validation: Floats,
    idle: Idle,
    penalties: Penalties,
    alphas: Floats,
    steps: Floats,
    rounding: float,
    work: Work,
    values: Floats,
    losses: Floats,
    blame: Floats,
) -> None:
    """`alphas` is (B, 3, p): lo, hi, α₀. `steps` is (B, 3, k): α₀ − lo, hi − α₀, ρ."""
    for block in range(len(train)):
        own = Idle(idle.vectors[block], idle.leaks[block], idle.owners)
        for box in range(len(alphas)):
            loss = _bound(
                train[block], validation[block], own, penalties, alphas[box], steps[box], rounding, work
            )
            store(work.spare, 0, loss)
            for lane in range(min(WIDTH, values.shape[1] - block * WIDTH)):
                problem = block * WIDTH + lane
                losses[box, problem, 0] = work.spare[0, lane]
                for corner in range(values.shape[2]):
                    values[box, problem, corner] = work.corners[corner, lane]
                for a in range(blame.shape[2]):
                    blame[box, problem, a] = work.blame[a, lane]


@routine
def _bound(
    moments: Floats,
    held: Floats,
    idle: Idle,
    penalties: Penalties,
    alpha: Floats,
    steps: Floats,
    rounding: float,
    work: Work,
) -> Lanes:
    """Fill `work.corners` and `work.blame`, and return the loss at the centre."""
    width, k = len(work.theta), steps.shape[1]
    last = algebra.row_start(width) + width
    _factorise(moments, penalties, alpha[2], work)
    loss = _tangent(moments, held, penalties.alone, work)
    leaked = _drop_idle_slopes(idle, alpha[0], work)
    _push(moments, penalties, work)
    for side in range(1, -1, -1):
        _factorise(moments, penalties, alpha[side], work)
        _whiten(work.factor, work.pushed, steps[side], work.whitened[side])
    _add_diagonal(moments, penalties, alpha[1], work.diagonal)
    condition, spread = _inverse_diagonal(held, work)

    # The allowances for rounding: X, Y, ω, Ψ and Φ in the docs.
    low, high, v, c = work.whitened[0], work.whitened[1], 2 * k * width, (2 * k + 1) * width
    v_low, c_low = _square(low, v, width), _square(low, c, width)
    x, y = root(v_low), root(c_low) + root(load(moments, last))
    psi = root(load(held, last))
    phi = psi + y * spread
    for j in range(width):
        psi += root(load(held, algebra.row_start(j) + j) * load(work.theta, j) * load(work.theta, j))
    omega = condition * (rounding * width)
    base = loss - leaked - psi * phi * (8 * rounding)

    # A constant, from K(hi)⁻¹ ⪯ K⁻¹ ⪯ K(lo)⁻¹.
    v_range = _positive(v_low - _square(high, v, width)) + omega * x * x * 16.0
    c_range = _positive(c_low - _square(high, c, width)) + omega * y * y * 16.0
    middle = (algebra.dot(low, v, low, c, width) + algebra.dot(high, v, high, c, width)) * 0.5
    flat = base + middle - algebra.dot(work.slope, 0, work.theta, 0, width)
    flat -= root(v_range * c_range) * 0.5 + omega * x * y * 16.0

    sloped = base + _quadratic(steps, omega, x, y, work)

    # Any multiple λ of the centre's residual gives a tangent, and λ = 0 is the trivial minorant.
    level = if_greater(sloped, flat, sloped, flat)
    scale = _positive((level + loss) / (loss * 2.0 + _TINY))
    scale = if_greater(scale, 1.0, 1.0, scale)
    level = if_greater(_LARGEST_ERROR, omega, scale * (level + (1.0 - scale) * loss), math.nan)
    for corner in range(len(work.corners)):
        store(work.corners, corner, level + if_greater(sloped, flat, scale * load(work.corners, corner), 0.0))
    return loss


@routine
def _positive(value: Lanes) -> Lanes:
    return if_greater(0.0, value, 0.0, value)


@routine
def _size(value: Lanes) -> Lanes:
    return if_greater(0.0, value, 0.0 - value, value)


@routine
def _square(vectors: Floats, start: int, width: int) -> Lanes:
    return algebra.dot(vectors, start, vectors, start, width)


@routine
def _factorise(moments: Floats, penalties: Penalties, alpha: Floats, work: Work) -> None:
    width, factor = len(work.theta), work.factor
    row, column, owner, value = penalties.row, penalties.column, penalties.owner, penalties.value
    algebra.copy(factor, 0, moments, 0, algebra.row_start(width))
    for e in range(len(row)):
        at = algebra.row_start(row[e]) + column[e]
        store(factor, at, load(factor, at) + alpha[owner[e]] * value[e])
    algebra.factorise(factor, width, 1e-16)


@routine
def _add_diagonal(moments: Floats, penalties: Penalties, alpha: Floats, diagonal: Floats) -> None:
    row, column, owner, value = penalties.row, penalties.column, penalties.owner, penalties.value
    for j in range(len(diagonal)):
        store(diagonal, j, load(moments, algebra.row_start(j) + j))
    for e in range(len(row)):
        if row[e] == column[e]:
            store(diagonal, row[e], load(diagonal, row[e]) + alpha[owner[e]] * value[e])


@routine
def _tangent(moments: Floats, held: Floats, alone: Flags, work: Work) -> Lanes:
    """From the centre's factor: θ₀ and v. Returns g(θ₀)."""
    theta, slope, width = work.theta, work.slope, len(work.theta)
    moment = algebra.row_start(width)
    algebra.copy(theta, 0, moments, moment, width)
    algebra.solve(work.factor, width, theta, 0)
    algebra.symmetric_product(held, width, theta, slope)
    loss = load(held, moment + width)
    for j in range(width):
        half = load(slope, j) - load(held, moment + j)
        loss += load(theta, j) * (half - load(held, moment + j))
        if alone[j]:  # a column of zeros then has θ_j = 0 at every α, so its slope is idle
            half = if_greater(load(moments, algebra.row_start(j) + j), 0.0, half, 0.0)
        store(slope, j, half * 2.0)
    return _positive(loss)


@routine
def _drop_idle_slopes(idle: Idle, lower: Floats, work: Work) -> Lanes:
    """Take each idle direction n out of v, and return the most that this can hide of vᵀ(θ₀ − θ)."""
    width, leaked = len(work.theta), splat(0.0)
    for n in range(len(idle.owners)):
        along = algebra.dot(idle.vectors, n * width, work.slope, 0, width)
        algebra.add_multiple(work.slope, 0, 0.0 - along, idle.vectors, n * width, width)
        leaked += along * algebra.dot(idle.vectors, n * width, work.theta, 0, width)
        leaked += _size(along) * load(idle.leaks, n) / lower[idle.owners[n]]
    return leaked


@routine
def _push(moments: Floats, penalties: Penalties, work: Work) -> None:
    """From the centre's factor: u, `pushed` and `forms`."""
    theta, slope, adjoint, pushed, forms = work.theta, work.slope, work.adjoint, work.pushed, work.forms
    width, k = len(theta), forms.shape[1]
    moment = algebra.row_start(width)
    algebra.copy(adjoint, 0, slope, 0, width)
    algebra.solve(work.factor, width, adjoint, 0)

    algebra.clear(pushed, 0, 2 * k * width)
    for e in range(len(penalties.row)):
        a, i, j = penalties.slot[penalties.owner[e]], penalties.row[e], penalties.column[e]
        for _ in range((a >= 0) * (1 + (i != j))):
            at = a * width + i
            store(pushed, at, load(pushed, at) + load(adjoint, j) * penalties.value[e])
            at += k * width
            store(pushed, at, load(pushed, at) + load(theta, j) * penalties.value[e])
            i, j = j, i
    algebra.copy(pushed, 2 * k * width, slope, 0, width)
    algebra.copy(pushed, (2 * k + 1) * width, moments, moment, width)
    for a in range(k):
        store(forms, a, algebra.dot(pushed, a * width, adjoint, 0, width))
        store(forms, k + a, algebra.dot(pushed, (k + a) * width, theta, 0, width))
        store(forms, 2 * k + a, algebra.dot(pushed, a * width, theta, 0, width))


@routine
def _whiten(factor: Floats, vectors: Floats, steps: Floats, into: Floats) -> None:
    """L⁻¹ times each vector. Rows a and k + a are solved together, and scaled by their step."""
    width, k = vectors.shape[1], len(steps)
    for i in range(width):
        top = algebra.row_start(i)
        for a in range(k + 1):
            one, two = (a * width, (k + a) * width) if a < k else (2 * k * width, (2 * k + 1) * width)
            step = steps[a] if a < k else 1.0
            first, second = load(vectors, one + i) * step, load(vectors, two + i) * step
            for j in range(i):
                entry = load(factor, top + j)
                first -= entry * load(into, one + j)
                second -= entry * load(into, two + j)
            store(into, one + i, first * load(factor, top + i))
            store(into, two + i, second * load(factor, top + i))


@routine
def _inverse_diagonal(held: Floats, work: Work) -> tuple[Lanes, Lanes]:
    """From K(lo)'s factor: Σ K(hi)_jj K(lo)⁻¹_jj, and Σ √(V_jj K(lo)⁻¹_jj)."""
    factor, column = work.factor, work.spare
    condition = spread = splat(0.0)
    for j in range(len(column)):
        entry = load(factor, algebra.row_start(j) + j)
        store(column, j, entry)
        square = entry * entry
        for i in range(j + 1, len(column)):
            top = algebra.row_start(i)
            entry = (0.0 - algebra.dot(factor, top + j, column, j, i - j)) * load(factor, top + i)
            store(column, i, entry)
            square += entry * entry
        condition += square * load(work.diagonal, j)
        spread += root(square * load(held, algebra.row_start(j) + j))
    return condition, spread


@routine
def _quadratic(steps: Floats, omega: Lanes, x: Lanes, y: Lanes, work: Work) -> Lanes:
    """The sloped bound on vᵀ(θ − θ₀): returns its mean, and puts its departures from that in `work.corners`."""
    width, k = len(work.theta), steps.shape[1]
    low, high, forms, corners, field = (
        work.whitened[0],
        work.whitened[1],
        work.forms,
        work.corners,
        work.field,
    )
    u_range = theta_range = splat(0.0)
    for a in range(k):
        bend = steps[2, a] * (steps[1, a] - steps[0, a])
        u_low, u_high = _square(low, a * width, width), _square(high, a * width, width)
        t_low, t_high = _square(low, (k + a) * width, width), _square(high, (k + a) * width, width)
        x, y = x + root(u_low) + root(u_high), y + root(t_low) + root(t_high)
        store(work.blame, a, _positive(u_low - u_high + load(forms, a) * bend))
        store(field, a, _positive(t_low - t_high + load(forms, k + a) * bend))
        u_range, theta_range = u_range + load(work.blame, a), theta_range + load(field, a)
    # Any σ > 0 is valid. This one makes the two halves of the remainder equal.
    sigma = root(
        root((u_range + omega * x * x * 64.0 + _TINY) / (theta_range + omega * y * y * 64.0 + _TINY))
    )
    inverse = 1.0 / sigma
    for a in range(k):
        store(
            work.blame, a, (load(work.blame, a) * inverse * inverse + load(field, a) * sigma * sigma) * 0.25
        )
        for j in range(a * width, (a + 1) * width):
            store(low, j, (load(low, j) * inverse - load(low, k * width + j) * sigma) * 0.5)
            store(high, j, (load(high, j) * inverse + load(high, k * width + j) * sigma) * 0.5)
    size = x * inverse + y * sigma
    mean = 0.0 - omega * size * size * 8.0

    store(corners, 0, 0.0)
    for a in range(k):
        squares = (load(forms, a) * inverse * inverse + load(forms, k + a) * sigma * sigma) * 0.25
        mixed = load(forms, 2 * k + a)
        own = _square(high, a * width, width) - _square(low, a * width, width)
        own -= ((squares + mixed * 0.5) * steps[1, a] - (squares - mixed * 0.5) * steps[0, a]) * steps[2, a]
        mean -= _positive(0.0 - own)  # a convex s_a² is dropped, and a concave one is 1 at every corner
        curved = own + load(work.blame, a)
        store(work.blame, a, load(work.blame, a) + _size(curved))
        # The coefficient of s_a, at each corner of the axes before it.
        store(field, 0, 0.0 - mixed * (steps[0, a] * (1 + steps[2, a])))
        for b in range(a):
            cross = algebra.dot(high, a * width, high, b * width, width)
            _double(field, b, (cross - algebra.dot(low, a * width, low, b * width, width)) * 2.0)
        for corner in range(1 << a):
            store(corners, corner + (1 << a), load(corners, corner) + load(field, corner))
            store(corners, corner, load(corners, corner) - load(field, corner))
    return mean


@routine
def _double(table: Floats, axis: int, coefficient: Lanes) -> None:
    """Add a term in s_axis to a table over the corners of the axes before it."""
    for corner in range(1 << axis):
        store(table, corner + (1 << axis), load(table, corner) + coefficient)
        store(table, corner, load(table, corner) - coefficient)
