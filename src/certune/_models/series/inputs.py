"""Histories as the bank takes them: without their known effects, in units of their own roughness, and described."""

from typing import Any, NamedTuple, Self, cast

import numpy as np

from certune._arrays import Floats, Ints
from certune._models.series.intermittent import Intermittent
from certune._models.series.seasons import Seasons
from certune._models.series.transforms import Transformed

# For each description of a history: a spread that it is never taken to have less of.
LEAST_SPREADS = np.array([0.4, 0.5, 0.1, 0.3, 0.3, 0.15, 0.3, 0.15, 0.1, 0.2])
SHORT = 12  # values, from which a series borrows neither its size nor its roughness
_FEWEST_CHANGES = 4


class Inputs(NamedTuple):
    """The last axis but one of `values`, and the first of all else, runs over the windows."""

    values: Floats  # (2, windows, periods), which start at 0
    lengths: Ints
    roughness: Floats  # (windows, 2): their unit
    base: Floats  # (windows, 2, steps): what was taken from them, and is added to a forecast
    counts: Floats  # (windows, memories): of the innovations, discounted
    jacobian: Floats  # (windows, memories, 2): what makes the two scales' likelihoods comparable
    offset: Floats
    highest: Floats
    floor: Floats
    descriptions: Floats
    zeros: Floats  # their share
    average: Floats  # (windows, steps): the history's, leaning to its last seasons, with the effects ahead
    intermittent: Intermittent

    @classmethod
    def of(
        cls, history: Transformed, effects: Floats | None, steps: int, seasons: Seasons, usual: float
    ) -> Self:
        """`effects` are (2, windows, periods + steps). A very short history takes the `usual` roughness."""
        relative, logarithm = values = history.values
        (count, periods), seen = relative.shape, relative == relative
        ahead = np.zeros((2, count, steps))
        if effects is not None:
            values, ahead = values - effects[..., :periods], effects[..., periods:]
        if (detail := seasons.detail(values, steps)) is not None:
            values, ahead = values - detail[..., :periods], ahead + detail[..., periods:]
        every, first, observed = np.arange(count), seen.argmax(axis=1), seen.sum(axis=1)
        changes = np.diff(values)
        plain, pairs = _roughness(changes)
        # With no two values in a row, the distances from the first must do.
        lonely = np.flatnonzero((pairs[0] == 0) & (observed > 1))
        plain[:, lonely] = _roughness(values[:, lonely] - values[:, lonely, first[lonely], None])[0]
        seasonal, lag = plain, seasons.lag
        if 1 < lag < periods:
            found, enough = _roughness(values[..., lag:] - values[..., :-lag])
            seasonal = np.where(enough >= _FEWEST_CHANGES, found, plain)
        borrowed = 2 / (observed + 1) * np.maximum(SHORT - observed, 0) / (SHORT - 1)
        roughness = (1 - borrowed) * 1.2 * np.minimum(plain, seasonal) + borrowed * usual + 1e-9
        start = values[:, every, first][..., None]

        weights = discounts(seasons) ** np.arange(periods)[::-1, None]
        whole, average, recent = (np.where(seen, values[0], 0) @ weights / (seen @ weights + 1e-300)).T
        seen[every, first] = False
        counts = seen @ weights
        jacobian = -counts[..., None] * np.log(roughness).T[:, None]
        jacobian[..., 1] -= np.where(seen, logarithm, 0) @ weights / (1 + history.offset)[:, None]

        moves = np.nan_to_num(changes[0] / roughness[0, :, None], copy=False).clip(-5, 5)
        squares = np.einsum("bt,bt->b", moves, moves) + 3
        descriptions = [
            np.log(observed),
            np.log(roughness[0]).clip(-6, 1),
            zeros := (relative == 0).sum(axis=1) / observed,
            history.is_signed,
            np.log((seasonal[0] + 1e-9) / (plain[0] + 1e-9)).clip(-2, 2),
            np.einsum("bt,bt->b", moves[:, 1:], moves[:, :-1]) / squares,
            np.tanh(moves.sum(axis=1) / np.sqrt(squares) / 2),
            np.log(np.abs(recent).clip(0.2, 5)),
            history.is_whole / np.sqrt(1 + history.size),
            np.tanh(0.02 / roughness[0]),
        ]
        return cls(
            (values - start) / roughness[..., None],
            periods - first,
            roughness.T,
            (start + ahead).transpose(1, 0, 2),
            counts,
            jacobian,
            history.offset,
            history.highest,
            np.where(history.is_signed, -np.inf, 0),
            np.column_stack(descriptions),
            zeros,
            (whole + average)[:, None] / 2 + ahead[0],
            Intermittent.of(
                relative, values[0], ahead[0], history.is_whole / np.maximum(history.size, 1e-300), lag
            ),
        )

    def take(self, windows: Ints) -> Self:
        own: list[Any] = [each[windows] for each in cast(Any, self[1:-1])]
        own.append(Intermittent(*(each[windows] for each in self.intermittent)))
        return type(self)(self.values.take(windows, axis=1), *own)


def discounts(seasons: Seasons) -> Floats:
    """Of three memories: the whole history, some seasons, and about one."""
    return np.array([1 - share / min(max(seasons.lag, 5), 24) for share in (0, 0.25, 1)])


def _roughness(changes: Floats) -> tuple[Floats, Ints]:
    """About their mean size, by square roots so that a spike counts little; and their number."""
    roots, count = np.sqrt(np.fmax(np.abs(changes), 0)), (changes == changes).sum(axis=-1)
    return roots.sum(axis=-1) ** 2 / np.maximum(count * (roots > 0).sum(axis=-1), 1), count
