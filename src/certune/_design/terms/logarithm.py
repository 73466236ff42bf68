"""Of a size, such as an area or last week's sales. Under a log link it lets the mean be in proportion to it."""

from typing import ClassVar, Self

import numpy as np

from certune._arrays import Floats
from certune._design.term import Sample, Term


class Logarithm(Term, frozen=True, kw_only=True, tag="logarithm"):
    plus: float = 1.0
    """What is added first, so that a column may hold 0."""
    least: float = 0.0

    bend: ClassVar[str] = "log"

    @classmethod
    def proposed(cls, column: Sample) -> Self | None:
        """In a column's place, or beside a count under a log link."""
        values = column.values
        if not (column.logarithm or (column.log_link and column.is_skewed_size and not (values % 1).any())):
            return None
        if values.min() > 0 and column.logarithm:
            return cls(source=column.name, plus=0.0, least=float(values.min()) / 3)
        small = np.quantile(values[values > 0], 0.05) if (values % 1).any() else 1
        return cls(source=column.name, plus=float(small))

    def features(self, values: Floats) -> Floats:
        return np.log(np.maximum(values, self.least) + self.plus)[:, None]
