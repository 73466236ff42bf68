"""The groupings of a mixed model's rows. Each level of one has coefficients of its own, with a learned covariance."""

from collections.abc import Callable, Mapping, Sequence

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
    groups: tuple[str | None, ...] = ()
    """For each of those, the name of its variance. Terms of one name share it. None if instances do not differ."""
    traits: tuple[int, ...] = ()
    """The terms that are constant within an instance. A further factor that has one is the instances' parent."""
    variance: float = 0.0
    """Of a further factor's shared effects, where a formula has estimated it."""


def factors_of(
    terms: Sequence[Term], group_of: Mapping[str, str], named: Sequence[str], sign: Callable[[Term], float]
) -> tuple[Factor, ...]:
    """The instances take the terms while there is room. A column without a group is a trait.

    The columns that are `named` are factors, however few their levels. `sign` is the evidence that instances differ
    in a term, which is clear from 1. It decides who gets the room, and whether they may differ in a further factor.
    """
    own: dict[bool, list[int]] = {True: [], False: []}
    room, others = dict.fromkeys(own, _MOST_DENSE), []

    def factor(slopes: Sequence[int], traits: Sequence[int]) -> Factor:
        sloped = (terms[at] for at in slopes)
        groups = (f"{each.source} ({each.bend})" if each.bend else group_of[each.source] for each in sloped)
        return Factor(slopes=tuple(slopes), groups=tuple(groups), traits=tuple(traits))

    order = list(range(len(terms)))
    narrow = (len(each.names) for each in terms if each.source in group_of and each.source not in named)
    if sum(width for width in narrow if width <= _MOST_DENSE_LEVELS) > _MOST_DENSE:
        order.sort(key=lambda at: -sign(terms[at]) if terms[at].source in group_of else 0)
    for at in order:
        width, varies = len(terms[at].names), terms[at].source in group_of
        if width > min(room[varies], _MOST_DENSE_LEVELS) or terms[at].source in named:
            others.append(at)
        else:
            room[varies] -= width
            own[varies].append(at)

    def further(at: int) -> Factor:
        if terms[at].source not in group_of:
            return factor([], [at])
        return factor([at], []) if sign(terms[at]) >= 1 else Factor(slopes=(at,), groups=(None,))

    return factor(sorted(own[True]), sorted(own[False])), *map(further, sorted(others))
