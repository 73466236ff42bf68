"""Each problem's rows, reduced by pivoted QR to as many as its rank."""

import math

import numpy as np

from certune._arrays import Floats, Ints
from certune._compile import kernel, leaf
from certune._solvers.dense import row_dot

_DEPENDENT = 1e-24  # a share of a squared length that is rounding


def reduced(table: Floats, starts: Ints, leading: int, pivots: int) -> tuple[Floats, Floats, Ints]:
    """Rotate each problem's rows so that its first `pivots` columns fill as few of them as they can.

    Returns the rows that span the first `leading` columns (P, columns, leading), the other rows
    (P, columns, most), and how many of those each problem has.
    """
    count, width = len(starts) - 1, table.shape[1]
    most = min(int(np.diff(starts).max()), pivots - leading)
    head, body = np.zeros((count, width, leading)), np.zeros((count, width, most))
    ranks = np.zeros(count, dtype=np.int64)
    _reduce(table, starts, pivots, head, body, ranks)
    return head, body[:, :, : ranks.max()], ranks


@kernel
def _reduce(table: Floats, starts: Ints, pivots: int, head: Floats, body: Floats, ranks: Ints) -> None:
    width, leading = table.shape[1], head.shape[2]
    length, rest = np.empty(width), np.empty(width)
    for problem in range(len(ranks)):
        size = starts[problem + 1] - starts[problem]
        columns = np.empty((width, size))
        for row in range(size):
            for j in range(width):
                columns[j, row] = table[starts[problem] + row, j]
        for j in range(width):
            length[j] = rest[j] = row_dot(columns, j, columns, j, size)
        done = 0
        while size > 0:
            # The longest column first: then a row holds no column that is far larger than its pivot.
            best = -1
            for j in range(pivots):
                if j == leading and best >= 0:
                    break
                if rest[j] <= _DEPENDENT * length[j]:
                    rest[j] = 0.0
                elif best < 0 or rest[j] > rest[best]:
                    best = j
            if best < 0:
                break
            size -= 1
            _reflect(columns, best, size, rest)
            for j in range(width):
                if best < leading:
                    head[problem, j, done] = columns[j, size]
                else:
                    body[problem, j, ranks[problem]] = columns[j, size]
            done += best < leading
            ranks[problem] += best >= leading


@leaf
def _reflect(columns: Floats, pivot: int, last: int, rest: Floats) -> None:
    """Householder: gather the pivot column in row `last`. `rest` gets the squares left above that row."""
    norm = -math.copysign(math.sqrt(rest[pivot]), columns[pivot, last])
    columns[pivot, last] -= norm
    scale = 1 / (norm * columns[pivot, last])
    for j in range(len(columns)):
        if rest[j] <= 0:
            columns[j, last] = 0.0
        elif j != pivot:
            factor = scale * row_dot(columns, pivot, columns, j, last + 1)
            square = 0.0
            for row in range(last):
                columns[j, row] += factor * columns[pivot, row]
                square += columns[j, row] ** 2
            columns[j, last] += factor * columns[pivot, last]
            rest[j] = square
    columns[pivot, last], rest[pivot] = norm, 0.0
