from datetime import UTC, date, datetime

import pytest


def microseconds(*fields):
    return int(datetime(*fields, tzinfo=UTC).timestamp()) * 10**6


@pytest.mark.parametrize(
    "spelling",
    [
        *["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m/%d/%y"],
        *["%d %b %Y", "%d-%b-%Y", "%d%b%Y", "%b %d, %Y", "%A, %B %d, %Y", "%Y年%m月%d日", "%d%m%Y", "%m%d%Y"],
        *["%Y-%m-%d 00:00:00", "%Y-%m-%dT00:00:00Z", "%Y%m%dT000000", "%m/%d/%Y 12:00 AM", "%c"],
    ],
)
def test_spellings_of_a_day(column, spelling):
    days = [date(2024, 1, 31), date(2023, 12, 2), date(2024, 2, 1)]
    expected = [microseconds(day.year, day.month, day.day) for day in days]
    assert column("order", [day.strftime(spelling) for day in days] + ["NA", ""]) == [*expected, None, None]


@pytest.mark.parametrize(
    "ascending",
    [
        ["9", "10", "100.5"],
        ["20231231", "20240101"],
        ["1704067200000000001", "1704067200000000002"],
        ["12/2023", "1/2024", "10/2024"],
        ["12.2023", "1.2024", "10.2024"],
        ["2023-12", "2024-1", "2024-10"],
        ["Dec 2023", "January 2024", "Apr 2024"],
        ["2023-Q4", "Q1 2024", "2024Q2"],
        ["2024-W9", "2024-W10", "2025W01"],
        ["2024M9", "2024M10"],
        ["1. März 2024", "2 août 2024", "3 de diciembre de 2024"],
        ["1st Feb 2024", "Feb 2nd, 2024", "2024-02-03", "13/02/2024"],
        ["12:30 AM", "9:05", "12:00 pm", "1:00 PM", "13:00:00.5"],
        ["2024-01-01 09:00:00", "2024-01-01T10:00:00.25", "2024-01-01 10:00:01"],
        ["2024-10-27T02:30:00+02:00", "2024-10-27T02:10:00+01:00", "2024-10-26 21:00-0500"],
        ["12/31/99", "1/13/00"],
    ],
)
def test_values_sort_by_their_meaning(column, ascending):
    keys = column("order", ascending)
    assert keys == sorted(set(keys))


@pytest.mark.parametrize(
    ("cells", "phrases"),
    [
        (["01/02/2024", "03/04/2024"], ["'01/02/2024'", "2024-02-01 (date_order='dmy')", "2024-01-02"]),
        (["31/01/24", "30/01/24"], ["date_order='ymd'"]),
        (["Jan-24", "Feb-24"], ["2024-01-01 (date_order='dmy')"]),
        (["01022024", "03042024"], ["date_order='dmy'"]),
        (["13/01/2024", "01/13/2024"], ["'01/13/2024'", "line 3", "other way round"]),
        (["2024-01-02", "2024-03-02", "13/02/2024"], ["swaps day and month"]),
        (["2024-01-31", "2024-02-30"], ["'2024-02-30'", "line 3"]),
        (["2024-01-31 10:00:00", "2024-01-31 25:00:00"], ["line 3"]),
        (["2024-01-31", "soon"], ["'soon'", "line 3"]),
        (["2024-01-31", "45000"], ["'45000'"]),
        (["1", "2", "third"], ["'third'", "line 4"]),
        (["Jan", "Feb"], ["'Jan'"]),
        (["2024-01-31", "10:00"], ["a date"]),
        (["2024-01-31 10:00Z", "2024-01-31 11:00"], ["time zone"]),
        (["2024-01-31 00:00+09:00", "2024-01-31 11:00"], ["time zone"]),
        (["2024-01-31", "2024-01-31 05:00+09:00"], ["time zone"]),
        (["1/13/55", "1/13/75"], ["century"]),
        (["1", "inf"], ["infinite"]),
    ],
)
def test_faults(column, refused, cells, phrases):
    refused(lambda: column("order", cells), "Column 'x'", *phrases)


def test_the_date_order_flag(column, refused):
    assert column("order", ["01/02/03"], date_order="dmy") == [microseconds(2003, 2, 1)]
    assert column("order", ["01/02/03"], date_order="mdy") == [microseconds(2003, 1, 2)]
    assert column("order", ["01/02/03"], date_order="ymd") == [microseconds(2001, 2, 3)]
    assert column("order", ["2024-01-02"], date_order="dmy") == [microseconds(2024, 1, 2)]
    refused(lambda: column("order", ["13/01/2024"], date_order="mdy"), "date_order='mdy'")
