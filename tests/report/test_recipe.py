"""What the report says will reproduce a run is run, and must give the same record."""

import json
import subprocess

import pytest

import certune as ct
from certune._report import recipe

ODD = 'it\'s $(echo a), "b"; *'
GROUPS = {"signal": "a", "-no ise": ["b", ODD]}
FOUR = [kind(GROUPS, shrink_to=to) for kind in (ct.Ridge, ct.GroupLasso) for to in ("zero", "pooled")]
RUNS = {
    "quoted": (ct.Ridge(GROUPS, fixed={"signal": 2}), {"unit": "town", "folds": 3}, {"bounds": (0.1, 50)}),
    "options": (
        ct.GroupLasso({"signal": "a"}, unpenalized=ODD, intercept=False, scale=False, shrink_to="pooled"),
        {"validation": 0.4, "missing": "error", "na_values": ["-999"], "seed": 3},
        {"clip": 4.5, "loss": "relative", "holdout": 0.5, "delta": 0.1, "seed": 3},
    ),
    "smooth": (ct.Ridge(penalties={"s": ct.Penalty.difference([ODD, "a", "b"], 2)}), {"split": "part"}, {}),
    "svm": (
        ct.CostSensitiveSVM(lam=2, features=["a", ODD], fixed={"<0.5": 3}),
        {"positive": ">=0.5"},
        {"bounds": {">=0.5": (1, 9)}, "size_limits": (30, 10)},
    ),
    "compared": (FOUR, {}, {}),
    "half compared": (FOUR[1::2], {}, {}),
}
PYTHON_ONLY = {
    "matrix": (ct.Ridge(penalties={"own": ct.Penalty([[1, 2]], ["a", "b"])}), {}, {}),
    "penalties in another order": (
        ct.Ridge(
            penalties={"s": ct.Penalty.difference([ODD, "a", "b"], 2), "t": ct.Penalty.difference(["a", "b"])}
        ),
        {},
        {},
    ),
    "two seeds": (ct.Ridge(GROUPS), {"seed": 1}, {"seed": 2}),
    "odd name": (ct.Ridge({"x=y": "a"}), {}, {}),
    "control character": (ct.Ridge({"two\nlines": "a"}), {}, {}),
}


@pytest.fixture
def frame(make_shops):
    return make_shops(30).rename({"c": ODD})


def tuned(frame, model, roles, options):
    return ct.tune(model, ct.Instances.from_frame(frame, instance="shop", target="y", **roles), **options)


def shown_code(result, parse):
    return parse(result._repr_html_()).pieces["pre"]


@pytest.mark.parametrize("name", RUNS)
def test_the_command_passes_through_a_shell(name, frame, run, tmp_path, monkeypatch, parse):
    result = tuned(frame, *RUNS[name])
    script = "certune() { printf '%s\\0' \"$@\"; }\n" + shown_code(result, parse)[0]
    words = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout.split(
        "\0"
    )
    monkeypatch.chdir(tmp_path)
    frame.write_parquet("table.parquet")
    assert words[:2] + words[-3:] == ["tune", "DATA", "--out", "RESULT", ""]
    outcome = run("tune", "table.parquet", *words[2:-3], "--json")
    assert outcome.status == 0, outcome.err
    assert json.loads(outcome.out) == result.to_dict()


@pytest.mark.parametrize("name", [*RUNS, *PYTHON_ONLY])
def test_the_python_call_runs(name, frame):
    models, *rest = (RUNS | PYTHON_ONLY)[name]
    record = tuned(frame, models, *rest).record
    others = enumerate(models if isinstance(models, list) else [], 1)
    names = {"DATA": frame, **{f"MODEL_{place}": model for place, model in others}}
    exec("\n".join(recipe.python_call(record)), names)
    assert names["result"].record == record
    assert bool(recipe.command(record)) == (name in RUNS)


def test_models_in_another_order_get_no_command(frame):
    """The first model's pilot fixes H, so --compare would give another run."""
    assert recipe.command(tuned(frame, FOUR[1::-1], {}, {}).record) == []
