"""Which entries of the prior are learned for an encoding, and which are learned together."""

import numpy as np

from certune._models.mixed.columns import Block, Curve, Levels
from certune._models.mixed.encoding import Encoding, by_feature
from certune._solvers.mixed.marginal import Ties

INTERCEPT, TREES = "(intercept)", "(trees)"
_MOST_INTERACTIONS = 300
_LEAST_RELIABLE_MEAN = 200  # rows that a feature's mean may need before it tells instances apart


def group_names(encoding: Encoding, trees: bool) -> list[str | None]:
    """Of each dense feature and then each wide one. A wide trait has none."""
    dense, wide = ([each.group for each in by_feature(blocks)] for blocks in (encoding.dense, encoding.wide))
    return [INTERCEPT, *dense, *[TREES] * trees, *wide]


def ties(encoding: Encoding, trees: bool) -> Ties:
    """The centre's columns are the constant, the traits, and the dense features' means.

    Every feature has a free mean coefficient, and the intercept follows every trait. Slopes follow traits too, under
    one ridge, while those entries are few.
    """
    dense, traits, wide = map(by_feature, (encoding.dense, encoding.traits, encoding.wide))
    width, given = 1 + len(dense) + trees, 1 + len(traits)
    kinds = np.full((width, given + len(dense)), None, dtype=object)
    telling = given + np.flatnonzero(np.array(encoding.damping) < _LEAST_RELIABLE_MEAN)
    if (width - 1) * len(traits) <= _MOST_INTERACTIONS:
        kinds[1:, 1:given] = "slopes on traits"
    if (width - 1) * (len(traits) + len(telling)) <= _MOST_INTERACTIONS:
        kinds[1:, telling] = "slopes on means"
    kinds[0, telling] = "intercept on means"
    kinds[:, 0] = ["", *map(_ridge, dense), *[""] * trees]
    kinds[0, 1:given] = [_ridge(each) for each in traits]
    free = np.not_equal(kinds, None)  # type: ignore[call-overload]
    ridges = ["", *kinds[free], *(_ridge(each) or "wide numbers" for each in wide)]
    names = group_names(encoding, trees)
    order = {name: place for place, name in enumerate(dict.fromkeys(names))}
    groups = np.array([order[name] for name in names])
    return Ties(groups, encoding.varies, free, np.unique(ridges, return_inverse=True)[1][1:] - 1)


def _ridge(block: Block) -> str:
    """The name of the ridge on a block's shared coefficients, or "" for none."""
    shrunk = isinstance(block, Curve) or (isinstance(block, Levels) and len(block.levels) > 1)
    return f"{block.source} ({type(block).__name__})" if shrunk else ""
