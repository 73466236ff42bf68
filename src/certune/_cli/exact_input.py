"""What `certune exact` reads: the problem file, the table of instances, and values given in flags."""

import hashlib
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import chardet
import typer

from certune._errors import InputError, unknown_name
from certune.exact import Piecewise, Problem
from certune.exact._objectives import LabelledRow

_KEYS = ("train", "validation", "hyperparameters", "parameters", "loss_range")
_PIECEWISE_KEYS = ("boundaries", "pieces", "otherwise")
_LARGEST_FILE = 1 << 20
_MOST_ROWS = 100_000


def read_problem(path: Path) -> tuple[Problem, Any]:
    """The problem, and the loss range if the file states one."""
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the problem's TOML file.") from None
    if len(content) > _LARGEST_FILE:
        raise InputError(f"{path} is above the limit of 1 MB. Give the problem first, then the table.")
    encoding = chardet.detect(content, max_bytes=_LARGEST_FILE)["encoding"] or "utf-8"
    try:
        record = tomllib.loads(content.decode(encoding), parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise InputError(
            f"{path} is not TOML ({str(error)[:100]}). Give the problem first, and quote its expressions."
        ) from None
    _check_keys(record, _KEYS, ("train", "hyperparameters", "parameters"), str(path))
    for section in ("hyperparameters", "parameters"):
        if isinstance(record[section], dict) and (stray := set(record[section]) & set(_KEYS)):
            raise InputError(f"{path} has {min(stray)!r} under [{section}]. Move it above the first heading.")
    problem = Problem(
        train=_objective(record["train"], "[train]"),
        validation=_objective(record.get("validation"), "[validation]"),
        hyperparameters=record["hyperparameters"],
        parameters=record["parameters"],
    )
    return problem, record.get("loss_range")


def _check_keys(record: Mapping[str, Any], known: Sequence[str], needed: Sequence[str], where: str) -> None:
    for key in record:
        if key not in known:
            raise unknown_name(f"setting, in {where},", key, known)
    for key in needed:
        if key not in record:
            raise InputError(f"{where} has no {key!r}. Add it; docs/reference/exact.md has an example.")


def _objective(given: Any, where: str) -> Any:
    if not isinstance(given, dict):
        return given
    _check_keys(given, _PIECEWISE_KEYS, _PIECEWISE_KEYS[:2], where)
    return Piecewise(given["boundaries"], given["pieces"], otherwise=given.get("otherwise"))


def assignments(text: str, flag: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for part in text.split(","):
        name, equals, value = (piece.strip() for piece in part.partition("="))
        if not equals or name in found:
            raise InputError(f"{flag} is {text!r}. Give each name one value, as in a=1/2,b=0.25.")
        found[name] = value
    return found


def pair(text: str) -> tuple[str, str]:
    low, comma, high = text.partition(",")
    if not comma or "," in high:
        raise InputError(f"--loss-range is {text!r}. Give its two ends, as in --loss-range 0,4.")
    return low, high


@dataclass(frozen=True)
class Instances:
    rows: list[LabelledRow]
    thresholds: list[str]  # empty unless a column holds them

    def split(self, share: float, seed: int) -> tuple["Instances", list[LabelledRow]]:
        """Tuning and held-out rows, by a hash of the seed and the row's position, never of its values."""
        if not 0 <= share < 1:
            raise InputError(f"--holdout is {share}. Give a share from 0 up to, but not including, 1.")

        def rank(position: int) -> bytes:
            return hashlib.blake2b(f"{seed}:{position}".encode(), digest_size=16).digest()

        held = set(sorted(range(len(self.rows)), key=rank)[: int(share * len(self.rows))])
        tuning = [row for position, row in enumerate(self.rows) if position not in held]
        return Instances(tuning, []), [self.rows[position] for position in sorted(held)]


def read_instances(
    problem: Problem,
    data: str | None,
    values: str | None,
    chosen: Sequence[int],
    missing: str,
    labelings: str | None,
    reading: Mapping[str, Any],
) -> Instances | None:
    """None if the problem needs data and has been given none."""
    if missing not in ("error", "drop"):
        raise unknown_name("choice for --missing", missing, ("error", "drop"))
    if data is not None and values is not None:
        raise InputError("There is a table and --set too. Give one of them.")
    if data is not None:
        column = labelings if labelings is not None and labelings[:1] not in "+-.0123456789" else None
        return _from_table(problem, data, chosen, missing, column, reading)
    if chosen:
        raise InputError("--row picks from a table. Give one, or leave the flag out.")
    given = {} if values is None else assignments(values, "--set")
    for name in given:
        if name not in problem.data:
            raise unknown_name("instance variable", name, problem.data)
    return Instances([LabelledRow("The instance", given)], []) if given or not problem.data else None


def _from_table(
    problem: Problem,
    data: str,
    chosen: Sequence[int],
    missing: str,
    thresholds: str | None,
    reading: Mapping[str, Any],
) -> Instances:
    from certune._io import ReadOptions, open_table

    names = list(dict.fromkeys([*problem.data, *filter(None, [thresholds])]))
    if not names:
        raise InputError(
            "The problem has no instance data: each name in it is declared. Leave out the table."
        )
    table = open_table(data, ReadOptions(**reading))
    for number in chosen:
        if not 1 <= number <= table.height:
            raise InputError(f"--row is {number}. Give a number from 1 to {table.height:,}.")
    if not chosen and table.height > _MOST_ROWS:
        raise InputError(
            f"The table has {table.height:,} rows, and the limit is {_MOST_ROWS:,}. Use a sample."
        )
    frame = table.load(decimals=names)
    for note in table.notes:
        typer.echo(note, err=True)
    rows, dropped = [], dict.fromkeys(names, 0)
    positions = [number - 1 for number in dict.fromkeys(chosen)] or range(table.height)
    for position in positions:
        row, place = frame.row(position, named=True), table.place(position)
        gaps = [name for name in names if row[name] is None]
        if gaps and missing == "error":
            raise InputError(f"Column {gaps[0]!r} is empty on {place}. Fill it in, or give --missing drop.")
        for name in gaps:
            dropped[name] += 1
        if not gaps:
            rows.append(LabelledRow(place[0].upper() + place[1:], row))
    if len(rows) < len(positions):
        counts = ", ".join(f"{name}: {count:,}" for name, count in dropped.items() if count)
        if not rows:
            raise InputError(f"Every row has a missing value ({counts}). Fill some in.")
        lost = f"{len(positions) - len(rows):,} of {len(positions):,}"
        typer.echo(f"Dropped {lost} rows ({counts}). The results are about complete rows only.", err=True)
    return Instances(rows, [] if thresholds is None else [str(row[thresholds]) for row in rows])
