"""How a table's columns become the features that a model sees. It is frozen once it is learned."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, reduce
from operator import or_
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from certune import _sparse as sparse
from certune._arrays import Flags, Floats, Ints
from certune._data.batch import Batch, Layout, Rows, centred, places, starts_of
from certune._data.classes import Classes
from certune._data.dataset import PERIOD, Dataset, Features, Selection
from certune._data.source import Range, Request
from certune._design.term import Term
from certune._design.terms import KINDS
from certune._design.terms.number import Number
from certune._errors import InputError
from certune._memory import check_memory
from certune._store.record import Plain
from certune._store.view import restored


class Design(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """A model sees (x − shift) / scale for each feature x of its terms, and the target less that times `centre`."""

    sources: tuple[str, ...]
    """The columns that are read."""
    terms: tuple[Term, ...]
    levels: dict[str, tuple[str, ...]] = {}
    """Those that were seen in each column of text."""
    classes: Classes | None = None
    cost_groups: tuple[str, ...] | None = None
    """None when the classes are the cost groups."""
    shift: Floats | None = None
    scale: Floats | None = None
    centre: Floats | None = None
    variance_floor: float | None = None
    """Set for the relative loss."""
    fills: dict[str, float] | None = None
    """None if it takes no gaps. A gap takes its column's value here, or else each of its features' `shift`."""
    limits: dict[str, tuple[float, float]] = {}
    """A number beyond its column's limits counts as the limit, for no data support more."""
    ranges: dict[str, Range] = {}
    """Of the pilot's numbers, for notices only."""

    @classmethod
    def of_numbers(cls, names: Sequence[str]) -> "Design":
        return cls(sources=tuple(names), terms=tuple(Number(source=name) for name in names))

    @classmethod
    def of(cls, saved: Plain) -> "Design":
        """Parts that do not fit together raise a ValueError or a LookupError."""
        terms: Any = msgspec.convert(saved["terms"], tuple[reduce(or_, KINDS), ...])  # type: ignore[misc]
        design = replace(restored({**saved, "terms": ()}, cls), terms=terms)
        sources = {*design.sources, PERIOD}
        if any(not sources.issuperset(each.columns) for each in terms) or any(
            each.reads_text != (each.source in design.levels) for each in terms if not each.reads_many
        ):
            raise ValueError("a term is not of a column that is read")
        for each in (design.shift, design.scale, design.centre):
            if each is not None and each.shape != (design.width,):
                raise ValueError(f"a vector is not of the length {design.width}")
        return design

    @cached_property
    def layout(self) -> Layout:
        by_class = (self.classes.negative, self.classes.positive) if self.classes else ()
        return Layout(
            tuple(name for term in self.terms for name in term.names),
            tuple(term.source for term in self.by_feature),
            self.cost_groups or by_class,
        )

    @cached_property
    def starts(self) -> Ints:
        """Of each term's features."""
        return starts_of(np.array([len(term.names) for term in self.terms], dtype=np.int64))

    @cached_property
    def by_feature(self) -> list[Term]:
        return [self.terms[at] for at in np.repeat(np.arange(len(self.terms)), np.diff(self.starts))]

    @cached_property
    def width(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def is_numeric(self) -> Flags:
        """The features that are no indicators."""
        return np.array([not term.is_indicator for term in self.by_feature], dtype=bool)

    @cached_property
    def _copied(self) -> tuple[Ints, Ints]:
        """The columns that stand as they are: their places among the numbers, and among the features."""
        place = {name: at for at, name in enumerate(each for each in self.sources if each not in self.levels)}
        own = [at for at, term in enumerate(self.terms) if term.is_identity]
        return np.array([place[self.terms[at].source] for at in own], dtype=np.int64), self.starts[own]

    @cached_property
    def _computed(self) -> list[tuple[Term, int]]:
        return [(term, int(self.starts[at])) for at, term in enumerate(self.terms) if not term.is_identity]

    def request(self) -> Request:
        """How to read new data, so that it fits."""
        classify, fills = self.classes is not None, self.fills is not None
        return Request(
            self.sources, classify, list(self.levels), self.classes, fills, self.levels, self.ranges
        )

    def part(self, terms: Sequence[int]) -> "Design":
        """With only these of its terms."""
        widths = np.diff(self.starts)[list(terms)]
        own = np.repeat(self.starts[list(terms)], widths) + places(widths)
        shift, scale = (None if each is None else each[own] for each in (self.shift, self.scale))
        return replace(self, terms=tuple(self.terms[at] for at in terms), shift=shift, scale=scale)

    def is_sparse(self, features: Features) -> bool:
        return features.is_sparse or 4 * len(self.sources) < self.width

    def entries_in_a_row(self, features: Features) -> int:
        """About how many of a row's features are not zero."""
        if not features.is_sparse:
            return sum(1 if term.is_indicator else len(term.names) for term in self.terms)
        shifted = 0 if self.shift is None else np.count_nonzero(self.shift)
        return int(shifted + features.numbers.nnz // features.numbers.shape[0] + 1)

    def expanded(self, features: Features, rows: Ints, *, gaps: bool = False) -> Floats:
        """The features of the given rows, in the data's own units. With `gaps`, any that is not filled stays NaN."""
        remedy = "Use fewer columns or categories, or fewer rows in an instance."
        if not self.terms:
            return np.empty((len(rows), 0))
        check_memory(8 * len(rows) * self.width, f"{len(rows):,} rows of {self.width:,} features", remedy)
        numbers = self._numbers(features, rows)
        matrix: Floats = numbers.toarray() if sparse.issparse(numbers) else numbers
        if self._computed:
            numbers, matrix = matrix, np.empty((len(rows), self.width))
            matrix[:, self._copied[1]] = numbers
            for term, start, values in self._values(features, rows):
                own = term.features(values)
                matrix[:, start : start + own.shape[1]] = own
        if not gaps and (features.has_gaps or self.levels):
            np.copyto(matrix, 0.0 if self.shift is None else self.shift, where=np.isnan(matrix))
        return matrix

    def standardised(self, features: Features, rows: Ints, *, gaps: bool = False) -> Floats:
        """The given rows as a model sees them."""
        matrix = self.expanded(features, rows, gaps=gaps)
        if self.shift is not None:
            matrix -= self.shift
        if self.scale is not None:
            matrix /= self.scale
        return matrix

    def standardised_sparse(self, features: Features, rows: Ints) -> Any:
        """The same as a CSR matrix."""
        return self.compressed(features, rows).tocsr() if self.terms else sparse.without_columns(len(rows))

    def compressed(self, features: Features, rows: Ints) -> sparse.Compressed:
        if not self.terms:
            return sparse.Compressed(np.empty(0), rows[:0], rows[:0], (len(rows), 0))
        entries, moved = [], self._shifted
        if len(copied := self._copied[1]):
            numbers = self._numbers(features, rows)
            if self.shift is not None and not sparse.issparse(numbers):
                numbers, moved = numbers - self.shift[copied], np.setdiff1d(moved, copied)
            numbers = sparse.coo_array(numbers) if sparse.issparse(numbers) else _entries(numbers)
            entries.append((numbers.data, numbers.row, copied[numbers.col]))
        for term, start, values in self._values(features, rows):
            cells, row, place = term.entries(values)
            entries.append((cells, row, start + place))
        if len(moved):
            column = np.tile(moved, len(rows))
            entries.append(
                (-np.asarray(self.shift)[column], np.repeat(np.arange(len(rows)), len(moved)), column)
            )
        cells, row, column = entries[0]
        if len(entries) > 1 or features.is_sparse:
            cells, row, column = map(np.concatenate, zip(*entries, strict=True))
            place = row.astype(np.int64) * self.width + column
            order = place.argsort(kind="stable")
            cells = cells[order]
            if len(moved):  # a shift and a value may share a place
                firsts = np.flatnonzero(np.diff(place[order], prepend=-1))
                cells, order = np.add.reduceat(cells, firsts), order[firsts]
            row, column = row[order], column[order]
        cells = np.where(np.isnan(cells), 0, cells if self.scale is None else cells / self.scale[column])
        return sparse.Compressed(cells, column, row, (len(rows), self.width))

    @cached_property
    def _shifted(self) -> Ints:
        return np.flatnonzero(0 if self.shift is None else self.shift)

    @cached_property
    def _ends(self) -> Floats:
        """(2, the columns that stand as they are)."""
        own = (term.source for term in self.terms if term.is_identity)
        return np.transpose([self.limits.get(name, (-np.inf, np.inf)) for name in own])

    @cached_property
    def _copies_in_order(self) -> bool:
        return bool((np.diff(self._copied[0]) > 0).all())

    def _numbers(self, features: Features, rows: Ints) -> Any:
        """A copy of the columns that stand as they are."""
        if not len(columns := self._copied[0]):
            return np.empty((len(rows), 0))
        numbers = features.numbers[rows] if features.is_sparse else features.numbers.take(rows, axis=0)
        if self.fills and features.has_gaps:
            fills = [self.fills.get(name, np.nan) for name in features.numeric]
            np.copyto(numbers, fills, where=np.isnan(numbers))
        if len(columns) == numbers.shape[1] and self._copies_in_order:
            return self._limited(numbers)
        return self._limited(numbers[:, columns] if features.is_sparse else numbers.take(columns, axis=1))

    def _limited(self, numbers: Any) -> Any:
        if self.limits:
            low, high = self._ends
            if sparse.issparse(numbers):
                numbers.data = numbers.data.clip(low[numbers.indices], high[numbers.indices])
            else:
                np.minimum(np.maximum(numbers, low, out=numbers), high, out=numbers)
        return numbers

    def reader(self, features: Features, rows: Ints) -> Callable[[str], Any]:
        """From a name to these rows of its column, with levels spelt as they are known."""

        def read(name: str) -> Any:
            values = features.column(name, rows)
            return values.spelt_as(self.levels[name]) if name in self.levels else values

        return cache(read)

    def _values(self, features: Features, rows: Ints) -> Iterator[tuple[Term, int, Any]]:
        """Each other term, with its first feature's place and its column."""
        for term, start in self._computed:
            if term.reads_many:
                yield term, start, self.reader(features, rows)
                continue
            values = features.column(term.source, rows)
            if self.fills and term.source in self.fills and not term.sees_gaps:
                values = np.where(np.isnan(values), self.fills[term.source], values)
            if term.reads_text:
                values = values.spelt_as(self.levels[term.source])
            elif term.source in self.limits:
                values = values.clip(*self.limits[term.source])
            yield term, start, values

    def offsets(self, standardised: Any) -> Any:
        """The pooled centre's part of each row's prediction."""
        return 0.0 if self.centre is None else standardised @ self.centre

    def rows(self, data: Dataset, selection: Selection, *, as_sparse: bool = False) -> Rows:
        """With `as_sparse` the features are a CSR matrix, which no model takes as it is."""
        standardised = self.standardised_sparse if as_sparse else self.standardised
        features, target = standardised(data.features, selection.rows), data.targets(selection)
        if self.cost_groups is not None:
            if data.cost_group is None:
                raise InputError("The result was tuned with cost groups, so the new data needs them too.")
            cost_group = data.cost_group[selection.rows].recoded(self.cost_groups)
        else:
            cost_group = ((target > 0) & (self.classes is not None)).astype(np.int64)
        return Rows(
            features, target - self.offsets(features), data.weights(selection), cost_group, selection.starts
        )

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


class _Entries(NamedTuple):
    data: Floats
    row: Ints
    col: Ints


def _entries(matrix: Floats) -> _Entries:
    """Those that are not 0. SciPy takes several times as long to find them."""
    at = matrix.ravel().nonzero()[0]
    return _Entries(matrix.ravel()[at], *np.divmod(at, matrix.shape[1]))


def target_variances(data: Dataset, rows: str) -> Floats:
    """Of each problem's training rows."""
    targets = data.target_rows(data.selections(rows)[0])
    return targets.mean(centred(targets, targets.target) ** 2)
