"""A mixed model's design and factors: which columns are traits, their terms, and their scales."""

import dataclasses

import numpy as np
from msgspec.structs import replace

from certune._data.batch import places, starts_of
from certune._data.dataset import Dataset
from certune._data.outliers import without_outliers
from certune._data.ranges import ranges_of
from certune._design import choices, families, scales
from certune._design.factor import factors_of
from certune._design.term import Sample
from certune._errors import InputError
from certune._models.mixed.options import Options
from certune._models.mixed.structure import Structure, Units
from certune._solvers.mixed.stack import Panel


def learned_structure(options: Options, pilot: Dataset, sample: Dataset) -> Structure:
    """Numbers take their scales and knots from the pilot. The larger `sample` has more levels and more gaps."""
    family, ranges, pilot = families.named(options.family), ranges_of(pilot), without_outliers(pilot)
    features, whole, few = sample.features, sample.whole(), pilot.whole()
    for role, names in (("A spline", options.splines), ("The offset", [options.offset])):
        if wrong := [name for name in names if name in features.text]:
            raise InputError(f"{role} needs numbers, and {wrong[0]!r} is text.")
    named = {column: name for name, columns in options.groups.items() for column in columns}
    group_of, samples = {}, dict[str, Sample]()
    for name in (*named, *options.traits):
        values = features.column(name, whole.rows)
        if name in named and not choices.is_constant_within(values, whole.starts):
            group_of[name] = named[name]
        wanted = {"log_link": family.log_link, "spline": name in options.splines, "minimal": True}
        samples[name] = every = choices.sample(name, values, **wanted)
        if (
            name not in features.text
            and (own := choices.sample(name, pilot.features.column(name, few.rows))).varies
        ):
            samples[name] = dataclasses.replace(every, values=own.values)
    design = choices.chosen(sample, whole.rows, samples.get)
    factors, shifts, spreads = factors_of(design.terms, group_of), [np.empty(0)], [np.empty(0)]
    dense = {*factors[0].slopes, *factors[0].traits}
    for at, term in enumerate(design.terms):
        seen = (
            pilot.features.column(term.source, few.rows) if term.is_indicator else samples[term.source].values
        )
        shift, spread = scales.overall(term, seen, at not in dense)
        shifts.append(shift)
        spreads.append(np.full(len(shift), spread))
    design = replace(
        design, shift=np.concatenate(shifts), scale=np.concatenate(spreads), fills={}, ranges=ranges
    )
    units = Units(mean_weight=float(pilot.weights(few).mean()))
    if family.quadratic:
        rest = pilot.targets(few) - Structure(options, design, factors, units).offsets(
            pilot.features, few.rows
        )
        units = replace(units, shift=float(rest.mean()), scale=scales.spread(rest))
    damping = _damping(Structure(options, design, factors, units).panel(pilot))
    return Structure(options, design, factors, replace(units, damping=damping))


def _damping(panel: Panel) -> tuple[float, ...]:
    """By a one-way analysis of variance. It is huge where the instances' means differ by chance alone."""
    x, counts = panel.dense[:, 1:], panel.counts
    means = np.add.reduceat(x, starts_of(counts)[:-1], axis=0) / counts[:, None]
    within = np.square(x - means[panel.owner]).sum(axis=0) / max(np.count_nonzero(places(counts)), 1)
    between = means.var(axis=0) - within * np.mean(1 / counts)
    return tuple(((within + 1e-12) / np.maximum(between, 1e-6 * within + 1e-18)).tolist())
