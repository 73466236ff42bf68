"""Progress goes to the "certune" logger at level INFO, which the command shows."""

import logging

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
