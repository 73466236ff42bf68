"""The built-in models by name. A saved result can name only these, so loading one imports nothing."""

from collections.abc import Mapping
from typing import Any

from certune._errors import unknown_name
from certune._linear.group_lasso.model import GroupLasso
from certune._linear.model import Model
from certune._linear.ridge.model import Ridge
from certune._linear.ridge.penalties import Penalty
from certune._linear.svm.model import CostSensitiveSVM

BUILT_IN: dict[str, type[Model]] = {"ridge": Ridge, "group-lasso": GroupLasso, "svm": CostSensitiveSVM}
_KNOWN = ("groups", "penalties", "fixed", "unpenalized", "intercept", "scale", "shrink_to", "lam", "features")


def arguments_of(model: Model) -> dict[str, Any] | None:
    """None for a user's own model, or a subclass, which these arguments would not bring back."""
    return model._arguments() if type(model) in BUILT_IN.values() else None


def rebuilt(name: str, arguments: Mapping[str, Any]) -> Model:
    if name not in BUILT_IN:
        raise unknown_name("model", name, BUILT_IN)
    known = {key: value for key, value in arguments.items() if key in _KNOWN}
    if "penalties" in known:
        known["penalties"] = {key: Penalty._from_dict(saved) for key, saved in known["penalties"].items()}
    return BUILT_IN[name](**known)
