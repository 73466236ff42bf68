"""Instances from one long table."""

import contextlib
import copy
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from certune import _options, _progress
from certune._arrays import Flags, Floats, Ints
from certune._data import frames, hashing, splits
from certune._data.batch import starts_of
from certune._data.classes import SHARES, Classes, comparison
from certune._data.dataset import Dataset, Features, require_moderate
from certune._data.duplicates import distinct_rows, duplicate_rows
from certune._data.expressions import Expression, columns_of, evaluated
from certune._data.feature_columns import read_features, with_times
from certune._data.instance_set import InstanceSet
from certune._data.labels import Labels, as_number, label_text
from certune._data.lags import lag_notices
from certune._data.outliers import outlier_notices
from certune._data.schema import Columns, Schema, as_list
from certune._data.shards import Period
from certune._data.source import Request, classifier_role
from certune._errors import InputError, listed
from certune._io import ReadOptions, Stretches, Table
from certune._notices import Notice, option
from certune._store.settings import DataSettings


@dataclass(frozen=True)
class Roles:
    """The arguments of `Instances.from_frame`."""

    instance: Columns
    target: str
    unit: Columns | None = None
    weight: str | None = None
    cost_group: str | None = None
    positive: object = None
    validation: float | None = None
    folds: int | None = None
    split: str | None = None
    order: str | None = None
    missing: str = "drop"
    max_dropped: float = 0.2
    seed: int = 0
    exclude: Columns | None = None
    trials: str | None = None
    derived: dict[str, Expression] | None = None
    """For the "target" or the "trials", how a formula computes it."""


class Window(NamedTuple):
    """A stretch of the order, in the numbers that it sorts by."""

    end: Any = None  # rows from here on are left out
    origin: Any = None  # if given, the rows before it train and the others validate


class TableSource:
    def __init__(
        self, table: Table, roles: Roles, reading: ReadOptions, baselines: Sequence[str] = ()
    ) -> None:
        self.table, self.roles, self._reading = table, roles, reading
        self._announced: set[str] = set()
        self.window, self.implied = Window(), list[str]()

        def one(name: str | None) -> str | None:
            return None if name is None else table.resolve(str(name))

        def several(names: Columns | None) -> list[str]:
            return list(dict.fromkeys(table.resolve(str(name)) for name in as_list(names)))

        self._instance, self._unit = several(roles.instance), several(roles.unit)
        self._target = table.resolve(str(roles.target))
        self._weight, self._cost = one(roles.weight), one(roles.cost_group)
        self._derived = roles.derived or {}
        self._trials = roles.trials if "trials" in self._derived else one(roles.trials)
        self._given, self._order = one(roles.split), one(roles.order)
        self.baselines = several(baselines)
        if self._target in self.baselines:
            raise InputError(
                f"The target {self._target!r} cannot be a baseline. Name a column of predictions of it."
            )
        if not self._instance:
            raise InputError(
                "Name at least one instance column: the one that says which rows belong together."
            )
        if self._target in (*self._instance, *self._unit, self._weight, self._trials, self._given):
            raise InputError(
                f"The target {self._target!r} cannot also be an id, a weight, the trials or a split."
            )
        if self._trials and roles.positive is not None:
            raise InputError(
                f"With {option('trials')} the target counts successes. Leave out {option('positive')}."
            )
        _options.choice("missing", roles.missing, ("drop", "fill", "error"))
        _options.share("max_dropped", roles.max_dropped, zero=True, one=True)
        self._split = splits.splitter(
            roles.validation, roles.folds, self._given is not None, self._order is not None, roles.seed
        )

    def schema(self) -> Schema:
        excluded = set(self._excluded(strict=False))
        wanted = [name for name in self._columns.features if name not in excluded]
        features = [name for name in wanted if name not in self._empty]
        kept = set(features)
        others = [name for name in self.table.columns if name != self._target and name not in kept]
        return Schema(features, others, self._target, wanted, self._screen)

    @property
    def in_roles(self) -> list[str]:
        """The columns that are read besides the features."""
        counted = columns_of(("+", self._derived.get("trials", self._trials), self._derived.get("target")))
        single = *dict.fromkeys((self._target, *counted)), self._weight, self._cost, self._given, self._order
        return [*self._instance, *self._unit, *(name for name in single if name is not None), *self.baselines]

    @cached_property
    def _columns(self) -> Schema:
        roles = set(self.in_roles)
        others = [name for name in self.table.columns if name != self._target]
        features = [name for name in others if name not in roles]
        return Schema(features, [name for name in others if name in roles], self._target)

    @cached_property
    def _empty(self) -> set[str]:
        return set(self.table.empty_columns(self._columns.features))

    def _excluded(self, *, strict: bool) -> list[str]:
        """New data for a saved result need not have the columns that were excluded from the old."""
        found = []
        for column in as_list(self.roles.exclude):
            with contextlib.suppress(*() if strict else (InputError,)):
                if str(column).strip().casefold() == self._target.casefold():
                    raise InputError(
                        f"The target {self._target!r} is never a feature, so it cannot be excluded."
                    )
                found += self._columns.match(column)
        return list(dict.fromkeys(found))

    def _screen(self, names: Sequence[str]) -> list[str]:
        reasons = self.table.why_no_features(names)
        for reason in dict.fromkeys(reasons.values()):
            same = [name for name in reasons if reasons[name] == reason]
            self.announce([f"Left out {listed(same, most=12)}: {'each' if same[1:] else 'it'} {reason}."])
        return [name for name in names if name not in reasons]

    def check(self, request: Request) -> None:
        """Refuse, or remark on, options that do not fit the columns that are asked for."""
        if request.is_saved:
            if self.roles.missing == "fill" and not request.fills:
                raise InputError(
                    f"The result has no values to fill gaps with. Tune again with {option('missing', 'fill')}, "
                    "or drop the rows with gaps."
                )
            return
        used = set(request.features)
        excluded = self._excluded(strict=True)
        if both := [name for name in excluded if name in used]:
            self.announce([f"The model names {listed(both)} in full, so excluding has no effect there."])
        empty = [name for name in self._columns.features if name in self._empty - used - set(excluded)]
        if empty and used.issuperset(self.schema().features):
            self.announce([f"Left out {listed(empty, most=12)}: every value is missing."])

    def count(self) -> int:
        return frames.numbered(self.stretches().ids).drop_nulls().n_unique()

    def settings(self) -> DataSettings:
        roles, split = self.roles, self._split
        resolved = Roles(
            self._instance,
            self._target,
            self._unit or None,
            self._weight,
            self._cost,
            None if roles.positive is None else label_text(roles.positive),
            **split.options(),
            split=self._given,
            order=self._order,
            missing=roles.missing,
            max_dropped=float(roles.max_dropped),
            seed=split.seed,
            exclude=self._excluded(strict=False) or None,
            trials=self._trials,
            derived=roles.derived,
        )
        reading = {
            name: value
            for name, value in asdict(self._reading).items()
            if value is not None and (value != () or name == "na_values")
        }
        zones = {
            name: zone for name in (*self._instance, *self._unit) if (zone := self.table.zones.get(name))
        }
        return DataSettings(
            kind="table", roles=asdict(resolved), reading=reading, zones=zones, implied=self.implied
        )

    def following(self, before: DataSettings) -> "TableSource":
        source = self.on(self.table.following(ReadOptions(**before.lasting_options)))
        for role in (each for each in before.implied if each not in self.implied):
            columns = before.roles.get(role)
            if role == "sequence" or (
                not getattr(self.roles, role) and {*as_list(columns)} <= {*self.table.columns}
            ):
                source = source.implying(role, columns)
        source._reading = replace(source.table.options, decimal=source.table.usual_mark)
        return source

    def notices(self, data: Dataset) -> list[Notice]:
        def remedy(value: str) -> str:
            codes = [*(self.table.options.na_values or ()), value]
            return f"If it means missing, give {option('na_values', codes)}."

        target, place = None if data.classes else self._target, self.table.place
        return duplicate_rows(data, place) + lag_notices(data) + outlier_notices(data, target, place, remedy)

    def latest(self, data: Dataset, column: str | None) -> Period | None:
        times = data.features.times
        if column is None or times is None or np.isnan(times := times[data.rows]).all():
            return None
        last = np.nanargmax(times)
        return Period(
            float(times[last]), self.table.load(ids=[self._order or column]).item(int(data.rows[last]), 0)
        )

    def classifier_role(self) -> str | None:
        return "Trials are" if self._trials else classifier_role(self._cost, self.roles.positive)

    def on(self, table: Table) -> "TableSource":
        """The same description, of some of the table's rows."""
        source = copy.copy(self)
        source.table = table
        return source

    def with_baselines(self, columns: Sequence[str]) -> "TableSource":
        return self._remade(self.roles, columns)

    def with_roles(self, roles: Roles) -> "TableSource":
        return self._remade(roles, self.baselines)

    def with_text(self, names: Sequence[str]) -> "TableSource":
        """With these columns read as levels, whatever they hold."""
        return self.on(self.table.following(ReadOptions(categorical=tuple(names))))

    def implying(self, role: str, columns: Any = None) -> "TableSource":
        """With a role that the user did not give."""
        source = self.with_roles(self.roles if role == "sequence" else replace(self.roles, **{role: columns}))
        source.implied = [*self.implied, role]
        if role == "sequence" and not self._split.is_given:
            source._split = splits.splitter(
                self.roles.validation, self.roles.folds, False, True, self.roles.seed
            )
        return source

    def _remade(self, roles: Roles, baselines: Sequence[str]) -> "TableSource":
        source = TableSource(self.table, roles, self._reading, baselines)
        source._announced, source.implied, source.window = self._announced, self.implied, self.window
        source._split = self._split if "sequence" in self.implied else source._split
        return source

    def split_by(self, split: splits.Splitter) -> "TableSource":
        source = copy.copy(self)
        source._split = split
        return source

    def within(self, window: Window) -> "TableSource":
        source = copy.copy(self)
        source.window = window
        return source

    def times(self) -> pl.Series:
        return frames.unnamed(self.table.load(order=[str(self._order)]).to_series())

    def period_names(self, times: Iterable[Any]) -> list[str]:
        """Values of the order, as the table writes them."""
        every, names = self.times().to_numpy(), self.table.load(labels=[str(self._order)]).to_series()
        return [names[int(np.argmax(every == each))] for each in times]

    def types(self) -> dict[str, str]:
        return {name: own for name in self.table.columns if (own := self.table.stored_type(name))}

    def stretches(self) -> Stretches:
        return self.table.stretches(self._instance)

    def class_labels(self, request: Request) -> list[str]:
        """The target's distinct labels, if the classes are still to be found from them."""
        if not request.classify or request.classes or self._is_numeric(request):
            return []
        return self.target_labels()

    def announce(self, notes: Iterable[str]) -> None:
        """Say once what the reader left out or assumed."""
        for note in dict.fromkeys([*self.table.notes, *notes]):
            if note not in self._announced:
                self._announced.add(note)
                _progress.warn(note)

    def load(self, request: Request) -> Dataset:
        self.check(request)
        data = self.read(request)
        self.announce(())
        self.require_most_rows(data, request)
        return data

    def require_most_rows(self, data: InstanceSet, request: Request) -> None:
        """A row without a target is one still to be predicted, and no loss."""
        dropped = dict(data.dropped)
        blank = dropped.pop(self._target, 0)
        if blank == self.table.height:
            raise InputError(
                f"Every value of the target {self._target!r} is missing. Give rows that have one."
            )
        lost = (data.dropped_rows - blank) / (self.table.height - blank)
        if lost <= self.roles.max_dropped + 1e-12:
            return
        worst = max(dropped, key=lambda name: dropped[name])
        remedy = "Fill it in"
        if worst in request.features and worst in self._columns.features and not request.is_saved:
            remedy = f"Fill the gaps with {option('missing', 'fill')}, drop the column with {option('exclude', worst)}"
        raise InputError(
            f"{lost:.0%} of the rows have missing values, most in column {worst!r} ({dropped[worst]:,}). "
            f"{remedy}, or allow the loss with {option('max_dropped')}."
        )

    def read(self, request: Request) -> Dataset:
        """As `load`, however many rows are dropped."""
        table = self.table
        fill = self.roles.missing == "fill"
        features, feature_frame = read_features(table, request.features, request.text, fill)
        stretches = table.stretches(list(dict.fromkeys((*self._instance, *self._unit))))
        ids, stretch = stretches.ids, stretches.of_rows()
        ids_with_gaps = [frames.gather(each, stretch).alias(each.name) for each in ids if each.null_count()]
        target = self._target_column(request)
        weight, cost = self._column("numbers", self._weight), self._column("labels", self._cost)
        given, order = self._column("labels", self._given), self._column("order", self._order)
        trials = (
            self._computed("trials") if "trials" in self._derived else self._column("numbers", self._trials)
        )
        needed = None if request.blank_targets else target
        complete, dropped = self._complete(
            [*ids_with_gaps, needed, *(() if fill else feature_frame), weight, trials, cost, given, order]
        )
        del feature_frame
        weights = None if weight is None else _checked_weights(weight, table)
        if trials is not None:
            target = self._shares(target, tried := _checked_weights(trials, table))
            weights = tried if weights is None else weights * tried

        # An instance that loses all its rows is still numbered, so that it is counted as skipped.
        own_ids = frames.select(ids, self._instance)
        number, firsts = hashing.first_seen(own_ids)
        named = frames.complete(own_ids)[firsts]
        instance, firsts = (np.cumsum(named) - 1)[number][stretch], firsts[named]
        rows = np.flatnonzero(complete if weights is None else complete & (weights > 0))
        if order is not None:
            if self.window.end is not None:
                rows = rows[frames.gather(order, rows).lt(self.window.end).to_numpy()]
            rows = rows[np.argsort(order.to_numpy()[rows], kind="stable")]
        rows = rows[np.argsort(instance[rows], kind="stable")]
        counts = np.bincount(instance[rows], minlength=len(firsts))
        starts = starts_of(counts)[:-1]
        instance_ids = frames.rows(own_ids, firsts)

        if given is not None:
            block = splits.from_labels(given[rows])
        elif order is not None and self.window.origin is not None:
            block = splits.from_flags(frames.gather(order, rows).ge(self.window.origin).to_numpy())
        elif request.blank_targets and target.null_count():
            block, has_value = splits.from_flags(rows < 0), ~np.isnan(target.to_numpy()[rows])
            block[has_value] = self._split.assign(np.bincount(instance[rows[has_value]]), None)
        elif self._split.is_ordered or not request.is_split:
            block = self._split.assign(counts, None)
        else:
            hashes = hashing.stable_hashes(hashing.keys(instance_ids), self._split.seed, "rows")
            block = self._split.assign(counts, hashes)
        values, classes = self._targets(target, request)
        firsts[counts > 0] = stretch[rows[starts[counts > 0]]]
        data = Dataset(
            features=self._timed(features, order, request),
            target=values,
            weight=weights,
            cost_group=None if cost is None else Labels.of_text(cost),
            order=None if order is None else order.to_numpy(),
            given={name: self._predictions(name, rows[block >= 0]) for name in self.baselines},
            rows=rows,
            block=block,
            ids=instance_ids,
            units=self._units(ids, stretch, rows, firsts, counts),
            starts=starts,
            counts=counts,
            position=np.arange(len(counts)),
            split=self._split if self.window.origin is None else splits.Splitter(),
            classes=classes,
            dropped=dropped,
            dropped_rows=int((~complete).sum()),
        )
        return distinct_rows(data) if request.distinct_rows else data

    def _timed(self, features: Features, order: pl.Series | None, request: Request) -> Features:
        if order is None:
            return with_times(features, self.table, request.period)
        return replace(features, times=frames.unnamed(order).cast(pl.Float64).to_numpy())

    def _shares(self, successes: pl.Series, trials: Floats) -> pl.Series:
        values = successes.to_numpy()
        if len(wrong := np.flatnonzero((values < 0) | (values > trials))):
            raise InputError(
                f"The target {self._target!r} holds {values[wrong[0]]:g} in {self.table.place(int(wrong[0]))}, where "
                f"{self._trials!r} holds {trials[wrong[0]]:g}. Successes must lie between 0 and the trials."
            )
        return pl.Series(successes.name, values / np.where(trials > 0, trials, 1))

    def _predictions(self, name: str, validating: Ints) -> Floats:
        values: Floats = self.table.load(numbers=[name]).to_series().to_numpy()
        if len(gaps := validating[np.isnan(values[validating])]):
            raise InputError(
                f"The baseline {name!r} has no value for {len(gaps):,} of the rows that validate, such as "
                f"{self.table.place(int(gaps.min()))}. Fill them in, or leave those rows out."
            )
        require_moderate(f"Column {name!r}", values)
        return values

    def target_labels(self) -> list[str]:
        return sorted(
            frames.unnamed(self.table.load(labels=[self._target]).to_series()).drop_nulls().unique()
        )

    def _computed(self, role: str) -> pl.Series:
        columns = self.table.load(numbers=columns_of(self._derived[role]))
        values = evaluated(self._derived[role], lambda name: columns[name].to_numpy())
        if len(wrong := np.flatnonzero(np.isnan(values) & frames.complete(columns))):
            raise InputError(
                f"The formula's left side is not a number in {self.table.place(int(wrong[0]))}. Change it, or drop "
                "such rows."
            )
        return pl.Series(self._target if role == "target" else self._trials, values, nan_to_null=True)

    def _target_column(self, request: Request) -> pl.Series:
        if "target" in self._derived:
            return self._computed("target")
        if request.classify and not self._is_numeric(request):
            return self.table.load(labels=[self._target]).to_series()
        try:
            return self.table.load(numbers=[self._target]).to_series()
        except InputError:
            if request.classify or request.is_saved:
                raise
            labels = self.target_labels()
            if len(labels) != 2 or any(as_number(label) is not None for label in labels):
                raise
            raise InputError(
                f"The target {self._target!r} holds the classes {listed(labels)}, not numbers. "
                "Use a classifier: the SVM, or the hierarchical model's binomial family."
            ) from None

    def _column(self, role: str, name: str | None) -> pl.Series | None:
        return None if name is None else self.table.load(**{role: [name]}).to_series()

    def _is_numeric(self, request: Request) -> bool:
        """Whether a classifier's target is read as numbers."""
        if request.classes is not None:
            return request.classes.rule in ("comparison", "share")
        return bool(self._trials or self._derived) or comparison(self.roles.positive) is not None

    def _targets(self, column: pl.Series, request: Request) -> tuple[Floats, Classes | None]:
        positive = self.roles.positive
        if not request.classify:
            require_moderate(f"Column {column.name!r}", column.to_numpy())
            return column.to_numpy(), None
        if column.dtype == pl.String:
            labels = Labels.of_text(column)
            classes = request.classes or Classes.of_labels(list(labels.levels), positive)
            return classes.signs(labels), classes
        rule = None if self._trials else comparison(positive)
        classes = request.classes or (Classes.of_comparison(*rule) if rule else SHARES)
        return classes.signs(column.to_numpy()), classes

    def _complete(self, columns: Sequence[pl.Series | None]) -> tuple[Flags, dict[str, int]]:
        """The rows with nothing missing, and how many rows each column loses."""
        complete, dropped = np.ones(self.table.height, dtype=bool), {}
        for column in columns:
            if column is None or not column.null_count():
                continue
            missing = frames.unnamed(column).is_null().to_numpy()
            if self.roles.missing == "error":
                raise InputError(
                    f"Column {column.name!r} has {column.null_count():,} missing values, the first in "
                    f"{self.table.place(int(missing.argmax()))}. Fill them in, or drop such rows with "
                    f"{option('missing', 'drop')}."
                )
            dropped[column.name] = column.null_count()
            complete &= ~missing
        return complete, dropped

    def _units(
        self, ids: pl.DataFrame, stretch: Ints, rows: Ints, firsts: Ints, counts: Ints
    ) -> pl.DataFrame | None:
        """`ids` are the stretches', and `firsts` is a stretch of each instance."""
        if not self._unit:
            return None
        units = frames.select(ids, self._unit)
        number = hashing.first_seen(units)[0]
        if len(astray := rows[number[stretch[rows]] != np.repeat(number[firsts], counts)]):
            name = hashing.readable(hashing.keys(frames.select(ids, self._instance)[stretch[astray[:1]]])[0])
            raise InputError(
                f"Instance {name!r} has rows in more than one unit ({self.table.place(int(astray[0]))}). "
                "A unit is a set of whole instances."
            )
        return pl.DataFrame({each.name: frames.unnamed(each).fill_null("") for each in units[firsts]})


def _checked_weights(column: pl.Series, table: Table) -> Floats:
    weights: Floats = column.to_numpy()
    if len(negative := np.flatnonzero(weights < 0)):
        raise InputError(
            f"The weight column {column.name!r} holds {weights[negative[0]]:g} in {table.place(int(negative[0]))}. "
            "Weights cannot be negative."
        )
    require_moderate(f"Column {column.name!r}", weights)
    return weights
