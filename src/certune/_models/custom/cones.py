"""The derivative of the projection onto a cone program's dual cone, at a solution."""

from typing import Any

import numpy as np
from scipy import sparse

from certune._arrays import Floats


def is_differentiable(dims: Any) -> bool:
    return not (dims.p3d or dims.pnd)


def projection_derivative(dims: Any, slack: Floats, dual: Floats, before: int) -> Any:
    """At dual − slack, in Clarabel's order of cones, after an identity of the size `before`."""
    point, start = dual - slack, dims.zero + dims.nonneg
    blocks = []
    for size, derivative in [
        *((size, _second_order) for size in dims.soc),
        *((side * (side + 1) // 2, _semidefinite) for side in dims.psd),
        *[(3, _exponential)] * dims.exp,
    ]:
        blocks.append(derivative(slack[start : start + size], dual[start : start + size]))
        start += size
    diagonal = np.concatenate([np.ones(before + dims.zero), point[dims.zero : dims.zero + dims.nonneg] > 0])
    sizes = np.array([1] * len(diagonal) + [len(block) for block in blocks])
    heights, tops = np.repeat(sizes, sizes), np.repeat(np.cumsum(sizes) - sizes, sizes)
    pointers = np.append(0, np.cumsum(heights))
    rows = np.arange(pointers[-1]) + np.repeat(tops - pointers[:-1], heights)
    entries = np.concatenate([diagonal, *(block.ravel() for block in blocks)])  # each block is symmetric
    return sparse.csc_array((entries, rows, pointers), shape=(len(heights), len(heights)))


def _second_order(slack: Floats, dual: Floats) -> Floats:
    point = dual - slack
    length = float(np.linalg.norm(point[1:]))
    if length <= abs(point[0]):
        return np.eye(len(point)) * float(point[0] > 0)
    ratio, edge = point[0] / length, point / length
    edge[0] = 1
    block: Floats = np.outer(edge, edge)
    block[1:, 1:] = (1 + ratio) * np.eye(len(point) - 1) - ratio * block[1:, 1:]
    return block / 2


def _semidefinite(slack: Floats, dual: Floats) -> Floats:
    """A matrix comes as its lower triangle by rows, with the entries off the diagonal times √2."""
    side = int(np.sqrt(2 * len(slack)))
    i, j = np.tril_indices(side)
    scale, matrix = np.where(i == j, 1, np.sqrt(2)), np.zeros((side, side))
    matrix[i, j] = (dual - slack) / scale
    values, vectors = np.linalg.eigh(matrix)
    kept = np.maximum(values, 0)
    weights = (kept[i] + kept[j]) / np.maximum(np.abs(values[i]) + np.abs(values[j]), 1e-300)
    rotation = (
        (vectors[i][:, i] * vectors[j][:, j] + vectors[i][:, j] * vectors[j][:, i])
        * np.outer(scale, scale)
        / 2
    )
    block: Floats = (rotation * weights) @ rotation.T
    return block


def _exponential(slack: Floats, dual: Floats) -> Floats:
    """Away from its tip the cone is one smooth constraint, h = y·exp(x/y) − t ≤ 0, whose multiplier is dual[2]."""
    if np.abs(slack).max() <= 1e-6 * np.abs(dual).max():
        return np.eye(3)
    (x, y, t), multiplier = slack, max(dual[2], 0)
    y = max(y, 1e-12)
    ratio = min(x / y, 50)
    rate = np.exp(ratio)
    normal, bend = np.array([rate, rate * (1 - ratio), -1]), np.array([1, -ratio, 0])
    curved = np.linalg.inv(
        np.eye(3) + min(multiplier * rate / y, 1e12 / (1 + ratio**2)) * np.outer(bend, bend)
    )
    pushed = curved @ normal
    gap = max(t - y * rate, 0) / max(multiplier, 1e-300)
    block: Floats = np.eye(3) - curved + np.outer(pushed, pushed) / (normal @ pushed + gap)
    return block
