"""Workbooks, JSON Lines, Parquet and frames give what a CSV file of the same table gives."""

import gzip
import json
import pickle
import subprocess
import sys
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from certune._io import ReadOptions, frame_table, open_table

TYPED = pl.DataFrame(
    {
        "store": ["007", "7", "NA", None],
        "number": [7.0, 0.5, -3.0, 12345678901.0],
        "day": [datetime(2013, 1, 1), datetime(2013, 1, 1, 5, 30), datetime(2012, 12, 31), None],
        "x": [1.234, 1e-12, 123456789.1234567, None],
        "promo": [True, False, None, True],
        "region": ["north", "NA", "south", "north"],
    }
)
CSV = """store,number,day,x,promo,region
007,7,2013-01-01,1.234,true,north
7,0.5,2013-01-01 05:30:00,1e-12,false,NA
NA,-3,2012-12-31,123456789.1234567,,south
,12345678901,,,true,north
"""


def in_every_role(table):
    return [
        table.load(ids=["store", "number", "day", "promo"], features=["x", "region"]),
        table.load(labels=["number", "region"], features=["promo"], decimals=["x"]),
        table.load(order=["day", "number"]).select(pl.all().rank()),
    ]


@pytest.fixture(
    params=[
        "xlsx",
        "xlsx 1904",
        "parquet",
        "parquet.gz",
        "jsonl",
        "json",
        "polars",
        "lazy",
        "pandas",
        "arrow",
        "objects",
    ]
)
def twin(request, workbook, file, tmp_path):
    kind = request.param
    if kind.startswith("xlsx"):
        return open_table(
            workbook(settings={"date_1904": "1904" in kind}, Data=[TYPED.columns, *TYPED.rows()])
        )
    if kind.startswith("parquet"):
        TYPED.write_parquet(path := tmp_path / "t.parquet")
        return open_table(file(gzip.compress(path.read_bytes()), "t.gz") if "gz" in kind else path)
    if kind.startswith("json"):
        records = [
            json.dumps(row, default=lambda day: str(day).removesuffix(" 00:00:00"))
            for row in TYPED.to_dicts()
        ]
        return open_table(file("\n".join(records) if kind == "jsonl" else f"[{','.join(records)}]", "t"))
    objects = pd.DataFrame(TYPED.to_dict(as_series=False), dtype=object)
    frames = {
        "lazy": TYPED.lazy(),
        "pandas": TYPED.to_pandas(),
        "arrow": TYPED.to_arrow(),
        "objects": objects,
    }
    return frame_table(frames.get(kind, TYPED))


def test_twins_agree_and_pickle(twin, table):
    assert twin.columns == TYPED.columns
    for loaded, expected in zip(
        in_every_role(pickle.loads(pickle.dumps(twin))), in_every_role(table(CSV)), strict=True
    ):
        assert_frame_equal(loaded, expected, check_exact=True)


def test_a_sheet_with_a_title_an_offset_and_totals(workbook, refused):
    rows = [
        [],
        ["", "Report"],
        [],
        ["", "s", "x", "y"],
        ["", "a", 1, 1],
        [],
        ["", "b", 2, "?!"],
        ["", "Total", 3],
    ]
    opened = open_table(workbook(Data=rows))
    assert opened.load(ids=["s"], numbers=["x"]).rows() == [("a", 1), ("b", 2)]
    refused(lambda: opened.load(numbers=["y"]), "'?!' at row 7 of sheet 'Data'")
    assert open_table(workbook(Data=rows), ReadOptions(header_line=4)).columns == ["s", "x", "y"]
    refused(lambda: open_table(workbook(Data=rows), ReadOptions(header_line=3)), "Row 3", "`header_line`")


def test_typed_cells_ignore_the_decimal_mark_of_text_cells(workbook):
    path = workbook(
        Data=[["s", "x"], ["007", 1.234], [7, "1.234"], ["7.0", "2,5"], ["a", ("=1/0", "#DIV/0!")]]
    )
    loaded = open_table(path).load(ids=["s"], numbers=["x"])
    assert loaded.rows() == [("007", 1.234), ("7", 1234), ("7", 2.5), ("a", None)]


def test_times_in_a_sheet(workbook):
    path = workbook(Data=[["t", 2024], [time(13, 5), 1], [time(9), 2]])
    assert open_table(path).load(ids=["t"], numbers=["2024"]).rows() == [("13:05:00", 1), ("09:00:00", 2)]


def test_choosing_a_sheet(workbook, refused):
    first, second, remarks = [["a", "b"], [1, 2]], [["c", "d"], [3, 4]], [["Read me"], ["first"]]
    assert open_table(workbook(Notes=remarks, Empty=[], Data=second)).columns == ["c", "d"]
    assert open_table(workbook(hidden=["Old"], New=first, Old=second)).columns == ["a", "b"]
    path = workbook(Jan=first, Feb=second, Empty=[])
    refused(lambda: open_table(path), "'Jan', 'Feb'", "`sheet`")
    for sheet in ("Feb", "feb ", "2", 2):
        assert open_table(path, ReadOptions(sheet=sheet)).columns == ["c", "d"]
    refused(lambda: open_table(path, ReadOptions(sheet="Febr")), "Did you mean 'Feb'?")
    refused(lambda: open_table(path, ReadOptions(sheet="Empty")), "nothing on sheet 'Empty'")
    refused(lambda: open_table(workbook(Empty=[])), "is empty")


def test_damaged_files(workbook, table, refused, tmp_path):
    refused(lambda: table(workbook(Data=[["a"], [1]]).read_bytes()[:-200]), "Cannot unpack")
    refused(lambda: table(b"\xd0\xcf\x11\xe0" + bytes(600)), "workbook", "password")
    TYPED.write_parquet(path := tmp_path / "t.parquet")
    refused(lambda: table(path.read_bytes()[:-20]), "as Parquet")


def test_json_keeps_digits_and_takes_keys_in_any_order(table):
    opened = table(
        '{"s": 12345678901234567890123, "x": 0.10000000000000000001}\n\n{"x": NaN, "s": "007", "e": [1]}\n'
    )
    assert opened.load(ids=["s"], decimals=["x"]).rows() == [
        ("12345678901234567890123", "0.10000000000000000001"),
        ("007", None),
    ]
    assert opened.place(1).startswith("line 3 of")


def test_a_json_key_that_first_appears_late(table):
    opened = table('{"a": 1}\n' * 10_001 + '{"a": 2, "b": 1.234}\n')
    assert opened.load(numbers=["a", "b"]).tail(2).rows() == [(1, None), (2, 1.234)]


@pytest.mark.parametrize(
    ("content", "phrases"),
    [
        ('{"a": 1}\n{"a": 2,}\n', ["Line 2", "not valid JSON"]),
        ('{"a": 1}\n[1]\n', ["Line 2", "not a record"]),
        ('{"a": 1, "a": 2}\n', ["Line 1", "'a' twice"]),
        ('{"a": 1}\n{"a": {"b": 2}}\n', ["Column 'a'", "records"]),
        ('{"a": 1}\n{"a": -Infinity}\n', ["line 2", "infinite"]),
        ('{"a": ' + "[" * 100_000, ["nested too deeply"]),
        ("[]", ["empty"]),
    ],
    ids=range(7),
)
def test_json_faults(table, refused, content, phrases):
    refused(lambda: table(content, "t.jsonl").load(numbers=["a"]), *phrases)


def test_parquet_is_read_late_and_notices_a_change(tmp_path, refused):
    path = tmp_path / "t [1].parquet"
    pl.DataFrame({"^x$": [1.0], "list": [[1]], "__index_level_0__": [5]}).write_parquet(path)
    opened = open_table(path)
    assert opened.columns == ["^x$", "list"]
    assert opened.load(features=["^x$"]).item() == 1
    refused(lambda: opened.load(features=["list"]), "Column 'list'", "lists")
    pl.DataFrame({"^x$": [1.0, 2.0]}).write_parquet(path)
    refused(lambda: opened.load(features=["^x$"]), "changed")


def test_typed_floats_are_not_copied():
    values = np.arange(5.0)
    loaded = frame_table(pl.DataFrame({"x": values})).load(features=["x"])
    assert np.shares_memory(loaded["x"].to_numpy(), values)


def test_pandas_types():
    frame = pd.DataFrame(
        {
            0: np.array([0.5, 1.5], dtype=np.float32),
            "half": np.array([0.5, np.nan], dtype=np.float16),
            "swapped": np.array([1, 2], dtype=">i4"),
            "strided": np.arange(4, dtype=np.uint8)[::2],
            "Int64": pd.array([1, None], dtype="Int64"),
            "Float32": pd.array([None, 2], dtype="Float32"),
            "boolean": pd.array([True, None], dtype="boolean"),
            "arrow": pd.array([3, None], dtype="int64[pyarrow]"),
            "sparse": pd.arrays.SparseArray([0.0, 2.0]),
            "mixed": [Decimal("1.5"), "2"],
            "string": pd.array(["a", None], dtype="string[python]"),
            "category": pd.Categorical([10, None]),
        }
    )
    before = frame.copy(deep=True)
    opened = frame_table(frame)
    assert opened.load(features=frame.columns).rows() == [
        (0.5, 0.5, 1, 0, 1, None, 1, 3, 0, 1.5, "a", "10"),
        (1.5, None, 2, 2, None, 2, None, None, 2, 2, None, None),
    ]
    pd.testing.assert_frame_equal(frame, before)


def test_typed_ids():
    frame = pd.DataFrame(
        {
            "single": np.array([0.1, 7], dtype=np.float32),
            "large": pd.array([2**63 - 1, None], dtype="Int64"),
            "seconds": np.array(["2013-01-01", "NaT"], dtype="M8[s]"),
            "zoned": pd.to_datetime(["2013-01-01 00:00", "2013-01-01 05:00"]).tz_localize("Europe/Oslo"),
            "dates": [date(2013, 1, 1), None],
            "month": pd.period_range("2013-01", periods=2, freq="M"),
        }
    )
    assert frame_table(frame).load(ids=frame.columns).rows() == [
        ("0.1", str(2**63 - 1), "2013-01-01", "2013-01-01", "2013-01-01", "2013-01"),
        ("7", None, None, "2013-01-01 05:00:00+01:00", None, "2013-02"),
    ]


@pytest.mark.parametrize(("dtype", "largest"), [(pl.Date, 2**31 - 1), (pl.Datetime("us"), 2**63 - 1)])
def test_the_open_ended_dates_of_a_database(dtype, largest):
    opened = frame_table(pl.DataFrame({"x": pl.Series([largest, 0, -largest, None]).cast(dtype)}))
    assert opened.load(ids=["x"])["x"].to_list() == ["inf", "1970-01-01", "-inf", None]


def test_an_ordered_category_sorts_by_its_levels():
    frame = pd.DataFrame({"x": pd.Categorical(["late", "early"], ["early", "late"], ordered=True)})
    assert frame_table(frame).load(order=["x"])["x"].to_list() == [1, 0]


def test_a_named_index_can_be_asked_for_but_is_no_feature():
    opened = frame_table(pd.DataFrame({"store": ["a", "b"], "x": [1, 2]}).set_index("store"))
    assert opened.columns == ["x"]
    assert opened.load(ids=["store"])["store"].to_list() == ["a", "b"]


def test_frame_faults(refused):
    def load(role, values):
        return frame_table(pl.DataFrame({"x": values})).load(**{role: ["x"]})

    refused(lambda: load("numbers", [1.0, -np.inf]), "'-inf' at position 1", "infinite")
    refused(lambda: load("numbers", [date(2013, 1, 1)]), "'2013-01-01'", "not a number")
    refused(lambda: load("ids", [1.0, 2.0**60]), "position 1", "rounded")
    refused(lambda: frame_table(pd.DataFrame([[1, 2]], columns=[1, "1"])), "2 columns named '1'")
    refused(lambda: frame_table(pa.table([[1], [2]], names=["a", "a"])), "'a'")
    refused(lambda: frame_table(pl.DataFrame({"x": []})), "no rows")
    refused(lambda: frame_table(np.ones((2, 2))), "ndarray", "from_arrays")


def test_pandas_and_workbooks_without_pyarrow(workbook):
    program = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd
from certune._io import frame_table, open_table
frame = pd.DataFrame({"s": ["a", None], "n": pd.array([1, None]), "c": pd.Categorical(["u", "v"])})
sheet = open_table(sys.argv[1]).load(ids=["a"])
print(frame_table(frame).load(features=["s", "n", "c"]).rows(), sheet.rows())
"""
    ran = subprocess.run(
        [sys.executable, "-c", program, workbook(Data=[["a"], [7]])], capture_output=True, text=True
    )
    assert ran.stdout.strip() == "[('a', 1.0, 'u'), (None, None, 'v')] [('7',)]", ran.stderr


@pytest.mark.parametrize("name", ["sales.xls", "sales.ods"])
def test_older_and_open_workbooks(name):
    table = open_table(Path(__file__).with_name(name))
    frame = table.load(ids=["store"], numbers=["price"], order=["day"])
    assert frame["store"].to_list() == ["007", "7", "NA"]
    assert frame["price"].to_list() == [0.123456789012, None, -2500]
    assert frame["day"].arg_sort().to_list() == [2, 0, 1]
