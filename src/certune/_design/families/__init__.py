"""The families of a mixed model. Each is one file here, under its own name, and nothing else needs to know of it."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the command's help lists the names, and must not wait for NumPy
    from certune._design.family import SmoothFamily

NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__))


def named(name: str) -> "SmoothFamily":
    if name not in NAMES:
        raise LookupError(f"there is no family {name!r}")
    family: SmoothFamily = importlib.import_module(f"{__name__}.{name}").FAMILY
    return family
