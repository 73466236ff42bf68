"""A tuned mixed model, with its three baselines."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl

from certune import _sparse as sparse
from certune import theory
from certune._arrays import Flags, Floats, Ints
from certune._data import hashing
from certune._data.dataset import PERIOD, Dataset, Features
from certune._data.shards import Shards
from certune._design.design import Design
from certune._design.factor import Factor
from certune._design.family import FoldScores, SmoothFamily
from certune._models.learned import Complexity, Saved
from certune._models.mixed import levels
from certune._models.mixed.fitting import Posterior, fitted, require_solved
from certune._models.mixed.options import Options
from certune._models.mixed.population import HEADROOM, Population
from certune._models.mixed.scoring import Scoring, alone
from certune._models.mixed.structure import TREES, Form, Structure, Units
from certune._models.mixed.updates import updated
from certune._models.rows import Arrays, Effects, Inputs, Parts, RowLearned, square
from certune._store.overview import CrossValidated
from certune._store.record import Description, Record
from certune._store.view import plain

NAME = "hierarchical"
_MOST_CELLS = 20_000_000  # to fit new levels on
_LABELS = {
    "start": "the marginal likelihood's prior",
    "per_instance": "each instance alone",
    "pooled": "one pooled model",
}


@dataclass(frozen=True)
class MixedLearned(RowLearned):
    structure: Structure
    population: Population
    candidates: int = 0
    """How many structures that the pilot alone gives it was chosen among, or 0 if it is not one of them."""
    is_ordered: bool = False
    notes: Sequence[str] = ()
    cross_validated: CrossValidated | None = None

    name = NAME
    predicts_unseen = has_errors = True

    @classmethod
    def of(cls, record: Record) -> Self:
        structure = Structure(
            msgspec.convert(record.settings.model, Options),
            msgspec.convert(record.learned["form"], Form),
            Design.of(record.preprocessing),
            msgspec.convert(record.learned["factors"], tuple[Factor, ...]),
            msgspec.convert(record.learned["units"], Units),
        )
        return cls(structure, Population.of(record.learned, structure))

    def saved(self) -> Saved:
        structure = self.structure
        learned = plain(
            {"form": structure.form, "factors": structure.factors, "units": structure.units}
        ) | plain(self.population)
        return Saved(plain(structure.options), plain(self.design), learned=learned)

    @property
    def alpha(self) -> dict[str, Any]:
        """A summary of the prior. A group's penalty is the noise's variance over its coefficients' mean variance."""
        prior, by_group = self.population.prior, dict[str, list[float]]()
        names = self.structure.group_names(self.population.trees is not None)
        for name, variance in zip(names, (*np.diag(prior.covariance), *prior.variances), strict=True):
            if name is not None:
                by_group.setdefault(name, []).append(variance)
        others = {"(dispersion)": prior.dispersion, "(decay)": prior.decay}
        values = {name: float(1 / np.mean(each)) for name, each in by_group.items()}
        return values | {name: each for name, each in others.items() if each}

    @property
    def design(self) -> Design:
        return self.structure.design

    @property
    def family(self) -> SmoothFamily:
        return self.structure.family

    @property
    def width(self) -> int:
        return len(self.population.prior.covariance) - 1

    @property
    def uses_order(self) -> bool:
        return self.population.prior.decay > 0 or self.structure.form.trend

    @property
    def dispersion(self) -> float:
        return self.population.prior.dispersion

    def describe(self, tuning_instances: int) -> Description:
        structure, population = self.structure, self.population
        constant = sorted(at for factor in structure.factors for at in factor.traits)
        sources = dict.fromkeys(self.design.terms[at].source for at in constant)
        traits = [name for name in sources if name not in structure.options.factors]
        parts = [structure.form.family, *["correlated"] * population.correlated]
        return Description(
            title=f"Hierarchical model ({', '.join(parts + ['with trees'] * bool(population.trees))})",
            loss=self.family.loss,
            parameter="group",
            baselines=_LABELS,
            notes=[*[f"The traits are {', '.join(traits)}."] * bool(traits), *self.notes],
        )

    def batches(self, instances: Dataset) -> Iterator[Dataset]:
        return self.structure.batches(instances)

    def score(
        self, batch: Dataset, methods: Sequence[str], parts: Ints | None = None
    ) -> dict[str, FoldScores]:
        """`parts` are for instances that the trees were grown on. Each meets only those that did not see it."""
        structure, own = self.structure, self.population
        tuned = linear = Scoring(structure, batch, own.completed(structure.panel(batch), parts))
        if own.trees and {"start", "per_instance"} & set(methods):
            linear = Scoring(structure, batch, tuned.panel.without_feature())
        ways = {
            "tuned": lambda: tuned.of_prior(own.prior, own.lift),
            "start": lambda: linear.of_prior(own.start),
            "per_instance": lambda: linear.of_prior(alone(own.start, own.alone)),
            "pooled": lambda: tuned.of_scores(own.pooled_scores(tuned.panel)),
        }
        found = {name: ways[name]() for name in methods}
        for each in found.values():
            require_solved(each.losses, batch.ids)
        return found

    def complexity(self, train_rows: int, validation_rows: int) -> Complexity | None:
        """docs/proofs/guarantees.md has the count."""
        if not self.family.quadratic or self.population.trees or not self.candidates:
            return None
        ties, decays = self.structure.ties(False), self.is_ordered
        width, varying = len(ties.free), int(ties.varies.sum())
        covariances = width * (width + 1) // 2 if self.structure.options.correlated else width
        count = int(ties.free.sum()) + len(ties.varies) + covariances + varying + decays
        degree = 2 * ((width + varying) * (train_rows if decays else 1) + 1)
        return Complexity(
            theory.PolynomialTests(count, tests=1, degree=degree),
            any_size=not decays,
            families=self.candidates,
        )

    def before_validation(self) -> Self:
        early = self.population.early
        return replace(self, population=replace(self.population, prior=early)) if early else self

    def fit(self, batch: Dataset, rows: str, lean: bool) -> Arrays:
        return fitted(self.structure, self.population, batch, rows == "training")

    def new_levels(self, data: Shards, seen: Callable[[], pl.DataFrame] | None) -> Effects:
        if not self.population.level_ridges:
            return {}
        cells = int(data.counts.sum()) * (len(self.design.sources) + 1)
        some = data.spaced(max(len(data) * _MOST_CELLS // cells, 1)).gather()
        is_fresh = np.ones(len(some), dtype=bool)
        if seen and self.structure.wide.width:
            is_fresh = ~hashing.keys(some.ids).is_in(hashing.keys(seen()).implode()).to_numpy()
        return levels.fitted(self.structure, self.population, some, is_fresh)

    def with_levels(self, effects: Effects) -> Self:
        if not effects:
            return self
        structure, population = levels.extended(self.structure, self.population, effects)
        return replace(self, structure=structure, population=population)

    def shapes(self, example: Arrays) -> dict[str, tuple[int, ...]]:
        (size, traits), wide = self.population.prior.centre.shape, self.structure.wide.width
        own = (size,), (size * (size + 1) // 2,), (), (traits,), (), (), (wide,), (wide,)
        return dict(zip(("coefficients", *Posterior._fields[1:]), own, strict=True))

    def updated(self, old: Arrays, batch: Dataset) -> Arrays:
        scale = self.structure.units.scale
        return updated(
            self.structure, self.population, Posterior.kept_in(old, scale), old["latest"], batch
        ).kept(scale)

    def inputs(self, features: Features, rows: Ints, fits: Arrays, instance: Ints) -> Inputs:
        own, units, known = self.population, self.structure.units, instance >= 0
        if self.structure.form.trend and np.isnan(times := features.column(PERIOD, rows)).any():
            # A row without a time is taken to be of its instance's next period.
            last = np.where(known, fits["latest"][instance], np.nanmax(fits["latest"]))
            features = replace(features.take(rows), times=np.where(np.isnan(times), last + units.step, times))
            rows = np.arange(len(rows))
        panel = self.structure.single_rows(features, rows)
        given, x = panel.traits.shape[1], panel.dense[:, 1:]
        fitted = fits["traits"][instance] * known[:, None]
        traits, means, all_known = fitted[:, :given], fitted[:, given:], bool(known.all())
        np.copyto(x, means * units.own_means, where=np.isnan(x))
        beyond: Floats | float = 0.0
        if own.reach is not None:
            within = np.minimum(np.maximum(x, means - own.reach), means + own.reach)
            moved = (x - within) * known[:, None]
            beyond = moved @ self._between
            np.copyto(x, within, where=known[:, None])
        changes = np.where(panel.traits == panel.traits, panel.traits - traits, 0) * (
            ~known[:, None] | self._steady
        )
        panel.traits[:] = traits + changes
        panel, variance = own.completed(panel), np.zeros(len(rows))
        rest = panel.offset + panel.shared(own.prior.common) + (own.lift + beyond)
        if given > 1 and np.abs(changes[known]).max(initial=0) > 1e-9:
            rest += np.einsum("rq,rq->r", panel.dense @ own.prior.centre[:, :given], changes)
        if (wide := panel.wide).shape[1]:
            if fits["wide"].nnz and len(wide.row):
                rest += wide.sums(wide.data * fits["wide"][instance[wide.row], wide.indices])
            if not all_known:
                variance = ~known * own.noise * wide.sums(wide.data**2 * own.prior.variances[wide.indices])
        if not all_known:
            rest = np.where(known, rest, own.pooled_scores(panel))
        for name, ridge in own.level_ridges.items():
            seen = self.design.levels[name]
            variance += (features.text[name][rows].spelt_as(seen).recoded(seen) < 0) * own.noise / ridge
        most: Floats | float = np.inf
        if own.ceiling is not None:  # an instance may be larger than any that tuning saw
            fitted = fits["coefficients"][instance]
            usual = np.einsum("rd,rd->r", fitted[:, : means.shape[1]], means) + fitted[:, -1] + own.lift
            most = (
                np.maximum(own.ceiling, np.where(known, usual + HEADROOM, -np.inf))
                + panel.offset
                + units.shift
            )
        return Inputs(panel.dense[:, 1:], rest * units.scale + units.shift, variance * units.scale**2, most)

    @cached_property
    def _between(self) -> Floats:
        """Further than any instance has moved, only the differences between instances tell what happens."""
        centre, width = self.population.prior.centre, self.structure.dense.width
        return (
            centre[1 : 1 + width, 0] + centre[0, centre.shape[1] - width :]
        ) * self.structure.differs_between

    @cached_property
    def _steady(self) -> Flags:
        steady = self.population.steady
        return np.append(False, np.zeros(self.structure.traits.width, bool) if steady is None else steady > 0)

    def parts(self, features: Features, rows: Ints, fits: Arrays, instance: Ints) -> Parts:
        structure, prior, known = self.structure, self.population.prior, (instance >= 0)[:, None]
        panel, scale = structure.single_rows(features, rows), structure.units.scale
        x, given = self.inputs(features, rows, fits, instance).features, panel.traits.shape[1]
        traits = np.where(np.isnan(panel.traits), fits["traits"][instance, :given] * known, panel.traits)
        usual = traits @ prior.centre[:, :given].T * scale
        own = np.where(known, np.roll(fits["coefficients"][instance], 1, axis=1), usual)
        names = [*(each.label for each in structure.dense.by_feature), *[TREES] * bool(self.population.trees)]
        of_traits = traits[:, 1:] * prior.centre[0, 1:given] * scale
        named = [*zip(names, (x * own[:, 1:]).T, strict=True)]
        named += zip(structure.traits.layout.sources, of_traits.T, strict=True)
        if structure.wide.width:
            wide = panel.wide.tocsr()
            by_column = (
                wide.multiply(prior.common) + wide.multiply(fits["wide"][instance]).multiply(known)
            ).tocsc()
            for term, start in zip(structure.wide.terms, structure.wide.starts, strict=False):
                named.append((term.label, scale * by_column[:, start : start + len(term.names)].sum(axis=1)))
        fitted = np.where(
            known[:, 0], fits["traits"][instance, :given] @ prior.centre[0, :given] * scale, usual[:, 0]
        )
        named += [(structure.options.offset, panel.offset * scale)] if structure.options.offset else []
        return Parts(
            prior.centre[0, 0] * scale + structure.units.shift + self.population.lift,
            own[:, 0] - fitted,
            named,
        )

    def uncertainty(self, fits: Arrays, instances: Ints) -> tuple[Floats, Floats]:
        """By Laplace's approximation, with the prior taken as known. An instance without rows has the prior's."""
        covariance = np.linalg.inv(square(fits["precision"][instances], self.width + 1))
        covariance[instances < 0] = self.population.prior.covariance
        noise = (
            np.where(instances < 0, self.population.noise, fits["noise"][instances])
            * self.structure.units.scale**2
        )
        # Under a log link the noise has the target's units, and the score has none.
        unit = np.array(self.structure.unit)
        factor = unit**2 / self.family.variance(unit, 0.0) if self.family.has_units else 1
        noise *= self.population.doubt
        return noise * factor, np.roll(covariance, -1, axis=(1, 2)) * noise[:, None, None]

    @cached_property
    def _shown(self) -> Design:
        """The terms that have a coefficient for each instance."""
        first, *others = self.structure.factors
        return self.design.part(
            [*first.slopes, *(at for each in others for at in (*each.slopes, *each.traits))]
        )

    @cached_property
    def names(self) -> list[str]:
        return [*self._shown.layout.columns, *[TREES] * bool(self.population.trees)]

    def in_data_units(self, fits: Arrays) -> tuple[Floats, Any]:
        own, units, trees = fits["coefficients"], self.structure.units, self.population.trees
        shown, first = self._shown, self.structure.dense.width
        scale, shift, extent = np.asarray(shown.scale), np.asarray(shown.shift), shown.width - first
        wide = fits["wide"][:, :extent] if "wide" in fits else sparse.csr_array((len(own), extent))
        slopes = (
            sparse.hstack([sparse.csr_array(own[:, :first]), wide * units.scale]).multiply(1 / scale).tocsr()
        )
        common = np.append(np.zeros(first), self.population.prior.common[:extent] * units.scale) / scale
        last = [own[:, -2] / (units.scale * trees.scale)] if trees else []
        intercept = units.shift + self.population.lift - common @ shift
        return (
            np.append(common, [*[0.0] * len(last), intercept]),
            sparse.hstack(
                [slopes, sparse.csr_array(np.column_stack([*last, own[:, -1] - slopes @ shift]))], "csc"
            ),
        )

    def trait_effects(self) -> dict[str, float]:
        traits = self.structure.traits
        centre = self.population.prior.centre[0, 1 : 1 + traits.width] * self.structure.units.scale
        return dict(zip(traits.layout.columns, (centre / np.asarray(traits.scale)).tolist(), strict=True))

    def curved(self) -> list[str]:
        """Trees may bend any column."""
        slopes = (self.design.terms[at] for factor in self.structure.factors for at in factor.slopes)
        bent = (each for each in slopes if not each.reads_text and (each.bend or self.population.trees))
        return list(dict.fromkeys(each.source for each in bent if each.source != PERIOD))
