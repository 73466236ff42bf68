"""Text that is read piece by piece, and rows that are predicted run by run, give what the whole gives."""

import gc
import gzip
import tempfile

import polars as pl
import pytest
from samples import GROUPS, described, stores

import certune as ct
from certune._data import new_rows, parquet_shards, reading
from certune._io import open_pieces, open_table, spooling

FRAME = stores(80).drop("chain").with_columns(pl.col("kind").replace("bulk", 'in "bulk",\nby the pallet'))
TEXT = FRAME.write_csv()
FORMS = {
    "plain": TEXT.encode(),
    "excel": b"\xef\xbb\xbf"
    + FRAME.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n").encode(),
    "framed": f"Sales by store\n\n{TEXT}\nSource: our own tills\n".encode(),
    "gzip": gzip.compress(TEXT.encode()),
    "inches": TEXT.replace('"in ""bulk"",\nby the pallet"', '5" pipe').encode(),
    "cp1252": TEXT.replace("fancy", "décor").encode("cp1252"),
    "blank lines": TEXT.replace("\ns7", "\n\ns7").encode(),
    "no last line feed": TEXT.strip().encode(),
}


def in_pieces(monkeypatch, folder):
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setattr(spooling, "MOST_BYTES_HELD", 20_000)
    monkeypatch.setattr(spooling, "PIECE_BYTES", 9_001)


def contents(table):
    loaded = table.load(ids=["store"], features=table.columns[1:])
    return loaded.rows(), [table.place(row) for row in range(table.height)], table.notes


@pytest.mark.parametrize("form", FORMS)
def test_pieces_give_the_whole_files_values_lines_and_notes(form, tmp_path, monkeypatch):
    (file := tmp_path / "t.csv").write_bytes(FORMS[form])
    whole = contents(open_table(file))
    in_pieces(monkeypatch, tmp_path / "spool")
    table = open_table(file)
    assert len(table.runs(table.height)) > 10
    assert (*contents(table)[:2], set(table.notes)) == (*whole[:2], set(whole[2]))
    del table
    gc.collect()
    assert not list((tmp_path / "spool").iterdir())


@pytest.mark.parametrize(
    ("spoiled", "words"),
    [(b"s3,1\n", "has 2 cells where the header at line 1 "), (b"\xe6\x97\xa5\xff\n", "not UTF-8")],
)
def test_a_fault_in_a_late_piece_names_its_line(spoiled, words, tmp_path, monkeypatch):
    in_pieces(monkeypatch, tmp_path / "spool")
    (file := tmp_path / "t.csv").write_bytes(TEXT.encode() + spoiled + TEXT.split("\n", 1)[1].encode())
    with pytest.raises(ct.InputError, match=f"Line {TEXT.count(chr(10)) + 1} of .*{words}"):
        open_table(file)


@pytest.mark.parametrize("files", [1, 12])
def test_tuning_on_spooled_text_gives_the_frames_answer(files, tmp_path, monkeypatch):
    in_pieces(monkeypatch, tmp_path / "spool")
    monkeypatch.setattr(reading, "_MOST_CELLS_READ_WHOLE", 0)
    monkeypatch.setattr(parquet_shards, "CELLS_IN_A_SHARD", 3000)
    for place, part in enumerate(FRAME.iter_slices(len(FRAME) // files + 1)):
        part.write_csv(tmp_path / f"{place}.csv")
    data = ct.Instances.from_files(tmp_path / "*.csv", instance="store", target="sales")
    assert data.source.table.is_lazy
    spooled, whole = ct.tune(ct.Ridge(GROUPS), data), ct.tune(ct.Ridge(GROUPS), described(FRAME))
    assert spooled.run.fingerprint == whole.run.fingerprint
    assert spooled.alpha == pytest.approx(whole.alpha, rel=1e-5)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    frame = FRAME.with_columns(pl.col("store").str.slice(1))
    ct.tune(ct.Ridge(GROUPS), described(frame)).fit(frame).save(folder := tmp_path_factory.mktemp("model"))
    return folder, frame


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_runs_give_the_whole_tables_predictions_and_counts(model, ending, run, tmp_path, monkeypatch):
    row = pl.int_range(pl.len())
    model[1].with_columns(
        store=pl.when(row % 100 == 7).then(pl.lit("new")).otherwise("store"),
        price=pl.when(row % 90 > 0).then(pl.col("price") * (1 + 999 * (row > 600))),
    ).write_parquet(tmp_path / "rows.parquet")
    command = "predict", model[0], "--on", tmp_path / "rows.parquet", "--interval", "0.9", "--out"
    whole = run(*command, tmp_path / f"whole.{ending}")
    monkeypatch.setattr(new_rows, "CELLS_IN_A_RUN", 1500)
    streamed = run(*command, tmp_path / f"streamed.{ending}")
    read = getattr(pl, f"read_{ending}")
    options = {"infer_schema": False} if ending == "csv" else {}
    assert read(tmp_path / f"streamed.{ending}", **options).equals(
        read(tmp_path / f"whole.{ending}", **options)
    )
    assert whole.err.count("No prediction") == 2
    assert streamed.err.splitlines()[1:] == whole.err.splitlines()[1:]
    assert "from row" in streamed.err.splitlines()[0]


def test_a_doubtful_id_in_the_last_run_leaves_no_file(model, run, tmp_path, monkeypatch):
    monkeypatch.setattr(new_rows, "CELLS_IN_A_RUN", 1500)
    model[1].with_columns(pl.col("store").replace("79", "079")).write_parquet(tmp_path / "rows.parquet")
    outcome = run("predict", model[0], "--on", tmp_path / "rows.parquet", "--out", tmp_path / "out.parquet")
    assert (outcome.status, "'079'" in outcome.err) == (2, True)
    assert [file.name for file in tmp_path.iterdir()] == ["rows.parquet"]


@pytest.mark.parametrize("late", ["NA", "(2.5)", "0.10"])
def test_floats_that_are_parsed_once_give_the_whole_files_values(late, tmp_path, monkeypatch):
    rows = [f"s{at // 9},{(at + 0.5) ** 0.5!r},{'1.234' if at % 5 else '987'}" for at in range(3000)]
    (file := tmp_path / "t.csv").write_text("\n".join(["store,x,doubtful", *rows, f"s9,{late},1.234\n"]))
    whole = contents(open_table(file))
    in_pieces(monkeypatch, tmp_path / "spool")
    table = open_table(file, verbatim=False)
    assert table._parts[0].dtype("x") == pl.Float64
    assert contents(table)[0] == whole[0]
    assert open_table(file).as_stored()["x"][-1] == late


def test_an_infinite_float_in_a_late_piece_is_named_as_it_is_written(tmp_path, monkeypatch):
    in_pieces(monkeypatch, tmp_path / "spool")
    (file := tmp_path / "t.csv").write_text("store,x\n" + f"a,{2**0.5}\n" * 3000 + "a,1e999\n")
    with pytest.raises(ct.InputError, match="'1e999' at line 3002"):
        contents(open_table(file, verbatim=False))


def test_long_text_is_predicted_without_a_copy(model, run, tmp_path, monkeypatch):
    text = model[1].write_csv().replace("\n7,", "\n" * 20_000 + "7,", 1)
    (file := tmp_path / "rows.csv").write_text(text + "\nSource: our own tills\n")
    whole = run("predict", model[0], "--on", file)
    in_pieces(monkeypatch, tmp_path / "spool")
    monkeypatch.setattr(spooling, "SpooledPart", None)
    assert len(list(open_pieces(file))) > 10
    streamed = run("predict", model[0], "--on", file)
    assert (streamed.status, streamed.out, streamed.err) == (0, whole.out, whole.err)
    assert "Left out the notes" in streamed.err
