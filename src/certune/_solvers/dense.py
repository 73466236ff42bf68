"""Linear algebra on one small problem, inside kernels. Matrices may be larger than the `size` in use."""

import math

from certune._arrays import Floats
from certune._compile import leaf


@leaf
def row_dot(left: Floats, left_row: int, right: Floats, right_row: int, size: int) -> float:
    result = 0.0
    for k in range(size):
        result += left[left_row, k] * right[right_row, k]
    return result


@leaf
def cholesky(matrix: Floats, size: int, tolerance: float) -> int:
    """Factorise the lower triangle in place, and return the rank.

    A row whose pivot is at most `tolerance` times its diagonal entry depends on the rows before it. Its
    diagonal entry and its column become zero, and solves leave it out.
    """
    rank = 0
    for j in range(size):
        pivot = matrix[j, j] - row_dot(matrix, j, matrix, j, j)
        independent = pivot > tolerance * matrix[j, j] and pivot > 0
        matrix[j, j] = math.sqrt(pivot) if independent else 0.0
        inverse = 1 / matrix[j, j] if independent else 0.0
        rank += independent
        for i in range(j + 1, size):
            matrix[i, j] = (matrix[i, j] - row_dot(matrix, i, matrix, j, j)) * inverse
    return rank


@leaf
def forward(factor: Floats, size: int, vector: Floats) -> None:
    """vector ← L⁻¹ vector."""
    for i in range(size):
        value = vector[i]
        for k in range(i):
            value -= factor[i, k] * vector[k]
        vector[i] = value / factor[i, i] if factor[i, i] != 0 else 0.0


@leaf
def backward(factor: Floats, size: int, vector: Floats) -> None:
    """vector ← L⁻ᵀ vector."""
    for i in range(size - 1, -1, -1):
        value = vector[i] / factor[i, i] if factor[i, i] != 0 else 0.0
        vector[i] = value
        for k in range(i):
            vector[k] -= value * factor[i, k]


@leaf
def null_vector(factor: Floats, size: int, dependent: int, vector: Floats) -> None:
    """The vector that LLᵀ sends to zero, with a 1 for the row `dependent` that `cholesky` left out."""
    for k in range(size):
        vector[k] = -factor[dependent, k] if k < dependent else 0.0
    backward(factor, dependent, vector)
    vector[dependent] = 1.0


@leaf
def project_off(basis: Floats, count: int, size: int, vector: Floats, parts: Floats) -> float:
    """Remove from `vector` its `parts` along the first orthonormal rows of `basis`, and return its length."""
    for a in range(count):
        parts[a] = 0.0
    for _ in range(2):  # the second pass removes the rounding of the first
        for a in range(count):
            part = 0.0
            for k in range(size):
                part += basis[a, k] * vector[k]
            for k in range(size):
                vector[k] -= part * basis[a, k]
            parts[a] += part
    square = 0.0
    for k in range(size):
        square += vector[k] * vector[k]
    return math.sqrt(square)


@leaf
def extend_basis(basis: Floats, count: int, size: int, vector: Floats, parts: Floats) -> None:
    """Make the part of `vector` that is new the orthonormal row number `count`."""
    length = project_off(basis, count, size, vector, parts)
    for k in range(size):
        basis[count, k] = vector[k] / length
