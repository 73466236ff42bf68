"""Later periods: scores, updates, backtests and the alarm."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import certune as ct
from certune._certify.monitoring import evidence

LINEAR = ct.Hierarchical(shared="linear")


def weeks(count=150, length=40, seed=0, noisy_from=99):
    rng = np.random.default_rng(seed)
    owner, week = np.repeat(np.arange(count), length), np.tile(np.arange(length), count)
    x, kind = rng.normal([100, 0], [20, 1], (len(owner), 2)), rng.choice(["p", "q", "r"], len(owner))
    y = (x * rng.normal([0.05, 1], [0.02, 0.5], (count, 2))[owner]).sum(axis=1) + (kind == "q")
    y += rng.normal(size=len(y)) * np.where(week >= noisy_from, 2.5, 1)
    return pl.DataFrame(
        {
            "store": owner,
            "week": week,
            "a": x[:, 0],
            "b": x[:, 1],
            "kind": kind,
            "y": y,
            "w": rng.uniform(0.5, 2, len(y)),
        }
    )


def described(frame, **options):
    return ct.Instances.from_frame(frame, instance="store", target="y", order="week", weight="w", **options)


def before(frame, week):
    return frame.filter(pl.col("week") < week), frame.filter(pl.col("week") >= week)


@pytest.mark.parametrize(
    "model",
    [
        ct.Ridge(),
        ct.Ridge(unpenalized="kind", intercept=False),
        ct.GroupLasso(shrink_to="pooled"),
        ct.ElasticNet(),
        LINEAR,
    ],
    ids=repr,
)
def test_an_update_of_a_saved_model_equals_a_refit(model, tmp_path):
    frame = weeks()
    is_old = (pl.col("week") < 20) & (pl.col("store") < 140) | (pl.col("store") == 3)
    result = ct.tune(model, described(frame.filter(is_old)))
    result.fit(frame.filter(is_old)).save(tmp_path)
    first, second = before(frame.filter(~is_old).reverse(), 21)
    ct.load(tmp_path).update(first).update(second).save(tmp_path, overwrite=True)
    updated, refitted = ct.load(tmp_path), result.fit(frame)
    np.testing.assert_allclose(updated.predict(frame), refitted.predict(frame), rtol=1e-5, atol=1e-5)
    with pytest.warns(UserWarning, match="approximate"):
        np.testing.assert_allclose(
            updated.predict_interval(frame), refitted.predict_interval(frame), rtol=1e-4, atol=1e-4
        )


def test_a_model_that_needs_its_old_rows_says_so():
    frame = weeks(40).with_columns(pl.col("y") > 5)
    with pytest.raises(ct.InputError, match=r"result\.fit"):
        ct.tune(ct.CostSensitiveSVM(), described(frame)).fit(frame).update(frame)


def test_a_score_is_the_mean_over_instances_and_a_pickle_holds_no_rows():
    old, later = before(weeks(length=200, noisy_from=200), 190)
    fitted = ct.tune(ct.Ridge(), described(old)).fit(old)
    errors = later.with_columns(error=(later["y"] - fitted.predict(later)) ** 2 * later["w"])
    expected = errors.group_by("store").agg(pl.col("error").sum() / pl.col("w").sum())["error"].mean()
    pickled = pickle.dumps(fitted)
    assert len(pickled) < 8 * len(old) * 2
    found = pickle.loads(pickled).score(later)
    assert (found.loss, found.rows, found.instances) == (pytest.approx(expected), 1500, 150)
    assert 0.86 < found.coverage < 0.94


def test_a_backtest_is_a_fit_on_the_earlier_rows_and_sees_no_later_one():
    frame = weeks(noisy_from=37).with_columns(mine=pl.col("y") + 2)
    found = ct.backtest(ct.Ridge(), described(frame), baselines="mine")
    assert found.periods["from"].to_list() == ["28", "31", "34", "37"]
    old, later = before(frame.drop("mine"), 31)
    by_hand = ct.tune(ct.Ridge(), described(old)).fit(old).score(before(later, 34)[0])
    row = found.periods.row(1, named=True)
    assert (row["tuned"], row["coverage"], row["mine"]) == pytest.approx((by_hand.loss, by_hand.coverage, 4))
    assert found.periods["coverage"][3] < 0.6
    assert "no certificate" in str(found)


def test_a_backtest_needs_an_order_and_instances_that_last():
    with pytest.raises(ct.InputError, match="order"):
        ct.backtest(ct.Ridge(), ct.Instances.from_frame(weeks(), instance="store", target="y"))
    with pytest.raises(ct.InputError, match="nothing to forecast"):
        ct.backtest(ct.Ridge(), described(weeks().with_columns(week=pl.col("store"))))


@pytest.mark.parametrize("shape", [0.05, 1, 30])
def test_false_alarms_come_no_more_often_than_delta_a_period(shape):
    rng = np.random.default_rng(0)
    ratios, biases = (
        rng.gamma(shape, 1 / shape, (200, 400)),
        rng.choice([-1, 1], (200, 400), p=[0.375, 0.625]),
    )
    alarms = [evidence(*each).sum(axis=1) >= 20 for each in zip(ratios, biases, strict=True)]
    assert np.mean([each.argmax() + 1 if each.any() else 400 for each in alarms]) >= 20


@pytest.mark.parametrize("calm", [0, 3, 150])
@pytest.mark.parametrize(("factor", "delay"), [(4, 5), (100, 1)])
def test_a_rise_raises_the_alarm_as_soon_after_any_calm(calm, factor, delay):
    frame = weeks(100, 30 + calm + delay, noisy_from=999)
    old, later = before(frame, 30)
    noise = np.random.default_rng(1).normal(0, np.sqrt(1.1 * factor - 1), len(later))
    later = later.with_columns(y=later["y"] + noise * (later["week"] >= 30 + calm).to_numpy())
    watch = ct.tune(LINEAR, described(old)).fit(old).monitor(later)
    assert (watch.alarm, watch.cause) == (True, "the losses have risen")
    assert int(watch.alarm_period) >= 30 + calm


def test_a_bias_raises_the_alarm_and_the_worst_instances_are_named():
    old, later = before(weeks(200, 70), 30)
    fitted = ct.tune(LINEAR, described(old)).fit(old)
    assert fitted.monitor(later.with_columns(pl.col("y") + 0.6)).cause == "the predictions are too low"
    broken = later.with_columns(pl.col("y") + 50 * pl.col("store").is_in([7, 70]))
    assert set(fitted.monitor(broken, restart=True).worst[:2]) == {"7", "70"}


def test_the_watch_goes_on_across_calls_and_saves(tmp_path):
    old, later = before(weeks(2000, 60, noisy_from=40), 30)
    fitted = ct.tune(ct.Ridge(), described(old)).fit(old)
    calm = fitted.monitor(before(later, 38)[0])
    assert not calm.alarm
    fitted.save(tmp_path)
    went_on, at_once = ct.load(tmp_path).monitor(later), fitted.monitor(later, restart=True)
    assert_frame_equal(went_on.periods, at_once.periods)
    assert went_on.alarm
    assert int(went_on.alarm_period) >= 40


def test_new_instances_are_watched_by_the_certificates_own_loss():
    result = ct.tune(ct.Ridge(), described(old := weeks(300)))
    new = weeks(50, seed=1).with_columns(pl.col("store") + 1000, month=pl.lit("2024-05"))
    assert result.fit(old).monitor(new, by="month").periods["loss"][0] == pytest.approx(
        result.certify(new).held_out.tuned.loss
    )


def test_the_commands(run, tmp_path):
    frame = weeks(400, 70, noisy_from=40)
    for name, part in zip(
        ("old", "calm", "later"),
        (before(frame, 30)[0], before(before(frame, 30)[1], 38)[0], frame.filter(pl.col("week") >= 38)),
        strict=True,
    ):
        part.write_csv(tmp_path / f"{name}.csv")
    roles = (
        tmp_path / "old.csv",
        "--instance",
        "store",
        "--target",
        "y",
        "--order",
        "week",
        "--shared",
        "linear",
    )
    made = run("fit", *roles, "--out", tmp_path / "model")
    assert "in the same periods" in " ".join(made.out.split())
    assert run("monitor", tmp_path / "model", "--on", tmp_path / "calm.csv").status == 0
    alarm = run("monitor", tmp_path / "model", "--on", tmp_path / "later.csv", "--json")
    assert (alarm.status, len(json.loads(alarm.out)["periods"])) == (3, 40)
    tested = run("backtest", *roles, "--origins", 2)
    assert tested.status == 0
    assert "rows in the 90% intervals" in tested.out


def test_periods_that_were_fitted_are_not_watched(tmp_path):
    frame = weeks(300)
    old = frame.with_columns(y=pl.when(pl.col("week") < 30).then("y"))
    ct.tune(ct.Ridge(), described(old)).fit(old).save(tmp_path)
    assert ct.load(tmp_path).monitor(frame).periods["period"][0] == "30"
    updated = ct.load(tmp_path).update(frame.filter(pl.col("week").is_between(30, 33)))
    assert updated.monitor(frame).periods["period"][0] == "34"


def test_the_order_may_have_a_name_that_polars_takes_for_a_pattern(run, tmp_path):
    def outcome(name, model):
        table, early, files = weeks(60, 20), pl.col("week") < 16, [tmp_path / "old.csv", tmp_path / "new.csv"]
        for part, file in zip((table.filter(early), table.filter(~early)), files, strict=True):
            part.rename({"week": name}).write_csv(file)
        flags = "--instance", "store", "--target", "y", "--order", name
        steps = [
            run("fit", files[0], *flags, "--shared", "linear", "--out", model),
            run("backtest", files[0], *flags),
            run("monitor", model, "--on", files[1]),
        ]
        assert [step.status for step in steps] == [0, 0, 0], steps
        return [step.out.replace(name, "week").split() for step in steps]

    assert outcome("^wk$", tmp_path / "odd") == outcome("week", tmp_path / "plain")
