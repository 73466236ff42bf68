"""The TOML file that describes an outside program, and the folder of its instances."""

import os
import re
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from certune._errors import InputError, unknown_name
from certune._models.custom.space_files import Parameters, read_space
from certune._search.domain import Domain
from certune._search.parameters import Choice, Range

_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx")


class _Parameter(Struct, frozen=True, forbid_unknown_fields=True):
    low: float | None = None
    high: float | None = None
    log: bool = False
    integer: bool = False
    choices: list[str | int | float | bool] | None = None
    default: str | int | float | bool | UnsetType = UNSET
    when: Any = None

    def declared(self) -> Range | Choice:
        if self.choices is None and self.low is not None and self.high is not None:
            return Range(self.low, self.high, log=self.log, integer=self.integer, when=self.when)
        if self.choices is None or self != _Parameter(
            choices=self.choices, default=self.default, when=self.when
        ):
            raise InputError("Give either low and high, or choices.")
        return Choice(self.choices, when=self.when)


class Specification(Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    command: Annotated[list[str], Meta(min_length=1)]
    time_limit: Annotated[float, Meta(gt=0, le=1e6)]
    space: dict[str, Any] | str
    default: dict[str, Any] = {}
    forbidden: list[dict[str, Any] | str] = []
    option: Annotated[list[str], Meta(min_length=1)] | None = None
    loss: Literal["output", "seconds", "processor-seconds", "par10"] = "output"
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
        made._check_loss()
        made._check_pattern()
        return made

    @property
    def counts_processor(self) -> bool:
        return self.loss in ("processor-seconds", "par10")

    def declared(self, folder: Path) -> tuple[Domain, dict[str, str]]:
        """The settings, and irace's switches if its file has them."""
        read = read_space(folder / self.space) if isinstance(self.space, str) else _parameters(self.space)
        return Domain(
            read.space, self.default, [*read.forbidden, *self.forbidden], read.default
        ), read.switches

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

    def _check_loss(self) -> None:
        if self.loss == "par10" and self.failure is not None:
            raise InputError(
                'PAR10 counts a failure as ten times the limit. For another price, use loss = "processor-seconds".'
            )
        if self.counts_processor and sys.platform == "win32":
            raise InputError(
                'Windows does not report the processor time of what has ended. Use loss = "seconds".'
            )

    def _check_pattern(self) -> None:
        if self.pattern is None:
            return
        if self.loss != "output":
            raise InputError(f'With loss = "{self.loss}" the output is not read, so leave out the pattern.')
        try:
            groups = re.compile(self.pattern).groups
        except re.error as error:
            raise InputError(f"The pattern is not a regular expression: {error}.") from None
        if groups != 1:
            raise InputError("The pattern needs one group, around the loss, as in 'cost: (\\S+)'.")


def _parameters(tables: dict[str, Any]) -> Parameters:
    found = Parameters({}, {}, [], {})
    for name, table in tables.items():
        try:
            entry = msgspec.convert(table, _Parameter)
            found.space[name] = entry.declared()
        except (msgspec.ValidationError, InputError) as error:
            raise InputError(
                f"space.{name}: {str(error).replace('$.', '').rstrip('.')}. Write, for example, "
                "{low = 0, high = 3, default = 1}. Settings such as time-limit go above [space]."
            ) from None
        if entry.default is not UNSET:
            found.default[name] = entry.default
    return found
