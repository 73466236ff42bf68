import json
import sys
import time

import psutil
import pytest

PROGRAM = """
import os, sys, time
rule, file = sys.argv[-2:]
kind = open(file).read().split()[0]
if kind == "slow":
    child = os.spawnv(os.P_NOWAIT, sys.executable, [sys.executable, "-c", "__import__('time').sleep(60)"])
    open("child", "w").write(str(child))
    time.sleep(60)
if kind == "bad":
    sys.exit("cannot parse")
print("cost: 9\\ncost:", 0.1 if rule == "$(touch pwned); b" else 0.9, "\\nbye")
"""
SPEC = f"""
command = [{json.dumps(sys.executable)}, "-S", "-E", "solver.py", "{{rule}}", "{{instance}}"]
time-limit = 30
pattern = 'cost: (\\S+)'
loss-range = [0, 1]
[space]
rule = {{ choices = ["a", "$(touch pwned); b"] }}
"""


@pytest.fixture
def configure(run, tmp_path):
    (tmp_path / "solver.py").write_text(PROGRAM)

    def configured(*flags, spec=SPEC, kinds=("good",) * 4, folder="cases"):
        (tmp_path / "spec.toml").write_text(spec, encoding="utf-8-sig", newline="\r\n")
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / ".DS_Store").write_text("")
        for at, kind in enumerate(kinds):
            (tmp_path / folder / f"-{folder} {{rule}}; {at}.txt").write_text(f"{kind} {folder} {at}")
        return run("configure", tmp_path / "spec.toml", tmp_path / folder, *flags)

    return configured


def test_a_program_is_tuned_saved_and_certified_again_without_a_shell(configure, tmp_path):
    outcome = configure("--json", "--evaluations", 80, "--out", tmp_path / "result", kinds=["good"] * 30)
    assert outcome.status == 0, outcome.err
    result = json.loads(outcome.out)
    assert result["alpha"] == {"rule": "$(touch pwned); b"}
    assert result["instances"]["tuning"] + result["instances"]["held_out"] == 30
    assert not (tmp_path / "pwned").exists()
    assert "solver.py" not in (tmp_path / "result" / "result.json").read_text(encoding="utf-8")
    assert "certune configure SPEC FOLDER" in (tmp_path / "result" / "report.html").read_text(
        encoding="utf-8"
    )
    assert "already used" in configure("--certify", tmp_path / "result").err
    again = configure("--certify", tmp_path / "result", "--json", kinds=["good"] * 14, folder="fresh")
    assert 0 < json.loads(again.out)["certificate"]["gain"]["default"]["bound"] < 0.8


def test_a_failed_run_names_its_file_and_what_it_said(configure):
    outcome = configure(kinds=["good", "bad"])
    assert outcome.status == 1
    assert "1.txt' at rule=" in outcome.err
    assert "status 1, saying 'cannot parse'" in outcome.err


@pytest.mark.skipif(sys.platform == "win32", reason="spawnv gives a handle there")
def test_the_time_limit_ends_a_run_and_what_it_started(configure, tmp_path):
    spec = SPEC.replace("= 30", "= 3\nfailure = 1").replace(', "$(touch pwned); b"', "")
    result = json.loads(configure("--json", "--holdout", 0, spec=spec, kinds=["good", "slow"]).out)
    assert result["tuning"]["loss"] == pytest.approx(0.95)
    assert "time limit of 3 s" in result["warnings"][0]
    time.sleep(0.2)
    child = int((tmp_path / "child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


def test_the_loss_can_be_the_seconds(configure):
    spec = SPEC.replace("pattern = 'cost: (\\S+)'\nloss-range = [0, 1]", "loss = 'seconds'")
    result = json.loads(configure("--json", spec=spec).out)
    assert 0 < result["tuning"]["loss"] <= result["certificate"]["clip"] < 30  # by the runs, not by the limit


def test_copies_of_a_file_get_a_warning(configure, tmp_path):
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases" / "copy.txt").write_text("good cases 0")
    assert "1 of the 5 instances repeat another" in configure().out


@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ("time-limit = 30", "", 2, "time-limit"),
        ("time-limit", "timelimit", 2, "Did you mean 'time-limit'"),
        ("command = [", "command = 'a b' # ", 2, "as a list"),
        ('"{rule}"', '"{rul}"', 2, "Did you mean 'rule'"),
        ('"{rule}"', '"{rule"', 2, "write two"),
        (', "{instance}"', "", 2, "never uses '{instance}'"),
        ("(\\S+)", "\\S+", 2, "one group"),
        ("{ choices", "{ low = 0, choices", 2, "either low and high, or choices"),
        ("[space]", "[space]\nfailure = 1", 2, "go above [space]"),
        ("[space]", "files = '*.cnf'\n[space]", 2, "no files that match"),
        ("command = [", "command = ['./absent', ", 2, "Cannot run './absent'"),
        ("pattern = 'cost: (\\S+)'", "", 1, "'bye', is not a number"),
    ],
)
def test_a_faulty_specification_is_explained(configure, old, new, status, message):
    outcome = configure(spec=SPEC.replace(old, new))
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err
