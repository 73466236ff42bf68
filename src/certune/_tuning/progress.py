"""Progress goes to the "certune" logger at level INFO, which the command shows."""

import logging
from itertools import count

from certune._search.local import Watcher

_LOG = logging.getLogger("certune")


def stage(text: str) -> None:
    _LOG.info("%s", text)


def note(text: str) -> None:
    """A line that stays on the screen."""
    _LOG.info("%s", text, extra={"lasting": True})


def warn(text: str) -> None:
    """A line that stays, even in a quiet run."""
    _LOG.warning("%s", text, extra={"lasting": True})


def passing(text: str) -> None:
    """A line that only a terminal shows, until the next."""
    _LOG.info("%s", text, extra={"passing": True})


def searching(text: str) -> Watcher:
    """Announce a search, and return the watcher that reports its best loss as it goes."""
    stage(text)
    evaluations = count(1)
    return lambda best: passing(f"{text}: evaluation {next(evaluations)}, loss {best.loss:.6g}")
