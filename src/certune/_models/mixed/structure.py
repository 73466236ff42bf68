"""A design and its factors as the solver takes them: its panels, and which entries of its prior are tied."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import Struct

from certune._arrays import Flags, Floats, Ints
from certune._data.dataset import Dataset, Features
from certune._design import families
from certune._design.design import Design
from certune._design.factor import Factor
from certune._design.families.gaussian import NeverNegative
from certune._design.family import SmoothFamily
from certune._design.term import Term
from certune._errors import InputError
from certune._models.mixed.options import Options
from certune._solvers.mixed.marginal import Ties
from certune._solvers.mixed.stack import Panel

INTERCEPT, TREES = "(intercept)", "(trees)"
LARGEST_OFFSET = 50
_LEAST_PRECISION = (
    1 / 2.5**2
)  # of a coefficient under a link, which one rare flag could drive beyond any limit
_MOST_INTERACTIONS = 300
_LEAST_RELIABLE_MEAN = 200  # rows that a feature's mean may need before it tells instances apart


class Form(Struct, frozen=True, omit_defaults=True):
    """One candidate for the model."""

    family: str
    logarithms: tuple[str, ...] = ()
    """The columns that give way to their logarithms."""
    splines: tuple[str, ...] = ()
    slopes: bool = True
    """Whether instances differ in more than their intercepts."""
    never_negative: bool = False
    means: bool = True
    """Whether the centre follows an instance's mean features. A lag's mean holds the very targets that are fitted."""
    without: tuple[str, ...] = ()
    """The columns that are left out."""
    trend: bool = False


class Units(Struct, frozen=True):
    """A panel holds (score − shift) / scale, and (weight / mean_weight) ** power."""

    shift: float = 0.0
    scale: float = 1.0
    mean_weight: float = 1.0
    power: float = 1.0
    damping: tuple[float, ...] = ()
    """For each dense feature: its variance within instances over that between them."""
    step: float = 0.0
    """The usual time between an instance's periods."""
    own_means: bool = True
    """Whether a gap takes its instance's mean, and not that of all."""


@dataclass(frozen=True)
class Structure:
    options: Options
    form: Form
    design: Design
    factors: tuple[Factor, ...]
    units: Units

    @cached_property
    def family(self) -> SmoothFamily:
        return NeverNegative() if self.form.never_negative else families.named(self.form.family)

    @property
    def unit(self) -> float:
        """Of the target, where the link is a logarithm."""
        return float(np.exp(self.units.shift)) if self.family.log_link else 1.0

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
        named = [
            *first.groups,
            *(name for each in others for name in (*each.groups, *[None] * len(each.traits))),
        ]
        terms = (*self.dense.terms, *self.wide.terms)
        return [group for group, term in zip(named, terms, strict=True) for _ in term.names]

    @cached_property
    def varies(self) -> Flags:
        """The wide features that are not traits."""
        return np.array([each is not None for each in self.groups[self.dense.width :]], dtype=bool)

    @cached_property
    def damping(self) -> Floats:
        return np.array(self.units.damping)

    @cached_property
    def differs_between(self) -> Flags:
        """The dense features that vary more between instances than within them, but for the parts of a curve."""
        is_single = [len(term.names) == 1 for term in self.dense.by_feature]
        return np.asarray(np.logical_and(self.damping < 1, is_single))

    def batches(self, data: Dataset) -> Iterator[Dataset]:
        return data.chunks(self.dense.width + self.traits.width + len(self.wide.terms))

    def panel(self, data: Dataset) -> Panel:
        whole, units = data.whole(), self.units
        target, starts = self.family.response(data.targets(whole)), whole.starts[:-1]
        target = target / self.unit if self.family.log_link else (target - units.shift) / units.scale
        period = np.zeros(len(target), dtype=np.int64)
        if data.order is not None and len(target):
            steps = np.cumsum(np.append(False, data.order[whole.rows[1:]] != data.order[whole.rows[:-1]]))
            period = steps - steps[whole.starts[whole.instance]]
        weight = (
            np.ones(len(target))
            if data.weight is None
            else (data.weights(whole) / units.mean_weight) ** units.power
        )
        dense, traits, offset = self._rows(data.features, whole.rows)
        wide = self.wide.standardised_sparse(data.features, whole.rows)
        if (gaps := np.isnan(dense)).any():
            sums, counts = (
                np.add.reduceat(each, starts, axis=0) for each in (np.nan_to_num(dense), 1.0 * ~gaps)
            )
            means = sums / np.maximum(
                counts + np.append(0, self.damping if len(self.damping) else 0 * sums[0, 1:]), 1
            )
            dense[gaps] = (means[whole.instance] * units.own_means)[gaps]
        totals = np.add.reduceat(np.nan_to_num(traits) * weight[:, None], starts, axis=0)
        return Panel(
            data.counts.astype(np.int64), dense, wide, totals / totals[:, :1], target, weight, offset, period
        )

    def single_rows(self, features: Features, rows: Ints) -> Panel:
        """Each row as an instance of its own, without a target, with its gaps as NaN and `wide` as `Compressed`."""
        (dense, traits, offset), zeros = self._rows(features, rows), np.zeros(len(rows), dtype=np.int64)
        wide = self.wide.compressed(features, rows)
        return Panel(zeros + 1, dense, wide, traits, np.zeros(len(rows)), np.ones(len(rows)), offset, zeros)

    def _rows(self, features: Features, rows: Ints) -> tuple[Floats, Floats, Floats]:
        """The dense features, the traits and the offset of each row."""
        ones = np.ones((len(rows), 1))
        dense, traits = (
            np.concatenate([ones, each.standardised(features, rows, gaps=True)], axis=1)
            for each in (self.dense, self.traits)
        )
        return dense, traits, self.offsets(features, rows)

    def offsets(self, features: Features, rows: Ints) -> Floats:
        if (name := self.options.offset) is None:
            return np.zeros(len(rows))
        values: Floats = features.column(name, rows)
        if np.isnan(values).any():
            raise InputError(f"The offset {name!r} has missing values. Fill them in, or drop those rows.")
        if not self.family.quadratic and (largest := np.abs(values).max(initial=0)) > LARGEST_OFFSET:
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

    def ridge_names(self, trees: bool) -> tuple[Flags, list[str]]:
        """The centre's free entries, and the name of the ridge on each of them and then on each wide feature.

        The centre's columns are the constant, the traits, and the dense features' means. Every feature has a mean
        coefficient, and the intercept follows every trait. Slopes follow traits too, while those entries are few.
        """
        dense, traits = self.dense.width, self.traits.width
        width, given = 1 + dense + trees, 1 + traits
        kinds = np.full((width, given + dense), None, dtype=object)
        bent = [len(term.names) > 1 and bool(term.bend) for term in self.dense.by_feature] + [True] * trees
        slopes = np.where(bent, "curves", "slopes")[:, None]
        telling = given + np.flatnonzero((self.damping < _LEAST_RELIABLE_MEAN) & self.form.means)
        if self.form.slopes and (width - 1) * traits <= _MOST_INTERACTIONS:
            kinds[1:, 1:given] = np.char.add(slopes, " on traits")
        if self.form.slopes and (width - 1) * (traits + len(telling)) <= _MOST_INTERACTIONS:
            kinds[1:, telling] = np.char.add(slopes, " on means")
        kinds[0, telling] = "intercept on means"
        kinds[:, 0] = ["", *_ridges(self.dense, "slopes"), *[""] * trees]
        kinds[0, 1:given] = _ridges(self.traits, "traits")
        free = np.not_equal(kinds, None)  # type: ignore[call-overload]
        return free, [*kinds[free], *_ridges(self.wide, "wide numbers")]

    def ties(self, trees: bool) -> Ties:
        (free, ridges), names = self.ridge_names(trees), self.group_names(trees)
        order = {name: place for place, name in enumerate(dict.fromkeys(names))}
        groups = np.array([order[name] for name in names])
        distinct = sorted({*ridges} - {""})
        place = {name: at for at, name in enumerate(distinct)} | {"": -1}
        # A curve's features are nearly collinear, so sound coefficients can be large.
        curves = {ridge_of(term) for term in self.design.terms if term.bend}
        least = np.array(
            [_LEAST_PRECISION * (not self.family.quadratic and name not in curves) for name in distinct]
        )
        frozen = np.array([not self.form.slopes and name not in (INTERCEPT, TREES) for name in names])
        return Ties(groups, self.varies, free, np.array([place[name] for name in ridges]), least, frozen)


def ridge_of(term: Term) -> str:
    return f"{term.source} ({type(term).__name__})"


def _ridges(design: Design, of_singles: str) -> list[str]:
    """For each feature, the name of the ridge on its common coefficient. Terms of one feature share one."""
    sized = ((term, len(term.names)) for term in design.terms)
    return [name for term, width in sized for name in [ridge_of(term) if width > 1 else of_singles] * width]
