"""From a table to a certified model of every instance, with the choices made for the user."""

from dataclasses import replace
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from certune import _options, _progress
from certune._arrays import Flags, Floats
from certune._certify.partition import draw_hashes, is_tuning
from certune._data import frames, hashing
from certune._data.classes import comparison
from certune._data.instances import Instances, table_instances
from certune._data.labels import as_number
from certune._data.schema import Columns, as_list
from certune._data.table_source import Roles, TableSource
from certune._deploy.fitted import Fitted
from certune._errors import InputError, listed, unknown_name
from certune._io import ReadOptions
from certune._models.mixed.model import Hierarchical
from certune._models.series.model import Forecaster
from certune._notices import option
from certune._run.codes import codes
from certune._run.implied import with_implied_roles, with_parent_as_unit
from certune._run.leaks import leaks, values_of
from certune._run.result import Result
from certune._run.tune import tuned
from certune._store.settings import Keywords, Settings

_OF_THE_TABLE = [
    name
    for name in (*Roles.__dataclass_fields__, *ReadOptions.__dataclass_fields__)
    if name not in ("cost_group", "derived")
]
_OF_THE_MODEL = list(signature(Hierarchical).parameters)
_OF_A_FORECAST = list(signature(Forecaster).parameters)
_OF_THE_TUNING = ["baselines", "clip", "holdout", "delta", "pilot", "seed"]
_FEWEST_HELD_OUT = 40  # draws, below which a bound is too loose to be worth them


def fit(
    data: Any,
    *,
    instance: Columns | None = None,
    target: str | None = None,
    formula: str | None = None,
    threads: int | None = None,
    client: Any = None,
    checkpoint: str | Path | None = None,
    **options: Any,
) -> Fitted:
    """Learn a hierarchical model, certify it and fit every instance, exactly as `certune fit` does.

    With a `horizon`, the model is a `Forecaster` instead. It chooses the family, fills gaps, and leaves out ids,
    dates, free text and copies of the target. With too few instances for a useful certificate it learns from all
    of them, unless `holdout` is given.

    Args:
        data: A pandas, Polars or Arrow table, or the paths of files or folders of one table.
        instance: The column or columns that say which instance a row belongs to.
        target: The column to predict.
        formula: In place of those two, the very model in lme4's notation. It takes `family`, and `reml=False`.
        threads, client, checkpoint: As for `tune`.
        options: Those of `Instances.from_frame` and of `Hierarchical` or `Forecaster`, and `baselines`, `clip`,
            `holdout`, `delta`, `pilot` and `seed` of `tune`.
    """
    options |= {"instance": instance, "target": target, "formula": formula}
    result, instances = before_fitting(data, options, threads, client, checkpoint)
    fitted = result.fit(instances, threads=threads, client=client)
    fitted.kind = frames.kind_of(data)
    return fitted


def before_fitting(
    data: Any, options: Keywords, threads: int | None, client: Any, checkpoint: str | Path | None
) -> tuple[Result, Instances]:
    known = ["formula", "reml", *_OF_THE_TABLE, *_OF_THE_MODEL, *_OF_A_FORECAST, *_OF_THE_TUNING]
    for name in options.keys() - known:
        raise unknown_name("option", name, known)
    roles, arguments, tuning = (
        {name: options[name] for name in names if name in options}
        for names in (_OF_THE_TABLE, [*_OF_THE_MODEL, *_OF_A_FORECAST], _OF_THE_TUNING)
    )
    _require_one_kind({name for name, value in options.items() if value is not None})
    arguments = {name: value for name, value in arguments.items() if value is not None}
    if (formula := options.get("formula")) is not None:
        from certune._run.formula import of_formula

        _progress.stage("Opening the table")
        model, instances, tuning = of_formula(
            data, formula, options.get("reml", True), roles, arguments, tuning
        )
        return tuned(
            model, instances, Settings(**tuning, by_fit=True), threads, client, checkpoint
        ), instances
    if None in (roles.get("instance"), roles.get("target")):
        raise InputError(f"Give {option('instance')} and {option('target')}, or else {option('formula')}.")
    if "reml" in options:
        raise InputError(f"The choice of REML is for a {option('formula')}. Give one, or leave it out.")
    source, tuning = described(data, roles, arguments, tuning)
    choose = partial(chosen, arguments, tuning["holdout"])
    first, instances = choose(source)

    def again(unit: str) -> tuple[object, Instances]:
        return choose(source.implying("unit", [unit]))

    return tuned(
        first, instances, Settings(**tuning, by_fit=True), threads, client, checkpoint, again
    ), instances


def _require_one_kind(given: set[str]) -> None:
    if "horizon" in given:
        for name in sorted(given & {"formula", "reml", *_OF_THE_MODEL} - {*_OF_A_FORECAST}):
            raise InputError(
                f"A forecast has no use for {option(name)}. Leave out that or {option('horizon')}."
            )
        return
    for name in sorted(given & {*_OF_A_FORECAST} - {*_OF_THE_MODEL}):
        raise InputError(f"{option(name)} is for a forecast. Give {option('horizon')} too, or leave it out.")


def described(
    data: Any, roles: Keywords, arguments: Keywords, tuning: Keywords
) -> tuple[TableSource, Keywords]:
    """The table with the roles that it implies, and the options with the hold-out. No target is looked at."""
    _progress.stage("Opening the table")
    instances = with_implied_roles(
        table_instances(data, {"missing": "fill", **roles}), "horizon" in arguments
    )
    assert isinstance(instances, Instances)
    assert isinstance(instances.source, TableSource)
    source = with_parent_as_unit(instances.source, instances.source.schema().match(arguments.get("factors")))
    if tuning.get("holdout") is not None:
        return source, tuning
    holdout, resolved = Settings().holdout, source.settings().roles
    draws = len(hashing.first_seen(source.table.stretches(resolved["unit"] or resolved["instance"]).ids)[1])
    return source, tuning | {
        "holdout": holdout
        * (
            holdout * draws >= _FEWEST_HELD_OUT
            or (bool(tuning.get("baselines")) and "horizon" not in arguments)
        )
    }


def chosen(
    arguments: Keywords, holdout: float, source: TableSource
) -> tuple[Hierarchical | Forecaster, Instances]:
    """The model and its features. They decide the loss, so only tuning draws are looked at."""
    resolved, holdout = source.settings().roles, _options.share("holdout", holdout, zero=True)
    ids, _, lengths = source.table.stretches(resolved["unit"] or resolved["instance"])
    draw, first = hashing.first_seen(ids)
    hashes = draw_hashes(hashing.keys(ids[first]).fill_null(""), source.roles.seed)
    tunes = is_tuning(hashes, holdout)[draw].repeat(lengths)
    is_forecast = "horizon" in arguments
    target = None if is_forecast or resolved["positive"] is not None else _numbers(source, tunes)
    if not is_forecast and arguments.get("family") in (None, "auto"):
        is_binary = target is None or resolved["trials"] or _is_binary(target)
        arguments = arguments | {"family": "binomial" if is_binary else "auto"}
    kind, naming = (Forecaster, "known") if is_forecast else (Hierarchical, "groups")
    if arguments.get(naming) is not None:
        return kind(**arguments), Instances(source)
    schema, as_text = (
        source.schema(),
        not is_forecast and target is None and comparison(resolved["positive"]) is None,
    )
    factors = schema.match(arguments.get("factors"))
    kept = source.with_text(factors).schema().usable().features
    given = {
        name
        for role in ("factors", "traits", "splines", "offset")
        for name in schema.match(arguments.get(role))
    }
    y = values_of(source.table, resolved["target"], as_text, tunes)
    of_rows = draw[: len(y)].repeat(np.diff(np.minimum(np.cumsum(lengths[: len(y)]), len(y)), prepend=0))
    if left_out := leaks(source.table, [name for name in kept if name not in factors], y, of_rows):
        _progress.warn(
            f"Left out {listed(left_out)}: it is the target in another form. If it is known beforehand, name the "
            f"features with {option(naming)}."
        )
    kept = [name for name in kept if name not in left_out] + [name for name in given if is_forecast]
    if not is_forecast and (
        found := codes(source.table, [name for name in kept if name not in given], y, resolved["instance"])
    ):
        _progress.warn(
            f"The numbers in {listed(found)} act as names, so each gets an effect of its own. To take them as "
            f"measurements, name the features with {option('groups')}."
        )
        arguments = arguments | {"factors": [*factors, *found]}
    excluded = [*as_list(source.roles.exclude), *(name for name in schema.features if name not in set(kept))]
    return kind(**arguments), Instances(source.with_roles(replace(source.roles, exclude=excluded or None)))


def _is_binary(target: Floats) -> bool:
    least, is_one = np.fmin.reduce(target), target == 1
    return bool(least in (0, -1) and is_one.any() and ((target == least) | is_one | np.isnan(target)).all())


def _numbers(source: TableSource, tunes: Flags) -> Floats | None:
    """The target, with NaN in the held-out rows. None if it holds two classes in words."""
    name = source.settings().roles["target"]
    try:
        return np.where(tunes, source.table.load(numbers=[name]).to_series().to_numpy(), np.nan)
    except InputError:
        if len(labels := source.target_labels()) == 2:
            return None
        if any(as_number(label) is not None for label in labels):
            raise
        raise InputError(
            f"The target {name!r} holds {listed(labels)}, which are neither numbers nor two classes. "
            f"Name one class to predict with {option('positive')}."
        ) from None
