"""Turn the paths that a user gives into the list of files that they mean."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from certune._errors import InputError, listed
from certune._io.cells import tidy_name

_COMPRESSION = re.compile(r"\.(?:gz|bz2|xz|zip|zst)$")
_KINDS = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "CSV"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    **dict.fromkeys((".jsonl", ".ndjson"), "JSON Lines"),
    **dict.fromkeys((".feather", ".arrow"), "Feather"),
    **{".dta": "Stata", ".sav": "SPSS", ".zsav": "SPSS", ".sas7bdat": "SAS", ".xpt": "SAS"},
}
# Beside other tables these are more likely a README or metadata.
_KINDS_IF_ALONE = {".txt": "text", ".dat": "text", ".json": "JSON"}
_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class File:
    path: Path | None
    """None is standard input."""
    folders: dict[str, str | None] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return "standard input" if self.path is None else str(self.path)


def find_files(given: str | Path | Sequence[str | Path]) -> tuple[list[File], list[str]]:
    """The files in order, and notes on any that were passed over."""
    files: list[File] = []
    notes: list[str] = []
    for each in given if isinstance(given, list | tuple | Iterator) else [given]:
        if not isinstance(each, str | os.PathLike):
            raise InputError(f"Expected a path, not {type(each).__name__}. Use from_frame for a data frame.")
        try:
            files += _expand(os.fspath(each), notes)
        except OSError as error:
            raise InputError(
                f"Cannot read {error.filename or each}: {error.strerror}. Check the path."
            ) from None
    if not files:
        raise InputError("No file was given. Name a file, a folder, or - for standard input.")
    seen = set()
    for file in files:
        if (real := file.path and os.path.realpath(file.path)) in seen:
            raise InputError(f"{file.name} is given twice, which would repeat its rows. Give it once.")
        seen.add(real)
    return files, notes


def _expand(given: str, notes: list[str]) -> list[File]:
    if given == "-":
        return [File(None)]
    if not given or "\0" in given:
        raise InputError(f"{given!r} is not a path. Name a file, a folder, or - for standard input.")
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (Path's own raises for ~$book.xlsx)
    if path.is_dir():
        return _in_folder(path, notes)
    if path.exists():
        return [File(path)]
    # Python callers and Windows have no shell to expand a pattern.
    matches = sorted(glob.glob(str(path), recursive=True), key=_natural)  # noqa: PTH207
    if files := [File(Path(match)) for match in matches if Path(match).is_file()]:
        return files
    if re.match(r"\w\w+:/", given):  # one letter is a Windows drive
        raise InputError(f"{given} is not a local file. Download it first, or pipe it in and give -.")
    raise InputError(f"There is no file or folder {given}. Check the path.")


def _in_folder(folder: Path, notes: list[str]) -> list[File]:
    files = sorted(_walk(folder, set()), key=lambda file: _natural(str(file)))
    bare = {file: Path(_COMPRESSION.sub("", str(file).lower())) for file in files}
    for kinds in (_KINDS, _KINDS_IF_ALONE):
        if tables := {file: kinds[bare[file].suffix] for file in files if bare[file].suffix in kinds}:
            break
    else:
        raise InputError(f"There are no CSV, Excel, Parquet or other tables in {folder}. Name the files.")
    examples = {kind: file.name for file, kind in reversed(tables.items())}
    if len(examples) > 1:
        raise InputError(
            f"{folder} holds tables of several kinds, such as {listed(sorted(examples.values()))}, which "
            "may be copies of each other. Name the files that you mean."
        )
    for file in tables:
        if (unpacked := file.with_suffix("")) in tables and bare[unpacked] == bare[file]:
            raise InputError(
                f"{folder} holds both {file.name} and {unpacked.name}. Name the files that you mean."
            )
    if others := [file.name for file in files if file not in tables]:
        notes.append(f"Passed over {listed(others, 3)} in {folder}.")
    return [File(file, _folder_columns(file.relative_to(folder))) for file in tables]


def _walk(folder: Path, seen: set[Path]) -> list[Path]:
    if (real := folder.resolve()) in seen:  # a link that leads back
        return []
    seen.add(real)
    files = []
    for entry in folder.iterdir():
        # Hidden files, Spark's markers and Excel's locks.
        if entry.name.startswith((".", "~$")) or (entry.name.startswith("_") and "=" not in entry.name):
            continue
        files += _walk(entry, seen) if entry.is_dir() else [entry]
    return files


def _folder_columns(relative: Path) -> dict[str, str | None]:
    """The columns that Hive-style folders such as store=007 stand for, as text."""
    pairs = [part.split("=", 1) for part in relative.parent.parts if "=" in part[1:]]
    return {
        tidy_name(unquote(key)): None if value == _NULL_FOLDER else unquote(value) for key, value in pairs
    }


def _natural(name: str) -> tuple[list[str | int], str]:
    """Sorts part-2 before part-10."""
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split("([0-9]+)", name))], name
