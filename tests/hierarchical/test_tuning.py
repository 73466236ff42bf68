"""`Hierarchical` as a user meets it."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import xlogy

import certune as ct

FAMILIES = ("gaussian", "binomial", "poisson")


def described(table, **roles):
    return ct.Instances.from_frame(table.drop("truth", strict=False), instance="store", target="y", **roles)


def tuned(table, roles=None, tuning=None, **options):
    model = ct.Hierarchical(**{"shared": "linear", **options})
    return ct.tune(model, described(table, **roles or {}), **tuning or {})


def deviance(family, y, mean):
    if family == "gaussian":
        return np.square(y - mean)
    if family == "binomial":
        return -2 * (xlogy(y, mean) + xlogy(1 - y, 1 - mean))
    return 2 * (xlogy(y, y / mean) - y + mean)


def bent(a, b):
    return np.abs(2 * a) * (b > 0) - 1


def labelled(table):
    return table.with_columns(part=pl.Series(["train", "train", "validation"] * (len(table) // 3)))


@pytest.mark.parametrize("shared", ["linear", "trees"])
@pytest.mark.parametrize("family", FAMILIES)
def test_held_out_losses_are_the_deviances_of_the_saved_models_predictions(stores, tmp_path, family, shared):
    table = labelled(stores(family, extra=bent)).with_columns(w=1.0 + pl.int_range(pl.len()) % 5)
    result = tuned(table, {"split": "part", "weight": "w"}, family=family, shared=shared)
    assert (result.learned.trees is not None) == (shared == "trees")
    result.save(tmp_path / "saved")
    fitted = ct.load(tmp_path / "saved").fit(table, training_only=True)
    rows, held_out = table.filter(part="validation"), result.losses.filter(role="held_out")
    for name, asked in (("tuned", rows), ("pooled", rows.with_columns(store=-1))):
        losses = deviance(family, rows["y"].to_numpy(), fitted.predict(asked)).reshape(-1, 4)
        means = np.average(losses, axis=1, weights=rows["w"].to_numpy().reshape(-1, 4))
        assert result.held_out[name].unclipped_loss == pytest.approx(
            means[held_out["store"].cast(int)].mean()
        )


@pytest.mark.parametrize("family", FAMILIES)
def test_it_beats_each_instance_alone_and_one_pooled_model(stores, family):
    result = tuned(stores(family, 1000, 6), family=family)
    for baseline in ("per_instance", "pooled"):
        assert result.held_out.tuned.unclipped_loss < result.held_out[baseline].unclipped_loss


@pytest.mark.parametrize("shared", ["linear", "trees"])
def test_nothing_is_learned_from_held_out_instances(stores, shared):
    table = stores(extra=bent).with_columns(kind=pl.Series(["p", "q", "r"] * 1200))
    result = tuned(table, shared=shared, splines="b")
    held_out = pl.col("store").is_in(result.losses.filter(role="held_out")["store"].cast(int).to_list())
    changes = {"y": -3 * pl.col("y"), "a": 9 * pl.col("b"), "size": pl.col("a"), "kind": pl.lit("s")}
    changed = table.with_columns(
        pl.when(held_out).then(new).otherwise(name).alias(name) for name, new in changes.items()
    )
    before, after = result.to_dict(), tuned(changed, shared=shared, splines="b").to_dict()
    for part in ("learned", "preprocessing", "alpha"):
        assert before[part] == after[part]
    assert before["certificate"]["clip"] == after["certificate"]["clip"]
    assert before["held_out"] != after["held_out"]


def test_trees_are_chosen_where_they_help_and_do_not_depend_on_the_threads(stores):
    assert tuned(stores(), shared="auto").learned.trees is None
    table = stores(extra=bent)
    one, two = (tuned(table, tuning={"threads": threads}, shared="auto") for threads in (1, 2))
    assert one.to_dict() == two.to_dict()
    assert one.held_out.tuned.loss < 0.8 * tuned(table).held_out.tuned.loss


def test_the_command_gives_what_python_does(stores, run, tmp_path):
    table = stores("binomial").drop("truth").with_columns(y=20 * pl.col("y"))
    table.write_csv(data := tmp_path / "stores.csv")
    flags = "--instance store --target y --model hierarchical --family binomial --positive >=15 --correlated false"
    outcome = run("tune", data, *flags.split(), "--shared", "linear", "--json", "--out", tmp_path / "saved")
    result = tuned(table, {"positive": ">=15"}, family="binomial", correlated=False)
    assert json.loads(outcome.out)["alpha"] == pytest.approx(result.alpha)
    predicted = pl.read_csv(run("predict", tmp_path / "saved", "--train", data, "--on", data).out.encode())
    assert predicted["prediction"].to_numpy() == pytest.approx(result.fit(table).predict(table))
    assert "--correlated false" in result._repr_html_()
