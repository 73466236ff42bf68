"""`select`: learn a selector from the tuning draws, and certify it on the others."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import astuple

from certune import _options
from certune._arrays import Flags, Floats, Ints
from certune._certify.partition import draw_hashes, is_tuning
from certune._certify.standalone import certify
from certune._confidence import FEWEST_DRAWS
from certune._data import hashing
from certune._data.instances import read_options
from certune._errors import InputError
from certune._notices import advice, option
from certune._search.selector import TREES, Selector
from certune._select.scenario import Scenario, from_tables
from certune._select.selection import CrossValidation, Levels, Means, Record, Selection, encoded
from certune._threads import thread_count
from certune._wording import counted

_FOLDS = 10
_TRIAL_FOLDS = 5
_MOST_LEVELS = 100


def select(
    costs: Any,
    features: Any = None,
    *,
    feature_costs: Any = None,
    instance: str | None = None,
    unit: str | None = None,
    clip: float | None = None,
    holdout: float = 0.3,
    delta: float = 0.05,
    cross_validate: bool = False,
    seed: int = 0,
    threads: int | None = None,
    **reading: Any,
) -> Selection:
    """Learn which algorithm to run on each instance, and certify the gain over the best single one.

    Args:
        costs: A table with a row for each instance and a column for each algorithm. Lower is better.
            Without `features`, it is the path of an ASlib folder.
        features: A table with a row for each instance and a column for each feature.
        feature_costs: What each instance's features cost to compute, in the units of `costs`. Columns are added up.
        instance: The column of ids that pairs the tables' rows. By default, any that both tables have.
        unit: A column whose values mark instances that are not independent.
        clip: H. By default, the greatest cost of a tuning instance, or an ASlib folder's cost of a timeout.
        holdout: The share of draws that certify, and are not learned from.
        delta: The chance that a statement is wrong.
        cross_validate: Also estimate the share of the gap that is closed, in ten folds or in an ASlib folder's own.
        seed: Decides the split and the trees.
        threads: How many grow the trees.
        reading: How to read files, as for `Instances.from_files`.
    """
    holdout, delta = _options.share("holdout", holdout, zero=True), _options.share("delta", delta)
    cross_validate, seed = (
        _options.flag("cross_validate", cross_validate),
        _options.whole_number("seed", seed, 0),
    )
    if features is not None:
        scenario = from_tables(costs, features, feature_costs, instance, unit, read_options(reading))
    else:
        scenario = _from_folder(
            costs, {"feature_costs": feature_costs, "instance": instance, "unit": unit} | reading
        )
    scenario = _with_copies_joined(scenario)
    hashes = draw_hashes(scenario.keys, seed)
    draws, tunes = np.unique(hashes, return_inverse=True)[1], is_tuning(hashes, holdout)
    if len(np.unique(draws[~tunes])) < FEWEST_DRAWS:  # they could certify nothing, so they are learned from
        tunes[:] = True
    learner = _Learner(scenario, draws, seed, thread_count(threads))
    single, levels = int(scenario.costs[tunes].mean(axis=0).argmin()), learner.levels(tunes)
    selector = learner.selector(tunes, TREES) if learner.features_pay(tunes) else None
    held_out = scenario.costs[~tunes]
    selected = held_out[:, single]
    if selector:
        selected = _picked(
            learner.charged[~tunes], selector.choose(encoded(scenario.features.filter(~tunes), levels))
        )
    floor = min(float(scenario.costs[tunes].min()), 0.0)
    if clip is None:
        clip = scenario.clip or max(float(learner.charged[tunes].max()), math.nextafter(floor, math.inf))
    record = Record(
        algorithms=list(scenario.algorithms),
        best_single=scenario.algorithms[single],
        features=levels,
        ids=scenario.ids,
        uses_features=selector is not None,
        counts_feature_costs=scenario.charged is not None,
        instances={"tuning": int(tunes.sum()), "held_out": len(held_out)},
        held_out=_means(selected, held_out, single) if len(held_out) else None,
        cross_validation=learner.cross_validated() if cross_validate else None,
        certificate=_certificate(selected, held_out, single, draws[~tunes], floor, clip, delta),
        notices=list(map(advice, scenario.notes)),
    )
    return Selection(record, selector)


def _from_folder(folder: Any, idle: dict[str, Any]) -> Scenario:
    from certune._select.aslib import read_scenario

    if not isinstance(folder, str | Path):
        raise InputError(
            "select needs a table of costs and one of features, or else the path of an ASlib folder."
        )
    for name in (name for name, value in idle.items() if value is not None):
        raise InputError(
            f"{option(name)} goes with tables of costs and features. Leave it out for an ASlib folder."
        )
    return read_scenario(Path(folder))


def _with_copies_joined(scenario: Scenario) -> Scenario:
    """Trees remember an instance, so its copies must be one draw. Equal costs for all teach them nothing."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    costs, (keys, own) = scenario.costs, np.unique(scenario.keys.to_numpy().astype(str), return_inverse=True)
    rows = pl.DataFrame(
        [each.alias(str(at)) for at, each in enumerate([*map(pl.Series, costs.T), *scenario.features])]
    )
    numbers, firsts = hashing.first_seen(rows)
    original = np.where(np.ptp(costs, axis=1) > 0, own[firsts[numbers]], own)
    if not (copies := int((original != own).sum())):
        return scenario
    groups = connected_components(coo_array((np.ones(len(own)), (own, original)), shape=(len(keys),) * 2))[1]
    least = keys[np.unique(groups, return_index=True)[1]]
    note = f"{counted(copies, 'instance')} had the costs and features of another, and made one draw with it."
    return replace(scenario, keys=pl.Series(least[groups[own]]), notes=[*scenario.notes, note])


@dataclass(frozen=True)
class _Learner:
    """Each method sees only the instances that its mask marks."""

    scenario: Scenario
    draws: Ints  # numbered in a random order
    seed: int
    threads: int

    @property
    def charged(self) -> Floats:
        return self.scenario.costs if self.scenario.charged is None else self.scenario.charged

    def levels(self, rows: Flags) -> Levels:
        def commonest(column: pl.Series) -> list[str]:
            names, counts = np.unique(column.drop_nulls().to_numpy().astype(str), return_counts=True)
            return names[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]].tolist() or [""]

        columns = self.scenario.features.filter(rows)
        return {each.name: commonest(each) if each.dtype == pl.String else None for each in columns}

    def selector(self, rows: Flags, trees: int) -> Selector:
        order = np.flatnonzero(rows)[
            np.argsort(self.draws[rows], kind="stable")
        ]  # so the table's order is idle
        features = encoded(self.scenario.features[order], self.levels(rows))
        return Selector.learn(self.scenario.costs[order], features, self.seed, self.threads, trees)

    def out_of_fold(self, rows: Flags, folds: Ints, trees: int) -> Ints:
        chosen = np.zeros(len(rows), np.int64)
        for fold in np.unique(folds[rows]):
            learned, tried = rows & (folds != fold), rows & (folds == fold)
            features = encoded(self.scenario.features.filter(tried), self.levels(learned))
            chosen[tried] = self.selector(learned, trees).choose(features)
        return chosen[rows]

    def features_pay(self, rows: Flags) -> bool:
        """Whether, in a quick cross-validation, the choice saves more than its features cost."""
        folds = np.zeros(len(rows), np.int64)
        folds[rows] = np.unique(self.draws[rows], return_inverse=True)[1] % _TRIAL_FOLDS
        if self.scenario.charged is None or not folds.any():
            return True
        selected = _picked(self.charged[rows], self.out_of_fold(rows, folds, TREES // 10))
        return bool(selected.mean() < self.scenario.costs[rows].mean(axis=0).min())

    def cross_validated(self) -> CrossValidation:
        """As ASlib measures it: the best single algorithm is the best on all instances."""
        costs, folds = self.scenario.costs, self.scenario.folds
        folds = self.draws % _FOLDS if folds is None else folds
        if (count := len(np.unique(folds))) < 2:
            raise InputError(
                f"There is one fold only. Give more instances, or leave out {option('cross_validate', True)}."
            )
        chosen, single = (
            self.out_of_fold(np.ones(len(folds), bool), folds, TREES),
            int(costs.mean(axis=0).argmin()),
        )
        paid = None if self.scenario.charged is None else _means(_picked(self.charged, chosen), costs, single)
        return CrossValidation(*astuple(_means(_picked(costs, chosen), costs, single)), count, paid)  # type: ignore[call-arg]


def _picked(costs: Floats, chosen: Ints) -> Floats:
    return costs[np.arange(len(costs)), chosen]


def _means(selected: Floats, costs: Floats, single: int) -> Means:
    return Means.of(float(selected.mean()), float(costs[:, single].mean()), float(costs.min(axis=1).mean()))


def _certificate(
    selected: Floats, costs: Floats, single: int, draws: Ints, floor: float, clip: float, delta: float
) -> dict[str, Any]:
    """The population's best algorithm is one of those given, so the least of their bounds needs no more δ."""
    made = [
        certify(
            np.maximum(selected, floor),
            clip=clip,
            baselines={"best_single": np.maximum(rival, floor)},
            units=draws,
            delta=delta,
            floor=floor,
        ).to_dict()
        for rival in costs.T
    ]
    gains = [each["gain"]["best_single"] for each in made]
    weakest = min(gains, key=lambda gain: -math.inf if gain["bound"] is None else gain["bound"])
    gains[single].update({name: weakest[name] for name in ("bound", "status", "reason")})
    return made[single]
