"""The errors that certune raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches

from certune._notices import worded


class CertuneError(Exception):
    """A failure with a known cause, which the message gives."""

    def __init__(self, message: object = "") -> None:
        super().__init__(worded(str(message)))
        self.message = str(message)
        """With its options not yet worded, for the command and for an error that quotes this one."""


class InputError(CertuneError, ValueError):
    """The data or the options are at fault. The command exits with status 2."""


class ConvergenceError(CertuneError, RuntimeError):
    """A solver ended above its optimality tolerance on the instances that the message names."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one."""
    names = list(known)
    by_lower = {candidate.lower(): candidate for candidate in names}
    if near := get_close_matches(str(name).lower(), by_lower, n=1):
        return InputError(f"There is no {kind} {name!r}. Did you mean {by_lower[near[0]]!r}?")
    return InputError(f"There is no {kind} {name!r}. The choices are {listed(names, most=12)}.")


def listed(names: Iterable[object], most: int = 5) -> str:
    """Quoted names for a message, cut short when there are many."""
    every = list(names)
    shown = ", ".join(repr(name) for name in every[:most])
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"
