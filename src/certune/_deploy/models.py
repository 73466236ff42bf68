"""Every instance's coefficients under what was learned: one store, and one predictor."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from certune import _sparse as sparse
from certune._arrays import Floats, Ints
from certune._data.batch import Rows, starts_of
from certune._data.dataset import Dataset, Features
from certune._data.shards import Shards
from certune._design.design import Design
from certune._design.predictive import Predictive, Situation
from certune._errors import InputError
from certune._memory import check_memory
from certune._models.rows import Arrays, Effects, Inputs, RowLearned, dense, joined, taken
from certune._threads import in_parallel

_CELLS_AT_A_TIME = 2**20
_MOST_COVARIATES = 48
_ALL = slice(None)
_CSR = ("data", "indices", "indptr")


@dataclass
class InstanceModels:
    """An instance is given by its place among `ids`, or as −1 if it had no rows."""

    learned: RowLearned
    ids: pl.DataFrame
    fits: Arrays
    pending: tuple[Shards, str] | None = None
    """The rows, while `fits` lacks what only intervals, updates and saving need."""
    blank: tuple[str, ...] = ()
    """The sparse arrays that have no columns. `fits` lacks them, which spares importing SciPy's and growing them."""

    def __post_init__(self) -> None:
        found = [name for name, each in self.fits.items() if sparse.issparse(each) and not each.shape[1]]
        self.blank, self.fits = (
            (*self.blank, *found),
            {name: each for name, each in self.fits.items() if name not in found},
        )

    def _with_blank(self, fits: Arrays) -> Arrays:
        return fits | {name: sparse.without_columns(len(fits["latest"])) for name in self.blank}

    @classmethod
    def of(cls, learned: RowLearned, data: Shards, rows: str) -> Self:
        """Fitted on the "training" or the "whole" rows."""
        fits = joined(*data.each(partial(_fitted, learned, rows, True, len(data))))
        return cls(
            learned, data.ids, fits, (data, rows) if fits.keys() == {"coefficients", "latest"} else None
        )

    @classmethod
    def restored(cls, learned: RowLearned, ids: pl.DataFrame, arrays: Mapping[str, Any]) -> Self:
        """The inverse of `saved`. What does not fit raises a ValueError or LookupError."""
        fits, blank = {"latest": arrays["latest"].astype(np.float64).reshape(len(ids))}, []
        for name, shape in learned.shapes(dict(arrays)).items():
            if name in arrays:
                fits[name] = values = arrays[name]
            elif shape == (0,) and not arrays[f"{name}.data"].size:
                blank.append(name)
                continue
            else:
                fits[name] = sparse.csr_array(
                    tuple(arrays[f"{name}.{part}"] for part in _CSR), (len(ids), *shape)
                )
                fits[name].check_format()
                values = fits[name].data
            if (
                fits[name].shape != (len(ids), *shape)
                or values.dtype != np.float64
                or not np.isfinite(values).all()
            ):
                raise ValueError(f"{name} is not of finite numbers in the shape {(len(ids), *shape)}")
        return cls(learned, ids, fits, blank=tuple(blank))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.completed())

    def completed(self) -> Self:
        if pending := self.pending:
            data, rows = pending
            self.fits, self.pending = (
                joined(*data.each(partial(_fitted, self.learned, rows, False, len(data)))),
                None,
            )
        return self

    def saved(self) -> tuple[pl.DataFrame, dict[str, Any]]:
        """All that is kept: the ids, and NumPy arrays of numbers."""
        arrays: dict[str, Any] = {}
        for name, each in self._with_blank(self.completed().fits).items():
            parts = _CSR if sparse.issparse(each) else ()
            arrays |= {f"{name}.{part}": getattr(each, part) for part in parts} or {name: each}
        return self.ids, arrays

    def with_levels(self, effects: Effects) -> Self:
        """A new level has no instance's own part yet."""
        if not effects:
            return self
        learned, fits = self.learned.with_levels(effects), self._with_blank(self.completed().fits)
        for name, shape in learned.shapes(fits).items():
            if sparse.issparse(each := fits[name]):
                fits[name] = sparse.csr_array((each.data, each.indices, each.indptr), (len(self.ids), *shape))
        return type(self)(learned, self.ids, fits)

    def take_in(self, data: Dataset, instance: Ints, ids: pl.DataFrame, threads: int) -> None:
        """More rows, in place. `instance` is the place of each of theirs, or −1 for those with which `ids` ends."""
        learned, old, known = self.learned, self.completed().fits, instance >= 0
        parts, places = [], instance[known]
        for batch in learned.batches(data.take(known)) if known.any() else ():
            before = self._with_blank(taken(old, places[: len(batch)]))
            latest = np.fmax(before["latest"], _latest(batch, "whole"))
            parts.append(learned.updated(before, batch) | {"latest": latest})
            places = places[len(batch) :]
        if not known.all():
            parts.append(_fitted(learned, "whole", False, len(data), data.take(~known), threads))
            if learned.shapes(parts[-1]) != learned.shapes(old):
                raise InputError(
                    "These instances are not of the kind that was fitted. Give them to result.fit."
                )
        # Nothing has changed so far, so a fault above loses nothing.
        new, places = joined(parts), np.append(instance[known], np.arange(len(self.ids), len(ids)))
        self.fits, self.ids = {name: _with_rows(old[name], places, new[name], len(ids)) for name in old}, ids

    def coefficients(self, columns: Ints | slice = _ALL) -> Floats:
        """A row for each instance, in the data's own units: some of the learned `names`, and then the intercept."""
        shared, own = self.learned.in_data_units(self.fits)
        check_memory(
            16 * len(self.ids) * len(shared[columns]), "the table of coefficients", "Use effects instead."
        )
        return np.asarray(shared[columns] + dense(own[:, columns]))

    def moments(self) -> tuple[Floats, Floats]:
        """Each coefficient's mean over the instances, and its variance."""
        shared, own = self.learned.in_data_units(self.fits)
        if not sparse.issparse(own):
            return shared + own.mean(axis=0), (own - own[:1]).var(axis=0)
        stored, mean = np.diff(own.indptr), own.mean(axis=0)
        squares = np.bincount(
            np.repeat(np.arange(len(mean)), stored), (own.data - mean.repeat(stored)) ** 2, len(mean)
        )
        return shared + mean, (squares + (len(self.ids) - stored) * mean**2) / len(self.ids)

    def errors(self) -> tuple[Ints, Floats] | None:
        """The coefficients that have approximate standard errors, and those, if the model has any."""
        if not self.learned.has_errors:
            return None
        learned, size = self.learned, self.learned.width + 1
        moved = learned.in_data_units({"coefficients": np.eye(size)})[1]
        known = np.flatnonzero(abs(moved).sum(axis=0))
        to_data, errors = dense(moved[:, known]), np.empty((len(self.ids), len(known)))
        for part, _, _ in _by_instance(np.arange(len(self.ids)), size**2):
            if (covariance := learned.uncertainty(self.completed().fits, part)[1]) is None:
                return None
            errors[part] = np.sqrt(((covariance @ to_data) * to_data).sum(axis=1))
        return known, errors

    def scores(self, features: Features, rows: Ints, instance: Ints) -> Floats:
        """For these rows, each by the model of its `instance`."""
        scores = np.empty(len(rows))
        for part, present, counts in _by_instance(
            instance, len(self.learned.design.terms) + self.learned.width + 1
        ):
            inputs = self.learned.inputs(features, rows[part], self.fits, instance[part])
            scores[part] = self._scores(inputs, present, counts)
        return scores

    def parts(self, features: Features, rows: Ints, instance: Ints) -> dict[str, Floats]:
        """Of the scores. What an offset, a limit or the pooled model adds beyond the columns' own is "(other)"."""
        learned, scores = self.learned, self.scores(features, rows, instance)
        check_memory(
            16 * len(rows) * (learned.width + len(learned.design.terms)), "the parts", "Use fewer rows."
        )
        usual, own, named = learned.parts(features, rows, self.fits, instance)
        found = {"(intercept)": np.full(len(rows), usual), ":".join(self.ids.columns): own}
        for name, part in named:
            found[name] = found.get(name, 0) + part
        rest = scores - sum(found.values())
        if np.nanmax(np.abs(rest), initial=0) > 1e-9 * np.nanmax(np.abs(scores), initial=0):
            found["(other)"] = rest
        return {name: np.where(np.isnan(scores), np.nan, each) for name, each in found.items()}

    def predictive(self, features: Features, rows: Ints, instance: Ints) -> Predictive | None:
        """The distributions of these rows' targets. None for classes."""
        learned, family = self.learned, self.learned.family
        if family.takes_classes:
            return None
        fits, (scores, noise, variance, unknown) = self.completed().fits, np.zeros((4, len(rows)))
        kept = sum(each[0].size for each in fits.values() if not sparse.issparse(each))  # half a covariance
        for part, present, counts in _by_instance(instance, 2 * kept):
            inputs = learned.inputs(features, rows[part], fits, instance[part])
            usual, covariance = learned.uncertainty(fits, present)
            scores[part], noise[part] = self._scores(inputs, present, counts), np.repeat(usual, counts)
            unknown[part] = inputs.variance
            if covariance is not None:
                x = np.column_stack([inputs.features, np.ones(len(part))])
                moved = (np.repeat(covariance, counts, axis=0) @ x[..., None])[..., 0]
                variance[part] = np.maximum(np.einsum("ri,ri->r", moved, x), 0)
        ahead = np.full(len(rows), np.nan)
        if features.times is not None:
            ahead = np.where(instance < 0, np.nan, features.times[rows] - fits["latest"][instance])
        own, familiar = (
            family.predictive(family.mean(scores), noise, each, learned.dispersion)
            for each in (variance + unknown, variance)
        )
        covariates = partial(_covariates, learned.design, features, rows)
        return replace(own, situation=Situation(covariates, ahead, instance < 0, familiar.deviation))

    def _scores(self, inputs: Inputs, present: Ints, counts: Ints) -> Floats:
        blank = np.zeros(len(inputs.features))
        rows = Rows(inputs.features, blank, blank + 1, blank.astype(np.int64), starts_of(counts))
        coefficients = self.fits["coefficients"][present] * (present >= 0)[:, None]
        return np.minimum(self.learned.family.scores(coefficients, rows) + inputs.rest, inputs.most)


def _with_rows(old: Any, places: Ints, rows: Any, count: int) -> Any:
    """A dense array is written in place, and grows with room to spare, so that one row does not cost all."""
    if sparse.issparse(old):
        if not old.nnz + rows.nnz:
            return old if count == old.shape[0] else sparse.csr_array((count, old.shape[1]))
        order = np.arange(count)
        order[places] = old.shape[0] + np.arange(len(places))
        return sparse.vstack([old, rows], format="csr")[order]
    room = old.base if isinstance(old.base, _Room) else old
    if len(room) < count or not room.flags.writeable:
        room = _Room((count + count // 8 + 8, *old.shape[1:]))
        room[: len(old)] = old
    found = np.ndarray((count, *old.shape[1:]), buffer=room) if isinstance(room, _Room) else room
    found[places] = rows
    return found


class _Room(np.ndarray):
    """Memory whose end no array uses yet."""


def _covariates(design: Design, features: Features, rows: Ints) -> Floats:
    """The first of the features that may tell how noisy a row is."""
    widths = np.array([len(term.names) for term in design.terms])
    is_narrow = widths <= _MOST_COVARIATES // 2
    terms = np.flatnonzero(is_narrow & (np.cumsum(widths * is_narrow) <= _MOST_COVARIATES))
    return design.part(terms.tolist()).standardised(features, rows)


def _fitted(learned: RowLearned, rows: str, lean: bool, total: int, data: Dataset, threads: int) -> Arrays:
    """`data` is a shard of `total` instances."""
    check_memory(
        16 * total * learned.cells(data, lean), f"the models of {total:,} instances", "Fit fewer at a time."
    )
    fits = joined(in_parallel(partial(learned.fit, rows=rows, lean=lean), learned.batches(data), threads))
    return fits | {"latest": _latest(data, rows)}


def _latest(data: Dataset, rows: str) -> Floats:
    """The time of each instance's last row, or NaN."""
    if data.features.times is None:
        return np.full(len(data), np.nan)
    chosen = data.selections(rows)[0]
    return np.fmax.reduceat(data.features.times[chosen.rows], chosen.starts[:-1])


def _by_instance(instance: Ints, cells_in_a_row: int) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Some rows at a time, sorted by instance: their places, their instances, and each one's number of rows."""
    order, step = instance.argsort(kind="stable"), _CELLS_AT_A_TIME // cells_in_a_row + 1
    for start in range(0, len(order), step):
        own = instance[part := order[start : start + step]]
        edges = np.concatenate([[True], own[1:] != own[:-1], [True]]).nonzero()[0]
        yield part, own[edges[:-1]], edges[1:] - edges[:-1]
