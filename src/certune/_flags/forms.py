"""How a value is written on the command line, and read from it."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar


@dataclass(frozen=True)
class Form:
    """One word, number or path. `read` and `write` raise ValueError for what is not of their form."""

    shape: str
    """What the help and the errors show, such as NAME=VALUE."""
    kind: type = str
    repeats: ClassVar[bool] = False
    """Whether the flag may be repeated, so that the command line holds a list of texts."""

    def read(self, written: Any) -> Any:
        return self.kind(written)

    def write(self, value: Any, folder: Path) -> Any:
        """What the command line would hold for a value of a saved result, or of a TOML file in `folder`."""
        if isinstance(value, list | dict):
            raise ValueError
        text = str(value).lower() if isinstance(value, bool) else str(value)
        return str(folder / Path(text).expanduser()) if self.kind is Path and text != "-" else text


@dataclass(frozen=True)
class Switch(Form):
    shape: str = "true or false"
    kind: type = bool

    def write(self, value: Any, folder: Path) -> bool:
        if not isinstance(value, bool):
            raise ValueError
        return value


class Tables(Form):
    """Files or folders. They stay text, since a Path would fold the slashes of a mistaken URL."""

    repeats = True

    def read(self, written: list[str]) -> list[str]:
        return list(written)

    def write(self, value: Any, folder: Path) -> list[str]:
        return [Form("", Path).write(each, folder) for each in _as_list(value)]


class Starts(Form):
    """Paths, and values by name in JSON."""

    repeats = True

    def read(self, written: list[str]) -> list[Any]:
        return [json.loads(text) if text.lstrip().startswith("{") else text for text in written]

    def write(self, value: Any, folder: Path) -> list[str]:
        return [
            json.dumps(each) if isinstance(each, dict) else Form("", Path).write(each, folder)
            for each in _as_list(value)
        ]


class Words(Form):
    """Words between commas. No words at all are a value too."""

    repeats = True

    def read(self, written: list[str]) -> list[str]:
        return [word.strip() for text in written for word in text.split(",") if word.strip()]

    def write(self, value: Any, folder: Path) -> list[str]:
        return [",".join(Form.write(self, each, folder) for each in _as_list(value))]


class Columns(Form):
    """Names between commas. One that holds a comma is put in double quotes."""

    repeats = True

    def read(self, written: list[str]) -> list[str]:
        try:
            lines = [next(csv.reader([text], skipinitialspace=True, strict=True)) for text in written]
        except csv.Error:
            raise ValueError from None
        names = [name.strip() for line in lines for name in line or [""]]
        if not all(names):
            raise ValueError
        return names

    def write(self, value: Any, folder: Path) -> list[str]:
        if not isinstance(value, list):
            return [super().write(value, folder)]
        names = [Form.write(self, each, folder) for each in value]
        cells = ['"' + name.replace('"', '""') + '"' if set(name) & set(',"\r\n') else name for name in names]
        return [",".join(cells)] if cells else []


class Numbers(Form):
    """Numbers between commas."""

    def read(self, written: str) -> list[float]:
        return [float(part) for part in written.split(",")]

    def write(self, value: Any, folder: Path) -> str:
        return ",".join(Form.write(self, each, folder) for each in _as_list(value))


class Pair(Numbers):
    """Two numbers with a comma between them."""

    def read(self, written: str) -> list[float]:
        first, second = numbers = super().read(written)
        if self.kind is int and not (first.is_integer() and second.is_integer()):
            raise ValueError
        return list(map(self.kind, numbers))


class NamedTwiceError(ValueError):
    pass


@dataclass(frozen=True, kw_only=True)
class Named(Form):
    """NAME=VALUE, once for each name. A TOML file gives a table."""

    each: Form
    or_one: bool = False
    """Whether one value without a name will do."""
    repeats: ClassVar[bool] = True

    def read(self, written: list[str]) -> Any:
        if self.or_one and len(written) == 1 and "=" not in written[0]:
            return self.each.read(written[0])
        found = {}
        for text in written:
            # A number holds no "=", so before one there may be a name such as >=15.
            name, _, value = text.rpartition("=") if self.each.kind is float else text.partition("=")
            if not (name.strip() and value.strip()):
                raise ValueError
            if name.strip() in found:
                raise NamedTwiceError(name.strip())
            found[name.strip()] = self.each.read([value] if self.each.repeats else value)
        return found

    def write(self, value: Any, folder: Path) -> list[str]:
        if isinstance(value, dict):
            return [f"{name}={''.join(self.each.write(each, folder))}" for name, each in value.items()]
        if not self.or_one:
            raise ValueError
        return [self.each.write(value, folder)]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
