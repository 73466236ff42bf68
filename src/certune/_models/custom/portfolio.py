"""Several settings, and a rule that picks one from an instance's features."""

import base64
import io
import math
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from certune._arrays import Floats
from certune._data.objects import Item
from certune._errors import InputError, listed
from certune._models.custom.worker import summary
from certune._search.parameters import Values
from certune._search.selector import Selector
from certune._store.record import Plain

Describe = Callable[[Any], Any]
Row = dict[str, float | str]
Columns = Sequence[tuple[str, str | None]]
"""A feature's name, with None for its number or with one of its categories."""

_MOST_LEVELS = 100


@dataclass(frozen=True)
class Portfolio:
    settings: list[Values]
    shares: list[float]
    """Of the tuning instances, for each setting."""
    columns: Columns
    selector: Selector | None

    def choose(self, describe: Describe, items: Iterable[Item]) -> list[Values]:
        features = encoded(described(describe, items), self.columns)
        chosen = self.selector.choose(features) if self.selector else [0] * len(features)
        return [self.settings[at] for at in chosen]

    def saved(self) -> Plain:
        trees = io.BytesIO()
        if self.selector:
            np.savez_compressed(trees, **self.selector.arrays())
        own = {"settings": self.settings, "shares": self.shares, "features": self.columns}
        return own | {"trees": base64.b64encode(trees.getvalue()).decode()}

    @classmethod
    def restored(cls, saved: Plain, checked: Callable[[Any], Values]) -> Self:
        try:
            settings, columns = list(map(checked, saved["settings"])), list(map(tuple, saved["features"]))
            if len(settings) == 1:
                return cls(settings, saved["shares"], columns, None)
            with np.load(io.BytesIO(base64.b64decode(saved["trees"])), allow_pickle=False) as arrays:
                selector = Selector.restored(dict(arrays), len(columns), len(settings))
        except (LookupError, TypeError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(
                f"The result's portfolio is damaged: {error}. Restore it, or tune again."
            ) from None
        return cls(settings, saved["shares"], columns, selector)


def described(describe: Describe, items: Iterable[Item]) -> list[Row]:
    return [_row(describe, item) for item in items]


def _row(describe: Describe, item: Item) -> Row:
    where = f"On the instance {item.name!r}" if item.name else "On this instance"
    try:
        given = describe(item.value)
    except Exception as error:
        raise InputError(
            f"{where}, features raised {summary(error)}. Mend that, or return None for a feature that is missing."
        ) from error
    given = given.tolist() if isinstance(given, np.ndarray | np.generic) else given
    is_named = hasattr(given, "items")
    pairs = given.items() if is_named else enumerate(given if isinstance(given, list | tuple) else [given])
    row: Row = {}
    for name, value in pairs:
        if not (value is None or isinstance(value, Real | np.bool_ | str)):
            raise InputError(
                f"{where}, the feature {name!r} is {value!r:.80}. Return a dict or a list of numbers, text and None."
            )
        row[str(name)] = value if isinstance(value, str) else math.nan if value is None else float(value)
    if not row:
        raise InputError(f"{where}, features returned nothing. Return at least one feature.")
    return row


def columns_of(rows: Sequence[Row]) -> Columns:
    columns: list[tuple[str, str | None]] = []
    for name in rows[0]:
        levels = Counter(each for row in rows if isinstance(each := row.get(name), str))
        columns += [(name, None), *((name, level) for level, _ in levels.most_common(_MOST_LEVELS))]
    return columns


def encoded(rows: Sequence[Mapping[str, float | str]], columns: Columns) -> Floats:
    names = dict(columns).keys()
    for row in rows:
        if row.keys() != names:
            raise InputError(
                f"features gave {listed(row)} for one instance, and {listed(names)} for a tuning one. It must always "
                "give the same ones, with None for one that is missing."
            )

    def cell(value: float | str, level: str | None) -> float:
        return value == level if level is not None else math.nan if isinstance(value, str) else value

    return np.array([[cell(row[name], level) for name, level in columns] for row in rows], dtype=float)
