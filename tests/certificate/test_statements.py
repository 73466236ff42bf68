"""The statements on populations whose risk is known."""

import numpy as np
import pytest
from scipy import stats

import certune as ct
from certune._confidence import bets, lower_confidence_bound
from certune._wording import at_least, at_most, confidence

DELTA = 0.1
POPULATIONS = {  # values in [0, 1], and their chances
    "coin": ([0, 1], [0.5, 0.5]),
    "rare disaster": ([0.01, 1], [0.97, 0.03]),
    "rare success": ([0, 1], [0.04, 0.96]),
    "skewed": (np.linspace(0, 1, 21) ** 5, np.full(21, 1 / 21)),
}


@pytest.mark.parametrize("draws", [10, 40, 400])
@pytest.mark.parametrize("population", POPULATIONS)
def test_risk_and_gains_are_violated_no_more_often_than_delta(population, draws):
    values, chances = POPULATIONS[population]
    rng, mean, runs = np.random.default_rng(draws), np.dot(values, chances), 150
    wrong_risk = wrong_gain = 0
    for _ in range(runs):
        losses, other = rng.choice(values, (2, draws), p=chances)
        found = ct.certify(
            losses, clip=1, baselines={"same": other, "flat": np.full(draws, 0.3)}, delta=DELTA
        )
        wrong_risk += found.risk.bound < mean
        wrong_gain += found.gain.same.bound > 0 or found.gain.flat.bound > 0.3 - mean
    assert max(wrong_risk, wrong_gain) <= DELTA * runs


@pytest.mark.parametrize("draws", [1, 3, 10, 60])
def test_the_exact_chance_of_a_violation_is_below_delta_for_every_coin(draws):
    bounds = np.array(
        [lower_confidence_bound(np.arange(draws) < heads, 0, DELTA) for heads in range(draws + 1)]
    )
    chances = [
        stats.binom.pmf(np.arange(draws + 1), draws, bias)[bounds > bias].sum()
        for bias in np.linspace(0, 1, 401)
    ]
    assert 0 < max(chances) <= DELTA


def test_the_bound_is_where_the_wealth_crosses_and_is_not_slack():
    values = np.random.default_rng(0).beta(2, 8, 2000)
    bound, (fractions, weights) = lower_confidence_bound(values, 0, 0.05), bets(2000, 0.05)
    wealth = weights @ np.prod(1 + fractions[:, None] * (values / bound - 1), axis=1)
    assert 20 <= wealth < 20.001
    assert values.mean() - bound < 3.5 * stats.sem(values)


def test_units_count_once_and_folds_are_clipped_first():
    losses = np.random.default_rng(1).exponential(1, (30, 3))
    once = ct.certify(np.minimum(losses, 2).mean(axis=1), clip=2)
    copies = ct.certify(losses.repeat(4, axis=0), clip=2, units=np.arange(30).repeat(4))
    assert (copies.risk.draws, copies.risk.bound) == (30, pytest.approx(once.risk.bound))


def test_what_is_not_shown_is_not_called_certified():
    assert ct.certify([0.1] * 9, clip=1).risk.status == "not_made"
    assert ct.certify([5.0] * 50, clip=1).risk.status == "vacuous"
    gains = ct.certify([0.5] * 99, clip=1, baselines={"worse": [0.9] * 99, "better": [0.4] * 99}).gain
    assert (gains.worse.status, gains.worse.delta, gains.better.status) == ("certified", 0.025, "vacuous")


def test_the_approximate_interval_is_students():
    losses, other = np.random.default_rng(2).random((2, 25))
    interval = ct.certify(losses, clip=1, baselines={"b": other}).gain.b.approximate_interval
    assert interval == pytest.approx(list(stats.ttest_rel(other, losses).confidence_interval()))


def test_displayed_bounds_round_to_the_safe_side():
    assert (at_most(1.23401), at_least(1.23499), at_least(-1.23401)) == ("1.235", "1.234", "-1.235")
    assert (at_most(99_990.1), at_most(1.00001e-9), confidence(0.05 / 3)) == (
        "100,000",
        "1.001e-9",
        "98.3333%",
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"losses": [1, -1]}, "cannot be negative"),
        ({"losses": [1, np.nan]}, "must be finite"),
        ({"clip": 0}, "clip must be a positive"),
        ({"delta": 1}, "delta must be"),
        ({"baselines": {"b": [1]}}, "has 1 entries"),
        ({"units": [1, 2, 3]}, "has 3 entries"),
    ],
)
def test_faulty_input_is_refused(options, message):
    with pytest.raises(ct.InputError, match=message):
        ct.certify(**{"losses": [1, 2], "clip": 1, **options})
