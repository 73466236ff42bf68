"""The public model: its options, and how they meet the data."""

from collections.abc import Mapping
from typing import Literal

from certune import _options
from certune._data.schema import Column, Columns, Schema, as_list
from certune._design import families
from certune._errors import InputError, listed
from certune._models.groups import Groups, checked_groups, owners_of, resolved
from certune._models.mixed.options import Options


class Hierarchical:
    """Each instance's coefficients are shrunk towards a learned centre, under a learned covariance.

    The centre depends on the instance's traits. Validation is by the family's deviance.

    Args:
        groups: Names mapped to columns, or an integer for each column. A group's coefficients share one variance.
            None makes each column a group.
        family: "gaussian" for numbers, "binomial" for two classes or shares, "poisson" for counts, "tweedie" for
            amounts that are never negative, or "auto" to choose among those for numbers.
        traits: Columns that describe an instance. A feature that is constant within instances is one too.
        factors: Further groupings of the rows, of any type. Each level has an effect, under a learned variance.
        splines: Columns of numbers whose effect may be a smooth curve.
        offset: A column that is added to the score as it stands, such as the logarithm of an exposure.
        shared: "trees" adds boosted trees that all instances share, "linear" does not, and "auto" chooses.
        correlated: Whether the covariance is full. "auto" chooses.
    """

    def __init__(
        self,
        groups: Groups = None,
        *,
        family: str = "gaussian",
        traits: Columns | None = None,
        factors: Columns | None = None,
        splines: Columns | None = None,
        offset: Column | None = None,
        shared: str = "auto",
        correlated: bool | Literal["auto"] = "auto",
    ) -> None:
        self.groups = checked_groups(groups)
        self.family = _options.choice("family", family, ("auto", *families.NAMES))
        self.traits, self.splines, self.offset = as_list(traits), as_list(splines), offset
        self.factors = as_list(factors)
        self.shared = _options.choice("shared", shared, ("auto", "linear", "trees"))
        if isinstance(correlated, str) and correlated != "auto":
            raise InputError(f'correlated must be True, False or "auto", not {correlated!r}.')
        self.correlated = (
            correlated if isinstance(correlated, str) else _options.flag("correlated", correlated)
        )

    def __repr__(self) -> str:
        return f"Hierarchical({self.groups!r}, family={self.family!r}, shared={self.shared!r})"

    def resolved_on(self, schema: Schema) -> Options:
        traits, splines, offset, factors = map(
            schema.match, (self.traits, self.splines, self.offset, self.factors)
        )
        traits = [name for name in traits if name not in factors]
        if len(offset) > 1:
            raise InputError(f"The offset is one column, and {self.offset!r} names {listed(offset)}.")
        named = resolved(self.groups, [] if isinstance(self.groups, Mapping) else offset, schema)
        owners = owners_of(named, "hierarchical model")
        groups: dict[str, list[str]] = {}
        for column in dict.fromkeys([*owners, *splines]):
            if column not in (*traits, *factors):
                groups.setdefault(owners.get(column, column), []).append(column)
        return Options(
            groups,
            self.family,
            traits,
            splines,
            offset[0] if offset else None,
            self.shared,
            self.correlated,
            factors,
        )
