"""The seasons of a collection, as harmonics."""

from functools import cached_property

import msgspec
import numpy as np

from certune._arrays import Floats, Ints
from certune._models.series.model import LONGEST_SEASON

_MOST_HARMONICS, _MOST_OF_A_LONG_ONE = 26, 8
_FADE = 0.7  # a cycle's weight over that of the next
_FEWEST_PERIODS, _MOST_PERIODS = 52, 1500
_STANDARD_ERRORS, _LEAST_CORRELATION = 5, 0.1


class Seasons(msgspec.Struct, frozen=True, dict=True):
    lengths: tuple[float, ...]  # in periods, rising

    @classmethod
    def within(cls, lengths: list[float], span: float) -> "Seasons":
        """Those that a history of this span shows more than once."""
        return cls(tuple(each for each in lengths if each <= LONGEST_SEASON and span >= 1.1 * each + 1))

    @classmethod
    def found_in(cls, values: Floats, over: int = 1) -> "Seasons":
        """About the shortest lag at which the changes of all series agree, nearly as well as at the best."""
        changes = np.sign(values[:, over:] - values[:, :-over])
        seen = ~np.isnan(changes)
        changes = np.where(seen, changes, 0)
        changes = seen * (changes - (changes.sum(axis=1) / np.maximum(seen.sum(axis=1), 1))[:, None])
        size, most = 2 * values.shape[1], min(int(values.shape[1] / 1.5), LONGEST_SEASON)
        products, pairs = (
            np.fft.irfft((np.abs(np.fft.rfft(each, size)) ** 2).sum(axis=0), size)[:most]
            for each in (changes, seen)
        )
        if most < 4 or products[0] <= 0:
            return cls(())
        agreement = products / np.maximum(pairs, 1) / (products[0] / pairs[0])
        # A smooth trend agrees at every lag, and a season falls before it rises again.
        rise = np.minimum(agreement, agreement - np.minimum.accumulate(agreement))
        rise *= rise > np.maximum(_LEAST_CORRELATION, _STANDARD_ERRORS / np.sqrt(np.maximum(pairs, 1)))
        peaks = np.flatnonzero((rise > 0.7 * rise.max()) & (rise >= np.append(rise[1:], np.inf)))
        if not len(peaks):  # a smooth season shows only in changes over longer times
            return cls.found_in(values, 4 * over) if 16 * over < most else cls(())
        # A smooth season has a flat peak, which its multiples sharpen.
        near = range(max(round(0.8 * peaks[0]), 2), min(round(1.2 * peaks[0]) + 1, most))
        return cls(
            (float(max(near, key=lambda lag: products[lag::lag].sum() / (pairs[lag::lag].sum() + 1))),)
        )

    @property
    def lag(self) -> int:
        """Of the seasonal naive forecast."""
        return round(self.lengths[0]) if self.lengths else 1

    def window(self, horizon: int) -> int:
        """How many periods a forecast looks back."""
        wanted = max(_FEWEST_PERIODS, 10 * self.lag, 5 * max(self.lengths, default=0), 3 * horizon)
        return int(min(wanted, _MOST_PERIODS))

    @cached_property
    def harmonics(self) -> list[Floats]:
        """Of each season, each twice, and without those that a shorter season has."""
        found = []
        for at, length in enumerate(self.lengths):
            shorter = np.array(self.lengths[:at])
            numbers = np.arange(
                1.0, min(length // 2, _MOST_HARMONICS if length < 60 else _MOST_OF_A_LONG_ONE) + 1
            )
            found.append(
                numbers[(np.outer(numbers, shorter / length).round(9) % 1 > 0).all(axis=1)].repeat(2)
            )
        return found

    def detail(self, values: Floats, steps: int) -> Floats | None:
        """What the longest season repeats beyond the harmonics, such as a timetable, through the history and the steps.

        Each cycle gets a mean of the others, at each frequency as far as they agree.
        """
        length, periods = round(max(self.lengths, default=1)), values.shape[-1]
        rates = np.append(0, self._rates * length)
        is_left = (np.abs(np.arange(length // 2 + 1)[:, None] - rates) > 0.9).all(axis=1)
        if not is_left.any() or periods < 2 * length:
            return None
        # Changes have no trend, which would look the same in every cycle. Less the short season, a gap can stand as 0.
        rest = _cycles(np.diff(values, prepend=np.nan), self.lag if self.lag < length else 1)
        count = -(-periods // length)
        rest = _cycles((rest - _mean(rest, -2)).reshape(*values.shape[:-1], -1)[..., -periods:], length)
        seen, apart = rest == rest, np.abs(np.arange(count + 1)[:, None] - np.arange(count))
        weights, rest = _FADE**apart * (apart > 0), np.nan_to_num(rest)
        means = weights @ rest / (weights @ seen + 1e-9)
        own, told, others = (np.fft.rfft(each) * is_left for each in (rest, means[..., :-1, :] * seen, means))
        agreed, size = (own * told.conj()).real.sum(axis=-2), (np.abs(told) ** 2).sum(axis=-2) + 1e-300
        unexplained = (np.abs(own - told) ** 2).sum(axis=-2)
        overall = agreed.sum(axis=-1, keepdims=True) / size.sum(axis=-1, keepdims=True)
        trust = np.maximum(overall, (agreed - unexplained) / size).clip(0, 1)
        undone = np.append(1, 1 - np.exp(-2j * np.pi * np.arange(1, len(is_left)) / length))
        found = np.fft.irfft(others * (trust / undone)[..., None, :], length)
        past = found[..., :-1, :].reshape(*values.shape[:-1], -1)[..., -periods:]
        return np.concatenate([past, found[..., -1, np.arange(steps) % length]], axis=-1)

    def waves(self, periods: Ints) -> Floats:
        """(periods, waves): a cosine and a sine for each harmonic."""
        turns = np.outer(periods, self._rates) - np.arange(len(self._rates)) % 2 / 4
        return np.asarray(np.cos(2 * np.pi * turns))

    @property
    def _rates(self) -> Floats:
        return np.concatenate([[], *map(np.divide, self.harmonics, self.lengths)])


def _cycles(values: Floats, length: int) -> Floats:
    """The last axis in rows of this length, of which the last is full."""
    padding = np.full((*values.shape[:-1], -values.shape[-1] % length), np.nan)
    return np.concatenate([padding, values], axis=-1).reshape(*values.shape[:-1], -1, length)


def _mean(values: Floats, axis: int) -> Floats:
    counts = np.maximum((values == values).sum(axis=axis, keepdims=True), 1)
    return np.asarray(np.nansum(values, axis=axis, keepdims=True) / counts)
