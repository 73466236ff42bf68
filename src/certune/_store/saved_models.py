"""The fitted models of a result's instances, in a file beside it. docs/results.md gives the format."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from certune._atomic import atomic_path
from certune._errors import InputError
from certune._store import storage
from certune._store.record import Record
from certune._store.settings import DataSettings


class Header(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 2
    ids: dict[str, list[str]]
    columns: list[str]
    """The features, in the order in which a matrix holds them."""
    data: DataSettings  # of the rows that were fitted
    ranges: dict[str, tuple[float, ...]]
    latest: str | None = None  # the last period that was fitted


def write(path: str | Path, record: Record, header: Header, arrays: Mapping[str, Any]) -> None:
    with atomic_path(storage.models_file(path, record)) as temporary, temporary.open("wb") as stream:
        np.savez(stream, header=np.frombuffer(msgspec.json.encode(header), np.uint8), **arrays)


def read(file: Path) -> tuple[Header, dict[str, Any]]:
    try:
        with np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = msgspec.json.decode(arrays.pop("header").tobytes(), type=Header)
    except (
        OSError,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        zipfile.BadZipFile,
        msgspec.MsgspecError,
    ) as error:
        raise storage.damaged(file, f"it cannot be read ({error})") from None
    if header.format > storage.NEWEST_FORMAT:
        raise InputError(
            f"{file} has format {header.format}, which is newer than this certune. Upgrade certune."
        )
    return header, arrays
