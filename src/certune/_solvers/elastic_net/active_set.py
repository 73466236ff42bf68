"""One elastic net at a time, from its rows: for wide problems, and those that `newton` did not solve.

The support gains or loses one column at a step, and its Cholesky factor is updated. The objective falls at
every step, so no set of signs comes back.
"""

import math

import numpy as np

from certune._arrays import Floats, Ints
from certune._compile import kernel, leaf
from certune._solvers.dense import backward, forward, row_dot

_ROUNDING = 1e-13  # of a column's length times the target's
_STEPS_FOR_A_COLUMN = 50
_REFINEMENTS = 3


@kernel
def solve(
    train: Floats,
    validation: Floats,
    threshold: Floats,
    ridge: Floats,
    theta: Floats,
    adjoint: Floats,
    losses: Floats,
) -> None:
    """As `newton.solve`, on (problems, columns, rows). A problem that is not solved gets NaN."""
    width = len(ridge)
    factor, support = np.empty((width, width)), np.empty(width, dtype=np.int64)
    signs, step = np.empty(width), np.empty(width)
    residual = np.empty((1, max(train.shape[2], validation.shape[2])))
    for problem in range(len(train)):
        own, held = theta[problem], validation[problem]
        size = _minimise(train[problem], threshold, ridge, factor, support, signs, step, residual, own)
        if size < 0:
            own[0] = losses[problem] = np.nan
            continue
        _fill_residual(held, support, size, own, residual)
        losses[problem] = row_dot(residual, 0, residual, 0, held.shape[1])
        for a in range(size):
            step[a] = -row_dot(held, support[a], residual, 0, held.shape[1])
        forward(factor, size, step)
        backward(factor, size, step)
        for a in range(size):
            adjoint[problem, support[a]] = step[a]


@leaf
def _minimise(
    table: Floats,
    threshold: Floats,
    ridge: Floats,
    factor: Floats,
    support: Ints,
    signs: Floats,
    step: Floats,
    residual: Floats,
    theta: Floats,
) -> int:
    """The size of the minimiser's support, or −1."""
    width, rows = len(ridge), table.shape[1]
    size = refinements = 0
    for j in range(width):
        signs[j] = np.sign(theta[j])
        if theta[j] != 0:
            size = _insert(table, ridge, factor, support, size, j, step)
    target = row_dot(table, width, table, width, rows)
    for _ in range(_STEPS_FOR_A_COLUMN * (width + 1)):
        _fill_residual(table, support, size, theta, residual)
        for a in range(size):
            j = support[a]
            step[a] = row_dot(table, j, residual, 0, rows) - ridge[j] * theta[j] - threshold[j] * signs[j]
        forward(factor, size, step)
        backward(factor, size, step)
        length, blocking = 1.0, -1
        for a in range(size):
            j = support[a]
            if signs[j] * (theta[j] + length * step[a]) < 0:
                length, blocking = -theta[j] / step[a], a
        for a in range(size):
            theta[support[a]] += length * step[a]
        if blocking >= 0:
            theta[support[blocking]] = signs[support[blocking]] = 0.0
            size = _delete(factor, support, size, blocking)
            continue
        _fill_residual(table, support, size, theta, residual)
        worst, entering, sign = 0.0, -1, 0.0
        for j in range(width):
            if signs[j] == 0:
                pull = row_dot(table, j, residual, 0, rows)
                excess = abs(pull) - threshold[j]
                if excess > worst and excess**2 > _ROUNDING**2 * target * row_dot(table, j, table, j, rows):
                    worst, entering, sign = excess, j, np.sign(pull)
        if entering >= 0:
            signs[entering], refinements = sign, 0
            size = _insert(table, ridge, factor, support, size, entering, step)
        elif refinements == _REFINEMENTS:
            return size
        else:  # a step from the rows' residual wins back digits that the factor lost
            refinements += 1
    return -1


@leaf
def _fill_residual(table: Floats, support: Ints, size: int, theta: Floats, residual: Floats) -> None:
    target, rows = len(table) - 1, table.shape[1]
    for row in range(rows):
        residual[0, row] = table[target, row]
    for a in range(size):
        j = support[a]
        value = theta[j]
        for row in range(rows):
            residual[0, row] -= value * table[j, row]


@leaf
def _insert(
    table: Floats, ridge: Floats, factor: Floats, support: Ints, size: int, j: int, row: Floats
) -> int:
    rows = table.shape[1]
    for a in range(size):
        row[a] = row_dot(table, support[a], table, j, rows)
    forward(factor, size, row)
    rest = diagonal = row_dot(table, j, table, j, rows)
    for a in range(size):
        factor[size, a] = row[a]
        rest -= row[a] ** 2
    factor[size, size] = math.sqrt(max(rest, 1e-15 * diagonal) + ridge[j])
    support[size] = j
    return size + 1


@leaf
def _delete(factor: Floats, support: Ints, size: int, place: int) -> int:
    """Take out a row, and rotate columns until the factor is triangular again."""
    for a in range(place, size - 1):
        support[a] = support[a + 1]
        for k in range(a + 2):
            factor[a, k] = factor[a + 1, k]
    for a in range(place, size - 1):
        length = math.sqrt(factor[a, a] ** 2 + factor[a, a + 1] ** 2)
        cosine, sine = factor[a, a] / length, factor[a, a + 1] / length
        for i in range(a, size - 1):
            left, right = factor[i, a], factor[i, a + 1]
            factor[i, a], factor[i, a + 1] = cosine * left + sine * right, cosine * right - sine * left
    return size - 1
