"""A table whose columns are read in the roles that a caller gives them."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import groupby, pairwise
from operator import attrgetter
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from certune._arrays import Ints
from certune._errors import InputError, listed, unknown_name
from certune._io.cells import Cells, text_series, tidy_name
from certune._io.column import Column, is_categorical
from certune._io.features import as_feature, holds_dates, why_no_feature
from certune._io.limits import TEXT_CELL_BYTES
from certune._io.numbers import DecimalEvidence
from certune._io.options import ReadOptions
from certune._io.parquet import ParquetPart
from certune._io.parts import Part
from certune._memory import USE_LESS, check_memory
from certune._notices import option

_MOST_NOTES = 20
_RUN_ROWS, _CELLS_AT_A_TIME = 1_000_000, 2**22


class Stretches(NamedTuple):
    """Consecutive rows with the same ids. Most tables have one for an instance, and far fewer than rows."""

    ids: pl.DataFrame
    firsts: Ints
    lengths: Ints

    def of_rows(self) -> Ints:
        """Each row's stretch."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)


class Table:
    """Rows from files or a frame. Make one with `open_table` or `frame_table`."""

    columns: list[str]
    height: int
    notes: list[str]
    """Sentences for the user on what was left out or assumed. `load` may add more."""

    def __init__(self, parts: list[Part], options: ReadOptions, notes: list[str]) -> None:
        self.options, self.usual_mark = options, options.decimal
        self._origins = [origin for part in parts for origin in part.origins]
        self.height = sum(origin.height for origin in self._origins)
        if not self.height:
            raise InputError(f"There are no rows of data in {self._origins[0].name}. Check how it was made.")
        self._parts = [part for part in parts if part.height]
        self.notes = []
        for note in (*notes, *(note for origin in self._origins for note in origin.notes)):
            self._note(note)

        # Each part's own spelling of each column, by the spelling of the first part that has it.
        self._spellings: list[dict[str, str]] = []
        self._by_folded: dict[str, list[str]] = {}
        for part in self._parts:
            self._spellings.append(self._match([*part.columns, *part.origins[0].folders, *part.unlisted]))
        unlisted = {name for part in self._parts for name in part.unlisted}
        self._names = dict.fromkeys(name for spellings in self._spellings for name in spellings)
        self.columns = [name for name in self._names if name not in unlisted]
        self._declared_text = {self.resolve(name) for name in options.categorical}
        self._categories: dict[object, tuple[pl.Series, list[str]]] = {}
        self.zones: dict[str, str] = {}
        """The time zone of each column of typed instants, in its first file. The text of a midnight has none."""
        self._types: dict[str, set[pl.DataType]] = {name: set() for name in self._names}
        for part, spellings in zip(self._parts, self._spellings, strict=True):
            for name, own in spellings.items():
                dtype = pl.String() if own in part.origins[0].folders else part.dtype(own)
                self._types[name].add(dtype)
                if zone := getattr(dtype, "time_zone", None):
                    self.zones.setdefault(name, zone)

    def holds_integers(self, name: str) -> bool:
        """In every file, so that each value has one spelling."""
        return all(dtype.is_integer() for dtype in self._types[name])

    def stored_type(self, name: str) -> str | None:
        """Such as "Int32" or "Datetime:ns". None where a file of text or a category leaves it open."""
        dtype, *others = self._types[name]
        if others or self._parts[0].separator or is_categorical(dtype):
            return None
        return f"{dtype.base_type()}:{getattr(dtype, 'time_unit', '')}".removesuffix(":")

    def resolve(self, name: str) -> str:
        """The column of this name, or else the only one that differs from it just in case and spaces."""
        if (text := tidy_name(name)) in self._names:
            return text
        matches = self._by_folded.get(text.casefold(), [])
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(
                f"The name {text!r} could be any of the columns {listed(matches)}. Match its case."
            )
        error, origin = unknown_name("column", text, self._names), self._origins[0]
        if origin.header_line is None or get_close_matches(text.casefold(), self._by_folded):
            raise error
        separator = f" or {option('separator')}" * (origin.unit == "line")
        raise InputError(
            f"{error.message} These are from {origin.unit} {origin.header_line} of {origin.name}; if that is not the "
            f"header, give {option('header_line')}{separator}."
        )

    def place(self, row: int) -> str:
        """Where a row of `load`'s result came from, such as "line 7 of sales.csv"."""
        for origin in self._origins:
            if row < origin.height:
                return origin.place(row)
            row -= origin.height
        raise IndexError(row)

    @property
    def is_lazy(self) -> bool:
        """Whether the rows are in Parquet files, of which `runs` can read a few at a time."""
        return all(isinstance(part, ParquetPart) and part.is_lazy for part in self._parts)

    @property
    def is_reachable(self) -> bool:
        """Whether it is lazy, and in files that a cluster's workers can read too."""
        return self.is_lazy and all(getattr(part, "is_reachable", False) for part in self._parts)

    @property
    def file(self) -> str:
        """The name of the first."""
        return self._origins[0].name

    def runs(self, most: int) -> list["Table"]:
        """A lazy table as runs of at most `most` rows, each within one file."""
        runs = []
        for part, spellings in zip(self._parts, self._spellings, strict=True):
            assert isinstance(part, ParquetPart)
            for file in part.files():
                count = -(-file.height // most)
                edges = [file.height * place // max(count, 1) for place in range(count + 1)]
                runs += [self._of([file.rows(range(*pair))], [spellings]) for pair in pairwise(edges)]
        return runs

    def rows(self, chosen: range | NDArray[np.int64]) -> "Table":
        """Some of the rows of one run."""
        [part] = self._parts
        assert isinstance(part, ParquetPart)
        return self._of([part.rows(chosen)], self._spellings)

    def holding(self, names: Sequence[str]) -> "Table":
        """A lazy table with these columns in memory, since one read of many is quicker than several of few."""
        table, names = copy.copy(self), list(dict.fromkeys(map(self.resolve, names)))
        table._parts = [
            cast(ParquetPart, part).holding([spellings[name] for name in names if name in spellings])
            for part, spellings in zip(self._parts, self._spellings, strict=True)
        ]
        return table

    @staticmethod
    def end_to_end(runs: Sequence["Table"]) -> "Table":
        parts: list[Any] = []
        spellings = []
        for run in runs:
            if parts and (both := parts[-1].continued(run._parts[0])):
                parts[-1] = both
            else:
                parts.append(run._parts[0])
                spellings.append(run._spellings[0])
        return runs[0]._of(parts, spellings)

    def _of(self, parts: list[Part], spellings: list[dict[str, str]]) -> "Table":
        """Other rows under this table's column names."""
        table = copy.copy(self)
        table._parts, table._spellings, table.notes = parts, spellings, []
        table._origins = [origin for part in parts for origin in part.origins]
        table.height = sum(part.height for part in parts)
        return table

    def load(
        self,
        *,
        ids: Sequence[str] = (),
        numbers: Sequence[str] = (),
        labels: Sequence[str] = (),
        order: Sequence[str] = (),
        features: Sequence[str] = (),
        decimals: Sequence[str] = (),
    ) -> pl.DataFrame:
        """One row for each row of data, in order, with the columns under the names that were asked for.

        ids: String, as written; only an empty cell is null, and NA among numbers.
        numbers: finite Float64.
        labels: String, with the usual spellings of a missing value as null.
        order: Float64 or Int64 that sorts as the numbers or dates do. Dates are microseconds since 1970.
        features: Float64, or String for categories, as the whole column decides.
        decimals: String with each number's exact digits, without an exponent.
        """
        roles: list[tuple[Sequence[str], Callable[[Column], pl.Series]]] = [
            (ids, Column.as_ids),
            (numbers, Column.as_finite_numbers),
            (labels, _as_labels),
            (order, Column.as_order),
            (features, self._as_feature),
            (decimals, Column.as_decimals),
        ]
        wanted = [(str(name), read) for names, read in roles for name in names]
        columns = self._flat_columns([name for name, _ in wanted], features)
        return pl.DataFrame(
            {name: read(column) for column, (name, read) in zip(columns, wanted, strict=True)}
        )

    def _as_feature(self, column: Column) -> pl.Series:
        """Telling text from numbers is slow, and a fit asks several times. Text in memory costs little to keep."""
        if any(isinstance(part, ParquetPart) for part in self._parts):
            return as_feature(column)
        key = column.name, column.declared_text, self.options.na_values, self.options.decimal, self.usual_mark
        if not (found := self._categories.get(key)):
            notes: list[str] = []
            found = as_feature(replace(column, note=notes.append)), notes
            if found[0].dtype == pl.String:
                self._categories[key] = found
        for note in found[1]:
            self._note(note)
        return found[0]

    def stretches(self, ids: Sequence[str]) -> Stretches:
        """The ids as `load` gives them, but once for each stretch."""
        columns = list(self._flat_columns(ids))
        firsts = np.flatnonzero(np.any([column.changes() for column in columns], axis=0))
        found = {name: column.at(firsts).as_ids() for name, column in zip(ids, columns, strict=True)}
        return Stretches(pl.DataFrame(found), firsts, np.diff(firsts, append=self.height))

    def _flat_columns(self, asked: Sequence[str], features: Sequence[str] = ()) -> Iterator[Column]:
        names = list(map(self.resolve, asked))
        for name, count in Counter(names).items():
            if count > 1:
                raise InputError(f"Column {name!r} is named twice. Give each column one role.")
        for own, column in zip(asked, self._columns(names), strict=True):
            if column.is_nested:
                remedy = f", or leave it out with {option('exclude', column.name)}" * (own in features)
                raise InputError(
                    f"Column {column.name!r} holds lists, records or bytes. Give it one value for each row{remedy}."
                )
            yield column

    def as_stored(self) -> pl.DataFrame:
        """Every column, uninterpreted. One whose type differs between files is text."""

        def stored(column: Column) -> pl.Series:
            is_alike = len(self._types[column.name]) == 1 or (column.zone and len(set(column.dtypes)) == 1)
            return pl.concat([cells.values for cells, _ in column.pieces]) if is_alike else column.text

        return pl.DataFrame({column.name: stored(column) for column in self._columns(list(self.columns))})

    def empty_columns(self, names: Sequence[str]) -> list[str]:
        """Those in which every value is missing."""
        names = [name for name in names if all(name in spellings for spellings in self._spellings)]
        for table in self._samples():
            names = [column.name for column in table._columns(names) if column.is_empty()]
            if not names:
                break
        return names

    def why_no_features(self, names: Sequence[str]) -> dict[str, str]:
        """For each of these columns that cannot be a feature, the rest of a sentence on why."""
        reasons: dict[str, str | None] = {
            name: "is not in every file"
            for name in names
            if any(name not in each for each in self._spellings)
        }
        for column in self.head()._columns([name for name in names if name not in reasons]):
            reasons[column.name] = (
                "holds lists, records or bytes" if column.is_nested else why_no_feature(column)
            )
        return {name: reason for name in names if (reason := reasons[name])}

    def labelling(self, names: Sequence[str]) -> list[str]:
        """Those of these columns that could name groups: of text, dates or whole numbers, going by their first rows."""
        return [
            each.name
            for each in self._first_rows(names)
            if not each.is_nested and not each.text.str.contains(r"^-?[0-9]*[.,][0-9]+$").any()
        ]

    def _first_rows(self, names: Sequence[str]) -> Iterator[Column]:
        """Of those that every file has, and that are not stored as floats."""
        names = [name for name in names if all(name in each for each in self._spellings)]
        names = [name for name in names if not all(dtype.is_float() for dtype in self._types[name])]
        for each in next(self._samples())._columns(names):
            yield each.at(np.arange(min(len(each.pieces[0][0].values), 200)))

    def with_dates(self, names: Sequence[str]) -> list[str]:
        """Those of these columns that hold dates, going by their first rows."""
        some = self._first_rows([name for name in names if name not in self._declared_text])
        return [each.name for each in some if holds_dates(each)]

    def head(self) -> "Table":
        """Enough rows to judge a column by: all of them, unless the table is lazy."""
        if not self.is_lazy or self.height <= _RUN_ROWS:
            return self
        runs = self.runs(_RUN_ROWS // 10)
        return Table.end_to_end(runs[:: -(-self.height // _RUN_ROWS)])

    def following(self, earlier: ReadOptions) -> "Table":
        """This table, read as an earlier one was wherever its own options and contents leave a choice."""
        table, own = copy.copy(self), self.options
        known = [match for name in earlier.categorical for match in self._by_folded.get(name.casefold(), ())]
        table._declared_text = self._declared_text.union(known)
        table.options = replace(
            own,
            na_values=earlier.na_values if own.na_values is None else own.na_values,
            date_order=own.date_order or earlier.date_order,
            categorical=sorted(table._declared_text),
        )
        table.usual_mark, table.notes = own.decimal or earlier.decimal, list(self.notes)
        return table

    def _samples(self) -> Iterator["Table"]:
        """A few rows, which settle most questions, and then all of them in runs."""
        if not self.is_lazy:
            yield self
            return
        runs = self.runs(_RUN_ROWS)
        yield runs[0].rows(range(min(runs[0].height, 100)))
        yield from runs

    def _columns(self, names: list[str]) -> Iterator[Column]:
        """A few at a time, so that each batch of text has the memory of the one before."""
        step = _CELLS_AT_A_TIME // self.height + 1
        for start in range(0, len(names), step):
            yield from self._batch(names[start : start + step])

    def _batch(self, names: list[str]) -> Iterator[Column]:
        by_part = [self._read(*each, names) for each in zip(self._parts, self._spellings, strict=True)]
        evidence = [
            DecimalEvidence(part.separator, part.text_sample, self.usual_mark) for part in self._parts
        ]
        heights = [
            sum(each.height for each in file) for _, file in groupby(self._origins, attrgetter("name"))
        ]
        for name in names:
            # Popping frees each stored column as soon as it has been converted.
            pieces = [(cells.pop(name), each) for cells, each in zip(by_part, evidence, strict=True)]
            converted = sum(len(cells.values) for cells, _ in pieces if cells.values.dtype != pl.Float64)
            check_memory(converted * TEXT_CELL_BYTES, f"column {name!r}", USE_LESS)
            if zone := self.zones.get(name):
                pieces = [(_in_zone(cells, zone), each) for cells, each in pieces]
            declared = name in self._declared_text
            # One program named all the folders, so their spellings are those of one column.
            own = [self.height] if name in self._origins[0].folders else heights
            yield Column(name, pieces, self.options, declared, self.place, self._note, own, zone)

    def _match(self, own_names: list[str]) -> dict[str, str]:
        spellings, exact = {}, set(own_names)
        for own in dict.fromkeys(own_names):
            known = self._by_folded.setdefault(own.casefold(), [])
            if len(known) == 1 and known[0] not in exact and known[0] not in spellings:
                spellings[known[0]] = own
                continue
            if own not in known:
                known.append(own)
            spellings[own] = own
        return spellings

    def _read(self, part: Part, spellings: dict[str, str], names: list[str]) -> dict[str, Cells]:
        if lacking := [name for name in names if name not in spellings]:
            raise InputError(
                f"{part.origins[0].name} has no column {lacking[0]!r}, which other files have. "
                "Add it, or leave out the file."
            )
        stored = {*part.columns, *part.unlisted}
        cells = part.read([spellings[name] for name in names if spellings[name] in stored])
        return {name: cells.get(spellings[name]) or _from_folders(part, spellings[name]) for name in names}

    def _note(self, note: str) -> None:
        if note not in self.notes and len(self.notes) <= _MOST_NOTES:
            self.notes.append(
                note if len(self.notes) < _MOST_NOTES else "Further notes on the input are left out."
            )


def _in_zone(cells: Cells, zone: str) -> Cells:
    has_zone = getattr(cells.values.dtype, "time_zone", None)
    return Cells(cells.values.dt.convert_time_zone(zone)) if has_zone else cells


def _as_labels(column: Column) -> pl.Series:
    labels = column.as_labels()
    column.note_look_alikes(labels.unique(maintain_order=True))
    return labels


def _from_folders(part: Part, name: str) -> Cells:
    values = text_series([origin.folders[name] for origin in part.origins])
    files = np.arange(len(values), dtype=np.uint32)
    return Cells(values.gather(np.repeat(files, [origin.height for origin in part.origins])))
