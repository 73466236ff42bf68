"""Checks that new data is like a result's. Otherwise its losses would mean something else."""

from certune._data.classes import Classes
from certune._data.dataset import Dataset
from certune._data.instance_set import InstanceSet
from certune._data.ranges import shortened, unlike, unseen
from certune._data.source import Request
from certune._design.design import Preprocessing
from certune._design.scales import shifts_and_scales
from certune._errors import InputError
from certune._store.settings import DataSettings
from certune._wording import counted

_ROLES = {"target": "target", "weight": "weight", "cost_group": "cost group"}
_SOME_TARGETS, _OTHER_UNITS = 50, 20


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


def unlike_pilot(request: Request, sample: InstanceSet, whose: str) -> list[str]:
    """Where the "held-out" or "training" rows have other levels or values than the pilot's, or one class only."""
    if not len(sample):
        return []
    data = (sample.spaced(_SOME_TARGETS) if getattr(sample, "is_multi_target", False) else sample).gather()
    whole = data.whole()
    rows, target = data.rows if data.is_multi_target else whole.rows, data.targets(whole)
    found = unlike(request.ranges, request.levels, data.features, rows, f"{whose} rows", target)
    if (only := data.only_class()) is not None:
        found.append(
            f"All {whose} rows of {counted(len(data), 'instance')} are of the class {only!r}, so nothing is known "
            "of the other. Check how the target is written."
        )
    return found


def require_two_classes(data: Dataset, whose: str) -> None:
    if (only := data.only_class()) is not None:
        raise InputError(
            f"Every row of {whose} {counted(len(data), 'instance')} is of the class {only!r}, and a "
            "classifier needs two. Check the target and the positive class (--positive)."
        )


def unlike_preprocessing(learned: Preprocessing, sample: InstanceSet, whose: str) -> list[str]:
    """Unseen cost groups; and for a result that has scales but no ranges, columns of quite another spread."""
    has_only_scales = learned.scale is not None and not learned.ranges and sample.counts.sum() >= 100
    if not sample.usable().any() or not (learned.cost_groups or has_only_scales):
        return []
    data, found = sample.take(sample.usable()).gather(), []
    if data.cost_group is not None:
        rows, known = data.whole().rows, learned.cost_groups or ()
        found += unseen("cost groups", data.cost_group, rows, known, f"{whose} rows", "Their cost is 1")
    if has_only_scales and learned.scale is not None and data.features.numeric:
        now = shifts_and_scales(data.spaced(1) if data.is_multi_target else data, learned)[1]
        for name, old, new in zip(data.features.numeric, learned.scale[learned.is_numeric], now, strict=True):
            if old != 1 and new != 1 and not 1 / _OTHER_UNITS < new / old < _OTHER_UNITS:
                found.append(
                    f"Column {name!r} has a spread of {new:.4g} in the {whose} rows, and had {old:.4g} in the "
                    "pilot. Check its units, its decimal mark and its codes for a missing value."
                )
    return shortened(found)
