"""What `select` returns, and its file."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl
from msgspec import Struct

from certune._arrays import Floats
from certune._atomic import atomic_path, check_writable
from certune._certify.standalone import Statements
from certune._data.instances import read_options
from certune._errors import InputError
from certune._io import Table
from certune._notices import Notice, Spelling, as_argument, option, worded
from certune._search.selector import Selector
from certune._select.scenario import as_table, is_array
from certune._store import storage
from certune._store.view import plain
from certune._wording import about, confidence, counted

FORMAT = 1
_FILE = "selection.npz"

Levels = dict[str, list[str] | None]
"""Each feature's categories, or None for a number."""


class Means(Struct, frozen=True):
    """Mean costs. The oracle runs each instance's best algorithm, and only the selection pays for features."""

    selected: float
    best_single: float
    oracle: float
    gap_closed: float | None

    @classmethod
    def of(cls, selected: float, best_single: float, oracle: float) -> "Means":
        gap = best_single - oracle
        return cls(selected, best_single, oracle, (best_single - selected) / gap if gap > 0 else None)

    def lines(self, title: str) -> list[str]:
        closed = (
            "" if self.gap_closed is None else f", it closes {self.gap_closed:.3f} of the gap to the oracle"
        )
        return [
            f"{title}{closed}.",
            f"  Mean cost: {about(self.selected)} selected, {about(self.best_single)} for the best single "
            f"algorithm, {about(self.oracle)} for the oracle.",
        ]


class CrossValidation(Means, frozen=True):
    folds: int = 0
    with_feature_costs: Means | None = None


class Record(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    algorithms: list[str | int]
    best_single: str | int
    features: Levels
    ids: list[str]
    uses_features: bool
    counts_feature_costs: bool
    instances: dict[str, int]
    held_out: Means | None
    cross_validation: CrossValidation | None
    certificate: dict[str, Any]
    notices: list[Notice]


class Selection:
    """A rule that picks an algorithm from an instance's features. `select` makes one, and `load` opens a saved one."""

    def __init__(self, record: Record, selector: Selector | None) -> None:
        self.record, self._selector = record, selector
        self.algorithms, self.best_single, self.features = (
            record.algorithms,
            record.best_single,
            list(record.features),
        )
        self.held_out, self.cross_validation = record.held_out, record.cross_validation
        self.certificate = Statements(record.certificate)

    @property
    def gap_closed(self) -> float | None:
        """By cross-validation if there was one, and otherwise on the held-out instances. It is an estimate."""
        means = self.cross_validation or self.held_out
        return means.gap_closed if means else None

    def choose(self, features: Any, **reading: Any) -> Any:
        """An array with the algorithm for each row of a table, or the algorithm itself for one instance's features."""
        is_dict = isinstance(features, Mapping) and not any(map(np.ndim, features.values()))
        if hasattr(features, "iloc") and features.ndim == 1 and features.name not in self.features:
            features, is_dict = features.to_dict(), True
        is_row = is_array(features) and np.ndim(features) == 1 and len(self.features) > 1
        table = as_table([features] if is_dict or is_row else features, "features", read_options(reading))
        if is_array(features) and len(table.columns) != len(self.features):
            raise InputError(
                f"The selection takes {counted(len(self.features), 'feature')}, not {len(table.columns)}. "
                "Give those that it learned from, in their order."
            )
        chosen = self.choose_for(table, table.columns if is_array(features) else self.features)
        return chosen[0].item() if is_dict or is_row else chosen

    def choose_for(self, table: Table, columns: list[str]) -> Any:
        if self._selector is None:
            return np.full(table.height, self.best_single)
        levels = dict(zip(columns, self.record.features.values(), strict=True))
        numbers = [name for name in columns if levels[name] is None]
        rows = table.load(numbers=numbers, labels=[name for name in columns if levels[name] is not None])
        return np.array(self.algorithms)[self._selector.choose(encoded(rows, levels))]

    def to_dict(self) -> dict[str, Any]:
        return {"gap_closed": self.gap_closed, **plain(self.record)}

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write selection.npz in this folder. It holds JSON and arrays of numbers, and nothing that is run."""
        header = np.frombuffer(json.dumps(plain(self.record)).encode(), np.uint8)
        arrays = self._selector.arrays() if self._selector else {}
        with atomic_path(writable_file(path, overwrite)) as temporary, temporary.open("wb") as stream:
            np.savez_compressed(stream, header=header, **arrays)

    @classmethod
    def read(cls, path: str | Path) -> "Selection":
        file = _file(path)
        try:
            with np.load(file, allow_pickle=False) as archive:
                arrays = dict(archive)
            header = json.loads(arrays["header"].tobytes())
            if header["format"] <= FORMAT:
                record = msgspec.convert(header, Record)
                width = sum(1 if levels is None else len(levels) for levels in record.features.values())
                return cls(
                    record,
                    Selector.restored(arrays, width, len(record.algorithms))
                    if record.uses_features
                    else None,
                )
        except (
            OSError,
            EOFError,
            *storage.MISFITS,
            zipfile.BadZipFile,
            zlib.error,
            msgspec.MsgspecError,
        ) as error:
            raise InputError(
                f"The selection {file} cannot be read: {error}. Restore it, or select again."
            ) from None
        raise InputError(
            f"{file} has format {header['format']}, which is newer than this certune. Upgrade certune."
        )

    def lines(self, spell: Spelling = as_argument) -> list[str]:
        record, certificate = self.record, self.certificate
        lines = [
            f"A choice among {len(self.algorithms)} algorithms by {counted(len(self.features), 'feature')}, "
            f"learned from {counted(record.instances['tuning'], 'instance')}.",
            f"The best single algorithm on them is {self.best_single}.",
        ]
        if not record.uses_features:
            lines.append("The features cost more than they save, so that algorithm is always chosen.")
        if record.held_out:
            paid = ", with the features' costs" * record.counts_feature_costs
            lines += record.held_out.lines(f"On {record.instances['held_out']:,} held-out instances{paid}")
        if folded := record.cross_validation:
            unpaid = ", without the features' costs" * record.counts_feature_costs
            lines += folded.lines(f"By cross-validation in {folded.folds} folds{unpaid}")
            if folded.with_feature_costs:
                lines += folded.with_feature_costs.lines("With the features' costs")
        if certificate.risk.status == "not_made":
            lines.append(certificate.risk.reason)
        else:
            lines += [
                f"Each with {confidence(certificate.risk.delta)} confidence, for H = {about(certificate.clip)}:",
                f"  {certificate.risk.reason}",
                f"  Against every single algorithm: {certificate.gain['best_single'].reason}",
            ]
        return [*lines, *certificate.warnings, *(worded(each.words, spell) for each in record.notices)]

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def encoded(rows: pl.DataFrame, levels: Levels) -> Floats:
    """A number stays a column, and each category becomes one."""
    columns = (
        rows[name] if level is None else (rows[name] == level).fill_null(False)
        for name, known in levels.items()
        for level in ([None] if known is None else known)
    )
    return np.column_stack([column.cast(pl.Float64).to_numpy() for column in columns])


def _file(path: str | Path) -> Path:
    return Path(path) if Path(path).suffix == ".npz" else Path(path) / _FILE


def is_saved(path: str | Path) -> bool:
    """Whether a selection is there, and no result that it could be mistaken for."""
    with suppress(OSError, ValueError):
        return _file(path).is_file() and not storage.files(path)[0].exists()
    return False


def writable_file(path: str | Path, overwrite: bool) -> Path:
    file = _file(path)
    if storage.files(path)[0].exists():
        raise InputError(f"{path} holds a tuned result. Choose another place for the selection.")
    if file.exists() and not overwrite:
        raise InputError(
            f"{file} exists. Choose another place, or replace it with {option('overwrite', True)}."
        )
    with suppress(OSError):  # the check names the cause
        file.parent.mkdir(parents=True, exist_ok=True)
    check_writable(file)
    return file
