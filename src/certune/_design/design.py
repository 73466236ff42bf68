"""All that is learned from data besides the hyperparameters, frozen once it is learned."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from scipy import sparse

from certune._arrays import Flags, Floats, Ints
from certune._data.batch import Batch, Layout, Rows, centred
from certune._data.classes import Classes
from certune._data.dataset import Dataset, Features, Selection
from certune._data.labels import MISSING
from certune._data.source import Range, Ranges, Request
from certune._design.old_terms import AnyTerm, Indicators, Term
from certune._errors import InputError
from certune._memory import check_memory


@dataclass(frozen=True)
class Preprocessing:
    """A model sees (x − shift) / scale, and the target less that times `centre`."""

    sources: tuple[str, ...]
    terms: Mapping[str, Term]
    """For each column that is more than one number, how it becomes features."""
    classes: Classes | None = None
    cost_groups: tuple[str, ...] | None = None
    """None when the classes are the cost groups."""
    shift: Floats | None = None
    scale: Floats | None = None
    centre: Floats | None = None
    variance_floor: float | None = None
    """Set for the relative loss."""
    fills: Mapping[str, float] | None = None
    """With missing="fill", what stands for a gap in each column of numbers."""
    flagged: tuple[str, ...] = ()
    """The columns whose features are followed by an indicator of their gaps."""
    ranges: Ranges = field(default_factory=dict)
    """Of the pilot's numbers, for warnings only."""

    @cached_property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """For each text column, the levels that get an indicator."""
        return {name: term.levels for name, term in self.terms.items() if isinstance(term, Indicators)}

    @property
    def text(self) -> list[str]:
        """The columns that are read as text."""
        return [name for name, term in self.terms.items() if term.reads_text]

    @cached_property
    def layout(self) -> Layout:
        flagged = set(self.flagged)
        pairs = [
            (name, source)
            for source in self.sources
            for name in (
                *(self.terms[source].names(source) if source in self.terms else [source]),
                *([f"{source}={MISSING}"] if source in flagged else []),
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
        classify, fills = self.classes is not None, self.fills is not None
        return Request(self.sources, classify, self.text, self.classes, fills, self.levels, self.ranges)

    @cached_property
    def is_numeric(self) -> Flags:
        """The features that are a column as it stands."""
        plain = np.array([source not in self.terms for source in self.layout.sources])
        plain[self._flags] = False
        return plain

    @cached_property
    def _flags(self) -> Ints:
        """Where the indicators of gaps are among the features."""
        last = {source: place for place, source in enumerate(self.layout.sources)}
        return np.array([last[source] for source in self.flagged], dtype=np.int64)

    def filled(self, features: Features, rows: Ints) -> Features:
        """The given rows alone, with a number in every gap."""
        taken = features.take(rows)
        if not features.has_gaps or self.fills is None:
            return taken
        values = np.array([self.fills[name] for name in features.numeric])
        return replace(
            taken, numbers=np.where(np.isnan(taken.numbers), values, taken.numbers), has_gaps=False
        )

    def is_sparse(self, features: Features) -> bool:
        return features.is_sparse or 4 * len(self.sources) < self.width

    def entries_in_a_row(self, features: Features) -> int:
        """About how many of a row's features are not zero."""
        if not features.is_sparse:
            extra = sum(term.entries_in_a_row - 1 for term in self.terms.values())
            return len(self.sources) + len(self.flagged) + extra
        shifted = 0 if self.shift is None else np.count_nonzero(self.shift)
        return int(shifted + features.numbers.nnz // features.numbers.shape[0] + 1)

    def expanded(self, features: Features, rows: Ints) -> Floats:
        """The given rows in the data's own units, with text as indicators."""
        remedy = "Use fewer columns or categories, or fewer rows in an instance."
        check_memory(8 * len(rows) * self.width, f"{len(rows):,} rows of {self.width:,} features", remedy)
        numbers, entries = self._parts(features, rows)
        matrix: Floats = numbers.toarray() if features.is_sparse else numbers
        if self.terms or self.flagged:
            numbers, matrix = matrix, np.zeros((len(rows), self.width))
            matrix[:, self.is_numeric] = numbers
            for values, row, column in entries:
                matrix[row, column] = values
        return matrix

    def standardised(self, features: Features, rows: Ints) -> Floats:
        """The given rows as a model sees them."""
        matrix = self.expanded(features, rows)
        if self.shift is not None:
            matrix -= self.shift
        if self.scale is not None:
            matrix /= self.scale
        return matrix

    def _standardised_sparse(self, features: Features, rows: Ints) -> Any:
        plain, others = self._parts(features, rows)
        numbers = sparse.coo_array(plain)
        entries = [
            (numbers.data, numbers.row, np.flatnonzero(self.is_numeric)[numbers.col]),
            *others,
        ]
        for column in () if self.shift is None else np.flatnonzero(self.shift):
            assert self.shift is not None
            entries.append(
                (np.full(len(rows), -self.shift[column]), np.arange(len(rows)), np.full(len(rows), column))
            )
        values, row, columns = map(np.concatenate, zip(*entries, strict=True))
        matrix = sparse.csr_array(
            (values, (row, columns)), shape=(len(rows), self.width)
        )  # sums repeated cells
        if self.scale is not None:
            matrix.data /= self.scale[matrix.indices]
        return matrix

    def _parts(self, features: Features, rows: Ints) -> tuple[Any, list[tuple[Floats, Ints, Ints]]]:
        """The columns that stand as they are, and the other features' values with their rows and columns."""
        own, entries = self.filled(features, rows), []
        for source, term in self.terms.items():
            row, place, values = term.entries(own, source, np.arange(len(rows)))
            entries.append((values, row, self.layout.sources.index(source) + place))
        if self.flagged and features.has_gaps:
            places = {name: place for place, name in enumerate(features.numeric)}
            flagged = np.array([places[name] for name in self.flagged])
            row, flag = np.nonzero(np.isnan(features.numbers[rows[:, None], flagged]))
            entries.append((np.ones(len(row)), row, self._flags[flag]))
        if len(self.text) == len(self.terms):
            return own.numbers, entries
        return own.numbers[:, np.flatnonzero([name not in self.terms for name in features.numeric])], entries

    def offsets(self, standardised: Any) -> Any:
        """The pooled centre's part of each row's prediction."""
        return 0.0 if self.centre is None else standardised @ self.centre

    def rows(self, data: Dataset, selection: Selection, *, as_sparse: bool = False) -> Rows:
        """With `as_sparse` the features are a CSR matrix, which no model takes as it is."""
        standardised = self._standardised_sparse if as_sparse else self.standardised
        features, target = standardised(data.features, selection.rows), data.targets(selection)
        if self.cost_groups is not None:
            if data.cost_group is None:
                raise InputError("The result was tuned with cost groups, so the new data needs them too.")
            cost_group = data.cost_group.recoded(selection.rows, self.cost_groups)
        else:
            cost_group = ((target > 0) & (self.classes is not None)).astype(np.int64)
        weight = np.ones(len(target)) if data.weight is None else data.weight[selection.rows]
        return Rows(features, target - self.offsets(features), weight, cost_group, selection.starts)

    def batch(self, data: Dataset, rows: str = "folds", *, as_sparse: bool = False) -> Batch:
        """`rows` is as in `Dataset.selections`."""
        train, validation = (self.rows(data, each, as_sparse=as_sparse) for each in data.selections(rows))
        return Batch(train, validation, self.layout)

    def divisors(self, data: Dataset) -> Floats:
        """What each fold's loss is divided by: 1, or its training target's variance."""
        if self.variance_floor is None:
            return np.ones(len(data) * data.split.folds)
        return np.maximum(target_variances(data, "folds"), self.variance_floor)

    def in_data_units(self, fitted: Floats) -> Floats:
        """A model's (P, d + 1) coefficients, the intercept last, as they apply to the data itself."""
        slopes = fitted[:, :-1] if self.centre is None else fitted[:, :-1] + self.centre
        slopes = slopes if self.scale is None else slopes / self.scale
        intercepts = fitted[:, -1] if self.shift is None else fitted[:, -1] - slopes @ self.shift
        return np.column_stack([slopes, intercepts])

    def to_dict(self) -> dict[str, Any]:
        others = {
            name: msgspec.to_builtins(term) for name, term in self.terms.items() if name not in self.levels
        }
        vectors = {"shift": self.shift, "scale": self.scale, "centre": self.centre}
        return {
            "sources": list(self.sources),
            "levels": {name: list(levels) for name, levels in self.levels.items()},
            "classes": None if self.classes is None else asdict(self.classes),
            "cost_groups": None if self.cost_groups is None else list(self.cost_groups),
            **{name: None if vector is None else vector.tolist() for name, vector in vectors.items()},
            "variance_floor": self.variance_floor,
            **({"ranges": {name: list(each) for name, each in self.ranges.items()}} if self.ranges else {}),
            **({"terms": others} if others else {}),
            **({} if self.fills is None else {"fills": dict(self.fills), "flagged": list(self.flagged)}),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Preprocessing":
        def vector(name: str) -> Floats | None:
            return None if saved[name] is None else np.array(saved[name], dtype=np.float64)

        classes = saved["classes"]
        terms: dict[str, Term] = {name: Indicators(tuple(levels)) for name, levels in saved["levels"].items()}
        restored = cls(
            tuple(saved["sources"]),
            terms | msgspec.convert(saved.get("terms", {}), dict[str, AnyTerm]),
            None if classes is None else Classes(classes["negative"], classes["positive"], classes["rule"]),
            None if saved["cost_groups"] is None else tuple(saved["cost_groups"]),
            vector("shift"),
            vector("scale"),
            vector("centre"),
            saved["variance_floor"],
            msgspec.convert(saved.get("fills"), dict[str, float] | None),
            tuple(saved.get("flagged", ())),
            msgspec.convert(saved.get("ranges", {}), dict[str, Range]),
        )
        numeric = set(restored.sources) - set(restored.text)
        if not set(restored.flagged) <= set(restored.fills or ()) or (
            restored.fills is not None and set(restored.fills) != numeric
        ):
            raise ValueError("the values for gaps are not those of the columns")
        for each in (restored.shift, restored.scale, restored.centre):
            if each is not None and each.shape != (restored.width,):
                raise ValueError(f"a vector is not of the length {restored.width}")
        return restored


def target_variances(data: Dataset, rows: str) -> Floats:
    """Of each problem's training rows."""
    train = data.selections(rows)[0]
    weight = np.ones(len(train.rows)) if data.weight is None else data.weight[train.rows]
    targets = Rows(np.empty((len(weight), 0)), data.targets(train), weight, train.instance, train.starts)
    return targets.mean(centred(targets, targets.target) ** 2)
