"""A tuned result as an estimator, with all that it learned in the constructor's parameters."""

import copy
from inspect import signature
from typing import Any

from certune._errors import InputError
from certune._estimators.regression import MultiRidge, WeightedElasticNet, WeightedGroupLasso
from certune._estimators.svm import CostSensitiveSVC
from certune._models import catalogue
from certune._store.record import Record

_ESTIMATORS = {
    "ridge": MultiRidge,
    "group-lasso": WeightedGroupLasso,
    "elastic-net": WeightedElasticNet,
    "svm": CostSensitiveSVC,
}


def estimator_for(record: Record) -> Any:
    # A user's own model has no saved arguments, whatever its name.
    if (arguments := record.settings.model) is None or not (kind := _ESTIMATORS.get(record.model)):
        raise InputError(
            f"Only the built-in models with penalties have a scikit-learn estimator, and {record.model!r} is not one. "
            "Use result.fit for a model of rows, or else result.alpha."
        )
    model = catalogue.built_in(record.model, copy.deepcopy(arguments))
    options = {name: getattr(model, name) for name in signature(kind).parameters if name in arguments}
    options |= {name: None for name in ("unpenalized", "penalties") if name in options and not options[name]}
    preprocessing = copy.deepcopy(record.preprocessing)
    return kind(dict(record.alpha), fit_intercept=model.intercept, preprocessing=preprocessing, **options)
