"""The groupings of a mixed model's rows. Each level of one has coefficients of its own, with a learned covariance."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from certune._design.term import Term

_MOST_DENSE, _MOST_DENSE_LEVELS = 63, 24


class Factor(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """It names terms by their places in the design.

    A model's first factor is the instances, whose covariance may be full. Each other has one term, whose coefficients
    are independent, and which is kept sparse. Its levels get effects that all instances share.
    """

    slopes: tuple[int, ...] = ()
    """The terms in which instances differ. A further factor that has one is crossed with the instances."""
    groups: tuple[str, ...] = ()
    """For each of those, the name of its variance. Terms of one name share it."""
    traits: tuple[int, ...] = ()
    """The terms that are constant within an instance. A further factor that has one is the instances' parent."""
    variance: float = 0.0
    """Of a further factor's shared effects, where a formula has estimated it."""


def factors_of(
    terms: Sequence[Term], group_of: Mapping[str, str], named: Sequence[str]
) -> tuple[Factor, ...]:
    """The instances take the terms in their order while there is room. A column without a group is a trait.

    The columns that are `named` are factors, however few their levels.
    """
    own: dict[bool, list[int]] = {True: [], False: []}
    room, others = dict.fromkeys(own, _MOST_DENSE), []

    def factor(slopes: Sequence[int], traits: Sequence[int]) -> Factor:
        sloped = (terms[at] for at in slopes)
        groups = (f"{each.source} ({each.bend})" if each.bend else group_of[each.source] for each in sloped)
        return Factor(slopes=tuple(slopes), groups=tuple(groups), traits=tuple(traits))

    for at, term in enumerate(terms):
        width, varies = len(term.names), term.source in group_of
        if width > min(room[varies], _MOST_DENSE_LEVELS) or term.source in named:
            others.append(factor([at], []) if varies else factor([], [at]))
        else:
            room[varies] -= width
            own[varies].append(at)
    return factor(own[True], own[False]), *others
