"""From a sample of tuning instances to everything that they have in common."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from certune._arrays import Floats
from certune._data.batch import starts_of
from certune._data.dataset import Dataset
from certune._data.instance_set import draw_shares
from certune._design.family import SmoothFamily
from certune._models.mixed import pooled, trees
from certune._models.mixed.fitting import require_solved
from certune._models.mixed.population import Population
from certune._models.mixed.scoring import Scoring, alone
from certune._models.mixed.structure import Structure
from certune._solvers.mixed.folds import search_folds
from certune._solvers.mixed.marginal import Estimate, Likelihood, Ties
from certune._solvers.mixed.modes import Prior, Training
from certune._solvers.mixed.refinement import Refined, Validation, refine
from certune._solvers.mixed.stack import Panel, stacks

_LONE_VARIANCES = (0.001, 0.008, 0.06, 0.5, 4.0, 30.0)


class _Candidate(NamedTuple):
    panel: Panel
    grouped: Estimate
    """With one variance for each group."""
    start: Estimate
    refined: Refined
    rows: list[Training]
    validation: Validation

    def losses(self) -> Floats:
        return self.validation.losses(self.refined.prior)


class Trainer:
    def __init__(self, structure: Structure, data: Dataset, seed: int, threads: int) -> None:
        self.structure, self.family, self.threads = structure, structure.family, threads
        self.panel, self.draws = structure.panel(data), data.draws()
        self.folds, self.shares = search_folds(data, seed), draw_shares(self.draws)
        self.ordered = data.order is not None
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
        prior, panel = chosen.refined.prior, chosen.panel
        population = Population(
            prior,
            chosen.start.noise,
            chosen.start is not chosen.grouped,
            grown[0] if grown and chosen is not linear else None,
            pooled.fitted(prior, panel, self.family, self.shares, self.draws),
            linear.start.prior,
            _lone_variance(self.structure, linear.start.prior, pilot),
        )
        return population, chosen.refined.trail

    def _candidate(self, panel: Panel, linear: _Candidate | None, correlated: bool | str) -> _Candidate:
        """`linear` is given if the panel's last dense feature is the trees' score."""
        ties, damping = self.structure.ties(linear is not None), self.structure.damping
        parts = stacks(panel, ties.varies)
        rows = [Training(each, np.ones((1, 1, 1)), damping) for each in parts]
        validation = Validation(panel, parts, self.folds, self.family, damping, self.threads)
        likelihood = Likelihood(rows, self.family, ties, self.threads)
        first = _widened(linear.grouped) if linear else first_guess(panel, self.family, ties)
        start = grouped = likelihood.maximised(first)
        width = panel.dense.shape[1]
        if correlated and width > 1 and not ties.varies.any():
            full = likelihood.maximised(grouped, pseudo_instances=width)
            if (
                correlated is True
                or self.shares @ (validation.losses(grouped.prior) - validation.losses(full.prior)) > 0
            ):
                start = full
        return _Candidate(
            panel, grouped, start, refine(validation, start, ties, self.shares, self.span), rows, validation
        )

    def _trees(self, linear: _Candidate) -> tuple[trees.Trees, Floats] | None:
        early, damping = None, self.structure.damping
        if self.ordered:
            early = [
                Training(each.stack, each.stack.laid_out(self.folds.trains[-1:]), damping)
                for each in linear.rows
            ]
        grower = trees.Grower(
            self.panel, linear.rows, self.family, linear.start.prior, trees.parts(self.draws)
        )
        return grower.grown(early, self.threads)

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
    covariance = np.diag(np.append(0.5, np.full(width - 1, 0.1 / width)))
    prior = Prior(centre, covariance, np.zeros(extent), np.full(extent, 0.01), 0.1 * family.overdispersed)
    return Estimate(prior, 1.0, np.ones(ties.ridges.max() + 1))


def _widened(estimate: Estimate) -> Estimate:
    """With one more dense feature."""
    prior = estimate.prior
    centre, covariance = (
        np.pad(prior.centre, ((0, 1), (0, 0))),
        np.diag(np.append(np.diag(prior.covariance), 0.005)),
    )
    return replace(estimate, prior=replace(prior, centre=centre, covariance=covariance))
