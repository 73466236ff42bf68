"""What runs in a worker process, and in the keeper above it. It imports little, so that both start quickly."""

import ctypes
import inspect
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import psutil

_SET_CHILD_SUBREAPER = 36


class Raised(NamedTuple):
    """An exception as text, since not every one pickles."""

    summary: str
    traceback: str


def command(role: str, *given: object) -> list[str]:
    """That runs a function of this module, with this process's search path."""
    call = f"{role}({', '.join(map(repr, given))})"
    program = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import {role}; {call}"
    return [sys.executable, "-c", program, *map(str, sys.path)]


def keep(caller: int) -> None:
    """Run a worker, and leave nothing behind when it or the caller ends. Either may be killed without a word."""
    adopt_orphans()
    signals: list[int] = []  # an exception might interrupt the clearing up
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    try:
        watched, worker = psutil.Process(caller), subprocess.Popen(command("serve"))
        (waiting := threading.Thread(target=worker.wait, daemon=True)).start()
        while waiting.is_alive() and not signals:
            if not watched.is_running() or watched.status() == psutil.STATUS_ZOMBIE:
                break
            waiting.join(0.1)
    except psutil.NoSuchProcess:
        pass
    finally:
        end_descendants()


def adopt_orphans() -> None:
    """So that a process whose parent has ended is still found among this one's descendants."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def kill_descendants(process: int) -> list[Any]:
    found = []
    with suppress(psutil.NoSuchProcess):
        for each in psutil.Process(process).children(recursive=True):
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                each.kill()
                found.append(each)
    return found


def end_descendants() -> None:
    """Again and again, since one may start another as it is killed."""
    with suppress(ChildProcessError):  # there are none, which is far quicker to learn in this way
        if sys.platform == "linux":
            os.waitpid(-1, os.WNOHANG)
        while found := kill_descendants(os.getpid()):
            psutil.wait_procs(found, timeout=0.1)


def serve() -> None:
    """Read a function and then lists of its arguments. Answer each list with None or a fault, and each call."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what the function prints must not pass for an answer

    def answer(value: Any) -> None:
        sys.stdout.flush()
        answers.write(pickle.dumps(value))
        answers.flush()

    with suppress(EOFError, BrokenPipeError):
        pickled, function = pickle.load(requests), None
        while message := pickle.load(requests):
            try:
                if function is None:
                    reseed(function := pickle.loads(pickled))
                calls = pickle.loads(message)
                for each in {each for arguments in calls for each in arguments}:
                    pickle.loads(each)
            except Exception as error:  # it must not pass for a failure of the user's function
                answer(summary(error))
                continue
            answer(None)
            for arguments in calls:  # each gets its own copy, whatever an earlier call did to the instance
                answer(_called(function, tuple(map(pickle.loads, arguments))))


def _called(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        returned = function(*arguments)
    except Exception as error:
        return Raised(summary(error), traceback.format_exc())
    with suppress(Exception):
        return float(returned) if hasattr(returned, "__float__") else pickle.loads(pickle.dumps(returned))
    return repr(returned)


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
