"""Marking functions for compilation. Numba is slow to import, so it waits until a kernel is first called."""

import pkgutil
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class _Deferred:
    """Stands for what the function `maker` of _compiler.py gives, to Python and to other compiled code."""

    def __init__(self, maker: str, source: object) -> None:
        self._maker, self._source = maker, source

    @property
    def made(self) -> Any:
        if "_made" not in (own := vars(self)):
            # Of two threads, the first to finish wins. A lock could deadlock with Numba's.
            own.setdefault("_made", pkgutil.resolve_name(f"certune._compiler:{self._maker}")(self._source))
        return own["_made"]

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.made(*arguments, **named)

    @property
    def _numba_type_(self) -> Any:
        from certune._compiler import type_of

        return type_of(self.made)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return cast(Function, _Deferred("kernel", function))


def routine(function: Function) -> Function:
    """Compile a function that only kernels call. It is cached as a part of them."""
    return cast(Function, _Deferred("routine", function))


def leaf(function: Function) -> Function:
    """A routine that allocates nothing. It counts no references to its arrays, which is slow in inner loops."""
    return cast(Function, _Deferred("leaf", function))


def intrinsic(name: str) -> Any:
    """One of Numba's, as "module:function". Its module is imported only to compile."""
    return _Deferred("intrinsic", name)
