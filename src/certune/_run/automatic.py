"""The choices that `certune fit` and the hierarchical estimators make for the user."""

from dataclasses import replace

import numpy as np

from certune import _options, _progress
from certune._arrays import Floats
from certune._certify.partition import draw_hashes, is_tuning
from certune._data import hashing
from certune._data.instances import Instances
from certune._data.labels import as_number
from certune._data.schema import as_list
from certune._data.table_source import TableSource
from certune._errors import InputError, listed
from certune._store.settings import Keywords, Settings

_LEAST_COUNT = 5  # whole numbers that all lie above this are measurements


def _source(data: Instances) -> TableSource:
    assert isinstance(data._source, TableSource)
    return data._source


def completed(data: Instances, arguments: Keywords, tuning: Keywords) -> Instances:
    """The data to tune on. The model's `arguments` get a family, if they have none."""
    if "family" not in arguments:
        holdout = _options.share("holdout", tuning.get("holdout", Settings().holdout), zero=True)
        arguments["family"], reason = family_of(data, holdout, tuning.get("seed", 0))
        _progress.warn(f"The family is {arguments['family']}, because {reason}. --family chooses another.")
    return data if "groups" in arguments else without_unusable_columns(data)


def without_unusable_columns(data: Instances) -> Instances:
    """Ids, dates, row numbers and free text are excluded, and named in a note."""
    source = _source(data)
    kept = set((schema := source.schema()).usable().features)
    excluded = [*as_list(source.roles.exclude), *(name for name in schema.features if name not in kept)]
    return Instances(source.with_roles(replace(source.roles, exclude=excluded or None)))


def family_of(data: Instances, holdout: float, seed: int) -> tuple[str, str]:
    """The family that suits the target, and why. It decides the loss, so only tuning draws are looked at."""
    source = _source(data)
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
        labels = (
            table.load(labels=[roles["target"]]).to_series().alias("").drop_nulls().unique().sort().to_list()
        )
        if len(labels) == 2:
            return "binomial", "the target has two classes"
        if any(as_number(label) is not None for label in labels):
            raise
        raise InputError(
            f"The target {roles['target']!r} holds {listed(labels)}, which are neither numbers nor two classes. "
            "Name one class to predict with --positive."
        ) from None
    if len(values) and np.ptp(values) and np.isin(values, (values.min(), values.max())).all():
        return "binomial", "the target has two values"
    if len(values) and _are_counts(values):
        return "poisson", "the target looks like counts"
    return "gaussian", "the target is a number, and does not look like counts"


def _are_counts(values: Floats) -> bool:
    """Ratings and scores are whole numbers too, but vary less than counts do, or lack their long upper tail."""
    if (values % 1).any() or not 0 <= values.min() <= _LEAST_COUNT:
        return False
    centred = values - values.mean()
    return bool(centred.var() >= 0.8 * values.mean() and np.mean(centred**3) > 0.3 * centred.std() ** 3)
