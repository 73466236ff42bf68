"""scikit-learn estimators for one data set, on the tuner's solvers. docs/reference/estimators.md describes them."""

from certune._estimators.regression import (
    MultiRidge,
    MultiRidgeCV,
    WeightedElasticNet,
    WeightedGroupLasso,
    WeightedGroupLassoCV,
)
from certune._estimators.svm import CostSensitiveSVC, CostSensitiveSVCCV
from certune.estimators._hierarchical import HierarchicalClassifier, HierarchicalRegressor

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
