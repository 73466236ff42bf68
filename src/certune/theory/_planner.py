"""How many instances buy what accuracy: the uniform guarantee beside the hold-out certificate."""

import math
from dataclasses import dataclass

from certune._errors import InputError
from certune.theory._bounds import SMALLEST_EPSILON, deviation, first_true, instances_needed, pdim_bound
from certune.theory._checks import probability, share_of_clip, whole_number
from certune.theory._structures import Structure

_MOST_INSTANCES = 10**18
_MEANS_TRIED = 64
_HALVINGS = 45


@dataclass(frozen=True)
class Forecast:
    """The hold-out certificate to expect: a risk bound about `epsilon`·H above the held-out mean.

    This is a forecast, not a bound: the certificate itself depends on losses not yet seen.
    """

    instances: int
    epsilon: float


@dataclass(frozen=True)
class Plan:
    """With `instances` tuning draws, their exact minimiser is within `epsilon`·H of the best α.

    That is a bound, and holds with probability 1 − `delta`. `held_out` answers the same question for the
    hold-out certificate.
    """

    pdim_bound: int
    instances: int
    epsilon: float
    delta: float
    held_out: Forecast

    @property
    def vacuous(self) -> bool:
        """Whether the uniform guarantee allows an excess of H or more, and so says nothing."""
        return self.epsilon >= 1


def plan(
    structure: Structure,
    *,
    epsilon: float | None = None,
    instances: int | None = None,
    delta: float = 0.05,
    mean: float | None = None,
    spread: float | None = None,
) -> Plan:
    """The instances that `epsilon` needs, or the epsilon that `instances` give. Pass one of the two.

    `epsilon`, `mean` and `spread` are shares of H. The last two sharpen the hold-out forecast only.
    """
    held_out = forecast(epsilon=epsilon, instances=instances, delta=delta, mean=mean, spread=spread)
    if epsilon is None:
        instances = held_out.instances
        epsilon = deviation(structure, instances, delta=delta).excess
    else:
        instances = instances_needed(structure, epsilon, delta=delta)
    return Plan(pdim_bound(structure), instances, float(epsilon), float(delta), held_out)


def forecast(
    *,
    epsilon: float | None = None,
    instances: int | None = None,
    delta: float = 0.05,
    mean: float | None = None,
    spread: float | None = None,
) -> Forecast:
    """The hold-out half of `plan`, which needs no structure.

    `mean` and `spread` are the mean and standard deviation of the clipped loss, as shares of H. Without
    them the forecast is for the least favourable losses, which are all 0 or H.
    """
    delta = probability("delta", delta)
    moments = _moments(mean, spread)
    if epsilon is not None and instances is None:
        wanted = share_of_clip("epsilon", epsilon, SMALLEST_EPSILON)
        return Forecast(first_true(lambda draws: _margin(draws, delta, moments) <= wanted), wanted)
    if instances is not None and epsilon is None:
        instances = whole_number("instances", instances)
        if instances > _MOST_INSTANCES:
            raise InputError(f"instances is {instances:,}. Give at most {_MOST_INSTANCES:.0e}.")
        return Forecast(instances, _margin(instances, delta, moments))
    raise InputError("Give either epsilon, to learn the instances needed, or instances, to learn epsilon.")


def _moments(mean: float | None, spread: float | None) -> list[tuple[float, float]]:
    """The pairs of mean and standard deviation that the forecast has to cover."""
    if mean is None and spread is None:
        means = [step / _MEANS_TRIED for step in range(_MEANS_TRIED)]
        return [(mean, math.sqrt(mean * (1 - mean))) for mean in means]
    if mean is None or spread is None:
        raise InputError("Give the loss's mean and spread together, or neither.")
    mean, spread = share_of_clip("mean", mean), share_of_clip("spread", spread)
    # No loss in [0, 1] varies more than this, though a small sample's estimate can.
    return [(mean, min(spread, math.sqrt(mean * (1 - mean))))]


def _margin(draws: int, delta: float, moments: list[tuple[float, float]]) -> float:
    """The largest distance from the sample mean to the betting bound, over samples with these moments.

    The bets are on 1 − loss. The third derivative of their log-wealth is positive, so for a given mean and
    spread they do worst on two values, one of them 0. Two values need no array of `draws` losses.
    """
    import numpy as np

    from certune._confidence import bets

    mean, spread = np.array(moments).T
    room = 1 - mean
    if not room.all():
        return 0.0
    # The other value is `stretch` times the sample mean of 1 − loss, so its frequency is 1 / stretch.
    stretch = 1 + (spread / room) ** 2
    # Where the moments are known beforehand, `tune` sizes its bets on them.
    expected = float(room[0] / spread[0]) if len(moments) == 1 and spread[0] else None
    fractions, weights = (column[:, None] for column in bets(draws, delta, expected))
    low, high = np.zeros_like(room), np.ones_like(room)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        growth = (1 - 1 / stretch) * np.log1p(-fractions)
        growth = growth + np.log1p(fractions * (stretch / middle - 1)) / stretch
        rejected = np.logaddexp.reduce(float(draws) * growth + np.log(weights), axis=0) >= -math.log(delta)
        low, high = np.where(rejected, middle, low), np.where(rejected, high, middle)
    return float((room * (1 - low)).max())
