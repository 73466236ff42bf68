"""A formula's model on the common core: the instances are one factor's levels, and all else is what they share."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from msgspec import structs
from scipy import linalg

from certune import _progress
from certune._arrays import Floats, Ints
from certune._data.compatibility import require_two_classes
from certune._data.dataset import Features
from certune._data.expressions import columns_of, evaluated
from certune._data.instances import require_instances
from certune._data.reading import RowReader
from certune._data.shards import Shards
from certune._data.source import Request
from certune._data.table_source import TableSource
from certune._design import families
from certune._design.design import Design
from certune._design.factor import Factor
from certune._design.term import Term
from certune._design.terms.levels import Levels
from certune._design.terms.product import Product, as_labels
from certune._models.formula.coding import INTERCEPT, Coded, Grouped
from certune._models.formula.model import FormulaModel
from certune._models.formula.notation import parsed
from certune._models.learned import Saved
from certune._models.learner import Learner, Tuned
from certune._models.mixed import levels
from certune._models.mixed.learned import MixedLearned
from certune._models.mixed.learner import fold_losses
from certune._models.mixed.options import Options
from certune._models.mixed.population import Population
from certune._models.mixed.structure import Form, Structure, Units
from certune._models.rows import Arrays, Inputs
from certune._models.tuning import Tuning
from certune._solvers.mixed.modes import Modes, Prior, Training
from certune._solvers.mixed.stack import stacks
from certune._store.estimates import Estimates
from certune._store.record import Description, Record
from certune._store.settings import DataSettings
from certune._store.view import plain

NAME = "formula"
_OPTIONS = Options({}, "gaussian", [], [], None, "linear", True)
_LEAST_VARIANCE = 1e-8


@dataclass(frozen=True, kw_only=True)
class FormulaLearned(MixedLearned):
    """Its design has the instances' slopes, then the fixed terms, and last the offset and the other factors."""

    model: FormulaModel
    estimates: Estimates

    name = NAME

    @classmethod
    def of(cls, record: Record) -> Self:
        own = MixedLearned.of(
            structs.replace(record, settings=structs.replace(record.settings, model=plain(_OPTIONS)))
        )
        if record.estimates is None:
            raise ValueError("the estimates are missing")
        model = FormulaModel(**record.settings.model or {})
        return cls(own.structure, own.population, model=model, estimates=record.estimates)

    def saved(self) -> Saved:
        return super().saved()._replace(arguments=plain(self.model), estimates=self.estimates)

    @property
    def alpha(self) -> dict[str, Any]:
        """Each random effect's standard deviation."""
        blocks = self.estimates.blocks
        return {
            f"{name} | {own.factor}": own.covariance[at][at] ** 0.5
            for own in blocks
            for at, name in enumerate(own.features)
        }

    def describe(self, tuning_instances: int) -> Description:
        return Description(
            title=f"Mixed model ({self.model.family})",
            loss=self.family.loss,
            parameter="standard deviation",
            baselines={"pooled": "the model without an instance's own effects"},
        )

    @property
    def _shown(self) -> Design:
        slopes, fixed, _ = self.structure.factors[:3]
        return self.design.part([*slopes.slopes, *fixed.traits])

    def reader(self, data: Any, before: DataSettings) -> RowReader:
        return replace(super().reader(data, before), keeps_copies=True)

    def trait_effects(self) -> dict[str, float]:
        return {}

    def inputs(self, features: Features, rows: Ints, fits: Arrays, instance: Ints) -> Inputs:
        """A row with a gap, or with a fixed effect's level that was not fitted, has no prediction."""
        found, read = super().inputs(features, rows, fits, instance), self.design.reader(features, rows)
        rest, variance = found.rest + np.zeros(len(rows)), found.variance + np.zeros(len(rows))
        for term in self.design.terms:
            rest += 0 * evaluated(getattr(term, "number", 0), read)
        for name in {name for term in self._shown.terms for name in getattr(term, "labels", ())}:
            rest[as_labels(read(name)).recoded(self.population.fixed_levels[name]) < 0] = np.nan
        for factor in self.structure.factors[3:]:  # a level that was not fitted may have any effect
            if isinstance(term := self.design.terms[factor.traits[0]], Product):
                variance += (
                    (term.places(read) < 0) * np.square(evaluated(term.number, read)) * factor.variance
                )
        return found._replace(rest=rest, variance=np.nan_to_num(variance))


class FormulaLearner(Learner):
    name = NAME
    reader: RowReader
    accepts = ("baselines",)

    def __init__(self, model: FormulaModel, data: Any) -> None:
        source = require_instances(data).source
        assert isinstance(source, TableSource)
        self._model, self.identity = model, [NAME, plain(model)]
        self._formula = formula = parsed(model.formula, source.table.resolve)
        ids, variables = {*source.settings().roles["instance"]}, formula.variables
        labels = [name for each in formula.random if {*each.factor} != ids for name in each.factor]
        labels += [each.expression for each in variables if each.is_factor]
        plain_ones = [each.expression for each in variables if not each.is_factor]
        others = columns_of(("+", formula.offset, *plain_ones))
        kinds = source.table.load(features=others).schema
        text = [
            name
            for name in dict.fromkeys((*labels, *others))
            if name not in kinds or not kinds[name].is_float()
        ]
        request = Request(
            list(dict.fromkeys((*others, *labels))), families.named(model.family).takes_classes, text
        )
        self.reader = RowReader(source, request, keeps_copies=True)

    @staticmethod
    def restored(model: FormulaModel, record: Record) -> FormulaLearned:
        return FormulaLearned.of(record)

    def samples(self, tuning: Tuning) -> list[Shards]:
        return [tuning.instances]

    def tune(self, tuning: Tuning) -> Tuned:
        model, sample = self._model, tuning.instances.gather()
        # Without a hold-out, instances that are too small to split count too.
        data = sample if tuning.held_out else self.reader.source.load(self.reader.request)
        require_two_classes(data := data.take(data.counts > 0), "the")
        _progress.stage("Maximising the likelihood")
        coded = Coded(self._formula, data, model.family, model.reml)
        design = Design(
            sources=data.features.names,
            terms=(),
            levels={name: tuple(coded.column(name).seen()) for name in data.features.text},
            classes=data.classes,
        )
        notes = ["The estimates are from the tuning instances alone."] * bool(tuning.held_out)
        structure, population = _on_the_core(coded, design)
        rows = (
            Training(each, np.ones((1, 1, 1)), structure.damping)
            for each in stacks(structure.panel(data), structure.varies)
        )
        weights = levels.weights_of(
            [Modes(each, structure.family, population.prior, None, 1e-6) for each in rows]
        )
        learned = FormulaLearned(
            structure,
            replace(population, level_weights=weights),
            model=model,
            estimates=coded.estimates(model.formula, notes),
        )
        losses = fold_losses(learned, sample, tuning.threads).ravel()
        tuning.fix_clip(partial(np.asarray, losses))
        return Tuned(learned, losses, [])


def _on_the_core(coded: Coded, design: Design) -> tuple[Structure, Population]:
    found, count = coded.solution, coded.of_instances
    effects = dict(
        zip((name for term in coded.fixed for name in term.names), found.effects.tolist(), strict=True)
    )
    # An effect that is named twice for the instances is one coefficient, with the sum of the two variances.
    own = [name for block in coded.random[:count] for name in block.names]
    sloped = (term for block in coded.random[:count] for term in block.terms if term is not INTERCEPT)
    slopes = {
        term.names[at]: structs.replace(term, cells=(cell,))
        for term in sloped
        for at, cell in enumerate(term.cells)
    }
    dense, x = [INTERCEPT.source, *slopes], coded.matrix([*slopes.values()])
    # The instances' solver wants standardised features, and a covariance that is not singular.
    shift, scale = x.mean(axis=0), np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
    standard = np.vstack([np.append(1, shift), np.column_stack([0 * scale, np.diag(scale)])])
    root = standard @ np.equal.outer(dense, own) @ linalg.block_diag(*found.roots[:count])
    covariance = root @ root.T + _LEAST_VARIANCE * (np.vdot(root, root) + _LEAST_VARIANCE) * np.eye(
        len(dense)
    )
    centre = np.zeros((len(dense), len(dense)))
    centre[:, 0] = standard @ [effects.pop(name, 0.0) for name in dense]
    kept = (
        tuple(cell for cell, name in zip(term.cells, term.names, strict=True) if name in effects)
        for term in coded.fixed
    )
    fixed = [
        structs.replace(term, cells=cells) for term, cells in zip(coded.fixed, kept, strict=True) if cells
    ]
    offset = [] if coded.formula.offset is None else [Product(source="(offset)", number=coded.formula.offset)]
    common = [np.array([*effects.values(), *[1.0] * len(offset)])]
    variances, others, ridges = list[float](), list[Term](), {}
    for block, own_root, by_level in zip(
        coded.random[count:], found.roots[count:], found.levels[count:], strict=True
    ):
        if block.terms == [INTERCEPT] and len(block.factor) == 1 and block.factor[0] in design.levels:
            others.append(Levels(source=block.factor[0], levels=tuple(level for (level,) in block.levels)))
            ridges[block.factor[0]] = 1 / (own_root.item() ** 2 + _LEAST_VARIANCE)
        else:
            others += _by_level(block)
        common.append(by_level.T.ravel())
        variances += (found.noise * np.square(own_root).sum(axis=1)).tolist()
    ends = np.cumsum([len(slopes), len(fixed), len(offset)]).tolist()
    factors = (
        Factor(slopes=tuple(range(ends[0])), groups=tuple(slopes)),
        *(Factor(traits=tuple(range(*each))) for each in (ends[:2], ends[1:])),
        *(Factor(traits=(ends[2] + at,), variance=each) for at, each in enumerate(variances)),
    )
    design = structs.replace(design, terms=(*slopes.values(), *fixed, *offset, *others))
    wide = (0, design.width - len(slopes))
    design = structs.replace(design, shift=np.pad(shift, wide), scale=np.pad(scale, wide, constant_values=1))
    prior = Prior(centre, covariance, np.concatenate(common), np.full(wide[1], _LEAST_VARIANCE**2))
    pooled: Floats = np.eye(len(dense) + 1)[-1]
    labels = {name for term in (*slopes.values(), *fixed) for name in term.labels}
    seen = {name: tuple(as_labels(coded.column(name)).seen()) for name in sorted(labels)}
    return (
        Structure(_OPTIONS, Form(coded.family), design, factors, Units(damping=(1.0,) * len(slopes))),
        Population(
            prior,
            found.noise,
            True,
            None,
            pooled,
            replace(prior),
            1.0,
            level_ridges=ridges,
            fixed_levels=seen,
        ),
    )


def _by_level(block: Grouped) -> list[Product]:
    """A term for each of its effects, with a feature for each level."""
    return [
        Product(
            source=term.source * (term is not INTERCEPT),
            number=term.number,
            labels=(*block.factor, *term.labels),
            cells=tuple((*level, *cell) for level in block.levels),
        )
        for term in block.terms
        for cell in term.cells
    ]
