"""What known columns and a shared season add to a series. Its own slopes are shrunk to those of all."""

from typing import NamedTuple

import msgspec
import numpy as np

from certune._arrays import Flags, Floats

_DECAY = 0.7  # of the moving mean that stands for a series' level
_LONGEST_REMOVED = 31
_ROUNDS = 30


class Evidence(NamedTuple):
    """On each window's slopes, for each transform: a precision matrix, and that times their estimate."""

    precision: Floats
    pull: Floats

    @classmethod
    def of(cls, values: Floats, features: Floats, known: int, lag: int) -> "Evidence":
        """From what changes faster than the level. The first `known` features get no credit for a season."""
        seen = values[0] == values[0]
        both = _changes(np.concatenate([features, values.transpose(1, 2, 0)], axis=2), seen)
        if known and 1 < lag <= _LONGEST_REMOVED:
            phases = np.eye(lag)[np.arange(seen.shape[1]) % lag]
            cycles = (seen @ phases)[..., None]
            means = phases.T @ both[..., :known] * (cycles >= 3) / np.maximum(cycles, 1)
            both[..., :known] -= seen[..., None] * (phases @ means)
        products, width, count = both.mT @ both, features.shape[2], seen.sum(axis=1) - 1
        gram, pull = products[:, :width, :width], products[:, :width, width:]
        total = np.einsum("bgg->gb", products[:, width:, width:]) + 1e-12
        ridge = np.eye(width) * (1e-3 * gram + 1e-9)
        explained = np.einsum("bpg,bpg->gb", pull, np.linalg.solve(gram + ridge, pull))
        left = np.maximum(total - explained, 0.01 * total) / np.maximum(count - width, 1)
        noise = np.where(count > 2 * width + 4, left, total / np.maximum(count, 1) + 0.1 / (1 + count**2))
        return cls(gram / noise[..., None, None], pull.transpose(2, 0, 1) / noise[..., None])


class Slopes(msgspec.Struct, frozen=True):
    """Their mean and variance over the series: (transforms, features)."""

    mean: Floats
    variance: Floats

    @classmethod
    def learned(cls, evidence: Evidence, expected: Floats) -> "Slopes":
        """By expectation and maximisation. Without evidence, the mean is the `expected` one."""
        # One series that is almost free of noise must not decide for all.
        firm = np.einsum("gbpp->gb", evidence.precision)
        weight = 1 / np.maximum(firm / (np.quantile(firm, 0.9, axis=1)[:, None] + 1e-12), 1)
        pooled = np.einsum("gb,gbpq->gpq", weight, evidence.precision) + 4 * np.eye(len(expected))
        pull = np.einsum("gb,gbp->gp", weight, evidence.pull) + 4 * expected
        start = np.linalg.solve(pooled, pull[..., None])[..., 0]
        found, count = cls(start, first := start**2 / 4 + 0.01), firm.shape[1]
        for _ in range(_ROUNDS):
            own, covariance = found.own(evidence)
            spread = (own - found.mean[:, None]) ** 2 + np.einsum("gbpp->gbp", covariance)
            found = cls((own.sum(axis=1) + start) / (count + 1), (spread.sum(axis=1) + first) / (count + 1))
        return found

    def own(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """Each window's, and their covariance."""
        prior = np.eye(self.mean.shape[1]) / self.variance[:, None, None]
        covariance = np.linalg.inv(evidence.precision + prior)
        pull = evidence.pull + (self.mean / self.variance)[:, None]
        return np.einsum("gbpq,gbq->gbp", covariance, pull), np.asarray(covariance, dtype=np.float64)


def centred(features: Floats, seen: Flags) -> Floats:
    """About each window's own means in the periods with a value. A gap takes that mean."""
    past = features[:, : seen.shape[1]]
    counts = seen[..., None] & (past == past)
    means = past.sum(axis=1, where=counts) / np.where(counts.any(axis=1), counts.sum(axis=1), np.nan)
    return np.asarray(np.nan_to_num(features - means[:, None], copy=False))


def _changes(columns: Floats, seen: Flags) -> Floats:
    """Each period's distance from the moving mean of the earlier ones."""
    found = np.where(seen.T[..., None], columns.transpose(1, 0, 2), 0)
    mean, weight = np.zeros(found.shape[1:]), np.zeros((len(seen), 1))
    for now, is_seen in zip(found, seen.T[..., None], strict=True):
        change = is_seen * (now - mean)
        now[:] = change * (weight > 0)
        weight = _DECAY * weight + is_seen
        mean += change / np.maximum(weight, 1)
    return found.transpose(1, 0, 2)
