"""A mixed model's design and factors: which columns are traits, their terms, and their scales."""

import dataclasses
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from certune._arrays import Floats, Ints
from certune._data import fingerprints
from certune._data.batch import places, starts_of
from certune._data.classes import SHARES
from certune._data.dataset import PERIOD, Dataset
from certune._data.outliers import without_outliers
from certune._data.ranges import ranges_of
from certune._design import choices, families, scales
from certune._design.factor import factors_of
from certune._design.term import Sample, Term
from certune._design.terms.trend import Trend
from certune._errors import InputError
from certune._models.mixed.options import Options
from certune._models.mixed.structure import Form, Structure, Units
from certune._solvers.mixed.stack import Panel

_FEWEST_REPEATS, _CLEAR_SLOPE = 0.02, 4.0
ROUGH_ROWS = 30_000  # of the pilot, for a number that need only be about right
_MOST_SCREENED, _SCREENED_CELLS = 2000, 6_000_000
_LEAST_EFFECTIVE_SHARE = 0.5  # of the rows, under uneven weights


class Columns:
    """Numbers take their scales and knots from the pilot. The larger `sample` has more levels and more gaps."""

    def __init__(self, options: Options, pilot: Dataset, sample: Dataset) -> None:
        self.options, self._ranges, self._pilot, self._sample = (
            options,
            ranges_of(pilot),
            without_outliers(pilot),
            sample,
        )
        features, whole, self._few = sample.features, sample.whole(), self._pilot.whole()
        for role, names in (("A spline", options.splines), ("The offset", [options.offset])):
            if wrong := [name for name in names if name in features.text]:
                raise InputError(f"{role} needs numbers, and {wrong[0]!r} is text.")
        named = {column: name for name, columns in options.groups.items() for column in columns}
        self._rows, self._group_of, self.samples = whole.rows, dict[str, str](), dict[str, Sample]()
        for name in (*named, *options.traits, *options.factors):
            values = features.column(name, whole.rows)
            if name in named and not choices.is_constant_within(values, whole.starts):
                self._group_of[name] = named[name]
            self.samples[name] = every = choices.sample(name, values, minimal=name not in options.factors)
            if name not in features.text and (own := choices.sample(name, self._of_pilot(name))).varies:
                self.samples[name] = dataclasses.replace(every, values=own.values)
        self.numbers = {
            name: each for name, each in self.samples.items() if name not in features.text and each.varies
        }

    def _of_pilot(self, name: str) -> Floats:
        return self._pilot.features.column(name, self._few.rows)  # type: ignore[no-any-return]

    def structure(self, form: Form) -> Structure:
        family, pilot, few = families.named(form.family), self._pilot, self._few

        def wanted(name: str) -> Sample | None:
            own = None if name in form.without else self.samples.get(name)
            return own and dataclasses.replace(
                own,
                log_link=family.log_link,
                spline=name in form.splines,
                logarithm=name in form.logarithms and own.is_skewed_size,
            )

        design = choices.chosen(self._sample, self._rows, wanted)
        samples, numbers = self.samples, self.numbers
        if form.trend:
            times = {PERIOD: Sample(PERIOD, self._of_pilot(PERIOD))}
            trend = Trend(source=PERIOD, first=float(times[PERIOD].values.min()), step=self.step)
            design, samples, numbers = (
                replace(design, terms=(trend, *design.terms)),
                samples | times,
                numbers | times,
            )
        factors = factors_of(
            design.terms, self._group_of | {PERIOD: PERIOD}, self.options.factors, self._sign
        )
        shifts, spreads = [np.empty(0)], [np.empty(0)]
        dense = {*factors[0].slopes, *factors[0].traits}
        for at, term in enumerate(design.terms):
            seen = self._of_pilot(term.source) if term.is_indicator else samples[term.source].values
            shift, spread = scales.overall(term, seen, at not in dense)
            shifts.append(shift)
            spreads.append(np.full(len(shift), spread))
        ends = {name: (float(each.values.min()), float(each.values.max())) for name, each in numbers.items()}
        design = replace(
            design,
            shift=np.concatenate(shifts),
            scale=np.concatenate(spreads),
            fills={},
            limits={name: (2 * low - high, 2 * high - low) for name, (low, high) in ends.items()},
            ranges=self._ranges,
        )
        plain = Structure(self.options, form, design, factors, units := self.weighing)
        if family.quadratic:
            rest = pilot.targets(few) - plain.offsets(pilot.features, few.rows)
            units = replace(units, shift=float(rest.mean()), scale=scales.spread(rest))
        elif family.has_units:
            units = replace(units, shift=float(np.log(np.abs(pilot.targets(few)).mean() or 1)))
        damping = _damping(dataclasses.replace(plain, units=units).panel(pilot.first(ROUGH_ROWS)))
        return dataclasses.replace(plain, units=replace(units, damping=damping, step=self.step))

    def _sign(self, term: Term) -> float:
        """Instances' own coefficients on a further factor are dear to solve for, so there must be a sign of them."""
        if term.reads_text:
            return self._repeats[term.source] / _FEWEST_REPEATS
        return self._slope_scores.get(term.source, np.inf) / _CLEAR_SLOPE + bool(term.bend)

    @cached_property
    def _repeats(self) -> dict[str, float]:
        """The share of rows whose level their instance has had. Without any, its own effect is just noise."""
        owner = self._sample.whole().instance
        return {
            name: 1 - len(np.unique(owner * (len(each.levels) + 1) + each.codes[self._rows])) / len(owner)
            for name, each in self._sample.features.text.items()
        }

    @cached_property
    def _slope_scores(self) -> dict[str, float]:
        """For each column of numbers, the score test that its slope differs between instances, as a normal deviate."""
        features = self._sample.features
        if features.is_sparse or not 0 < len(features.numeric) <= _MOST_SCREENED:
            return {}
        some = self._sample.first(_SCREENED_CELLS // len(features.numeric))
        rows, owner, starts = whole = some.whole()
        both = np.column_stack([features.numbers[rows], some.targets(whole)])
        both = np.nan_to_num(
            both - np.nansum(both, axis=0) / np.maximum((both == both).sum(axis=0), 1), copy=False
        )
        both -= (np.add.reduceat(both, starts[:-1]) / some.counts[:, None])[owner]
        both /= both.std(axis=0) + 1e-300
        x, y = both[:, :-1], both[:, -1]
        terms = x * (y - x @ np.linalg.solve(x.T @ x + x.shape[1] * np.eye(x.shape[1]), x.T @ y))[:, None]
        sums, squares, fourths = (
            np.add.reduceat(each, starts[:-1]) for each in (terms, terms**2, (terms**2) ** 2)
        )
        scores = (sums**2 - squares).sum(axis=0) / np.sqrt(
            2 * (squares**2 - fourths).sum(axis=0).clip(0) + 1e-300
        )
        return dict(zip(features.numeric, scores.tolist(), strict=True))

    @cached_property
    def of_periods(self) -> tuple[str, ...]:
        """The columns that are the same for all instances in each period, and so have as few values to learn from."""
        if (order := self._sample.order) is None:
            return ()
        rows = self._rows[np.argsort(order[self._rows], kind="stable")]
        starts = starts_of(np.unique(order[rows], return_counts=True)[1])
        names = self._group_of if 2 * len(starts) <= len(rows) else ()
        return tuple(
            name
            for name in names
            if choices.is_constant_within(self._sample.features.column(name, rows), starts)
        )

    @cached_property
    def step(self) -> float:
        if self._pilot.features.times is None:
            return 0.0
        gaps = np.diff(self._pilot.features.times[self._few.rows])[np.diff(self._few.instance) == 0]
        return float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 0.0

    @cached_property
    def counts_trials(self) -> bool:
        """Whether the weights count trials: beside shares, or on a row for the successes and one for the failures."""
        pilot, weights = self._pilot, self._pilot.weights(self._few)
        if not pilot.classes or pilot.weight is None or (weights % 1).any():
            return False
        if pilot.classes == SHARES:
            return True
        first = twins(pilot)
        is_collapsed = len(np.unique(2 * first + (pilot.targets(self._few) > 0))) == len(first)
        return is_collapsed and len(np.unique(first)) <= 0.9 * len(first)

    @cached_property
    def weighing(self) -> Units:
        """A few rows that hold most of the weight would be fitted as if they were many, so such weights are evened."""
        if self.counts_trials:
            return Units()
        weights = self._pilot.weights(self._few)
        for power in np.linspace(1, 0, 21).tolist():
            if (
                mean := np.mean(evened := (weights / weights.max()) ** power)
            ) ** 2 >= _LEAST_EFFECTIVE_SHARE * np.mean(evened**2):
                break
        return Units(mean_weight=float(weights.max() * mean ** (1 / power)) if power else 1.0, power=power)


def twins(data: Dataset) -> Ints:
    """For each row, the first of its instance that has the same features and period."""
    whole = data.whole()
    features = data.features.take(whole.rows)
    keys = [
        whole.instance,
        fingerprints.of_rows(features.numbers, list(features.text.values()), None, None)[0].view(np.int64),
    ]
    keys += [] if data.order is None else [np.unique(data.order[whole.rows], return_inverse=True)[1]]
    _, first, number = np.unique(np.column_stack(keys), axis=0, return_index=True, return_inverse=True)
    return np.asarray(first[number.ravel()])


def _damping(panel: Panel) -> tuple[float, ...]:
    """By a one-way analysis of variance. It is huge where the instances' means differ by chance alone."""
    x, counts = panel.dense[:, 1:], panel.counts
    means = np.add.reduceat(x, starts_of(counts)[:-1], axis=0) / counts[:, None]
    within = np.square(x - means[panel.owner]).sum(axis=0) / max(np.count_nonzero(places(counts)), 1)
    between = means.var(axis=0) - within * np.mean(1 / counts)
    return tuple(((within + 1e-12) / np.maximum(between, 1e-6 * within + 1e-18)).tolist())
