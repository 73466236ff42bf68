"""Prediction intervals and the alarm on public tables: python benchmarks/deployment.py [intervals] [flights]."""

import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from accuracy_tables import TABLES, panel

import certune as ct

SEEDS = (0, 1, 2)
SHIFT = ["date", "origin", "shift"]
GROUPS = {
    "departure": "dep_delay",
    "route": ["distance", "dest_l*"],
    "airline": "carrier",
    "time": ["dep_hour", "arr_hour"],
    "weather": ["temp", "humid", "wind_speed", "precip", "visib"],
}


def covered(table, seed):
    """The future rows of known instances, each with its 90% interval's width and whether that holds it."""
    data = panel(table, seed)
    instances = ct.Instances.from_frame(data.past, instance="id", target="y", order=data.order)
    model = ct.Hierarchical({name: name for name in data.features}, family=data.family, traits=data.traits)
    result = ct.tune(model, instances)
    fitted, rows = result.fit(instances), data.future[data.future.id.isin(data.past.id)]
    with warnings.catch_warnings(action="ignore"):
        (low, high), means = fitted.predict_interval(rows).T, fitted.predict(rows)
    return result, rows.assign(inside=rows.y.between(low, high), width=high - low, prediction=means)


def intervals():
    print("table | ordered | held-out draws | certified | coverage for each seed | width")
    for table, (*_, order, family) in TABLES.items():
        if family == "binomial":
            continue
        results, runs = zip(*(covered(table, seed) for seed in SEEDS), strict=True)
        means = np.array([rows.groupby("id")[["inside", "width"]].mean().mean() for rows in runs])
        certified = sum(each.certificate.coverage.status == "certified" for each in results)
        shares = ", ".join(f"{each:.1%}" for each in means[:, 0])
        cells = bool(order), results[0].instances.held_out, certified, shares, f"{means[:, 1].mean():.3g}"
        print(table, *cells, sep=" | ", flush=True)
        for rows in runs if table == "flights" else ():
            for part in (rows.origin, (rows.prediction.rank(pct=True) * 5).clip(upper=4.5).astype(int)):
                print("  by", part.name, rows.groupby(part).inside.mean().round(3).to_dict())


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
    summer = table.filter(pl.col("date").is_between(pl.lit("2013-06"), pl.lit("2013-08")))
    print(*tuned("2013-06")[0].certify(summer).warnings, sep="\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("intervals", "flights"):
        {"intervals": intervals, "flights": flights}[name]()
