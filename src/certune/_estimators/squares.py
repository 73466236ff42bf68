"""Weighted, sparse or tall rows as a small dense table with the same sums of squares.

The solvers for regression need nothing else of the rows, so a tall sparse matrix is never made dense.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from certune._arrays import Floats
from certune._estimators.linear import FEWER, Matrix, dense
from certune._memory import check_memory

_EPSILON = float(np.finfo(np.float64).eps)


class Centre(NamedTuple):
    features: Floats  # (d,)
    targets: Floats  # (T,)

    @classmethod
    def of(cls, X: Matrix, Y: Floats, weight: Floats, intercept: bool) -> "Centre":
        if not intercept:
            return cls(np.zeros(X.shape[1]), np.zeros(Y.shape[1]))
        return cls(_means(X, weight), _means(Y, weight))


def reduced(X: Matrix, Y: Floats, weight: Floats, centre: Centre) -> tuple[Floats, Floats]:
    """A and B, for which ‖Aθ − B_t‖² is target t's weighted sum of squared errors about `centre`, at every θ."""
    root = np.sqrt(weight)[:, None]
    B = (Y - centre.targets) * root
    if len(B) <= 2 * (X.shape[1] + 1):
        return (dense(X) - centre.features) * root, B
    check_memory(48 * X.shape[1] ** 2, f"a matrix of {X.shape[1]:,} columns", FEWER)
    gram, products = _moments(X, B, root, centre.features)
    # Equal lengths keep a small column from being lost in the rounding of a large one.
    lengths = np.sqrt(np.maximum(np.diag(gram), 0))
    divisors = np.where(lengths > 0, lengths, 1)
    values, vectors = np.linalg.eigh(gram / np.outer(divisors, divisors))
    kept = values > len(values) * _EPSILON * values[-1]
    sizes, vectors = np.sqrt(values[kept])[:, None], vectors[:, kept].T
    explained = vectors @ (products / divisors[:, None]) / sizes
    rest = np.sqrt(np.maximum(np.einsum("rt,rt->t", B, B) - np.einsum("rt,rt->t", explained, explained), 0))
    return np.vstack([sizes * vectors * lengths, np.zeros(len(lengths))]), np.vstack([explained, rest])


def _moments(X: Matrix, B: Floats, root: Floats, means: Floats) -> tuple[Floats, Floats]:
    """AᵀA and AᵀB, for A = (X − means) · root."""
    if not sparse.issparse(X):
        A = (X - means) * root
        return A.T @ A, A.T @ B
    # Taking a large mean out of the sums afterwards would cancel their digits. Only a column whose weight
    # lies mostly on its nonzero entries can have one, and centring such a column first costs little memory.
    X = sparse.csr_array(X)
    weight = root[:, 0] ** 2
    early = np.where(weight @ (X != 0) > weight.sum() / 2, means, 0)
    A = (X - sparse.csr_array(np.ones_like(root)) @ sparse.csr_array(early[None])).multiply(root).tocsr()
    late, sums = means - early, root[:, 0] @ A
    gram = (A.T @ A).toarray() - np.outer(late, sums) - np.outer(sums - weight.sum() * late, late)
    return gram, A.T @ B - np.outer(late, root[:, 0] @ B)


def _means(X: Matrix, weight: Floats) -> Floats:
    """A constant column's mean is exact, so that it is exactly zero once centred."""
    lowest, highest = (np.ravel(dense(end)) for end in (X.min(axis=0), X.max(axis=0)))
    return np.where(lowest == highest, lowest, weight @ X / weight.sum())
