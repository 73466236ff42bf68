"""`--config FILE`: a command's flags, written down in TOML."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from certune._errors import InputError, unknown_name
from certune._flags.flag import Flag
from certune._flags.forms import Named


def config_option(flags: Mapping[str, Flag]) -> Any:
    """`flags` has the command's flags by their parameters' names."""

    def apply(context: typer.Context, file: Path | None) -> None:
        """Make the file's values the command's defaults, so that a flag on the command line wins."""
        if file is not None and not context.resilient_parsing:
            settings = read_toml(file)
            try:
                context.default_map = _as_written(settings, flags, file.parent)
            except InputError as error:
                raise InputError(f"In {file}: {error.message}") from None

    meaning = "Take flags from a TOML file. Those on the command line win."
    return Annotated[Path | None, typer.Option(metavar="FILE", is_eager=True, callback=apply, help=meaning)]


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from None


def _as_written(settings: dict[str, Any], flags: Mapping[str, Flag], folder: Path) -> dict[str, Any]:
    """What the command line would hold, so that each flag's own parser and messages serve the file too."""
    written = {}
    for key, value in settings.items():
        if (name := key.replace("-", "_")) not in flags:
            raise unknown_name("setting", key, [flag.name.lower() for flag in flags.values()])
        if name in written:
            raise InputError(f"{key} is given twice.")
        form = flags[name].form
        try:
            written[name] = form.write(value, folder)
        except ValueError:
            if isinstance(form, Named) and not (form.or_one or isinstance(value, dict)):
                raise InputError(
                    f"{key} must be a table: a line [{key}], and then lines NAME = ..."
                ) from None
            raise InputError(f"{key} takes {form.shape}, not {value!r}.") from None
    return written
