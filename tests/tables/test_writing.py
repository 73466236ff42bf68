import errno
import os
from pathlib import Path

import polars as pl
import pytest

from certune import CertuneError
from certune._atomic import atomic_path
from certune._io import check_destination, open_table, write_table

FRAME = pl.DataFrame({"store": ["007", 'a,"b"\tc', "é", None], "x": [0.1 + 0.2, -1e-300, None, 5.0]})


@pytest.mark.parametrize("name", ["t.csv", "t.TSV", "t.parquet", "t.csv.gz"])
def test_round_trip(tmp_path, name):
    write_table(FRAME, tmp_path / name, overwrite=False)
    assert open_table(tmp_path / name).load(ids=["store"], numbers=["x"]).equals(FRAME)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_formulas_stay_text_and_numbers_stay_numbers(capsys):
    cells = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "-5", "+1.5e3", "-", "a=b"]
    frame = pl.DataFrame(
        {"=name": cells, "kind": pl.Series(["=x"] * 10, dtype=pl.Categorical), "x": [-1] * 10}
    )
    write_table(frame, None, overwrite=False)
    expected = ["'" + cell for cell in cells[:6]] + cells[6:]
    assert capsys.readouterr().out.splitlines() == ["'=name,kind,x", *(f"{cell},'=x,-1" for cell in expected)]


def test_names_that_polars_takes_for_patterns_or_that_collide(capsys):
    write_table(pl.DataFrame({"^a$": ["=1"], "*": ["b"], "=c": [1], "'=c": [2]}), None, overwrite=False)
    assert capsys.readouterr().out == "^a$,*,'=c,'=c\n'=1,b,1,2\n"


def test_parquet_keeps_text_as_it_is(tmp_path):
    write_table(pl.DataFrame({"=a": ["=1"]}), tmp_path / "t.parquet", overwrite=False)
    assert pl.read_parquet(tmp_path / "t.parquet").to_dicts() == [{"=a": "=1"}]


def test_replacing_needs_force_and_keeps_links_and_permissions(file, tmp_path, refused):
    path = file("old")
    path.chmod(0o640)
    (link := tmp_path / "link.csv").symlink_to(path)
    refused(lambda: write_table(FRAME, link, overwrite=False), "overwrite=True")
    assert path.read_text() == "old"
    write_table(FRAME, link, overwrite=True)
    assert link.is_symlink()
    assert open_table(path).height == 4
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_destination_can_be_checked_beforehand(file, tmp_path, refused):
    check_destination(tmp_path / "t.csv", overwrite=False)
    assert list(tmp_path.iterdir()) == []
    refused(lambda: check_destination(tmp_path / "no" / "t.csv", overwrite=True), "does not exist")
    refused(lambda: check_destination(file("old"), overwrite=False), "overwrite=True")


def test_bad_destinations(file, tmp_path, refused):
    (tmp_path / "folder.csv").mkdir()
    refused(lambda: write_table(FRAME, tmp_path / "t.xlsx", overwrite=True), ".csv")
    refused(lambda: write_table(FRAME, tmp_path / "folder.csv", overwrite=True), "a folder")
    refused(lambda: write_table(FRAME, tmp_path / "no" / "t.csv", overwrite=True), "does not exist")
    refused(lambda: write_table(FRAME, file("") / "t.csv", overwrite=True), "Cannot write")
    refused(lambda: write_table(FRAME, tmp_path / f"{'n' * 300}.csv", overwrite=False), "Cannot write")


@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), CertuneError),
    ],
)
def test_a_failed_write_leaves_the_earlier_file(file, tmp_path, failure, raised):
    path = file("old")

    def write():
        with atomic_path(path) as temporary:
            temporary.write_text("half")
            raise failure

    with pytest.raises(raised):
        write()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.csv.gz"])
def test_a_full_disk_is_named(tmp_path, monkeypatch, name):
    # Every write to /dev/full fails as on a full disk, so this checks how Polars really reports one.
    monkeypatch.setattr(Path, "touch", lambda path, exist_ok: path.symlink_to("/dev/full"))
    with pytest.raises(CertuneError, match="no room left"):
        write_table(FRAME, tmp_path / name, overwrite=False)
    assert list(tmp_path.iterdir()) == []
