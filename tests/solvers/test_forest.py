"""A forest gives LightGBM's own scores, or refuses."""

import lightgbm
import numpy as np
import pytest
from scipy import sparse

from certune._solvers.mixed.forest import Forest

RANDOM = np.random.default_rng(0)
X = np.column_stack([RANDOM.integers(-2, 4, 600), RANDOM.normal(size=(600, 2))]).astype(np.float32)
TARGET = X[:, 0] % 2 + np.sin(X[:, 1])
GAPS = np.where(RANDOM.random(X.shape) < 0.1, np.nan, X)


def trained(x=X, target=TARGET, categories="auto", **settings):
    data = lightgbm.Dataset(x, target, categorical_feature=categories)
    return lightgbm.train({"verbose": -1, "num_threads": 1, **settings}, data, 10).model_to_string()


# At -1e-35 itself, LightGBM scores an array and a sparse matrix differently.
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("extreme", [0, 1e-36, -1e-36, 2e-35, -2e-35, np.inf, -np.inf])
def test_scores_are_lightgbms(form, extreme):
    text, asked = trained(), form(np.where(np.isnan(GAPS), np.float32(extreme), X))
    expected = lightgbm.Booster(model_str=text).predict(asked, raw_score=True)
    assert Forest.parsed(text).scores(asked) == pytest.approx(expected, abs=1e-12)


UNSUPPORTED = {
    "categories": {"x": np.abs(X), "categories": [0]},
    "gaps": {"x": GAPS},
    "zeros as gaps": {"zero_as_missing": True},
    "linear leaves": {"linear_tree": True},
    "a mean of trees": {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5},
    "several classes": {"target": X[:, 0] % 3, "objective": "multiclass", "num_class": 3},
}


@pytest.mark.parametrize("kind", UNSUPPORTED)
def test_other_models_are_refused(kind):
    text = trained(**UNSUPPORTED[kind])
    with pytest.raises(ValueError, match=r"splits on|not one sum"):
        Forest.parsed(text)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("asked", "words"), [(GAPS, "missing"), (X.astype(float), "precision")])
def test_other_inputs_are_refused(form, asked, words):
    with pytest.raises(ValueError, match=words):
        Forest.parsed(trained()).scores(form(asked))
