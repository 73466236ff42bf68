"""Crashes stay in their workers, timed runs are measured and cut short, and no process is left behind."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time

import psutil
import pytest

import certune as ct

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="these need a shell, and orphans to be adopted"
)


def eventually(condition):
    end = time.monotonic() + 30
    while not condition() and time.monotonic() < end:
        time.sleep(0.02)
    return condition()


def are_gone(file):
    def is_gone(number):
        try:
            return psutil.Process(int(number)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, file.read_text().split()))


def crashing():
    def loss(values, x):
        return os._exit(1) if x == 3 and values["way"] == "fast" else 0.1 + 0.4 * (values["way"] == "slow")

    return ct.Function(loss, {"way": ct.Choice(["fast", "slow"])}, loss_range=(0, 1), failure=1)


def test_with_a_price_for_failure_even_the_first_run_is_in_a_worker():
    from distributed import Client

    instances = {str(at): 3 if at % 4 == 0 else 0 for at in range(12)}
    result = ct.tune(crashing(), instances, threads=1)
    history = result.history.filter(way="fast")
    assert sorted(history.filter(status="failed")["instance"]) == ["0", "4", "8"]
    held_out = len(history.filter(status="failed", role="held_out"))
    assert any(each.startswith(f"{held_out} held-out evaluation") for each in result.warnings)
    with Client(processes=False, n_workers=1, threads_per_worker=2, dashboard_address=None) as client:
        assert ct.tune(crashing(), instances, client=client).to_dict() == result.to_dict()


def test_workers_and_their_children_end_when_the_caller_is_killed(tmp_path):
    program = """
import os, subprocess, certune as ct
def loss(values, x):
    with open("started", "a") as file:
        print(os.getpid(), subprocess.Popen(["sleep", "60"], start_new_session=True).pid, file=file)
    return sum(range(10**10))  # which lets no other thread run
ct.tune(ct.Function(loss, {"a": ct.Range(0, 1)}, failure=1), range(9), threads=2)"""
    (started := tmp_path / "started").touch()
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) as caller:
        has_begun = eventually(started.read_text)
        caller.kill()
    assert has_begun
    assert eventually(lambda: are_gone(started))


@pytest.fixture
def program(tmp_path):
    """The arguments that configure a shell script."""

    def made(script, settings, words=("{way}", "{instance}"), count=4):
        (tmp_path / "cases").mkdir(exist_ok=True)
        for at in range(count):
            (tmp_path / "cases" / str(at)).write_text(str(at))
        (tmp_path / "solver.sh").write_text(script)
        (tmp_path / "spec.toml").write_text(
            f"command = {json.dumps(['sh', 'solver.sh', *words])}\n{settings}"
        )
        return [
            "configure",
            tmp_path / "spec.toml",
            tmp_path / "cases",
            "--threads",
            "1",
            "--out",
            tmp_path / "out",
        ]

    return made


DETACHED = "(setsid sleep 60 & echo $! >> started)\n"
ONE_WAY = "\n[space]\nway = {choices = ['a']}"


def test_what_a_run_detaches_ends_with_it(program, run, tmp_path):
    script = DETACHED + "[ $(cat $2) = 1 ] && sleep 60; echo 0.5"
    assert run(*program(script, "time-limit = 0.5\nfailure = 1" + ONE_WAY), "--holdout", 0).status == 0
    assert sorted(ct.load(tmp_path / "out").history["status"]) == ["failed", "ok", "ok", "ok"]
    assert are_gone(tmp_path / "started")


def test_a_run_ends_when_the_command_is_terminated(program, tmp_path):
    arguments = program(DETACHED + "echo $$ >> started; sleep 60", "time-limit = 60" + ONE_WAY)
    (started := tmp_path / "started").touch()
    with subprocess.Popen([sys.executable, "-m", "certune", *arguments]) as caller:
        has_begun = eventually(lambda: len(started.read_text().split()) == 2)
        caller.send_signal(signal.SIGTERM)
    assert has_begun
    assert eventually(lambda: are_gone(started))


@pytest.mark.parametrize("pattern", ["", "pattern = '^cost: (\\S+)$'"])
def test_a_long_output_is_not_held(program, run, tmp_path, pattern):
    script = f"""echo cost: 9; echo cost: 0.25; yes 'c noise' | head -c {2**26}; echo 0.25
yes '' | head -c {2**21}; grep VmHWM /proc/$PPID/status >> peaks"""
    outcome = run(
        *program(script, f"time-limit = 60\n{pattern}" + ONE_WAY, count=2), "--json", "--holdout", 0
    )
    assert json.loads(outcome.out)["tuning"]["loss"] == 0.25
    assert int((tmp_path / "peaks").read_text().split()[-2]) < 2**16  # kilobytes, of the process that read it


def test_par10_counts_processor_time_and_ten_limits_for_a_run_that_does_not_end(program, run, tmp_path):
    script = "if [ $(cat $2) = 1 ]; then (while :; do :; done) & wait; else sleep 0.4; fi"
    outcome = run(*program(script, "time-limit = 0.3\nloss = 'par10'" + ONE_WAY, count=2), "--holdout", 0)
    assert outcome.status == 0, outcome.err
    waiting, spinning = ct.load(tmp_path / "out").history.sort("instance")["loss"]
    assert (0 < waiting < 0.3, spinning) == (True, 3)


def test_a_run_that_cannot_win_is_cut_short_but_no_held_out_one(program, run, tmp_path):
    settings = "time-limit = 60\nloss = 'seconds'\n[space]\nway = {choices = [0.1, 0, 30]}"
    assert run(*program("sleep $1", settings, count=8)).status == 0
    result = ct.load(tmp_path / "out")
    history = result.history
    assert result.alpha == {"way": 0}
    assert history.filter(way=30)["status"].to_list() == ["capped"]
    held_out = history.filter(role="held_out", way=0.1)
    assert len(held_out) == result.instances.held_out > 0
    assert (held_out["loss"] >= 0.1).all()


@pytest.mark.parametrize(
    ("words", "settings", "best"),
    [
        (
            ["--rule", "{rule}", "--heat", "{heat}", "--seed={seed}"],
            "[space]\nrule = {choices = ['hot', \"it's\"]}\nheat = {choices = [1, 2], when = {rule = ['hot']}}",
            ["--rule", "it's", "--seed=1"],
        ),
        (["{options}"], "space = 'irace.txt'\ndefault = {heat = '2'}", ["--rule", "cold", "-n=2"]),
        (
            ["{options}"],
            "space = 'space.pcs'\nforbidden = [{rule = 'cold', n = 1}]",
            ["-rule", "cold", "-n", "2"],
        ),
        (["-n{n}", "{options}"], "space = 'space.pcs'\noption = ['{name}:{value}']", ["-n2", "rule:cold"]),
    ],
)
def test_the_printed_command_has_the_active_values_and_can_be_pasted(
    program, run, tmp_path, words, settings, best
):
    (tmp_path / "irace.txt").write_text(
        'rule "--rule " c (hot, cold)\nheat "-h " c (1, 2) | rule == "hot"\nn "-n=" i (1, 2)\n[forbidden]\nn == 1'
    )
    (tmp_path / "space.pcs").write_text(
        "rule {hot, cold} [hot]\nn [1, 2] [2]i\nheat {1, 2} [1]\nheat | rule in {hot}"
    )
    script = """case "$*" in *hot*) echo 0.9;; -n1*) echo 0.5;; *) echo 0.1;; esac"""
    arguments = program(script, f"time-limit = 30\n{settings}", [*words, "{instance}"])
    outcome = run(*arguments, "--evaluations", 40)
    assert shlex.split(outcome.out.splitlines()[-1]) == ["sh", "solver.sh", *best, "INSTANCE"], outcome.err
    again = run(
        *arguments, "--evaluations", 40, "--force", "--start", tmp_path / "out", "--start", '{"rule": "hot"}'
    )
    assert again.out.splitlines()[-1] == outcome.out.splitlines()[-1]
    assert "--start EARLIER_RESULT" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_what_a_loss_does_to_its_instance_in_a_worker_reaches_no_other_run():
    def loss(values, jobs):
        return 1 / (1 + sum(jobs.pop() for _ in range(len(jobs)))) + values["a"]

    problem = ct.Function(loss, {"a": ct.Choice([0, 1])}, default={"a": 1}, failure=2)
    history = ct.tune(problem, [[at, 1] for at in range(200)], threads=2).history
    assert (history["loss"] == 1 / (2 + history["instance"].cast(int)) + history["a"]).all()
