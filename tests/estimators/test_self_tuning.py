"""The self-tuning estimators, against loops over the folds and grids of alpha."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.pipeline import make_pipeline

from certune.estimators import (
    CostSensitiveSVC,
    CostSensitiveSVCCV,
    MultiRidgeCV,
    WeightedGroupLasso,
    WeightedGroupLassoCV,
)

GROUPS = np.array([0, 0, 0, 1, 1, 1])
SPLITTERS = [
    KFold(4),
    GroupKFold(3),
    TimeSeriesSplit(3),
    ShuffleSplit(3, train_size=0.4, test_size=0.5, random_state=0),
    LeaveOneOut(),
]


def problem(targets=()):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(48, 6))
    effects = (rng.normal(size=(*targets, 6)) * np.where(GROUPS, 0.15, 1)).T
    return X, X @ effects + 2 + rng.normal(size=(48, *targets)), rng.uniform(0.5, 2, 48)


def ridge_predictions(X, y, weight, alpha, X_new):
    """A penalty for each group is one penalty on rescaled columns."""
    scale = np.sqrt(np.array(alpha)[GROUPS])
    return linear_model.Ridge(1).fit(X / scale, y, sample_weight=weight).predict(X_new / scale)


@pytest.mark.parametrize(
    ("cv", "targets"), [*product(SPLITTERS[:-1], [(), (20,)]), (SPLITTERS[-1], ())], ids=str
)
def test_ridge_minimises_the_splitters_loss(cv, targets):
    X, y, weight = problem(targets)
    groups = np.arange(48) % 6 if isinstance(cv, GroupKFold) else None

    def loss(alpha):
        errors = (
            (ridge_predictions(X[train], y[train], weight[train], alpha, X[held]) - y[held], weight[held])
            for train, held in cv.split(X, y, groups)
        )
        return np.mean([np.average(error**2, axis=0, weights=own) for error, own in errors])

    fitted = MultiRidgeCV(groups=GROUPS, cv=cv, bounds=(0.1, 1e3)).fit(X, y, weight, groups=groups)
    alpha = list(fitted.alpha_.values())
    assert fitted.cv_loss_ == pytest.approx(loss(alpha), rel=1e-9)
    assert fitted.cv_loss_ <= min(map(loss, product([0.1, 3, 30, 1e3], repeat=2))) * (1 + 1e-5)
    np.testing.assert_allclose(fitted.predict(X), ridge_predictions(X, y, weight, alpha, X), atol=1e-9)


def test_the_group_lasso_minimises_the_folds_loss():
    X, y, _ = problem()

    def loss(alpha):
        model = WeightedGroupLasso(alpha, groups=GROUPS)
        return np.mean([(model.fit(X[t], y[t]).predict(X[v]) - y[v]) ** 2 for t, v in KFold(3).split(X)])

    fitted = WeightedGroupLassoCV(groups=GROUPS, cv=3).fit(sparse.csr_array(X), y)
    assert fitted.cv_loss_ == pytest.approx(loss(fitted.alpha_), rel=1e-7)
    assert fitted.cv_loss_ <= min(map(loss, product([0.1, 3, 10, 100], repeat=2))) * (1 + 1e-5)


def test_the_svm_learns_to_distrust_a_noisy_source():
    rng = np.random.default_rng(2)
    X, source = rng.normal(size=(150, 8)), np.where(np.arange(150) % 3, "crowd", "lab")
    y = np.where((X[:, 0] > 0) ^ ((source == "crowd") & (rng.random(150) < 0.5)), 1, -1)
    folds = [(train, held[source[held] == "lab"]) for train, held in KFold(5).split(X)]

    def loss(alpha):
        model = CostSensitiveSVC(alpha)
        scores = [
            y[v] * model.fit(X[t], y[t], cost_group=source[t]).decision_function(X[v]) for t, v in folds
        ]
        return np.maximum(1 - np.array(scores), 0).mean()

    fitted = CostSensitiveSVCCV(cv=folds).fit(X, y, cost_group=source)
    assert fitted.cv_loss_ == pytest.approx(loss(fitted.alpha_), abs=1e-7)
    assert fitted.cv_loss_ < min(loss(value) for value in (1, 10, 100, 1000))
    assert fitted.alpha_["lab"] > 5 * fitted.alpha_["crowd"]


def test_fixed_values_and_bounds_are_kept_whatever_the_threads():
    X, y, _ = problem((120,))
    options = {"groups": [0, 0, 1, 1, 2, 2], "fixed": {"1": 7}, "bounds": {"2": (0.1, 0.2)}}
    one, two = (MultiRidgeCV(**options, threads=threads).fit(X, y) for threads in (1, 2))
    assert (one.alpha_["1"], one.alpha_["2"]) == (7, 0.2)
    assert one.alpha_ == two.alpha_
    assert one.coef_.shape == (120, 6)


@pytest.mark.parametrize("kind", [MultiRidgeCV, WeightedGroupLassoCV, CostSensitiveSVCCV])
def test_routed_groups_reach_the_splitter_that_wants_them(kind):
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(60, 2)), np.arange(60) // 5
    y = np.sign(X[:, 0] + rng.normal(size=60))
    direct = kind(cv=GroupKFold(3)).fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        assert make_pipeline(kind(cv=GroupKFold(3))).fit(X, y, groups=groups)[0].cv_loss_ == direct.cv_loss_
        renamed = make_pipeline(kind(cv=GroupKFold(3).set_split_request(groups="site")))
        assert renamed.fit(X, y, site=groups)[0].cv_loss_ == direct.cv_loss_
        outer = cross_validate(
            kind(cv=3), X, y, cv=GroupKFold(2), params={"groups": groups}, error_score="raise"
        )
        assert len(outer["test_score"]) == 2


def test_copies_that_cross_the_folds_and_labels_in_another_order_get_a_warning():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(40, 2))), pd.Series(rng.normal(size=40))
    with pytest.warns(UserWarning, match="50% of the rows are copies.*row 40 is of row 0"):
        MultiRidgeCV().fit(np.vstack([X, X]), np.tile(y, 2))
    with pytest.warns(UserWarning, match="y has the same row labels.*another order"):
        MultiRidgeCV().fit(X, y.sort_values())
