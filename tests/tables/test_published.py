"""Tables as statistical packages and agencies publish them."""

import io

import pandas as pd
import polars as pl
import pyreadstat
import pytest

from certune._io import frame_table, open_table

FRAME = pd.DataFrame(
    {"id": [1, 1, 2, 2], "x": [0.5, None, 2.25, -1], "city": ["Köln", "Lyon", "Köln", "Lyon"]}
)
CLEAN = {"id": ["1", "1", "2", "2"], "x": [0.5, None, 2.25, -1], "city": ["Köln", "Lyon", "Köln", "Lyon"]}
WRITERS = {
    "old.dta": lambda path: FRAME.to_stata(path, write_index=False),
    "new.dta": lambda path: FRAME.to_stata(path, write_index=False, version=118),
    "t.sav": lambda path: pyreadstat.write_sav(FRAME, path),
    "t.zsav": lambda path: pyreadstat.write_sav(FRAME, path, compress=True),
    "t.xpt": lambda path: pyreadstat.write_xport(FRAME, path),
    "t.feather": FRAME.to_feather,
    "bytes.parquet": FRAME.assign(city=FRAME.city.str.encode("utf-8")).to_parquet,
    "merged.xlsx": FRAME.set_index(["id", "city"]).to_excel,
}


def loaded(table):
    return table.load(ids=["id"], features=["x", "city"]).to_dict(as_series=False)


@pytest.mark.parametrize("name", WRITERS)
def test_a_format_gives_the_frames_values(name, tmp_path):
    WRITERS[name](tmp_path / name)
    assert loaded(open_table(tmp_path / name)) == loaded(open_table(tmp_path)) == CLEAN


@pytest.mark.parametrize("name", ["new.dta", "t.sav", "t.feather"])
def test_a_file_that_was_cut_short_is_refused(name, tmp_path, table, refused):
    WRITERS[name](tmp_path / name)
    refused(lambda: table((tmp_path / name).read_bytes()[:200], name), "Cannot read")


def test_only_a_column_that_is_labelled_throughout_is_categorical(table):
    labels = {"age": {89: "89 and over"}, "region": {1: "north", 2: "south"}}
    frame = pd.DataFrame({"age": [30, 89, 45], "region": [2, 1, 2]})
    frame.to_stata(content := io.BytesIO(), write_index=False, value_labels=labels)
    opened = table(content.getvalue(), "t.dta")
    assert opened.load(features=["age", "region"]).rows() == [(30, "south"), (89, "north"), (45, "south")]
    assert opened.load(numbers=["region"])["region"].to_list() == [2, 1, 2]


@pytest.mark.parametrize(
    "footer",
    [
        "Source: Eurostat\n",
        "\nSource: Office for National Statistics, 2024\nNote: figures are provisional\n",
        ",,\nData extracted on 3 May 2024,,\n",
        '"Notes: a, b and c are estimates",,\n',
        "© Statistisches Bundesamt\n",
    ],
)
def test_notes_below_the_table_are_left_out(footer, table):
    opened = table(FRAME.to_csv(index=False) + footer)
    assert loaded(opened) == CLEAN
    assert "Left out the notes from line" in opened.notes[0]


def test_notes_below_a_sheet_are_left_out(workbook):
    rows = [list(CLEAN), *map(list, zip(*CLEAN.values(), strict=True)), [], ["Source: our own survey"]]
    assert loaded(open_table(workbook(data=rows))) == CLEAN


@pytest.mark.parametrize("last", ["3,,", "source 3,1,Lyon", "North Rhine,,"])
def test_a_last_row_of_data_is_no_note(last, table):
    assert table(FRAME.to_csv(index=False) + last).height == 5


@pytest.mark.parametrize("gap", [":", ": c", ".a", ".Z", "._"])
def test_agencies_codes_are_missing_among_numbers(gap, column):
    assert column("features", ["1.5", gap, gap, gap, "2"]) == [1.5, None, None, None, 2]


def test_na_is_a_missing_id_among_numbers_only(column):
    assert column("ids", ["1", "2", "NA", "3"]) == ["1", "2", None, "3"]
    assert column("ids", ["1", "2", "NA", "3"], categorical="x")[2] == "NA"
    assert column("ids", ["EU", "AS", "NA", "AF"])[2] == "NA"


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (pl.Series([*map(str, range(18, 30)), "89 and over"], dtype=pl.Categorical), "like '89 and over'"),
        (pl.Series(list(pd.date_range("2020-01-01", periods=5).date) * 3), "holds dates"),
        (pl.Series(range(20200101, 20200113)), "looks like dates"),
    ],
)
def test_numbers_and_dates_that_may_be_misread_get_a_note(values, words):
    opened = frame_table(pl.DataFrame({"x": values}))
    opened.load(features=["x"])
    assert [note for note in opened.notes if "'x'" in note and words in note]


def test_a_windows_path_is_no_address(refused):
    refused(lambda: open_table("C:/typo.csv"), "There is no file")
