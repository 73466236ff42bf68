"""A flag that a message names exists on the command that printed it, or on the one that the message names."""

import ast
import re
from pathlib import Path

import polars as pl
import pytest
import typer
from samples import stores

import certune
from certune import _cli
from certune._flags.wording import as_flag
from certune._notices import Option

PACKAGE = Path(certune.__file__).parent
FLAGS = {
    name: {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    for name, command in typer.main.get_command(_cli._application()).commands.items()
}
LEARNING = "tune", "fit", "backtest"
READING = *LEARNING, "predict", "certify", "monitor", "update", "forecast"
# The commands that can print a file's messages, or a function's. The first match counts.
PRINTED_BY = {
    r"_io/writing": ["predict", "forecast"],
    # These tell the user to fit again.
    r"_data/calendar.py:_unpacked|_models/series/panel|_deploy/fitted.py:forecast": ["fit"],
    r"_data/calendar|_models/series/": LEARNING,
    r"_deploy/later_periods.py:watched": ["monitor"],
    r"_run/forecast_backtest": ["backtest"],
    r"_run/start|_models/custom/exhaustive": ["configure"],
    r"_select/": ["select"],
    r"_run/(fit.py:before_fitting|formula)|_solvers/laplace": ["fit"],
    r"_io/features|_io/table.py:_flat_columns|_run/(fit|implied)|_models/mixed/|_design/|_solvers/": LEARNING,
    r"_data/(classes|lags|outliers)": LEARNING,
    r"_data/(compatibility.py:require_two_classes|table_source.py:(require_most_rows|__init__))": LEARNING,
    r"_data/table_source": READING[:-1],  # rows with targets
    r"_models/penalised/ridge": ["tune", "backtest"],
    r"_models/rows.py:(?!notices)": [],  # the commands give the order themselves
    r"_io/|_data/|_models/|_deploy/observations|_certify/ledger": READING,
    r"_deploy/forecasting": ["forecast"],
    r"_deploy/(monitor|watch)": ["monitor"],
    r"_run/backtest": ["backtest"],
    r"_run/settings|_flags/models": ["tune", "backtest"],
    r"_run/checkpoint|_certify/uniform_sample|_cli/console": ["tune", "fit", "configure"],
    r"_store/storage|_report/terminal|_flags/table.py:$": ["tune", "fit", "certify"],
    r"_certify/clusters": LEARNING,
    r"_cli/structure": ["plan", "bounds"],
    r"_cli/(signature|config\.|__init__)": [],
    **{f"_cli/{name}": [name] for name in FLAGS},
}


def lacking(text, command):
    found = set()
    for clause in re.split(r"[).;](?:\s|$)", text):
        own = command
        for named, flag in re.findall(r"certune (\w+)|(?<![\w-])(--[a-z][a-z-]*[a-z])", clause):
            own = named if named in FLAGS else own
            found |= {flag} - FLAGS[own] - {""}
    return found


def messages(file):
    """Each text in a source file, and the function that holds it."""
    tree = ast.parse(file.read_text(encoding="utf-8"))
    owners = {
        inner: node.name
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        for inner in ast.walk(node)
    }
    skipped = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}  # docstrings
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "option":
            if isinstance(name := node.args[0], ast.Constant):
                yield owners.get(node, ""), as_flag(Option(name.value))
        elif isinstance(node, ast.JoinedStr):
            skipped |= set(node.values)
            yield (
                owners.get(node, ""),
                "".join(each.value if isinstance(each, ast.Constant) else "X" for each in node.values),
            )
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in skipped:
            yield owners.get(node, ""), node.value


def test_a_missing_flag_is_noticed():
    assert lacking("Give --exclude x, or --missing fill.", "predict") == {"--exclude"}
    assert lacking("Tune again (certune tune --model svm). Or give --lam.", "predict") == {"--lam"}


def test_the_flags_in_the_source_exist_where_they_can_be_printed():
    faults = []
    for file in sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "_report/recipe.py"}):
        for function, text in messages(file):
            if re.search(r"(?<![\w-])--[a-z]{2}", text):
                place = f"{file.relative_to(PACKAGE).as_posix()}:{function}"
                commands = next((each for key, each in PRINTED_BY.items() if re.match(key, place)), READING)
                faults += [(place, command, flag) for command in commands for flag in lacking(text, command)]
    assert faults == []


def table(first=0):
    return stores(40, first=first).select(
        "store", "price", "kind", "sales", week=pl.int_range(pl.len()).over("store") + first
    )


def gaps(name):
    return pl.when(pl.int_range(pl.len()) % 2 == 0).then(name).alias(name)


FAULTS = {
    **{f"gaps in {name}": gaps(name) for name in ("store", "price", "week")},
    "classes": pl.when(pl.col("sales") > 10).then(pl.lit("high")).otherwise(pl.lit("low")).alias("sales"),
    "words": pl.when(pl.int_range(pl.len()) == 5).then(pl.lit("cheap")).otherwise("price").alias("price"),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    data = certune.Instances.from_frame(table(), instance="store", target="sales", order="week")
    certune.tune(certune.Ridge(), data).fit(data).save(folder := tmp_path_factory.mktemp("saved"))
    return folder


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("command", ["tune", "backtest", "predict", "certify", "monitor"])
def test_the_advice_on_a_faulty_file_can_be_taken(command, fault, saved, run, tmp_path):
    table(100).with_columns(FAULTS[fault]).write_csv(file := tmp_path / "t.csv")
    roles = [file, "--instance", "store", "--target", "sales", "--order", "week", "--model", "ridge"]
    own = {
        "predict": [saved, "--train", file, "--on", file],
        "certify": [saved, file],
        "monitor": [saved, "--on", file],
    }
    outcome = run(command, *own.get(command, roles))
    assert outcome.status == 2 or (command, fault) == ("predict", "gaps in week")
    assert lacking(outcome.err, command) == set()
    assert "--exclude" not in outcome.err or fault == "gaps in price"
