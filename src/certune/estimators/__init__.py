"""scikit-learn estimators for one data set, on the tuner's solvers. docs/estimators.md describes them."""

from certune.estimators._hierarchical import HierarchicalClassifier, HierarchicalRegressor
from certune.estimators._regression import (
    MultiRidge,
    MultiRidgeCV,
    WeightedElasticNet,
    WeightedGroupLasso,
    WeightedGroupLassoCV,
)
from certune.estimators._svm import CostSensitiveSVC, CostSensitiveSVCCV

__all__ = [
    "CostSensitiveSVC",
    "CostSensitiveSVCCV",
    "HierarchicalClassifier",
    "HierarchicalRegressor",
    "MultiRidge",
    "MultiRidgeCV",
    "WeightedElasticNet",
    "WeightedGroupLasso",
    "WeightedGroupLassoCV",
]
