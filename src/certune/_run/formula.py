"""What a formula says of a table's roles: the target, the trials, and which factor's levels are the instances."""

from dataclasses import asdict
from typing import Any

import numpy as np

from certune import _options
from certune._arrays import Ints
from certune._data import hashing
from certune._data.expressions import columns_of
from certune._data.instances import Instances, opened, read_options
from certune._data.table_source import Roles, TableSource
from certune._errors import InputError, listed
from certune._io import ReadOptions
from certune._models.formula.model import FormulaModel
from certune._models.formula.notation import parsed
from certune._notices import option
from certune._store.settings import Keywords

_ITS_OWN = "instance", "target", "trials", "exclude"


def of_formula(
    data: Any, text: str, reml: bool, roles: Keywords, arguments: Keywords, tuning: Keywords
) -> tuple[FormulaModel, Instances, Keywords]:
    """The model, the instances and the options with which `fit` tunes."""
    family = arguments.pop("family", None)
    for name in (*arguments, *(name for name in _ITS_OWN if roles.get(name) is not None)):
        raise InputError(f"A formula names the whole model, so leave out {option(name)}.")
    reading = read_options({name: roles.pop(name) for name in asdict(ReadOptions()) if name in roles})
    formula = parsed(text, (table := opened(data, reading)).resolve)
    response, failures = formula.response, formula.failures
    if both := {*columns_of(response)[:1]} & {*formula.columns}:
        raise InputError(f"The formula has {listed(both)} on both sides. Leave it out on the right.")
    family = family or ("gaussian" if failures is None and roles.get("positive") is None else "binomial")
    family = _options.choice("With a formula, the family", family, ("gaussian", "binomial", "poisson"))
    if failures is not None and family != "binomial":
        raise InputError(f"cbind() gives successes and failures, which need {option('family', 'binomial')}.")
    levels = {each.factor: hashing.row_levels(table, each.factor) for each in formula.random}
    # The instances' rows are split in two, so a factor with a level for each row will not do.
    instance = max(
        levels,
        key=lambda factor: (levels[factor].max() + 1) * (2 * (levels[factor].max() + 1) <= table.height),
    )
    tuning = tuning | {"holdout": tuning.get("holdout") or 0}
    if tuning["holdout"] and not roles.get("unit"):
        parents = [each for each in levels if each != instance and _is_within(levels[instance], levels[each])]
        roles["unit"] = min(parents, key=lambda factor: levels[factor].max(), default=None)
    target, trials = columns_of(response)[0], None if failures is None else ("+", response, failures)
    derived = {
        role: each for role, each in (("target", response), ("trials", trials)) if isinstance(each, tuple)
    }
    named: Keywords = {
        "instance": instance,
        "target": target,
        "trials": trials and "(trials)",
        "derived": derived or None,
    }
    source = TableSource(table, Roles(**roles | named), reading)
    return FormulaModel(text, family, _options.flag("reml", reml)), Instances(source), tuning


def _is_within(inner: Ints, outer: Ints) -> bool:
    return bool(len(np.unique(inner * (outer.max() + 1) + outer)) == inner.max() + 1)
