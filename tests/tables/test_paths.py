"""Several files, folders and pipes."""

import gzip
import io
import os
import sys
from datetime import date, datetime
from pathlib import Path

import polars as pl
import pytest

from certune._io import open_table


def test_a_folder_is_read_in_natural_order(file, tmp_path):
    file("s,x\nc,3\n", "part-10.csv")
    file(gzip.compress(b"X;S\n2,5;b\n"), "part-2.csv.gz")
    file("s,x\na,1\n", "part-1.CSV")
    file("s,x\n", "part-3.csv")
    for other in ("README.txt", "_SUCCESS", ".hidden.csv", "~$lock.xlsx"):
        file("nothing", other)
    opened = open_table(tmp_path)
    assert opened.load(ids=["s"], numbers=["x"]).rows() == [("a", 1), ("b", 2.5), ("c", 3)]
    assert opened.place(2) == f"line 2 of {tmp_path / 'part-10.csv'}"
    assert opened.notes == [f"Passed over 'README.txt' in {tmp_path}."]
    assert open_table(str(tmp_path / "part-1*")).height == 2


def test_folder_names_are_columns_of_text(tmp_path):
    for folder, values in {
        "007": [1.0, 2.0],
        "7": [3.0],
        "a%2Fb": [4],
        "__HIVE_DEFAULT_PARTITION__": [5],
    }.items():
        (tmp_path / f"store={folder}").mkdir()
        pl.DataFrame({"x": values}).write_parquet(tmp_path / f"store={folder}" / "0.parquet")
    opened = open_table(tmp_path)
    assert opened.load(ids=["store"], numbers=["x"]).sort("x").rows() == [
        ("007", 1),
        ("007", 2),
        ("7", 3),
        ("a/b", 4),
        (None, 5),
    ]
    assert opened.load(ids=["store"]).height == 5


def test_files_of_different_formats_are_one_column(file, tmp_path, refused):
    pl.DataFrame({"s": [7.0], "x": [1.234], "only": [1]}).write_parquet(typed := tmp_path / "a.parquet")
    opened = open_table([typed, file("s;x\n7;1.234,5\n8;oops\n")])
    assert opened.load(ids=["s"])["s"].to_list() == ["7", "7", "8"]
    refused(lambda: opened.load(features=["x"]), "'oops' at line 3 of", "t.csv")
    refused(lambda: opened.load(features=["only"]), "t.csv has no column 'only'")


def test_one_file_settles_the_dates_of_another(file):
    opened = open_table([file("d,x\n01/02/2024,1\n", "a.csv"), file("d,x\n13/01/2024,1\n", "b.csv")])
    first, second = opened.load(order=["d"])["d"]
    assert first > second


def test_dates_and_timestamps_of_several_files_sort_together(tmp_path):
    pl.DataFrame({"d": [date(2024, 1, 2)]}).write_parquet(tmp_path / "a.parquet")
    stamps = pl.Series([datetime(2024, 1, 1, 23), datetime(2024, 1, 2, 1)], dtype=pl.Datetime("ns"))
    pl.DataFrame({"d": stamps}).write_parquet(tmp_path / "b.parquet")
    assert open_table(tmp_path).load(order=["d"])["d"].arg_sort().to_list() == [1, 0, 2]


def test_a_damaged_parquet_file_is_named(tmp_path, refused):
    for name in "ab":
        pl.DataFrame({"x": range(1000)}).write_parquet(tmp_path / f"{name}.parquet")
    content = (tmp_path / "b.parquet").read_bytes()
    (tmp_path / "b.parquet").write_bytes(content[:5] + b"\xff" * 40 + content[45:])
    refused(lambda: open_table(tmp_path).load(numbers=["x"]), "b.parquet")


def test_standard_input(monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress("s,x\né,1\n".encode("utf-16"))))
    )
    opened = open_table("-")
    assert opened.load(ids=["s"]).item() == "é"
    assert opened.place(0) == "line 2 of standard input"


@pytest.mark.skipif(not Path("/dev/fd").exists(), reason="needs /dev/fd")
def test_a_pipe_given_by_name():
    reading, writing = os.pipe()
    os.write(writing, b"s,x\na,1\n")
    os.close(writing)
    assert open_table(f"/dev/fd/{reading}").load(numbers=["x"]).item() == 1
    os.close(reading)


def test_faults(file, tmp_path, refused):
    refused(lambda: open_table(tmp_path), "no CSV")
    refused(lambda: open_table(tmp_path / "absent.csv"), "no file or folder", "absent.csv")
    refused(lambda: open_table([]), "No file")
    refused(lambda: open_table(""), "not a path")
    refused(lambda: open_table(pl.DataFrame({"x": [1]})), "DataFrame", "from_frame")
    refused(lambda: open_table("s3://bucket/t.csv"), "not a local file")
    path = file("a,b\n1,2\n")
    refused(lambda: open_table([tmp_path, path]), "given twice")
    file(gzip.compress(path.read_bytes()), "t.csv.gz")
    refused(lambda: open_table(tmp_path), "both t.csv.gz and t.csv")
    file("{}", "t.jsonl")
    refused(lambda: open_table(tmp_path), "several kinds")
