"""Tune many hyperparameters across many related problems, with a certificate for the next one."""

import importlib
from typing import TYPE_CHECKING, Any

from certune import _forks  # noqa: F401  (it notes which process this is)
from certune._errors import CertuneError, ConvergenceError, InputError
from certune._version import __version__

if TYPE_CHECKING:
    from certune._certify.standalone import certify
    from certune._data.batch import Batch, Layout, Rows
    from certune._data.instances import Instances
    from certune._models.custom.convex import Convex
    from certune._models.custom.function import Function
    from certune._models.mixed.model import Hierarchical
    from certune._models.penalised.elastic_net import ElasticNet
    from certune._models.penalised.group_lasso import GroupLasso
    from certune._models.penalised.model import Model
    from certune._models.penalised.ridge import Ridge
    from certune._models.penalised.svm import CostSensitiveSVM
    from certune._run.backtest import backtest
    from certune._run.loading import load
    from certune._run.lower_bound import lower_bound
    from certune._run.objective import Objective, minimize
    from certune._run.result import Result
    from certune._run.tune import Interrupted, tune
    from certune._search.minorant import Minorant
    from certune._search.parameters import Choice, Range
    from certune._solvers.ridge.penalties import Penalty

# Each name's module is imported on first use, so that `certune --help` does not wait for NumPy and Numba.
_HOMES = {
    "Batch": "_data.batch",
    "Choice": "_search.parameters",
    "Convex": "_models.custom.convex",
    "CostSensitiveSVM": "_models.penalised.svm",
    "ElasticNet": "_models.penalised.elastic_net",
    "Function": "_models.custom.function",
    "GroupLasso": "_models.penalised.group_lasso",
    "Hierarchical": "_models.mixed.model",
    "Instances": "_data.instances",
    "Interrupted": "_run.tune",
    "Layout": "_data.batch",
    "Minorant": "_search.minorant",
    "Model": "_models.penalised.model",
    "Objective": "_run.objective",
    "Penalty": "_solvers.ridge.penalties",
    "Range": "_search.parameters",
    "Result": "_run.result",
    "Ridge": "_models.penalised.ridge",
    "Rows": "_data.batch",
    "backtest": "_run.backtest",
    "certify": "_certify.standalone",
    "load": "_run.loading",
    "lower_bound": "_run.lower_bound",
    "minimize": "_run.objective",
    "tune": "_run.tune",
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
