"""The system H = UᵀWU + I of some random effects. The first factor's blocks are eliminated, and the rest is dense."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from certune._arrays import Floats, Ints
from certune._compile import kernel
from certune._errors import InputError
from certune._memory import check_memory
from certune._notices import option

_MOST_EFFECTS = 10_000


@dataclass(frozen=True)
class Pattern:
    """Where U's entries lie. Each row has `width` in its level of the first factor, and then some among the rest."""

    level: Ints  # (rows,)
    width: int
    places: Ints  # (rows, entries), among all the effects
    rest: int
    # A link is a level of the first factor together with one of the rest that shares a row with it.
    link: Ints  # (rows, entries − width)
    starts: Ints  # each level's first link, and the end
    linked: Ints  # each link's place among the rest

    @classmethod
    def of(cls, level: Ints, width: int, others: Ints, rest: int) -> "Pattern":
        """`others` are places among the rest."""
        if rest > _MOST_EFFECTS:
            raise InputError(
                f"Besides its largest factor, the formula has {rest:,} random effects, and the limit is "
                f"{_MOST_EFFECTS:,}. Fit without a formula, and name the further groupings as {option('factors')}."
            )
        check_memory(
            24 * rest**2, f"{rest:,} random effects besides the largest factor's", "Use fewer factors."
        )
        levels = int(level.max()) + 1
        links, link = np.unique(level[:, None] * rest + others, return_inverse=True)
        owner, linked = np.divmod(links, max(rest, 1))
        places = np.hstack([level[:, None] * width + np.arange(width), levels * width + others])
        return cls(
            level,
            width,
            places,
            rest,
            link.reshape(others.shape),
            np.searchsorted(owner, range(levels + 1)),
            linked,
        )

    @property
    def first(self) -> int:
        return (len(self.starts) - 1) * self.width

    def matrix(self, entries: Floats) -> Any:
        rows, each = entries.shape
        pointers = np.arange(rows + 1) * each
        return sparse.csr_array(
            (entries.ravel(), self.places.ravel(), pointers), (rows, self.first + self.rest)
        )


class System:
    """H = [[A, B], [Bᵀ, D]], with F = A⁻¹B and the Schur complement S = D − BᵀF."""

    def __init__(self, pattern: Pattern, entries: Floats, weight: Floats) -> None:
        self._pattern, self._entries, width = pattern, entries, pattern.width
        self._owner = np.repeat(np.arange(len(pattern.starts) - 1), np.diff(pattern.starts))
        blocks = np.tile(np.eye(width), (len(pattern.starts) - 1, 1, 1))
        across, schur = np.zeros((len(pattern.linked), width)), np.eye(pattern.rest)
        _add_rows(entries, weight, pattern.level, pattern.link, pattern.linked, blocks, across, schur)
        self._inverses, pivots = blocks, np.empty(blocks.shape[:2])
        _invert_each(blocks, pivots)
        self._through = np.einsum("aij,aj->ai", self._inverses[self._owner], across)
        _eliminate(pattern.starts, pattern.linked, across, self._through, schur)
        self._factor = linalg.cholesky(schur.T, overwrite_a=True, check_finite=False)
        self.log_determinant = float(np.log(pivots).sum() + 2 * np.log(np.diag(self._factor)).sum())

    def solve(self, right: Floats) -> Floats:
        """Of one vector, or of several as columns."""
        pattern, columns = self._pattern, right.reshape(len(right), -1)
        top = columns[: pattern.first]
        first = (self._inverses @ top.reshape(len(self._inverses), pattern.width, -1)).reshape(top.shape)
        if not pattern.rest:
            return np.asarray(first.reshape(right.shape))
        through = sparse.bsr_array(
            (self._through[:, :, None], pattern.linked, pattern.starts), (pattern.first, pattern.rest)
        )
        rest = linalg.cho_solve(
            (self._factor, False), columns[pattern.first :] - through.T @ top, check_finite=False
        )
        return np.asarray(np.vstack([first - through @ rest, rest]).reshape(right.shape))

    def inverse(self) -> tuple[Floats, Floats, Floats]:
        """Of H⁻¹: the first factor's blocks, the links' entries, and the lower triangle for the rest."""
        pattern, across = self._pattern, np.zeros_like(self._through)
        rest = np.ascontiguousarray(linalg.lapack.dpotri(self._factor)[0].T if pattern.rest else self._factor)
        blocks = self._inverses.astype(np.float64)
        _invert(pattern.starts, pattern.linked, self._through, rest, across, blocks)
        return blocks, across, rest

    def inverse_times_rows(self) -> Floats:
        """H⁻¹u for each row u of U, at that row's own entries."""
        pattern, found = self._pattern, np.zeros_like(self._entries)
        _multiply(self._entries, pattern.level, pattern.link, pattern.linked, *self.inverse(), found)
        return found


@kernel
def _add_rows(
    u: Floats,
    weight: Floats,
    level: Ints,
    link: Ints,
    linked: Ints,
    blocks: Floats,
    across: Floats,
    schur: Floats,
) -> None:
    width = blocks.shape[1]
    for row in range(len(u)):
        own = level[row]
        for i in range(width):
            value = weight[row] * u[row, i]
            for j in range(i + 1):
                blocks[own, i, j] += value * u[row, j]
        for a in range(link.shape[1]):
            value = weight[row] * u[row, width + a]
            for i in range(width):
                across[link[row, a], i] += value * u[row, i]
            for b in range(a + 1):  # a row's places rise, so this is the lower triangle
                schur[linked[link[row, a]], linked[link[row, b]]] += value * u[row, width + b]


@kernel
def _invert_each(blocks: Floats, pivots: Floats) -> None:
    """In place, from the lower triangles, by Gauss and Jordan. LAPACK's calls cost more than such small blocks do."""
    width = blocks.shape[1]
    for level in range(len(blocks)):
        for i in range(width):
            for j in range(i):
                blocks[level, j, i] = blocks[level, i, j]
        for k in range(width):
            pivots[level, k], blocks[level, k, k] = blocks[level, k, k], 1
            for j in range(width):
                blocks[level, k, j] /= pivots[level, k]
            for i in range(width):
                if i != k:
                    factor, blocks[level, i, k] = blocks[level, i, k], 0
                    for j in range(width):
                        blocks[level, i, j] -= factor * blocks[level, k, j]


@kernel
def _eliminate(starts: Ints, linked: Ints, across: Floats, through: Floats, schur: Floats) -> None:
    for level in range(len(starts) - 1):
        for a in range(starts[level], starts[level + 1]):
            for b in range(starts[level], a + 1):
                for i in range(across.shape[1]):
                    schur[linked[a], linked[b]] -= across[a, i] * through[b, i]


@kernel
def _invert(
    starts: Ints, linked: Ints, through: Floats, rest: Floats, across: Floats, blocks: Floats
) -> None:
    """−FS⁻¹ at the links, and A⁻¹ + FS⁻¹Fᵀ in the blocks."""
    width = blocks.shape[1]
    for level in range(len(starts) - 1):
        for a in range(starts[level], starts[level + 1]):
            for b in range(starts[level], a + 1):
                for i in range(width):
                    across[a, i] -= rest[linked[a], linked[b]] * through[b, i]
                    across[b, i] -= rest[linked[a], linked[b]] * through[a, i] * (a != b)
        for a in range(starts[level], starts[level + 1]):
            for i in range(width):
                for j in range(width):
                    blocks[level, i, j] -= across[a, i] * through[a, j]


@kernel
def _multiply(
    u: Floats,
    level: Ints,
    link: Ints,
    linked: Ints,
    blocks: Floats,
    across: Floats,
    rest: Floats,
    found: Floats,
) -> None:
    width = blocks.shape[1]
    for row in range(len(u)):
        for i in range(width):
            for j in range(width):
                found[row, i] += blocks[level[row], i, j] * u[row, j]
        for a in range(link.shape[1]):
            for i in range(width):
                found[row, i] += across[link[row, a], i] * u[row, width + a]
                found[row, width + a] += across[link[row, a], i] * u[row, i]
            for b in range(link.shape[1]):
                entry = rest[linked[link[row, max(a, b)]], linked[link[row, min(a, b)]]]
                found[row, width + a] += entry * u[row, width + b]
