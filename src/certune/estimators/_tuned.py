"""A tuned result as an estimator, with all that it learned in the constructor's parameters."""

import copy
from typing import Any

from certune._errors import InputError
from certune._linear.group_lasso.model import GroupLasso
from certune._linear.ridge.model import Ridge
from certune._linear.svm.model import CostSensitiveSVM
from certune._search.task import Task
from certune.estimators._regression import MultiRidge, WeightedGroupLasso
from certune.estimators._svm import CostSensitiveSVC


def estimator_for(task: Task, alpha: dict[str, float]) -> Any:
    model = task.model
    common: dict[str, Any] = {"fit_intercept": model.intercept, "preprocessing": task.preprocessing.to_dict()}
    # Exact types, because a subclass may fit in its own way.
    if type(model) is CostSensitiveSVM:
        return CostSensitiveSVC(alpha, lam=model.lam, **common)
    if type(model) is Ridge or type(model) is GroupLasso:
        common |= copy.deepcopy({"groups": model.groups, "unpenalized": model.unpenalized or None})
        if isinstance(model, Ridge):
            return MultiRidge(alpha, penalties=copy.deepcopy(model.penalties) or None, **common)
        return WeightedGroupLasso(alpha, **common)
    raise InputError(
        f"Only the built-in models have a scikit-learn estimator, and {model.name!r} is not one. "
        "Use result.fit, which works for any model."
    )
