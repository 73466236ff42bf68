"""What certune tells its user. A sentence names an option as Python does, and the command rewords it as a flag."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from msgspec import Struct

# Unicode keeps this character for a program's own use, and `repr` escapes it in users' names.
_MARK = "\ufdd0"
_MARKED = re.compile(rf'{_MARK}(\["\w+", [ -~]*\]){_MARK}')

Code = Literal[
    "clipping",  # it hides many losses, or reverses a comparison
    "clusters",  # the draws' losses depend on a column
    "crowded",  # a fit on all rows is far less stable than one on the training rows
    "dependent_targets",
    "duplicate_instances",
    "duplicate_rows",
    "failures",
    "gaps",
    "lags",  # a feature holds other rows' targets
    "one_class",
    "out_of_range",
    "outliers",
    "population_changed",
    "repaired",  # a fault that was mended
    "reused_draws",
    "unseen_levels",
    "advice",  # anything that no statement depends on
]


class Option(Struct, frozen=True, omit_defaults=True):
    name: str
    value: Any = None


Words = Sequence[str | Option]
Spelling = Callable[[Option], str]


def option(name: str, value: object = None) -> str:
    """Stands in a message for the Python argument `name`, with a value if one is advised."""
    return _MARK + json.dumps([name, value]) + _MARK


def words(message: str) -> Words:
    pieces = _MARKED.split(message)
    return tuple(Option(*json.loads(each)) if at % 2 else each for at, each in enumerate(pieces) if each)


def as_argument(named: Option) -> str:
    return f"`{named.name}`" if named.value is None else f"{named.name}={named.value!r}"


def worded(message: str | Words, spell: Spelling = as_argument) -> str:
    parts = words(message) if isinstance(message, str) else message
    return "".join(each if isinstance(each, str) else spell(each) for each in parts)


class Notice(Struct, frozen=True, omit_defaults=True):
    """Something that was seen in the data or in a run. Programs read its fields, and never its words."""

    code: Code
    words: tuple[str | Option, ...]
    column: str | None = None
    share: float | None = None  # of the rows, or of the instances
    example: str | None = None

    @classmethod
    def of(
        cls,
        code: Code,
        message: str,
        column: str | None = None,
        share: float | None = None,
        example: str | None = None,
    ) -> "Notice":
        return cls(code, tuple(words(message)), column, None if share is None else float(share), example)

    def __str__(self) -> str:
        return worded(self.words)


def advice(message: str) -> Notice:
    return Notice.of("advice", message)


def distinct(notices: Iterable[Notice]) -> list[Notice]:
    """The first on each fault of each column, as when several shards have it."""
    firsts: dict[object, Notice] = {}
    for each in notices:
        firsts.setdefault(str(each) if each.code == "advice" else (each.code, each.column), each)
    return list(firsts.values())
