"""A design and its factors as the solver takes them: its panels, and which entries of its prior are tied."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from certune._arrays import Flags, Floats, Ints
from certune._data.dataset import Dataset, Features
from certune._design import families
from certune._design.design import Design
from certune._design.factor import Factor
from certune._design.family import SmoothFamily
from certune._errors import InputError
from certune._models.mixed.options import Options
from certune._solvers.mixed.marginal import Ties
from certune._solvers.mixed.stack import Panel

INTERCEPT, TREES = "(intercept)", "(trees)"
_LARGEST_OFFSET = 50
_MOST_INTERACTIONS = 300
_LEAST_RELIABLE_MEAN = 200  # rows that a feature's mean may need before it tells instances apart


class Units(Struct, frozen=True):
    """A panel holds (target − shift) / scale, and weight / mean_weight."""

    shift: float = 0.0
    scale: float = 1.0
    mean_weight: float = 1.0
    damping: tuple[float, ...] = ()
    """For each dense feature: its variance within instances over that between them."""


@dataclass(frozen=True)
class Structure:
    options: Options
    design: Design
    factors: tuple[Factor, ...]
    units: Units

    @property
    def family(self) -> SmoothFamily:
        return families.named(self.options.family)

    @cached_property
    def dense(self) -> Design:
        return self.design.part(self.factors[0].slopes)

    @cached_property
    def traits(self) -> Design:
        return self.design.part(self.factors[0].traits)

    @cached_property
    def wide(self) -> Design:
        """The further factors' features, side by side."""
        return self.design.part([at for each in self.factors[1:] for at in (*each.slopes, *each.traits)])

    @cached_property
    def groups(self) -> list[str | None]:
        """The variance's name for each dense feature and then each wide one. A wide trait has none."""
        first, *others = self.factors
        named = [*first.groups, *(each.groups[0] if each.slopes else None for each in others)]
        terms = (*self.dense.terms, *self.wide.terms)
        return [group for group, term in zip(named, terms, strict=True) for _ in term.names]

    @cached_property
    def varies(self) -> Flags:
        """The wide features that are not traits."""
        return np.array([each is not None for each in self.groups[self.dense.width :]], dtype=bool)

    @cached_property
    def damping(self) -> Floats:
        return np.array(self.units.damping)

    def batches(self, data: Dataset) -> Iterator[Dataset]:
        return data.chunks(self.dense.width + self.traits.width + len(self.wide.terms))

    def panel(self, data: Dataset) -> Panel:
        whole, units = data.whole(), self.units
        target = (self.family.response(data.targets(whole)) - units.shift) / units.scale
        period = np.zeros(len(target), dtype=np.int64)
        if data.order is not None and len(target):
            steps = np.cumsum(np.append(False, data.order[whole.rows[1:]] != data.order[whole.rows[:-1]]))
            period = steps - steps[whole.starts[whole.instance]]
        weight = np.ones(len(target)) if data.weight is None else data.weights(whole) / units.mean_weight
        dense, wide, traits, offset = self._rows(data.features, whole.rows)
        totals = np.add.reduceat(traits * weight[:, None], whole.starts[:-1], axis=0)
        return Panel(
            data.counts.astype(np.int64), dense, wide, totals / totals[:, :1], target, weight, offset, period
        )

    def single_rows(self, features: Features, rows: Ints) -> Panel:
        """Each row as an instance of its own, without a target."""
        (dense, wide, traits, offset), ones = self._rows(features, rows), np.ones(len(rows), dtype=np.int64)
        return Panel(ones, dense, wide, traits, np.zeros(len(rows)), np.ones(len(rows)), offset, 0 * ones)

    def _rows(self, features: Features, rows: Ints) -> tuple[Floats, Any, Floats, Floats]:
        """The dense features, the wide ones, the traits and the offset of each row."""
        dense, traits = (
            np.hstack([np.ones((len(rows), 1)), each.standardised(features, rows)])
            for each in (self.dense, self.traits)
        )
        return dense, self.wide.standardised_sparse(features, rows), traits, self.offsets(features, rows)

    def offsets(self, features: Features, rows: Ints) -> Floats:
        if (name := self.options.offset) is None:
            return np.zeros(len(rows))
        values: Floats = features.column(name, rows)
        if np.isnan(values).any():
            raise InputError(f"The offset {name!r} has missing values. Fill them in, or drop those rows.")
        if not self.family.quadratic and (largest := np.abs(values).max(initial=0)) > _LARGEST_OFFSET:
            raise InputError(
                f"The offset {name!r} reaches {largest:g}, and it is added to the logarithm of the mean or of "
                "the odds. Give the logarithm of an exposure, not the exposure."
            )
        return values / self.units.scale

    def group_names(self, trees: bool) -> list[str | None]:
        """Of each of the prior's variances."""
        return [
            INTERCEPT,
            *self.groups[: self.dense.width],
            *[TREES] * trees,
            *self.groups[self.dense.width :],
        ]

    def ties(self, trees: bool) -> Ties:
        """The centre's columns are the constant, the traits, and the dense features' means.

        Every feature has a free mean coefficient, and the intercept follows every trait. Slopes follow traits too,
        under one ridge, while those entries are few.
        """
        dense, traits = self.dense.width, self.traits.width
        width, given = 1 + dense + trees, 1 + traits
        kinds = np.full((width, given + dense), None, dtype=object)
        telling = given + np.flatnonzero(self.damping < _LEAST_RELIABLE_MEAN)
        if (width - 1) * traits <= _MOST_INTERACTIONS:
            kinds[1:, 1:given] = "slopes on traits"
        if (width - 1) * (traits + len(telling)) <= _MOST_INTERACTIONS:
            kinds[1:, telling] = "slopes on means"
        kinds[0, telling] = "intercept on means"
        kinds[:, 0] = ["", *_ridges(self.dense), *[""] * trees]
        kinds[0, 1:given] = _ridges(self.traits)
        free = np.not_equal(kinds, None)  # type: ignore[call-overload]
        ridges = ["", *kinds[free], *(each or "wide numbers" for each in _ridges(self.wide))]
        names = self.group_names(trees)
        order = {name: place for place, name in enumerate(dict.fromkeys(names))}
        groups = np.array([order[name] for name in names])
        return Ties(groups, self.varies, free, np.unique(ridges, return_inverse=True)[1][1:] - 1)


def _ridges(design: Design) -> list[str]:
    """For each feature, the name of the ridge on its common coefficient. A term of one feature has none."""
    sized = ((f"{term.source} ({type(term).__name__})", len(term.names)) for term in design.terms)
    return [name * (width > 1) for name, width in sized for _ in range(width)]
