"""How instances reach a model: in chunks, and in the cheapest form that the model and the data's shape allow."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from certune._arrays import Ints
from certune._data.batch import Batch
from certune._data.dataset import Dataset
from certune._design import narrowing
from certune._design.design import Design
from certune._design.multi_target import multi_target_batch
from certune._models.penalised.model import Penalised

_TARGET_CELLS_IN_A_CHUNK = 2**21
_NARROW = 64  # columns, below which nothing is gained by narrowing


@dataclass(frozen=True)
class Batching:
    model: Penalised
    design: Design

    @cached_property
    def kinds(self) -> Ints | None:
        """Which columns the model treats alike, if it is wide and says so: see _design/narrowing.py."""
        wide = self.design.width > _NARROW
        return self.model.kinds(self.design.layout) if wide else None

    def is_multi_target(self, data: Dataset) -> bool:
        return data.is_multi_target and self.model.takes_many_targets

    def is_sparse(self, data: Dataset) -> bool:
        return self.kinds is not None and self.design.is_sparse(data.features)

    def chunks(self, data: Dataset) -> Iterator[Dataset]:
        width: int | Ints = self.design.width
        if self.is_multi_target(data):
            pieces = -(-len(data) * int(data.counts[0]) * data.split.folds // _TARGET_CELLS_IN_A_CHUNK)
            return map(data.take, np.array_split(np.arange(len(data)), min(pieces, len(data))))
        if self.is_sparse(data):
            always = len(np.unique(np.asarray(self.kinds)))
            # A problem's coefficients are as wide as the data, whatever it uses.
            used = always + data.counts * self.design.entries_in_a_row(data.features)
            width = np.minimum(width, np.maximum(used, width // (4 * data.counts + 256)))
        return data.chunks(width)

    def batch(self, chunk: Dataset, rows: str = "folds") -> Batch:
        """`rows` is as in `Dataset.selections`."""
        if self.is_multi_target(chunk):
            return multi_target_batch(self.design, chunk, rows)
        batch = self.design.batch(chunk, rows, as_sparse=self.is_sparse(chunk))
        if self.kinds is None:
            return batch
        if self.is_sparse(chunk):
            batch = narrowing.used_columns(batch, self.kinds)
        kinds = self.model.kinds(batch.layout) if self.model.prefers_row_spans else None
        return batch if kinds is None else narrowing.row_spans(batch, kinds)
