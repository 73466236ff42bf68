"""The flags that say how to read a table, shared by every command that reads one."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer


def _flag(name: str, kind: Any, metavar: str, meaning: str) -> inspect.Parameter:
    option = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=meaning, show_default=False)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


# One for each field of ReadOptions, which is not imported here because its package loads Polars.
_FLAGS = (
    _flag("sheet", str, "NAME", "The workbook's sheet, by name or by number from 1."),
    _flag("separator", str, "CHAR", "The character between cells, or 'tab'."),
    _flag("decimal", str, "point|comma", "The decimal mark, where 1,234 could be read both ways."),
    _flag("encoding", str, "NAME", "A text file's encoding, such as cp1250."),
    _flag("header_line", int, "N", "The line or row that holds the column names, from 1."),
    _flag("date_order", str, "dmy|mdy|ymd", "How to read dates such as 01/02/2024."),
    _flag("categorical", list[str], "COL[,COL]", "Take these features as text, whatever they look like."),
    _flag(
        "na_values", list[str], "WORD[,WORD]", "What means missing, such as -999; '' keeps NA as a category."
    ),
)


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading flags in place of its parameter `reading`.

    The command receives in `reading` the flags that were given, as keywords for ReadOptions.
    """
    signature = inspect.signature(command, eval_str=True)
    kept = [parameter for parameter in signature.parameters.values() if parameter.name != "reading"]
    parameters = [*kept, *_FLAGS]

    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        given = {flag.name: arguments.pop(flag.name, None) for flag in _FLAGS}
        reading = {name: _split(value) for name, value in given.items() if value not in (None, [])}
        command(**arguments, reading=reading)

    with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags


def _split(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return tuple(part.strip() for each in value for part in each.split(",") if part.strip())
