import datetime

import pytest
import xlsxwriter

from certune import InputError
from certune._io import ReadOptions, open_table


@pytest.fixture
def file(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def write(content, name="t.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def table(file):
    """Open text or bytes as a table."""
    return lambda content, name="t.csv", **options: open_table(file(content, name), ReadOptions(**options))


@pytest.fixture
def column(table):
    """Read these cells as column x of a CSV file, in one role."""

    def read(role, cells, separator=",", **options):
        lines = [f"id{separator}x", *(f'a{separator}"{cell}"' for cell in cells)]
        return table("\n".join(lines), **options).load(**{role: ["x"]})["x"].to_list()

    return read


@pytest.fixture
def workbook(tmp_path):
    """Write a workbook with a sheet for each keyword, whose value is its rows."""

    def write(hidden=(), settings=None, **sheets):
        path = tmp_path / "t.xlsx"
        with xlsxwriter.Workbook(path, settings or {}) as book:
            dated = book.add_format({"num_format": "dd/mm/yyyy hh:mm"})
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                if name in hidden:
                    sheet.hide()
                for at, row in enumerate(rows):
                    for place, cell in enumerate(row):
                        if isinstance(cell, tuple):  # a formula and its stored result
                            sheet.write_formula(at, place, cell[0], None, cell[1])
                        elif isinstance(cell, datetime.date | datetime.time):
                            sheet.write_datetime(at, place, cell, dated)
                        else:
                            sheet.write(at, place, cell)
        return path

    return write


@pytest.fixture
def refused():
    """Assert that a call raises a one-line InputError that holds each of these phrases."""

    def check(call, *phrases):
        with pytest.raises(InputError) as caught:
            call()
        message = str(caught.value)
        assert "\n" not in message
        for phrase in phrases:
            assert phrase in message

    return check
