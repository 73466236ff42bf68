"""A result on disk: a JSON record, and a Parquet table of losses beside it. docs/results.md gives the format."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from certune._errors import InputError

if TYPE_CHECKING:  # `certune plan` reads a record, and must not wait for Polars
    import polars as pl

FORMAT = 1
_NUMBER = (int, float)
_MAYBE = (int, float, type(None))
_STATEMENT = {"bound": _MAYBE, "status": str, "reason": str, "delta": _NUMBER, "draws": int}
_LOSS = {"loss": _MAYBE, "unclipped_loss": _MAYBE}
_GAINS = ("shared", "per_instance", "pooled")
_SHAPE: dict[str, Any] = {
    "model": str,
    "alpha": dict,
    "bounds": dict,
    "edges": dict,
    "instances": {"tuning": int, "held_out": int, "skipped": int, "pilot": int},
    "held_out": dict.fromkeys(("tuned", *_GAINS), _LOSS),
    "certificate": {
        "clip": _NUMBER,
        "assumptions": list,
        "draw": str,
        "population": str,
        "risk": _STATEMENT,
        "gain": dict.fromkeys(_GAINS, _STATEMENT),
        "regret": _STATEMENT,
        "uniform": {"risk": _STATEMENT, "excess": _STATEMENT},
    },
    "warnings": list,
    "dropped": {"rows": int, "columns": dict},
    "baselines": {"shared": _NUMBER, "per_instance": list},
    "settings": {"loss": str, "data": {"kind": str}},
    "preprocessing": dict,
    "losses": {"instance": list, "unit": list, "digest": str},
}


def files(path: str | Path) -> tuple[Path, Path]:
    """The record's and the table's files, for a folder or for the name of a JSON file."""
    path = Path(path)
    if path.suffix != ".json" or path.is_dir():
        return path / "result.json", path / "losses.parquet"
    return path, path.with_name("losses.parquet" if path.stem == "result" else f"{path.stem}.losses.parquet")


def require_writable(path: str | Path, overwrite: bool) -> None:
    """Make the folder, and find out before the work whether the result can be saved."""
    import tempfile

    record = files(path)[0]
    if not overwrite and (present := [each for each in files(path) if each.exists()]):
        raise InputError(
            f"{present[0]} exists. Choose another place, or replace it with --force (overwrite=True)."
        )
    try:
        record.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=record.parent).close()
    except OSError as error:
        raise InputError(
            f"Cannot write in {record.parent}: {error.strerror}. Choose another place."
        ) from None


def write(path: str | Path, record: dict[str, Any], table: "pl.DataFrame", overwrite: bool) -> None:
    from certune._atomic import atomic_path

    require_writable(path, overwrite)
    record_file, table_file = files(path)
    # The record is the last to change. Until it has, its own table can be found under one name or the other.
    with atomic_path(record_file) as new_record:
        new_record.write_text(to_json(record) + "\n", encoding="utf-8")
        with atomic_path(table_file) as new_table:
            table.write_parquet(new_table)
            if table_file.exists() and not _superseded(path):
                table_file.replace(_previous(table_file))
    _previous(table_file).unlink(missing_ok=True)


def to_json(record: dict[str, Any]) -> str:
    return json.dumps(record, indent=2, allow_nan=False)


def read_record(path: str | Path) -> dict[str, Any]:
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
    if fault := _first_fault(record, _SHAPE):
        raise damaged(file, f"{fault} is missing or of the wrong type")
    return record


def read_table(path: str | Path, record: dict[str, Any]) -> "pl.DataFrame":
    file = files(path)[1]
    for candidate in (file, _previous(file)):
        if (table := _matching(candidate, record)) is not None:
            return table
    raise damaged(
        file,
        "it does not match its record, so one of them has been changed" if file.exists() else "it is missing",
    )


def damaged(file: str | Path, fault: str) -> InputError:
    return InputError(f"The result {file} is damaged: {fault}. Restore it, or tune again.")


def _matching(file: Path, record: dict[str, Any]) -> "pl.DataFrame | None":
    import polars as pl

    from certune._tuning.ledger import digest

    try:
        with file.open("rb") as stream:
            table = pl.read_parquet(stream)
        return table if digest(table, record) == record["losses"]["digest"] else None
    except (
        OSError,
        LookupError,
        TypeError,
        ValueError,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ):
        return None


def _previous(table_file: Path) -> Path:
    return table_file.with_name(f".{table_file.name}.previous")


def _superseded(path: str | Path) -> bool:
    """Whether a save was killed halfway, so that the record on disk belongs to the previous table."""
    previous = _previous(files(path)[1])
    try:
        return previous.exists() and _matching(previous, read_record(path)) is not None
    except InputError:
        return False


def _refuse(constant: str) -> float:
    raise ValueError(f"it holds {constant}")


def _finite(text: str) -> float:
    return number if math.isfinite(number := float(text)) else _refuse(text)


def _first_fault(value: Any, shape: dict[str, Any]) -> str | None:
    for key, expected in shape.items():
        if key not in value or not isinstance(value[key], dict if isinstance(expected, dict) else expected):
            return key
        if isinstance(expected, dict) and (fault := _first_fault(value[key], expected)):
            return f"{key}.{fault}"
    return None
