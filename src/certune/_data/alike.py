"""Checks that new data is like a result's. Otherwise its losses would mean something else."""

from certune._data.classes import Classes
from certune._data.dataset import Dataset
from certune._data.instance_set import InstanceSet
from certune._data.preprocessing import Preprocessing
from certune._errors import InputError
from certune._record.settings import DataSettings
from certune._wording import counted

_ROLES = {"target": "target", "weight": "weight", "cost_group": "cost group"}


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
        return [roles.get("validation"), roles.get("folds"), not roles.get("order")]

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


def unlike_pilot(preprocessing: Preprocessing, sample: InstanceSet, rows: str) -> list[str]:
    """Where new `rows` are unlike the pilot's: they have one class only, or levels that it never saw."""
    if not len(sample) or not (preprocessing.levels or preprocessing.classes):
        return []
    data = sample.gather()
    return [*_unseen_levels(preprocessing, data, rows), *one_class_only(data, rows)]


def one_class_only(data: Dataset, rows: str) -> list[str]:
    if (only := data.only_class()) is None:
        return []
    return [
        f"All {rows} rows of {counted(len(data), 'instance')} are of the class {only!r}, so nothing is known "
        "of the other. Check how the target is written."
    ]


def require_two_classes(data: Dataset, whose: str) -> None:
    if (only := data.only_class()) is not None:
        raise InputError(
            f"Every row of {whose} {counted(len(data), 'instance')} is of the class {only!r}, and a "
            "classifier needs two. Check the target and the positive class (--positive)."
        )


def _unseen_levels(preprocessing: Preprocessing, data: Dataset, whose: str) -> list[str]:
    rows = data.whole().rows
    columns = [
        (f"levels of {name!r}", data.features.text[name], levels, "They get no indicator")
        for name, levels in preprocessing.levels.items()
    ]
    if data.cost_group is not None:
        columns.append(("cost groups", data.cost_group, preprocessing.cost_groups or (), "Their cost is 1"))
    return [
        f"{share:.0%} of the {whose} rows have {what} that the pilot never saw. {effect}: merge rare ones."
        for what, labels, known, effect in columns
        if (share := (labels.recoded(rows, known) < 0).mean()) > 0.02
    ]
