"""The order as a feature: how many periods have passed."""

from typing import Self

from certune._arrays import Floats
from certune._design.term import Sample, Term


class Trend(Term, frozen=True, kw_only=True, tag="trend"):
    first: float
    step: float

    @classmethod
    def proposed(cls, column: Sample) -> Self | None:
        """No column has one: a model adds it for the rows' times."""
        return None

    def features(self, values: Floats) -> Floats:
        return ((values - self.first) / self.step)[:, None]
