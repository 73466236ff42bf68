"""Checks that new data is described as a result's was. Otherwise its losses would mean something else."""

from typing import Any

from certune._data.classes import Classes
from certune._errors import InputError

_ROLES = {"target": "target", "weight": "weight", "cost_group": "cost group"}


def require_same_roles(before: dict[str, Any], now: dict[str, Any], classes: Classes | None) -> None:
    """Both are a source's settings. Arrays have no names, and hold True for a role that they have."""
    old, new = before["roles"], now["roles"]
    for role, words in _ROLES.items():
        if role in old and role in new and not _is_same(old[role], new[role]):
            raise InputError(
                f"The result was tuned with {_shown(words, old[role])}, and the new data has "
                f"{_shown(words, new[role])}. Describe both alike, and rename a column that is the same."
            )
    if new["positive"] is not None and not (classes and classes.is_positive(new["positive"])):
        own = f"has the positive class {classes.positive!r}" if classes else "is not of a classifier"
        raise InputError(f"The result {own}, so the new data's cannot be {new['positive']!r}.")


def require_same_split(before: dict[str, Any], now: dict[str, Any], population: str, rule: str) -> None:
    def splitting(settings: dict[str, Any]) -> list[Any]:
        roles = settings["roles"]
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
