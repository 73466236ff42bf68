"""Eight doubles as one value inside kernels, which LLVM maps to the machine's vector registers.

The systems here are too small for loops along a row to vectorise well, so kernels solve eight problems
side by side. `load(array, k)` is the k-th run of eight numbers in a contiguous array; nothing is checked.
"""

import math
from typing import Any

import numpy as np

from certune._arrays import Floats
from certune._compile import intrinsic

WIDTH = 8
Lanes = Any

load, store, splat, if_greater, root, total, largest = (
    intrinsic(f"{__package__}.lane_instructions:{name}")
    for name in ("load", "store", "splat", "if_greater", "root", "total", "largest")
)


def empties(*shapes: tuple[int, ...]) -> list[Floats]:
    """Zeros of each shape (*shape, WIDTH), placed so that no load straddles two cache lines."""
    sizes = [WIDTH * math.prod(shape) for shape in shapes]
    spare = np.zeros(sum(sizes) + WIDTH)
    start, arrays = -spare.ctypes.data % (8 * WIDTH) // 8, []
    for shape, size in zip(shapes, sizes, strict=True):
        arrays.append(spare[start : start + size].reshape(*shape, WIDTH))
        start += size
    return arrays


def empty(*shape: int) -> Floats:
    return empties(shape)[0]


def blocks(count: int) -> int:
    return -(-count // WIDTH)


def interleaved(values: Floats) -> Floats:
    """(P, ...) as (blocks, ..., WIDTH), padded with zeros."""
    packed = empty(blocks(len(values)), *values.shape[1:])
    for lane in range(WIDTH):
        packed[: len(values[lane::WIDTH]), ..., lane] = values[lane::WIDTH]
    return packed


def separated(packed: Floats, count: int) -> Floats:
    """The inverse of `interleaved`."""
    return packed.transpose(0, -1, *range(1, packed.ndim - 1)).reshape(
        len(packed) * WIDTH, *packed.shape[1:-1]
    )[:count]
