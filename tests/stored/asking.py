"""What is asked of a stored result, through the public interface: by write.py once, and by the tests ever after."""

import json
import os
import runpy
import sys
import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
from released.programs import NUMBERS, Bowl, Shrunk
from scipy import sparse

import certune as ct

HERE = Path(__file__).parent
SOLVER = HERE / "inputs/solver.toml"
# Synthetic sales. "sooner" and "later" are later weeks; "asked" has gaps, unseen levels and an unseen store.
ROWS = {
    use: rows.drop("use")
    for (use,), rows in pl.read_parquet(HERE / "inputs/sales.parquet")
    .partition_by("use", as_dict=True)
    .items()
}
ROWS["few"] = ROWS["tuning"].filter(pl.col("store") < 4)
GROUPS = {"price": ["price", "discount"], "noise": ["noise0", "noise1", "noise2"], "region": ["kind"]}


def distance(values, instance):
    return abs(values["shift"] - instance) / values["steps"] - (values["rule"] == "high")


def fragile(values, instance):
    return np.nan if instance > 0.6 else abs(values["rate"] - instance) + (values["cap"] is not None)


def shrunk_mean(parameters, instance):
    import cvxpy as cp

    centre = cp.Variable()
    fit = cp.square(centre - instance) + parameters["penalty"] * cp.square(centre)
    return cp.Problem(cp.Minimize(fit)), cp.square(centre - 0.3)


# A result holds no code, so these are given when it is loaded.
OWN = {
    "own-minorant": Bowl(),
    "own-model": Shrunk(),
    "subclass": ct.Ridge(
        GROUPS
    ),  # it was tuned by a subclass of this, which only changed the name and the box
    "function": ct.Function(
        distance,
        {"shift": ct.Range(0, 1), "steps": ct.Range(1, 4, integer=True), "rule": ct.Choice(["low", "high"])},
        default={"shift": 0, "steps": 1, "rule": "low"},
        loss_range=(-1, 1),
    ),
    "function-failures": ct.Function(
        fragile,
        {"rate": ct.Range(0.01, 1, log=True), "cap": ct.Choice([3, True, None])},
        failure=2,
        structure=ct.theory.AffineTests(2, tests=8),
    ),
    "convex": ct.Convex(shrunk_mean, {"penalty": ct.Range(0.01, 100, log=True)}),
}


def command(*arguments):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])  # for the solver's python3
    with mock.patch("sys.argv", ["certune", *map(str, arguments)]), mock.patch.dict(os.environ, PATH=path):
        try:
            runpy.run_module("certune", run_name="__main__")
        except SystemExit as stop:
            if stop.code:
                raise


def objects(use):
    return {f"s{store}": sales / 20 for store, sales in ROWS[use].filter(week=0)["store", "sales"].rows()}


def files(use, folder):
    folder.mkdir()
    for name, value in objects(use).items():
        (folder / f"{name}.txt").write_text(str(20 * value))
    return folder


def matrices(rows, wide=False):
    """One for each store. The wide ones are sparse, with a column for each of 140 items."""
    stores = rows.partition_by("store", maintain_order=True)
    dense = [each[NUMBERS].fill_null(0).to_numpy() for each in stores]
    if not wide:
        return dense
    items = (each["item"].to_numpy()[:, None] == [f"i{at}" for at in range(140)] for each in stores)
    return [sparse.csr_array(np.hstack(pair)) for pair in zip(dense, items, strict=True)]


def arrays(use, wide=False, **options):
    targets = [each["sales"].to_numpy() for each in ROWS[use].partition_by("store", maintain_order=True)]
    return ct.Instances.from_arrays(matrices(ROWS[use], wide), targets, **options)


def one_design(use):
    design, rows = matrices(ROWS["few"])[0], ROWS[use].filter(pl.len().over("store") == 12)
    return design, rows["sales"].to_numpy().reshape(-1, 12).T + design[:, :1] * 2


def targets(use, **options):
    return ct.Instances.from_targets(*one_design(use), folds=3, **options)


def record_file(folder):
    """It is result.json, unless the result was saved under a name of its own."""
    return next(file for file in folder.glob("*.json") if not file.name.endswith("monitor.json"))


def path_in(folder):
    return folder if (file := record_file(folder)).stem == "result" else file


def result_of(loaded):
    return loaded if isinstance(loaded, ct.Result) else loaded.result


def columns(table):
    return table.to_dict(as_series=False)


def held_out(result):
    return {
        name: [each["loss"], each["unclipped_loss"]] for name, each in result.to_dict()["held_out"].items()
    }


def configured_again(path):
    with tempfile.TemporaryDirectory() as folder:
        fresh, out = files("fresh", Path(folder, "fresh")), Path(folder, "out")
        command("configure", SOLVER, fresh, "--certify", path, "--threads", 1, "--out", out, "--quiet")
        return ct.load(out)


def questions(name, path):
    """A function for each. Those whose names start with "saved" read the saved models, and solve nothing."""

    def load():  # anew where an answer changes the models
        return ct.load(path, model=OWN.get(name))

    loaded = load()
    result, wide = result_of(loaded), "sparse" in name
    described = result.to_dict()["settings"]["data"]
    kind, roles = described["kind"], described.get("roles", {})
    if name == "configure":
        return {"certify": lambda: held_out(configured_again(path))}
    if kind == "objects":
        return {"certify": lambda: held_out(result.certify(objects("fresh"), threads=1))}
    if kind == "table":
        data, asked = ROWS.get, ROWS["asked"]
        one = ROWS["few"].filter(store=0).drop_nulls()
        x, y = one, one[roles["target"]].to_numpy()
        given = {"sample_weight": roles["weight"], "cost_group": roles["cost_group"]}
        given = {key: one[column].to_numpy() for key, column in given.items() if column}
    else:
        data = targets if kind == "targets" else lambda use: arrays(use, wide)
        asked, given = matrices(ROWS["asked"], wide)[0], {}
        x, y = matrices(ROWS["few"], wide)[0], ROWS["few"].filter(store=0)["sales"].to_numpy()

    def estimated():
        estimator = result.estimator().fit(x, y, **given)
        return getattr(estimator, "decision_function", estimator.predict)(x)

    @cache
    def fit(**options):
        return result.fit(data("few"), threads=1, **options)

    about = {
        "fit predict": lambda: fit().predict(asked),
        "fit training_only": lambda: fit(training_only=True).decision_function(asked),
        "fit interval": lambda: fit().predict_interval(asked, 0.8),
        "fit coefficients": lambda: columns(fit().coefficients().head(2)),
        "certify": lambda: held_out(result.certify(data("fresh"), threads=1)),
        "estimator": estimated,
    }
    if loaded is result:
        return about
    later = "few" if kind == "targets" else "later"  # a shared design has no later rows
    return about | {
        "saved predict": lambda: loaded.predict(asked),
        "saved decision_function": lambda: loaded.decision_function(asked),
        # Most results have enough held-out draws to certify the first level, and none the second.
        "saved interval 0.7": lambda: loaded.predict_interval(asked, 0.7),
        "saved interval 0.95": lambda: loaded.predict_interval(asked, 0.95),
        "saved coefficients": lambda: columns(loaded.coefficients().head(2)),
        "saved errors": lambda: columns(loaded.coefficients(errors=True).head(2)),
        "saved effects": lambda: columns(loaded.effects()),
        "saved score": lambda: dict(loaded.score(data(later))),
        "update": lambda: load().update(data(later)).decision_function(asked),
        "update interval": lambda: load().update(data(later)).predict_interval(asked, 0.7),
        "monitor": lambda: columns(load().monitor(watched(roles), roles.get("order") or "week").periods),
    }


def watched(roles):
    """With an order, it starts with weeks that the models were fitted on, which a watch must skip."""
    old = [ROWS["few"].filter(pl.col("week") > 9), ROWS["sooner"]] if roles.get("order") else []
    return pl.concat([*old, ROWS["later"]])


def plain(answer):
    """As JSON holds it, with nine digits and null for NaN."""
    text = json.dumps(answer, default=lambda each: each.tolist())
    return json.loads(
        text, parse_float=lambda each: float(f"{float(each):.9g}"), parse_constant=lambda _: None
    )
