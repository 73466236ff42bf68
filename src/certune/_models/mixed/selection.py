"""Choosing the family, the logarithms and the curves by how they predict rows that nothing was fitted on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy
from msgspec import Struct
from msgspec.structs import replace

from certune._arrays import Floats
from certune._data.dataset import Dataset
from certune._data.instance_set import draw_shares
from certune._design import families
from certune._design.family import mean_error
from certune._design.term import Sample
from certune._design.terms.curve import Curve
from certune._errors import ConvergenceError, listed
from certune._models.mixed.choices import Columns, twins
from certune._models.mixed.options import Options
from certune._models.mixed.structure import LARGEST_OFFSET, Form, Structure
from certune._models.mixed.training import first_guess
from certune._solvers.mixed.folds import search_folds
from certune._solvers.mixed.marginal import Likelihood
from certune._solvers.mixed.modes import Modes, Training
from certune._solvers.mixed.stack import stacks
from certune._store.overview import CrossValidated, Slice
from certune._threads import in_parallel

_MOST_ROWS, _MOST_CELLS = 10_000, 300_000
_PASSES, _MOST_CURVES, _ROWS_FOR_A_KNOT, _ROWS_FOR_TREES = 10, 3, 8, 5000
# A candidate must gain so many standard errors and such a share: a little surely, or much probably.
_ENOUGH = (2.0, 0.03), (0.7, 0.1)


class Choice(Struct, frozen=True):
    form: Form
    errors: CrossValidated | None
    candidates: int
    """How many forms of its family it could have been, without curves."""

    def in_words(self, options: Options) -> list[str]:
        form, curves = self.form, [name for name in self.form.splines if name not in options.splines]
        chosen = [
            *[f"the {form.family} family"] * (options.family == "auto"),
            *[f"logarithms of {listed(form.logarithms)}"] * bool(form.logarithms),
            *[f"curves in {listed(curves)}"] * bool(curves),
            *["a trend in time"] * form.trend,
            *[f"to leave out {listed(form.without)}"] * bool(form.without),
            *["the same slopes for all instances"] * (not form.slopes),
        ]
        return [f"Cross-validation chose {', and '.join(chosen)}."] * bool(chosen)


class _Tried(NamedTuple):
    structure: Structure
    scores: Floats  # of the rows that validate, in the target's units

    @property
    def means(self) -> Floats:
        return self.structure.family.mean(self.scores)


class Selection:
    """Each candidate has the marginal likelihood's prior, whose centre is fitted again without each fold."""

    def __init__(self, columns: Columns, data: Dataset, seed: int, threads: int) -> None:
        self._columns, self._threads, self._all = columns, threads, data.targets(data.whole())
        self._data = data = data.first(min(_MOST_ROWS, _MOST_CELLS // (len(data.features.names) + 1)))
        whole = data.whole()
        self._folds = folds = search_folds(data, seed, twins(data) if columns.counts_trials else None)
        trained = np.array([np.bincount(whole.instance, each, len(data)) > 0 for each in folds.trains])
        self._fold, self._row = np.nonzero(folds.validates & trained[:, whole.instance])
        self._source, self._owner = whole.rows[self._row], whole.instance[self._row]
        self._target, weight = data.targets(whole)[self._row], data.weights(whole)[self._row]
        if not columns.counts_trials:
            weight = weight**columns.weighing.power
        self._weight = (
            weight
            * (draw_shares(data.draws()) / np.maximum(np.bincount(self._owner, weight, len(data)), 1e-300))[
                self._owner
            ]
        )
        totals = [
            np.array([np.bincount(whole.instance, each * values) for each in folds.trains])
            for values in (data.targets(whole), 1)
        ]
        self._own_means = totals[0][self._fold, self._owner] / totals[1][self._fold, self._owner]

    def choice(self) -> Choice:
        options, numbers = self._columns.options, self._columns.numbers
        skewed = tuple(
            name for name, each in numbers.items() if each.is_skewed_size and name not in options.splines
        )
        forms = []
        for form in self._families():
            # A size that enters a log link as it stands explodes at its large end, so the logarithm comes first.
            both = [skewed, ()] if families.named(form.family).log_link else [(), skewed]
            forms += [replace(form, logarithms=each) for each in dict.fromkeys(both)]
        if len(np.unique(self._data.draws()[self._owner])) < 2:
            return Choice(forms[0], None, 1)
        best, *others = in_parallel(self._tried, forms, self._threads)
        for other in others:
            best = self._better(best, other)
        if self._data.split.is_ordered:
            best = self._better(best, self._tried(replace(best.structure.form, means=False)))
        if self._columns.step:  # all instances share a period's shock, so a small gain may be one chance
            best = self._better(best, self._tried(replace(best.structure.form, trend=True)), ((2.0, 0.1),))
        if without := self._columns.of_periods:
            best = self._better(best, self._tried(replace(best.structure.form, without=without)))
        form = best.structure.form
        if options.shared != "linear" and (bent := self._bent(best)):
            # With many rows the trees find mild curves, and their interactions too.
            enough = _ENOUGH[len(self._all) > _ROWS_FOR_TREES :]
            best = self._better(best, self._tried(replace(form, splines=(*form.splines, *bent))), enough)
        plain = self._tried(replace(best.structure.form, slopes=False))
        if options.correlated is not True:
            best = self._better(best, plain)
        steps = 1 + bool(skewed) + self._data.split.is_ordered + 2 * (self._data.order is not None)
        return Choice(best.structure.form, self._errors(best, plain), 2**steps)

    def _errors(self, best: _Tried, plain: _Tried) -> CrossValidated | None:
        actual, classifies = best.structure.family.response(self._target), bool(self._data.classes)
        own = (self._own_means + 1) / 2 if classifies else self._own_means
        errors = [
            mean_error(each, actual, self._weight, classifies) for each in (best.means, own, plain.means)
        ]
        if not np.isfinite(errors).all():
            return None
        both, counts = np.array([best.means, actual]), self._data.weights(self._data.whole())[self._row]
        predicted, observed = np.average(both, axis=1, weights=self._weight).tolist()
        totals = (both @ counts).tolist()
        overall = Slice("all", len(actual), predicted, observed, errors[0], None)
        others = {"a random intercept, with common slopes": errors[2]} if best.structure.form.slopes else {}
        return CrossValidated(len(self._data), overall, errors[1], others, (totals[0], totals[1]))

    def _families(self) -> Iterator[Form]:
        """The one that a rule of thumb prefers comes first."""
        options, target = self._columns.options, self._all
        if options.family != "auto":
            yield Form(options.family, splines=tuple(options.splines))
            return
        offset = (
            0
            if options.offset is None
            else np.abs(self._data.features.column(options.offset, self._source)).max(initial=0)
        )
        kinds = {name: families.named(name) for name in families.NAMES}
        for name in sorted(kinds, key=lambda name: (not kinds[name].suits(target), kinds[name].precedence)):
            if kinds[name].quadratic or (
                kinds[name].admits(target) and offset <= LARGEST_OFFSET and np.ptp(target)
            ):
                # Numbers that come near 0 and never cross it are taken to end there.
                is_bounded = kinds[name].quadratic and 0 <= target.min() <= 3 * target.std()
                yield Form(name, splines=tuple(options.splines), never_negative=bool(is_bounded))

    def _tried(self, form: Form) -> _Tried:
        structure, scores = self._columns.structure(form), np.full(self._folds.trains.shape, np.nan)
        panel, family, ties = structure.panel(self._data), structure.family, structure.ties(False)
        parts = stacks(panel, ties.varies)

        def training(trains: Floats) -> list[Training]:
            return [Training(each, each.laid_out(trains[None]), structure.damping) for each in parts]

        with (
            suppress(np.linalg.LinAlgError, ConvergenceError),
            np.errstate(all="ignore"),
        ):  # such a candidate loses
            whole = Likelihood(training(np.ones(len(panel.target))), family, ties, 1)
            start = whole.maximised(first_guess(panel, family, ties), passes=_PASSES, gain=1e-2)
            for fold, rows in enumerate(map(training, self._folds.trains)):
                prior = Likelihood(rows, family, ties, 1).maximised(start, passes=1).prior
                for each in rows:
                    scores[fold, each.stack.rows] = each.stack.gathered(
                        Modes(each, family, prior, None, 1e-6).scores[0]
                    )
        return _Tried(
            structure, scores[self._fold, self._row] * structure.units.scale + structure.units.shift
        )

    def _better(self, held: _Tried, other: _Tried, enough: Sequence[tuple[float, float]] = _ENOUGH) -> _Tried:
        family = held.structure.family
        target = family.response(self._target)
        with np.errstate(all="ignore"):
            if held.structure.form.family != other.structure.form.family:
                # The squared error suits both. Over the size of the target, a few large rows do not decide it.
                size = np.minimum(held.means, other.means).clip(0) + 0.1 * np.abs(target).mean()
                old, new = (np.square(each.means - target) / size for each in (held, other))
            elif family.quadratic:
                old, new = (np.square(each.means - target) for each in (held, other))
            else:
                old, new = (family.deviance(each.scores, target) for each in (held, other))
            if not np.isfinite(new.sum() + old.sum()):
                return other if np.isfinite(new.sum()) else held
            gains = np.bincount(self._data.draws()[self._owner], self._weight * (old - new))
            error, loss = gains.std(ddof=1) * np.sqrt(len(gains)), self._weight @ old
        return other if any(gains.sum() > max(sure * error, share * loss) for sure, share in enough) else held

    def _bent(self, tried: _Tried) -> list[str]:
        """The columns along which its errors most surely follow a curve."""
        family, found = tried.structure.family, dict[str, float]()
        slope, bend = family.derivatives(tried.scores, family.response(self._target), 0.0)
        root = np.sqrt(np.maximum(bend * self._weight, 1e-300))
        if not np.isfinite(errors := self._weight * slope / root).all():
            return []
        for name, column in self._columns.numbers.items():
            if name in (*tried.structure.form.splines, *tried.structure.form.without) or not (
                curve := Curve.proposed(Sample(name, column.values[:_MOST_ROWS], spline=True))
            ):
                continue
            values = self._data.features.column(name, self._source)
            if len(curve.knots) * _ROWS_FOR_A_KNOT > (known := ~np.isnan(values)).sum():
                continue
            values, own = values[known].clip(column.values.min(), column.values.max()), errors[known]
            x = (
                np.column_stack(
                    [
                        np.ones(len(own)),
                        (values - values.mean()) / np.ptp(column.values),
                        curve.features(values),
                    ]
                )
                * root[known, None]
            )
            line, spline = (np.linalg.lstsq(each, own, rcond=1e-8) for each in (x[:, :2], x))
            before, after = (np.sum(np.square(own - x[:, : len(fit[0])] @ fit[0])) for fit in (line, spline))
            freedom = spline[2] - line[2], len(own) - spline[2]
            if freedom[0] and before - after > _ENOUGH[0][1] / 2 * before and after > 0:
                ratio = (before - after) / freedom[0] / (after / freedom[1])
                found |= {name: ratio} if scipy.special.fdtrc(*freedom, ratio) < 0.01 else {}
        return sorted(found, key=found.__getitem__, reverse=True)[:_MOST_CURVES]
