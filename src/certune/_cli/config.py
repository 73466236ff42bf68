"""`--config FILE`: a command's flags, written down in TOML."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from certune._errors import InputError, unknown_name

_PATHS = ("data", "out", "penalty")
_TABLES = ("group", "difference", "second-difference", "penalty", "fixed", "bounds")
_PAIRS = ("bounds", "size-limits")


def _apply(context: typer.Context, file: Path | None) -> Path | None:
    """Make the file's values the command's defaults, so that a flag on the command line wins."""
    if file is None or context.resilient_parsing:
        return file
    flags = {each.opts[0].lstrip("-").lower(): each for each in context.command.params}
    del flags["config"]
    defaults: dict[str, Any] = {}
    for written, value in _read(file).items():
        key = written.replace("_", "-")
        try:
            if key not in flags:
                raise unknown_name("setting", written, flags)
            if (name := str(flags[key].name)) in defaults:
                raise InputError(f"{key} is given twice.")
            defaults[name] = _as_flag(key, value, flags[key], file.parent)
        except InputError as error:
            raise InputError(f"In {file}: {error}") from None
    context.default_map = defaults
    return file


def _read(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from None


def _as_flag(key: str, value: Any, flag: Any, folder: Path) -> Any:
    """What the command line would hold, so that the flag's own parser and messages serve the file too."""
    if getattr(flag, "is_flag", False):
        if not isinstance(value, bool):
            raise InputError(f"{key} must be true or false, not {value!r}.")
        return value

    def word(each: Any) -> str:
        if isinstance(each, list | dict):
            raise InputError(f"{key} takes {flag.metavar}, not {value!r}.")
        text = str(each).lower() if isinstance(each, bool) else str(each)
        return str(folder / Path(text).expanduser()) if key in _PATHS and text != "-" else text

    def words(each: Any) -> str:
        return ",".join(_cell(word(part)) for part in each) if isinstance(each, list) else word(each)

    repeats = flag.multiple or flag.nargs == -1
    if key in _TABLES and isinstance(value, dict):
        return [f"{name}={words(each)}" for name, each in value.items()]
    if key in _PAIRS:
        return [words(value)] if repeats else words(value)
    if key in _TABLES:
        raise InputError(f"{key} must be a table: a line [{key}], and then a line NAME = ... for each entry.")
    if not repeats:
        return word(value)
    if not isinstance(value, list):
        return [word(value)]
    if not value and key == "na-values":  # no words, which is not the same as the usual ones
        return [""]
    return [word(each) if key in _PATHS else _cell(word(each)) for each in value]


def _cell(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if "," in name or name.startswith('"') else name


config_option = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        is_eager=True,
        callback=_apply,
        help="Take flags from a TOML file. Those on the command line win.",
    ),
]
