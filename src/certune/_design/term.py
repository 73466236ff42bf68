"""How one column becomes features. Each kind of term is one file in the folder `terms`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from msgspec import Struct

from certune._arrays import Floats, Ints

_FEWEST_SIZES = 8


@dataclass(frozen=True)
class Sample:
    """Some of one column, from tuning instances, and what the model wants of it."""

    name: str
    values: Any  # `Labels`, or numbers without their gaps
    has_gaps: bool = False
    log_link: bool = False
    spline: bool = False
    """Whether one is wanted."""
    logarithm: bool = False
    """Whether its logarithm is wanted in its place."""
    minimal: bool = False
    """Whether to leave out the features that an intercept makes redundant."""

    @property
    def varies(self) -> bool:
        return bool(len(self.values) and self.values.min() < self.values.max())

    @property
    def is_skewed_size(self) -> bool:
        """Whether it is never negative, and has a long upper tail."""
        values = self.values
        if (
            not self.varies
            or values.min() < 0
            or np.mean(((values - values.mean()) / values.std()) ** 3) <= 1
        ):
            return False
        return len(np.unique(values)) >= _FEWEST_SIZES


class Term(Struct, frozen=True, kw_only=True, tag_field="kind", omit_defaults=True):
    """Its fields are all that it has learned, and a result saves them under its tag."""

    source: str

    rank: ClassVar[int] = 1
    """A column's terms are in this order."""
    reads_text: ClassVar[bool] = False
    reads_many: ClassVar[bool] = False
    """Whether it is given a function from a name to its column, in place of one column."""
    sees_gaps: ClassVar[bool] = False
    """Whether it is given the gaps, where other terms get the value that fills them."""
    is_indicator: ClassVar[bool] = False
    """Whether its features are 0 or 1, and so need no scale."""
    bend: ClassVar[str] = ""
    """If it bends the column's effect, a word for how. A mixed model gives it a variance of its own."""

    @classmethod
    def proposed(cls, column: Sample) -> Self | None:
        """The term of this kind that the column should have, if any. Text goes only to those that read it."""
        raise NotImplementedError

    @property
    def columns(self) -> list[str]:
        return [self.source]

    @property
    def label(self) -> str:
        """Under which its part of a score is shown."""
        return self.source

    @property
    def names(self) -> list[str]:
        """One for each feature."""
        return [f"{self.source} ({self.bend})" if self.bend else self.source]

    @property
    def is_identity(self) -> bool:
        """Whether its one feature is the column as it stands. Such terms are copied in bulk."""
        return False

    def features(self, values: Any) -> Floats:
        """(rows, names), from numbers or from `Labels`. A gap that was not filled is NaN, and may stay so."""
        raise NotImplementedError

    def entries(self, values: Any) -> tuple[Floats, Ints, Ints]:
        """The cells of `features` that are not zero, with their rows and their places among `names`."""
        matrix = self.features(values)
        row, place = np.nonzero(matrix)
        return matrix[row, place], row, place
