"""Win rates, tails, bets that are chosen beforehand, and a user's own baselines."""

import math

import numpy as np
import polars as pl
import pytest
from samples import GROUPS, described, labelled, stores
from scipy import stats

import certune as ct
from certune._confidence import lower_confidence_bound

DELTA = 0.1


@pytest.mark.parametrize("expected", [0.0, 0.3, 5.0, 1e6])
def test_any_favoured_bet_keeps_the_exact_chance_of_a_violation_below_delta(expected):
    heads = np.arange(41)
    bounds = np.array([lower_confidence_bound(np.arange(40) < each, 0, DELTA, expected) for each in heads])
    chances = [stats.binom.pmf(heads, 40, bias)[bounds > bias].sum() for bias in np.linspace(0, 1, 401)]
    assert 0 < max(chances) <= DELTA


@pytest.mark.parametrize("draws", [30, 300])
def test_win_rates_and_tails_are_violated_about_as_often_as_delta_allows(draws):
    rng, runs, wrong = np.random.default_rng(draws), 400, np.zeros(2)
    for _ in range(runs):
        losses = rng.exponential(size=draws)
        found = ct.certify(losses, clip=0.5, baselines={"flat": np.full(draws, 1.2)}, delta=DELTA)
        wrong += (
            found.gain.flat.win_rate.bound > stats.expon.cdf(1.2),
            found.tail.bound < stats.expon.ppf(0.9),
        )
    assert ((0.02 * runs < wrong) & (wrong <= 1.3 * DELTA * runs)).all()


def test_the_win_rate_is_clopper_and_pearsons_and_ties_are_no_wins():
    found = ct.certify(np.ones(50), clip=9, baselines={"other": [2.0] * 35 + [1 + 1e-15] * 15}).gain.other
    exact = stats.binomtest(35, 50, alternative="greater").proportion_ci(0.95).low
    assert found.win_rate.bound == pytest.approx(exact)
    assert found.status == "vacuous"


def test_a_tail_needs_enough_draws():
    assert ct.certify(np.arange(28), clip=9).tail.reason == "It takes at least 29 held-out draws."
    assert ct.certify(np.arange(29), clip=9).tail.bound == 28


@pytest.mark.parametrize("draws", [30, 100, 1001])
def test_the_tail_is_the_first_order_statistic_that_the_exact_binomial_allows(draws):
    place = int(ct.certify(np.arange(draws), clip=9).tail.bound)
    chances = [math.comb(draws, below) * 9**below for below in range(draws + 1)]  # in 10**draws
    assert 20 * sum(chances[place + 1 :]) <= 10**draws < 20 * sum(chances[place:])


def test_negative_losses_are_positive_ones_moved():
    losses, other = np.random.default_rng(0).uniform(0, [[1], [2]], (2, 200))
    plain = ct.certify(losses, clip=0.9, baselines={"other": other})
    moved = ct.certify(losses - 5, clip=-4.1, baselines={"other": other - 5}, floor=-5)
    assert moved.risk.bound == pytest.approx(plain.risk.bound - 5)
    assert moved.gain.other.bound == pytest.approx(plain.gain.other.bound)
    assert (plain.unclipped_loss, plain.clipped_share) == (losses.mean(), (losses > 0.9).mean())
    assert f"affects {(losses > 0.9).mean():.1%}" in str(plain)
    assert "Gain over other (95% confidence): The expected clipped loss is lower by at least" in str(plain)
    with pytest.raises(ct.InputError, match="as `floor`"):
        ct.certify(losses - 5, clip=1)


@pytest.fixture(scope="module")
def frame():
    table = labelled(stores(400)).drop("chain")
    return table.with_columns(guess=pl.col("sales") + np.random.default_rng(1).normal(0, 4, len(table)))


def test_a_column_of_predictions_is_scored_on_the_validation_rows_and_is_no_feature(frame, tmp_path):
    result = ct.tune(ct.Ridge(shrink_to="pooled"), described(frame, split="part"), baselines=["Guess"])
    assert "guess" not in result.alpha
    errors = (
        frame.filter(part="validation")
        .group_by("store")
        .agg(own=(pl.col("guess") - pl.col("sales")).pow(2).mean())
    )
    both = result.losses.filter(role="held_out").join(errors, on="store")
    np.testing.assert_allclose(both["guess_unclipped"], both["own"])
    assert result.certificate.gain.guess.status == "certified"
    assert "must not have been fitted on the rows" in " ".join(str(result).split())
    result.save(tmp_path)
    loaded = ct.load(tmp_path)
    assert len(loaded.fit(frame.drop("guess")).coefficients()) == 400
    fresh = labelled(stores(50, seed=1, first=400)).with_columns(guess=pl.col("sales") + 2)
    assert loaded.certify(fresh).held_out.guess.unclipped_loss == pytest.approx(4)


@pytest.mark.parametrize(
    ("change", "column", "message"),
    [
        (
            {"guess": pl.when(pl.col("store") != "s3").then("guess")},
            "guess",
            "has no value for . of the rows",
        ),
        ({"pooled": pl.col("guess")}, "pooled", "Rename the column"),
        ({}, "sales", "cannot be a baseline"),
    ],
)
def test_baselines_that_cannot_be_scored_are_refused(frame, change, column, message):
    with pytest.raises(ct.InputError, match=message):
        ct.tune(ct.Ridge(GROUPS), described(frame.with_columns(**change), split="part"), baselines=column)


def test_fresh_draws_that_refute_the_bound_withdraw_it():
    result = ct.tune(ct.Ridge(GROUPS), described(stores(400)))
    fresh = stores(200, seed=1, first=400)
    same = result.certify(fresh)
    assert not any("population" in each for each in same.warnings)
    assert same.certificate.uniform == result.certificate.uniform
    noisy = stores(200, seed=2, first=600)
    changed = same.certify(
        noisy.with_columns(pl.col("sales") + np.random.default_rng(0).normal(0, 5, len(noisy)))
    )
    assert changed.warnings[0].startswith("The population has changed.")
    assert changed.certificate.uniform.risk.bound is None
    assert "This is look 3" in str(changed)


@pytest.mark.parametrize("shared_noise", [0, 1])
def test_an_id_column_by_which_losses_cluster_becomes_the_unit(shared_noise):
    frame = stores(300).with_columns(day=(pl.col("store").str.slice(1).cast(pl.Int64) % 30))
    rng = np.random.default_rng(0)
    noise = rng.normal(0, np.exp(shared_noise * rng.normal(0, 1, 30))[frame["day"]])
    data = ct.Instances.from_frame(
        frame.with_columns(pl.col("sales") + noise), instance=["day", "store"], target="sales"
    )
    result = ct.tune(ct.Ridge(GROUPS), data)
    assert result.settings.data.roles.unit == (["day"] if shared_noise else None)
    assert (result.certificate.risk.draws < 30) == shared_noise


@pytest.mark.parametrize(("rows", "warns"), [(7, True), (30, False)])
def test_free_coefficients_near_the_row_count_are_warned_of(rows, warns):
    rng = np.random.default_rng(0)
    data = ct.Instances.from_arrays(rng.normal(size=(60, rows, 7)), rng.normal(size=(60, rows)))
    result = ct.tune(ct.Ridge({"last": [6]}, unpenalized=list(range(6))), data)
    assert any("7 unpenalised coefficients" in each for each in result.warnings) == warns
