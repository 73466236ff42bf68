"""Instances from arrays: one entry for each instance, or many targets on one design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from certune import _sparse as sparse
from certune._arrays import Floats, Ints
from certune._data import hashing, splits
from certune._data.batch import places, starts_of
from certune._data.classes import Classes, comparison
from certune._data.dataset import LARGEST_VALUE, Dataset, Features, require_moderate
from certune._data.duplicates import distinct_rows, duplicate_rows
from certune._data.labelled import by_ids, column_names, common_names, require_same_order, unmasked
from certune._data.labels import Labels, label_text
from certune._data.outliers import outlier_notices
from certune._data.schema import Schema
from certune._data.source import Request, classifier_role
from certune._errors import InputError, listed, unknown_name
from certune._forks import require_live_threads
from certune._notices import Notice
from certune._store.settings import DataSettings

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class ArraySource:
    dataset: Dataset  # with every column, and the target as it was given
    positive: object
    has_ids: bool
    independent: bool = True
    weighted: bool = False

    def schema(self) -> Schema:
        return Schema(self.dataset.features.names)

    def count(self) -> int:
        return len(self.dataset)

    def settings(self) -> DataSettings:
        kind = "targets" if self.dataset.is_multi_target else "arrays"
        roles = {
            **self.dataset.split.options(),
            "weight": self.weighted or None,
            "cost_group": self.dataset.cost_group is not None or None,
            "positive": None if self.positive is None else label_text(self.positive),
        }
        return DataSettings(kind=kind, has_ids=self.has_ids, independent=self.independent, roles=roles)

    def classifier_role(self) -> str | None:
        return classifier_role(self.dataset.cost_group, self.positive)

    def following(self, before: DataSettings) -> "ArraySource":
        return self

    def latest(self, data: Dataset, column: str | None) -> None:
        return None

    def notices(self, data: Dataset) -> list[Notice]:
        def place(row: int) -> str:
            if data.is_multi_target:
                return f"row {row}"
            at = int(np.argmax(data.rows == row))
            instance = np.searchsorted(data.starts, [at], side="right") - 1
            return f"row {at - data.starts[instance[0]]} of instance {data.names(instance)[0]!r}"

        target = None if data.classes else "(target)"
        remedy = "If it means missing, leave out its rows."
        dependent = (
            "Targets recorded together are not independent. Give from_targets a unit, or independent=True."
        )
        found = [Notice.of("dependent_targets", dependent)] * (not self.independent)
        return found + duplicate_rows(data, place) + outlier_notices(data, target, place, lambda _: remedy)

    def load(self, request: Request) -> Dataset:
        dataset = distinct_rows(self.dataset) if request.distinct_rows else self.dataset
        if request.text:
            raise InputError(
                f"Arrays cannot hold the text columns {listed(request.text)}. Give a data frame."
            )
        if tuple(request.features) != dataset.features.names:
            place = {name: index for index, name in enumerate(dataset.features.names)}
            for name in request.features:
                if name not in place:
                    raise unknown_name("column", name, place)
            numbers = dataset.features.numbers[:, [place[name] for name in request.features]]
            dataset = replace(dataset, features=Features(tuple(request.features), numbers))
        if not request.classify:
            return replace(dataset, target=real_numbers("The target", dataset.target))
        rule = comparison(self.positive)
        classes = request.classes or (rule and Classes.of_comparison(*rule))
        if classes and classes.rule == "comparison":
            signs = classes.signs(real_numbers("The target", dataset.target))
        else:
            labels = labels_of("The target", dataset.target)
            classes = classes or Classes.of_labels(list(labels.levels), self.positive)
            signs = classes.signs(labels)
        return replace(dataset, target=signs, classes=classes)


def real_numbers(name: str, values: Any) -> Floats:
    if sparse.issparse(values):
        matrix: Any = sparse.csr_array(values, copy=True)
        matrix.sum_duplicates()
        matrix.data = real_numbers(name, matrix.data)
        return matrix  # type: ignore[no-any-return]
    try:
        array = unmasked(name, values)
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{name} must be an array whose rows have one length.") from None
    try:
        if array.dtype.kind not in "biufO":
            raise TypeError
        numbers = array.astype(np.float64, copy=False)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold real numbers, not {array.dtype.name} values.") from None
    if not -LARGEST_VALUE <= numbers.min(initial=0) <= numbers.max(initial=0) <= LARGEST_VALUE:
        if not np.isfinite(numbers).all():
            raise InputError(f"{name} holds {numbers[~np.isfinite(numbers)][0]}. Every value must be finite.")
        require_moderate(name, numbers)
    return numbers


def labels_of(name: str, values: Array) -> Labels:
    if values.dtype.kind == "O":
        if any(value is None or value != value for value in values.flat):
            raise InputError(f"{name} has a missing value.")
        values = np.array([label_text(value) for value in values.flat]).reshape(values.shape)
    return Labels.of_array(real_numbers(name, values) if values.dtype.kind == "f" else values)


def stacked(name: str, entries: Any, dimensions: int, like: Ints | None = None) -> tuple[Array, Ints]:
    """The instances' entries end to end, and each one's number of rows, which must match `like`."""
    shape = "(rows, columns)" if dimensions == 2 else "(rows,)"
    if isinstance(entries, np.ndarray) and entries.ndim == dimensions + 1:
        counts = np.full(len(entries), entries.shape[1])
        rows = unmasked(name, entries).reshape(int(counts.sum()), *entries.shape[2:])
    else:
        try:
            arrays = [entry if sparse.issparse(entry) else unmasked(name, entry) for entry in entries]
        except InputError:
            raise
        except (TypeError, ValueError):
            raise InputError(f"{name} must hold one {shape} array for each instance.") from None
        for place, array in enumerate(arrays):
            if array.ndim != dimensions or array.shape[1:] != arrays[0].shape[1:]:
                raise InputError(
                    f"{name} must hold one {shape} array for each instance"
                    f"{', all with the same columns' * (dimensions == 2)}, but entry {place} has shape {array.shape}."
                )
        counts = np.array([array.shape[0] for array in arrays], dtype=np.int64)
        rows = _end_to_end(arrays) if arrays else np.empty(0)
    if not len(counts):
        raise InputError(f"{name} holds no instances.")
    if like is not None and len(counts) != len(like):
        raise InputError(f"{name} has {len(counts):,} instances, but the features have {len(like):,}.")
    if like is not None and len(wrong := np.flatnonzero(counts != like)):
        raise InputError(
            f"Entry {wrong[0]} of {name} has {counts[wrong[0]]:,} rows, but its features have {like[wrong[0]]:,}."
        )
    return rows, counts


def listed_entries(entries: Any) -> Sequence[Any]:
    """The entries, if they could be data frames."""
    return entries if isinstance(entries, list | tuple) else ()


def _end_to_end(arrays: Sequence[Any]) -> Any:
    if any(map(sparse.issparse, arrays)):
        return sparse.vstack([sparse.csr_array(each) for each in arrays], format="csr")
    return np.concatenate(arrays)


def _finite(name: str, rows: Array, counts: Ints) -> Array:
    """Name the instance of a value that is not finite, while that is still known."""
    if isinstance(rows, np.ndarray) and rows.dtype.kind == "f" and not np.isfinite(rows).all():
        row = np.argwhere(~np.isfinite(rows))[0][0]
        entry = np.searchsorted(np.cumsum(counts), row, side="right")
        raise InputError(
            f"Entry {entry} of {name} holds a missing or infinite value, in row {places(counts)[row]}."
        )
    return rows


def _by_row(name: str, entries: Any, counts: Ints) -> Array:
    """A value for each row: one entry for each instance, or one entry that serves them all."""
    if np.iterable(entries) and np.ndim(next(iter(entries), ())) == 0:
        entries = [unmasked(name, entries)] * len(counts)
    return _finite(name, stacked(name, entries, 1, counts)[0], counts)


def _names(name: str, values: Any, count: int, column: str, *, distinct: bool) -> pl.DataFrame:
    texts = (
        [label_text(value) for value in values] if np.iterable(values) and not isinstance(values, str) else []
    )
    if len(texts) != count:
        raise InputError(f"{name} needs {count:,} entries, and has {len(texts):,}.")
    frame = pl.DataFrame({column: texts}, schema={column: pl.String})
    if distinct and (twice := frame.filter(frame.is_duplicated())).height:
        raise InputError(f"{name} holds {twice.item(0, 0)!r} more than once.")
    return frame


def _identities(ids: Any, unit: Any, count: int) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    numbered = pl.DataFrame({"instance": np.arange(count)}).cast(pl.String)
    named = numbered if ids is None else _names("ids", ids, count, "instance", distinct=True)
    if unit is None:
        return named, None
    require_same_order("unit", unit, ids)
    return named, _names("unit", by_ids(unit, named["instance"].to_list()), count, "unit", distinct=False)


def _features(name: str, numbers: Array, columns: Sequence[str] | None) -> Features:
    if not numbers.shape[1]:
        raise InputError(f"{name} has no columns.")
    names = [f"x{place}" for place in range(numbers.shape[1])]
    if columns is not None:
        names = _names("columns", columns, len(names), "name", distinct=True)["name"].to_list()
    return Features(tuple(names), real_numbers(name, numbers))


def from_arrays(
    train: tuple[Any, Any, Any],
    held: tuple[Any, Any, Any],
    *,
    cost_groups: Any,
    columns: Sequence[str] | None,
    ids: Any,
    unit: Any,
    positive: object,
    split: splits.Splitter,
) -> ArraySource:
    """`train` and `held` are each (features, targets, weights)."""
    require_live_threads()
    parts = [_part(*train, ""), *([_part(*held, "_val")] if split.is_given else [])]
    matrices, targets, weights, counts = zip(*parts, strict=True)
    if len(counts[0]) != len(counts[-1]) or matrices[0].shape[1] != matrices[-1].shape[1]:
        raise InputError(
            f"A has {len(counts[0]):,} instances of {matrices[0].shape[1]:,} columns, but A_val has "
            f"{len(counts[-1]):,} of {matrices[-1].shape[1]:,}."
        )
    names = common_names("Every entry of A and A_val", [*listed_entries(train[0]), *listed_entries(held[0])])
    weight = np.concatenate(weights)
    instance = np.concatenate([np.repeat(np.arange(len(part)), part) for part in counts])
    rows = np.flatnonzero(weight > 0)
    rows = rows[np.argsort(instance[rows], kind="stable")]
    sizes = np.bincount(instance[rows], minlength=len(counts[0]))
    instance_ids, units = _identities(ids, unit, len(sizes))
    if split.is_given:
        block = splits.from_flags(rows >= matrices[0].shape[0])
    else:
        block = split.assign(sizes, hashing.stable_hashes(hashing.keys(instance_ids), split.seed, "rows"))
    cost = None
    if cost_groups is not None:
        labels = labels_of("cost_groups", _by_row("cost_groups", cost_groups, counts[0]))
        cost = replace(
            labels, codes=np.pad(labels.codes, (0, len(weight) - len(labels.codes)), constant_values=-1)
        )
    dataset = Dataset(
        features=_features("A", _end_to_end(matrices), names if columns is None else columns),
        target=np.concatenate(targets),
        weight=weight,
        cost_group=cost,
        rows=rows,
        block=block,
        ids=instance_ids,
        units=units,
        starts=starts_of(sizes)[:-1],
        counts=sizes,
        position=np.arange(len(sizes)),
        split=split,
    )
    return ArraySource(
        dataset, positive, has_ids=ids is not None, weighted=train[2] is not None or held[2] is not None
    )


def _part(features: Any, targets: Any, weights: Any, suffix: str) -> tuple[Array, Array, Floats, Ints]:
    matrix, counts = stacked(f"A{suffix}", features, 2)
    for name, entries in ((f"b{suffix}", targets), (f"weights{suffix}", weights)):
        for at, pair in enumerate(zip(listed_entries(entries), listed_entries(features), strict=False)):
            require_same_order(f"Entry {at} of {name}", *pair)
    target = stacked(f"b{suffix}", targets, 1, counts)[0]
    weight = np.ones(len(target))
    if weights is not None:
        weight = real_numbers(f"weights{suffix}", _by_row(f"weights{suffix}", weights, counts))
        if (weight < 0).any():
            raise InputError(f"weights{suffix} holds {weight.min():g}. Weights cannot be negative.")
    return _finite(f"A{suffix}", matrix, counts), _finite(f"b{suffix}", target, counts), weight, counts


def from_targets(
    design: Any,
    targets: Any,
    *,
    labels: Any,
    columns: Sequence[str] | None,
    ids: Any,
    unit: Any,
    independent: bool,
    split: splits.Splitter,
) -> ArraySource:
    require_live_threads()
    matrix = design.toarray() if sparse.issparse(design) else unmasked("X", design).copy()
    values = unmasked("Y", targets)
    require_same_order("Y", targets, design)
    require_same_order("split", labels, design)
    ids = column_names(targets) if ids is None else ids
    if matrix.ndim != 2 or values.ndim != 2 or len(matrix) != len(values) or not values.size:
        raise InputError(
            f"X must be (rows, columns) and Y (rows, targets), but they are {matrix.shape} and {values.shape}."
        )
    size, count = values.shape
    if labels is None:
        shuffle = hashing.stable_hashes(pl.Series([""]), split.seed, "rows")
        block = split.assign(np.array([size]), shuffle)
    else:
        block = splits.from_labels(_names("split", labels, size, "split", distinct=False)["split"])
    instance_ids, units = _identities(ids, unit, count)
    dataset = Dataset(
        features=_features("X", matrix, column_names(design) if columns is None else columns),
        target=values.T,
        weight=None,
        cost_group=None,
        rows=np.arange(size),
        block=block,
        ids=instance_ids,
        units=units,
        starts=np.zeros(count, dtype=np.int64),
        counts=np.full(count, size),
        position=np.arange(count),
        split=split,
    )
    return ArraySource(dataset, None, ids is not None, independent=independent or unit is not None)
