"""Missing values, and columns that are left out."""

import numpy as np
import polars as pl
import pytest
from samples import described, labelled, stores

import certune as ct
from certune._data import reading
from certune._models.penalised import batching

ROW = pl.int_range(pl.len())


def table(count=60):
    return labelled(stores(count).drop("chain", "noise1", "noise2"))


def with_gaps(frame, **every):
    return frame.with_columns(pl.when(ROW % step != 1).then(pl.col(name)) for name, step in every.items())


def tuned(frame, model=None, **options):
    return ct.tune(model or ct.Ridge(), described(frame, split="part", **options))


def loss(result):
    return result.held_out.tuned.unclipped_loss


def test_filling_is_the_pilots_median_and_an_indicator():
    frame = with_gaps(table(), price=4, kind=5)
    result = tuned(frame, missing="fill")
    pilot = result.losses.filter(role="pilot")["store"].implode()
    median = frame.filter(pl.col("store").is_in(pilot), part="train")["price"].quantile(0.5, "lower")
    by_hand = frame.with_columns(
        pl.col("price").fill_null(median), pl.col("kind").fill_null("other"), gap=pl.col("price").is_null()
    )
    groups = {"price": ["price", "gap"], "discount": "discount", "noise0": "noise0", "kind": "kind"}
    expected = tuned(by_hand, ct.Ridge(groups))
    assert result.dropped.rows == 0
    assert loss(result) == pytest.approx(loss(expected), rel=1e-5)
    fitted = result.fit(frame)
    assert {"price=(missing)", "kind=(missing)"} <= set(fitted.coefficients().columns)
    assert "discount=(missing)" not in fitted.coefficients().columns
    assert fitted.predict(frame) == pytest.approx(expected.fit(by_hand).predict(by_hand), abs=1e-3)


def test_held_out_gaps_change_nothing_that_is_learned(tmp_path):
    frame = with_gaps(table(), price=4)
    result = tuned(frame, missing="fill")
    held = pl.col("store").is_in(result.losses.filter(role="held_out")["store"].implode())
    changed = frame.with_columns(
        price=pl.when(held).then(pl.col("price") + 3).otherwise("price"),
        discount=pl.when(~held | (ROW % 2 == 0)).then("discount"),
    )
    other = tuned(changed, missing="fill")
    assert other.to_dict()["preprocessing"] == result.to_dict()["preprocessing"]
    assert other.alpha == result.alpha
    other.save(tmp_path / "r")
    predictions = ct.load(tmp_path / "r").fit(changed).predict(changed)
    assert np.isfinite(predictions).all()
    assert predictions == pytest.approx(other.fit(changed).predict(changed))


@pytest.mark.parametrize("wide", [False, True])
def test_shards_and_sparse_batches_fill_alike(tmp_path, monkeypatch, wide):
    frame = with_gaps(table(), price=4)
    if wide:
        frame = frame.with_columns(kind="k" + (ROW % 90).cast(pl.String))
    frame.write_parquet(tmp_path / "t.parquet")
    whole = tuned(frame, missing="fill")
    monkeypatch.setattr(reading, "_MOST_CELLS_READ_WHOLE", 0)
    monkeypatch.setattr(batching, "_NARROW", 1000)
    data = ct.Instances.from_files(
        tmp_path / "t.parquet", instance="store", target="sales", split="part", missing="fill"
    )
    assert loss(ct.tune(ct.Ridge(), data)) == pytest.approx(loss(whole), rel=1e-4)


def test_a_smoothing_penalty_passes_over_the_indicator():
    frame = with_gaps(table(), price=4)
    penalties = {"smooth": ct.Penalty([[1, -1]], ["price", "discount"])}
    result = tuned(frame, ct.Ridge({}, penalties=penalties), missing="fill")
    by_hand = frame.with_columns(
        pl.col("price").fill_null(result.preprocessing.fills["price"]), gap=pl.col("price").is_null()
    )
    expected = tuned(by_hand, ct.Ridge({}, penalties=penalties, unpenalized="gap"))
    assert loss(result) == pytest.approx(loss(expected), rel=1e-5)


def test_a_result_that_dropped_rows_cannot_fill():
    with pytest.raises(ct.InputError, match="no values to fill gaps with"):
        tuned(table()).fit(described(with_gaps(table(), price=4), missing="fill"))


def test_rows_without_a_target_are_no_loss():
    frame = with_gaps(table(), sales=2)
    assert loss(tuned(frame)) == loss(tuned(frame.drop_nulls()))
    with pytest.raises(ct.InputError, match="Every value of the target"):
        tuned(frame.with_columns(sales=pl.lit(None, pl.Float64)))


@pytest.mark.parametrize(("column", "can_leave"), [("price", True), ("store", False), ("part", False)])
def test_only_a_feature_is_advised_away(column, can_leave):
    with pytest.raises(ct.InputError, match=f"most in column '{column}'") as refusal:
        tuned(with_gaps(table(), **{column: 2}))
    assert ("exclude" in str(refusal.value)) == ("missing='fill'" in str(refusal.value)) == can_leave


def test_excluded_columns_are_as_if_absent():
    frame = table()
    more = frame.with_columns(note1="n" + ROW.cast(pl.String), note2=None, leak=pl.col("sales"))
    result = tuned(more, exclude=["note*", "LEAK"])
    assert loss(result) == loss(tuned(frame))
    assert np.array_equal(result.fit(frame).predict(frame), result.fit(more).predict(more))
    with pytest.raises(ct.InputError, match="Did you mean 'leak'"):
        tuned(more, exclude=["note*", "leek"])
    with pytest.raises(ct.InputError, match="never a feature"):
        tuned(frame, exclude="sales")


@pytest.mark.parametrize("blank", [None, "", "NA", float("nan")])
def test_an_empty_column_is_no_feature_and_keeps_its_position(blank, caplog):
    frame = table()
    more = frame.select(pl.lit(blank).alias("status"), pl.all())
    assert loss(tuned(more)) == loss(tuned(frame))
    assert "Left out 'status': every value is missing." in caplog.text
    assert loss(tuned(more, ct.Ridge({"a": [1, 2]}))) == loss(tuned(frame, ct.Ridge({"a": [0, 1]})))


def test_unusable_columns_are_named_and_left_out(caplog):
    frame = stores().with_columns(
        row=ROW,
        remark="note " + ROW.cast(pl.String),
        day=pl.date(2024, 1, 1 + ROW % 28),
        stamp=20240101 + ROW % 28,
        tags=pl.concat_list("price"),
    )
    schema = described(frame).source.schema().usable()
    assert schema.features == described(stores()).columns
    assert schema.match("day") == ["day"]
    for name in ("row", "remark", "day", "stamp", "tags"):
        assert f"'{name}'" in caplog.text


@pytest.mark.parametrize("columns", [["price", "discount"], ["price", "kind"]])
def test_the_estimator_fills_as_the_result_does(columns):
    frame = with_gaps(table(), price=4)
    result = tuned(frame, ct.Ridge({"a": columns}), missing="fill")
    one = frame.filter(store="s0")
    for features in (one.select(columns), one.select(columns).to_numpy()):
        fitted = result.estimator().fit(features, one["sales"])
        assert fitted.predict(features) == pytest.approx(result.fit(one).predict(one))


def test_too_many_hyperparameters_are_refused_before_the_values_are_read():
    frame = pl.DataFrame(np.full((4, 5002), np.inf)).with_columns(id=1)
    with pytest.raises(ct.InputError, match="5,001 hyperparameters"):
        ct.tune(ct.Ridge(), ct.Instances.from_frame(frame, instance="id", target="column_0"))
