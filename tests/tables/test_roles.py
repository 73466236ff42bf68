"""Ids, labels and features, and how columns are named."""

import pickle

import polars as pl
import pytest

from certune._io import ReadOptions, open_table
from certune._notices import worded


def test_ids_stay_as_written(column):
    cells = ["007", "7", "7.0", "NA", "null", "1e5", "TRUE", " a ", "a\0", "", "  "]
    assert column("ids", cells) == ["007", "7", "7", "NA", "null", "1e5", "TRUE", "a", "a", None, None]


def test_ids_that_a_spreadsheet_rounded(column, refused):
    refused(lambda: column("ids", ["1", "1.23457E+15"]), "line 3", "merge instances", "categorical='x'")
    assert column("ids", ["1.23457E+15"], categorical="x") == ["1.23457E+15"]


def test_ids_are_read_once_for_each_stretch_of_rows(file, tmp_path, refused):
    for name, ids in {"a": "7,7,7.0, 7,,,8,8", "b": "8,8,7"}.items():
        file("id,x\n" + "".join(f"{each},1\n" for each in ids.split(",")), f"parts/{name}.csv")
    table = open_table(tmp_path / "parts", ReadOptions())
    found = table.stretches(["id"])
    assert len(found.ids) < table.height
    assert found.ids[found.of_rows()].equals(table.load(ids=["id"]))
    file("id,x\n9,1\n9,1\n1.23457E+15,1\n1.23457E+15,1\n", "parts/c.csv")
    refused(lambda: open_table(tmp_path / "parts", ReadOptions()).stretches(["id"]), "line 4", "c.csv")


@pytest.mark.parametrize("kind", [pl.Int64, pl.String])
@pytest.mark.parametrize("empty", range(3))
def test_a_file_without_rows_has_no_stretch(empty, kind, tmp_path):
    for place in range(3):
        ids = pl.Series([] if place == empty else [1, 1, 2]).cast(kind)
        pl.DataFrame({"id": ids}).write_parquet(tmp_path / f"{place}.parquet")
    found = open_table(tmp_path, ReadOptions()).stretches(["id"])
    assert (found.ids["id"].to_list(), found.lengths.tolist()) == (["1", "2"] * 2, [2, 1] * 2)


def test_labels(column):
    cells = ["NA", "", "null", "None", "Na", "-", "TRUE", "1.0", "1.50", "01"]
    assert column("labels", cells) == [None, None, None, "None", "Na", "-", "true", "1", "1.50", "01"]


def test_na_values_replace_the_usual_ones_among_text(column):
    assert column("features", ["NA", "EU", "?", ""], na_values=["?"]) == ["NA", "EU", None, None]
    assert column("features", ["NA", "EU"], na_values=[]) == ["NA", "EU"]


@pytest.mark.parametrize(
    "cells",
    [
        ["UA", "9E", "AA", "1E1"],
        ["yes", "no"],
        ["1st", "2nd", "3rd", "4th"],
        ["18-25", "26-35", "36-45", "46+"],
        ["1,5", "2.5", "a", "b", "c"],
        ["inf", "cav", "art"],
        [f"level {at % 3000}" for at in range(9000)],
    ],
)
def test_text_features(column, cells):
    assert column("features", cells) == cells


@pytest.mark.parametrize(
    ("cells", "phrases"),
    [
        ([*map(str, range(5000)), "oops"], ["'oops'", "line 5002"]),
        (["unknown"] * 50 + list(map(str, range(20))), ["'unknown'", "`na_values`"]),
        (
            [f"order-{at}" for at in range(100)],
            ["'order-0'", "line 2", "100 different", "an id or free text"],
        ),
        ([""] * 500 + [f"remark {at}" for at in range(30)], ["'remark 0'", "line 502", "free text"]),
        ([f"{2000 + at % 100}-01-{at // 100 + 1:02}" for at in range(1100)] * 3, ["1,100", "a date"]),
        (["1.5 kg", "2 kg", "3 kg"] * 9, ["'1.5 kg'", "unit"]),
        (["USD 1.50", "USD 2.00", "USD 3.10"] * 9, ["'USD 1.50'", "unit"]),
    ],
)
def test_features_that_would_become_false_categories(column, refused, cells, phrases):
    refused(lambda: column("features", cells), "Column 'x'", "categorical='x'", *phrases)
    assert column("features", cells, categorical=["X"]) == [cell or None for cell in cells]


def test_a_level_takes_its_commonest_spelling(column):
    cells = ["north", "south", "North", "North"]
    assert column("features", cells) == ["North", "south", "North", "North"]
    assert column("features", cells, categorical=["x"]) == cells


def test_a_feature_with_no_values_is_numeric(table):
    loaded = table("a,x\n1,\n2,NA\n").load(features=["x"])["x"]
    assert (loaded.dtype, loaded.null_count()) == (pl.Float64, 2)


@pytest.mark.parametrize(
    ("role", "cells", "phrase"),
    [
        ("features", ["02134", "10001"], "categorical='x'"),
        ("features", ["2024-01-01", "2024-01-02"], "dates"),
        ("ids", ["Oslo", "OSLO"], "kept apart"),
        ("labels", ["yes", "Yes"], "kept apart"),
    ],
)
def test_doubtful_columns_are_noted_once(table, role, cells, phrase):
    opened = table("\n".join(["x", *cells]))
    for _ in range(2):
        opened.load(**{role: ["x"]})
    (note,) = opened.notes
    assert phrase in worded(note)


def test_names(table, refused):
    opened = table('Store ID ,sales,Sales,"unit\nprice"\na,1,2,3\n')
    assert opened.columns == ["Store ID", "sales", "Sales", "unit price"]
    assert [opened.resolve(name) for name in (" store  id", "Sales", "sales")] == [
        "Store ID",
        "Sales",
        "sales",
    ]
    assert opened.load(ids=["STORE ID"], numbers=["Sales"]).to_dicts() == [{"STORE ID": "a", "Sales": 2}]
    refused(lambda: opened.resolve("SALES"), "'sales', 'Sales'")
    refused(lambda: opened.resolve("unit prize"), "Did you mean 'unit price'?")
    refused(lambda: opened.load(ids=["store id"], features=["Store ID"]), "named twice")
    refused(lambda: table("shop,x\n1,2\n", categorical=["shops"]), "Did you mean 'shop'?")


def test_a_table_is_read_once_and_pickles(table, tmp_path):
    opened = table("s;x;y\n\na;1.234;2,5\n")
    (tmp_path / "t.csv").unlink()
    for each in (opened, pickle.loads(pickle.dumps(opened))):
        assert each.load(ids=["s"], numbers=["x"]).row(0) == ("a", 1234)
        assert each.place(0).startswith("line 3 of")


@pytest.mark.parametrize(
    "options",
    [
        {"separator": ";;"},
        {"separator": '"'},
        {"separator": "§"},
        {"decimal": "·"},
        {"encoding": "klingon"},
        {"encoding": "zip"},
        {"header_line": 0},
        {"header_line": "2"},
        {"date_order": "dm"},
    ],
)
def test_bad_options_are_named(refused, options):
    refused(lambda: ReadOptions(**options), f"`{next(iter(options))}`")


def test_the_command_names_flags_where_python_names_arguments(file, run):
    outcome = run("tune", file("s,x,y\na,1,2\n"), "--instance", "s", "--target", "turnover")
    assert "give --header-line or --separator." in outcome.err
