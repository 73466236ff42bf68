"""Known columns, later data, backtests, files, the command, and what must never be seen."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from series_samples import ROLES, fit, parted, steady, table

import certune as ct
from certune._data import parquet_shards, reading
from certune._report.html import page

FLAGS = ["--instance", "id", "--target", "y", "--order", "t", "--horizon", 4]


def shop(seed=0, count=140):
    random = np.random.default_rng(seed)
    offer, change = random.random((count, 50)) < 0.2, np.exp(random.normal(0, 0.1, (count, 50)))
    means = np.exp(random.normal(5, 1, (count, 1))) * (1 + offer) / change**2
    columns = {
        "offer": np.where(offer, "yes", "no"),
        "price": change * np.exp(random.normal(1, 1, (count, 1))),
    }
    return table(random.poisson(means), **columns, aisle=random.choice(["a", "<b>"], count)), means


@pytest.fixture(scope="module")
def sold():
    data, means = shop()
    history, later = parted(data)
    return fit(history), history, later, means[:, -4:].ravel()


def test_known_columns_move_the_forecast_as_they_do_the_truth(sold):
    fitted, _, later, means = sold
    shuffled = later.drop(columns=["y", "aisle"]).sample(frac=1, random_state=0)
    found = fitted.forecast(shuffled)
    assert found.columns.tolist() == ["id", "t", "mean", "q0.1", "q0.5", "q0.9"]
    pd.testing.assert_frame_equal(found[["id", "t"]], later[["id", "t"]].reset_index(drop=True))
    assert np.abs(found["mean"] / means - 1).mean() < 0.04
    assert fitted.predict(later) == pytest.approx(found["mean"])
    assert fitted.predict(shuffled) == pytest.approx(found["mean"].set_axis(later.index)[shuffled.index])
    assert fitted.predict_interval(later, 0.8) == pytest.approx(found[["q0.1", "q0.9"]].to_numpy())
    assert isinstance(fitted.forecast(pl.from_pandas(later)), pl.DataFrame)


def test_a_plan_without_ids_is_for_every_series(sold):
    fitted, _, later, _ = sold
    plan = later.assign(offer="yes", price=3.0)
    common = fitted.forecast(plan[plan.id == 0][["t", "offer", "price"]])
    pd.testing.assert_frame_equal(common, fitted.forecast(plan))


def test_the_certificate_bounds_the_loss_and_the_gain_on_fresh_series(sold):
    fitted, certificate = sold[0], sold[0].certificate
    fresh = parted(shop(1, 1500)[0])[0]
    again = fitted.result.certify(fresh.assign(id=fresh.id + 1000)).held_out
    assert again.tuned.loss < certificate.risk.bound < certificate.clip
    assert again.seasonal_naive.loss - again.tuned.loss > certificate.gain.seasonal_naive.bound > 0
    assert "For later ones" in " ".join(str(fitted).split())


def test_a_few_series_are_all_learned_from_and_nothing_is_certified():
    for count in (1, 20):
        fitted = fit(table(steady(count, 30)))
        assert (fitted.instances.tuning, fitted.certificate.risk.status) == (count, "not_made")
        assert fitted.forecast()["mean"].mean() == pytest.approx(100, rel=0.05)


def test_a_held_out_series_is_scored_without_the_others_and_without_its_future(sold):
    fitted, history = sold[:2]
    first, *others = fitted.losses.filter(role="held_out")["id"].cast(int)
    changed = history.assign(y=np.where(history.id.isin(others), history.y[::-1], history.y))
    again = fit(changed)
    assert again.alpha == fitted.alpha
    own = [each.losses.filter(id=str(first))["tuned"].item() for each in (fitted, again)]
    assert own[0] == pytest.approx(own[1], rel=1e-9)


@pytest.mark.parametrize("absent", ["unknown", "zero"])
def test_no_forecast_of_a_backtest_moves_when_its_future_does(absent):
    data = shop(count=20)[0].sample(frac=0.9, random_state=0)
    changed = data.assign(y=np.where(data.t > np.unique(data.t)[-9], 3 * data.y + 1, data.y))
    one, other = (
        ct.backtest(
            ct.Forecaster(4, absent=absent), ct.Instances.from_frame(each, **ROLES), origins=2
        ).forecasts
        for each in (data, changed)
    )
    is_first, forecasts = (
        one["t"] <= one["t"].unique().sort()[3],
        ["mean", "lower", "upper", "seasonal_naive"],
    )
    assert one.filter(is_first)[forecasts].equals(other.filter(is_first)[forecasts])
    assert (one.filter(~is_first)["mean"] != other.filter(~is_first)["mean"]).all()


def test_columns_that_would_not_be_known_are_left_out(sold, caplog):
    fitted, history, later, _ = sold
    by_series = history.groupby("id").y
    more = history.assign(
        lag=by_series.shift(1),
        year_ago=by_series.shift(20),
        lead=by_series.shift(-1),
        moving=by_series.transform(lambda y: y.shift(2).rolling(4).mean()),
        revenue=history.y * history.price,
        month=history.t.dt.month,
        boxes=history.y / 12,
    )
    pd.testing.assert_frame_equal(fit(more).forecast(later), fitted.forecast(later))
    assert "'lag', 'year_ago', 'lead', 'moving', 'revenue': later values will not be known" in caplog.text
    assert len(fit(more, known=[]).forecast()) == len(later)


def test_a_backtests_errors_are_those_of_its_rows(run, tmp_path):
    data, means = shop(count=30)
    data.assign(mine=means.ravel() * 1.2).to_csv(file := tmp_path / "shop.csv", index=False)
    outcome = run(
        "backtest", file, *FLAGS, "--origins", 2, "--baseline", "mine", "--json", "--out", tmp_path / "b.csv"
    )
    rows, errors = pd.read_csv(tmp_path / "b.csv"), pd.DataFrame(json.loads(outcome.out)["errors"])
    errors, own = errors.set_index(["method", "step"]), rows[rows.step == 3]
    assert (len(rows), len(errors)) == (30 * 8, 3 * 5)
    assert errors.wape["tuned", 3] == pytest.approx(
        (own["median"] - own.actual).abs().sum() / own.actual.sum()
    )
    assert errors.coverage["tuned", 3] == pytest.approx(own.actual.between(own.lower, own.upper).mean())
    assert errors.bias["mine", 0] == pytest.approx(0.2, abs=0.02)
    scale = [
        data[data.id == at].y[: 42 + 4 * origin].diff().abs().mean() for origin in (0, 1) for at in range(30)
    ]
    assert errors.scaled_error["mine", 3] == pytest.approx(((own.mine - own.actual).abs() / scale).mean())


@pytest.mark.parametrize("absent", ["unknown", "zero"])
def test_an_update_gives_what_all_the_rows_would(absent, tmp_path):
    data = table(steady(30, 40), aisle=np.arange(30) % 2).sample(frac=0.8, random_state=0)
    is_old = (data.t < np.unique(data.t)[-3]) & (data.id > 0)
    (fitted := fit(data[is_old], absent=absent)).save(tmp_path)
    loaded = ct.load(tmp_path).update(data[~is_old]).update(data[~is_old].drop(columns="aisle"))
    assert loaded.alpha == fitted.alpha
    for totals in (None, "aisle"):
        found, expected = loaded.forecast(totals=totals), fitted.result.fit(data).forecast(totals=totals)
        assert found["mean"].to_numpy() == pytest.approx(expected["mean"])


@pytest.mark.parametrize(("factor", "alarms"), [(1, False), (2, True)])
def test_the_monitor_sees_a_change_and_only_that(sold, factor, alarms):
    fitted, history, later, _ = sold
    watch = fitted.monitor(pd.concat([history, later.assign(y=factor * later.y)]), restart=True)
    assert (watch.alarm, watch.periods["period"].to_list()) == (alarms, later.t[:4].astype(str).tolist())
    assert (fitted.score(later.assign(y=factor * later.y)).coverage < 0.5) == alarms


def test_the_command_gives_what_python_does(sold, run, tmp_path):
    fitted, history, later, _ = sold
    history.to_csv(old := tmp_path / "old.csv", index=False)
    later.to_csv(new := tmp_path / "new.csv", index=False)
    model = tmp_path / "model"
    assert "beats the last value" in run("fit", old, *FLAGS, "--out", model).out
    for flags, totals in (([], None), (["--totals", "aisle"], "aisle"), (["--total"], True)):
        run(
            "forecast",
            model,
            "--on",
            new,
            "--quantiles",
            "0.25,0.9",
            *flags,
            "--out",
            out := tmp_path / "f.csv",
            "--force",
        )
        expected = fitted.forecast(later, (0.25, 0.9), totals)
        pd.testing.assert_frame_equal(pd.read_csv(out, parse_dates=["t"]), expected, check_dtype=False)
    assert "as --on" in run("forecast", model).err
    assert "use forecast" in run("predict", model, "--on", new).err
    assert [run(name, model, "--on", new).status for name in ("monitor", "update", "forecast")] == [0, 0, 2]


def test_shards_give_what_one_table_does(sold, tmp_path, monkeypatch):
    fitted, history, later, _ = sold
    history.sort_values("t").to_parquet(file := tmp_path / "by_week.parquet")
    monkeypatch.setattr(reading, "_MOST_CELLS_READ_WHOLE", 0)
    monkeypatch.setattr(parquet_shards, "CELLS_IN_A_SHARD", 10_000)
    pd.testing.assert_frame_equal(fit(file).forecast(later), fitted.forecast(later))


def test_the_report_has_fans_and_the_command_that_repeats_it():
    data = table(steady(20, 30))
    html = page(*fit(data.assign(id="<i>" + data.id.astype(str)), season=4).stored)
    assert (html.count("A fan chart of the forecast for &lt;i&gt;"), "<i>0" in html) == (6, False)
    assert "--horizon 4" in html
    assert "--season 4" in html


DATA = table(steady(5, 30))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (pd.concat([DATA, DATA[35:36]]), {}, "'1' has two rows for the week of 2021-02-08"),
        (pd.concat([DATA, DATA]), {}, "two rows for the week"),
        (DATA.assign(t=DATA.t + pd.to_timedelta(DATA.y * 997 % 168, "h")), {}, "not evenly spaced"),
        (DATA.assign(y=np.nan), {}, "target has values"),
        (DATA, {"horizon": 0}, "horizon must be"),
        (DATA, {"horizon": 5000}, "limit is 1,000"),
        (DATA, {"horizon": None, "season": 7}, "is for a forecast"),
        (DATA, {"season": 1.5}, "A season has"),
        (DATA, {"season": range(2, 8)}, "6 seasons, and the limit is 5"),
        (DATA, {"step": "fortnight"}, "such as '1 week'"),
        (DATA, {"family": "poisson"}, "no use for `family`"),
        (DATA, {"folds": 3}, "no use for `folds`"),
    ],
)
def test_a_fault_in_the_history_is_named(data, options, message):
    with pytest.raises(ct.InputError, match=message):
        fit(data, **options)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fitted, old, new: fitted.forecast(), "'offer', 'price', so give a table"),
        (lambda fitted, old, new: fitted.forecast(new.drop(columns="price")), "no column 'price'"),
        (lambda fitted, old, new: fitted.forecast(old), "not after its last known one"),
        (lambda fitted, old, new: fitted.forecast(pd.concat([new, new])), "wanted twice"),
        (lambda fitted, old, new: fitted.forecast(new.assign(t=7)), "fitted on dates"),
        (lambda fitted, old, new: fitted.forecast(new, [50]), "A quantile must be"),
        (lambda fitted, old, new: fitted.forecast(new, totals="price"), "constant in each series"),
        (lambda fitted, old, new: fitted.coefficients(), "use forecast"),
        (lambda fitted, old, new: ct.fit(old, **ROLES).forecast(), "fit again with `horizon`"),
    ],
)
def test_a_fault_in_a_request_is_named(sold, ask, message):
    with pytest.raises(ct.InputError, match=message):
        ask(*sold[:3])


def test_a_shared_season_does_not_see_the_periods_that_validate():
    data = table(steady(150, 48) + 30 * np.sin(np.arange(48) * np.pi / 6), "MS")
    changed = data.assign(y=data.y * np.where(data.t >= np.unique(data.t)[-4], 2, 1))
    one, other = (fit(each).learned.borrowing.season for each in (data, changed))
    assert np.any(one)
    assert one == other


@pytest.mark.parametrize(
    "made",
    [
        lambda y: y.rolling(3).mean(),
        lambda y: y.rolling(13, center=True).mean(),
        lambda y: y.shift(2).ewm(alpha=0.4).mean(),
        lambda y: y.cumsum(),
        lambda y: y.pct_change(),
    ],
)
def test_any_filter_of_the_target_is_left_out(made):
    data = table(steady(6, 60))
    assert len(fit(data.assign(made=data.groupby("id").y.transform(made)), 1).forecast()) == 6


def test_no_gain_is_certified_over_the_true_mean():
    random = np.random.default_rng(0)
    chance = random.uniform(0.1, 0.4, 300)
    values = (random.random((300, 40)) < chance[:, None]) * (1 + random.poisson(9, (300, 40)))
    gain = fit(table(values, plan=10 * chance), baselines="plan").certificate.gain.plan
    assert (gain.status, gain.estimate < 0.02) == ("vacuous", True)


def test_a_blank_promotion_is_none_and_a_price_for_all_is_no_date():
    random = np.random.default_rng(0)
    offer, price = random.random((30, 40)) < 0.2, np.tile(random.uniform(1, 2, 40), (30, 1))
    means = 100 * (1 + 2 * offer) / price
    history, later = parted(table(random.poisson(means), offer=np.where(offer, 1, np.nan), price=price))
    assert np.abs(fit(history).forecast(later)["mean"] / means[:, -4:].ravel() - 1).mean() < 0.06


def test_a_column_that_is_seen_only_with_a_sale_is_not_used():
    log = shop(count=20)[0].sample(frac=0.7, random_state=0)
    assert len(fit(log, absent="zero").forecast()) == 20 * 4
    with pytest.raises(ct.InputError, match="add those rows"):
        fit(log, absent="zero", known="price")
    with pytest.raises(ct.InputError, match="if nothing happened"):
        fit(log.sample(frac=0.4, random_state=0))


@pytest.mark.parametrize("absent", ["unknown", "zero"])
@pytest.mark.parametrize("weeks", [8, 480])
def test_a_mistyped_date_is_refused_and_loses_nothing(absent, weeks):
    fitted, row = fit(DATA, absent=absent), DATA[29:30].assign(t=DATA.t.max() + pd.Timedelta(weeks=weeks))
    before = fitted.forecast()
    for call in (lambda: fitted.update(row), lambda: fit(pd.concat([DATA, row]), absent=absent)):
        with pytest.raises(ct.InputError, match=r"'0' has a row .* long after"):
            call()
    pd.testing.assert_frame_equal(fitted.forecast(), before)


def test_a_backtest_with_too_many_origins_says_what_they_need():
    with pytest.raises(ct.InputError, match="500 origins need 2,005"):
        ct.backtest(ct.Forecaster(4), ct.Instances.from_frame(DATA, **ROLES), origins=500)


def test_shocks_that_all_share_are_not_learned_with_hindsight():
    ratios = []
    for seed in range(3):
        random = np.random.default_rng(seed)
        data = table(random.poisson(random.uniform(100, 300, (140, 1)) * np.exp(random.normal(0, 0.2, 70))))
        fair = ct.backtest(ct.Forecaster(8), ct.Instances.from_frame(data, **ROLES), origins=1)
        ratios.append(fit(data, 8).held_out.tuned.unclipped_loss / fair.errors["quantile_loss"][0])
    assert np.mean(ratios) > 0.94
