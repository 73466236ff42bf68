"""Whole fits with default settings, on populations that break what a certificate assumes."""

import numpy as np
import pandas as pd
import pytest
import validity
from validity import days, stores

import certune as ct

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROLES = {"instance": "store", "target": "y"}


def drawn(population, seed=0):
    return population(np.random.default_rng(seed), False)


@pytest.mark.parametrize("name", validity.POPULATIONS)
def test_the_statements_hold_on_fresh_instances(name):
    verdicts = [validity.verdict(validity.POPULATIONS[name], seed) for seed in range(2)]
    assert verdicts == ["withheld" if name == "few_days" else "true"] * 2


@pytest.mark.parametrize("name", validity.HARD_INTERVALS)
def test_intervals_hold_what_they_claim(name):
    runs = 20 if name == "eight_instances" else 3
    held = [validity.HARD_INTERVALS[name](np.random.default_rng(seed)) for seed in range(runs)]
    assert 0.87 <= np.mean(held) <= 0.96


@pytest.mark.parametrize(
    ("population", "instance", "words"),
    [
        (validity.clean, ["store"], "for another store"),
        (validity.daily_shocks, ["day", "store"], "for a store of another day"),
        (validity.clusters_in_the_id, ["batch", "store"], "for a store of another batch"),
        (validity.clusters_in_a_trait, ["store"], "for a store of another region"),
    ],
)
def test_a_statement_names_its_population(population, instance, words):
    fitted = ct.fit(drawn(population), instance=instance, target="y")
    assert words in " ".join(str(fitted).split())
    assert (fitted.warnings, fitted.certificate.risk.delta) == ([], 0.05)


def test_a_unit_that_the_losses_chose_is_paid_for():
    table = drawn(validity.clusters_in_a_trait)
    chosen, given = ct.fit(table, **ROLES), ct.fit(table, **ROLES, unit="region", delta=0.005)
    assert chosen.certificate.risk.bound == pytest.approx(given.certificate.risk.bound)


def test_new_instances_of_a_used_day_certify_nothing():
    table = drawn(validity.daily_shocks)
    result = ct.fit(table, instance=["day", "store"], target="y").result
    more = drawn(validity.daily_shocks, 1).assign(store=table.store + 10**4)
    assert result.certify(more).certificate.risk.status == "not_made"
    half = more.assign(
        day=more.day.where(more.day < "2020-03-01", "1" + more.day.str[1:]).replace("1020-02-29", None)
    )
    assert result.certify(half.assign(day=half.day.str.replace("1020", "2024"))).certificate.risk.draws == 90


def test_copies_count_once():
    table = drawn(validity.clean)
    once = ct.fit(table, **ROLES).certificate.risk
    for copied in (pd.concat([table] * 2), pd.concat([table, table.assign(store=table.store + 9000)])):
        risk = ct.fit(copied, **ROLES).certificate.risk
        assert (risk.draws, risk.bound) == (
            pytest.approx(once.draws, abs=20),
            pytest.approx(once.bound, rel=0.15),
        )


def test_one_column_of_dates_is_the_order_and_two_are_asked_about():
    table = drawn(validity.drift)
    assert ct.fit(table, **ROLES).settings.data.roles.order == "date"
    for spelt in (pd.to_datetime(table.date).dt.strftime("%Y.%m.%d"), 43_831 + np.tile(np.arange(10), 400)):
        assert ct.fit(table.assign(date=spelt), **ROLES).settings.data.roles.order == "date"
    serial = table.drop(columns="date").assign(week_ending=spelt)
    assert ct.fit(serial, **ROLES).settings.data.roles.order == "week_ending"
    with pytest.raises(ct.InputError, match=r"'date', 'paid' hold dates.*`order`"):
        ct.fit(table.assign(paid=np.tile(days(10, "2021-01-01"), 400)), **ROLES)


@pytest.mark.parametrize("form", [np.asarray, np.exp, lambda last: last.rolling(2, 1).mean()])
def test_lags_hand_no_validation_target_to_the_model(form):
    table = drawn(validity.lags)
    fitted = ct.fit(table.assign(last=form(table["last"])), **ROLES)
    assert (fitted.settings.data.implied, fitted.held_out.tuned.unclipped_loss > 0.9) == (["sequence"], True)


@pytest.mark.parametrize("labels", [np.random.default_rng(0).permutation(150), pd.to_datetime(days(150))])
def test_a_parent_may_be_named_by_numbers_or_dates(labels):
    table = drawn(validity.clusters_in_the_id)
    assert ct.fit(table.assign(batch=labels[table.batch]), **ROLES).settings.data.roles.unit == ["batch"]


def test_losses_that_rise_with_a_measurement_are_no_clusters():
    rng = np.random.default_rng(0)
    age = rng.integers(20, 70, 900).repeat(10)
    table = stores(rng, 900, noise=rng.normal(0, age / 30)).assign(age=age)
    assert ct.fit(table, **ROLES).certificate.draw == "instance"


@pytest.mark.parametrize("columns", [1, 12])
def test_useless_weekly_columns_do_not_lower_the_reported_error(columns):
    rng, week = np.random.default_rng(0), np.tile(np.arange(24), 300)
    table = stores(rng, 300, 24, 2 * rng.normal(size=24)[week] + 0.5 * rng.normal(size=len(week))).assign(
        week=week
    )
    weather = {f"w{at}": rng.normal(size=24)[week] for at in range(columns)}
    plain, padded = (
        ct.fit(each, **ROLES, order="week").overview for each in (table, table.assign(**weather))
    )
    assert padded.overall.error > 0.9 * plain.overall.error


def test_the_screen_leads_with_the_errors_and_keeps_the_theorys_words_for_the_details():
    fitted = ct.fit(drawn(validity.clean), **ROLES)
    screen = " ".join(str(fitted).split())
    parts = (
        "Root mean square error of y",
        "own average",
        "predicted total",
        "Main effects on y",
        "Certificate",
    )
    assert sorted(parts, key=screen.index) == list(parts)
    assert [word for word in ("alpha", "α", "H =", "draw", "pilot") if word in screen] == []
    assert "H =" in fitted.details()
