import json
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples/exact"
LASSO = EXAMPLES / "lasso.toml"
COMMANDS = [
    line.removeprefix("#   certune ")
    for path in sorted(EXAMPLES.glob("*.toml"))
    for line in path.read_text().splitlines()
    if line.startswith("#   certune ")
]


@pytest.fixture
def table(tmp_path):
    def write(text, name="instances.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize("command", COMMANDS)
def test_each_example_runs_as_its_comment_says(command, run, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "examples"))
    for path in Path().glob("*.csv"):
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:5]))
    arguments = shlex.split(command)
    outcome = run(*arguments)
    assert outcome.status == 0, outcome.err
    assert "Pdim ≤" in outcome.out
    if "--plot" in arguments:
        assert Path(arguments[-1]).read_bytes().startswith(b"\x89PNG")


def test_the_lemmas_example(capsys):
    runpy.run_path(str(EXAMPLES / "lemmas.py"), run_name="__main__")
    assert capsys.readouterr().out.count("shattered: True") == 2


def test_decimals_in_a_table_are_exact(run, table):
    # The loss is zero at a = 2(y − v), which a float would round to 0.
    data = table("id,x,y,u,v\nfirst,1,0.30000000000000000001,1,0.3\n")
    record = json.loads(run("exact", LASSO, data, "--json").out)
    assert record["alpha"]["a"] == {"value": 2e-20, "exact": f"1/{5 * 10**19}"}
    assert (record["loss"]["exact"], record["attained"], record["pdim_bound"]) == ("0", True, 31)


def test_a_european_table_gives_the_same_answer(run, table):
    plain = run("exact", LASSO, table("x,y,u,v\n1,1.5,2,0.25\n0.5,1,1,1\n"), "--json")
    twin = run("exact", LASSO, table("\ufeffV;U;Y;X\r\n0,25;2;1,5;1\r\n1;1;1;0,5\r\n", "twin.csv"), "--json")
    assert json.loads(twin.out) == json.loads(plain.out)


def test_questions_about_each_instance(run, table):
    data = table("x,y,u,v,tau\n1,1,2,1,0.25\n1,1,1,0,0.25\n")
    flags = shlex.split(
        "--at a=1/2 --landscape --at-least 1/4 --pieces --branches tau --labelings tau --json"
    )
    record = json.loads(run("exact", LASSO, data, *flags).out)
    first = record["answers"][0]
    assert (first["loss"]["exact"], first["region"]) == ("1/4", "0 <= a <= 1/2 or 3/2 <= a <= 4")
    assert [piece["formula"] for piece in first["landscape"]] == ["a**2 - 2*a + 1", "1"]
    assert (first["train"]["boundaries"], len(first["branches"]["formulas"])) == (["t"], 3)
    assert record["labelings"]["shattered"]
    assert "4 of the 2^2 labelings occur: shattered" in run("exact", LASSO, data, *flags[:-1]).out


def test_a_certificate_says_what_is_vacuous_and_rounds_up(run, table):
    data = table("x,y,u,v\n" + "".join(f"1,{k / 10},1,{k / 20}\n" for k in range(20)))
    flags = ("exact", LASSO, data, "--loss-range", "0,2", "--baseline", "a=0")
    record, text = json.loads(run(*flags, "--json").out), run(*flags).out
    assert record["instances"] == {"tuning": 14, "held_out": 6}
    assert record["certificate"]["uniform"]["risk"]["status"] == "vacuous"
    assert all(words in text for words in ("vacuous", "Assumption 1", "one look"))
    shown = float(text.split("L ≤ ")[1].split()[0])
    assert 0 <= shown - record["certificate"]["risk"]["bound"] < 1e-3
    assert json.loads(run(*flags, "--json", "--seed", 1).out)["alpha"] != record["alpha"]


def test_missing_values(run, table):
    data = table("x,y,u,v\n1,1,2,1\n1,NA,2,1\n")
    assert "'y' is empty on line 3" in run("exact", LASSO, data).err
    outcome = run("exact", LASSO, data, "--missing", "drop")
    assert "Dropped 1 of 2 rows (y: 1)" in outcome.err
    assert "a = 1\n" in outcome.out


def test_no_minimiser_names_the_row(run, table):
    problem = table(
        'train = "t if t > c else 1"\nvalidation = "t"\nhyperparameters.a = [0, 1]\nparameters.t = [0, 1]',
        "p.toml",
    )
    outcome = run("exact", problem, table("c\n-1\n0.5\n"))
    assert outcome.status == 2
    assert "Line 3" in outcome.err
    assert "Assumption 1" in outcome.err


def test_a_training_infimum_that_is_not_attained_is_noted(run):
    outcome = run("exact", EXAMPLES / "figure-2.toml", "--at", "a=1", "--json")
    record = json.loads(outcome.out)
    assert record["answers"][0]["loss"]["exact"] == "-1"
    assert "Assumption 1" in record["warnings"][0]
    assert "Assumption 1" in outcome.err


def test_a_spent_budget_is_status_1(run):
    outcome = run("exact", LASSO, EXAMPLES / "lasso.csv", "--cells", 50)
    assert outcome.status == 1
    assert "50 cells ran out" in outcome.err


def test_a_plot_is_not_overwritten(run, table):
    old = table("old", "plot.svg")
    flags = ("exact", LASSO, "--set", "x=1,y=1,u=2,v=1", "--plot", old)
    assert (run(*flags).status, old.read_text()) == (2, "old")
    assert run(*flags, "--force").status == 0
    assert "<svg" in old.read_text()


RANGES = "\n[hyperparameters]\na = [0, 1]\n[parameters]\nt = [0, 1]\n"


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("train = t**2" + RANGES, "", "not TOML"),
        ('trian = "t"' + RANGES, "", "Did you mean 'train'"),
        ('train = "t"', "", "no 'hyperparameters'"),
        ('train = "t"' + RANGES + 'validation = "t"', "", "Move it above"),
        ("train = 3" + RANGES, "", "as text"),
        ('train = {boundaries = "t", pieces = {}}' + RANGES, "", "Give a list"),
        ('train = "t"' + RANGES.replace("[0, 1]", "[0, nan]"), "", "finite number"),
        ('train = "t*x"' + RANGES, "--landscape", "--set x=1"),
        ('train = "t*x"' + RANGES, "--set X=1", "Did you mean 'x'"),
        ('train = "t"' + RANGES, "--at 0.5,1", "as in a=1/2"),
        ('train = "t"' + RANGES, "--landscape --gap 1", "for minimising"),
        ('train = "t"' + RANGES, "--holdout 0.2", "--loss-range"),
        ('train = "t"' + RANGES, "--loss-range 0,1 --holdout 1", "share"),
        ('train = "t"' + RANGES, "--loss-range 0,1 --delta 2", "probability"),
        ('train = "t"' + RANGES, "--plot picture.bmp", ".png"),
    ],
)
def test_faults_in_the_input_get_one_line(text, flags, cause, run, table):
    outcome = run("exact", table(text, "problem.toml"), *flags.split())
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert cause in outcome.err


def test_registering_the_command_loads_no_algebra():
    script = "import sys, certune._cli.exact; sys.exit('flint' in sys.modules or 'polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
