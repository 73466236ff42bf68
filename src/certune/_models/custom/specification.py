"""The TOML file that describes an outside program, and the folder of its instances."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from string import Formatter
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from certune._errors import InputError, listed, unknown_name
from certune._search.parameters import Choice, Range, Values

_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx")


class _Parameter(Struct, frozen=True, forbid_unknown_fields=True):
    low: float | None = None
    high: float | None = None
    log: bool = False
    integer: bool = False
    choices: list[str | int | float | bool] | None = None
    default: str | int | float | bool | UnsetType = UNSET

    def declared(self) -> Range | Choice:
        if self.choices is None and self.low is not None and self.high is not None:
            return Range(self.low, self.high, log=self.log, integer=self.integer)
        if self.choices is None or self != _Parameter(choices=self.choices, default=self.default):
            raise InputError("Give either low and high, or choices.")
        return Choice(self.choices)


class Specification(Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    command: Annotated[list[str], Meta(min_length=1)]
    time_limit: Annotated[float, Meta(gt=0, le=1e6)]
    space: dict[str, Any]
    loss: Literal["output", "seconds"] = "output"
    pattern: str | None = None
    loss_range: tuple[float, float] | None = None
    failure: float | None = None
    success: Annotated[tuple[int, ...], Meta(min_length=1)] = (0,)
    files: Annotated[str, Meta(min_length=1)] = "*"

    @classmethod
    def of(cls, table: dict[str, Any]) -> Self:
        table, known = (
            {key.replace("_", "-"): value for key, value in table.items()},
            cls.__struct_encode_fields__,
        )
        for key in table.keys() - known:
            raise unknown_name("setting", key, known)
        if isinstance(table.get("command"), str):
            raise InputError('No shell splits the command, so give it as a list: ["./solver", "{instance}"].')
        try:
            made = msgspec.convert(table, cls)
        except msgspec.ValidationError as error:
            raise InputError(f"{str(error).replace('$.', '')}.") from None
        made._check_command()
        made._check_pattern()
        return made

    def declared(self) -> tuple[dict[str, Range | Choice], Values]:
        """The space and the default."""
        space, default = {}, {}
        for name, table in self.space.items():
            try:
                entry = msgspec.convert(table, _Parameter)
                space[name] = entry.declared()
            except (msgspec.ValidationError, InputError) as error:
                raise InputError(
                    f"space.{name}: {str(error).replace('$.', '').rstrip('.')}. Write, for example, "
                    "{low = 0, high = 3, default = 1}. Settings such as time-limit go above [space]."
                ) from None
            default[name] = space[name].middle() if entry.default is UNSET else entry.default
        return space, default

    def arguments(self, values: Values, instance: Path) -> list[str]:
        """An argument that is only an empty choice is left out, so that a choice can switch a flag."""
        texts = {name: str(each).lower() if isinstance(each, bool) else each for name, each in values.items()}
        texts["instance"] = str(instance)
        filled = [
            "".join(
                text + ("" if name is None else format(texts[name], form or ""))
                for text, name, form, _ in parts
            )
            for parts in map(Formatter().parse, self.command)
        ]
        return [each for each, word in zip(filled, self.command, strict=True) if each or not word]

    def instances(self, folder: Path, besides: Collection[Path]) -> dict[str, Path]:
        """By their paths within the folder, at any depth. `besides` are files to leave out."""
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the folder that holds the instance files.")
        root, others = folder.resolve(), {os.path.realpath(each) for each in besides}
        found = {
            within.as_posix(): file
            for file in sorted(root.rglob("*"))
            if (within := file.relative_to(root)).match(self.files)
            and not any(part.startswith((".", "~$")) or part.lower() in _CLUTTER for part in within.parts)
            and str(file) not in others
            and not file.is_dir()
        }
        if not found:
            raise InputError(f"{folder} has no files that match {self.files!r}.")
        return found

    def _check_command(self) -> None:
        if "instance" in self.space:
            raise InputError(
                "{instance} stands for the instance's file. Give that hyperparameter another name."
            )
        default, known = self.declared()[1], [*self.space, "instance"]
        try:
            named = [
                name for word in self.command for _, name, _, _ in Formatter().parse(word) if name is not None
            ]
            if unknown := [name for name in named if name not in known]:
                raise unknown_name("hyperparameter", unknown[0], known)
            self.arguments(default, Path())
        except ValueError as error:
            raise InputError(f"command: {str(error).rstrip('.')} (for a brace itself, write two).") from None
        if unused := [f"{{{name}}}" for name in known if name not in named]:
            raise InputError(f"The command never uses {listed(unused)}. Put each in an argument.")

    def _check_pattern(self) -> None:
        if self.pattern is None:
            return
        if self.loss == "seconds":
            raise InputError('With loss = "seconds" the output is not read, so leave out the pattern.')
        try:
            groups = re.compile(self.pattern).groups
        except re.error as error:
            raise InputError(f"The pattern is not a regular expression: {error}.") from None
        if groups != 1:
            raise InputError("The pattern needs one group, around the loss, as in 'cost: (\\S+)'.")
