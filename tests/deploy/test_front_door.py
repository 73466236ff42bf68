"""`certune fit`, saved models, and the hierarchical estimators."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import described, stores
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import certune as ct
from certune.estimators import HierarchicalClassifier, HierarchicalRegressor

ROLES = ("--instance", "store", "--target", "sales", "--shared", "linear")
TARGETS = {
    "gaussian": pl.col("sales"),
    "binomial": pl.when(pl.col("sales") > 10).then(pl.lit("yes")).otherwise(pl.lit("no")),
    "poisson": (pl.col("sales") / 5 - 1).exp().floor(),
    "gaussian, for ratings": (pl.col("sales") / 4).round().clip(1, 5),
}


@pytest.mark.parametrize("family", TARGETS)
def test_fit_needs_nothing_else_and_predict_no_training_file(family, run, tmp_path):
    frame = (
        stores(120)
        .with_row_index("row")
        .with_columns(sales=TARGETS[family], note=pl.format("sale number {} of the year", "row"))
    )
    frame = frame.with_columns(price=pl.when(pl.col("row") % 4 > 0).then("price"))
    frame.write_csv(tmp_path / "sales.csv")
    made = run("fit", tmp_path / "sales.csv", *ROLES, "--out", tmp_path / "model")
    assert made.status == 0
    assert made.out.startswith(f"Hierarchical model ({family.split(',')[0]}")
    assert "'note'" in made.err
    wanted = pl.concat([frame.head(3), frame.tail(1).with_columns(store=pl.lit("new"))]).drop("sales")
    wanted.write_csv(tmp_path / "next.csv")
    table = pl.read_csv(io.StringIO(run("predict", tmp_path / "model", "--on", tmp_path / "next.csv").out))
    assert table.drop("prediction").equals(wanted.cast({"row": pl.Int64}))
    fitted = ct.load(tmp_path / "model")
    assert fitted.result.dropped.rows == 0
    np.testing.assert_allclose(table["prediction"], fitted.result.fit(frame).predict(wanted))
    assert np.isfinite(table["prediction"].to_numpy()).all()


def test_intervals_errors_and_carried_columns_from_a_plain_result(run, tmp_path):
    frame = stores(400).drop("chain")
    frame.write_parquet(file := tmp_path / "sales.parquet")
    (result := ct.tune(ct.Ridge(), described(frame))).save(tmp_path / "result")
    assert "--train" in run("predict", tmp_path / "result", "--on", file).err
    flags = (
        "--interval",
        0.8,
        "--carry",
        "--out",
        tmp_path / "p.parquet",
        "--errors",
        "--coefficients",
        tmp_path / "c.csv",
    )
    assert run("predict", tmp_path / "result", "--train", file, "--on", file, *flags).status == 0
    table = pl.read_parquet(tmp_path / "p.parquet")
    assert table.select(frame.columns).equals(frame)
    np.testing.assert_allclose(table.select("lower", "upper"), result.fit(frame).predict_interval(frame, 0.8))
    assert "price (approximate error)" in pl.read_csv(tmp_path / "c.csv").columns


def test_coefficients_merge_with_the_callers_own_frame():
    frame = (
        stores(30).with_columns(store=pl.col("store").str.slice(1).cast(pl.Int32)).drop("chain").to_pandas()
    )
    frame.index = frame.index[::-1]
    fitted = ct.tune(ct.Ridge(), described(frame)).fit(frame)
    own = fitted.coefficients(like=frame)
    assert own["store"].dtype == np.int32
    merged = frame.merge(own, on="store", suffixes=("", " slope"))
    assert len(merged) == len(frame)
    np.testing.assert_array_equal(own["price"], fitted.coefficients()["price"])


def test_saved_models_stay_with_their_result_and_damage_is_named(tmp_path):
    frame = stores(60).drop("chain")
    result = ct.tune(ct.Ridge(), described(frame))
    result.fit(frame).save(tmp_path)
    with pytest.raises(ct.InputError, match="exists"):
        result.fit(frame).save(tmp_path)
    result.certify(stores(20, first=60)).save(tmp_path, overwrite=True)
    assert ct.load(tmp_path).result.certificate.look == 2
    [file] = tmp_path.glob("*.npz")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    with pytest.raises(ct.InputError, match="damaged"):
        ct.load(tmp_path)
    ct.tune(ct.Ridge(), described(frame), seed=1).save(tmp_path, overwrite=True)
    assert isinstance(ct.load(tmp_path), ct.Result)
    assert not file.exists()


def test_the_regressor_works_in_a_pipeline_and_beats_one_pooled_line():
    frame = stores(100).to_pandas()
    X, y, folds = (
        frame[["store", "price", "discount"]],
        frame["sales"],
        KFold(3, shuffle=True, random_state=0),
    )
    scaling = make_column_transformer(
        (StandardScaler(), ["price"]), remainder="passthrough", verbose_feature_names_out=False
    )
    by_name = make_pipeline(
        clone(scaling).set_output(transform="pandas"), HierarchicalRegressor("store", shared="linear")
    )
    scores = cross_val_score(by_name, X, y, cv=folds, error_score="raise")
    assert (
        scores.mean()
        > 0.85
        > cross_val_score(LinearRegression(), X[["price", "discount"]], y, cv=folds).mean()
    )
    by_place = make_pipeline(scaling, HierarchicalRegressor(1, shared="linear"))
    np.testing.assert_allclose(
        cross_val_score(by_place, X, y, cv=folds, error_score="raise"), scores, atol=1e-3
    )


def test_the_classifier_gives_probabilities_in_the_order_of_its_classes():
    frame = stores(150)
    X, y = frame.select("store", "price", "discount"), pd.Series(np.where(frame["sales"] > 10, "high", "low"))
    model = HierarchicalClassifier("store", shared="linear").fit(X, y)
    chances = model.predict_proba(X)
    assert list(model.classes_) == ["high", "low"]
    assert chances[y == "high", 0].mean() > 0.7
    np.testing.assert_array_equal(model.predict(X), model.classes_[chances.argmax(axis=1)])
    assert (
        cross_val_score(model, X, y, cv=KFold(2, shuffle=True, random_state=0), scoring="roc_auc").min() > 0.8
    )
