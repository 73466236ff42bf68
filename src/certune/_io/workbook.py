"""Read one sheet of an Excel or OpenDocument workbook."""

import contextlib
import io
import re
import zipfile
from itertools import islice
from typing import Any

from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from certune._errors import InputError, listed, unknown_name
from certune._io.cells import from_objects
from certune._io.layout import HEAD_ROWS, TAIL_ROWS, find_footer, find_header, table_below
from certune._io.limits import check_columns, check_file_size
from certune._io.options import ReadOptions
from certune._io.parts import Origin, Part
from certune._io.unpacking import first_line
from certune._memory import check_memory
from certune._notices import option
from certune._waiting import on_another_thread

_CELL_BYTES = 120  # in calamine's grid, as a Python value, and as text
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s(?:[^<>]*?\s)??r=["']([A-Za-z]+)([0-9]+)["'][^<>]*+(?<!/)>""")


def read_workbook(content: bytes, name: str, options: ReadOptions) -> Part:
    try:
        if content.startswith(b"PK"):
            _check_size(content, name)
        sheet, notes = on_another_thread(lambda: _choose_sheet(content, name, options.sheet))
        rows = sheet.to_python(skip_empty_area=False)
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in the Rust reader is no Exception
        raise InputError(
            f"Cannot read {name} as a workbook ({first_line(error)}). If it is damaged or has a password, "
            "save it again without one."
        ) from None

    where = f"sheet {sheet.name!r} in {name}"
    filled = list(islice((at for at, row in enumerate(rows) if any(_texts(row))), HEAD_ROWS))
    if not filled:
        raise InputError(f"There is nothing on {where}. Choose another with {option('sheet')}.")
    line = options.header_line or filled[find_header([_texts(rows[at]) for at in filled])] + 1
    if line > len(rows) or not any(header := _texts(rows[line - 1])):
        raise InputError(f"Row {line} of {where} is empty. Check {option('header_line')}.")
    if line > filled[0] + 1 and not options.header_line:
        notes.append(f"Took row {line} of {where} as the header, and left out what is above.")
    with contextlib.suppress(MergedCellsNotSupported):
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
            for row in rows[top + 1 : bottom + 1] if top >= line and left < len(header) else ():
                row[left] = rows[top][left]
    first = max(line, len(rows) - TAIL_ROWS)
    if (footer := find_footer([_texts(row) for row in rows[first:]], sum(map(bool, header)))) is not None:
        notes.append(f"Left out the notes from row {first + footer + 1} of {where} on.")
        del rows[first + footer :]
    body = [
        from_objects([None if row[at] == "" else row[at] for row in rows[line:]]) for at in range(len(header))
    ]
    origin = Origin(where, len(rows) - line, first=line + 1, header_line=line, notes=notes)
    return table_below(header, body, origin, options)


def _texts(row: list[Any]) -> list[str]:
    return [text.strip() for text in from_objects(row).values.fill_null("")]


def _check_size(content: bytes, name: str) -> None:
    """calamine fills the rectangle around a sheet's cells, so one stray cell far away can cost gigabytes."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        check_file_size(size, name)
        check_memory(size, name)
        for member in archive.infolist():
            if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", member.filename):
                continue
            letters, height, tail = {b"A"}, 1, b""
            with archive.open(member) as xml:
                while chunk := xml.read(2**22):
                    if found := _FILLED_CELL.findall(tail + chunk):
                        columns, rows = zip(*found, strict=True)
                        letters.update(column[:9].upper() for column in set(columns))
                        height = max(height, *(int(row[:18]) for row in set(rows)))
                    tail = chunk[-200:]
            last = max(letters, key=lambda column: (len(column), column))
            width = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(last)))
            check_columns(width, name)
            check_memory(
                width * height * _CELL_BYTES,
                f"{name}, which has cells as far as {last.decode()}{height},",
                "Delete any stray cells, or save the table as CSV or Parquet.",
            )


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # in OpenDocument
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _choose_sheet(content: bytes, name: str, wanted: str | None) -> tuple[CalamineSheet, list[str]]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = book.sheet_names
    if wanted is not None:
        matches = [sheet for sheet in names if sheet.strip().casefold() == wanted.strip().casefold()]
        if not matches and wanted in map(str, range(1, len(names) + 1)):
            matches = [names[int(wanted) - 1]]
        if not matches:
            raise InputError(f"{name}: {unknown_name('sheet', wanted, names).message}")
        return _sheet(book, wanted if wanted in names else matches[0]), []

    grids = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    filled = [sheet for each in grids if (sheet := _sheet(book, each.name)).width]
    shown = [each.name for each in grids if each.visible == SheetVisibleEnum.Visible]
    visible = [sheet for sheet in filled if sheet.name in shown] or filled
    tables = [sheet for sheet in visible if sheet.width > 1 and sheet.height > 1] or visible
    if not tables:
        raise InputError(f"{name} is empty. It needs a row of column names, then the rows.")
    if len(tables) > 1:
        raise InputError(
            f"{name} has tables on the sheets {listed((sheet.name for sheet in tables), 12)}. "
            f"Choose one with {option('sheet')}."
        )
    note = f"Read sheet {tables[0].name!r} of {name}. For another, give {option('sheet')}."
    return tables[0], [note] if len(filled) > 1 else []
