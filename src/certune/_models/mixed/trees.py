"""The shared non-linear part: boosted trees on the features and traits, whose score becomes one more feature."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from certune import _sparse as sparse
from certune._arrays import Flags, Floats, Ints
from certune._design.family import SmoothFamily
from certune._solvers.mixed.forest import Forest
from certune._solvers.mixed.modes import Modes, Prior, Training
from certune._solvers.mixed.stack import Panel
from certune._threads import in_parallel

PARTS = 3
_ROUNDS_IN_A_STAGE, _MOST_STAGES, _PATIENCE = 4, 50, 4
# With many rows a leaf is sure, so trees are larger and shrunk less, and stop once a little gain costs much time.
_ROWS_AT_PACE_1, _MOST_PACE, _LEAST_GAIN = 35_000, 2.0, 0.002
_FEWEST_ROWS, _FEWEST_IN_A_LEAF = 40, 20
# One thread for each booster, so that the number of cores changes no digit.
_SETTINGS = {
    "objective": "none",
    "bin_construct_sample_cnt": 30_000,
    "lambda_l2": 20,
    "feature_fraction": 0.8,
    "num_threads": 1,
    "deterministic": True,
    "force_row_wise": True,
    "verbose": -1,
}
_POOLED = _SETTINGS | {"num_leaves": 12, "learning_rate": 0.1, "lambda_l2": 50, "min_data_in_leaf": 40}
_CHECKED, _MOST_POOLED_ROWS = 5, 100_000  # one draw in so many stops the boosting
_ROWS_AT_ONCE = 1024


def parts(draws: Ints) -> Ints:
    return draws % PARTS


def inputs(panel: Panel, columns: Ints) -> Floats:
    """Some of the dense features, the traits and the wide features, which are numbered in that order."""
    narrow = np.concatenate([panel.dense[:, 1:], panel.traits[panel.owner, 1:]], axis=1, dtype=np.float32)
    found, count = (
        np.zeros((len(narrow), len(columns)), np.float32),
        int(np.searchsorted(columns, narrow.shape[1])),
    )
    found[:, :count] = narrow[:, columns[:count]]
    if count == len(columns):
        return found  # type: ignore[return-value]
    wide, wanted = panel.wide, columns - narrow.shape[1]
    for start in range(0, len(narrow), _ROWS_AT_ONCE):
        edges = wide.indptr[start : start + _ROWS_AT_ONCE + 1]
        indices, values = wide.indices[edges[0] : edges[-1]], wide.data[edges[0] : edges[-1]]
        at = np.minimum(wanted.searchsorted(indices), len(wanted) - 1)
        is_wanted, row = wanted[at] == indices, np.arange(len(edges) - 1).repeat(edges[1:] - edges[:-1])
        found[start + row[is_wanted], at[is_wanted]] = values[is_wanted]
    return found  # type: ignore[return-value]


def _growing(panel: Panel) -> tuple[Any, Ints]:
    """The inputs that could fill a leaf, and their numbers."""
    narrow = panel.dense.shape[1] + panel.traits.shape[1] - 2
    counts = np.bincount(panel.wide.indices, minlength=panel.wide.shape[1])
    columns = np.append(np.arange(narrow), narrow + (common := np.flatnonzero(counts >= _FEWEST_IN_A_LEAF)))
    if len(common) * len(panel.owner) <= 8 * counts[common].sum():
        return inputs(panel, columns), columns
    both = [sparse.csr_array(inputs(panel, columns[:narrow])), panel.wide[:, common]]
    return sparse.csr_matrix(sparse.hstack(both, dtype=np.float32)), columns


def _scores(booster: Any, rows: Any, first_round: int = 0) -> Floats:
    return Forest.parsed(booster.model_to_string(start_iteration=first_round)).scores(rows)


@dataclass(frozen=True)
class Trees:
    """The tuning draws are dealt into parts. Each booster is grown on all parts but its own."""

    models: tuple[str, ...]
    """In LightGBM's text format."""
    scale: float
    columns: tuple[int, ...] | None = None
    """The inputs that they were given, if not all."""

    def __getstate__(self) -> dict[str, Any]:
        return {"models": self.models, "scale": self.scale, "columns": self.columns}

    @cached_property
    def forests(self) -> list[Forest]:
        found = [Forest.parsed(each) for each in self.models]
        given = None if self.columns is None else np.array(self.columns, dtype=np.int64)
        return found if given is None else [each._replace(columns=given[each.columns]) for each in found]

    @cached_property
    def _read(self) -> tuple[Ints, list[Forest]]:
        """The inputs that any split reads, and the forests on those alone."""
        used = np.unique(np.concatenate([each.columns for each in self.forests]))
        return used, [each._replace(columns=used.searchsorted(each.columns)) for each in self.forests]

    def scores(self, panel: Panel, parts: Ints | None = None) -> Floats:
        """The boosters' mean, or with each instance's part, the score of the one booster that has not seen it."""
        rows, forests = inputs(panel, self._read[0]), self._read[1]
        if parts is None:
            return np.asarray(sum(each.scores(rows) for each in forests) / (len(forests) * self.scale))
        scores = np.empty(len(panel.owner))
        for part in np.unique(parts):
            own = parts[panel.owner] == part
            scores[own] = forests[part].scores(rows[own])
        return scores / self.scale


def boosted(
    panel: Panel, family: SmoothFamily, start: Floats, weight: Floats, draws: Ints, early: Flags
) -> Trees | None:
    """Trees on what the scores `start` leave, if they help draws that they never saw. Only `early` rows grow them."""
    import lightgbm

    (x, columns), draw, weight = _growing(panel), draws[panel.owner], weight / weight.mean()
    checks = draw % _CHECKED == 0
    if (
        not x.shape[1]
        or min(checks.sum(), (~checks & early).sum()) < 5 * _FEWEST_ROWS
        or draws.max() < 10 * _CHECKED
    ):
        return None
    grows = np.flatnonzero(~checks & early)[:_MOST_POOLED_ROWS]
    binned = lightgbm.Dataset(x[grows], params=_POOLED).construct()
    if not any(binned.feature_num_bin(each) > 1 for each in range(x.shape[1])):
        return None

    def derivatives(scores: Floats, _: Any) -> tuple[Floats, Floats]:
        slope, bend = family.derivatives(start[grows] + scores, panel.target[grows], 0.0)
        return weight[grows] * slope, weight[grows] * bend

    def losses(scores: Floats) -> Floats:
        return np.bincount(
            draw[checks], weight[checks] * family.deviance(scores, panel.target[checks])
        ).astype(float)

    booster, scores, others = lightgbm.Booster(_POOLED, binned), start[checks], x[checks]
    first = least = losses(scores)
    best = done = 0
    while done < min(best + _PATIENCE, _MOST_STAGES) * _ROUNDS_IN_A_STAGE:
        for _ in range(_ROUNDS_IN_A_STAGE):
            booster.update(fobj=derivatives)
        if booster.current_iteration() == done:
            break
        scores = scores + _scores(booster, others, done)
        done = booster.current_iteration()
        if (now := losses(scores)).sum() < least.sum():
            least, best = now, done // _ROUNDS_IN_A_STAGE
    if (gains := first - least).sum() <= 2 * np.sqrt(gains @ gains):
        return None
    return Trees((booster.model_to_string(best * _ROUNDS_IN_A_STAGE),), 1.0, tuple(columns.tolist()))


class Grower:
    """Boosting on what the linear model leaves. Every few rounds the instances are fitted again around the trees.

    Without that, an instance of a few rows would have absorbed most of what the trees could find.
    """

    def __init__(
        self, panel: Panel, rows: list[Training], family: SmoothFamily, prior: Prior, parts: Ints
    ) -> None:
        import lightgbm

        self.panel, self.rows, self.family, self.prior = panel, rows, family, prior
        (self.inputs, self._columns), self.part = _growing(panel), parts[panel.owner]
        self._pace = float(np.clip(np.sqrt(len(self.part) / _ROWS_AT_PACE_1), 1, _MOST_PACE))
        self._settings = _SETTINGS | {"learning_rate": 0.15 * self._pace, "num_leaves": int(31 * self._pace)}
        self._binned = lightgbm.Dataset(self.inputs, params=self._settings)

    def grown(self, early: list[Training] | None, threads: int) -> tuple[Trees, Floats] | None:
        """The trees and their cross-fitted scores, or None if they find nothing.

        With an order, they grow on the `early` rows alone. Otherwise they would learn a week from other instances'
        rows of that week, and validation and the certificate would trust them more than a forecast can.
        """
        rows = early or self.rows
        if not self.inputs.shape[1] or any(
            self._trains(rows, part).sum() < _FEWEST_ROWS for part in range(PARTS)
        ):
            return None
        if not any(
            self._binned.construct().feature_num_bin(each) > 1 for each in range(self.inputs.shape[1])
        ):
            return None
        first, scores, stages = self._stopped(rows, early is not None)
        if not stages:
            return None
        boosters = [first, *self._boosted(rows, range(1, PARTS), stages, threads)]
        for part, booster in enumerate(boosters[1:], 1):
            scores[self.part == part] = _scores(booster, self.inputs[self.part == part])
        if not (scale := float(scores.std())):
            return None
        models = (each.model_to_string(stages * _ROUNDS_IN_A_STAGE) for each in boosters)
        return Trees(tuple(models), scale, tuple(self._columns.tolist())), scores / scale

    def _trains(self, rows: list[Training], part: int) -> Flags:
        return np.asarray((self._in_order([each.weight[0] for each in rows]) > 0) & (self.part != part))

    def _in_order(self, by_stack: list[Floats]) -> Floats:
        values = np.empty(len(self.part))
        for each, own in zip(self.rows, by_stack, strict=True):
            values[each.stack.rows] = each.stack.gathered(own)
        return values

    def _stages(
        self, rows: list[Training], part: int, watched: bool
    ) -> Iterator[tuple[Any, Floats, list[Modes]]]:
        """Before each stage: the booster, its scores, and the fits around them. It scores all rows if `watched`."""
        import lightgbm

        trains, shared = self._trains(rows, part), np.zeros(len(self.part))
        target, weight = self.panel.target[trains], self.panel.weight[trains]
        booster = lightgbm.Booster(self._settings, self._binned.subset(np.flatnonzero(trains).tolist()))
        last: Sequence[Modes | None] = [None] * len(rows)

        def derivatives(scores: Floats, _: Any) -> tuple[Floats, Floats]:
            slope, bend = self.family.derivatives(linear + scores, target, self.prior.dispersion)
            return weight * slope, weight * bend

        def keep(scores: Floats, _: Any) -> list[Any]:
            shared[trains] = scores
            return []

        others = self.inputs[~trains] if watched else None
        while True:
            last = fits = [
                Modes(each, self.family, self.prior, None, 1e-3, each.stack.laid_out(shared), old)
                for each, old in zip(rows, last, strict=True)
            ]
            yield booster, shared, fits
            linear = (self._in_order([each.scores[0] for each in fits]) - shared)[trains]
            done = booster.current_iteration()
            for _ in range(_ROUNDS_IN_A_STAGE):
                booster.update(fobj=derivatives)
            booster.eval_train(keep)
            if watched and booster.current_iteration() > done:
                shared[~trains] += _scores(booster, others, done)

    def _stopped(self, rows: list[Training], in_time: bool) -> tuple[Any, Floats, int]:
        """The first part's booster, and its scores and number of stages where the rows that it left out fit best."""
        later = self._in_order([each.weight[0] for each in rows]) == 0
        weight, trail = self.panel.weight * (later if in_time else self.part == 0), list[float]()
        for stage, (booster, scores, fits) in enumerate(self._stages(rows, 0, True)):
            total = self._in_order([each.scores[0] for each in fits])
            loss = weight @ self.family.deviance(total, self.panel.target)
            if not in_time:  # the instances' fits have seen these rows, so their penalty uᵀΛu counts too
                own = self._in_order(
                    [each.residuals[0] * each.rows.stack.scores(each.own)[0] for each in fits]
                )
                loss += own[self.part == 0].sum()
            if not stage or loss < trail[-1]:
                best = booster, scores.copy(), stage
            trail.append(min([*trail[-1:], loss]))
            worthwhile = 1 - _LEAST_GAIN * (self._pace - 1)
            if stage == _MOST_STAGES or (
                stage >= _PATIENCE and trail[-1] >= worthwhile * trail[-1 - _PATIENCE]
            ):
                break
        return best

    def _boosted(self, rows: list[Training], parts: range, stages: int, threads: int) -> list[Any]:
        return in_parallel(
            lambda part: next(islice(self._stages(rows, part, False), stages, None))[0], parts, threads
        )
