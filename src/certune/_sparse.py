"""`scipy.sparse`, imported on first use: it is slow to import, and most models predict without it."""

import sys
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from certune._arrays import Floats, Ints


def __getattr__(name: str) -> Any:
    if name.startswith("_"):  # tools probe every module for such names
        raise AttributeError(name)
    from scipy import sparse

    return getattr(sparse, name)


def issparse(value: object) -> bool:
    if isinstance(value, np.ndarray) or "scipy.sparse" not in sys.modules:
        return False
    return bool(__getattr__("issparse")(value))


@lru_cache(maxsize=16)
def without_columns(rows: int) -> Any:
    """Most models have no wide features, and making their matrices is much of a small update."""
    return __getattr__("csr_array")((rows, 0))


@dataclass(frozen=True)
class Compressed:
    """The parts of a CSR matrix. SciPy's checks on making one take a third of one row's prediction."""

    data: Floats
    indices: Ints
    row: Ints  # of each entry
    shape: tuple[int, int]

    @cached_property
    def indptr(self) -> Ints:
        return self.row.searchsorted(np.arange(self.shape[0] + 1))

    def __matmul__(self, vector: Floats) -> Floats:
        return self.sums(self.data * vector[self.indices])

    def sums(self, values: Floats) -> Floats:
        """Each row's, of a value for each entry."""
        return np.bincount(self.row, values, self.shape[0]).astype(np.float64, copy=False)

    def tocsr(self) -> Any:
        return __getattr__("csr_array")((self.data, self.indices, self.indptr), self.shape)
