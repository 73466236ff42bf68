"""Decide from all of a feature's cells whether it holds numbers or categories."""

import re

import polars as pl

from certune._errors import InputError
from certune._io.cells import shown
from certune._io.column import Column, first_row, is_categorical, look_alikes
from certune._io.dates import is_date
from certune._io.limits import MAX_CATEGORIES

_FEW_LEVELS = 20
_MANY_DATES = 1_000
_NUMBER_AND_UNIT = r"^[<>~≈+−-]?[0-9][0-9.,]* ?([^0-9.,+-][^0-9]{0,11}[23]?)$"
_CURRENCY_AND_NUMBER = r"^((?:[A-Z]{3} |[A-Z]{1,2}\$ ?))-?[0-9][0-9,]*[.,][0-9]+$"


def as_feature(column: Column) -> pl.Series:
    """Float64 for numbers and booleans, String for categories."""
    if column.declared_text or all(map(is_categorical, column.dtypes)):
        labels = column.as_labels()
        _check_limit(column, labels.drop_nulls().n_unique())
        return labels
    if column.words is None or _is_mostly_numbers(column, column.words):
        values = column.as_finite_numbers(f", or --categorical {column.name} if these are categories")
        _note_leading_zeros(column)
        return values
    labels = column.as_labels()
    _check_categories(column, labels)
    return labels


def _is_mostly_numbers(column: Column, words: pl.Series) -> bool:
    is_number = pl.concat([reading.values.is_not_null() for reading in column.readings])
    if not is_number.any():
        return False
    if is_number.sum() >= words.sum():
        return True
    # One word such as "unknown" may fill most rows of a column whose variety is all in its numbers.
    return column.text.filter(is_number).n_unique() > max(column.text.filter(words).n_unique(), 5)


def _note_leading_zeros(column: Column) -> None:
    values = column.pieces[0][0].values
    if values.dtype != pl.String:
        return
    if padded := re.search(r"(?m)^0[0-9]+$", "\n".join(filter(None, values.head(200).to_list()))):
        column.note(
            f"Column {column.name!r} is read as numbers, though it has {shown(padded[0])}. "
            f"If these are codes, give --categorical {column.name}."
        )


def _check_categories(column: Column, labels: pl.Series) -> None:
    levels = labels.drop_nulls().unique(maintain_order=True)
    if levels.is_empty():
        return
    rows = len(labels) - labels.null_count()
    insist = f"give --categorical {column.name}"

    def fault(level: str, reason: str) -> InputError:
        return column.fault(first_row(labels == level), reason)

    for pattern in (_NUMBER_AND_UNIT, _CURRENCY_AND_NUMBER):
        units = levels.str.extract(pattern)
        if len(common := units.drop_nulls().mode().sort()):
            with_unit = levels.filter(units == common[0])
            if len(with_unit) > max(len(levels) / 2, 2):
                raise fault(
                    with_unit[0], f"a number with a unit. Remove the units, or {insist} for categories."
                )

    dates = all(map(is_date, levels.head(_FEW_LEVELS)))
    if len(levels) > max(rows / 2, _FEW_LEVELS) or (dates and len(levels) > _MANY_DATES):
        raise fault(
            levels[0],
            f"one of {len(levels):,} different values in {rows:,} rows: it looks like "
            f"{'a date' if dates else 'an id or free text'}, not a feature. Leave it out by naming the "
            f"features with --group, or {insist}.",
        )
    _check_limit(column, len(levels))
    if pair := look_alikes(levels):
        raise fault(
            pair[1], f"but {shown(pair[0])} elsewhere. Spell them alike, or {insist} to keep them apart."
        )
    if dates:
        column.note(
            f"Column {column.name!r} holds dates, and each of its {len(levels):,} becomes a category."
        )


def _check_limit(column: Column, levels: int) -> None:
    if levels > MAX_CATEGORIES:
        raise InputError(
            f"Column {column.name!r} has {levels:,} categories, and the limit is {MAX_CATEGORIES:,}. "
            "Merge the rare ones, or leave the column out."
        )
