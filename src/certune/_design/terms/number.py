"""A column of numbers as one feature."""

from typing import ClassVar, Self

import numpy as np

from certune._arrays import Floats
from certune._design.term import Sample, Term


class Number(Term, frozen=True, kw_only=True, tag="number"):
    limits: tuple[float, float] | None = None
    """Beyond these it grows as a logarithm, so that a mean under a log link grows as a power."""

    rank: ClassVar[int] = 0

    @classmethod
    def proposed(cls, column: Sample) -> Self | None:
        if column.logarithm:
            return None
        if not column.varies:
            return None if column.minimal else cls(source=column.name)
        ends = float(column.values.min()), float(column.values.max())
        return cls(source=column.name, limits=ends if column.log_link else None)

    @property
    def is_identity(self) -> bool:
        return self.limits is None

    def features(self, values: Floats) -> Floats:
        if self.limits:
            inside, span = np.clip(values, *self.limits), self.limits[1] - self.limits[0]
            beyond = values - inside
            values = inside + np.sign(beyond) * span * np.log1p(np.abs(beyond) / span)
        return values[:, None]
