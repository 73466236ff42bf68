"""The minimiser, the regret and the uniform bound from pieces and from a finite space's table."""

import itertools
import json
import math
from functools import partial

import numpy as np
import pytest

from certune import InputError
from certune._certify.exhaustive import exact_regret, exact_uniform
from certune._confidence import lower_confidence_bound
from certune.exact._curve import Curve
from certune.exact._steps import Table


def curve_of(loss, instances, low=0, high=1, floor=0, clip=1, draws=None):
    losses = {str(at): partial(loss, each) for at, each in enumerate(instances)}
    return Curve.trace(losses, low, high, floor, clip, draws)


def misses(centre, x):
    return abs(x - centre) > 0.25


def table_of(curve, centres):
    """Each distinct vector of losses, from the ends of the windows themselves."""
    ends = np.unique(np.clip([0, 1, *(centres - 0.25), *(centres + 0.25)], 0, 1))
    points = np.sort([*ends, *(ends[1:] + ends[:-1]) / 2])
    assert curve.cells == len(points)
    return 1.0 * misses(centres, points[:, None])


def test_the_minimiser_and_the_regret_are_those_of_trying_everything():
    centres = np.random.default_rng(0).integers(0, 2**10, 120) / 2**10
    curve = curve_of(misses, centres)
    tuning, held_out = curve.take(np.arange(120) < 50), curve.take(np.arange(120) >= 50)
    best, least = tuning.minimiser(), table_of(tuning, centres[:50]).mean(axis=1).min()
    assert misses(centres[:50], best).mean() == least
    assert least - 1e-10 < tuning.least() <= least
    rows = table_of(held_out, centres[50:])
    truth = -min(lower_confidence_bound(row - misses(centres[50:], best), -1, 0.05) for row in rows)
    assert truth - 1e-8 <= exact_regret(held_out, best, 0.05).bound <= truth * 1.001


def test_a_single_point_wins_only_if_a_float_reaches_it():
    at_a_float = curve_of(lambda c, x: 0 if x == 0.3 else 1 - (x > c) / 2, [0.5, 0.7])
    assert at_a_float.minimiser() == 0.3
    by_rounding = curve_of(lambda c, x: 0 if 3 * x == 1 else 1 - (x > c) / 2, [0.5, 0.7])
    assert by_rounding.losses(best := by_rounding.minimiser()).tolist() == [0, 0]
    assert "rounding" in exact_uniform(by_rounding, best, 0.05).risk.reason
    never = curve_of(lambda c, x: 0 if x * x == 2 else 1 - (x > c) / 2, [0.5, 0.7], high=2)
    assert never.losses(best := never.minimiser()).tolist() == [0.5, 0.5]
    assert exact_uniform(never, best, 0.05).excess.eta == pytest.approx(0.5)


def test_two_instances_that_turn_together_leave_no_gap_between_them():
    curve = curve_of(lambda turned, x: (4**x < 9) if turned else (2**x >= 3), [True, False], high=3)
    assert (curve.cells, curve.least()) == (5, pytest.approx(0.5))


def test_of_equal_minima_the_widest_is_taken():
    assert 0.6 < curve_of(lambda _, x: not (0.1 <= x <= 0.2 or 0.5 < x < 0.9), [0]).minimiser() < 0.8


@pytest.mark.parametrize(
    ("loss", "best"),
    [
        (lambda c, x: (x - c) ** 2, np.mean),
        (lambda c, x: abs(x - c), np.median),
        (lambda c, x: np.exp(x - c) - x, lambda c: -np.log(np.exp(-c).mean())),
        (lambda c, x: x / 2 if x > c else 3, np.max),
    ],
)
def test_losses_that_vary_are_minimised_in_closed_form(loss, best):
    centres = np.random.default_rng(1).uniform(0.2, 0.8, 15)
    curve = curve_of(loss, centres, floor=-1, clip=2)
    found = curve.minimiser()
    assert found == pytest.approx(best(centres), abs=1e-10)
    assert 0 <= exact_uniform(curve, found, 0.05).excess.eta < 1e-9
    rows = [curve.losses(x) - curve.losses(found) for x in np.linspace(0, 1, 60)]
    on_a_grid = -min(lower_confidence_bound(row, -3, 0.05) for row in rows)
    assert on_a_grid <= exact_regret(curve, found, 0.05).bound <= on_a_grid + 0.05


def test_a_steep_limit_counts_in_the_least_loss():
    curve = curve_of(lambda _, x: (2 - x * x) ** 0.1 if x * x < 2 else 1, [0], low=1, high=2)
    assert curve.least() <= 0 < curve.losses(curve.minimiser())[0] < 0.2


def test_the_uniform_bound_covers_the_rademacher_complexity_and_is_massarts():
    centres = np.random.default_rng(2).integers(0, 64, 12) / 64
    curve = curve_of(misses, centres)
    rows, signs = table_of(curve, centres), np.array(list(itertools.product([-1, 1], repeat=12)))
    uniform = exact_uniform(curve, curve.minimiser(), 0.05)
    confidence = math.sqrt(math.log(20) / 24)
    used = (uniform.risk.bound - uniform.risk.loss - 2 * confidence) / 2
    assert (rows @ signs.T).max(axis=0).mean() / 12 <= used <= math.sqrt(math.log(len(rows)) / 24) + 1e-8
    assert uniform.excess.bound == pytest.approx(2 * used + 3 * confidence)


def test_the_statements_hold_on_a_known_population():
    """The centres are uniform on 0 to 1/2, so the risk is 2·|x − 1/4|, up to 1."""
    rng, tightest = np.random.default_rng(3), math.inf
    for _ in range(8):
        curve = curve_of(misses, rng.uniform(0, 0.5, 150))
        for x in (0.1, 0.4, 0.6):
            risk, uniform = 2 * abs(x - 0.25), exact_uniform(curve, x, 0.05)
            regret = exact_regret(curve, x, 0.05).bound
            assert min(uniform.risk.bound, uniform.excess.bound, regret) >= risk - 0.02
            assert uniform.risk.bound >= risk
            tightest = min(tightest, regret - risk)
    assert tightest < 0.1


def test_a_finite_space_is_certified_by_enumeration():
    rng, risks, wrong = np.random.default_rng(4), np.linspace(-0.2, 0.2, 6), 0
    for _ in range(200):
        losses = np.where(rng.random((6, 80)) < (risks[:, None] + 1) / 2, 1.0, -1.0)
        tuning, held_out = Table(losses[:, :40], -1, 1), Table(losses[:, 40:], -1, 1)
        row = tuning.minimiser()
        uniform, regret = exact_uniform(tuning, row, 0.2), exact_regret(held_out, row, 0.2)
        wrong += np.array([uniform.risk.bound - 0.2, uniform.excess.bound, regret.bound]) < risks[row] + [
            -0.2,
            0.2,
            0.2,
        ]
    assert wrong.max() <= 40
    assert uniform.risk.bound == pytest.approx(
        losses[:, :40].mean(axis=1).min() + 2 * math.sqrt(math.log(30) / 80)
    )
    truth = -min(lower_confidence_bound(each - losses[row, 40:], -2, 0.2) for each in losses[:, 40:])
    assert regret.bound == pytest.approx(truth, rel=1e-3)


def test_a_unit_counts_once_and_its_losses_are_clipped_first():
    draws = np.array([0, 0, 0, 1])
    curve = curve_of(lambda c, x: 9 * (x > 0.5) if c else 0.9 * (x <= 0.5), [1, 1, 0, 0], draws=draws)
    table = Table(np.array([[0, 0, 0.9, 0.9], [9, 9, 0, 0]]), 0, 1, draws)
    assert curve.losses(curve.minimiser()) == pytest.approx([2 / 3, 0])
    assert table.losses(table.minimiser()) == pytest.approx([2 / 3, 0])
    assert (curve.draws, curve.least(), table.least()) == (2, pytest.approx(1 / 3), pytest.approx(1 / 3))


def test_too_few_draws_make_no_statement():
    for losses, setting in ((curve_of(misses, [0.5]).take([False]), 0.5), (Table(np.zeros((3, 0)), 0, 1), 0)):
        assert exact_regret(losses, setting, 0.05).status == "not_made"
        assert exact_uniform(losses, setting, 0.05).excess.status == "not_made"


def test_the_plot_is_plain_and_holds_the_whole_curve():
    centres = np.random.default_rng(5).uniform(0, 1, 200)
    plot = json.loads(json.dumps(curve_of(misses, centres).plot(40)))
    assert (len(plot["x"]) <= 40, plot["x"][0], plot["x"][-1]) == (True, 0, 1)
    for x in np.random.default_rng(6).uniform(0, 1, 300):
        at = np.searchsorted(plot["x"], x) - 1
        assert plot["low"][at] - 1e-9 <= misses(centres, x).mean() <= plot["high"][at] + 1e-9
    assert curve_of(misses, [0.5]).plot() == {
        "x": [0, 0.25, 0.75, 1],
        "at": [1, 0, 0, 1],
        "low": [1, 0, 1],
        "high": [1, 0, 1],
    }


def test_an_instance_that_escapes_is_named():
    with pytest.raises(InputError, match=r"instance '1': .*needs a float"):
        curve_of(lambda escapes, x: float(x) if escapes else x, [False, True])
