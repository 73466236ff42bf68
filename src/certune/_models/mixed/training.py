"""From a sample of tuning instances to everything that they have in common."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from certune._arrays import Floats, Ints
from certune._data.batch import starts_of
from certune._data.dataset import Dataset
from certune._data.instance_set import draw_shares
from certune._design.choices import is_constant_within
from certune._design.family import SmoothFamily
from certune._models.mixed import levels, pooled, trees
from certune._models.mixed.choices import ROUGH_ROWS
from certune._models.mixed.fitting import require_solved
from certune._models.mixed.population import HEADROOM, Population
from certune._models.mixed.scoring import Scoring, alone
from certune._models.mixed.structure import Structure, ridge_of
from certune._solvers.mixed.folds import search_folds
from certune._solvers.mixed.marginal import LEAST_VARIANCE, Estimate, Likelihood, Ties
from certune._solvers.mixed.modes import Modes, Prior, Training
from certune._solvers.mixed.refinement import Validation, refine
from certune._solvers.mixed.stack import Panel, stacks
from certune._threads import in_parallel

_LONE_VARIANCES = (0.001, 0.008, 0.06, 0.5, 4.0, 30.0)


class _Candidate(NamedTuple):
    panel: Panel
    grouped: Estimate
    """With one variance for each group."""
    start: Estimate
    ties: Ties
    rows: list[Training]
    validation: Validation

    def losses(self) -> Floats:
        return self.validation.losses(self.start.prior)


class Trainer:
    def __init__(
        self, structure: Structure, data: Dataset, seed: int, threads: int, twins: Ints | None
    ) -> None:
        self.structure, self.family, self.threads = structure, structure.family, threads
        self.panel, self.draws = structure.panel(data), data.draws()
        self.folds, self.shares = search_folds(data, seed, twins), draw_shares(self.draws)
        self.data, self.ordered = data, data.order is not None
        self.span = float(np.mean(np.maximum.reduceat(self.panel.period, starts_of(data.counts)[:-1])))

    def trained(self, pilot: Dataset) -> tuple[Population, list[float]]:
        """Also the mean validation losses that the descent met."""
        shared, correlated = self.structure.options.shared, self.structure.options.correlated
        chosen = linear = self._candidate(self.panel, None, correlated)
        grown = None if shared == "linear" else self._trees(linear)
        if grown:
            curved = self._candidate(self.panel.with_feature(grown[1]), linear, correlated)
            if shared == "trees" or self._is_better(curved.losses(), linear.losses()):
                chosen = curved
        prior, trail = refine(chosen.validation, chosen.start, chosen.ties, self.shares, self.span)
        panel = chosen.panel
        coefficients, between = pooled.fitted(prior, panel, self.family, self.shares, self.draws), None
        if shared != "linear":
            start = pooled.scores(prior, coefficients, panel)
            weight = pooled.weights(panel, self.shares)
            between = trees.boosted(
                self._for_trees(panel),
                self.family,
                start,
                weight,
                self.draws,
                self.folds.trains[-1] | (not self.ordered),
            )
        lift, ceiling = self._lift_and_ceiling(chosen, prior)
        population = Population(
            prior,
            chosen.start.noise,
            chosen.start is not chosen.grouped,
            grown[0] if grown and chosen is not linear else None,
            coefficients,
            linear.start.prior,
            _lone_variance(self.structure, linear.start.prior, pilot.first(ROUGH_ROWS)),
            lift,
            self._reach(),
            ceiling,
            self._steady(),
            self._level_ridges(chosen.start, chosen is not linear),
            self._doubt(chosen),
            between,
            self._early(chosen, prior),
            levels.weights_of(self._fits(chosen, prior)) if panel.wide.shape[1] else np.empty(0),
        )
        return population, trail

    def _fits(self, chosen: _Candidate, prior: Prior) -> list[Modes]:
        return in_parallel(
            lambda rows: Modes(rows, self.family, prior, None, 1e-6), chosen.rows, self.threads
        )

    def _lift_and_ceiling(self, chosen: _Candidate, prior: Prior) -> tuple[float, float | None]:
        """A fit that discounts large counts, as it should to tell instances apart, falls short of their total."""
        if not self.family.log_link:
            return 0.0, None
        fits = self._fits(chosen, prior)
        actual = sum(np.vdot(each.weight, each.rows.stack.target) for each in fits)
        predicted = sum(np.vdot(each.weight, self.family.mean(each.scores)) for each in fits)
        lift = float(np.log(actual / predicted)) if actual else 0.0
        highest = max(each.rows.stack.gathered(each.scores - each.rows.stack.offset).max() for each in fits)
        return lift, float(highest + lift + HEADROOM)

    def _early(self, chosen: _Candidate, prior: Prior) -> Prior | None:
        if not self.ordered:
            return None
        likelihood = Likelihood(self._early_rows(chosen), self.family, chosen.ties, self.threads)
        found = likelihood.maximised(chosen.start, passes=1 if self.family.quadratic else 2).prior
        return replace(prior, centre=found.centre, common=found.common)

    def _early_rows(self, candidate: _Candidate) -> list[Training]:
        return [
            Training(each.stack, each.stack.laid_out(self.folds.trains[-1:]), self.structure.damping)
            for each in candidate.rows
        ]

    def _doubt(self, chosen: _Candidate) -> float:
        """Each number that was estimated lowers the fitted errors and raises the later ones, as in Akaike's FPE."""
        rows, width = len(self.panel.target), chosen.panel.dense.shape[1]
        estimated = min(2 * width + self.structure.traits.width + 1, rows / 3)
        return (rows + estimated) / (rows - estimated)

    def _reach(self) -> Floats:
        """A trend may go on for as long again as it has run."""
        panel = self.panel
        x, starts = panel.dense[:, 1:], starts_of(panel.counts)[:-1]
        means = np.add.reduceat(x, starts, axis=0) / (panel.counts[:, None] + self.structure.damping)
        return np.asarray(3 * np.abs(x - means[panel.owner]).max(axis=0))

    def _steady(self) -> Floats:
        whole, features = self.data.whole(), self.data.features
        sources = self.structure.traits.layout.sources
        steady = {
            name: is_constant_within(features.column(name, whole.rows), whole.starts) for name in set(sources)
        }
        return np.array([steady[name] for name in sources], dtype=np.float64)

    def _level_ridges(self, start: Estimate, trees: bool) -> dict[str, float]:
        """A column of two levels has no ridge of its own, and a third is held as by one row."""
        learned = dict(
            zip(sorted({*self.structure.ridge_names(trees)[1]} - {""}), start.ridges.tolist(), strict=True)
        )
        return {
            each.source: learned.get(ridge_of(each), 1.0)
            for each in self.structure.design.terms
            if each.reads_text
        }

    def _candidate(self, panel: Panel, linear: _Candidate | None, correlated: bool | str) -> _Candidate:
        """`linear` is given if the panel's last dense feature is the trees' score."""
        ties, damping = self.structure.ties(linear is not None), self.structure.damping
        parts = stacks(panel, ties.varies)
        rows = [Training(each, np.ones((1, 1, 1)), damping) for each in parts]
        validation = Validation(panel, parts, self.folds, self.family, damping, self.threads)
        likelihood = Likelihood(rows, self.family, ties, self.threads)
        first = _widened(linear.grouped, ties) if linear else first_guess(panel, self.family, ties)
        start = grouped = likelihood.maximised(first)
        width = panel.dense.shape[1]
        if correlated and self.structure.form.slopes and width > 1 and not ties.varies.any():
            full = likelihood.maximised(grouped, pseudo_instances=width)
            if (
                correlated is True
                or self.shares @ (validation.losses(grouped.prior) - validation.losses(full.prior)) > 0
            ):
                start = full
        return _Candidate(panel, grouped, start, ties, rows, validation)

    def _for_trees(self, panel: Panel) -> Panel:
        """Without the features that name a period, such as its temperature, by which they would learn its shock."""
        if self.data.order is None:
            return panel
        _, first, period = np.unique(
            self.data.order[self.data.whole().rows], return_index=True, return_inverse=True
        )
        by_period = panel.dense[first]
        distinct = (np.diff(np.sort(by_period, axis=0), axis=0) != 0).sum(axis=0) + 1
        names_it = (panel.dense == by_period[period]).all(axis=0) & (2 * distinct > len(first))
        return replace(panel, dense=panel.dense * ~names_it) if 2 * len(first) <= len(period) else panel

    def _trees(self, linear: _Candidate) -> tuple[trees.Trees, Floats] | None:
        grower = trees.Grower(
            self._for_trees(self.panel), linear.rows, self.family, linear.start.prior, trees.parts(self.draws)
        )
        return grower.grown(self._early_rows(linear) if self.ordered else None, self.threads)

    def _is_better(self, losses: Floats, others: Floats) -> bool:
        """By more than a standard error of the draws' differences."""
        gains = np.bincount(self.draws, self.shares * (others - losses))
        return bool(gains.sum() > gains.std() * np.sqrt(len(gains)))


def pilot_losses(structure: Structure, pilot: Dataset, threads: int) -> Floats:
    """Under a rough prior from the pilot alone, as the uniform bound asks of whatever fixes H."""
    panel, family, ties = structure.panel(pilot), structure.family, structure.ties(False)
    rows = [Training(each, np.ones((1, 1, 1)), structure.damping) for each in stacks(panel, ties.varies)]
    found = Likelihood(rows, family, ties, threads).maximised(first_guess(panel, family, ties), passes=4)
    losses = Scoring(structure, pilot, panel).of_prior(found.prior).losses
    require_solved(losses, pilot.ids)
    return losses


def _lone_variance(structure: Structure, start: Prior, pilot: Dataset) -> float:
    """The first of the grid after which the pilot's loss stops falling."""
    scoring, least, best = Scoring(structure, pilot, structure.panel(pilot)), np.inf, _LONE_VARIANCES[0]
    for variance in _LONE_VARIANCES:
        if not (loss := scoring.of_prior(alone(start, variance)).losses.mean()) < least:
            break
        least, best = loss, variance
    return best


def first_guess(panel: Panel, family: SmoothFamily, ties: Ties) -> Estimate:
    (width, _), extent, centre = ties.free.shape, panel.wide.shape[1], np.zeros(ties.free.shape)
    centre[0, 0] = family.constant(panel.target, panel.weight, panel.offset)
    covariance = np.diag(np.append(0.5, np.where(ties.frozen[1:width], LEAST_VARIANCE, 0.1 / width)))
    prior = Prior(
        centre,
        covariance,
        np.zeros(extent),
        np.where(ties.frozen[width:], LEAST_VARIANCE, 0.01),
        0.1 * family.overdispersed,
    )
    return Estimate(prior, 1.0, np.ones(len(ties.least_ridges)))


def _widened(estimate: Estimate, ties: Ties) -> Estimate:
    """With one more dense feature."""
    prior = estimate.prior
    centre, covariance = (
        np.pad(prior.centre, ((0, 1), (0, 0))),
        np.diag(np.append(np.diag(prior.covariance), 0.005)),
    )
    ridges = (
        estimate.ridges if len(estimate.ridges) == len(ties.least_ridges) else np.ones(len(ties.least_ridges))
    )
    return replace(estimate, prior=replace(prior, centre=centre, covariance=covariance), ridges=ridges)
