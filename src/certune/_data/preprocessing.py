"""All that is learned from data besides the hyperparameters, frozen once it is learned."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from certune._arrays import Flags, Floats, Ints
from certune._data.batch import Batch, Layout, Rows, centred, no_rows
from certune._data.classes import Classes
from certune._data.dataset import Dataset, Features, Selection
from certune._data.source import Request
from certune._errors import InputError

_FLOOR_PERCENTILE = 5
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Preprocessing:
    """A model sees (x − shift) / scale, and the target less that times `centre`."""

    sources: tuple[str, ...]
    levels: Mapping[str, tuple[str, ...]]
    """For each text column, the levels that get an indicator. Any other level gets none."""
    classes: Classes | None = None
    cost_groups: tuple[str, ...] | None = None
    """None when the classes are the cost groups."""
    shift: Floats | None = None
    scale: Floats | None = None
    centre: Floats | None = None
    variance_floor: float | None = None
    """Set for the relative loss."""

    @classmethod
    def learn(
        cls, data: Dataset, *, intercept: bool, scale: bool, pooled: bool, relative: bool
    ) -> "Preprocessing":
        """Learn from the training rows of `data`, and from nothing else."""
        coded = data.features.text or data.cost_group is not None
        rows = data.training().rows if coded else np.empty(0, dtype=np.int64)
        learned = cls(
            data.features.names,
            {name: tuple(labels.seen(rows)) for name, labels in data.features.text.items()},
            data.classes,
            None if data.cost_group is None else tuple(data.cost_group.seen(rows)),
        )
        if scale:
            means, scales = _means_and_scales(learned._training(data))
            # Only a penalised intercept, the classifier's, cares where the features' zero is.
            shifted = intercept and data.classes is not None
            learned = replace(learned, shift=means if shifted else None, scale=scales)
        if relative:
            variances = np.concatenate([_variances(part) for part in learned._training(data)])
            varying = variances[variances > 0]
            floor = float(np.percentile(varying, _FLOOR_PERCENTILE)) if len(varying) else 1.0
            learned = replace(learned, variance_floor=floor)
        if pooled:
            learned = replace(learned, centre=_pooled_fit(learned._training(data), intercept))
        return learned

    @cached_property
    def layout(self) -> Layout:
        pairs = [
            (name, source)
            for source in self.sources
            for name in (
                [f"{source}={level}" for level in self.levels[source]] if source in self.levels else [source]
            )
        ]
        by_class = (self.classes.negative, self.classes.positive) if self.classes else ()
        return Layout(
            tuple(name for name, _ in pairs),
            tuple(source for _, source in pairs),
            self.cost_groups or by_class,
        )

    @property
    def width(self) -> int:
        return len(self.layout.columns)

    def request(self) -> Request:
        """How to read new data, so that it fits."""
        return Request(self.sources, self.classes is not None, list(self.levels), self.classes)

    def expanded(self, features: Features, rows: Ints) -> Floats:
        """The given rows in the data's own units, with text as indicators."""
        numbers = features.numbers.take(rows, axis=0)
        if not self.levels:
            return numbers
        matrix = np.zeros((len(rows), self.width))
        matrix[:, [source not in self.levels for source in self.layout.sources]] = numbers
        for source, levels in self.levels.items():
            level = features.text[source].recoded(rows, levels)
            known = np.flatnonzero(level >= 0)
            matrix[known, self.layout.sources.index(source) + level[known]] = 1
        return matrix

    def standardised(self, features: Features, rows: Ints) -> Floats:
        """The given rows as a model sees them."""
        matrix = self.expanded(features, rows)
        if self.shift is not None:
            matrix -= self.shift
        if self.scale is not None:
            matrix /= self.scale
        return matrix

    def offsets(self, standardised: Floats) -> Floats | float:
        """The pooled centre's part of each row's prediction."""
        return 0.0 if self.centre is None else np.einsum("rd,d->r", standardised, self.centre)

    def rows(self, data: Dataset, selection: Selection) -> Rows:
        features, target = self.standardised(data.features, selection.rows), data.targets(selection)
        if self.cost_groups is not None:
            if data.cost_group is None:
                raise InputError("The result was tuned with cost groups, so the new data needs them too.")
            cost_group = data.cost_group.recoded(selection.rows, self.cost_groups)
        else:
            cost_group = ((target > 0) & (self.classes is not None)).astype(np.int64)
        weight = np.ones(len(target)) if data.weight is None else data.weight[selection.rows]
        return Rows(features, target - self.offsets(features), weight, cost_group, selection.starts)

    def batch(self, data: Dataset) -> Batch:
        """Every fold of every instance."""
        train, validation = data.problems()
        return Batch(self.rows(data, train), self.rows(data, validation), self.layout)

    def fitting_batch(self, data: Dataset, selection: Selection) -> Batch:
        rows = self.rows(data, selection)
        return Batch(rows, no_rows(rows), self.layout)

    def divisors(self, data: Dataset) -> Floats:
        """What each fold's loss is divided by: 1, or its training target's variance."""
        if self.variance_floor is None:
            return np.ones(len(data) * data.split.folds)
        train = data.problems()[0]
        weight = np.ones(len(train.rows)) if data.weight is None else data.weight[train.rows]
        rows = Rows(np.empty((len(weight), 0)), data.targets(train), weight, train.instance, train.starts)
        return np.maximum(_variances(rows), self.variance_floor)

    def in_data_units(self, fitted: Floats) -> Floats:
        """A model's (P, d + 1) coefficients, the intercept last, as they apply to the data itself."""
        slopes = fitted[:, :-1] if self.centre is None else fitted[:, :-1] + self.centre
        slopes = slopes if self.scale is None else slopes / self.scale
        intercepts = fitted[:, -1] if self.shift is None else fitted[:, -1] - slopes @ self.shift
        return np.column_stack([slopes, intercepts])

    def to_dict(self) -> dict[str, Any]:
        vectors = {"shift": self.shift, "scale": self.scale, "centre": self.centre}
        return {
            "sources": list(self.sources),
            "levels": {name: list(levels) for name, levels in self.levels.items()},
            "classes": None if self.classes is None else asdict(self.classes),
            "cost_groups": None if self.cost_groups is None else list(self.cost_groups),
            **{name: None if vector is None else vector.tolist() for name, vector in vectors.items()},
            "variance_floor": self.variance_floor,
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Preprocessing":
        def vector(name: str) -> Floats | None:
            return None if saved[name] is None else np.array(saved[name], dtype=np.float64)

        classes = saved["classes"]
        return cls(
            tuple(saved["sources"]),
            {name: tuple(levels) for name, levels in saved["levels"].items()},
            None if classes is None else Classes(classes["negative"], classes["positive"], classes["rule"]),
            None if saved["cost_groups"] is None else tuple(saved["cost_groups"]),
            vector("shift"),
            vector("scale"),
            vector("centre"),
            saved["variance_floor"],
        )

    def _training(self, data: Dataset) -> Iterator[Rows]:
        return (self.rows(chunk, chunk.training()) for chunk in data.chunks(self.width))


def _variances(rows: Rows) -> Floats:
    return rows.mean(centred(rows, rows.target) ** 2)


def _means_and_scales(parts: Iterator[Rows]) -> tuple[Floats, Floats]:
    """Overall means and pooled within-instance standard deviations; 0 and 1 for a column of 0s and 1s."""
    weights, means, squares = [], [], []
    indicator: Flags = np.ones(1, dtype=bool)
    for rows in parts:
        weights.append(rows.total(np.ones(len(rows.weight))))
        means.append(rows.mean(rows.features))
        squares.append(rows.total(centred(rows, rows.features) ** 2).sum(axis=0))
        indicator = indicator & ((rows.features == 0) | (rows.features == 1)).all(axis=0)
    weight, instance_means = np.concatenate(weights), np.concatenate(means)
    mean = np.average(instance_means, axis=0, weights=weight)
    within = np.sqrt(np.sum(squares, axis=0) / weight.sum())
    between = np.sqrt(np.average((instance_means - mean) ** 2, axis=0, weights=weight))
    # A column that never varies within an instance takes its spread between them, or else its size.
    noise = _ROUNDING * np.abs(mean)
    scale = np.select(
        [indicator, within > noise, between > noise, mean != 0], [1, within, between, np.abs(mean)], 1
    )
    return np.where(indicator, 0.0, mean), scale


def _pooled_fit(parts: Iterator[Rows], intercept: bool) -> Floats:
    """Least squares over all rows, with an intercept for each instance; the shortest fit if there are several."""
    triangle: Any = None
    for rows in parts:
        table = np.column_stack([rows.features, rows.target])
        table = (centred(rows, table) if intercept else table) * np.sqrt(rows.weight)[:, None]
        triangle = np.linalg.qr(table if triangle is None else np.vstack([triangle, table]), mode="r")
    design, target = triangle[:, :-1], triangle[:, -1]
    lengths = np.linalg.norm(design, axis=0)
    lengths[lengths == 0] = 1
    fit: Floats = np.linalg.lstsq(design / lengths, target, rcond=1e-9)[0] / lengths
    return fit
