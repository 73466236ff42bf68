"""Forecast 300 made-up products for eight weeks, with planned promotions, and add them up by aisle."""

import numpy as np
import polars as pl

import certune as ct

PRODUCTS, WEEKS, HORIZON = 300, 130, 8
random, weeks = np.random.default_rng(0), np.arange(WEEKS + HORIZON)
aisle = random.integers(0, 3, PRODUCTS)
promotion = random.random((PRODUCTS, len(weeks))) < 0.1
level = random.normal(2, 1, (PRODUCTS, 1)) + random.normal(0, 0.02, promotion.shape).cumsum(axis=1)
season = 0.3 * np.sin(2 * np.pi * (weeks / 52.18 + aisle[:, None] / 3))
weather = random.normal(0, 0.05, len(weeks))
table = pl.DataFrame(
    {
        "product": np.arange(PRODUCTS).repeat(len(weeks)),
        "aisle": np.array(["bakery", "drinks", "frozen"])[aisle].repeat(len(weeks)),
        "week": np.tile(np.datetime64("2023-01-02") + 7 * weeks, PRODUCTS),
        "promotion": promotion.ravel(),
        "units": random.poisson(np.exp(level + season + weather + 0.6 * promotion)).ravel(),
    }
)
is_ahead = np.tile(weeks >= WEEKS, PRODUCTS)
history, later = table.filter(~is_ahead), table.filter(is_ahead)

fitted = ct.fit(history, instance="product", target="units", order="week", horizon=HORIZON)
print(fitted)
plan = later.drop("units")
print(fitted.forecast(plan))
print(fitted.forecast(plan, totals="aisle"))
print(fitted.monitor(later))
