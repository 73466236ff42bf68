"""The non-linear part of a cubic spline, which is straight beyond the outer knots.

Its coefficients are the second divided differences of the B-spline coefficients, so a ridge on them is the
difference penalty of a P-spline, and a straight line costs nothing.
"""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from certune._arrays import Floats
from certune._design.term import Sample, Term

_KNOTS = 8
_NARROWEST = 1e-100  # beside a huge value, knots can round to one position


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
        starts, powers = self._pieces
        piece = starts[1:].searchsorted(position, side="right")
        step, found = (position - starts[piece])[:, None], powers[0].take(piece, axis=0)
        for each in powers[1:]:
            found *= step
            found += each.take(piece, axis=0)
        return found

    @cached_property
    def _pieces(self) -> tuple[Floats, list[Floats]]:
        """Where each cubic starts, and its coefficients from the highest power down. The outer two are lines.

        A feature's second derivative is a hat on its knot. SciPy's splines take longer to import than a
        prediction takes.
        """
        knots = self._position(np.array(self.knots))
        widths = np.maximum(np.diff(knots), _NARROWEST)[:, None]
        # A spline whose coefficients are these abscissae is the identity. A hinge in them changes its slope by 1.
        abscissae = np.convolve(np.pad(knots, 2, mode="edge"), np.ones(3) / 3, mode="valid")
        areas = np.sqrt(abscissae[2:] - abscissae[:-2])
        bends = np.diag(2 * areas / np.convolve(widths[:, 0], np.ones(2)))

        def sums(steps: Floats) -> Floats:
            return np.pad(steps, ((1, 0), (0, 0))).cumsum(axis=0)

        slopes = sums(widths * (bends[:-1] + bends[1:]) / 2)
        values = sums(widths * (slopes[:-1] + widths * (2 * bends[:-1] + bends[1:]) / 6))
        powers = np.diff(bends, axis=0) / (6 * widths), bends[:-1] / 2, slopes, values
        return np.append(0, knots), [np.pad(each, ((1, len(knots) - len(each)), (0, 0))) for each in powers]
