"""Weighted least squares on eight instances at a time. Every array's last axis is the lanes.

Block b owns the rows `starts[b]` up to `starts[b + 1]` of x, which is (rows, D, 8). The folds share x. A vector
over rows is (folds, rows, 8), one over coefficients (folds, blocks, D, 8), and a symmetric matrix is a packed triangle.
"""

from certune._arrays import Floats, Ints
from certune._compile import kernel
from certune._solvers import lane_algebra as algebra
from certune._solvers.lanes import load, root, store

TILE = 32  # rows that are weighted at a time


@kernel
def scores(x: Floats, starts: Ints, coefficients: Floats, into: Floats) -> None:
    for block in range(len(starts) - 1):
        first, count = starts[block], starts[block + 1] - starts[block]
        for fold in range(len(into)):
            algebra.products(x[first:], count, x.shape[1], coefficients[fold, block], into[fold][first:])


@kernel
def pulls(x: Floats, starts: Ints, values: Floats, into: Floats) -> None:
    """into ← Xᵀ values."""
    for block in range(len(starts) - 1):
        first, count = starts[block], starts[block + 1] - starts[block]
        for fold in range(len(into)):
            algebra.combine(x[first:], count, x.shape[1], values[fold][first:], into[fold, block])


@kernel
def inner(left: Floats, right: Floats, owner: Ints, into: Floats) -> None:
    """into[fold, instance] += the products of the coefficients that it owns. These vectors are flat."""
    for fold in range(len(into)):
        for k in range(len(owner)):
            into[fold, owner[k]] += left[fold, k] * right[fold, k]


@kernel
def grams(x: Floats, starts: Ints, weights: Floats, tile: Floats, into: Floats) -> None:
    """into += XᵀWX."""
    width = x.shape[1]
    for block in range(len(starts) - 1):
        for fold in range(len(into)):
            own = weights[fold]
            for first in range(starts[block], starts[block + 1], TILE):
                count = min(TILE, starts[block + 1] - first)
                for k in range(count):
                    factor = root(load(own, first + k))
                    for j in range(width):
                        store(tile, k * width + j, factor * load(x, (first + k) * width + j))
                algebra.add_outer_products(into[fold, block], width, tile, width, count)


@kernel
def factorise(gram: Floats, precision: Floats, width: int, into: Floats) -> None:
    """into ← the Cholesky factors of K = G + Λ."""
    for fold in range(len(gram)):
        for block in range(gram.shape[1]):
            matrix, factor = gram[fold, block], into[fold, block]
            for k in range(len(precision)):
                store(factor, k, load(matrix, k) + precision[k])
            algebra.factorise(factor, width, 1e-15)


@kernel
def solve(factors: Floats, vectors: Floats) -> None:
    """vectors ← K⁻¹ vectors."""
    for fold in range(len(factors)):
        for block in range(factors.shape[1]):
            algebra.solve(factors[fold, block], vectors.shape[2], vectors[fold, block], 0)


@kernel
def explained(gram: Floats, factors: Floats, work: Floats, into: Floats) -> None:
    """into += G K⁻¹ G, for one fold. `work` is (D + 1, D, 8)."""
    width = work.shape[1]
    for block in range(len(gram)):
        matrix, column = gram[block], work[width]
        for j in range(width):
            for i in range(width):
                store(column, i, load(matrix, algebra.row_start(max(i, j)) + min(i, j)))
            algebra.forward(factors[block], width, column, 0)
            for i in range(width):
                store(work, i * width + j, load(column, i))
        algebra.add_outer_products(into[block], width, work, width, width)
