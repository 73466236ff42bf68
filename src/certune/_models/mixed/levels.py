"""The levels' shared effects, with rows that tuning never saw. A level's earlier rows count as its prior."""

import dataclasses

import numpy as np
import scipy
from msgspec.structs import replace

from certune._arrays import Flags, Floats, Ints
from certune._data.dataset import Dataset
from certune._design.factor import Factor
from certune._design.terms.levels import Levels
from certune._models.mixed.population import Population
from certune._models.mixed.structure import Structure
from certune._models.rows import Effects
from certune._solvers.mixed.marginal import marginal_weights
from certune._solvers.mixed.modes import Modes, Training
from certune._solvers.mixed.stack import stacks

_NEWTON_STEPS = 6


def _places(structure: Structure) -> dict[str, dict[str, int]]:
    """Of each column's levels among the wide features."""
    found: dict[str, dict[str, int]] = {}
    for term, start in zip(structure.wide.terms, structure.wide.starts.tolist(), strict=False):
        if isinstance(term, Levels) and term.reference is None:
            found.setdefault(term.source, {}).update(
                {level: start + at for at, level in enumerate(term.levels)}
            )
    return found


def extended(structure: Structure, population: Population, effects: Effects) -> tuple[Structure, Population]:
    """With these levels' effects and weights. New ones make a further factor, which comes last, where no tree reads."""
    design = structure.design
    new = {name: tuple(level for level in each if level not in known) for name, each in effects.items()
           for known in [set(design.levels[name])]}  # fmt: skip
    terms = [Levels(source=name, levels=each) for name, each in new.items() if each]
    added = (0, sum(map(len, new.values())))
    wider = replace(
        design,
        terms=(*design.terms, *terms),
        levels=design.levels | {name: (*design.levels[name], *each) for name, each in new.items()},
        shift=np.pad(np.asarray(design.shift), added),
        scale=np.pad(np.asarray(design.scale), added, constant_values=1),
    )
    factors = (*structure.factors, *(Factor(traits=(len(design.terms) + at,)) for at in range(len(terms))))
    structure, prior = dataclasses.replace(structure, design=wider, factors=factors), population.prior
    common, weights = np.pad(prior.common, added), np.pad(np.asarray(population.level_weights), added)
    places = _places(structure)
    for name, each in effects.items():
        at = [places[name][level] for level in each]
        common[at], weights[at] = np.transpose([*each.values()])
    prior = dataclasses.replace(
        prior, common=common, variances=np.pad(prior.variances, added, constant_values=1e-9)
    )
    return structure, dataclasses.replace(population, prior=prior, level_weights=weights)


def weights_of(fits: list[Modes]) -> Floats:
    """How much these rows tell of each wide feature."""
    return np.asarray(sum(each.curvature.weight.ravel() @ each.rows.stack.wide.power(2) for each in fits))


def fitted(structure: Structure, population: Population, data: Dataset, is_fresh: Flags) -> Effects:
    """Of the new levels in `data`, and of the factors' levels in its instances that are fresh."""
    whole, design, places = data.whole(), structure.design, _places(structure)
    has_any, new, old = np.zeros(len(whole.rows), dtype=bool), Effects(), dict[str, list[str]]()
    for name in population.level_ridges:
        labels = data.features.text[name][whole.rows].spelt_as(known := design.levels[name])
        if (is_new := (labels.recoded(known) < 0) & (labels.codes >= 0)).any():
            new[name], has_any = (
                dict.fromkeys(labels[np.flatnonzero(is_new)].seen(), (0.0, 0.0)),
                has_any | is_new,
            )
        is_known = is_fresh[whole.instance] & (labels.recoded([*places.get(name, ())]) >= 0)
        old[name], has_any = labels[np.flatnonzero(is_known)].seen(), has_any | is_known
    if not has_any.any():
        return {}
    structure, population = extended(structure, population, new)
    panel = population.completed(structure.panel(data.take(np.unique(whole.instance[has_any]))))
    rows = [Training(each, np.ones((1, 1, 1)), structure.damping) for each in stacks(panel, structure.varies)]
    named, places = (
        [(name, level) for name in old for level in (*old[name], *new.get(name, ()))],
        _places(structure),
    )
    own = np.array([places[name][level] for name, level in named])
    prior, family = population.prior, structure.family
    start, before = prior.common[own], np.asarray(population.level_weights)[own]
    for done in range(1 if family.quadratic else _NEWTON_STEPS):
        fits = [Modes(each, family, prior, None, 1e-7) for each in rows]
        pulls, weights = sum(each.residuals.ravel() @ each.rows.stack.wide for each in fits), weights_of(fits)
        if not done:
            ridges = {
                name: _ridge(ridge, pulls[at], weights[at], population.noise)  # type: ignore[index]
                for name, ridge in population.level_ridges.items()
                for at in [[places[name][level] for level in new.get(name, ())]]
            }
            held = before + [ridges[name] for name, _ in named]
        step = _step(fits, own, held, pulls[own] - held * (prior.common[own] - start))  # type: ignore[index]
        prior.common[own] += step if family.quadratic else step.clip(-1, 1)
    found = Effects()
    for (name, level), value, weight in zip(named, prior.common[own], before + weights[own], strict=True):
        found.setdefault(name, {})[level] = float(value), float(weight)
    return found


def _ridge(learned: float, pulls: Floats, weights: Floats, noise: float) -> float:
    """The learned one, unless the new levels' pulls are surely larger than that allows."""
    excess = pulls @ pulls / noise - weights.sum() - 3 * np.sqrt(2 * weights @ weights)
    return min(learned, float(weights @ weights / excess)) if excess > 0 else learned


def _step(fits: list[Modes], own: Ints, held: Floats, downhill: Floats) -> Floats:
    """Newton's, in some wide features, with the instances' own coefficients integrated out."""
    columns = [each.rows.stack.wide[:, own] for each in fits]

    def bent(vector: Floats) -> Floats:
        total: Floats = held * vector
        for fit, x in zip(fits, columns, strict=True):
            total += marginal_weights(fit.curvature, (x @ vector).reshape(fit.scores.shape)).ravel() @ x
        return total

    return np.asarray(
        scipy.sparse.linalg.cg(
            scipy.sparse.linalg.LinearOperator((len(own),) * 2, bent, dtype=float),
            downhill,
            rtol=1e-4,
            maxiter=200,
        )[0]
    )
