"""Python, the command, the estimators and shards all do the same."""

import html
import json
import re
import shlex

import numpy as np
import polars as pl
import pytest
from samples import stores

import certune as ct
from certune.estimators import HierarchicalRegressor

ROLES, FLAGS = {"instance": "store", "target": "sales"}, ("--instance", "store", "--target", "sales")


@pytest.fixture(scope="module")
def table():
    """With counts, a gap, a date and a column of free text, each of which needs a choice."""
    step = pl.int_range(pl.len()).over("store")
    return (
        stores(150)
        .drop("chain")
        .with_columns(
            sales=(pl.col("sales") / 5).exp().round(),
            price=pl.when(step != 1).then("price"),
            day=pl.date(2024, 1, step + 1),
            remark=pl.format("the sale with the number {}", pl.int_range(pl.len())),
        )
    )


def test_fit_is_the_command_and_the_estimator(table, run, tmp_path):
    table.write_parquet(file := tmp_path / "t.parquet")
    fitted = ct.fit(table, **ROLES)
    assert (fitted.settings.data.roles.order, fitted.learned.form.family) == ("day", "poisson")
    assert (
        json.loads(run("fit", file, *FLAGS, "--json").out)
        == fitted.to_dict()
        == ct.fit(file, **ROLES).to_dict()
    )
    estimator = HierarchicalRegressor("store").fit(table.drop("sales"), table["sales"])
    np.testing.assert_array_equal(estimator.predict(table.drop("sales")), fitted.predict(table))


def test_fitted_periods_are_skipped_in_shards_too(table, tmp_path, monkeypatch):
    table.filter(pl.col("day").dt.day() < 9).write_parquet(file := tmp_path / "t.parquet")
    in_memory = ct.fit(file, **ROLES, shared="linear")
    monkeypatch.setattr("certune._data.reading._MOST_CELLS_READ_WHOLE", 0)
    monkeypatch.setattr("certune._data.parquet_shards.CELLS_IN_A_SHARD", 3000)
    for fitted in (in_memory, ct.fit(file, **ROLES, shared="linear")):
        assert fitted.monitor(table).periods["period"][0] == "2024-01-09"


def test_a_notice_names_arguments_in_python_and_flags_on_the_command(run, tmp_path):
    table = (
        stores()
        .drop("chain")
        .with_columns(price=pl.when(pl.int_range(pl.len()) == 5).then(-9999).otherwise("price"))
    )
    table.write_csv(file := tmp_path / "t.csv")
    fitted = ct.fit(file, **ROLES)
    notice = next(each for each in fitted.notices if each["code"] == "outliers")
    assert (notice["column"], notice["example"]) == ("price", "-9999")
    assert "na_values=['-9999']" in str(fitted)
    assert "--na-values=-9999" in run("fit", file, *FLAGS).out


def test_the_report_of_a_fit_reproduces_it_with_fit(table, run, tmp_path):
    table.write_parquet(file := tmp_path / "t.parquet")
    first = run("fit", file, *FLAGS, "--json", "--out", tmp_path / "model").out
    page = html.unescape((tmp_path / "model/report.html").read_text(encoding="utf-8"))
    flags = re.search(r"certune fit DATA(.*?)--out RESULT", page, re.DOTALL)[1].replace("\\\n", "")
    assert (
        json.loads(run("fit", file, *shlex.split(flags), "--json").out)["certificate"]
        == json.loads(first)["certificate"]
    )
    assert "ct.fit(" in page
