"""Checks that new data is like a result's. Otherwise its losses would mean something else."""

from collections.abc import Sequence

from certune._data.classes import Classes
from certune._data.dataset import Dataset
from certune._data.ranges import unlike, unseen
from certune._data.shards import Shards
from certune._data.source import Request
from certune._errors import InputError
from certune._notices import Notice, option
from certune._store.settings import DataSettings
from certune._wording import counted

_ROLES = {"target": "target", "weight": "weight", "trials": "trial count", "cost_group": "cost group"}
_SOME_TARGETS = 50


def require_same_roles(before: DataSettings, now: DataSettings, classes: Classes | None) -> None:
    old, new = before.roles, now.roles
    for role, words in _ROLES.items():
        if role in old and role in new and not _is_same(old[role], new[role]):
            raise InputError(
                f"The result was tuned with {_shown(words, old[role])}, and the new data has "
                f"{_shown(words, new[role])}. Describe both alike, and rename a column that is the same."
            )
    if new["positive"] is not None and not (classes and classes.is_positive(new["positive"])):
        own = f"has the positive class {classes.positive!r}" if classes else "is not of a classifier"
        raise InputError(f"The result {own}, so the new data's cannot be {new['positive']!r}.")


def require_same_split(before: DataSettings, now: DataSettings, population: str, rule: str) -> None:
    def splitting(settings: DataSettings) -> list[object]:
        roles = settings.roles
        return [
            roles.get("validation"),
            roles.get("folds"),
            not roles.get("order"),
            "sequence" in settings.implied,
        ]

    if splitting(before) != splitting(now) or population != f"instances with {rule}":
        raise InputError(
            "The new data's rows are split in another way than the result's. Describe both alike."
        )


def _is_same(old: str | bool | None, new: str | bool | None) -> bool:
    if isinstance(old, str) and isinstance(new, str):
        return old.casefold() == new.casefold()
    return (old is None) == (new is None)


def _shown(words: str, value: str | bool | None) -> str:
    return f"the {words} {value!r}" if isinstance(value, str) else f"{words}s" if value else f"no {words}s"


def unlike_pilot(
    request: Request, cost_groups: Sequence[str] | None, sample: Shards, whose: str
) -> list[Notice]:
    """Where the "held-out" or "training" rows have other levels or values than the pilot's, or one class only."""
    if not len(sample):
        return []
    data = sample.gather()
    data = data.spaced(_SOME_TARGETS) if data.is_multi_target else data
    whole = data.whole()
    rows, target = data.rows if data.is_multi_target else whole.rows, data.targets(whole)
    found = unlike(request.ranges, request.levels, data.features, rows, f"{whose} rows", target)
    if (only := data.only_class()) is not None:
        message = (
            f"All {whose} rows of {counted(len(data), 'instance')} are of the class {only!r}, so nothing is known "
            "of the other. Check how the target is written."
        )
        found.append(Notice.of("one_class", message, example=only))
    if cost_groups and data.cost_group is not None:
        found += unseen(None, data.cost_group, rows, cost_groups, f"{whose} rows")
    return found


def require_two_classes(data: Dataset, whose: str) -> None:
    if (only := data.only_class()) is not None:
        raise InputError(
            f"Every row of {whose} {counted(len(data), 'instance')} is of the class {only!r}, and a "
            f"classifier needs two. Check the target and {option('positive')}."
        )
