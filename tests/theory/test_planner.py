import numpy as np
import pytest

from certune import InputError, theory
from certune._confidence import lower_confidence_bound

RIDGE = theory.Ridge(8, 40)


def certified_margin(losses, delta=0.05):
    return -lower_confidence_bound(-losses, -1.0, delta, (1 - losses.mean()) / losses.std()) - losses.mean()


def test_the_two_questions_invert_each_other():
    wanted = theory.plan(RIDGE, epsilon=0.1)
    assert (wanted.pdim_bound, wanted.instances, wanted.vacuous) == (100, 31_123, False)
    assert theory.plan(RIDGE, instances=31_123).epsilon <= 0.1 < theory.plan(RIDGE, instances=31_122).epsilon
    draws = wanted.held_out.instances
    assert theory.forecast(instances=draws).epsilon <= 0.1 < theory.forecast(instances=draws - 1).epsilon


def test_few_instances_are_vacuous():
    assert theory.plan(RIDGE, instances=100).vacuous


@pytest.mark.parametrize(("draws", "low"), [(20, 0.0), (500, 0.1), (20_000, 0.4)])
def test_forecast_equals_the_certificate_on_two_valued_losses(draws, low):
    losses = np.where(np.arange(draws) < draws // 10, 1.0, low)
    found = theory.forecast(instances=draws, delta=0.01, mean=losses.mean(), spread=losses.std())
    assert found.epsilon == pytest.approx(certified_margin(losses, 0.01), rel=1e-5)


@pytest.mark.parametrize("shape", [(1, 6), (0.3, 0.3), (8, 2), (40, 40)])
def test_forecast_is_close_and_cautious_on_other_losses(shape):
    losses = np.random.default_rng(1).beta(*shape, size=2_000)
    found = theory.forecast(instances=len(losses), mean=losses.mean(), spread=losses.std()).epsilon
    assert certified_margin(losses) <= found <= 1.4 * certified_margin(losses)
    assert found <= theory.forecast(instances=len(losses)).epsilon


def test_a_small_spread_needs_fewer_held_out_instances():
    narrow = theory.plan(RIDGE, epsilon=0.01, mean=0.2, spread=0.05)
    unknown = theory.plan(RIDGE, epsilon=0.01)
    assert narrow.instances == unknown.instances
    assert 20 * narrow.held_out.instances < unknown.held_out.instances


def test_extreme_questions():
    assert theory.forecast(epsilon=1e-6).instances > 10**12
    assert theory.forecast(instances=1).epsilon > 0.9
    assert theory.forecast(instances=10, mean=1.0, spread=0.0).epsilon == 0


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({}, "either epsilon"),
        ({"epsilon": 0.1, "instances": 5}, "either epsilon"),
        ({"epsilon": 0}, "epsilon is 0"),
        ({"epsilon": 10}, "share of the largest loss"),
        ({"instances": 10**30}, "at most"),
        ({"epsilon": 0.1, "delta": 0}, "delta is 0"),
        ({"epsilon": 0.1, "spread": 0.1}, "together"),
        ({"epsilon": 0.1, "mean": 2, "spread": 0.1}, "mean is 2"),
    ],
)
def test_bad_questions(question, message):
    with pytest.raises(InputError, match=message):
        theory.plan(RIDGE, **question)
