"""Decide from all of a feature's cells whether it holds numbers or categories."""

import re

import polars as pl

from certune._errors import InputError
from certune._io.cells import as_text, shown
from certune._io.column import Column, first_row, folded, is_categorical, look_alikes
from certune._io.dates import is_date
from certune._io.limits import MAX_CATEGORIES
from certune._notices import option

_FEW_LEVELS, _RECURS = 20, 3
_MANY_DATES = 1_000
_SERIAL_DAYS = 25_569, 73_050  # 1970 to 2099
_NAME_OF_DATES = re.compile(r"(?i)(?<![a-z])date|^(day|week|month)([ _]?(start|end)(ing)?)?$")
_NUMBER_AND_UNIT = r"^[<>~≈+−-]?[0-9][0-9.,]* ?([^0-9.,+-][^0-9]{0,11}[23]?)$"
_CURRENCY_AND_NUMBER = r"^((?:[A-Z]{3} |[A-Z]{1,2}\$ ?))-?[0-9][0-9,]*[.,][0-9]+$"
_PACKED_DAY = r"^(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])(?:[0-3][0-9])?$"


def as_feature(column: Column) -> pl.Series:
    """Float64 for numbers and booleans, String for categories."""
    if column.declared_text or all(map(is_categorical, column.dtypes)):
        labels = column.as_labels()
        levels = labels.drop_nulls().unique(maintain_order=True)
        _check_limit(column, len(levels))
        if not column.declared_text:
            _note_numbers(column, levels)
            _note_dates(column, levels)
        return labels
    if column.words is None or _is_mostly_numbers(column, column.words):
        values = column.as_finite_numbers(
            f", or {option('categorical', column.name)} if these are categories"
        )
        _note_codes(column, values)
        return values
    labels = column.as_labels()
    _check_categories(column, labels)
    return _spelt_alike(column, labels)


def _spelt_alike(column: Column, labels: pl.Series) -> pl.Series:
    """Levels that differ only in letter case, width or a final period take the commonest spelling."""
    if not (pair := look_alikes(labels)):
        return labels
    column.note(
        f"Column {column.name!r} has both {shown(pair[0])} and {shown(pair[1])}, which are read as one level. "
        f"{option('categorical', column.name)} keeps them apart."
    )
    counts = labels.alias("level").drop_nulls().value_counts().sort("count", "level", descending=True)
    counts = counts.with_columns(folded=folded(counts["level"]))
    return labels.replace(counts["level"], counts.select(pl.col("level").first().over("folded")).to_series())


def why_no_feature(column: Column) -> str | None:
    """The rest of a sentence on why the column cannot be a feature. A fault that can be mended is no reason."""
    if column.declared_text:
        return None
    if not all(map(is_categorical, column.dtypes)):
        if column.words is None:
            values = pl.concat([reading.values for reading in column.readings])
            if len(values) > _FEW_LEVELS and not values.has_nulls() and (values.diff().slice(1) == 1).all():
                return "numbers the rows"
            return "holds dates" if _has_packed_days(values) else None
        if _is_mostly_numbers(column, column.words):
            return None
    labels = column.as_labels().drop_nulls()
    levels = labels.unique(maintain_order=True)
    if _are_dates(levels):
        return "holds dates or times"
    is_free = len(levels) > min(max(len(labels) / 2, _FEW_LEVELS), MAX_CATEGORIES)
    return "holds ids or free text" if is_free and _with_unit(levels) is None else None


def _is_mostly_numbers(column: Column, words: pl.Series) -> bool:
    is_number = pl.concat([reading.values.is_not_null() for reading in column.readings])
    if not is_number.any():
        return False
    if is_number.sum() >= words.sum():
        return not _are_grades(column.text.filter(is_number), column.text.filter(words))
    # One word such as "unknown" may fill most rows of a column whose variety is all in its numbers.
    return column.text.filter(is_number).n_unique() > max(column.text.filter(words).n_unique(), 5)


def _are_grades(numbers: pl.Series, words: pl.Series) -> bool:
    """A few whole numbers, and beside them a few labels that each recur, as in K, 1, 2 or in 0, 1, 2, 3+."""
    levels, counts = numbers.unique(), words.alias("").unique_counts()
    if len(levels) + len(counts) > _FEW_LEVELS or not levels.str.contains(r"^\s*[0-9]+\s*$").all():
        return False
    return bool((counts >= max(_RECURS, (len(numbers) + len(words)) / 200)).all())


def holds_dates(column: Column) -> bool:
    """Days or moments, and not only times of day."""
    if column.is_nested or (column.words is None and not all(map(is_categorical, column.dtypes))):
        if column.is_nested:
            return False
        values = pl.concat([reading.values for reading in column.readings])
        # A spreadsheet counts days from 1900, and only the name tells those from other numbers.
        is_serial = _NAME_OF_DATES.search(column.name) and values.is_between(*_SERIAL_DAYS).all()
        return bool(is_serial) or _has_packed_days(values)
    some = column.as_labels().drop_nulls().unique(maintain_order=True).head(_FEW_LEVELS)
    return _are_dates(some) and all(map(is_date, some))


def _has_packed_days(values: pl.Series) -> bool:
    some = (
        values.gather_every(len(values) // 200 + 1).drop_nulls()
        if 19e4 < (values[0] or 0) < 21e6
        else values[:0]
    )
    return some.n_unique() > 5 and bool(as_text(some).str.contains(_PACKED_DAY).all())


def _are_dates(levels: pl.Series) -> bool:
    some = levels.head(_FEW_LEVELS)
    if not len(some) or some.str.contains(r"^[0-9]*\.?[0-9]*$").any():
        return False
    return all(is_date(level) or re.match(r"[0-9]{1,2}:[0-9]{2}\b", level) for level in some)


def _note_dates(column: Column, levels: pl.Series) -> None:
    if _are_dates(levels):
        column.note(
            f"Column {column.name!r} holds dates or times, such as {shown(levels[0])}. Each of its {len(levels):,} "
            f"becomes a category, and any later one has no effect. Give {option('order', column.name)} to split by it, "
            f"{option('exclude', column.name)} to leave it out, or a count of days in its place for a trend."
        )


def _note_numbers(column: Column, levels: pl.Series) -> None:
    """Of a categorical type, which Stata's labels and pandas make of numbers with no word from the user."""
    numbers = levels.cast(pl.Float64, strict=False)
    words, count = levels.filter(numbers.is_null()), numbers.count()
    if count > max(len(words), 5) and (len(words) or count > _FEW_LEVELS):
        column.note(
            f"Column {column.name!r} is of a categorical type, so each of its {count:,} numbers becomes a category"
            f"{f', like {shown(words[0])}' if len(words) else ''}. Store it as numbers if it is a measurement, or "
            f"confirm the categories with {option('categorical', column.name)}."
        )


def _note_codes(column: Column, numbers: pl.Series) -> None:
    if _has_packed_days(numbers):
        column.note(
            f"Column {column.name!r} looks like dates, such as {numbers[0]:.0f}, and is read as numbers, which jump "
            f"at each new year. Give {option('order', column.name)} to split by it, or "
            f"{option('exclude', column.name)}."
        )
    values = column.pieces[0][0].values
    if values.dtype != pl.String:
        return
    if padded := re.search(r"(?m)^0[0-9]+$", "\n".join(filter(None, values.head(200).to_list()))):
        column.note(
            f"Column {column.name!r} is read as numbers, though it has {shown(padded[0])}. "
            f"If these are codes, give {option('categorical', column.name)}."
        )


def _check_categories(column: Column, labels: pl.Series) -> None:
    levels = labels.drop_nulls().unique(maintain_order=True)
    if levels.is_empty():
        return
    rows = len(labels) - labels.null_count()
    insist = f"give {option('categorical', column.name)}"

    def fault(level: str, reason: str) -> InputError:
        return column.fault(first_row(labels == level), reason)

    if (example := _with_unit(levels)) is not None:
        raise fault(example, f"a number with a unit. Remove the units, or {insist} for categories.")
    dates = _are_dates(levels)
    if len(levels) > max(rows / 2, _FEW_LEVELS) or (dates and len(levels) > _MANY_DATES):
        raise fault(
            levels[0],
            f"one of {len(levels):,} different values in {rows:,} rows: it looks like "
            f"{'a date' if dates else 'an id or free text'}, not a feature. Leave it out with "
            f"{option('exclude', column.name)}, or {insist}.",
        )
    _check_limit(column, len(levels))
    if not (first := (spaced := levels.str.replace_all(r"\s+", " ")).is_first_distinct()).all():
        column.note_kept_apart(*levels.filter(spaced == spaced[first_row(~first)])[:2])
    _note_dates(column, levels)


def _with_unit(levels: pl.Series) -> str | None:
    """One of the levels, if most are numbers with the same unit."""
    for pattern in (_NUMBER_AND_UNIT, _CURRENCY_AND_NUMBER):
        units = levels.str.extract(pattern)
        if len(common := units.drop_nulls().mode().sort()):
            with_unit = levels.filter(units == common[0])
            if len(with_unit) > max(len(levels) / 2, 2):
                return str(with_unit[0])
    return None


def _check_limit(column: Column, levels: int) -> None:
    if levels > MAX_CATEGORIES:
        raise InputError(
            f"Column {column.name!r} has {levels:,} categories, and the limit is {MAX_CATEGORIES:,}. "
            f"Merge the rare ones, or leave it out with {option('exclude', column.name)}."
        )
