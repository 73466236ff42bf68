"""Flags whose values have parts: lists of columns, NAME=VALUE pairs and ranges."""

import csv
from collections.abc import Sequence

from certune._errors import InputError


def columns(flag: str, texts: Sequence[str] | None) -> list[str]:
    """Names between commas. One that holds a comma is put in double quotes."""
    names = []
    for text in texts or ():
        try:
            parts = [part.strip() for part in next(csv.reader([text], skipinitialspace=True, strict=True))]
        except csv.Error:
            parts = []
        if not parts or not all(parts):
            raise InputError(f"{flag} takes column names between commas, not {text!r}.")
        names += parts
    return names


def pairs(flag: str, texts: Sequence[str] | None, form: str, *, last: bool = False) -> dict[str, str]:
    """NAME=VALUE, split at the first = or, for names such as >=15, at the `last`."""
    found = {}
    for text in texts or ():
        name, sign, value = text.rpartition("=") if last else text.partition("=")
        if not (sign and name.strip() and value.strip()):
            raise InputError(f"{flag} takes {form}, not {text!r}.")
        if name.strip() in found:
            raise InputError(f"{flag} names {name.strip()!r} twice.")
        found[name.strip()] = value
    return found


def named_columns(flag: str, texts: Sequence[str] | None) -> dict[str, list[str]]:
    return {name: columns(flag, [value]) for name, value in pairs(flag, texts, "NAME=COL,COL").items()}


def numbers(flag: str, text: str, count: int, form: str) -> list[float]:
    try:
        found = [float(part) for part in text.split(",")]
    except ValueError:
        found = []
    if len(found) != count:
        raise InputError(f"{flag} takes {form}, not {text!r}.")
    return found


def fixed(texts: Sequence[str] | None) -> dict[str, float]:
    given = pairs("--fixed", texts, "NAME=VALUE", last=True)
    return {name: numbers("--fixed", value, 1, "NAME=VALUE")[0] for name, value in given.items()}


def bounds(texts: Sequence[str] | None) -> tuple[float, float] | dict[str, tuple[float, float]] | None:
    form = "LOW,HIGH once, or NAME=LOW,HIGH for each hyperparameter"

    def pair(text: str) -> tuple[float, float]:
        low, high = numbers("--bounds", text, 2, form)
        return low, high

    if not texts:
        return None
    if len(texts) == 1 and "=" not in texts[0]:
        return pair(texts[0])
    return {name: pair(value) for name, value in pairs("--bounds", texts, form, last=True).items()}


def size_limits(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    train, validation = numbers("--size-limits", text, 2, "TRAIN,VALIDATION")
    if not (train.is_integer() and validation.is_integer()):
        raise InputError(f"--size-limits takes two whole numbers, not {text!r}.")
    return int(train), int(validation)
