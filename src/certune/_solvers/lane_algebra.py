"""Linear algebra on eight problems at once. A symmetric matrix is its lower triangle, row after row."""

from certune._arrays import Floats
from certune._compile import leaf
from certune._solvers.lanes import Lanes, if_greater, load, root, splat, store


def triangle(size: int) -> int:
    return size * (size + 1) // 2


@leaf
def row_start(row: int) -> int:
    return row * (row + 1) >> 1


@leaf
def dot(left: Floats, left_start: int, right: Floats, right_start: int, size: int) -> Lanes:
    even = odd = splat(0.0)  # two chains, so that each sum need not wait for the last
    for k in range(0, size - 1, 2):
        even += load(left, left_start + k) * load(right, right_start + k)
        odd += load(left, left_start + k + 1) * load(right, right_start + k + 1)
    if size & 1:
        even += load(left, left_start + size - 1) * load(right, right_start + size - 1)
    return even + odd


@leaf
def add_multiple(
    into: Floats, start: int, factor: Lanes, source: Floats, source_start: int, size: int
) -> None:
    for k in range(size):
        store(into, start + k, load(into, start + k) + factor * load(source, source_start + k))


@leaf
def products(rows: Floats, count: int, size: int, vector: Floats, into: Floats) -> None:
    """into ← rows · vector. Four rows share each load of the vector."""
    for j in range(0, count - 3, 4):
        a = b = c = d = splat(0.0)
        for k in range(size):
            entry, at = load(vector, k), j * size + k
            a, b = a + entry * load(rows, at), b + entry * load(rows, at + size)
            c, d = c + entry * load(rows, at + 2 * size), d + entry * load(rows, at + 3 * size)
        store(into, j, a)
        store(into, j + 1, b)
        store(into, j + 2, c)
        store(into, j + 3, d)
    for j in range(count - count % 4, count):
        store(into, j, dot(rows, j * size, vector, 0, size))


@leaf
def combine(rows: Floats, count: int, size: int, weights: Floats, into: Floats) -> None:
    """into ← rowsᵀ · weights. Four rows share each store."""
    clear(into, 0, size)
    for j in range(0, count - 3, 4):
        a, b, c, d = load(weights, j), load(weights, j + 1), load(weights, j + 2), load(weights, j + 3)
        for k in range(size):
            at = j * size + k
            first = load(into, k) + a * load(rows, at) + b * load(rows, at + size)
            store(into, k, first + c * load(rows, at + 2 * size) + d * load(rows, at + 3 * size))
    for j in range(count - count % 4, count):
        add_multiple(into, 0, load(weights, j), rows, j * size, size)


@leaf
def copy(into: Floats, start: int, source: Floats, source_start: int, size: int) -> None:
    for k in range(size):
        store(into, start + k, load(source, source_start + k))


@leaf
def clear(into: Floats, start: int, size: int) -> None:
    for k in range(size):
        store(into, start + k, 0.0)


@leaf
def factorise(matrix: Floats, size: int, floor: float) -> Lanes:
    """Cholesky in place, with each diagonal entry inverted. Returns the least pivot over its diagonal entry.

    A pivot is raised to `floor` times its diagonal entry, and a zero row is left out of every solve.
    """
    least = splat(1.0)
    for j in range(size):
        top = row_start(j)
        diagonal = load(matrix, top + j)
        pivot = diagonal - dot(matrix, top, matrix, top, j)
        ratio = if_greater(diagonal, 0.0, pivot / diagonal, 1.0)
        least = if_greater(ratio, least, least, ratio)
        pivot = if_greater(ratio, floor, pivot, floor * diagonal)
        inverse = if_greater(diagonal, 0.0, 1.0 / root(pivot), 0.0)
        store(matrix, top + j, inverse)
        i = j + 1
        while i + 4 <= size:  # four rows share each load of row j
            a = row_start(i)
            b, c, d = a + i + 1, a + 2 * i + 3, a + 3 * i + 6
            sa, sb, sc, sd = (
                load(matrix, a + j),
                load(matrix, b + j),
                load(matrix, c + j),
                load(matrix, d + j),
            )
            for k in range(j):
                shared = load(matrix, top + k)
                sa -= shared * load(matrix, a + k)
                sb -= shared * load(matrix, b + k)
                sc -= shared * load(matrix, c + k)
                sd -= shared * load(matrix, d + k)
            store(matrix, a + j, sa * inverse)
            store(matrix, b + j, sb * inverse)
            store(matrix, c + j, sc * inverse)
            store(matrix, d + j, sd * inverse)
            i += 4
        for rest in range(i, size):
            a = row_start(rest)
            store(matrix, a + j, (load(matrix, a + j) - dot(matrix, a, matrix, top, j)) * inverse)
    return least


@leaf
def forward(factor: Floats, size: int, vector: Floats, start: int) -> None:
    """vector ← L⁻¹ vector."""
    for i in range(size):
        top = row_start(i)
        store(
            vector,
            start + i,
            (load(vector, start + i) - dot(factor, top, vector, start, i)) * load(factor, top + i),
        )


@leaf
def solve(factor: Floats, size: int, vector: Floats, start: int) -> None:
    """vector ← (LLᵀ)⁻¹ vector."""
    forward(factor, size, vector, start)
    for i in range(size - 1, -1, -1):
        top = row_start(i)
        value = load(vector, start + i) * load(factor, top + i)
        store(vector, start + i, value)
        add_multiple(vector, start, 0.0 - value, factor, top, i)


@leaf
def symmetric_product(matrix: Floats, size: int, vector: Floats, into: Floats) -> None:
    for i in range(size):
        top = row_start(i)
        own = load(vector, i)
        row = load(matrix, top + i) * own
        for k in range(i):
            entry = load(matrix, top + k)
            row += entry * load(vector, k)
            store(into, k, load(into, k) + entry * own)
        store(into, i, row)


@leaf
def add_outer_products(matrix: Floats, size: int, vectors: Floats, stride: int, count: int) -> None:
    """matrix += Σ v vᵀ over `count` vectors that lie `stride` apart."""
    for i in range(0, size - 1, 2):  # in tiles of 2 × 4, which keep their sums in registers
        upper, lower = row_start(i), row_start(i + 1)
        j = 0
        while j + 3 <= i:
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
            for v in range(count):
                at = v * stride
                x, y = load(vectors, at + i), load(vectors, at + i + 1)
                c0, c1 = load(vectors, at + j), load(vectors, at + j + 1)
                c2, c3 = load(vectors, at + j + 2), load(vectors, at + j + 3)
                a0, a1, a2, a3 = a0 + x * c0, a1 + x * c1, a2 + x * c2, a3 + x * c3
                b0, b1, b2, b3 = b0 + y * c0, b1 + y * c1, b2 + y * c2, b3 + y * c3
            for k, (above, below) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                store(matrix, upper + j + k, load(matrix, upper + j + k) + above)
                store(matrix, lower + j + k, load(matrix, lower + j + k) + below)
            j += 4
        for column in range(j, i + 2):
            above = below = splat(0.0)
            for v in range(count):
                entry = load(vectors, v * stride + column)
                above += entry * load(vectors, v * stride + i)
                below += entry * load(vectors, v * stride + i + 1)
            if column <= i:
                store(matrix, upper + column, load(matrix, upper + column) + above)
            store(matrix, lower + column, load(matrix, lower + column) + below)
    if size & 1:
        for v in range(count):
            add_multiple(
                matrix, row_start(size - 1), load(vectors, v * stride + size - 1), vectors, v * stride, size
            )
