"""The fitted models of a result's instances, in a file beside it."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from certune._atomic import atomic_path
from certune._errors import InputError
from certune._store import storage, upgrade
from certune._store.estimates import Estimates
from certune._store.record import FORMAT, Record
from certune._store.settings import DataSettings


class FittedRows(msgspec.Struct, frozen=True, kw_only=True):
    """What is remembered of the rows that were fitted, to read later ones alike."""

    columns: list[str]
    """The features, in the order in which a matrix holds them."""
    data: DataSettings
    ranges: dict[str, tuple[float, float, float, float]]
    latest: str | None = None  # their last period
    levels: dict[str, dict[str, tuple[float, float]]] = {}
    """The levels' effects that they have changed, each with the weight of the rows behind it."""
    estimates: Estimates | None = None
    """For the summary of a model that has no formula."""
    deliveries: list[str] = []
    """A fingerprint of each set of rows that `update` took."""
    types: dict[str, str] = {}
    """Of the columns, so that a forecast's can be joined with them."""


class _Ids(msgspec.Struct):
    format: int
    ids: dict[str, list[str | None]]


def write(file: Path, ids: dict[str, list[str]], rows: FittedRows, arrays: Mapping[str, Any]) -> None:
    header = msgspec.json.encode({"format": FORMAT, "ids": ids} | msgspec.to_builtins(rows))
    with atomic_path(file) as temporary, temporary.open("wb") as stream:
        np.savez(stream, header=np.frombuffer(header, np.uint8), **arrays)


def revision(file: Path) -> list[int] | None:
    """What changes whenever the file's contents do. None if it is not there."""
    try:
        with zipfile.ZipFile(file) as archive:
            return [each.CRC for each in archive.infolist()]
    except (OSError, zipfile.BadZipFile):
        return None


def read(file: Path, record: Record) -> tuple[dict[str, list[str | None]], FittedRows, dict[str, Any]]:
    try:
        with np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = arrays.pop("header").tobytes()
        if (own := msgspec.json.decode(header, type=_Ids)).format <= FORMAT:
            arrays = arrays if own.format == FORMAT else upgrade.arrays(arrays, record.learned)
            return own.ids, msgspec.json.decode(header, type=FittedRows), arrays
    except (OSError, EOFError, *storage.MISFITS, zipfile.BadZipFile, msgspec.MsgspecError) as error:
        raise storage.damaged(file, f"it cannot be read ({error})") from None
    raise InputError(f"{file} has format {own.format}, which is newer than this certune. Upgrade certune.")
