"""A check of the certificate's assumption that draws are independent. It uses the tuning draws alone."""

import numpy as np
import polars as pl

from certune._arrays import Floats, Ints
from certune._data import frames, hashing
from certune._notices import Notice, option

_PERMUTATIONS = 499
MOST_DRAWS = 20_000
_MANY_LEVELS = 20  # a few fixed strata, such as three airports, differ harmlessly


def cluster_notices(keys: pl.DataFrame, losses: Floats) -> list[Notice]:
    """`keys` has the columns that could be units, and like `losses` a row for each draw, in a random order."""
    found = []
    for column in keys:
        level, first = hashing.first_seen(frames.select(keys, [column.name]))
        if _MANY_LEVELS <= len(first) <= len(losses) / 1.5 and _is_clustered(
            level, _detrended(column, losses)
        ):
            message = (
                f"Losses cluster by {column.name!r}, so the draws are not independent. "
                f"Count each as one draw: {option('unit', column.name)}."
            )
            found.append(Notice.of("clusters", message, column.name))
    return found


def _detrended(column: pl.Series, losses: Floats) -> Floats:
    """Losses may rise smoothly with a measurement, such as an age, and be independent all the same."""
    if (numbers := frames.unnamed(column).cast(pl.Float64, strict=False)).has_nulls():
        return losses
    powers = np.vander(numbers.rank().to_numpy() / len(losses) - 0.5, 4)
    return np.asarray(losses - powers @ np.linalg.lstsq(powers, losses)[0])


def _is_clustered(level: Ints, losses: Floats) -> bool:
    """Whether the levels' means differ more than under every one of many permutations."""
    centred, sizes, rng = losses - losses.mean(), np.bincount(level), np.random.default_rng(0)

    def between(values: Floats) -> float:
        return float(np.square(np.bincount(level, values)) @ (1 / sizes))

    seen = between(centred) * (1 - 1e-9)
    return all(between(rng.permutation(centred)) < seen for _ in range(_PERMUTATIONS))
