"""Streams and disks that cannot take what is written."""

import errno
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from samples import stores

import certune as ct
from certune import _cli


@pytest.fixture
def tuning(tmp_path):
    stores().drop("chain").write_csv(tmp_path / "t.csv")
    return ["tune", tmp_path / "t.csv", "--instance", "store", "--target", "sales", "--out", tmp_path / "out"]


@pytest.mark.parametrize("command", _cli._COMMANDS)
def test_help_can_be_piped_in_a_windows_code_page(command, monkeypatch):
    monkeypatch.setattr(
        sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252", write_through=True)
    )
    with pytest.raises(SystemExit, match="0"):
        _cli.main([command, "--help"])
    assert f"certune {command}" in written.getvalue().decode()


def test_greek_letters_can_be_piped_in_a_windows_code_page():
    flags = "--model", "ridge", "--hyperparameters", "2", "--features", "4", "--epsilon", "0.1"
    variables = os.environ | {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.check_output([sys.executable, "-m", "certune", "plan", *flags], env=variables)
    with pytest.raises(UnicodeEncodeError):
        printed.decode().encode("cp1252")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no full device")
def test_a_full_standard_output_does_not_lose_the_result(tuning, tmp_path):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([sys.executable, "-m", "certune", *tuning], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, b"Cannot write the output" in done.stderr) == (1, True)
    assert ct.load(tmp_path / "out").certificate.risk.status == "certified"


def test_an_old_report_is_never_left_beside_a_new_result(tuning, run, tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "")

    assert run(*tuning).status == 0
    monkeypatch.setattr("certune._report.html.page", full)
    outcome = run(*tuning, "--force", "--delta", "0.2")
    assert (outcome.status, "without its report" in outcome.err, "unchanged" in outcome.err) == (
        1,
        True,
        False,
    )
    assert ct.load(tmp_path / "out").certificate.risk.delta == 0.2
    assert not (tmp_path / "out/report.html").exists()
