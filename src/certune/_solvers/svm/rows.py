"""Products with one problem's signed rows z_j = y_j a_j, stored in blocks of eight rows: (blocks, d, lanes)."""

from certune._arrays import Floats
from certune._compile import leaf
from certune._solvers.lanes import WIDTH, load, splat, store, total

TILE = 16  # blocks that stay in the fastest cache


@leaf
def margins(z: Floats, w: Floats, into: Floats) -> None:
    """Zw."""
    width = z.shape[1]
    for block in range(len(z)):
        margin = splat(0.0)
        for k in range(width):
            margin += load(z, block * width + k) * w[k]
        store(into, block, margin)


@leaf
def combine(z: Floats, weights: Floats, into: Floats) -> None:
    """Zᵀweights."""
    width = z.shape[1]
    for k in range(width):
        into[k] = 0.0
    for first in range(0, len(z), TILE):
        for k in range(width):
            part = splat(0.0)
            for block in range(first, min(first + TILE, len(z))):
                part += load(z, block * width + k) * load(weights, block)
            into[k] += total(part)


@leaf
def row(z: Floats, j: int, into: Floats) -> None:
    for k in range(z.shape[1]):
        into[k] = z[j // WIDTH, k, j % WIDTH]
