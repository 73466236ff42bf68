"""All that is learned from data besides the hyperparameters, frozen once it is learned."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from scipy import sparse

from certune._arrays import Flags, Floats, Ints
from certune._data.batch import Batch, Layout, Rows, centred
from certune._data.classes import Classes
from certune._data.dataset import Dataset, Features, Selection
from certune._data.source import Request
from certune._data.terms import AnyTerm, Indicators, Term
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
        pairs = [
            (name, source)
            for source in self.sources
            for name in (self.terms[source].names(source) if source in self.terms else [source])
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
        return Request(self.sources, self.classes is not None, self.text, self.classes)

    @cached_property
    def is_numeric(self) -> Flags:
        """The features that are a column as it stands."""
        return np.array([source not in self.terms for source in self.layout.sources])

    def is_sparse(self, features: Features) -> bool:
        return features.is_sparse or 4 * len(self.sources) < self.width

    def entries_in_a_row(self, features: Features) -> int:
        """About how many of a row's features are not zero."""
        if not features.is_sparse:
            return len(self.sources) + sum(term.entries_in_a_row - 1 for term in self.terms.values())
        shifted = 0 if self.shift is None else np.count_nonzero(self.shift)
        return int(shifted + features.numbers.nnz // features.numbers.shape[0] + 1)

    def expanded(self, features: Features, rows: Ints) -> Floats:
        """The given rows in the data's own units, with text as indicators."""
        remedy = "Use fewer columns or categories, or fewer rows in an instance."
        check_memory(8 * len(rows) * self.width, f"{len(rows):,} rows of {self.width:,} features", remedy)
        numbers = self._numbers(features, rows)
        matrix: Floats = numbers.toarray() if features.is_sparse else numbers
        if self.terms:
            numbers, matrix = matrix, np.zeros((len(rows), self.width))
            matrix[:, self.is_numeric] = numbers
            for values, row, column in self._entries(features, rows):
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
        numbers = sparse.coo_array(self._numbers(features, rows))
        entries = [
            (numbers.data, numbers.row, np.flatnonzero(self.is_numeric)[numbers.col]),
            *self._entries(features, rows),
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

    def _numbers(self, features: Features, rows: Ints) -> Any:
        numbers = features.numbers[rows] if features.is_sparse else features.numbers.take(rows, axis=0)
        if len(self.text) == len(self.terms):
            return numbers
        return numbers[:, np.flatnonzero([name not in self.terms for name in features.numeric])]

    def _entries(self, features: Features, rows: Ints) -> Iterator[tuple[Floats, Ints, Ints]]:
        """Each term's values, with their rows and columns."""
        for source, term in self.terms.items():
            row, place, values = term.entries(features, source, rows)
            yield values, row, self.layout.sources.index(source) + place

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
            **({"terms": others} if others else {}),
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
        )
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
