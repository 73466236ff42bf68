"""The non-linear part of a cubic spline, which is straight beyond the outer knots.

Its coefficients are the second divided differences of the B-spline coefficients, so a ridge on them is the
difference penalty of a P-spline, and a straight line costs nothing.
"""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from certune._arrays import Floats
from certune._design.term import Sample, Term

_KNOTS = 8


class Curve(Term, frozen=True, kw_only=True, tag="curve", dict=True):
    knots: tuple[float, ...]
    slopes: tuple[float, ...] = ()
    """Each feature's line in the pilot. It is taken off, and left to the column's own coefficient."""

    rank: ClassVar[int] = 2
    bend: ClassVar[str] = "curve"

    @classmethod
    def proposed(cls, column: Sample) -> Self | None:
        """With knots at the quantiles of the distinct values."""
        if not column.spline or len(distinct := np.unique(column.values)) < 3:
            return None
        knots = np.quantile(distinct, np.linspace(0, 1, min(_KNOTS, len(distinct))))
        plain = cls(source=column.name, knots=tuple(knots.tolist()))
        position = plain._position(column.values)
        centred = position - position.mean()
        slopes = centred @ plain._basis(position) / (centred @ centred)
        return cls(source=column.name, knots=plain.knots, slopes=tuple(slopes.tolist()))

    @property
    def names(self) -> list[str]:
        return [f"{self.source} (curve {k + 1})" for k in range(len(self.knots))]

    def features(self, values: Floats) -> Floats:
        position = self._position(values)
        return self._basis(position) - position[:, None] * self.slopes

    def _position(self, values: Floats) -> Floats:
        return (values - self.knots[0]) / (self.knots[-1] - self.knots[0])

    def _basis(self, position: Floats) -> Floats:
        inside = np.minimum(np.maximum(position, 0), 1)
        found: Floats = self._spline(inside)
        if len(beyond := (position != inside).nonzero()[0]):
            found[beyond] += (position - inside)[beyond, None] * self._spline(inside[beyond], 1)
        return found

    @cached_property
    def _spline(self) -> Any:
        from scipy.interpolate import BSpline

        knots = np.pad(self._position(np.array(self.knots)), 3, mode="edge")
        # A spline whose coefficients are these abscissae is the identity. A hinge in them changes its slope by 1.
        abscissae = np.convolve(knots[1:-1], np.ones(3) / 3, mode="valid")
        hinges = np.maximum(abscissae[:, None] - abscissae[1:-1], 0)
        return BSpline(knots, hinges * np.sqrt(abscissae[2:] - abscissae[:-2]), 3)
