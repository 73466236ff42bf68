"""Real signals and limits, on a real process."""

import json
import resource
import signal
import subprocess
import sys

import pytest
from samples import stores

import certune as ct


@pytest.fixture
def command(tmp_path):
    stores(3000).drop("chain").write_parquet(tmp_path / "stores.parquet")
    return [
        "tune",
        tmp_path / "stores.parquet",
        "--instance",
        "store",
        "--target",
        "sales",
        "--model",
        "group-lasso",
        "--json",
    ]


def signalled(arguments, cue, number):
    """The status and output of a run that gets a signal when it prints `cue`."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-m", "certune", *arguments],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    ) as process:
        next(line for line in process.stderr if cue in line)
        process.send_signal(number)
        out, err = process.communicate()
    return process.returncode, out, err


def test_ctrl_c_prints_the_statements_made_so_far_and_saves_nothing(command, tmp_path):
    status, out, err = signalled([*command, "--out", tmp_path / "out"], "pooled model", signal.SIGINT)
    assert (status, json.loads(out)["certificate"]["risk"]["status"]) == (130, "certified")
    assert "Traceback" not in err
    assert [file.name for file in (tmp_path / "out").iterdir() if file.suffix != ".tmp"] == [
        "result.checkpoint"
    ]


def test_a_killed_run_goes_on_to_the_same_answer(command, run, tmp_path):
    saving = [*command, "--out", tmp_path / "out"]
    assert signalled(saving, "pooled model", signal.SIGKILL)[0] == -signal.SIGKILL
    assert "the settings changed" in run(*saving, "--delta", "0.1").err
    resumed = run(*saving)
    assert "Resuming" in resumed.err
    assert resumed.out == run(*command).out


def test_a_full_disk_leaves_the_earlier_result_whole(command, run, tmp_path):
    earlier = json.loads(run(*command, "--out", tmp_path / "out", "--holdout", "0.5").out)
    outcome = subprocess.run(
        [sys.executable, "-m", "certune", *command, "--out", tmp_path / "out", "--force"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert (outcome.returncode, "no room left" in outcome.stderr) == (1, True)
    assert json.loads(outcome.stdout)["alpha"] != earlier["alpha"]  # the new result was still shown
    assert ct.load(tmp_path / "out").to_dict() == earlier
