"""One column of a table, gathered from all its sources and read in one role."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from certune._arrays import Flags, Ints
from certune._errors import InputError
from certune._io.cells import Cells, as_text, shown, tidy, without_exponents
from certune._io.dates import PACKED_DATE, is_date, read_dates
from certune._io.limits import MAX_EXPONENT
from certune._io.missing import missing_among_numbers, missing_among_text
from certune._io.numbers import DecimalEvidence, Fault, Numbers, read_numbers
from certune._io.options import ReadOptions
from certune._io.periods import disguised_dates, numbered_periods
from certune._io.spellings import are_truths, look_alike, meanings
from certune._notices import option

_ROUNDED_BY_A_SPREADSHEET = r"^[0-9][.,][0-9]+E\+(?:1[1-9]|[2-9][0-9])$"
_MOST_DATES = 20_000
_FEWEST_NUMBERED_IDS = 3


@dataclass
class Column:
    name: str
    pieces: list[tuple[Cells, DecimalEvidence]]
    options: ReadOptions
    declared_text: bool
    """Whether the user named it under `categorical`."""
    place: Callable[[int], str]
    note: Callable[[str], None]
    heights: list[int]
    """Of the files that it comes from."""
    zone: str | None

    @property
    def dtypes(self) -> list[pl.DataType]:
        return [cells.values.dtype for cells, _ in self.pieces]

    @property
    def is_nested(self) -> bool:
        return any(dtype.is_nested() or dtype == pl.Binary for dtype in self.dtypes)

    def is_empty(self) -> bool:
        if self.is_nested or (
            not self.options.na_values and re.match("-?[0-9]", str(self.pieces[0][0].values[0]))
        ):
            return False  # the first cell settles most columns of a wide table
        for cells, _ in self.pieces:
            for values in (cells.values.head(100), cells.values):
                text = tidy(as_text(values.drop_nulls().unique()))
                if not (missing_among_text(text, self.options) | (text.is_in([".", "..", ":"]))).all():
                    return False
        return True

    @cached_property
    def text(self) -> pl.Series:
        """Every cell as text, not yet tidied."""
        return _joined([as_text(cells.values) for cells, _ in self.pieces])

    @cached_property
    def distinct(self) -> pl.Series:
        return self.text.unique(maintain_order=True).drop_nulls()

    @cached_property
    def readings(self) -> list[Numbers]:
        """Each piece as numbers. A duration is in seconds. Dates and categories go through their text."""
        found, options = [], self.options
        for cells, evidence in self.pieces:
            known = cells.readings if cells.values.dtype == pl.String else {}
            if (key := (options.decimal, str(options.na_values), evidence.usual)) not in known:
                known[key] = read_numbers(_for_numbers(cells), evidence, options)
            found.append(known[key])
        return found

    @cached_property
    def words(self) -> pl.Series | None:
        """True for each cell that is neither a number nor missing, or None if there are none."""
        if all(reading.words is None for reading in self.readings):
            return None
        return _joined(
            [
                pl.repeat(False, len(reading.values), eager=True) if reading.words is None else reading.words
                for reading in self.readings
            ]
        )

    def fault(self, row: int, reason: str) -> InputError:
        """The error that names this column, a row and its value."""
        value = self.at(np.array([row])).text[0]
        return InputError(f"Column {self.name!r} has {shown(value)} at {self.place(row)}, {reason}")

    def changes(self) -> Flags:
        """The rows that are not stored as the one before, or that start a file."""
        found = np.concatenate([_changes(cells.values) for cells, _ in self.pieces])
        starts = np.cumsum(self.heights)
        found[starts[starts < len(found)]] = True
        return found

    def at(self, rows: Ints) -> "Column":
        """Some of the rows, in rising order. Faults name their places in the whole."""
        if len(rows) == sum(len(cells.values) for cells, _ in self.pieces):
            return self
        pieces, start = [], 0
        for cells, evidence in self.pieces:
            first, last = np.searchsorted(rows, [start, start + len(cells.values)])
            pieces.append((cells.at(rows[first:last] - start), evidence))
            start += len(cells.values)
        heights = np.diff(np.searchsorted(rows, np.cumsum(self.heights)), prepend=0).tolist()
        return replace(self, pieces=pieces, place=lambda row: self.place(int(rows[row])), heights=heights)

    def as_ids(self) -> pl.Series:
        if not self.declared_text:
            self._check_float_ids()
        if self._has_one_type:
            return self.text
        names = self._without_missing_ids(tidy(self.distinct))
        rounded = names.filter(names.str.contains(_ROUNDED_BY_A_SPREADSHEET))
        if len(rounded) and not self.declared_text:
            raise self.fault(
                first_row(self._respelt(names) == rounded[0]), self._lost_digits("a spreadsheet")
            )
        if not self.declared_text:
            self._require_whole(names)
            names = self._spelt_one_way(names)
        self._compare_files(names)
        self.note_look_alikes(names)
        return self._respelt(names)

    def as_labels(self) -> pl.Series:
        labels = label_texts(tidied := tidy(self.distinct))
        missing = missing_among_text(tidied, self.options)
        missing |= missing_among_text(labels, self.options)
        labels = labels.set(missing, None)
        if not self._has_one_type:
            self._compare_files(labels := self._spelt_one_way(labels))
        return self._respelt(labels)

    def as_numbers(self, remedy: str = "") -> pl.Series:
        if self.words is not None:
            row = first_row(self.words)
            repair = "Correct it, or delete that row if it holds units" if row == 0 else "Correct it"
            raise self.fault(
                row,
                f"which is not a number. {repair}, or give {option('na_values')} if it means missing{remedy}.",
            )
        start = 0
        for (cells, _), reading in zip(self.pieces, self.readings, strict=True):
            if reading.fault:
                matches = as_text(cells.values) == reading.fault.cell
                matches = matches if cells.typed is None else matches & ~cells.typed
                raise self.fault(start + first_row(matches), reading.fault.reason)
            start += len(reading.values)
        return _joined([reading.values for reading in self.readings])

    def as_finite_numbers(self, remedy: str = "") -> pl.Series:
        values = self.as_numbers(remedy)
        if not math.isfinite(values.sum()) and (infinite := values.is_infinite()).any():
            raise self.fault(
                first_row(infinite), "which is infinite or too large. Correct it, or empty the cell."
            )
        return values

    def as_decimals(self) -> pl.Series:
        missing = self.as_numbers().is_null()
        exact = _joined([as_text(reading.exact) for reading in self.readings]).set(missing, None)
        plain = without_exponents(exact)
        if (unwritten := plain.str.contains("[a-zA-Z]")).any():
            raise self.fault(
                first_row(unwritten),
                f"which is infinite or has an exponent beyond ±{MAX_EXPONENT:,}. Correct or rescale it.",
            )
        return plain

    def as_order(self) -> pl.Series:
        dtypes = self.dtypes
        if all(dtype in (pl.Date, pl.Datetime) for dtype in dtypes):
            zoned = {getattr(dtype, "time_zone", None) is not None for dtype in dtypes}
            if len(zoned) == 1:
                return _joined([cells.values.dt.epoch("us") for cells, _ in self.pieces])
        if all(dtype == dtypes[0] for dtype in dtypes) and (dtypes[0].is_temporal() or dtypes[0] == pl.Enum):
            return _joined([cells.values.to_physical().cast(pl.Int64) for cells, _ in self.pieces])
        if self.words is None and not self._holds_packed_dates():
            return self._numbers_in_order()
        texts = self._present_texts()
        keys = read_dates(texts, self.options.date_order)
        if isinstance(keys, Fault) and isinstance(counts := numbered_periods(texts.to_list()), list):
            keys = pl.Series(counts)
        tidied = self._respelt(self._dates)
        if not isinstance(keys, Fault):
            return tidied.replace_strict(texts, keys, default=None, return_dtype=pl.Int64)
        if self.words is not None and not any(map(is_date, texts.head(100))) and ":" not in texts[0]:
            raise self.fault(
                first_row(self.words),
                f"which is neither a number nor a date that can be sorted. Correct it, or give "
                f"{option('na_values')} if it means missing.",
            )
        raise self.fault(first_row(tidied == keys.cell), keys.reason)

    def _numbers_in_order(self) -> pl.Series:
        values = self.as_finite_numbers()
        least, most = (float(str(each or 0)) for each in (values.min(), values.max()))
        # Nanosecond timestamps differ in digits that a float does not keep.
        if max(most, -least) >= 2**53:
            exact = _joined([as_text(reading.exact) for reading in self.readings])
            whole = exact.set(values.is_null(), None).cast(pl.Int64, strict=False)
            return whole if whole.null_count() == values.null_count() else values
        if not 1 < least < most < 1e8 or values.head(2 * _MOST_DATES).n_unique() > _MOST_DATES:
            return values
        rows = pl.DataFrame({"value": values, "text": self.text}).drop_nulls().unique().sort("value", "text")
        written = tidy(rows["text"]).str.replace(r"^([0-9]+)[.,]0+$", "${1}")
        texts = written.unique(maintain_order=True)
        keys = disguised_dates(texts.to_list(), self.options.date_order)
        if isinstance(keys, Fault):
            raise self.fault(
                first_row(self.text == rows["text"][first_row(written == keys.cell)]), keys.reason
            )
        if keys is None:
            return values
        return self.text.replace_strict(rows["text"], written.replace_strict(texts, keys), default=None)

    def note_look_alikes(self, names: pl.Series) -> None:
        if not self.declared_text and (pair := look_alikes(names)):
            self.note_kept_apart(*pair)

    def note_kept_apart(self, one: str, other: str) -> None:
        self.note(f"Column {self.name!r} has both {shown(one)} and {shown(other)}, which are kept apart.")

    @cached_property
    def _dates(self) -> pl.Series:
        """Each distinct value as it may be read for a date."""
        return tidy(self.distinct).str.replace(r"^([0-9]{7,8})\.0$", "${1}")

    def _present_texts(self) -> pl.Series:
        return self._dates.filter(~missing_among_numbers(self._dates, self.options)).unique(
            maintain_order=True
        )

    def _holds_packed_dates(self) -> bool:
        first = next(filter(len, (each.values.drop_nulls().head(1) for each in self.readings)), None)
        if first is None or not 1e6 < first[0] < 32e6:
            return False
        texts = self._present_texts()
        return bool(texts.str.contains(PACKED_DATE).all()) and all(map(is_date, texts))

    def _respelt(self, spellings: pl.Series) -> pl.Series:
        """The column with each distinct value replaced by its entry in `spellings`."""
        changed = self.distinct.ne_missing(spellings)
        if not changed.any():
            return self.text
        return self.text.replace(self.distinct.filter(changed), spellings.filter(changed))

    @property
    def _has_one_type(self) -> bool:
        """Whether a type, and no writer of text, has spelt its values."""
        dtypes = self.dtypes
        return all(dtype.is_numeric() for dtype in dtypes) or (
            len(set(dtypes)) == 1 and dtypes[0] != pl.String and not is_categorical(dtypes[0])
        )

    def _spelt_one_way(self, names: pl.Series) -> pl.Series:
        """Names stay as they are written, which fixes their splits, unless some are written in two ways."""
        meant = meanings(names, self.zone)
        if meant.n_unique() == names.n_unique():
            return names
        if are_truths(names.drop_nulls()):
            return meant.replace({"1": "true", "0": "false"})
        pairs = pl.DataFrame({"name": names, "meant": meant})
        is_number = pl.col("meant").str.contains("^-?[0-9]+$")
        return pairs.select(
            pl.when(is_number).then("meant").otherwise(pl.col("name").first().over("meant")).alias("")
        ).to_series()

    def _require_whole(self, names: pl.Series) -> None:
        """Among codes such as 250.1, the codes 250 and 250.0 may differ."""
        if names.str.contains(r"^[0-9]+\.[0-9]*[1-9]0*$").any():
            floats = names.filter(names.str.contains(r"^[0-9]+\.0+$"))
            whole = floats.str.replace(r"\..*", "")
            if (both := whole.is_in(names.implode())).any():
                at = first_row(both)
                raise self.fault(
                    first_row(self._respelt(names) == floats[at]), self._two_ways(shown(whole[at]))
                )

    def _compare_files(self, names: pl.Series) -> None:
        """01 in one file may be the 1 of another, which a spreadsheet has saved."""
        if len(self.heights) == 1:
            return
        files = np.repeat(np.arange(len(self.heights), dtype=np.int32), self.heights)
        rows = pl.DataFrame({"name": self._respelt(names), "file": files}).with_row_index("row")
        rows = rows.drop_nulls().unique(["name", "file"], keep="first", maintain_order=True)
        if pair := look_alike(rows.select("name"), rows["file"]):
            (row, name, _), later = rows.row(pair[0]), rows["row"][pair[1]]
            other = f"{shown(name)} at {self.place(row)}"
            if not self.declared_text:
                raise self.fault(later, self._two_ways(other))
            self.note(self.fault(later, f"and {other}, which are kept apart.").message)

    def _two_ways(self, other: str) -> str:
        return (
            f"and also {other}, which may be the same. Spell them alike, or give "
            f"{option('categorical', self.name)} to keep them apart."
        )

    def _without_missing_ids(self, names: pl.Series) -> pl.Series:
        """NA is a name among names. Among numbers or dates it is how R and others write a gap."""
        gaps = missing_among_numbers(names, self.options) & names.is_not_null()
        gaps &= ~names.str.contains("^[+-]?[0-9]")  # the user's own codes are for measurements
        if self.declared_text or self.options.na_values == () or not gaps.any():
            return names
        others = names.filter(~gaps).drop_nulls()
        if len(others) < _FEWEST_NUMBERED_IDS or not others.str.contains("^-?[0-9][0-9.,:/ eTZ+-]*$").all():
            return names
        self.note(
            f"Column {self.name!r} has {shown(names.filter(gaps)[0])} among numbers, which is taken for a missing "
            f"id. If it is a name, give {option('categorical', self.name)}."
        )
        return names.set(gaps, None)

    def _check_float_ids(self) -> None:
        start = 0
        for cells, _ in self.pieces:
            if cells.values.dtype.is_float():
                exact_up_to = 2.0**53 if cells.values.dtype == pl.Float64 else 2.0**24
                if (large := cells.values.fill_nan(None).abs() > exact_up_to).any():
                    raise self.fault(start + first_row(large), self._lost_digits("a floating-point type"))
            start += len(cells.values)

    def _lost_digits(self, culprit: str) -> str:
        return (
            f"an id that {culprit} may have rounded, which would merge instances. Store the ids as text, or "
            f"give {option('categorical', self.name)} to take them as they are."
        )


def label_texts(tidied: pl.Series) -> pl.Series:
    """One spelling for the labels that programs write in several: TRUE is true, and 1.0 is 1."""
    tidied = tidied.replace({"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"})
    return tidied.str.replace(r"^(-?[1-9][0-9]*|0)\.0+$", "${1}")


def folded(names: pl.Series) -> pl.Series:
    return names.str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")


def look_alikes(names: pl.Series) -> tuple[str, str] | None:
    """Two names that differ only in letter case, width or a final period: the earlier, then the later."""
    names = names.drop_nulls().unique(maintain_order=True)
    if (first := (plain := folded(names)).is_first_distinct()).all():
        return None
    later = first_row(~first)
    return names[first_row(plain == plain[later])], names[later]


def is_categorical(dtype: pl.DataType) -> bool:
    return dtype in (pl.Categorical, pl.Enum)


def first_row(mask: pl.Series) -> int:
    return int(mask.arg_true()[0])


def _changes(values: pl.Series) -> Flags:
    found = np.ones(max(len(values), 1), dtype=bool)
    if len(values) > 1:
        found[1:] = values.slice(1).ne_missing(values.head(-1)).to_numpy()
    return found


def _for_numbers(cells: Cells) -> Cells:
    dtype = cells.values.dtype
    if cells.codes is not None:
        return Cells(cells.codes)
    if dtype == pl.Duration:
        return Cells(cells.values.dt.total_microseconds() / 1e6)
    return cells if dtype.is_numeric() or dtype in (pl.String, pl.Boolean) else Cells(as_text(cells.values))


def _joined(pieces: list[pl.Series]) -> pl.Series:
    return pieces[0] if len(pieces) == 1 else pl.concat(pieces, rechunk=False)
