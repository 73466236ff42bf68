"""The step, the seasons and the next dates."""

import numpy as np
import pandas as pd
import pytest
from series_samples import fit, parted, steady, table

import certune as ct
from certune._data.calendar import Calendar


def calendar_and_times(index, step=None):
    times = index.as_unit("us").asi8.astype(float)
    zone = index.tz and str(index.tz)
    return Calendar.of(times[:-9], np.arange(len(times) - 9) > 0, True, zone, step), times


@pytest.mark.parametrize("zone", [None, "America/Sao_Paulo"])
@pytest.mark.parametrize(
    ("frequency", "seasons"),
    [
        ("15min", [96, 672, 35064]),
        ("h", [24, 168, 8766]),
        ("D", [7, 365.25]),
        ("B", [5, 260.9]),
        ("W-SUN", [52]),
        ("4W", [13]),
        ("MS", [12]),
        ("ME", [12]),
        ("QS-FEB", [4]),
        ("QE", [4]),
        ("YS", []),
        ("YE-JUN", []),
    ],
)
def test_later_dates_are_those_of_pandas(frequency, seasons, zone):
    index = pd.date_range("2020-01-01", periods=70, freq=frequency, tz=zone)
    calendar, times = calendar_and_times(index)
    periods = calendar.periods(times)
    assert (np.diff(periods) == 1).all()
    assert list(map(pd.Timestamp, calendar.times(periods))) == list(index)
    assert calendar.seasons() == pytest.approx(seasons, rel=1e-3)


@pytest.mark.parametrize("start", ["2018-10-01", "2019-01-01"])
def test_days_follow_the_clocks_even_where_midnight_is_skipped(start):
    index = pd.date_range(start, periods=70).tz_localize("America/Sao_Paulo", nonexistent="shift_forward")
    calendar, times = calendar_and_times(index)
    assert calendar.times(calendar.periods(times)[0] + np.arange(70)).to_list() == list(index)


def test_closed_hours_are_no_gaps_and_a_row_in_one_is_refused():
    calendar, times = calendar_and_times(pd.date_range("2020-01-01", periods=300, freq="bh"))
    assert calendar.seasons()[:2] == [8, 40]
    assert (np.diff(calendar.periods(times)) == 1).all()
    with pytest.raises(ct.InputError, match="Wednesday 2020-01-01 03:00"):
        calendar.periods(times[:1] - 6 * 3600e6)


@pytest.mark.parametrize(
    "written",
    [
        lambda t: t.dt.year * 100 + t.dt.month,
        lambda t: t.dt.strftime("%Y%m%d").astype(int),
        lambda t: t.dt.strftime("%b %Y"),
        lambda t: t.dt.to_period("M"),
    ],
)
def test_months_may_be_written_in_many_ways(written):
    data = table(steady(3, 40), "MS")
    pd.testing.assert_frame_equal(
        fit(data.assign(t=written(data.t))).forecast(), fit(data).forecast(), check_dtype=False
    )


def test_weeks_may_be_numbered_within_years():
    history, later = parted(table(steady(3, 70), start="2020-06-01"))
    numbers = history.t.dt.isocalendar()
    assert fit(history.assign(t=numbers.year * 100 + numbers.week)).forecast().t.tolist() == later.t.tolist()


@pytest.mark.parametrize("season", [1, 4, 7, 12])
def test_a_counters_season_is_found(season):
    values = steady(20, 70) + 15 * np.sin(2 * np.pi * np.arange(70) / season) + np.arange(70)
    fitted = fit(table(values, None))
    assert fitted.learned.setup.seasons.lengths == [season] * (season > 1)
    assert fitted.forecast().t[:4].tolist() == [70, 71, 72, 73]


def test_the_season_and_the_step_can_be_given():
    data = table(steady(5, 30), None)
    fitted = fit(data.assign(t=10 * data.t), season=[3, 8], step=5)
    assert fitted.learned.setup.seasons.lengths == [3, 8]
    assert fitted.forecast().t[:2].tolist() == [295, 300]


def test_a_timetable_that_repeats_each_week_is_forecast_by_the_hour():
    week = np.random.default_rng(0).integers(0, 9, (4, 168))
    history, later = parted(table(np.tile(week, 4), "h"), 24)
    assert np.abs(fit(history, 24).forecast()["q0.5"] - later.y.to_numpy()).mean() < 0.2


def test_a_trend_is_not_taken_for_a_yearly_pattern():
    values = 1000 + np.random.default_rng(0).normal(1, 1, (3, 1100)).cumsum(axis=1)
    found = fit(table(values, "D"), 1).forecast()
    assert found["mean"].to_numpy() == pytest.approx(values[:, -1] + 1, abs=1)


def test_opening_hours_follow_the_clocks():
    index = pd.date_range("2023-02-06", periods=330, freq="bh").tz_localize("Europe/Berlin")
    calendar, times = calendar_and_times(index[:209])
    assert calendar.times(calendar.periods(times)[0] + np.arange(330)).to_list() == list(index)


def test_numbered_weeks_are_not_taken_for_months_in_silence():
    data = table(steady(3, 13), None)
    history, later = parted(data.assign(t=202401 + data.t), 1)
    with pytest.raises(ct.InputError, match="202413"):
        fit(history).update(later)
    fitted = fit(history, step="1 week")
    assert fitted.forecast().t[0] == pd.Timestamp("2024-03-25")
    assert fitted.forecast(later).t.tolist() == [202413] * 3


def test_a_peak_week_stays_sharp():
    values = steady(30, 158) * np.where(np.arange(158) % 52 == 50, 4, 1)
    history, later = parted(table(values), 6)
    found = fit(history, 6).forecast().groupby("t")["mean"].mean()
    assert found.tolist() == pytest.approx(later.groupby("t").y.mean().tolist(), rel=0.12)


@pytest.mark.parametrize("frequency", ["h", "D"])
def test_text_with_an_offset_comes_back_as_instants(frequency):
    data = table(steady(5, 40), frequency)
    data["t"] = data.t.dt.tz_localize("Asia/Kolkata")
    past, later = parted(data)
    found = fit(past.assign(t=past.t.map(pd.Timestamp.isoformat))).forecast()
    assert found.t.tolist() == later.t.tolist()
