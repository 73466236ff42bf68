"""How a run was asked for."""

from typing import Any

from msgspec import Struct

Keywords = dict[str, Any]
"""The keyword arguments of a public call, as plain data."""


class DataSettings(Struct, frozen=True, kw_only=True):
    """How the instances were described."""

    kind: str  # "table", "arrays", "targets" or "objects"
    has_ids: bool = True
    independent: bool = True
    roles: Keywords = {}  # arrays have no names, and hold True for a role that they have
    reading: Keywords = {}
    zones: dict[str, str] = {}
    """The time zones of id columns that hold instants."""
    implied: list[str] = []
    """The roles that certune gave by itself, and "sequence" if it took the rows to be in their order in time."""

    def id_zones(self, role: str = "instance") -> list[str | None]:
        return [self.zones.get(name) for name in self.roles.get(role) or ()]

    def keeps_apart(self, role: str = "instance") -> bool:
        """Whether the user has said that these ids are text, in which 01 is not 1."""
        declared = {name.casefold() for name in self.reading.get("categorical", ())}
        return any(name.casefold() in declared for name in self.roles.get(role) or ())

    @property
    def lasting_options(self) -> Keywords:
        """The reading options that belong to the data, and not to one file of it."""
        lasting = ("na_values", "date_order", "decimal", "categorical")
        return {name: value for name, value in self.reading.items() if name in lasting}


Pair = tuple[float, float]


class Settings(Struct, frozen=True, kw_only=True):
    """The arguments of `tune` that the answer depends on, which the number of threads is not."""

    bounds: Pair | dict[str, Pair] | None = None
    clip: float | None = None
    loss: str = "absolute"
    holdout: float = 0.3
    delta: float = 0.05
    seed: int = 0
    prove: float | None = None
    size_limits: tuple[int, int] | None = None
    pilot: int = 200
    evaluations: int | None = None
    seconds: float | None = None
    start: list[Keywords | str] | None = None
    """Values by name, or a word that stands for an earlier result."""
    portfolio: int | None = None
    baselines: list[str] | None = None
    by_fit: bool = False
    """Whether `fit` made the run, and not `tune`."""


class SavedSettings(Settings, frozen=True, kw_only=True):
    model: Keywords | None
    """The arguments that make a built-in model again. None for a user's own code."""
    data: DataSettings
