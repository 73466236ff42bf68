"""How one column becomes standardised features. The fields are what a result saves."""

import numpy as np
from msgspec import Struct
from scipy import sparse

from certune._arrays import Floats, Ints
from certune._data.dataset import Features
from certune._data.labels import MISSING

_KNOTS = 8


def numbers(features: Features, source: str, rows: Ints) -> Floats:
    column = features.numeric.index(source)
    if features.is_sparse:
        return np.asarray(features.numbers[:, [column]].toarray()[rows, 0], dtype=np.float64)
    return np.asarray(features.numbers[:, column][rows], dtype=np.float64)


class Block(Struct, frozen=True, kw_only=True, tag_field="kind", omit_defaults=True):
    """Some features from one column: (raw − shift) / scale."""

    source: str
    group: str | None = None
    """The features of a group share a variance. None for a trait."""
    wide: bool = False
    """Whether it is kept out of dense matrices. Its zeros then stay zeros."""
    shift: tuple[float, ...] = ()
    scale: float = 1.0

    @property
    def names(self) -> list[str]:
        return [self.source]

    def raw(self, features: Features, rows: Ints) -> Floats:
        """(rows, names), with NaN where the column is missing."""
        raise NotImplementedError

    def dense(self, features: Features, rows: Ints) -> Floats:
        """A missing value becomes the mean."""
        values = (self.raw(features, rows) - (self.shift or 0.0)) / self.scale
        values[np.isnan(values)] = 0
        return values

    def sparse(self, features: Features, rows: Ints) -> sparse.coo_array:
        return sparse.coo_array(self.dense(features, rows))


class Number(Block, frozen=True, kw_only=True, tag="number"):
    limits: tuple[float, float] | None = None
    """Beyond these it grows as a logarithm, so that a mean under a log link grows as a power."""

    def raw(self, features: Features, rows: Ints) -> Floats:
        values = numbers(features, self.source, rows)
        if self.limits:
            inside, span = np.clip(values, *self.limits), self.limits[1] - self.limits[0]
            beyond = values - inside
            values = inside + np.sign(beyond) * span * np.log1p(np.abs(beyond) / span)
        return values[:, None]


class Logarithm(Block, frozen=True, kw_only=True, tag="logarithm"):
    """Of a count, such as last week's sales. Under a log link it lets the mean be in proportion to that count."""

    @property
    def names(self) -> list[str]:
        return [f"{self.source} (log)"]

    def raw(self, features: Features, rows: Ints) -> Floats:
        return np.log1p(np.maximum(numbers(features, self.source, rows), 0))[:, None]


class Missing(Block, frozen=True, kw_only=True, tag="missing"):
    @property
    def names(self) -> list[str]:
        return [f"{self.source}={MISSING}"]

    def raw(self, features: Features, rows: Ints) -> Floats:
        return np.isnan(numbers(features, self.source, rows))[:, None].astype(np.float64)


class Levels(Block, frozen=True, kw_only=True, tag="levels"):
    """A 0 or 1 for each level. Any other level gets none."""

    levels: tuple[str, ...]
    reference: str | None = None
    """Of two levels, the one that needs no feature."""

    @property
    def names(self) -> list[str]:
        return [f"{self.source}={level}" for level in self.levels]

    def raw(self, features: Features, rows: Ints) -> Floats:
        level = features.text[self.source].recoded(rows, self.levels)
        return np.equal.outer(level, np.arange(len(self.levels))).astype(np.float64)

    def sparse(self, features: Features, rows: Ints) -> sparse.coo_array:
        level = features.text[self.source].recoded(rows, self.levels)
        known = np.flatnonzero(level >= 0)
        return sparse.coo_array((np.ones(len(known)), (known, level[known])), (len(rows), len(self.levels)))


class Curve(Block, frozen=True, kw_only=True, tag="curve"):
    """The non-linear part of a cubic spline, which is straight beyond the outer knots.

    Its coefficients are the second divided differences of the B-spline coefficients, so a ridge on them is the
    difference penalty of a P-spline, and a straight line costs nothing.
    """

    knots: tuple[float, ...]
    slopes: tuple[float, ...] = ()
    """Each feature's line in the pilot. It is taken off, and left to the column's own coefficient."""

    @classmethod
    def through(cls, values: Floats, source: str, group: str | None) -> "Curve | None":
        """With knots at the quantiles of the distinct values. None if there are too few for a curve."""
        distinct = np.unique(values[~np.isnan(values)])
        if len(distinct) < 3:
            return None
        knots = np.quantile(distinct, np.linspace(0, 1, min(_KNOTS, len(distinct))))
        plain = cls(source=source, group=group, knots=tuple(knots.tolist()))
        position = plain._position(values[~np.isnan(values)])
        centred = position - position.mean()
        slopes = centred @ plain._basis(position) / (centred @ centred)
        return cls(source=source, group=group, knots=plain.knots, slopes=tuple(slopes.tolist()))

    @property
    def names(self) -> list[str]:
        return [f"{self.source} (curve {k + 1})" for k in range(len(self.knots))]

    def raw(self, features: Features, rows: Ints) -> Floats:
        position = self._position(numbers(features, self.source, rows))
        return self._basis(position) - np.outer(position, self.slopes)

    def _position(self, values: Floats) -> Floats:
        return (values - self.knots[0]) / (self.knots[-1] - self.knots[0])

    def _basis(self, position: Floats) -> Floats:
        from scipy.interpolate import BSpline

        knots = np.pad(self._position(np.array(self.knots)), 3, mode="edge")
        # A spline whose coefficients are these abscissae is the identity. A hinge in them changes its slope by 1.
        abscissae = np.convolve(knots[1:-1], np.ones(3) / 3, mode="valid")
        hinges = np.maximum(abscissae[:, None] - abscissae[1:-1], 0)
        spline = BSpline(knots, hinges * np.sqrt(abscissae[2:] - abscissae[:-2]), 3)
        inside = np.clip(position, 0, 1)
        return np.asarray(spline(inside) + (position - inside)[:, None] * spline(inside, 1))


AnyBlock = Number | Logarithm | Missing | Levels | Curve
