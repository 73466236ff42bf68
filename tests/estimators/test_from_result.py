"""`result.estimator()` must fit one instance exactly as `result.fit` does."""

import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.metrics import get_scorer

import certune as ct

GROUPS = {"kind": "kind", "size": ["a", "b"]}
FEATURES = ["a", "kind", "b", "c"]


@pytest.fixture(scope="module")
def shops():
    rng, rows = np.random.default_rng(0), 30 * 24
    a, b, c = rng.normal([[50], [0], [3]], [[10], [0.01], [1]], (3, rows))
    kind = rng.choice(["red", "green", "blue"], rows)
    y = 0.2 * a + 100 * b + (kind == "red") + rng.normal(size=rows)
    return pl.DataFrame(
        {
            "shop": np.arange(rows) // 24,
            **{"a": a, "kind": kind, "b": b, "c": c, "y": y},
            "label": np.where(y > 10, "high", "low"),
            "flag": (y > 10).astype(int),
            "w": rng.integers(0, 4, rows),
            "source": rng.choice(["lab", "crowd"], rows),
        }
    )


def one_shop(shops):
    """It has a level and a cost group that tuning never saw, and its columns in another order."""
    shop = shops.filter(pl.col("shop") == 3)
    shop[0, "kind"], shop[1, "source"], shop[1, "w"] = "mauve", "rumour", 2
    return shop.select(reversed(shop.columns))


@pytest.mark.parametrize(
    "model",
    [
        ct.Ridge(GROUPS),
        ct.Ridge(GROUPS, unpenalized="c", shrink_to="pooled", fixed={"kind": 2}),
        ct.Ridge(GROUPS, intercept=False, shrink_to="pooled"),
        ct.Ridge(GROUPS, scale=False, penalties={"smooth": ct.Penalty.difference(["c", "kind"])}),
        ct.Ridge(penalties={"own": ct.Penalty([[1, 2], [0, 3]], ["b", "a"])}),
        ct.GroupLasso(GROUPS, unpenalized="c", shrink_to="pooled"),
    ],
    ids=range(6),
)
def test_a_regression(model, shops, tmp_path):
    ct.tune(model, ct.Instances.from_frame(shops, instance="shop", target="y", weight="w")).save(tmp_path)
    result, shop = ct.load(tmp_path), one_shop(shops)
    fitted = result.fit(shop)
    estimator = clone(result.estimator()).fit(shop.to_pandas(), shop["y"], sample_weight=shop["w"])
    estimator = pickle.loads(pickle.dumps(estimator))
    assert estimator.alpha == result.alpha
    np.testing.assert_allclose(estimator.predict(shop), fitted.predict(shop), atol=1e-7)
    coefficients = fitted.coefficients().select(estimator.coef_names_.tolist()).row(0)
    np.testing.assert_allclose(estimator.coef_, coefficients, rtol=1e-6, atol=1e-7)
    matrix = shop.select(estimator.feature_names_in_.tolist()).to_numpy()
    np.testing.assert_allclose(estimator.predict(matrix), estimator.predict(shop), atol=1e-12)


@pytest.mark.parametrize(
    "roles",
    [
        {"target": "flag"},
        {"target": "label", "positive": "high"},  # the positive class sorts first
        {"target": "y", "positive": ">=10", "cost_group": "source", "weight": "w"},
    ],
    ids=range(3),
)
def test_a_classifier(roles, shops):
    model = ct.CostSensitiveSVM(lam=0.5, features=FEATURES)
    result = ct.tune(model, ct.Instances.from_frame(shops, instance="shop", **roles), bounds=(1, 30))
    shop, target = one_shop(shops), roles["target"]
    extra = {"cost_group": shop["source"], "sample_weight": shop["w"]} if "weight" in roles else {}
    fitted, estimator = result.fit(shop), clone(result.estimator()).fit(shop, shop[target], **extra)
    sign = -1 if target == "label" else 1
    np.testing.assert_allclose(
        sign * estimator.decision_function(shop), fitted.decision_function(shop), atol=1e-7
    )
    assert estimator.predict(shop).tolist() == fitted.predict(shop).tolist()
    right = (fitted.decision_function(shop) > 0) == (shop["y"] > 10).to_numpy()
    assert estimator.score(shop, shop[target]) == pytest.approx(right.mean())
    if extra:
        with pytest.raises(ct.InputError, match="cost_group="):
            estimator.fit(shop, shop[target])
        estimator.fit(shop, shop["y"] >= 10, **extra)
        assert estimator.predict(shop).tolist() == (fitted.predict(shop) == ">=10").tolist()
        return
    assert get_scorer("roc_auc")(estimator, shop, shop[target]) > 0.8
    alike = shop.filter(pl.col("flag") == 1)
    assert (
        estimator.fit(alike, alike[target]).predict(shop).tolist() == result.fit(alike).predict(shop).tolist()
    )


def test_arrays_are_read_by_position():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(20, 15, 4)) * [1, 10, 100, 1]
    b = A[..., 0] + rng.normal(size=(20, 15))
    result = ct.tune(ct.Ridge([0, 0, 1, 1]), ct.Instances.from_arrays(A, b))
    expected = result.fit(ct.Instances.from_arrays(A[:1], b[:1])).predict(A[:1])[0]
    estimator = result.estimator().fit(A[0], b[0])
    np.testing.assert_allclose(estimator.predict(A[0]), expected, atol=1e-9)
    with pytest.raises(ct.InputError, match="X has 3 columns, but the result was tuned on 4"):
        estimator.predict(A[0, :, :3])


def test_missing_values_are_refused(shops):
    data = ct.Instances.from_frame(shops, instance="shop", target="y")
    shop = one_shop(shops)
    shop[2, "a"] = None
    with pytest.raises(ct.InputError, match="missing values in 'a'"):
        ct.tune(ct.Ridge(GROUPS), data).estimator().fit(shop, shop["y"])
