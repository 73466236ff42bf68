"""What runs in a worker process. It imports nothing of certune's, so that a worker starts quickly."""

import inspect
import pickle
import random
import signal
import sys
import traceback
from functools import partial
from typing import Any, NamedTuple

_held: dict[str, Any] = {}


class UnsendableError(Exception):
    pass


class Raised(NamedTuple):
    """An exception as text, since not every one pickles."""

    summary: str
    traceback: str


def hold(function: bytes) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C, and ends its workers
    _held["pickled"] = function


def call_all(message: bytes) -> list[Any]:
    try:
        if "function" not in _held:
            _held["function"] = pickle.loads(_held["pickled"])
            reseed(_held["function"])
        calls = pickle.loads(message)
    except Exception as error:  # it must not pass for a failure of the user's function
        raise UnsendableError(summary(error)) from None
    return [_call(*each) for each in calls]


def reseed(value: Any, depth: int = 3) -> None:
    """Each worker gets a copy of a function's random generators, and all would draw the same numbers."""
    generators = sys.modules.get("numpy.random")
    if generators and isinstance(value, generators.Generator):
        value.bit_generator.state = type(value.bit_generator)().state
    elif isinstance(value, random.Random) or (generators and isinstance(value, generators.RandomState)):
        value.seed()
    elif depth:
        for each in _held_by(value):
            reseed(each, depth - 1)


def _held_by(value: Any) -> list[Any]:
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if inspect.isfunction(value):
        named = inspect.getclosurevars(value)
        return [*named.nonlocals.values(), *named.globals.values(), *(value.__defaults__ or ())]
    return [] if inspect.ismodule(value) else list(getattr(value, "__dict__", {}).values())


def summary(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _call(values: dict[str, Any], instance: Any) -> Any:
    try:
        return _held["function"](dict(values), instance)
    except Exception as error:
        return Raised(summary(error), traceback.format_exc())
