"""A model's options, with their columns found. A result saves them."""

from msgspec import Struct


class Options(Struct, frozen=True):
    groups: dict[str, list[str]]
    family: str
    traits: list[str]
    splines: list[str]
    offset: str | None
    shared: str
    correlated: bool | str
    factors: list[str] = []

    @property
    def columns(self) -> list[str]:
        features = (column for columns in self.groups.values() for column in columns)
        return [*features, *self.traits, *self.factors, *([] if self.offset is None else [self.offset])]
