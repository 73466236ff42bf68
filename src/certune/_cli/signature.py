"""Turning a function whose parameters are annotated with rows of the option table into a Typer command."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from certune._cli.config import config_option
from certune._cli.console import note
from certune._flags.flag import Flag, Section
from certune._flags.forms import Pair, Switch


def with_flags(command: Callable[..., None], *, config: bool = False) -> Callable[..., None]:
    """Give a command the flags of each section in its annotations, as in `roles: Annotated[Keywords, ROLES]`.

    Such a parameter receives what its section reads, and any other is Typer's. `config` adds --config.
    """
    sections: dict[str, Section] = {}
    flags: dict[str, Flag] = {}
    parameters = []
    for parameter in inspect.signature(command).parameters.values():
        section = getattr(parameter.annotation, "__metadata__", [None])[0]
        if not isinstance(section, Section):
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
            continue
        sections[parameter.name] = section
        for flag in section:
            if (name := flag.name.lower().replace("-", "_")) not in flags:
                flags[name] = flag
                parameters.append(_parameter(name, _annotation(flag), flag.required))
    if config:
        parameters.append(_parameter("config", config_option(flags), required=False))

    @functools.wraps(command)
    def run(config: object = None, **arguments: Any) -> None:
        held = {flag.name: arguments.pop(name) for name, flag in flags.items()}
        written = {name: value for name, value in held.items() if value not in (None, [])}
        arguments |= {name: section.read(written) for name, section in sections.items()}
        for text in (text for section in sections.values() for text in section.notes(written)):
            note(text)
        command(**arguments)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _parameter(name: str, annotation: Any, required: bool) -> inspect.Parameter:
    default = inspect.Parameter.empty if required else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _annotation(flag: Flag) -> Any:
    form = flag.form
    kind: Any = list[str] if form.repeats else str if isinstance(form, Pair) else form.kind
    if isinstance(form, Switch):
        spelling = f"--{flag.name}" + f"/--no-{flag.name}" * bool(flag.default)
        return Annotated[bool | None, typer.Option(spelling, help=flag.help, show_default=False)]
    usual = flag.usual or flag.default
    shown: dict[str, Any] = {
        "metavar": form.shape,
        "help": flag.help if usual is None else f"{flag.help} [default: {usual}]",
        "show_default": False,
    }
    described = typer.Argument(**shown) if flag.name.isupper() else typer.Option(f"--{flag.name}", **shown)
    return Annotated[kind if flag.required else kind | None, described]
