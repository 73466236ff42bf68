"""Intervals and standard errors, on populations that are known."""

import warnings

import numpy as np
import polars as pl
import pytest
from scipy import stats

import certune as ct
from certune._design.predictive import Counts

LINEAR = {"shared": "linear"}


def panel(count, seed, rows=12, family="gaussian"):
    """Noise that is heavy-tailed, differs by instance, and is shared by an instance's rows."""
    rng = np.random.default_rng(seed)
    owner, x = np.repeat(np.arange(count), rows), rng.normal(size=(count * rows, 2))
    score = (x * rng.normal([1, -0.5], 0.5, (count, 2))[owner]).sum(axis=1) + rng.normal(size=count)[owner]
    size = np.exp(rng.normal(0, 0.7, count))[owner]
    y = (
        score + size * rng.standard_t(4, len(x))
        if family == "gaussian"
        else rng.poisson(np.exp(score / 2 + 1) * rng.gamma(3, 1 / 3, len(x)))
    )
    part = np.where(np.arange(len(x)) % rows < 8, "train", "validation")
    return pl.DataFrame({"id": owner + 10**6 * seed, "a": x[:, 0], "b": x[:, 1], "y": y, "part": part}), size


def tuned(model, frame, **options):
    return ct.tune(model, ct.Instances.from_frame(frame, instance="id", target="y", split="part"), **options)


def coverage(result, frame, level):
    later = frame.filter(part="validation")
    limits = result.fit(frame.filter(part="train")).predict_interval(later, level)
    return later.select(pl.col("y").is_between(*map(pl.Series, limits.T)).mean()).item(), limits


def test_the_coverage_statement_is_violated_no_more_often_than_delta():
    fresh, runs = panel(6000, 999)[0], 25
    seen = np.array(
        [
            coverage(tuned(ct.Ridge(), panel(250, seed)[0], delta=0.2, holdout=0.6), fresh, 0.8)[0]
            for seed in range(runs)
        ]
    )
    assert (seen < 0.8).sum() <= 0.2 * runs
    assert seen.mean() < 0.86


@pytest.mark.parametrize(
    "model", [ct.Ridge(), ct.GroupLasso(shrink_to="pooled"), ct.Hierarchical(**LINEAR)], ids=repr
)
def test_widths_follow_the_noise_and_the_leverage(model):
    result, (fresh, size) = tuned(model, panel(1500, 1)[0]), panel(3000, 2)
    assert result.certificate.coverage.status == "certified"
    share, limits = coverage(result, fresh, 0.9)
    assert 0.9 <= share <= 0.94
    assert stats.spearmanr(np.diff(limits)[:, 0], size[fresh["part"] == "validation"]).statistic > 0.6
    near, far = np.diff(
        result.fit(fresh.head(12)).predict_interval(fresh.head(2).with_columns(a=0, b=pl.Series([0, 4])))
    )
    assert far > 1.05 * near


def test_counts_get_whole_limits_that_cover():
    result = tuned(ct.Hierarchical(family="poisson", **LINEAR), panel(800, 1, family="poisson")[0])
    share, limits = coverage(result, panel(2000, 2, family="poisson")[0], 0.9)
    assert 0.9 <= share <= 0.95
    assert limits.min() == 0
    assert not (limits % 1).any()


@pytest.mark.parametrize("width", [0.1, 1.0, 2.5])
def test_a_count_is_inside_its_limits_just_when_the_width_is_what_it_needs(width):
    rng = np.random.default_rng(0)
    mean = np.exp(rng.normal(1, 2, 500))
    law, target = Counts(mean, np.sqrt(mean * rng.uniform(0.5, 4, 500))), 1.0 * rng.poisson(mean)
    low, high = law.limits(width).T
    np.testing.assert_array_equal((low <= target) & (target <= high), law.needed(target) < width)


def test_without_enough_draws_or_rows_an_interval_is_called_approximate():
    frame = panel(400, 1)[0]
    fitted = tuned(ct.Hierarchical(**LINEAR), frame).fit(frame)
    with warnings.catch_warnings(action="error"):
        known = fitted.predict_interval(frame.head(1))
    with pytest.warns(UserWarning, match="approximate.*1,000 independent held-out"):
        fitted.predict_interval(frame, 0.99)
    with pytest.warns(UserWarning, match="approximate for 1 row"):
        unseen = fitted.predict_interval(frame.head(1).with_columns(id=-1))
    assert np.isfinite([known, unseen]).all()
    assert tuned(ct.Ridge(), panel(100, 1)[0]).certificate.coverage.status == "not_made"


def test_the_shape_comes_from_the_tuning_draws_alone():
    frame = panel(500, 1)[0]
    first = tuned(ct.Ridge(), frame)
    held_out = first.losses.filter(role="held_out")["id"].cast(pl.Int64).implode()
    second = tuned(
        ct.Ridge(),
        frame.with_columns(
            y=pl.when(pl.col("id").is_in(held_out)).then(3 * pl.col("y").pow(2)).otherwise("y")
        ),
    )
    assert first.intervals.shape == second.intervals.shape
    assert first.intervals.widths != second.intervals.widths


def test_classes_have_no_intervals():
    frame = panel(60, 1)[0].with_columns(pl.col("y") > 0)
    with pytest.raises(ct.InputError, match="Classes have no"):
        tuned(ct.CostSensitiveSVM(), frame).fit(frame).predict_interval(frame)


def test_with_many_rows_standard_errors_are_those_of_least_squares():
    rng = np.random.default_rng(0)
    x = rng.normal([5, -20], [2, 10], (20, 2000, 2))
    y = x @ [1, 0.3] + rng.normal(0, 3, (20, 2000))
    data = ct.Instances.from_arrays(x, y)
    table = ct.tune(ct.Ridge(), data, bounds=(1e-3, 1e-2)).fit(data).coefficients(errors=True)
    design = np.column_stack([x[0], np.ones(2000)])
    squares = np.linalg.lstsq(design, y[0])[1][0]
    expected = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * squares / 1997)
    np.testing.assert_allclose(table.select("^.*approximate error.*$").row(0), expected, rtol=2e-3)


def test_hierarchical_errors_and_spreads_recover_a_known_prior():
    rng, count = np.random.default_rng(0), 1500
    slopes, owner, x = (
        rng.normal(0.2, 0.05, count),
        np.repeat(np.arange(count), 8),
        rng.normal(30, 10, count * 8),
    )
    y = 50 + slopes[owner] * (x - 30) + rng.normal(size=count)[owner] + rng.normal(size=len(x))
    frame = pl.DataFrame({"id": owner, "x": x, "y": y})
    fitted = ct.tune(
        ct.Hierarchical(**LINEAR), ct.Instances.from_frame(frame, instance="id", target="y")
    ).fit(frame)
    table, effect = fitted.coefficients(errors=True), fitted.effects().row(0, named=True)
    assert 0.85 < ((table["x"] - slopes) / table["x (approximate error)"]).std() < 1.2
    assert effect == {
        "feature": "x",
        "mean": pytest.approx(0.2, abs=0.01),
        "spread": pytest.approx(0.05, rel=0.2),
    }


def test_a_traits_effect_is_given_in_its_own_units():
    frame = panel(600, 0)[0].with_columns(area=100.0 * (pl.col("id") % 7))
    frame = frame.with_columns(y=pl.col("y") + 0.01 * pl.col("area"))
    result = tuned(ct.Hierarchical(**LINEAR), frame)
    found = result.fit(frame).effects().filter(feature="area")["mean"].item()
    assert found == pytest.approx(0.01, rel=0.12)
    assert (result.overview.effects[0]["name"], result.overview.effects[0]["mean"]) == ("area", found)
