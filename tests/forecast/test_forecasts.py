"""Real series' troubles, on populations whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from series_samples import fit, parted, steady, table

LEVELS = (0.001, 0.1, 0.5, 0.9, 0.999)


@pytest.fixture(scope="module")
def odd():
    values = steady(150, 70)
    values[0], values[1], values[2] = 0, 7, values[2] - 100
    values[3, -5], values[4, -1] = 1e5, 1e4
    values[5, -6:] *= 3
    values[6, -15:] *= 0.2
    values[7, :-1] = values[8] = values[9, -5:] = values[10, 30:] = values[11, 20:60] = values[12, ::2] = (
        np.nan
    )
    values[13] *= 1e12
    values[14] *= 1e-9
    values[15] = 2 * np.arange(70) + 0.5
    data = table(values)
    return fit(data[data.y.notna() | (data.id == 8)]).forecast(quantiles=LEVELS).set_index("id"), data.t.max()


@pytest.mark.parametrize(
    ("series", "expected"),
    [(0, 0), (1, 7), (3, 100), (4, 100), (5, 300), (6, 20), (7, 100), (8, 100), (9, 100), (10, 100), (11, 100),
     (12, 100), (13, 1e14), (14, 1e-7), (15, 143.5)],
)  # fmt: skip
def test_an_odd_series_gets_its_own_level(odd, series, expected):
    own = odd[0].loc[series]
    assert [own["mean"].mean(), own["q0.5"].mean()] == pytest.approx([expected] * 2, rel=0.12, abs=1e-12)
    assert (own["q0.9"] - own["q0.1"]).max() <= 3 * expected


def test_quantiles_rise_and_only_a_signed_series_goes_below_zero(odd):
    found = odd[0].iloc[:, 1:]
    assert (np.diff(found.iloc[:, 1:], axis=1) >= 0).all()
    assert set(found.index[(found < 0).any(axis=1)]) == {2}


def test_a_late_series_is_forecast_with_the_rest_and_an_ended_one_from_its_end(odd):
    first, week = odd[0].groupby("id").t.min(), pd.Timedelta(weeks=1)
    assert (first.drop(10) == odd[1] + week).all()
    assert first[10] == odd[1] - 39 * week


POPULATIONS = {
    "counts": lambda random, size: random.poisson(size),
    "rare": lambda random, size: 20 * random.poisson(size / 20),
    "lumpy": lambda random, size: (
        10 * size * (random.random(size.shape) < 0.1) * random.gamma(2, 0.5, size.shape)
    ),
    "skewed": lambda random, size: size * np.exp(random.normal(-0.5, 1, size.shape)),
    "peaks": lambda random, size: (
        size / 1.2 * (random.normal(1, 0.1, size.shape) + 10 * (random.random(size.shape) < 0.02))
    ),
}


@pytest.mark.parametrize("name", POPULATIONS)
def test_means_add_up_and_quantiles_hold(name):
    random = np.random.default_rng(1)
    size = np.exp(random.normal(0, 0.7, (800, 1))) * np.ones(54)
    history, later = parted(table(POPULATIONS[name](random, size)))
    found = fit(history).forecast(quantiles=(0.1, 0.9, 0.97))
    assert found["mean"].sum() == pytest.approx(4 * size[:, 0].sum(), rel=0.07)
    for level in (0.1, 0.9, 0.97):
        quantile, y = found[f"q{level}"], later.y.to_numpy()
        assert (y < quantile).mean() - 0.03 < level < (y <= quantile).mean() + 0.03
        assert (quantile % 1 == 0).all() == (name in ("counts", "rare")) or not quantile.any()


def test_short_and_new_series_borrow_a_size_and_a_season_from_their_traits():
    random = np.random.default_rng(2)
    kind = random.integers(0, 3, 200)
    means = (10 * 5.0**kind)[:, None] * np.exp(
        0.5 * np.sin(2 * np.pi * (np.arange(52) / 12 + kind[:, None] / 3))
    )
    history, later = parted(table(means * np.exp(random.normal(0, 0.2, means.shape)), "MS", kind=kind))
    is_kept = (history.id >= 30) | ((history.id >= 15) & (history.t >= history.t.unique()[-2]))
    found = fit(history[is_kept]).forecast(later.drop(columns="y"))
    errors = np.abs(np.log(found["q0.5"] / means[:, -4:].ravel()))
    assert max(errors[found.id < 15].mean(), errors[found.id.between(15, 29)].mean()) < 0.15


def test_an_absent_period_is_unknown_unless_it_is_plainly_a_zero(caplog):
    random = np.random.default_rng(3)
    thinned = table(steady(40, 50).round()).sample(frac=0.6, random_state=0)
    assert fit(thinned).forecast()["mean"].mean() == pytest.approx(100, rel=0.03)
    assert "counts as unknown" in caplog.text
    assert fit(thinned, absent="zero").forecast()["mean"].mean() == pytest.approx(60, rel=0.15)
    log = table(random.poisson(0.7, (200, 50))).query("y > 0")
    fitted = fit(log)
    assert "counts as 0" in str(fitted)
    assert fitted.forecast()["mean"].mean() == pytest.approx(0.7, rel=0.07)
    assert fit(log, absent="unknown").forecast()["mean"].mean() > 1.2


@pytest.mark.parametrize("shock", [0, 0.15])
def test_totals_allow_for_shared_shocks(shock):
    inside, widths = [], []
    for seed in range(4):
        random, group = np.random.default_rng(seed), np.arange(120) % 12
        values = steady(120, 54, seed) * np.exp(random.normal(0, shock, (12, 54))[group])
        history, later = parted(table(values, group=group))
        fitted = fit(history)
        found, actual = (
            fitted.forecast(None, (0.05, 0.95), "group"),
            later.groupby(["group", "t"]).y.sum().to_numpy(),
        )
        inside += list((found["q0.05"] <= actual) & (actual <= found["q0.95"]))
        widths += list(found["q0.95"] - found["q0.05"])
    assert np.mean(inside) > 0.83
    assert np.mean(widths) == pytest.approx(3.29 * np.hypot(1000 * shock, 8 * 10**0.5), rel=0.3)
    assert fitted.forecast(totals=True)["mean"].tolist() == pytest.approx(
        fitted.forecast().groupby("t")["mean"].sum()
    )


@pytest.mark.parametrize("seed", range(3))
def test_no_season_is_invented_from_little_over_a_year(seed):
    random = np.random.default_rng(seed)
    values = (random.random((100, 60)) < 0.2) * (1.0 + random.poisson(9, (100, 60)))
    values[::2, 7] = -1
    fitted = fit(table(values))
    assert fitted.forecast(totals=True)["mean"].tolist() == pytest.approx([200] * 4, rel=0.15)
    assert fitted.forecast()["q0.5"].abs().median() == 0


def test_totals_are_of_the_live_series_however_few():
    data = table(steady(40, 50))
    found = fit(data[(data.id < 3) | (data.t < "2021-06-01")]).forecast(totals=True)
    assert found.t[0] > data.t.max()
    assert found["mean"][0] == pytest.approx(300, rel=0.05)
