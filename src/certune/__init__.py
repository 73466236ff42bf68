"""Tune many hyperparameters across many related problems, with a certificate for the next one."""

import importlib
from typing import TYPE_CHECKING, Any

from certune import _forks  # noqa: F401  (it notes which process this is)
from certune._errors import CertuneError, ConvergenceError, InputError
from certune._version import __version__

if TYPE_CHECKING:
    from certune._adapters.convex import Convex
    from certune._adapters.function import Function
    from certune._certify.standalone import certify
    from certune._data.batch import Batch, Layout, Rows
    from certune._data.instances import Instances
    from certune._linear.elastic_net.model import ElasticNet
    from certune._linear.group_lasso.model import GroupLasso
    from certune._linear.hierarchical.model import Hierarchical
    from certune._linear.model import Model
    from certune._linear.ridge.model import Ridge
    from certune._linear.ridge.penalties import Penalty
    from certune._linear.svm.model import CostSensitiveSVM
    from certune._search.minorant import Minorant
    from certune._search.parameters import Choice, Range
    from certune._tuning.backtest import backtest
    from certune._tuning.loading import load
    from certune._tuning.lower_bound import lower_bound
    from certune._tuning.objective import Objective, minimize
    from certune._tuning.result import Result
    from certune._tuning.tune import Interrupted, tune

# Each name's module is imported on first use, so that `certune --help` does not wait for NumPy and Numba.
_HOMES = {
    "Batch": "_data.batch",
    "Choice": "_search.parameters",
    "Convex": "_adapters.convex",
    "CostSensitiveSVM": "_linear.svm.model",
    "ElasticNet": "_linear.elastic_net.model",
    "Function": "_adapters.function",
    "GroupLasso": "_linear.group_lasso.model",
    "Hierarchical": "_linear.hierarchical.model",
    "Instances": "_data.instances",
    "Interrupted": "_tuning.tune",
    "Layout": "_data.batch",
    "Minorant": "_search.minorant",
    "Model": "_linear.model",
    "Objective": "_tuning.objective",
    "Penalty": "_linear.ridge.penalties",
    "Range": "_search.parameters",
    "Result": "_tuning.result",
    "Ridge": "_linear.ridge.model",
    "Rows": "_data.batch",
    "backtest": "_tuning.backtest",
    "certify": "_certify.standalone",
    "load": "_tuning.loading",
    "lower_bound": "_tuning.lower_bound",
    "minimize": "_tuning.objective",
    "tune": "_tuning.tune",
}
_SUBPACKAGES = ("estimators", "exact", "theory")

__all__ = [
    "Batch",
    "CertuneError",
    "Choice",
    "ConvergenceError",
    "Convex",
    "CostSensitiveSVM",
    "ElasticNet",
    "Function",
    "GroupLasso",
    "Hierarchical",
    "InputError",
    "Instances",
    "Interrupted",
    "Layout",
    "Minorant",
    "Model",
    "Objective",
    "Penalty",
    "Range",
    "Result",
    "Ridge",
    "Rows",
    "__version__",
    "backtest",
    "certify",
    "load",
    "lower_bound",
    "minimize",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBPACKAGES])
