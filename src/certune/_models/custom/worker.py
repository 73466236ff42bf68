"""What runs in a worker process. It imports nothing of certune's, so that a worker starts quickly."""

import pickle
import signal
import traceback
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
        calls = pickle.loads(message)
    except Exception as error:  # it must not pass for a failure of the user's function
        raise UnsendableError(summary(error)) from None
    return [_call(*each) for each in calls]


def summary(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _call(values: dict[str, Any], instance: Any) -> Any:
    try:
        return _held["function"](dict(values), instance)
    except Exception as error:
        return Raised(summary(error), traceback.format_exc())
