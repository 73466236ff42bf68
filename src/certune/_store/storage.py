"""A result on disk: a JSON record, and a Parquet table of losses beside it."""

import dataclasses
import glob
import hashlib
import json
import math
import re
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from certune._errors import InputError
from certune._forks import require_live_threads
from certune._notices import option
from certune._store import upgrade
from certune._store.record import FORMAT, Plain, Record
from certune._store.view import plain

if TYPE_CHECKING:  # `certune plan` reads a record, and must not wait for Polars
    from certune._store.losses import Losses

MISFITS = (LookupError, TypeError, ValueError, AttributeError)
"""What is raised where the parts of a file do not fit together."""


class Stored(NamedTuple):
    record: Record
    losses: "Losses"


def sealed(record: Record, losses: "Losses") -> Stored:
    """A record as it would be read back, tied to its table by a digest."""
    if losses.runs is not None:
        record = replace(record, history_digest=_short_digest(losses.runs))
    record = msgspec.convert(plain(replace(record, warnings=list(map(str, record.notices)))), Record)
    digest = losses.digest(_digested(plain(record)), list(record.methods))
    return Stored(replace(record, losses=replace(record.losses, digest=digest)), losses)


def models_digest(*learned: object) -> str:
    return _short_digest(json.dumps(plain(learned), sort_keys=True).encode())


def _short_digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:16]


def files(path: str | Path) -> tuple[Path, Path]:
    """The record's and the table's files, for a folder or for the name of a JSON file."""
    path = Path(path)
    if path.suffix != ".json" or path.is_dir():
        return path / "result.json", path / "losses.parquet"
    return path, path.with_name("losses.parquet" if path.stem == "result" else f"{path.stem}.losses.parquet")


def beside(path: str | Path, name: str) -> Path:
    """Another file of the result at `path`."""
    record = files(path)[0]
    return record.with_name(name if record.stem == "result" else f"{record.stem}.{name}")


def models_file(path: str | Path, record: Record) -> Path:
    return beside(path, f"models-{record.models_digest}.npz")


def history_file(path: str | Path, record: Record) -> Path:
    return beside(path, f"history-{record.history_digest}.parquet")


def require_writable(path: str | Path, overwrite: bool) -> None:
    """Make the folder, and find out before the work whether the result can be saved."""
    import tempfile

    record = files(path)[0]
    if not overwrite and (present := [each for each in files(path) if each.exists()]):
        raise InputError(
            f"{present[0]} exists. Choose another place, or replace it with {option('overwrite', True)}."
        )
    try:
        record.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=record.parent).close()
    except OSError as error:
        raise InputError(
            f"Cannot write in {record.parent}: {error.strerror}. Choose another place."
        ) from None


def locked(file: Path) -> AbstractContextManager[object]:
    """One job at a time changes the files of this one's folder."""
    from filelock import FileLock

    return FileLock(file.resolve().with_name(".certune.lock"), is_singleton=True)


def write(path: str | Path, stored: Stored, overwrite: bool) -> None:
    require_writable(path, overwrite)
    with locked(files(path)[0]):
        _write(path, stored, overwrite)


def _write(path: str | Path, stored: Stored, overwrite: bool) -> None:
    from certune._atomic import atomic_path
    from certune._parquet import write_parquet

    require_writable(path, overwrite)
    record_file, table_file = files(path)
    if stored.losses.runs is not None:
        with atomic_path(history_file(path, stored.record)) as new_history:
            new_history.write_bytes(stored.losses.runs)
    # The record is the last to change. Until it has, its own table can be found under one name or the other.
    with atomic_path(record_file) as new_record:
        new_record.write_text(to_json(plain(stored.record)) + "\n", encoding="utf-8")
        with atomic_path(table_file) as new_table:
            write_parquet(stored.losses.pieces(), new_table)
            if table_file.exists() and not _superseded(path):
                table_file.replace(_previous(table_file))
    _previous(table_file).unlink(missing_ok=True)
    for kind, own in (
        ("models", models_file(path, stored.record)),
        ("history", history_file(path, stored.record)),
    ):
        for stale in own.parent.glob(f"{glob.escape(beside(path, kind).name)}-{'[0-9a-f]' * 16}{own.suffix}"):
            if stale != own:
                stale.unlink()


def to_json(record: dict[str, Any]) -> str:
    return json.dumps(record, indent=2, allow_nan=False)


def read(path: str | Path) -> Stored:
    require_live_threads()
    (record, saved), file = read_record(path), files(path)[1]
    for candidate in (file, _previous(file)):
        if (table := _matching(candidate, record, saved)) is not None:
            table = dataclasses.replace(table, runs=_runs(history_file(path, record), record))
            return Stored(record, table) if saved["format"] == FORMAT else sealed(record, table)
    raise damaged(
        file,
        "it does not match its record, so one of them has been changed" if file.exists() else "it is missing",
    )


def read_record(path: str | Path) -> tuple[Record, Plain]:
    """In today's format, and as the file has it."""
    file = files(path)[0]
    try:
        record = json.loads(file.read_bytes(), parse_constant=_refuse, parse_float=_finite)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"There is no result at {path}: {file} does not exist.") from None
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise damaged(file, f"it is not valid JSON ({error})") from None
    if not isinstance(record, dict) or not isinstance(record.get("format"), int) or record["format"] < 1:
        raise InputError(f"{file} is not a certune result: it has no format number.")
    if record["format"] > FORMAT:
        raise InputError(
            f"{file} has format {record['format']}, and this certune reads up to {FORMAT}. Upgrade certune."
        )
    try:
        return msgspec.convert(upgrade.record(record), Record), record
    except MISFITS as error:
        fault = re.sub(
            r"Object missing required field `(\w+)` - at `\$\.(.*)`", r"\2.\1 is missing", str(error)
        )
        raise misfit(file, fault) from None


def misfit(file: str | Path, fault: object) -> InputError:
    return damaged(file, f"its parts do not fit together ({fault})")


def damaged(file: str | Path, fault: str) -> InputError:
    return InputError(f"The result {file} is damaged: {fault}. Restore it, or tune again.")


def _digested(saved: Plain) -> bytes:
    """The whole record, but for the digest itself."""
    own = saved | {"losses": saved["losses"] | {"digest": ""}}
    return upgrade.digested(saved) or json.dumps(own, sort_keys=True).encode()


def _matching(file: Path, record: Record, saved: Plain) -> "Losses | None":
    import polars as pl

    from certune._store.losses import Losses

    try:
        with file.open("rb") as stream:
            table = Losses.of(pl.read_parquet(stream))
        return table if table.digest(_digested(saved), list(record.methods)) == record.losses.digest else None
    except (OSError, *MISFITS, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None


def _runs(file: Path, record: Record) -> bytes | None:
    """No statement rests on them, so a result opens without their file."""
    if not (record.history_digest and file.is_file()):
        return None
    if _short_digest(runs := file.read_bytes()) != record.history_digest:
        raise damaged(file, "it does not match its record")
    return runs


def _previous(table_file: Path) -> Path:
    return table_file.with_name(f".{table_file.name}.previous")


def _superseded(path: str | Path) -> bool:
    """Whether a save was killed halfway, so that the record on disk belongs to the previous table."""
    previous = _previous(files(path)[1])
    try:
        return previous.exists() and _matching(previous, *read_record(path)) is not None
    except InputError:
        return False


def _refuse(constant: str) -> float:
    raise ValueError(f"it holds {constant}")


def _finite(text: str) -> float:
    return number if math.isfinite(number := float(text)) else _refuse(text)
