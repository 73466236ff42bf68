import json

import numpy as np
import polars as pl
import pytest

FLAGS = [
    *("--instance", "shop,town", "--target", "y", "--group", 'main=a,"b, net"', "--group", "rest=c*"),
    *("--bounds", "main=0.5,20", "--fixed", "rest=3", "--no-scale", "--shrink-to", "pooled"),
    *("--folds", "3", "--seed", "4", "--na-values", "-999", "--json"),
]
SETTINGS = """
data = "tables/t.csv"
instance = ["shop", "town"]
target = "y"
scale = false
shrink-to = "pooled"
folds = 3
seed = 4
na_values = [-999]
json = true
bounds = { main = [0.5, 20] }
fixed = { rest = 3 }

[group]
main = ["a", "b, net"]
rest = "c*"
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The settings and the data lie away from the working folder."""
    rng, shop = np.random.default_rng(0), np.arange(400) // 16
    a, b, c, noise = rng.normal(size=(4, 400))
    c[7] = -999
    (tables := tmp_path / "project" / "tables").mkdir(parents=True)
    columns = {"shop": shop, "town": shop // 5, "a": a, "b, net": b, "c1": c, "y": a + noise}
    pl.DataFrame(columns).write_csv(tables / "t.csv")
    (tables.parent / "run.toml").write_text(SETTINGS)
    monkeypatch.chdir(tmp_path)
    return tables.parent


def test_a_file_gives_the_same_run_as_its_flags(folder, run):
    by_file = run("tune", "--config", folder / "run.toml")
    assert by_file.status == 0, by_file.err
    assert by_file.out == run("tune", folder / "tables" / "t.csv", *FLAGS).out
    assert json.loads(by_file.out)["dropped"]["rows"] == 1


def test_the_command_line_wins_wherever_it_stands(folder, run):
    (folder / "tables" / "t.csv").rename("moved.csv")
    flags = [
        "--seed",
        "0",
        "--config",
        "project/run.toml",
        "--scale",
        "--group",
        "main=a",
        "--group",
        "rest=c1",
    ]
    settings = json.loads(run("tune", "moved.csv", *flags).out)["settings"]
    assert (settings["seed"], settings["model"]["scale"]) == (0, True)
    assert settings["model"]["groups"] == {"main": ["a"], "rest": ["c1"]}
    assert settings["data"]["roles"]["folds"] == 3


def test_paths_are_relative_to_the_file(folder, run):
    (folder / "d.csv").write_text("a,c1\n1,-1\n")
    lines = 'data = ["tables"]\ninstance = "shop,town"\ntarget = "y"\nout = "saved"\nbounds = [1, 10]\n'
    (folder / "run.toml").write_text(lines + '[penalty]\nalike = "d.csv"', encoding="utf-8-sig")
    assert run("tune", "--config", "project/run.toml").status == 0
    record = json.loads((folder / "saved" / "result.json").read_text())
    assert record["bounds"] == {"alike": [1, 10]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hodlout = 0.2", "Did you mean 'holdout'?"),
        ("[groups]\na = 'a'", "Did you mean 'group'?"),
        ("config = 'other.toml'", "no setting 'config'"),
        ("shrink_to = 'zero'\nshrink-to = 'zero'", "shrink-to is given twice"),
        ("scale = 'no'", "scale takes true or false"),
        ("group = ['a', 'b']", "group must be a table"),
        ("unit = [['a']]", "unit takes COL"),
        ("weight = ['a', 'b']", "weight takes COL"),
        ("seed = 1.5", "--seed"),
        ("folds = true", "--folds"),
        ("seed = ", "is not valid TOML"),
    ],
)
def test_a_fault_in_the_file_is_named(text, message, folder, run):
    (folder / "run.toml").write_text(f"data = 'tables'\ninstance = 'shop'\ntarget = 'y'\n{text}")
    outcome = run("tune", "--config", folder / "run.toml")
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_a_missing_file_is_named(run, tmp_path):
    outcome = run("tune", "--config", tmp_path / "none.toml")
    assert outcome.status == 2
    assert "none.toml: No such file" in outcome.err
