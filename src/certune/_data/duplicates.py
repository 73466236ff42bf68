"""Rows and instances that are copies of others, told apart from those that coincide by chance."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from certune._arrays import Flags, Floats, Ints
from certune._data import fingerprints, hashing
from certune._data.batch import starts_of
from certune._data.dataset import Dataset
from certune._data.shards import Shards
from certune._notices import Notice

_ROWS, _INSTANCES, _COLUMNS = 20_000, 400, 24  # of the sample that is looked at
_WORTH_SAYING = 0.01  # the share that must be copies
_UNLIKELY = 0.1


def duplicate_rows(data: Dataset, place: Callable[[int], str]) -> list[Notice]:
    """A notice if an instance's rows repeat more often than their values' frequencies explain."""
    if not (data.counts > 1).any():
        return []
    sample = data.take(data.counts > 1).spaced(1 if data.is_multi_target else _INSTANCES).first(_ROWS)
    targets = sample.targets(sample.whole())
    if len(targets) - len(np.unique(targets)) < _WORTH_SAYING * len(targets):  # a copy repeats its target
        return []
    instance, rows, columns = _columns(sample)
    number = _numbered(instance, columns[0])
    _, first, repeats = np.unique(number, return_index=True, return_counts=True)
    if len(rows) - len(first) < _WORTH_SAYING * len(rows):
        return []
    repeated = repeats > 1
    if not are_multiplied(repeats):
        chance = _chances(instance[first], [column[first] for column in columns[1:]])
        telling = chance < _UNLIKELY
        repeated &= telling
        if repeated.sum() < max(3 * chance[telling].sum() + 5, _WORTH_SAYING * len(first)):
            return []
    twins = np.sort(rows[number == number[first[repeated].min()]])
    share, example = 1 - len(first) / len(rows), place(int(twins[1]))
    message = (
        f"About {share:.0%} of the rows are copies of another in their instance, as "
        f"{example} is of {place(int(twins[0]))}. "
    )
    return [
        Notice("duplicate_rows", (message, "Remove the duplicates."), share=float(share), example=example)
    ]


def distinct_rows(data: Dataset) -> Dataset:
    """Without the later copies of each row. What is left is split again, unless the user split it."""
    if data.is_multi_target or not data.counts.any():
        return data
    instance, _, (contents, *_) = _columns(data)
    kept = np.sort(np.unique(_numbered(instance, contents), return_index=True)[1])
    counts, split = np.bincount(instance[kept], minlength=len(data)), data.split
    shuffle = None if split.is_ordered else hashing.stable_hashes(hashing.keys(data.ids), split.seed, "rows")
    block = data.block[kept] if split.is_given else split.assign(counts, shuffle)
    return replace(data, rows=data.rows[kept], block=block, counts=counts, starts=starts_of(counts)[:-1])


def distinct_instances(data: Shards) -> Shards:
    """Of those with the same contents, the one with the least id. The least hash would favour the tuning side."""
    if not any(each.code == "duplicate_instances" for each in data.notices):
        return data
    by_id = hashing.keys(data.ids).arg_sort().to_numpy()
    return data.take(np.sort(by_id[np.unique(data.fingerprints()[0][by_id], return_index=True)[1]]))


def are_telling(data: Shards) -> bool:
    """Whether most of these instances have contents that no other would have by chance."""
    some = data.take(slice(_INSTANCES)).gather()
    if not isinstance(some, Dataset):
        return bool(some.are_rich().mean() > 0.5)
    return bool(_have_rare_rows(some).mean() > 0.5)


def duplicate_instances(data: Shards) -> list[Notice]:
    """A notice if different draws hold the very same rows, and chance does not explain it."""
    ordered = np.sort(data.fingerprints()[0][usable := data.usable()])
    if not (ordered[1:] == ordered[:-1]).any():
        return []
    data = data.take(usable)
    content = data.fingerprints()[0]
    # Copies within one unit count as one draw already.
    own = np.unique(_numbered(content, data.draws()), return_index=True)[1]
    _, first, repeats = np.unique(content[own], return_index=True, return_counts=True)
    first, copies = own[first], len(own) - len(first)
    if copies < _WORTH_SAYING * len(own):
        return []
    repeated = first[repeats > 1]
    if not are_multiplied(repeats):
        # They are in the order of their hashes, so the first are a random sample.
        some = np.concatenate([repeated[:_INSTANCES], first[repeats == 1][:_INSTANCES]])
        telling = _have_rare_rows(data.take(some).gather())[: min(len(repeated), _INSTANCES)]
        repeated = repeated[:_INSTANCES][telling]
        if telling.mean() * (repeats > 1).sum() < _WORTH_SAYING * len(first) or 2 * telling.sum() < len(
            telling
        ):
            return []
    twins = data.names(np.sort(own[content[own] == content[repeated.min()]])[:2])
    message = (
        f"{copies:,} of the {len(own):,} instances are copies of others, as {twins[1]!r} is of {twins[0]!r}. "
        "Each is tuned or certified on once."
    )
    return [Notice.of("duplicate_instances", message, share=copies / len(own), example=twins[1])]


def _columns(data: Dataset) -> tuple[Ints, Ints, list[NDArray[Any]]]:
    """Each row's instance and source row, and then: all its contents, its target, its features, and each of those."""
    whole = data.whole()
    used, rows = np.unique(whole.rows, return_inverse=True)
    features, target = data.features.take(used), data.targets(whole) + 0.0
    joint = fingerprints.of_rows(features.numbers, list(features.text.values()), None, None)[0][rows]
    order = np.zeros(len(rows)) if data.order is None else data.order[whole.rows]
    single = [labels.codes for labels in features.text.values()]
    single += [] if features.is_sparse else list(features.numbers.T[:_COLUMNS])
    columns = [_numbered(joint, target, order), target, joint, *(each[rows] for each in single[:_COLUMNS])]
    return whole.instance, whole.rows, columns


def _chances(instance: Ints, columns: list[NDArray[Any]]) -> Floats:
    """For each distinct row, about how many twins its instance would hold by chance, going by its rarest value."""
    sizes = np.bincount(instance)[instance]
    pairs, shares = max(float((sizes - 1).sum()), 1), []
    for column in columns:
        within = _others(_numbered(instance, column))
        everywhere = _others(_numbered(column)) / max(len(column) - 1, 1)
        own = within / np.maximum(sizes - 1, 1)
        shares.append(np.maximum(np.maximum(everywhere, own), within.sum() / pairs))
    # A target that its features fix, or that has its instance's usual value, repeats whenever they do.
    is_noisy = (_others(_numbered(instance, columns[1])) > 0).mean() >= 0.05
    chance: Floats = np.where(shares[0] > 0.7, 1.0, np.min(shares[not is_noisy :], axis=0) * sizes)
    return chance


def _have_rare_rows(data: Dataset) -> Flags:
    """Which of these distinct instances have a varying target, and rows that no other has."""
    instance, _, (contents, target, *_) = _columns(data)
    first = np.unique(_numbered(instance, contents), return_index=True)[1]
    rare = np.bincount(instance[first], _others(contents[first]) == 0, len(data))
    commonest = np.zeros(len(data), dtype=np.int64)
    np.maximum.at(commonest, instance, _others(_numbered(instance, target)) + 1)
    return (rare >= 2) & (data.counts - commonest >= np.minimum(3, data.counts - 1))


def are_multiplied(repeats: Ints) -> bool:
    """Whether nearly all come a multiple of k times, as when a file is given twice."""
    least = int(np.quantile(repeats, 0.1, method="lower"))
    factors = [factor for factor in range(2, min(least, 1000) + 1) if least % factor == 0]
    return len(repeats) >= 20 and any((repeats % factor == 0).mean() >= 0.9 for factor in factors)


def _numbered(*columns: NDArray[Any]) -> Ints:
    """A number from 0 for each distinct combination."""
    frame = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
    return frame.select(pl.struct(pl.all()).rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()


def _others(numbers: Ints) -> Ints:
    """How many others have each one's number."""
    others: Ints = np.bincount(numbers)[numbers] - 1
    return others
