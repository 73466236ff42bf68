"""Intervals and the alarm on public tables: python benchmarks/deployment.py [intervals] [alarms] [flights]."""

import sys
import warnings
from pathlib import Path

import pandas as pd
import polars as pl
from accuracy_tables import TABLES, panel

import certune as ct

SHIFT = ["date", "origin", "shift"]
GROUPS = {
    "departure": "dep_delay",
    "route": ["distance", "dest_l*"],
    "airline": "carrier",
    "time": ["dep_hour", "arr_hour"],
    "weather": ["temp", "humid", "wind_speed", "precip", "visib"],
}


def fit(data):
    roles = {"instance": "id", "target": "y", "order": data.order, "traits": data.traits}
    return ct.fit(data.past, **roles, groups={name: name for name in data.features}, family=data.family)


def covered(table, seed):
    """The future rows, each with its 90% interval's width and whether that holds it."""
    data = panel(table, seed)
    fitted, rows = fit(data), data.future.assign(is_new=~data.future.id.isin(data.past.id))
    with warnings.catch_warnings(action="ignore"):
        (low, high), means = fitted.predict_interval(rows).T, fitted.predict(rows)
    rows = rows.assign(inside=rows.y.between(low, high), width=high - low, prediction=means)
    return fitted, rows, [name for name in (*data.features, *data.traits, data.order) if name]


def intervals():
    """A subgroup is a fifth of the rows by the prediction or by a column, or a level with 200 rows or more."""
    print("table | certified | coverage | width | least subgroup | greatest | new instances")
    for table, (*_, family) in TABLES.items():
        if family == "binomial":
            continue
        fitted, rows, columns = covered(table, 0)
        new, rows, shares = rows[rows.is_new], rows[~rows.is_new], {}
        for name in ("prediction", *columns):
            is_fine = rows[name].dtype.kind in "fi" and rows[name].nunique() > 5
            groups = rows.groupby(pd.qcut(rows[name], 5, duplicates="drop") if is_fine else rows[name]).inside
            shares |= {f"{name} {level}": each.mean() for level, each in groups if len(each) >= 200}
        inside, width = rows.groupby("id")[["inside", "width"]].mean().mean()
        ends = (
            f"{shares[each]:.1%} ({each})"
            for each in (min(shares, key=shares.get), max(shares, key=shares.get))
        )
        cells = (
            fitted.certificate.coverage.status,
            f"{inside:.1%}",
            f"{width:.3g}",
            *ends,
            f"{new.inside.mean():.1%}",
        )
        print(table, *cells, sep=" | ", flush=True)


def alarms():
    """The later periods of the tables with an order, for the instances that were fitted."""
    for table in (name for name, (*_, order, _) in TABLES.items() if order):
        data = panel(table, 0)
        print(f"{table}:", fit(data).monitor(data.future[data.future.id.isin(data.past.id)]), flush=True)


def flights():
    table = pl.read_csv(Path(__file__).parents[1] / "examples/flights.csv.gz", infer_schema_length=None)

    def tuned(end):
        rows = table.filter(pl.col("date") < end)
        return ct.tune(
            ct.Ridge(GROUPS), ct.Instances.from_frame(rows, instance=SHIFT, target="arr_delay")
        ), rows

    print("The whole year's risk is at most", tuned("2014")[0].certificate.risk.bound)
    for end in ("2013-04", "2013-09"):
        result, rows = tuned(end)
        print(
            f"Tuned before {end}:", result.fit(rows).monitor(table.filter(pl.col("date") >= end), by="date")
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or ("intervals", "alarms", "flights"):
        {"intervals": intervals, "alarms": alarms, "flights": flights}[name]()
