"""Order columns that are not plain dates, or that pass for numbers."""

import numpy as np
import pandas as pd
import pytest

from certune._io import frame_table

MONTHS = pd.date_range("2018-01", periods=36, freq="MS")
DAYS = pd.date_range("2019-11-20", periods=90)
RISING = {
    "2020.1": [f"{m.year}.{m.month}" for m in MONTHS],
    "2020.01": MONTHS.strftime("%Y.%m"),
    "20201": [f"{m.year}{m.month}" for m in MONTHS],
    "202001": MONTHS.strftime("%Y%m"),
    "012020": MONTHS.strftime("%m%Y"),
    "12020": [f"{m.month}{m.year}" for m in MONTHS],
    "12020.0": [f"{m.month}{m.year}.0" for m in MONTHS],
    "1.2020": [f"{m.month}.{m.year}" for m in MONTHS],
    "1.202": [str(float(f"{m.month}.{m.year}")) for m in MONTHS],
    "quarter, then year": [f"{q}{year}" for year in (2019, 2020) for q in range(1, 5)],
    "weeks": [f"{year}{week}" for year in (2019, 2020) for week in range(1, 53)],
    "weeks after a point": [f"{year}.{week}" for year in (2019, 2020) for week in range(1, 53)],
    "days of the year": [f"{day.year}{day.day_of_year}" for day in DAYS],
    "31012020": DAYS.strftime("%d%m%Y"),
    "200131": DAYS.strftime("%y%m%d"),
    "fractions of years": [str(2019 + step / 4) for step in range(12)],
    "twelfths": [f"{2019 + step / 12:.3f}" for step in range(24)],
    "tenths": [f"{2019 + step / 10:.1f}" for step in range(24)],
    "counter": range(1, 3000),
    "counter from 1990": range(1990, 2100),
    "counter from 11990": range(11990, 12100),
    "counter from 20190": range(20190, 20260),
    "counter from 101": range(101, 1300),
    "clock": [f"{hour}{minute:02}" for hour in range(1, 13) for minute in (0, 15, 30, 45)],
    "half-years": [f"{year}-S{half}" for year in (2019, 2020) for half in (1, 2)],
    "H1 2020": [f"H{half} {year}" for year in (2019, 2020) for half in (1, 2)],
    "1Q20": [f"{q}Q{year}" for year in (19, 20) for q in range(1, 5)],
    "seasons": [f"{season} {year}" for year in (2019, 2020) for season in ("Spring", "Summer", "Fall")],
    "school years": [f"{year}-{(year + 1) % 100:02}" for year in range(1997, 2016)],
    "long school years": [f"{year}/{year + 1}" for year in range(1997, 2016)],
    "short school years": [f"{year % 100:02}/{(year + 1) % 100:02}" for year in range(1997, 2016)],
    "fiscal years": ["FY98", "FY99", "FY00", "FY01"],
    "waves": [f"wave {count}" for count in range(1, 13)],
}


@pytest.mark.parametrize("name", RISING)
def test_it_sorts_in_time(name, column):
    texts = np.array(list(map(str, RISING[name])))
    order = np.random.default_rng(0).permutation(len(texts))
    assert np.array_equal(np.argsort(np.argsort(column("order", texts[order]))), order)


@pytest.mark.parametrize("frequency", ["h", "D", "W", "M", "Q", "Y"])
def test_typed_periods_sort_in_time(frequency, table):
    frame = pd.DataFrame({"x": pd.period_range("2019-11-04", periods=30, freq=frequency)[::-1]})
    for source in (frame_table(frame), table(frame.to_parquet(), "t.parquet")):
        assert (np.diff(source.load(order=["x"])["x"]) < 0).all()


def test_months_that_a_float_has_merged_are_refused(refused):
    frame = pd.DataFrame({"x": [float(text) for text in RISING["2020.1"]]})
    refused(lambda: frame_table(frame).load(order=["x"]), "'x'", ".1 and .10 are the same")


def test_days_without_their_zeros_are_refused(column, refused):
    refused(lambda: column("order", [f"{day.year}{day.month}{day.day}" for day in DAYS]), "lack zeros")


@pytest.mark.parametrize(
    ("texts", "order"), [(MONTHS.strftime("%m%y"), "dmy"), (DAYS.strftime("%d%m%y"), "dmy")]
)
def test_a_short_year_at_the_end_needs_the_users_word(texts, order, column, refused):
    refused(lambda: column("order", texts), "date_order='ymd'")
    assert (np.diff(column("order", texts, date_order=order)) > 0).all()
    assert column("order", texts, date_order="ymd") == list(map(float, texts))
