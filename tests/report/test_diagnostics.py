"""The diagnostics, against fits made one instance at a time by other code."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Lasso, Ridge

import certune as ct

COLUMNS = ["a", "b", "c"]


def instances(result, frame, roles):
    """Each instance's training rows and validation rows."""
    names = result.losses.filter(pl.col("role").is_in(roles))["shop"].to_list()
    for shop in frame.filter(pl.col("shop").is_in(names)).partition_by("shop"):
        yield shop.filter(part="train"), shop.filter(part="validation")


def test_a_profile_is_the_clipped_tuning_loss_along_one_alpha(make_shops):
    frame = make_shops(20)
    data = ct.Instances.from_frame(frame, instance="shop", target="y", split="part")
    result = ct.tune(ct.Ridge({"signal": "a", "noise": ["b", "c"]}, scale=False), data, clip=1.5)
    profile = result.diagnostics.profiles.signal
    assert [profile.alpha[0], profile.alpha[-1]] == result.bounds.signal
    assert result.alpha["signal"] in profile.alpha
    for value, loss in zip(profile.alpha, profile.loss, strict=True):
        scale, losses = np.sqrt([value, *[result.alpha["noise"]] * 2]), []
        for train, held in instances(result, frame, ["pilot", "tuning"]):
            model = Ridge(1).fit(train[COLUMNS].to_numpy() / scale, train["y"])
            errors = model.predict(held[COLUMNS].to_numpy() / scale) - held["y"].to_numpy()
            losses.append(min(np.mean(errors**2), 1.5))
        assert loss == pytest.approx(np.mean(losses), rel=1e-8)


def test_of_many_hyperparameters_the_sensitive_ones_get_a_profile():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(20, 30, 40)) * (np.arange(40) >= 30)
    data = ct.Instances.from_arrays(A, A.sum(axis=2) + 3 * rng.normal(size=(20, 30)))
    profiles = ct.tune(ct.Ridge(), data, bounds=(0.5, 20)).diagnostics.profiles
    assert len(profiles) == 24
    assert {f"x{place}" for place in range(30, 40)} <= set(profiles)


def test_selection_rates_are_the_lassos(shops):
    data = ct.Instances.from_frame(shops, instance="shop", target="y", split="part")
    result = ct.tune(ct.GroupLasso({name: name for name in COLUMNS}, scale=False), data, bounds=(1, 8))
    weights = np.array(list(result.alpha.values()))
    used = [
        Lasso(1 / 24, tol=1e-10).fit(train[COLUMNS].to_numpy() / weights, train["y"]).coef_ != 0
        for train, _ in instances(result, shops, ["held_out"])
    ]
    assert list(result.diagnostics.selected.values()) == pytest.approx(np.mean(used, axis=0))
    assert 0 < result.diagnostics.selected.b < result.diagnostics.selected.a


@pytest.mark.parametrize("cost_group", [None, "source"])
def test_errors_are_counted_by_class_and_cost_group(cost_group, make_shops):
    frame = make_shops(60).with_columns(w=1 + pl.col("c").abs())
    roles = {"positive": ">0", "split": "part", "weight": "w", "cost_group": cost_group}
    data = ct.Instances.from_frame(frame, instance="shop", target="y", **roles)
    result = ct.tune(ct.CostSensitiveSVM(features=COLUMNS), data, bounds=(1, 10))
    rows = pl.concat(held for _, held in instances(result, frame, ["held_out"]))
    rows = rows.with_columns(
        guess=result.fit(frame, training_only=True).predict(rows).astype(str),
        truth=np.where(rows["y"] > 0, ">0", "<=0"),
    )
    assert len(result.diagnostics.errors) == (4 if cost_group else 2)
    for cell in result.diagnostics.errors:
        own = rows.filter(truth=cell["class"], **({"source": cell["cost_group"]} if cost_group else {}))
        assert cell["rows"] == len(own)
        assert cell["error_rate"] == pytest.approx(np.average(own["guess"] != own["truth"], weights=own["w"]))
