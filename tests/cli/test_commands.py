import io
import json

import numpy as np
import polars as pl
import pytest
from samples import GROUPS, classifier, described, labelled, stores

import certune as ct

ROLES = ("--instance", "store", "--target", "sales")
GROUP_FLAGS = ("--group", "price=price,discount", "--group", "noise=noise*", "--group", "region=kind")


@pytest.fixture
def table(tmp_path):
    labelled(stores(60)).write_csv(tmp_path / "stores.csv")
    return tmp_path / "stores.csv"


@pytest.mark.parametrize(
    ("flags", "model", "data", "options"),
    [
        ("", ct.Ridge(GROUPS), {}, {}),
        (
            "--model group-lasso --shrink-to pooled --folds 3 --unit chain --loss relative --seed 4 --fixed noise=9",
            ct.GroupLasso(GROUPS, shrink_to="pooled", fixed={"noise": 9}),
            {"folds": 3, "unit": "chain", "seed": 4},
            {"loss": "relative", "seed": 4},
        ),
        (
            "--split part --no-scale --no-intercept --bounds price=1,5 --clip 40 --holdout 0.5 --delta 0.1"
            " --difference flat=noise0,noise1 --second-difference line=noise*",
            ct.Ridge(
                GROUPS,
                penalties={
                    "flat": ct.Penalty.difference(["noise0", "noise1"]),
                    "line": ct.Penalty.difference("noise*", 2),
                },
                scale=False,
                intercept=False,
            ),
            {"split": "part"},
            {"bounds": {"price": (1, 5)}, "clip": 40, "holdout": 0.5, "delta": 0.1},
        ),
        (
            "--model svm --positive >=10 --lam 2 --fixed >=10=3 --features price,discount,kind --order noise0",
            classifier(lam=2, fixed={">=10": 3}),
            {"positive": ">=10", "order": "noise0"},
            {},
        ),
    ],
)
def test_flags_give_what_python_gives(run, table, flags, model, data, options):
    groups = () if isinstance(model, ct.CostSensitiveSVM) else GROUP_FLAGS
    outcome = run("tune", table, *ROLES, *groups, *flags.split(), "--json")
    assert (
        json.loads(outcome.out) == ct.tune(model, described(pl.read_csv(table), **data), **options).to_dict()
    )
    assert "Tuning" in outcome.err


def test_a_penalty_matrix_comes_from_a_table(run, table, tmp_path):
    (tmp_path / "d.csv").write_text("noise0,noise1\n1,-1\n")
    first, second = (
        json.loads(run("tune", table, *ROLES, *flags, "--json").out)["alpha"]
        for flags in (("--penalty", f"d={tmp_path / 'd.csv'}"), ("--difference", "d=noise0,noise1"))
    )
    assert first == second


def test_tune_then_predict_then_certify(run, table, tmp_path):
    out, new = tmp_path / "deep/result", stores(45, seed=1, first=100)
    new.write_csv(tmp_path / "new.csv")
    new.drop("sales").reverse().write_parquet(tmp_path / "ask.parquet")
    tuned = run("tune", table, *ROLES, *GROUP_FLAGS, "--out", out, "--quiet")
    assert (tuned.status, tuned.err, tuned.out) == (0, "", f"{ct.load(out)}\n")
    assert sorted(file.name for file in out.glob("[!.]*")) == ["losses.parquet", "report.html", "result.json"]
    assert "--force" in run("tune", table, *ROLES, *GROUP_FLAGS, "--out", out).err

    predicted = run(
        "predict",
        out,
        "--train",
        tmp_path / "new.csv",
        "--on",
        tmp_path / "ask.parquet",
        "--coefficients",
        tmp_path / "c.csv",
    )
    fitted, printed = ct.load(out).fit(new), pl.read_csv(io.StringIO(predicted.out))
    assert printed["store"].to_list() == new["store"].reverse().to_list()
    np.testing.assert_allclose(printed["prediction"], fitted.predict(new)[::-1])
    np.testing.assert_allclose(pl.read_csv(tmp_path / "c.csv")["price"], fitted.coefficients()["price"])

    assert (
        json.loads(run("certify", out, tmp_path / "new.csv", "--json").out)["certificate"]["risk"]["draws"]
        == 45
    )
    assert run("certify", out, table).status == 2


def test_names_stay_text_on_the_screen(run, table):
    outcome = run("tune", table, *ROLES, "--group", "[red]a\x1b[2J[/b]=price")
    assert "[red]a\\x1b[2J[/b]" in outcome.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--group a=prize", "Did you mean 'price'"),
        ("--group a=sales", "cannot also be a feature"),
        ("--group price", "takes NAME=COL,COL"),
        ("--group a=price --group a=kind", "twice"),
        ("--model group-lasso --group a=price --group b=price", "cannot overlap"),
        ("--model forest", "'ridge', 'group-lasso', "),
        ("--model svm --features price", "--positive"),
        ("--model svm --shrink-to pooled", "does not apply"),
        ("--group a=price --positive 3", "for a classifier"),
        ("--bounds 5", "LOW,HIGH"),
        ("--delta 0", "delta must be"),
        ("--threads 0", "threads must be"),
        ("--out /dev/null/result", "Cannot write"),
    ],
)
def test_a_fault_in_the_input_is_one_line_and_status_2(run, table, flags, message):
    outcome = run("tune", table, *ROLES, *flags.split(), "--quiet")
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err
