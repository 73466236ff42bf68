"""The filter against a dense Gaussian solve, and the gradients against finite differences."""

import numpy as np
import pytest
from autograd.misc import flatten
from series_samples import ROLES, fit, table

import certune as ct
from certune._models.series import training
from certune._models.series.seasons import Seasons
from certune._solvers.series import filtering

PERIODS, STEPS = 30, 5
DISCOUNTS = np.array([1, 0.95, 0.8])


def problem(threshold):
    random = np.random.default_rng(0)
    waves = Seasons((4.0, 9.5)).waves(np.arange(PERIODS + STEPS))
    system = random.uniform(0.2, 0.9, (2 * (4 + waves.shape[1]) + 3, 8))
    values, lengths = random.normal(size=(5, PERIODS)).cumsum(axis=1), np.array([30, 30, 12, 1, 20])
    values[1, [3, 10, 11, 12, 29]] = values[4, 20] = np.nan
    for row, length in zip(values, lengths, strict=True):
        row[:-length] = np.nan
        row -= row[-length]
    settings = random.uniform(1, 3, (5, filtering.SETTINGS, 8)) * np.array([1, threshold, 1])[:, None]
    return system, settings, filtering.Histories(values, lengths, waves, DISCOUNTS, STEPS)


def joint(system, drift, waves):
    """The mean and the covariance of all values, from the model's equations."""
    n = 4 + waves.shape[1]
    move = np.diag([1, 1, *system[-2:], *np.ones(n - 4)])
    move[0, 1:3] = 1
    loadings, state, mean = [], np.hstack([np.eye(n), np.zeros((n, n * len(waves)))]), []
    for t, wave in enumerate(waves):
        loadings.append(np.array([1, 0, 0, 1, *wave]) @ state)
        mean.append(loadings[-1][1] * drift)
        state = move @ state
        state[:, n * (t + 1) : n * (t + 2)] += np.eye(n)
    variances = np.append(system[:n], np.tile(system[n : 2 * n], len(waves)))
    loadings = np.array(loadings)
    return np.array(mean), loadings * variances @ loadings.T + system[2 * n] * np.eye(len(waves))


def test_the_filter_is_the_gaussian_posterior_with_gaps_too():
    system, settings, histories = problem(threshold=1e14)
    found = filtering.parts(filtering.filtered(system, settings, histories, True), STEPS)
    for at, length in enumerate(histories.lengths):
        y = histories.values[at, -length:]
        seen, ahead = np.flatnonzero(~np.isnan(y)), length + np.arange(STEPS)
        for model in (0, 7):
            mean, covariance = joint(system[:, model], settings[at, 0, model], histories.waves)
            past, errors = covariance[np.ix_(seen, seen)], y[seen] - mean[seen]
            gain = np.linalg.solve(past, covariance[np.ix_(seen, ahead)]).T
            left = covariance[ahead, ahead] - (gain * covariance[np.ix_(ahead, seen)]).sum(axis=1)
            assert found.means[at, :, model] == pytest.approx(mean[ahead] + gain @ errors)
            assert found.variances[at, :, model] == pytest.approx(left)
            assert found.squares[at, 0, model] == pytest.approx(
                errors @ np.linalg.solve(past, errors), abs=1e-9
            )
            later = np.linalg.slogdet(past)[1] - np.log(past[0, 0])
            assert found.determinants[at, 0, model] == pytest.approx(later, abs=1e-9)


def test_the_filters_slopes_are_its_finite_differences():
    system, settings, histories = problem(threshold=1)
    outer = np.random.default_rng(1).normal(size=filtering.filtered(system, settings, histories, False).shape)
    slopes = filtering.slopes(system, settings, histories, outer)
    for array, found in zip((system, settings), slopes, strict=True):
        for place in np.ndindex(array.shape[:-1]):
            sides = []
            for change in (1e-6, -1e-6):
                array[place] += change
                sides.append(
                    (filtering.filtered(system, settings, histories, False) * outer).sum(axis=(0, 1))
                )
                array[place] -= change
            assert found[place] == pytest.approx((sides[0] - sides[1]) / 2e-6, rel=1e-5, abs=1e-5)


def test_the_hypergradient_is_the_losss_finite_difference():
    random = np.random.default_rng(2)
    means = np.exp(random.normal(0, 2, (30, 1)) + np.sin(np.arange(40) * np.pi / 2))
    data = table(random.poisson(means) * random.uniform(1, 2, means.shape), "QS")
    learned = fit(data).restored()
    reader = learned.reader(ct.Instances.from_frame(data, **ROLES), fit(data).record.settings.data)
    windows = learned.validation(reader.source.load(reader.request))
    criterion, every = training.Criterion(learned, windows, *learned.inputs(windows)), np.arange(30)
    gradient = criterion(learned.parameters, every)[1]
    for name, own in learned.parameters.items():
        direction = {
            key: random.normal(size=each.shape) * (key == name) for key, each in learned.parameters.items()
        }
        up, down = (
            criterion(learned.parameters | {name: own + size * direction[name]}, every)[0].mean()
            for size in (1e-6, -1e-6)
        )
        assert up != down, name
        assert gradient @ flatten(direction)[0] == pytest.approx((up - down) / 2e-6, rel=1e-3, abs=1e-7), name
