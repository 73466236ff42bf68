"""From a table to a certified model of every instance, with the choices made for the user."""

from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any

from certune import _options, _progress
from certune._certify.partition import draw_hashes, is_tuning
from certune._data import hashing
from certune._data.instances import Instances, table_instances
from certune._data.labels import as_number
from certune._data.schema import Columns, as_list
from certune._data.table_source import Roles, TableSource
from certune._deploy.fitted import Fitted
from certune._design import families
from certune._errors import InputError, listed, unknown_name
from certune._io import ReadOptions
from certune._models.mixed.model import Hierarchical
from certune._notices import option
from certune._run.tune import tune
from certune._store.settings import Keywords, Settings

_OF_THE_TABLE = [
    name for name in (*Roles.__dataclass_fields__, *ReadOptions.__dataclass_fields__) if name != "cost_group"
]
_OF_THE_MODEL = list(signature(Hierarchical).parameters)
_OF_THE_TUNING = ["baselines", "clip", "holdout", "delta", "pilot", "seed"]


def fit(
    data: Any,
    *,
    instance: Columns,
    target: str,
    threads: int | None = None,
    client: Any = None,
    checkpoint: str | Path | None = None,
    **options: Any,
) -> Fitted:
    """Learn a hierarchical model, certify it and fit every instance, exactly as `certune fit` does.

    It chooses the family from the target, fills gaps, and leaves out ids, dates and free text.

    Args:
        data: A pandas, Polars or Arrow table, or the paths of files or folders of one table.
        instance: The column or columns that say which instance a row belongs to.
        target: The column to predict.
        threads, client, checkpoint: As for `tune`.
        options: Those of `Instances.from_frame` and of `Hierarchical`, and `baselines`, `clip`, `holdout`, `delta`,
            `pilot` and `seed` of `tune`.
    """
    known = [*_OF_THE_TABLE, *_OF_THE_MODEL, *_OF_THE_TUNING]
    for name in options.keys() - known:
        raise unknown_name("option", name, known)
    roles, arguments, tuning = (
        {name: options[name] for name in names if name in options}
        for names in (_OF_THE_TABLE, _OF_THE_MODEL, _OF_THE_TUNING)
    )
    model, instances = chosen(data, {"instance": instance, "target": target, **roles}, arguments, tuning)
    result = tune(model, instances, **tuning, threads=threads, client=client, checkpoint=checkpoint)
    _progress.stage("Fitting every instance")
    return result.fit(instances, threads=threads, client=client)


def chosen(
    data: Any, roles: Keywords, arguments: Keywords, tuning: Keywords
) -> tuple[Hierarchical, Instances]:
    """The model and the instances that `fit` tunes."""
    _progress.stage("Opening the table")
    source = table_instances(data, {"missing": "fill", **roles}).source
    assert isinstance(source, TableSource)
    if arguments.get("family") is None:
        holdout = _options.share("holdout", tuning.get("holdout", Settings().holdout), zero=True)
        family, reason = _family_of(source, holdout, source.roles.seed)
        arguments = arguments | {"family": family}
        _progress.warn(f"The family is {family}, because {reason}. {option('family')} chooses another.")
    if arguments.get("groups") is None:
        kept = set((schema := source.schema()).usable().features)
        excluded = [*as_list(source.roles.exclude), *(name for name in schema.features if name not in kept)]
        source = source.with_roles(replace(source.roles, exclude=excluded or None))
    return Hierarchical(**arguments), Instances(source)


def _family_of(source: TableSource, holdout: float, seed: int) -> tuple[str, str]:
    """The family that suits the target, and why. It decides the loss, so only tuning draws are looked at."""
    roles, table = source.settings().roles, source.table
    if roles["positive"] is not None:
        return "binomial", "a positive class is given"
    ids, _, lengths = table.stretches(roles["unit"] or roles["instance"])
    draw, first = hashing.first_seen(ids)
    tunes = is_tuning(draw_hashes(hashing.keys(ids[first]).fill_null(""), seed), holdout)[draw].repeat(
        lengths
    )
    try:
        values = table.load(numbers=[roles["target"]]).to_series().filter(tunes).drop_nulls().to_numpy()
    except InputError:
        if len(labels := source.target_labels()) == 2:
            return "binomial", "the target has two classes"
        if any(as_number(label) is not None for label in labels):
            raise
        raise InputError(
            f"The target {roles['target']!r} holds {listed(labels)}, which are neither numbers nor two classes. "
            f"Name one class to predict with {option('positive')}."
        ) from None
    names = sorted(families.NAMES, key=lambda name: families.named(name).precedence)
    return next((name, reason) for name in names if (reason := families.named(name).suits(values)))
