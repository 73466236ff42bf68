"""Read one sheet of an Excel or OpenDocument workbook."""

import io
import re
import zipfile
from typing import Literal

import fastexcel
import polars as pl

from certune._errors import InputError, listed, unknown_name
from certune._io.cells import Cells, from_text_and_numbers
from certune._io.layout import HEAD_ROWS, find_header, table_below
from certune._io.limits import check_columns, check_file_size
from certune._io.options import ReadOptions
from certune._io.parts import MemoryPart, Origin
from certune._io.unpacking import DAMAGE, first_line
from certune._memory import check_memory
from certune._waiting import on_another_thread

_CELL_BYTES = 120  # fastexcel's dense grid, and the three readings taken of it
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s(?:[^<>]*?\s)??r=["']([A-Za-z]+)([0-9]+)["'][^<>]*+(?<!/)>""")


def read_workbook(content: bytes, name: str, options: ReadOptions) -> MemoryPart:
    def read() -> tuple[str, list[str], list[Cells]]:
        book = fastexcel.read_excel(content)
        sheet, notes = _choose_sheet(book, name, options.sheet)
        return sheet.name, notes, _cells(book, sheet)

    try:
        if content.startswith(b"PK"):
            _check_size(content, name)
        sheet, notes, grid = on_another_thread(read)
    except InputError:
        raise
    except BaseException as error:
        # A panic in the Rust reader derives from BaseException, and its class cannot be imported.
        if (
            not isinstance(error, (fastexcel.FastExcelError, *DAMAGE))
            and type(error).__name__ != "PanicException"
        ):
            raise
        raise InputError(
            f"Cannot read {name} as a workbook ({first_line(error)}). If it is damaged or has a password, "
            "save it again without one."
        ) from None

    where = f"sheet {sheet!r} in {name}"
    header_row, header, skipped_text = _header(grid, where, options.header_line)
    if skipped_text:
        notes.append(f"Took row {header_row} of {where} as the header, and left out what is above.")
    body = [
        Cells(cells.values.slice(header_row), None if cells.typed is None else cells.typed.slice(header_row))
        for cells in grid
    ]
    origin = Origin(where, len(body[0].values), first=header_row + 1, header_line=header_row, notes=notes)
    return table_below(header, body, origin, options)


def _check_size(content: bytes, name: str) -> None:
    """fastexcel fills the rectangle around a sheet's cells, so one stray cell far away can cost gigabytes."""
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


def _load(
    book: fastexcel.ExcelReader, sheet: str, dtype: Literal["string", "float", "boolean"]
) -> fastexcel.ExcelSheet:
    # skip_rows=0 keeps the empty rows at the top, so that rows keep their numbers.
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)


def _choose_sheet(
    book: fastexcel.ExcelReader, name: str, wanted: str | None
) -> tuple[fastexcel.ExcelSheet, list[str]]:
    names = book.sheet_names
    if wanted is not None:
        matches = [sheet for sheet in names if sheet.strip().casefold() == wanted.strip().casefold()]
        if not matches and wanted in map(str, range(1, len(names) + 1)):
            matches = [names[int(wanted) - 1]]
        if not matches:
            raise InputError(f"{name}: {unknown_name('sheet', wanted, names)}")
        return _load(book, wanted if wanted in names else matches[0], "string"), []

    filled = [sheet for each in names if (sheet := _load(book, each, "string")).width]
    visible = [sheet for sheet in filled if sheet.visible == "visible"] or filled
    tables = [sheet for sheet in visible if sheet.width > 1 and sheet.height > 1] or visible
    if not tables:
        raise InputError(f"{name} is empty. It needs a row of column names, then the rows.")
    if len(tables) > 1:
        raise InputError(
            f"{name} has tables on the sheets {listed((sheet.name for sheet in tables), 12)}. "
            "Choose one with --sheet."
        )
    note = f"Read sheet {tables[0].name!r} of {name}. For another, give --sheet."
    return tables[0], [note] if len(filled) > 1 else []


def _cells(book: fastexcel.ExcelReader, sheet: fastexcel.ExcelSheet) -> list[Cells]:
    """Every cell of a sheet, text and numbers kept apart.

    As text, fastexcel rounds numbers to nine decimals, and as floats it reads the text 007 as 7. As booleans
    it gives a value for numbers and booleans alone, which tells which of the other two readings to believe.
    """
    if not sheet.width:
        return []
    readings = [pl.DataFrame(sheet)]
    readings += [pl.DataFrame(_load(book, sheet.name, dtype)) for dtype in ("float", "boolean")]
    grid = []
    for text, floats, truths in zip(*(frame.get_columns() for frame in readings), strict=True):
        is_number = truths.is_not_null() & ~text.is_in(["true", "false"]).fill_null(False)
        # A date comes with a time, and a time with the date at which the workbook's calendar starts.
        text = text.str.replace(
            r"^(?:(?:1899-12-3[01]|1904-01-01) ([0-9:.]{8,})|([0-9]{4}-[0-9]{2}-[0-9]{2}) 00:00:00)$",
            "${1}${2}",
        )
        grid.append(from_text_and_numbers(text, floats.set(~is_number, None).cast(pl.String)))
    return grid


def _header(grid: list[Cells], where: str, given: int | None) -> tuple[int, list[str], bool]:
    """The header's row number and cells, and whether anything stands above it."""
    frame = pl.DataFrame({str(at): cells.values for at, cells in enumerate(grid)})
    frame = frame.select(pl.all().str.strip_chars().fill_null(""))
    filled = frame.select(pl.any_horizontal(False, pl.all() != "")).to_series().arg_true()
    if filled.is_empty():
        raise InputError(f"There is nothing on {where}. Choose another with --sheet.")
    if given:
        if given > frame.height or not any(frame.row(given - 1)):
            raise InputError(f"Row {given} of {where} is empty. Check --header-line.")
        return given, list(frame.row(given - 1)), False
    rows = [frame.row(row) for row in filled[:HEAD_ROWS]]
    at = find_header(rows)
    return filled[at] + 1, list(rows[at]), at > 0
