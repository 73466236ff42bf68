"""Messages as a user of the command reads them: with flags in place of Python's arguments."""

import shlex
from pathlib import Path

from certune._flags.forms import Columns
from certune._notices import Option, Words, worded

_FLAGS = {
    "overwrite": "force",
    "level": "interval",
    "baselines": "baseline",
    "groups": "group",
    "factors": "factor",
    "future": "on",
}


def as_flag(named: Option) -> str:
    flag, value = "--" + _FLAGS.get(named.name, named.name).replace("_", "-"), named.value
    if value is None or value is True:
        return flag
    [text] = Columns("").write(value if isinstance(value, list) else [value], Path())
    return spelt(flag, text)


def spelt(flag: str, text: str) -> str:
    """A value that starts with a dash would be taken for another flag."""
    return f"{flag}{'=' if text.startswith('-') else ' '}{shlex.quote(text)}"


def for_command(message: str | Words) -> str:
    return worded(message, as_flag)
