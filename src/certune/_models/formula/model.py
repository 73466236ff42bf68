"""The options of a formula's model. A result saves them."""

from msgspec import Struct


class FormulaModel(Struct, frozen=True):
    formula: str
    family: str
    reml: bool
