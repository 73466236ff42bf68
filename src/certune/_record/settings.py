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

    @property
    def lasting_options(self) -> Keywords:
        """The reading options that belong to the data, and not to one file of it."""
        return {name: value for name, value in self.reading.items() if name in ("na_values", "date_order")}
