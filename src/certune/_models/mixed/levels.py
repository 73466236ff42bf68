"""Effects for the levels that tuning never saw, fitted on all rows under the variance that it learned for them."""

import dataclasses

import numpy as np
from msgspec.structs import replace
from scipy.sparse.linalg import LinearOperator, cg

from certune._arrays import Floats
from certune._data.dataset import Dataset
from certune._design.factor import Factor
from certune._design.terms.levels import Levels
from certune._models.mixed.population import Population
from certune._models.mixed.structure import Structure
from certune._models.rows import Effects
from certune._solvers.mixed.marginal import marginal_weights
from certune._solvers.mixed.modes import Modes, Prior, Training
from certune._solvers.mixed.stack import stacks

_NEWTON_STEPS = 6


def extended(structure: Structure, population: Population, effects: Effects) -> tuple[Structure, Population]:
    """With a further factor for each column's new levels. It comes last, where no tree reads it."""
    design, common = (
        structure.design,
        np.array([value for each in effects.values() for value in each.values()]),
    )
    terms = [Levels(source=name, levels=tuple(each)) for name, each in effects.items()]
    wider = replace(
        design,
        terms=(*design.terms, *terms),
        levels=design.levels | {name: (*design.levels[name], *each) for name, each in effects.items()},
        shift=np.pad(np.asarray(design.shift), (0, len(common))),
        scale=np.append(np.asarray(design.scale), np.ones(len(common))),
    )
    factors = (*structure.factors, *(Factor(traits=(len(design.terms) + at,)) for at in range(len(terms))))
    prior = population.prior
    prior = dataclasses.replace(
        prior, common=np.append(prior.common, common), variances=np.append(prior.variances, 0 * common + 1e-9)
    )
    return dataclasses.replace(structure, design=wider, factors=factors), dataclasses.replace(
        population, prior=prior
    )


def fitted(structure: Structure, population: Population, data: Dataset) -> Effects:
    whole, design, new = data.whole(), structure.design, {}
    has_any = np.zeros(len(whole.rows), dtype=bool)
    for name in population.level_ridges:
        labels = data.features.text[name][whole.rows].spelt_as(known := design.levels[name])
        if (is_new := (labels.recoded(known) < 0) & (labels.codes >= 0)).any():
            new[name], has_any = dict.fromkeys(labels[np.flatnonzero(is_new)].seen(), 0.0), has_any | is_new
    if not new:
        return {}
    first, (structure, population) = structure.wide.width, extended(structure, population, new)
    panel = population.completed(structure.panel(data.take(np.unique(whole.instance[has_any]))))
    rows = [Training(each, np.ones((1, 1, 1)), structure.damping) for each in stacks(panel, structure.varies)]
    prior, family, ridge = population.prior, structure.family, None
    for _ in range(1 if family.quadratic else _NEWTON_STEPS):
        fits = [Modes(each, family, prior, None, 1e-7) for each in rows]
        ridge = _ridges(fits, population, first, new) if ridge is None else ridge
        step = _step(fits, prior, first, ridge)
        prior.common[first:] += step if family.quadratic else step.clip(-1, 1)
    values = iter(prior.common[first:].tolist())
    return {name: {level: next(values) for level in each} for name, each in new.items()}


def _ridges(fits: list[Modes], population: Population, first: int, new: Effects) -> Floats:
    """The learned ones, unless the new levels' pulls are surely larger than those allow."""
    columns = [each.rows.stack.wide[:, first:] for each in fits]
    pulls = sum(fit.residuals.ravel() @ x for fit, x in zip(fits, columns, strict=True))
    weights = sum(fit.curvature.weight.ravel() @ x for fit, x in zip(fits, columns, strict=True))
    ends, found = np.cumsum([len(each) for each in new.values()])[:-1], []
    for name, pull, weight in zip(new, np.split(pulls, ends), np.split(weights, ends), strict=True):
        excess = pull @ pull / population.noise - weight.sum() - 3 * np.sqrt(2 * weight @ weight)
        found += [
            min(population.level_ridges[name], weight @ weight / excess if excess > 0 else np.inf)
        ] * len(pull)
    return np.array(found)


def _step(fits: list[Modes], prior: Prior, first: int, ridge: Floats) -> Floats:
    """Newton's, in the wide features from `first` on, with the instances' own coefficients integrated out."""
    columns = [each.rows.stack.wide[:, first:] for each in fits]

    def bent(vector: Floats) -> Floats:
        total: Floats = ridge * vector
        for fit, x in zip(fits, columns, strict=True):
            total += marginal_weights(fit.curvature, (x @ vector).reshape(fit.scores.shape)).ravel() @ x
        return total

    downhill = (
        sum(fit.residuals.ravel() @ x for fit, x in zip(fits, columns, strict=True))
        - ridge * prior.common[first:]
    )
    return np.asarray(
        cg(LinearOperator((len(ridge),) * 2, bent, dtype=float), downhill, rtol=1e-4, maxiter=200)[0]
    )
