"""How a column becomes features. A column without a term is one number, as it stands."""

from typing import ClassVar

import numpy as np
from msgspec import Struct

from certune._arrays import Floats, Ints
from certune._data.dataset import Features


class Term(Struct, frozen=True, tag_field="kind"):
    """It is learned from the pilot, and its fields are what a result saves."""

    reads_text: ClassVar[bool] = False

    def names(self, source: str) -> list[str]:
        """One for each feature that the column `source` gives."""
        raise NotImplementedError

    def entries(self, features: Features, source: str, rows: Ints) -> tuple[Ints, Ints, Floats]:
        """The cells that may not be zero: their places among `rows` and among `names`, and their values."""
        raise NotImplementedError

    @property
    def entries_in_a_row(self) -> int:
        return 1


class Indicators(Term, frozen=True, tag="indicators"):
    """A 0 or 1 for each level. Any other level gets none."""

    levels: tuple[str, ...]

    reads_text: ClassVar[bool] = True

    def names(self, source: str) -> list[str]:
        return [f"{source}={level}" for level in self.levels]

    def entries(self, features: Features, source: str, rows: Ints) -> tuple[Ints, Ints, Floats]:
        level = features.text[source].recoded(rows, self.levels)
        known = np.flatnonzero(level >= 0)
        return known, level[known], np.ones(len(known))


AnyTerm = Indicators
"""The terms that a saved result may hold."""
