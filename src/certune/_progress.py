"""Progress goes to the "certune" logger, which the command shows."""

import logging

from certune._notices import Notice, worded, words

_LOG = logging.getLogger("certune")


def stage(text: str) -> None:
    _LOG.info("%s", text)


def note(text: str) -> None:
    """A line that stays on the screen."""
    _LOG.info("%s", text, extra={"lasting": True})


def warn(message: str | Notice) -> None:
    """A line that stays, even in a quiet run."""
    parts = words(message) if isinstance(message, str) else message.words
    _LOG.warning("%s", worded(parts), extra={"lasting": True, "words": parts})


def passing(text: str) -> None:
    """A line that only a terminal shows, until the next."""
    _LOG.info("%s", text, extra={"passing": True})
