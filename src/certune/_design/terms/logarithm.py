"""Of a count, such as last week's sales. Under a log link it lets the mean be in proportion to that count."""

from typing import ClassVar, Self

import numpy as np

from certune._arrays import Floats
from certune._design.term import Sample, Term

_FEWEST_VALUES = 8


class Logarithm(Term, frozen=True, kw_only=True, tag="logarithm"):
    bend: ClassVar[str] = "log"

    @classmethod
    def proposed(cls, column: Sample) -> Self | None:
        values = column.values
        if not column.log_link or len(np.unique(values)) < _FEWEST_VALUES:
            return None
        is_count = values.min() >= 0 and not (values % 1).any()
        is_skewed = np.mean(((values - values.mean()) / values.std()) ** 3) > 1
        return cls(source=column.name) if is_count and is_skewed else None

    def features(self, values: Floats) -> Floats:
        return np.log1p(np.maximum(values, 0))[:, None]
