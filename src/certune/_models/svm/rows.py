"""Products with one problem's signed rows z_j = y_j a_j, stored in blocks of eight rows: (blocks, d, lanes)."""

from certune._arrays import Floats
from certune._compile import leaf
from certune._models.lanes import WIDTH, load, splat, store, total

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
def normal_matrix(z: Floats, weights: Floats, into: Floats) -> None:
    """The lower triangle of I + Zᵀ diag(weights) Z."""
    width = z.shape[1]
    for a in range(width):
        for b in range(a + 1):
            into[a, b] = a == b
    for first in range(0, len(z), TILE):
        last = min(first + TILE, len(z))
        for a in range(width):
            for b in range(0, a + 1, 4):
                b1, b2, b3 = min(b + 1, a), min(b + 2, a), min(b + 3, a)
                s0 = s1 = s2 = s3 = splat(0.0)
                for block in range(first, last):
                    at = block * width
                    x = load(z, at + a) * load(weights, block)
                    s0, s1 = s0 + x * load(z, at + b), s1 + x * load(z, at + b1)
                    s2, s3 = s2 + x * load(z, at + b2), s3 + x * load(z, at + b3)
                sums = total(s0), total(s1), total(s2), total(s3)
                for k in range(min(4, a + 1 - b)):
                    into[a, b + k] += sums[k]


@leaf
def row(z: Floats, j: int, into: Floats) -> None:
    for k in range(z.shape[1]):
        into[k] = z[j // WIDTH, k, j % WIDTH]
