"""Writes the folders of format-2: python tests/deploy/stored.py. One that is there stays, since users hold its like."""

from pathlib import Path

import numpy as np
import polars as pl

import certune as ct

FOLDER = Path(__file__).parent / "format-2"
MODELS = {
    "ridge": (ct.Ridge({"price": "price", "kind": "kind"}, shrink_to="pooled"), {"missing": "fill"}),
    "elastic-net": (ct.ElasticNet({"price": "price", "kind": "kind"}), {}),
    "gaussian": (ct.Hierarchical(splines="price", shared="trees"), {"order": "week", "missing": "fill"}),
    "binomial": (
        ct.Hierarchical(family="binomial", shared="linear"),
        {"positive": ">=3", "exclude": "clerk"},
    ),
    "poisson": (ct.Hierarchical(family="poisson", offset="days", shared="linear"), {"missing": "fill"}),
}


def sales():
    rng = np.random.default_rng(0)
    store = np.repeat(np.arange(100), 12)
    price, days = rng.normal(size=len(store)), rng.uniform(-0.3, 0.3, len(store))
    mean = np.exp(1 + days + rng.normal(0, 0.4, 100)[store] - np.tanh(price) / 2)
    return pl.DataFrame(
        {
            "store": store,
            "week": np.arange(len(store)) % 12,
            "price": pl.Series(np.where(rng.random(len(store)) < 0.05, np.nan, price), nan_to_null=True),
            "kind": rng.choice(["plain", "fancy", "bulk"], len(store)),
            "clerk": [f"c{each}" for each in rng.integers(0, 30, len(store))],
            "size": rng.normal(size=100)[store],
            "days": days,
            "sold": rng.poisson(mean),
        }
    )


if __name__ == "__main__":
    for name, (model, options) in MODELS.items():
        if (folder := FOLDER / name).exists():
            continue
        data = ct.Instances.from_frame(sales(), instance="store", target="sold", **options)
        fitted = ct.tune(model, data, holdout=0.6).fit(data)
        fitted.save(folder)
        rows = sales().drop_nulls().head(30).with_columns(pl.col("week") + 12)
        answers = {"prediction": fitted.predict(rows)}
        if name != "binomial":
            answers["lower"], answers["upper"] = fitted.predict_interval(rows, 0.8).T
        rows.with_columns(**answers).write_csv(folder / "rows.csv")
        if name == "ridge":
            fitted.monitor(rows, by="week")
            fitted.save(folder, overwrite=True)
