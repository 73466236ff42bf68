"""A 1 where a column of numbers has a gap, which may itself tell something."""

from typing import ClassVar, Self

import numpy as np

from certune._arrays import Floats
from certune._data.labels import MISSING
from certune._design.term import Sample, Term


class Missing(Term, frozen=True, kw_only=True, tag="missing"):
    rank: ClassVar[int] = 3
    sees_gaps: ClassVar[bool] = True
    is_indicator: ClassVar[bool] = True

    @classmethod
    def proposed(cls, column: Sample) -> Self | None:
        return cls(source=column.name) if column.has_gaps else None

    @property
    def names(self) -> list[str]:
        return [f"{self.source}={MISSING}"]

    def features(self, values: Floats) -> Floats:
        return np.isnan(values)[:, None].astype(np.float64)
