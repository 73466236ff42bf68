"""`certune select`, on scenarios that are made up here."""

import inspect
import json

import numpy as np
import pytest

import certune as ct
from certune._cli.select import SELECTING

COUNT = 80
IS_SMALL = np.arange(COUNT) % 4 > 0
DESCRIPTION = """\
performance_measures: [runtime]
performance_type: [runtime]
maximize: [false]
algorithm_cutoff_time: 100
default_steps: [basic]
feature_steps:
  parse: {provides: [kind]}
  basic: {provides: [size, noise], requires: [parse]}
  probe: {provides: [answer]}
"""


def write_arff(file, attributes, rows):
    attributes = {"instance_id": "STRING", "repetition": "NUMERIC", **attributes}
    header = ["% made up", "@RELATION r", *(f"@ATTRIBUTE {name} {kind}" for name, kind in attributes.items())]
    lines = [f"'in, é{at}',1,{','.join(map(str, rest))}" for at, *rest in rows]
    file.write_text("\r\n".join([*header, "@DATA", *lines]), encoding="utf-8-sig", newline="")


@pytest.fixture
def scenario(tmp_path):
    """`quick` takes 10 s on the small instances and fails on the others. `slow` always takes 99 s."""
    (folder := tmp_path / "scenario").mkdir()
    (folder / "description.txt").write_text(DESCRIPTION)
    every, steps = range(COUNT), ("parse", "basic", "probe")
    runs = [(at, "=quick", *((10, "ok") if IS_SMALL[at] else (1, "crash"))) for at in every]
    runs += [(at, "slow", 99, "ok") for at in every]
    kinds = {"algorithm": "STRING", "runtime": "NUMERIC", "runstatus": "{ok , timeout , crash}"}
    write_arff(folder / "algorithm_runs.arff", kinds, runs)
    rows = [
        (at, 1 if IS_SMALL[at] else 10, at * 0.37 % 1, "?" if at % 3 else "a", at) for at in reversed(every)
    ]
    write_arff(
        folder / "feature_values.arff",
        {"size": "NUMERIC", "noise": "REAL", "kind": "{a,b}", "answer": "NUMERIC"},
        rows,
    )
    write_arff(
        folder / "feature_costs.arff", dict.fromkeys(steps, "NUMERIC"), [(at, 0.25, 0.5, 50) for at in every]
    )
    write_arff(folder / "cv.arff", {"fold": "NUMERIC"}, [(at, 1 + at % 3) for at in every])
    return folder


def folded(run, folder):
    outcome = run("select", folder, "--cross-validate", "--json", "--threads", 1)
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def test_cross_validation_is_aslibs(run, scenario):
    record = folded(run, scenario)
    means, oracle = record["cross_validation"], 0.75 * 10 + 0.25 * 99
    assert (record["gap_closed"], means["folds"], list(record["features"])) == (
        1,
        3,
        ["size", "noise", "kind"],
    )
    assert (means["best_single"], means["oracle"], record["certificate"]["clip"]) == (99, oracle, 1000)
    assert means["with_feature_costs"]["selected"] == oracle + 0.75


def test_features_can_cause_a_timeout_or_solve_the_instance(run, scenario):
    steps = ("parse", "basic", "probe")
    write_arff(
        scenario / "feature_costs.arff",
        dict.fromkeys(steps, "NUMERIC"),
        [(at, 2, "?", 0) for at in range(COUNT)],
    )
    statuses = [(at, "presolved" if at == 0 else "ok", "ok", "presolved") for at in range(COUNT)]
    write_arff(scenario / "feature_runstatus.arff", dict.fromkeys(steps, "{ok,presolved}"), statuses)
    record = folded(run, scenario)
    assert record["cross_validation"]["with_feature_costs"]["selected"] == (60 * 12 + 2 + 19 * 1000) / COUNT
    assert (record["gap_closed"], record["uses_features"], record["held_out"]["gap_closed"]) == (1, False, 0)


def test_a_quality_is_maximised(run, scenario):
    text = DESCRIPTION.replace("type: [runtime]", "type: [solution_quality]").replace("false", "true")
    (scenario / "description.txt").write_text(text)
    record = folded(run, scenario)
    assert (record["best_single"], record["cross_validation"]["oracle"], record["gap_closed"]) == (
        "slow",
        -99,
        None,
    )


def test_a_saved_selection_is_shown_and_used(run, scenario, tmp_path):
    made = run("select", scenario, "--out", tmp_path / "saved", "--threads", 1)
    assert "with the features' costs" in made.out
    assert run("select", tmp_path / "saved").out == made.out
    assert "--force" in run("select", scenario, "--out", tmp_path / "saved").err
    (new := tmp_path / "new.csv").write_text("instance_id;kind;size;noise\nx;a;1,01;0\ny;;10,05;0\n")
    assert run("select", tmp_path / "saved", "--on", new).out.splitlines() == [
        "instance_id,algorithm",
        "x,'=quick",
        "y,slow",
    ]


def test_tables_in_files_give_pythons_result(run, tmp_path):
    rng = np.random.default_rng(0)
    size, noise = rng.random((2, 60)).round(3)
    ids = [f"i{at}" for at in range(60)]
    tables = {"costs": {"id": ids, "a": size, "b": noise}, "features": {"id": ids, "size": size}}
    for name, columns in tables.items():
        lines = [columns, *zip(*columns.values(), strict=True)]
        text = "\r\n".join(";".join(map(str, line)).replace(".", ",") for line in lines)
        (tmp_path / f"{name}.csv").write_text(text, encoding="utf-16", newline="")
    files = tmp_path / "costs.csv", "--features", tmp_path / "features.csv"
    outcome = run("select", *files, "--json", "--seed", 3, "--threads", 1)
    assert json.loads(outcome.out) == ct.select(*tables.values(), seed=3, threads=1).to_dict()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("description.txt", None, "no ASlib folder"),
        ("feature_values.arff", None, "An ASlib folder needs it"),
        ("description.txt", lambda text: text.replace("maximize", "m"), "'maximize' is missing"),
        ("description.txt", lambda text: text + "[", "does not follow ASlib's format"),
        ("description.txt", lambda text: text.replace("[size", "[sise"), "no attribute 'sise'"),
        ("description.txt", lambda text: text.replace("100", "'?'"), "give algorithm_cutoff_time"),
        ("algorithm_runs.arff", lambda text: text + "\n1,2", "at line"),
        ("algorithm_runs.arff", lambda text: text.rpartition("\n")[0], "no run of 'slow' on 'in, é79'"),
        ("cv.arff", lambda text: text.rpartition("\n")[0], "no row for 'in, é79'"),
    ],
)
def test_a_broken_folder_names_its_fault(run, scenario, name, change, message):
    file = scenario / name
    file.write_text(change(file.read_text(encoding="utf-8")), encoding="utf-8") if change else file.unlink()
    outcome = run("select", scenario)
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


def test_every_python_option_has_a_flag():
    parameters = dict(inspect.signature(ct.select).parameters)
    del parameters["costs"], parameters["reading"]
    assert {flag.keyword: flag.default for flag in SELECTING} == {
        name: each.default for name, each in parameters.items()
    }
