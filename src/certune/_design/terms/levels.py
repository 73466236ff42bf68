"""A column of text as a 0 or 1 for each level. Any other level gets none."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from certune._arrays import Floats, Ints
from certune._data.labels import Labels
from certune._design.term import Sample, Term


class Levels(Term, frozen=True, kw_only=True, tag="levels", dict=True):
    levels: tuple[str, ...]
    reference: str | None = None
    """Of two levels, the one that needs no feature. A third is then neither, and counts as a gap."""

    rank: ClassVar[int] = 0
    reads_text: ClassVar[bool] = True
    is_indicator: ClassVar[bool] = True

    @classmethod
    def proposed(cls, column: Sample) -> Self | None:
        levels = column.values.seen()
        if column.minimal and len(levels) <= 2:
            return cls(source=column.name, levels=(levels[1],), reference=levels[0]) if levels[1:] else None
        return cls(source=column.name, levels=tuple(levels)) if levels else None

    @cached_property
    def names(self) -> list[str]:
        return [f"{self.source}={level}" for level in self.levels]

    def features(self, values: Labels) -> Floats:
        if self.reference is not None:
            return np.array([1.0, 0.0, np.nan])[values.recoded([*self.levels, self.reference])][:, None]
        return np.equal.outer(values.recoded(self.levels), np.arange(len(self.levels))).astype(np.float64)

    def entries(self, values: Labels) -> tuple[Floats, Ints, Ints]:
        level = values.recoded(self.levels)
        known = (level >= 0).nonzero()[0]
        return np.ones(len(known)), known, level[known]
