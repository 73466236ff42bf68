"""Copies and wild values are noticed. Natural repeats and long tails do not."""

import re

import numpy as np
import polars as pl
import pytest
from samples import GROUPS, described, stores

import certune as ct
from certune._data import parquet_shards, reading
from certune._data.outliers import is_outlier, suspects
from certune._data.source import Request
from certune._search.runners import Threads
from certune.estimators import MultiRidgeCV

ROW = pl.int_range(pl.len())


def doubts(data, **options):
    data = data if isinstance(data, ct.Instances) else described(data, **options)
    return " ".join(
        map(str, reading.RowReader(data.source, Request(data.columns, False)).read(Threads(1)).notices)
    )


def drawn(kind, count=300, rows=10, seed=0):
    rng, store = np.random.default_rng(seed), np.arange(count).repeat(rows)
    size = len(store)
    few, is_open = rng.integers(0, 3, (12, size)), rng.random(size) < 0.6
    price = rng.random((count, 2))[store, few[0] % 2]
    columns = {
        "continuous": lambda: [*rng.normal(size=(3, size))],
        "rounded": lambda: [*rng.normal(size=(4, size)).round(1)],
        "survey": lambda: [*few],
        "a binary target": lambda: [rng.normal(size=size), few[0] % 2],
        "discrete": lambda: [*few[:3]],
        "binary": lambda: [*(few[:2] % 2)],
        "no noise": lambda: [few[0], few[0] * rng.normal(size=count)[store]],
        "traits": lambda: [rng.normal(size=count)[store], few[0], few[1]],
        "closed days": lambda: [*(is_open * rng.normal(size=(2, size))), is_open * rng.normal(size=size)],
        "sticky prices": lambda: [price, rng.poisson(1, size)],
        "rare events": lambda: [price, rng.random(size) < 0.02],
        "rare sales": lambda: [np.arange(size) % rows, rng.poisson(0.05, size)],
    }[kind]()
    features = {f"x{place}": each for place, each in enumerate(columns[:-1])}
    return pl.DataFrame({"store": store, **features, "sales": columns[-1] * 1.0})


RICH = ["continuous", "rounded", "survey", "a binary target"]
POOR = [
    "discrete",
    "binary",
    "no noise",
    "traits",
    "closed days",
    "sticky prices",
    "rare events",
    "rare sales",
]


@pytest.mark.parametrize("rows", [2, 4, 10, 100])
@pytest.mark.parametrize("kind", RICH + POOR)
def test_natural_repeats_get_no_word(kind, rows):
    assert doubts(drawn(kind, rows=rows)) == ""


@pytest.mark.parametrize("kind", [*RICH, "discrete", "traits"])
def test_a_table_given_twice(kind):
    assert "of the rows are copies" in doubts(pl.concat([drawn(kind)] * 2))


@pytest.mark.parametrize("kind", RICH)
def test_some_rows_or_instances_given_twice(kind):
    frame = drawn(kind)
    words = doubts(pl.concat([frame, frame.gather_every(20)]))
    assert "About 5% of the rows are copies" in words
    copy, original = map(int, re.findall(r"position (\d+)", words))
    assert original == 20 * (copy - len(frame))
    again = frame.filter(pl.col("store") < 20).with_columns(pl.col("store") + 1000).reverse()
    assert "20 of the 320 instances are copies" in doubts(pl.concat([frame, again]))


def test_an_order_or_a_unit_accounts_for_copies():
    frame = drawn("continuous", 30)
    assert doubts(pl.concat([frame] * 2).with_columns(day=ROW), order="day") == ""
    many = pl.concat(frame.with_columns(pl.col("store") + 30 * k, chain="store") for k in range(3))
    assert "60 of the 90 instances" in doubts(many.drop("chain"))
    assert doubts(many, unit="chain") == ""


def test_arrays_and_targets_are_checked():
    x = np.random.default_rng(0).normal(size=(30, 8, 3))
    twice, y = np.tile(x, (1, 2, 1)), x[:, :, 0].T
    assert "row 8 of instance '0' is of row 0" in doubts(
        ct.Instances.from_arrays(twice[..., 1:], twice[..., 0])
    )
    assert "30 of the 60 instances" in doubts(ct.Instances.from_targets(x[0], np.hstack([y, y])))
    x[4, 5, 1] = -9999
    assert "'x0' has -9999 at row 5 of instance '4'" in doubts(
        ct.Instances.from_arrays(x[..., 1:], x[..., 0])
    )
    with pytest.warns(UserWarning, match="'x0' has -9999 at row 37"):
        MultiRidgeCV().fit(x[..., 1:].reshape(-1, 2), x[..., 0].ravel())


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("column", ["price", "sales"])
def test_the_warnings_are_in_the_result_and_the_remedy_works(column, sharded, tmp_path, monkeypatch):
    def tuned(frame, **options):
        frame.write_parquet(path := tmp_path / "t.parquet")
        return ct.tune(
            ct.Ridge(GROUPS), ct.Instances.from_files(path, instance="store", target="sales", **options)
        )

    if sharded:
        monkeypatch.setattr(reading, "_MOST_CELLS_READ_WHOLE", 0)
        monkeypatch.setattr(parquet_shards, "CELLS_IN_A_SHARD", 3000)
    frame = stores().with_columns(pl.when(ROW == 700).then(999999).otherwise(column).alias(column))
    [warning] = [each for each in tuned(frame).warnings if "na_values=" in each]
    assert f"'{column}' has 999999 at row 701 of" in warning
    assert tuned(frame, na_values=[999999]).held_out == tuned(frame.filter(ROW != 700)).held_out
    copied = tuned(stores()).certify(pl.concat([stores(first=100, seed=1)] * 2))
    assert "rows are copies" in " ".join(str(copied).split())


SHAPES = {
    "normal": lambda rng, size: rng.normal(50, 15, size).round(),
    "lognormal": lambda rng, size: rng.lognormal(0, 1.5, size),
    "counts": lambda rng, size: rng.negative_binomial(0.3, 0.05, size),
    "mostly zero": lambda rng, size: rng.exponential(100, size) * (rng.random(size) < 0.05),
    "doses": lambda rng, size: rng.choice([0, 1, 10, 1000], size),
    "binary": lambda rng, size: rng.random(size) < 0.01,
}


def found(values):
    return sorted(set(values[is_outlier(values)])) if len(suspects(values[:, None])) else []


@pytest.mark.parametrize("shape", SHAPES)
def test_a_long_tail_is_not_wild_and_a_code_is(shape):
    for seed in range(20):
        values = SHAPES[shape](np.random.default_rng(seed), 2000) * 1.0
        assert found(values) == []
        for codes, count in (([999999], 1), ([-99999], 600), ([-99999, 99998, 99999], 30), ([3.7e9], 2)):
            spoilt = np.concatenate([values, np.repeat(codes, count), [np.nan]])
            assert found(spoilt) == codes


def test_a_wild_cell_does_not_move_the_hierarchical_scales():
    def tuned(frame):
        return ct.tune(ct.Hierarchical({"a": ["price", "discount"]}, shared="linear"), described(frame))

    clean = tuned(frame := stores(100))
    pilot = clean.losses.filter(role="pilot")["store"][0]
    cell = (pl.col("store") == pilot) & (ROW.over("store") == 0)
    spoilt = tuned(frame.with_columns(price=pl.when(cell).then(999999).otherwise("price")))
    assert spoilt.preprocessing.scale == pytest.approx(clean.preprocessing.scale, rel=0.01)
    assert spoilt.held_out.tuned.unclipped_loss == pytest.approx(
        clean.held_out.tuned.unclipped_loss, rel=0.05
    )
    with pytest.warns(UserWarning, match="'price' far outside"):
        clean.fit(frame).predict(frame.with_columns(pl.col("price") * 100))
