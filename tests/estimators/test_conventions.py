import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import certune as ct
from certune import estimators
from certune.estimators import CostSensitiveSVC, MultiRidge, MultiRidgeCV, WeightedGroupLasso

# The hierarchical ones need a column of ids, and are tested in tests/deploy.
ALL = pytest.mark.parametrize(
    "kind", [getattr(estimators, name) for name in estimators.__all__ if "Hier" not in name]
)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(80, 4)), columns=["price", "lag1", "lag2", "noise"])
    return frame, (2 * frame["price"] - frame["lag1"] + 0.3 * rng.normal(size=80)).to_numpy()


@ALL
def test_scikit_learns_own_checks_pass(kind):
    outcomes = check_estimator(kind(), on_fail=None, on_skip=None)
    assert {each["check_name"]: each["exception"] for each in outcomes if each["status"] == "failed"} == {}
    passed = {each["check_name"] for each in outcomes if each["status"] == "passed"}
    assert "check_sample_weight_equivalence_on_sparse_data" in passed
    check_dataframe_column_names_consistency(kind.__name__, kind())


@ALL
def test_a_pipeline_keeps_names_and_survives_clone_and_pickle(kind, table):
    X, y = table
    estimator = kind()
    if is_classifier(estimator):
        y = np.where(y > 0, "late", "early")
    else:
        estimator.set_params(groups={"price": "price", "history": "lag*", "other": ["noise"]})
    pipeline = clone(make_pipeline(StandardScaler().set_output(transform="pandas"), estimator)).fit(X, y)
    assert list(pipeline[-1].feature_names_in_) == list(X.columns)
    groups = dict.fromkeys(name.split(".")[0] for name in pipeline[-1].alpha_)
    assert list(groups) in (["early", "late"], ["price", "history", "other"])
    assert pipeline.score(X, y) > 0.85
    assert np.array_equal(pickle.loads(pickle.dumps(pipeline)).predict(X), pipeline.predict(X))


def test_a_grid_search_can_set_alpha(table):
    grid = {"alpha": [{"a": 1e4, "b": 0.1}, {"a": 0.1, "b": 1e4}]}
    search = GridSearchCV(MultiRidge(groups={"a": ["price", "lag1"], "b": ["lag2", "noise"]}), grid).fit(
        *table
    )
    assert search.best_params_["alpha"] == {"a": 0.1, "b": 1e4}


def test_groups_are_routed_through_a_pipeline(table):
    X, y = table
    groups = np.arange(80) % 4
    direct = MultiRidgeCV(cv=GroupKFold(4)).fit(StandardScaler().fit_transform(X), y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        last = MultiRidgeCV(cv=GroupKFold(4)).set_fit_request(groups=True)
        make_pipeline(StandardScaler(), last).fit(X, y, groups=groups)
    assert last.alpha_ == direct.alpha_


@pytest.mark.parametrize(
    ("estimator", "arguments", "message"),
    [
        (MultiRidge(0), {}, "alpha must be positive"),
        (MultiRidge([1, 2]), {}, "alpha needs 4 values"),
        (MultiRidge(groups={"a": "prise"}), {}, "Did you mean 'price'"),
        (MultiRidge(groups={}), {}, "no hyperparameters"),
        (MultiRidge(preprocessing={"scale": [1]}), {}, "preprocessing must be"),
        (MultiRidge(), {"sample_weight": -np.ones(80)}, "cannot be negative"),
        (WeightedGroupLasso(groups={"a": "lag*", "b": "lag1"}), {}, "cannot overlap"),
        (MultiRidgeCV(), {"groups": np.arange(80) % 4}, "KFold ignores it"),
        (MultiRidgeCV(cv=[]), {}, "no fold"),
        (MultiRidgeCV(bounds=(5, 1)), {}, "smaller first"),
        (CostSensitiveSVC({"true": 1}), {}, "no value for 'false'"),
        (CostSensitiveSVC(), {"cost_group": ["a"]}, "cost_group must have the shape"),
    ],
)
def test_a_fault_is_named(estimator, arguments, message, table):
    X, y = table
    with pytest.raises(ct.InputError, match=message):
        estimator.fit(X, y > 0 if is_classifier(estimator) else y, **arguments)
