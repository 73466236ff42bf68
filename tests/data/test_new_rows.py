"""Every path that reads new rows says where they are unlike the tuning data, and is silent where they are not."""

import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import GROUPS, described, stores

import certune as ct
from certune.estimators import MultiRidge

ROW, PRICE = pl.int_range(pl.len()), pl.col("price")
FRESH = stores(40, seed=1, first=100)
CHANGES = {
    "a new level": (
        pl.when(ROW % 4 == 0).then(pl.lit("odd")).otherwise("kind").alias("kind"),
        "25%",
        "'odd'",
    ),
    "cents": (PRICE * 100, "% of the", "'price' far outside", "such as"),
    "thousands": (PRICE / 1000, "% of the", "'price' far nearer to 0", "such as 0.00"),
    "one code": (pl.when(ROW == 7).then(-999).otherwise(PRICE).alias("price"), "1 of the", "such as -999"),
}


@pytest.fixture(scope="module")
def result():
    return ct.tune(ct.Ridge(GROUPS), described(stores()))


@pytest.fixture(params=["predict", "fit", "certify", "command", "estimator.fit", "estimator.predict"])
def said(request, result, caplog, tmp_path, run):
    def command(frame):
        result.save(tmp_path / "r")
        FRESH.write_csv(tmp_path / "old.csv"), frame.write_csv(tmp_path / "new.csv")
        return run(
            "predict", tmp_path / "r", "--train", tmp_path / "old.csv", "--on", tmp_path / "new.csv"
        ).err

    def say(frame):
        uses = {
            "predict": lambda: result.fit(FRESH).predict(frame),
            "fit": lambda: result.fit(frame),
            "certify": lambda: " ".join(each for each in result.certify(frame).warnings if "lip" not in each),
            "command": lambda: command(frame),
            "estimator.fit": lambda: result.estimator().fit(frame, frame["sales"]),
            "estimator.predict": lambda: result.estimator().fit(FRESH, FRESH["sales"]).predict(frame),
        }
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            outcome = uses[request.param]()
        lines = [each.getMessage() for each in caplog.records if each.levelname == "WARNING"]
        lines += [str(each.message) for each in caught]
        return " ".join([*lines, outcome if isinstance(outcome, str) else ""]).strip()

    return say


@pytest.mark.parametrize("name", CHANGES)
def test_the_column_the_share_and_an_example_are_named(said, name):
    change, *phrases = CHANGES[name]
    words = said(FRESH.with_columns(change))
    assert [phrase for phrase in phrases if phrase not in words] == []


def test_like_rows_get_no_word(said):
    assert "of the" not in said(FRESH)


@pytest.mark.filterwarnings("error")
def test_single_rows_and_a_trend_that_goes_on_get_no_word():
    frame = stores().with_columns(week=ROW.over("store"))
    fitted = ct.tune(ct.Ridge({"a": ["week", "noise*", "price"]}), described(frame)).fit(frame)
    later = frame.with_columns(week=pl.col("week") + 24)
    assert np.isfinite([fitted.predict(later[row]) for row in range(100)]).all()


def test_a_target_in_other_units_is_named(result):
    certified = result.certify(FRESH.with_columns(pl.col("sales") / 1000))
    assert "the target far nearer to 0" in " ".join(certified.warnings)


def test_a_column_that_is_filled_throughout_is_named():
    fitted = ct.tune(ct.Ridge(GROUPS), described(stores(), missing="fill")).fit(FRESH)
    with pytest.warns(UserWarning, match="100% of the rows to predict have 'price' missing"):
        fitted.predict(FRESH.with_columns(price=None))


def test_arrays_and_plain_estimators_are_checked():
    x = np.random.default_rng(0).normal(size=(30, 12, 2))
    data = ct.Instances.from_arrays(x, x.sum(axis=2) + x[::-1, :, 0])
    for fitted, rows in (
        (ct.tune(ct.Ridge(), data).fit(data), x),
        (MultiRidge().fit(x[0], x[1, :, 0]), x[0]),
    ):
        with pytest.warns(UserWarning, match="'x1' far outside"):
            fitted.predict(rows * [1, 1000])


def test_a_result_without_ranges_goes_by_the_fitted_rows():
    kept = Path(__file__).parents[1] / "stored/format-1"
    result, frame = ct.load(kept / "ridge"), pl.read_csv(kept / "stores.csv")
    fitted, cents = result.fit(frame), frame.with_columns(PRICE * 100)
    with pytest.warns(UserWarning, match="'price' far outside"):
        fitted.predict(cents)


def test_a_level_in_other_capitals_is_that_level(result):
    fitted, respelt = result.fit(FRESH), FRESH.with_columns(pl.col("kind").str.to_uppercase())
    np.testing.assert_array_equal(fitted.predict(respelt), fitted.predict(FRESH))
    np.testing.assert_array_equal(result.fit(respelt).predict(FRESH), fitted.predict(FRESH))


@pytest.mark.parametrize(
    ("options", "written"),
    [
        (
            {"decimal": "comma"},
            (5000 + 100 * PRICE).round().cast(pl.Int32).cast(pl.String).str.replace("^(.)", "$1."),
        ),
        ({"na_values": [-1]}, pl.when(ROW % 20 == 0).then(-1).otherwise(PRICE)),
    ],
)
@pytest.mark.filterwarnings("ignore:No prediction")
def test_reading_options_need_not_be_given_again(options, written):
    old, new = (frame.with_columns(price=written) for frame in (stores(), FRESH))
    result = ct.tune(ct.Ridge(GROUPS), described(old, **options))
    given = result.fit(described(new, **options)).predict(new)
    assert np.nanstd(given - new["sales"].to_numpy()) < 2
    for data in (new, described(new)):
        assert np.array_equal(result.fit(data).predict(new), given, equal_nan=True)
        assert result.certify(data).held_out == result.certify(described(new, **options)).held_out


def test_a_new_file_that_shows_its_own_decimal_mark_keeps_it():
    def text(frame, mark):
        return frame.with_columns(PRICE.cast(pl.String).str.replace(".", mark, literal=True))

    fitted = ct.tune(ct.Ridge(GROUPS), described(text(stores(), ","), decimal="comma")).fit(FRESH)
    assert np.array_equal(fitted.predict(text(FRESH, ".")), fitted.predict(FRESH))


def test_one_row_with_a_broken_level_is_read_as_that_level_or_named(caplog):
    frame = stores().drop("chain").with_columns(pl.col("kind").replace("bulk", "in bulk"))
    broken = frame.with_columns(frame["kind"].clone().scatter(3, "in\nbulk"))
    fitted = ct.tune(ct.Ridge(), described(frame)).fit(frame)
    assert fitted.predict(broken)[3] == fitted.predict(frame.with_columns(kind=pl.lit("in bulk")))[3]
    ct.tune(ct.Ridge(), described(broken))
    assert "which are kept apart" in caplog.text
