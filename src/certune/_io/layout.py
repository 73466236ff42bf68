"""Find the table in a grid of cells: its header, and which rows and columns are not data."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from certune._errors import InputError
from certune._io.cells import EMPTY, Cells, shown, tidy_name
from certune._io.missing import AMONG_NUMBERS
from certune._io.numbers import DecimalEvidence, read_numbers
from certune._io.options import ReadOptions
from certune._io.parts import Origin, Part, check_distinct
from certune._notices import option

HEAD_ROWS = 200
"""How many rows are searched for the header."""
TAIL_ROWS = 60
"""And for notes below the table."""

# What pandas and readr call a column that had no name when they read it.
_MADE_UP_INDEX = re.compile(r"Unnamed: 0(?:\.[0-9]+)*|\.\.\.1|__index_level_[0-9]+__")
_NUMBER_OR_DATE = re.compile(r"[^\w]*[0-9][\W0-9eET]*")
_TOTAL = re.compile(
    r"(?:grand |overall )?(?:totals?|totale|totaal|sum|summe|gesamt(?:summe|ergebnis)?)\W*", re.I
)
_NOTE = re.compile(
    r"(?:data )?(?:sources?|notes?|footnotes?|quellen?|fuentes?|fontes?|bron|notas?)\b(?: \w+)? ?[:.–-] "
    r"|©|[#*†]+ ?\w+ ",
    re.I,
)


def is_index_name(name: str) -> bool:
    return not name or _MADE_UP_INDEX.fullmatch(name) is not None


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """The position of the column names among the first rows, none of which is blank."""
    filled = [sum(1 for cell in row if cell) for row in rows]
    # An index column has no name, which does not make its header a poorer one.
    named = [count + (not row[0] and count > 1) for row, count in zip(rows, filled, strict=True)]
    wide = [at for at, row in enumerate(rows) if 2 * (filled[at] + (not row[0])) > max(filled)]
    best = wide[0]
    for at in wide[1:]:
        is_comment = rows[best][0].startswith("# ") and named[at] >= named[best]
        if named[at] > named[best] or is_comment:
            if not _all_words(rows[at]):
                break
            best = at
    return best


def find_footer(rows: Sequence[Sequence[str]], width: int) -> int | None:
    """The position, among the last rows, at which notes start below a table of `width` named columns."""
    cells = [[cell for cell in row if cell] for row in rows]
    end = len(rows)
    while end:  # back to the last row that is surely data
        own = cells[end - 1]
        is_note = own and _NOTE.match(own[0]) and len(rows[end - 1]) != width
        if 2 * len(own) > width and any(map(_NUMBER_OR_DATE.fullmatch, own[1:])) and not is_note:
            break
        end -= 1
    for at in range(end, len(rows)) if end else ():
        if (own := cells[at]) and own[0] not in (cell for row in cells[:end] for cell in row[:1]):
            stands_apart = (
                not cells[at - 1] and not _NUMBER_OR_DATE.fullmatch(own[0]) and " " in " ".join(own)
            )
            is_prose = len(own[0].split()) > 3 or ": " in own[0]
            if _NOTE.match(own[0]) or (2 * len(own) <= width and (stands_apart or is_prose)):
                return at
    return None


def _all_words(row: Sequence[str]) -> bool:
    return not any(_NUMBER_OR_DATE.fullmatch(cell) or cell.lower() in AMONG_NUMBERS for cell in row)


def table_below(
    header: Sequence[str],
    body: list[Cells],
    origin: Origin,
    options: ReadOptions,
    separator: str | None = None,
) -> Part:
    """The data among the rows below a header. `origin` numbers those rows, and is updated."""
    names = [tidy_name(name) for name in header]
    if len(names) > 1:
        names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    where = f"{origin.unit} {origin.header_line} of {origin.name}"
    check_distinct(
        [name for name in names if name],
        where,
        f"Rename one, or give {option('header_line')} if that is not the header.",
    )
    body = _without_rows(_blank_rows(body), body, origin)
    if len(repeats := _repeated_headers(header, body)):
        origin.notes.append(f"Left out {origin.place(repeats[0])}, and any other repeat of the header.")
        body = _without_rows(repeats, body, origin)
    if _ends_with_totals(body, origin, options, separator):
        origin.notes.append(f"Left out the totals at {origin.place(origin.height - 1)}.")
        body = _without_rows(pl.Series([origin.height - 1]), body, origin)

    named = [at for at, name in enumerate(names) if not is_index_name(name)]
    if not named:
        raise InputError(f"There are no column names at {where}. Give {option('header_line')}.")
    for at, cells in enumerate(body):
        if not names[at] and at > named[0] and not _is_empty(cells.values).all():
            if at < named[-1]:
                raise InputError(
                    f"Column {at + 1} has values but no name at {where}. Name it, or give {option('header_line')}."
                )
            origin.notes.append(f"Left out column {at + 1} of {origin.name}, which has no name.")
    return Part({names[at]: body[at] for at in named}, [origin], separator)


def _is_empty(values: pl.Series) -> pl.Series:
    return values.str.contains(EMPTY).fill_null(True)


def _blank_rows(body: list[Cells]) -> pl.Series:
    rows = _is_empty(body[0].values).arg_true()
    for cells in body[1:]:
        if rows.is_empty():
            break
        rows = rows.filter(_is_empty(cells.values.gather(rows)))
    return rows


def _repeated_headers(header: Sequence[str], body: list[Cells]) -> pl.Series:
    """The rows that say what the header says, as when files are joined end to end."""
    named = [(name, cells.values) for name, cells in zip(header, body, strict=True) if name]
    # Under a header such as 0,1,2 the same row could be data.
    if len(named) < 2 or not any(_all_words([name]) for name, _ in named):
        return pl.Series(dtype=pl.UInt32)
    rows = (named[-1][1].str.strip_chars() == named[-1][0]).arg_true()
    for name, values in named:
        if rows.is_empty():
            break
        rows = rows.filter(values.gather(rows).str.strip_chars().str.strip_prefix("\ufeff") == name)
    return rows


def _without_rows(rows: pl.Series, body: list[Cells], origin: Origin) -> list[Cells]:
    if rows.is_empty():
        return body
    kept = np.delete(np.arange(origin.height), rows.to_numpy())
    origin.lines = pl.Series(kept + origin.first) if origin.lines is None else origin.lines.gather(kept)
    origin.height = len(kept)
    return [cells.at(kept) for cells in body]


def _ends_with_totals(body: list[Cells], origin: Origin, options: ReadOptions, separator: str | None) -> bool:
    """Whether the last row is labelled as totals and adds up. A store may well be called Total."""
    if origin.height < 3:
        return False
    last = [(cells.values[-1] or "").strip() for cells in body]
    at = next((at for at, cell in enumerate(last) if _TOTAL.fullmatch(cell)), None)
    if at is None or (body[at].values.str.strip_chars() == last[at]).sum() > 1:
        return False
    evidence = DecimalEvidence(separator, list)
    for cells in body:
        values = read_numbers(cells, evidence, options).values.to_numpy()
        if np.isfinite(values[-1]) and np.count_nonzero(np.nan_to_num(values[:-1])) > 1:
            with np.errstate(all="ignore"):
                if values[-1] and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-4, atol=0):
                    return True
    if any(not cell and _is_empty(cells.values).sum() == 1 for cell, cells in zip(last, body, strict=True)):
        raise InputError(
            f"The row at {origin.place(origin.height - 1)} is labelled {shown(last[at])} but is not the "
            "sum of the others. Delete it if it is a summary, or fill its empty cells if it is data."
        )
    return False
