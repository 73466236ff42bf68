"""The report's account of the predictions, from a sample of held-out instances."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy
from msgspec.structs import asdict

from certune._arrays import Flags, Floats, Ints
from certune._data import frames, hashing
from certune._data.instance_set import draw_shares
from certune._deploy import intervals
from certune._deploy.forecasts import Forecasts
from certune._deploy.models import InstanceModels
from certune._design.family import mean_error
from certune._models.rows import taken
from certune._store.overview import CrossValidated, Curve, Effect, Outlier, Overview, Slice
from certune._store.record import Intervals
from certune._wording import about

PeriodNames = Callable[[Floats], list[str]]

_MOST_EFFECTS, _MOST_OUTLIERS, _MOST_CURVES, _MOST_SLICINGS = 30, 10, 6, 5
_MOST_LEVELS, _MOST_COLUMNS, _BINS = 12, 200, 5
_ROWS_FOR_A_CURVE, _POINTS = 60, 25
_MOST_COEFFICIENTS, _MOST_SHOWN_LEVELS = 4_000_000, 50


@dataclass(frozen=True)
class _Rows:
    predicted: Floats
    actual: Floats
    weight: Floats
    covered: Flags | None
    classifies: bool

    def error(self, predicted: Floats, chosen: Flags | slice = slice(None)) -> float:
        return mean_error(predicted[chosen], self.actual[chosen], self.weight[chosen], self.classifies)

    def slice(self, label: str, chosen: Flags) -> Slice:
        def mean(values: Floats | Flags) -> float:
            return float(np.average(values[chosen], weights=self.weight[chosen]))

        coverage = None if self.covered is None else mean(self.covered)
        error = self.error(self.predicted, chosen)
        return Slice(label, int(chosen.sum()), mean(self.predicted), mean(self.actual), error, coverage)

    def by_level(self, codes: Ints, labels: list[str]) -> list[Slice]:
        return sorted(
            (self.slice(labels[code], codes == code) for code in np.unique(codes[codes >= 0])),
            key=lambda each: each.label,
        )

    def by_size(self, values: Floats, names: PeriodNames | None = None) -> list[Slice]:
        known = ~np.isnan(values)
        cuts = np.quantile(values[known], np.arange(1, _BINS) / _BINS, method="lower")
        place = np.where(known, np.searchsorted(np.unique(cuts), values), -1)
        bins = [place == each for each in np.unique(place[known])]
        ends = np.array([end for chosen in bins for end in (values[chosen].min(), values[chosen].max())])
        words = names(ends) if names else [about(end, 3) for end in ends]
        return [
            self.slice(" to ".join(dict.fromkeys(words[2 * at : 2 * at + 2])), each)
            for at, each in enumerate(bins)
        ]


def overview(held_out: Forecasts, calibration: Intervals | None, period_names: PeriodNames) -> Overview:
    data, models, chosen = held_out.data, held_out.models, held_out.rows
    scores, classifies = models.scores(data.features, chosen.rows, chosen.instance), data.classes is not None
    family = models.learned.family
    weight = held_out.shares * draw_shares(data.draws())[chosen.instance]
    covered = width = None
    if held_out.predictive:
        low, high = intervals.limits(held_out.predictive, calibration, intervals.USUAL_LEVEL).T
        covered, width = (low <= held_out.target) & (held_out.target <= high), float(weight @ (high - low))

    def as_numbers(targets: Floats) -> Floats:
        return (targets + 1) / 2 if classifies else targets

    rows = _Rows(
        (scores > 0).astype(np.float64) if family.gives_classes else family.mean(scores),
        as_numbers(held_out.target),
        weight,
        covered,
        classifies,
    )
    training = data.training()
    own_means = np.add.reduceat(
        data.shares(training) * as_numbers(data.targets(training)), training.starts[:-1]
    )
    slices = {} if data.order is None else {"period": rows.by_size(data.order[chosen.rows], period_names)}
    traits = (each for each in _traits(held_out, rows) if len(each[1]) > 1)
    slices |= dict(trait for _, trait in zip(range(_MOST_SLICINGS), traits, strict=False))
    effects, outliers = _effects(held_out)
    plain, counts = {}, data.weights(chosen)
    if data.split.is_ordered and data.order is not None and not classifies:
        last = np.lexsort((data.order[training.rows], training.instance))[training.starts[1:] - 1]
        plain["each instance's last value"] = rows.error(data.targets(training)[last][chosen.instance])
    return Overview(
        instances=len(data),
        classifies=classifies,
        scale=family.scale,
        overall=rows.slice("all", np.ones(len(scores), dtype=bool)),
        naive=rows.error(own_means[chosen.instance]),
        given={name: rows.error(values[chosen.rows]) for name, values in data.given.items()},
        width=width,
        calibration=[] if family.gives_classes else rows.by_size(rows.predicted),
        slices=slices,
        effects=effects,
        curves=_curves(held_out),
        outliers=outliers,
        plain=plain,
        totals=(float(counts @ rows.predicted), float(counts @ rows.actual)),
    )


def without_held_out(tuning: Forecasts, errors: CrossValidated) -> Overview:
    """What instances share has seen these rows, so they give the effects and none of the errors."""
    effects, outliers = _effects(tuning)
    return Overview(
        **asdict(errors),
        classifies=tuning.data.classes is not None,
        scale=tuning.models.learned.family.scale,
        given={},
        width=None,
        calibration=[],
        slices={},
        effects=effects,
        curves=_curves(tuning),
        outliers=outliers,
        cross_validated=True,
    )


def _traits(held_out: Forecasts, rows: _Rows) -> Iterator[tuple[str, list[Slice]]]:
    """By the id columns with few levels, and by the features that are constant within instances."""
    data, chosen = held_out.data, held_out.rows
    for column in data.ids if data.ids.width > 1 else ():
        level, first = hashing.first_seen(frames.select(data.ids, [column.name]))
        if len(first) <= _MOST_LEVELS:
            yield (
                column.name,
                rows.by_level(level[chosen.instance], frames.gather(column, first).to_list()),
            )
    every, features = data.whole(), data.features
    for name in () if features.is_sparse else features.names[:_MOST_COLUMNS]:
        labels = features.text.get(name)
        values = features.column(name, every.rows) if labels is None else labels.codes[every.rows]
        own = values[every.starts[:-1]]
        if not np.array_equal(values, own[every.instance], equal_nan=True) or np.isnan(own).all():
            continue
        if labels is None:
            yield name, rows.by_size(own[chosen.instance].astype(np.float64))
        elif len(np.unique(own)) <= _MOST_LEVELS:
            yield name, rows.by_level(own[chosen.instance].astype(np.int64), list(labels.levels))


def spreads(models: InstanceModels) -> tuple[Floats, Floats, tuple[Ints, Floats] | None]:
    """Each coefficient's mean and spread over the instances, and the errors.

    Shrunk estimates differ less than the true coefficients, by as much as their errors make up.
    """
    (mean, variance), errors = models.moments(), models.errors()
    if errors:
        variance[errors[0]] += np.square(errors[1]).mean(axis=0)
    return mean, np.sqrt(variance), errors


def _not_effects(models: InstanceModels) -> set[str]:
    """Coefficients that say little alone: of a bent column, of a large factor, or that no column gives."""
    design = models.learned.design
    sources = Counter(term.source for term in design.terms if not term.is_indicator)
    bent = {
        name
        for term in design.terms
        if (sources[term.source] > 1 and not term.is_indicator) or len(term.names) > _MOST_SHOWN_LEVELS
        for name in term.names
    }
    return bent | (set(models.learned.names) - set(design.layout.columns))


def _effects(held_out: Forecasts) -> tuple[list[Effect], list[Outlier] | None]:
    features, rows = held_out.data.features, held_out.rows.rows
    models, hidden, numeric = (
        held_out.models.completed(),
        _not_effects(held_out.models),
        set(features.numeric),
    )
    some = np.arange(min(len(held_out.data), max(_MOST_COEFFICIENTS // (models.learned.width + 1), 30)))
    models, names = replace(models, ids=models.ids[some], fits=taken(models.fits, some)), models.learned.names
    mean, spread, found = spreads(models)

    shares = {
        f"{name}={level}": count / len(rows)
        for name, labels in features.text.items()
        for level, count in zip(labels.levels, np.bincount(labels.codes[rows] + 1)[1:], strict=False)
    }

    def step(name: str) -> float:
        if name not in numeric:
            return float(np.sqrt(shares.get(name, 0.5) * (1 - shares.get(name, 0.5))))
        column = features.column(name, rows[:: 1 + len(rows) // 2000])
        return float(known.std()) if len(known := column[~np.isnan(column)]) else 0.0

    steps = np.array([0.0 if name in hidden else step(name) for name in names])
    sizes = steps * np.hypot(mean, spread)[:-1]
    shown = [at for at in np.argsort(-sizes, kind="stable")[:_MOST_EFFECTS] if sizes[at] > 0]
    effects = [Effect(names[at], float(mean[at]), float(spread[at]), float(steps[at])) for at in shown]
    traits = held_out.models.learned.trait_effects()
    of_traits = (Effect(name, each, 0.0, step(name)) for name, each in traits.items() if name not in hidden)
    effects = sorted([*effects, *of_traits], key=lambda each: -each.step * np.hypot(each.mean, each.spread))
    del effects[_MOST_EFFECTS:]
    if found is None or not shown:
        return effects, None
    values, errors = models.coefficients(np.array(shown)), np.zeros((len(some), len(shown)))
    has_errors = np.isin(shown, found[0])
    errors[:, has_errors] = found[1][:, np.searchsorted(found[0], np.array(shown)[has_errors])]
    distance = np.abs(values - mean[shown])
    # Among so many comparisons, chance alone should pass this in one report of twenty.
    surely = (distance > -scipy.special.ndtri(0.025 / distance.size) * errors) & (errors > 0)
    far = np.where(surely, distance / np.maximum(spread[shown], 1e-300), 0)
    worst = [
        each for each in np.argsort(-far.max(axis=1), kind="stable")[:_MOST_OUTLIERS] if far[each].max() > 2
    ]
    return effects, [
        Outlier(
            name, names[shown[at]], float(values[each, at]), float(errors[each, at]), float(mean[shown[at]])
        )
        for each, name in zip(worst, held_out.data.names(np.array(worst, dtype=np.int64)), strict=True)
        for at in [far[each].argmax()]
    ]


def _curves(held_out: Forecasts) -> list[Curve]:
    """Those that move the score most."""
    features, rows = held_out.data.features, held_out.rows.rows
    names = held_out.models.learned.curved()[: 3 * _MOST_CURVES]
    varied = (name for name in names if len(np.unique(features.column(name, rows))) > 3)
    return sorted((_curve(held_out, name) for name in varied), key=lambda curve: -np.ptp(curve.y))[
        :_MOST_CURVES
    ]


def _curve(held_out: Forecasts, name: str) -> Curve:
    features, chosen = held_out.data.features, held_out.rows
    some = np.arange(0, len(chosen.rows), 1 + len(chosen.rows) // _ROWS_FOR_A_CURVE)
    low, high = np.nanquantile(features.column(name, held_out.data.whole().rows), [0.01, 0.99])
    x = np.linspace(low, high, _POINTS)
    copies = features.take(np.tile(chosen.rows[some], _POINTS))
    numbers = copies.numbers.astype(np.float64)
    numbers[:, copies.numeric.index(name)] = np.repeat(x, len(some))
    instance = np.tile(chosen.instance[some], _POINTS)
    scores = held_out.models.scores(replace(copies, numbers=numbers), np.arange(len(instance)), instance)
    return Curve(name, x.tolist(), scores.reshape(_POINTS, -1).mean(axis=1).tolist())
