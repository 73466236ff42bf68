"""Arithmetic on columns, as plain data. It can name only the functions here, so a saved one runs no code."""

from collections.abc import Callable
from typing import Any

import numpy as np

from certune._arrays import Floats

Expression = Any
"""A column's name, a number, or a list of a function's name and its arguments."""

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
    },
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power},
    **{"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "==": np.equal},
}


def columns_of(expression: Expression) -> list[str]:
    if isinstance(expression, list | tuple):
        return list(dict.fromkeys(name for each in expression[1:] for name in columns_of(each)))
    return [expression] * isinstance(expression, str)


def evaluated(expression: Expression, column: Callable[[str], Floats]) -> Any:
    """NaN where a column has a gap, or the value is not a finite number."""
    if not isinstance(expression, list | tuple):
        return column(expression) if isinstance(expression, str) else float(expression)
    arguments = [evaluated(each, column) for each in expression[1:]]
    with np.errstate(all="ignore"):
        values = FUNCTIONS[expression[0]](*arguments[: FUNCTIONS[expression[0]].nin])  # type: ignore[attr-defined]
    return np.where(np.isfinite(values + sum(arguments)), values, np.nan)
