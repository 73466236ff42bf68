"""The built-in models by name. A saved result can name only these, so loading one imports nothing else."""

import importlib
from typing import Any, NamedTuple

from certune._errors import unknown_name


class Entry(NamedTuple):
    model: str  # its name in certune
    estimator: str | None = None  # the name in certune.estimators of what `Result.estimator` gives


MODELS = {
    "ridge": Entry("Ridge", "MultiRidge"),
    "group-lasso": Entry("GroupLasso", "WeightedGroupLasso"),
    "elastic-net": Entry("ElasticNet", "WeightedElasticNet"),
    "hierarchical": Entry("Hierarchical"),
    "svm": Entry("CostSensitiveSVM", "CostSensitiveSVC"),
}


def model_class(name: str) -> Any:
    if name not in MODELS:
        raise unknown_name("model", name, MODELS)
    return getattr(importlib.import_module("certune"), MODELS[name].model)


def estimator_class(name: str) -> Any:
    """None if the model has none."""
    found = MODELS[name].estimator
    return found and getattr(importlib.import_module("certune.estimators"), found)
