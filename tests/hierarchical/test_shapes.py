"""Columns of every kind, awkward instances, and mistakes."""

import numpy as np
import polars as pl
import pytest
from distributed import Client

import certune as ct
from certune import theory

FAMILIES = ("gaussian", "binomial", "poisson")


def tuned(table, roles=None, tuning=None, **options):
    data = ct.Instances.from_frame(table.drop("truth"), instance="store", target="y", **roles or {})
    return ct.tune(ct.Hierarchical(**{"shared": "linear", **options}), data, **tuning or {})


def error(fitted, table):
    return np.sqrt(np.mean(np.square(fitted.predict(table) - table["truth"].to_numpy())))


def test_a_column_that_is_constant_within_instances_predicts_new_ones(stores):
    table = stores(instances=600)
    result = tuned(table)
    assert result.description.notes == ["The traits are size."]
    asked = pl.DataFrame({"store": ["new", "newer"], "a": [0.0, 0.0], "b": [0.0, 0.0], "size": [-1.0, 1.0]})
    assert result.fit(table).predict(asked) == pytest.approx([-0.3, 1.3], abs=0.15)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_single_row_moves_its_instances_prediction_and_extremes_stay_finite(stores, family):
    rows = [
        (1, 0.0, 0),
        (2, 0.0, 1),
        *((3, a, int(a > 0)) for a in np.linspace(-1, 1, 200)),
        *[(4, 0.0, 0)] * 200,
    ]
    few = pl.DataFrame(rows, ["store", "a", "y"], orient="row").with_columns(b=0.0, size=0.0)
    fitted = tuned(stores(family), family=family).fit(few)
    low, high, separable, zeros = fitted.predict(few.unique("store", maintain_order=True))
    assert zeros < low < high
    assert family == "gaussian" or 0 < min(zeros, separable) < 0.1


def test_coefficients_are_in_the_datas_units(stores):
    table = stores().with_columns(a=1000 * pl.col("a") + 5000, y=7 * pl.col("y") - 40)
    fitted = tuned(table).fit(table)
    own = fitted.coefficients()[table["store"]]
    assert fitted.predict(table) == pytest.approx(
        own["(intercept)"] + own["a"] * table["a"] + own["b"] * table["b"]
    )


def test_a_spline_follows_a_curve_and_is_straight_beyond_it_and_then_level(stores, tmp_path):
    table = stores(extra=lambda a, b: np.sin(3 * b))
    tuned(table, splines="b").save(tmp_path / "saved")
    fitted = ct.load(tmp_path / "saved").fit(table)
    assert error(fitted, table) < 0.55 * error(tuned(table).fit(table), table)
    beyond = fitted.predict(table[[0] * 5].with_columns(b=pl.Series([1.7, 1.71, 1.72, 50, 5000])))
    assert np.diff(beyond[:3], 2) == pytest.approx([0], abs=1e-9)
    assert beyond[3] == beyond[4]


def test_an_offset_scales_a_count_and_overdispersion_is_found(stores):
    random, table = np.random.default_rng(1), stores("poisson", 600)
    days = random.integers(1, 30, len(table))
    counts = random.poisson(table["truth"] * days * random.gamma(2, 0.5, len(table)))
    table = table.with_columns(y=counts, exposure=np.log(days))
    result = tuned(table, family="poisson", offset="exposure")
    assert result.alpha["(dispersion)"] == pytest.approx(0.5, rel=0.4)
    fitted, rows = result.fit(table), table[:3].with_columns(store=pl.Series([0, 0, -1]))
    assert fitted.predict(rows.with_columns(pl.col("exposure") + np.log(2))) == pytest.approx(
        2 * fitted.predict(rows)
    )
    with pytest.raises(ct.InputError, match="logarithm of an exposure"):
        tuned(table.with_columns(exposure=100.0 * days), family="poisson", offset="exposure")


def test_counts_that_are_mostly_zero_keep_their_dispersion_and_a_sane_prior(stores):
    random, table = np.random.default_rng(0), stores("poisson", 1500, 6, extra=lambda a, b: -3)
    table = table.with_columns(
        y=random.poisson(table["truth"].to_numpy() * random.exponential(size=len(table)))
    )
    assert (table["y"] == 0).mean() > 0.8
    start = tuned(table, family="poisson").learned.start
    assert 0.5 < start.dispersion < 2  # it is 1
    assert start.covariance[0][0] < 1  # it is 0.5


def test_a_count_can_be_in_proportion_to_an_earlier_one():
    random = np.random.default_rng(0)
    truth = np.exp(np.repeat(random.normal(5, 1.5, 120), 20) + random.normal(0, 0.3, 2400))
    table = pl.DataFrame(
        {
            "store": np.arange(2400) // 20,
            "lag": random.poisson(truth),
            "y": random.poisson(truth),
            "truth": truth,
        }
    )
    old, new = table.head(2000), table.tail(400)
    ratios = tuned(old, family="poisson").fit(old).predict(new) / new["truth"].to_numpy()
    assert np.median(np.abs(ratios - 1)) < 0.1


def test_recent_rows_count_more_where_instances_drift(stores):
    table = stores(rows=40).with_columns(week=pl.int_range(pl.len()) % 40)
    walk = np.random.default_rng(1).normal(0, 0.4, (300, 40)).cumsum(axis=1).ravel()
    table = table.with_columns(pl.col("y", "truth") + walk)
    past, future = table.filter(pl.col("week") < 38), table.filter(pl.col("week") >= 38)
    result = tuned(past, {"order": "week"})
    assert error(result.fit(past), future) < 0.75 * error(tuned(past.drop("week")).fit(past), future)
    with pytest.raises(ct.InputError, match="needs an order too"):
        result.fit(ct.Instances.from_frame(past, instance="store", target="y"))


def test_a_text_column_of_thousands_of_levels_is_learned(stores):
    random, table = np.random.default_rng(1), stores(instances=1000, rows=30)
    item, effects = random.integers(2000, size=len(table)), random.normal(size=2000)
    table = table.with_columns(pl.col("y", "truth") + effects[item], item="item " + pl.Series(item).cast(str))
    result = tuned(table)
    assert np.shape(result.learned.prior.covariance) == (3, 3)
    assert error(result.fit(table), table) < 0.45
    # Where an instance meets a level again, it may differ in it, and that needs a variance of its own.
    again = table.with_columns(item=pl.col("item").gather(pl.int_range(pl.len()) // 3 * 3))
    with pytest.raises(ct.InputError, match="too many features for a full covariance"):
        tuned(again, correlated=True)


def test_hundreds_of_features_are_learned(stores):
    random, table = np.random.default_rng(1), stores(instances=200, rows=20)
    x = random.normal(size=(len(table), 200)) * (random.random((len(table), 200)) < 0.1)
    table = table.with_columns(pl.col("y", "truth") + x @ random.normal(size=200)).hstack(pl.DataFrame(x))
    result = tuned(table)
    assert len(result.learned.prior.covariance) == 64
    assert error(result.fit(table), table) < 0.55


def test_a_missing_value_can_carry_news(stores):
    gap = pl.int_range(pl.len()) % 7 == 0
    table = stores().with_columns(pl.col("y", "truth") + 3 * gap, b=pl.when(~gap).then("b"))
    assert error(tuned(table, {"missing": "fill"}).fit(table), table) < 0.45


@pytest.mark.parametrize("shared", ["linear", "trees"])
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.head(24),
        lambda table: table.select("store", "y", "truth"),
        lambda table: table.with_columns(a=1.0, b=pl.lit("same"), size=0),
        lambda table: table.with_columns(b=pl.col("a")),
        lambda table: table.with_columns(y=pl.col("store") % 2),
        lambda table: table.filter(pl.int_range(pl.len()) % 12 < 2),
        lambda table: table.with_columns(
            a=pl.when(pl.int_range(pl.len()) % 300 == 5).then(1e5).otherwise("a")
        ),
    ],
    ids=["two instances", "no features", "constants", "twins", "no noise", "two rows", "wild values"],
)
def test_degenerate_tables_give_finite_predictions(stores, change, family, shared):
    table = change(stores(family, 60))
    predictions = tuned(table, family=family, shared=shared).fit(table).predict(table)
    assert predictions.shape == (len(table),)
    assert np.isfinite(predictions).all()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_target_of_zeros_is_predicted(stores, family):
    table = stores(instances=40).with_columns(y=0)
    assert tuned(table, family=family, shared="auto").fit(table).predict(table) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(
    "roles",
    [{"folds": 3}, {"order": "week"}, {"order": "week", "folds": 2}, {"unit": "region"}, {"validation": 0.5}],
)
def test_every_split_is_certified(stores, roles):
    table = stores(instances=400).with_columns(week=pl.int_range(pl.len()) % 12, region=pl.col("store") // 2)
    result = tuned(table, roles, groups={"all": ["a", "b"]}, traits="size", shared="auto")
    assert 0.64 < result.held_out.tuned.loss < result.certificate.risk.bound < 1.4


def test_arrays_and_targets_on_one_design(stores):
    table = stores(instances=100)
    x, y = table.select("a", "b").to_numpy().reshape(100, 12, 2), table["y"].to_numpy().reshape(100, 12)
    for data, asked in ((ct.Instances.from_arrays(x, y), x), (ct.Instances.from_targets(x[0], y.T), x[0])):
        predictions = ct.tune(ct.Hierarchical(), data).fit(data).predict(asked)
        assert np.square(predictions - (y if asked is x else y.T)).mean() < 0.7 * y.var()


def test_the_uniform_bound_counts_the_prior_and_takes_nothing_from_counted_instances(stores):
    table = stores(instances=500)
    result = tuned(table, correlated=False)
    # The centre: three coefficients on 1 and size. The covariance: three variances.
    means = 3 * sum(each < 200 for each in result.learned.units.damping)
    assert theory.Structure.from_dict(result.to_dict()["structure"]) == theory.PolynomialTests(
        9 + means, tests=1, degree=8
    )
    counted = pl.col("store").is_in(result.losses.filter(role="tuning")["store"].cast(int).to_list())
    changed = tuned(
        table.with_columns(pl.when(counted).then(pl.col("y", "a") * 5).otherwise(pl.col("y", "a")))
    )
    assert changed.certificate.clip == result.certificate.clip
    assert changed.to_dict()["preprocessing"] == result.to_dict()["preprocessing"]
    late = table.with_columns(
        kind=pl.when(counted & (pl.col("a") > 0)).then(pl.lit("rare")).otherwise(pl.lit("usual"))
    )
    for other in (tuned(late), tuned(stores("poisson", 500), family="poisson")):
        assert other.certificate.uniform.risk.status == "not_made"


def test_shards_samples_and_a_cluster_give_the_same_answer(stores, tmp_path, monkeypatch):
    table = stores("binomial", 500, extra=lambda a, b: 2 * np.abs(a * b) - 2).drop("truth")
    table.write_parquet(file := tmp_path / "stores.parquet")
    monkeypatch.setattr("certune._models.mixed.learner._MOST_ROWS", 3000)
    model, data = (
        ct.Hierarchical(family="binomial"),
        ct.Instances.from_files(file, instance="store", target="y"),
    )
    whole = ct.tune(model, data)
    assert "a sample of 250" in str(whole)
    assert whole.learned.trees
    predictions = whole.fit(data).predict(table)
    monkeypatch.setattr("certune._data.reading._MOST_CELLS_READ_WHOLE", 0)
    with Client(
        processes=False, n_workers=1, protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as client:
        for result in (ct.tune(model, data), ct.tune(model, data, client=client)):
            assert result.to_dict()["learned"] == whole.to_dict()["learned"]
            assert result.certificate.risk.bound == pytest.approx(whole.certificate.risk.bound)
            assert result.tuning.loss == pytest.approx(whole.tuning.loss)
    assert whole.fit(data).predict(table) == pytest.approx(predictions)


def test_a_users_own_forecast_is_a_baseline(stores):
    table = stores("poisson").with_columns(forecast=pl.col("truth"))
    result = tuned(table, tuning={"baselines": ["forecast"]}, family="poisson")
    assert 0.9 < result.held_out.forecast.unclipped_loss < result.held_out.tuned.unclipped_loss


@pytest.mark.parametrize(
    ("roles", "options", "message"),
    [
        ({}, {"family": "gamma"}, "gaussian"),
        ({}, {"correlated": "yes"}, 'True, False or "auto"'),
        ({}, {"family": "poisson"}, "is for counts, and the target holds -"),
        ({}, {"family": "binomial"}, "needs two classes"),
        ({"positive": ">99"}, {"family": "binomial"}, "needs two"),
        ({"positive": ">0"}, {}, "family='binomial'"),
        ({"cost_group": "kind"}, {}, "Cost groups are for the SVM"),
        ({}, {"splines": "kind"}, "A spline needs numbers"),
        ({}, {"offset": ["a", "b"]}, "The offset is one column"),
        ({}, {"traits": "sise"}, "size"),
        ({}, {"groups": {"one": "a", "two": ["a", "b"]}}, "cannot overlap"),
    ],
)
def test_mistakes_are_named(stores, roles, options, message):
    with pytest.raises(ct.InputError, match=message):
        tuned(stores(instances=20).with_columns(kind=pl.Series(["p", "q"] * 120)), roles, **options)


def test_a_slope_that_differs_is_found_among_hundreds_of_features(stores):
    random, table = np.random.default_rng(1), stores(instances=200, rows=20)
    x = random.normal(size=(len(table), 100))
    added = x[:, -1] * random.normal(0, 2, 200).repeat(20)
    table = table.with_columns(pl.col("y", "truth") + added).hstack(pl.DataFrame(x))
    assert error(tuned(table).fit(table), table) < 0.7


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_giant_is_fitted_as_it_would_be_in_a_block(stores, family, monkeypatch):
    table = stores(instances=120, rows=20).with_columns(y=(pl.col("y").abs()).round())
    first = table.columns[0]
    table = table.with_columns(pl.col(first).gather(np.maximum(np.arange(len(table)), 1200)))
    alone = (result := tuned(table, family=family)).fit(table).predict(table)
    monkeypatch.setattr("certune._solvers.mixed.stack._FEWEST_ALONE", 10**9)
    assert alone == pytest.approx(result.fit(table).predict(table), rel=1e-7)
    # The search stops at a looser tolerance.
    assert result.tuning.loss == pytest.approx(tuned(table, family=family).tuning.loss, rel=1e-3)
