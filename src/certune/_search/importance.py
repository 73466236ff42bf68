"""Which changes from the default made the gain: their mean steps on the surrogate, which cost no run."""

from itertools import compress

import numpy as np

from certune._search.cube import Cube
from certune._search.domain import Domain
from certune._search.surrogate import MOST_MODELLED, Surrogate
from certune._search.trials import Candidate, Trials

_ORDERS = 12  # of the changes, each of which is also taken backwards
_MOST_STEPS, _AT_A_TIME = 2400, 500


def importance(
    domain: Domain, trials: Trials, default: Candidate, winner: Candidate, floor: float
) -> dict[str, float]:
    """Shares from 0 to 1 that add up to 1, the largest first. There are none if the runs show no gain to share."""
    changed = [name for name, value in winner.values.items() if value != domain.usual[name]]
    if len(changed) < 2:
        return dict.fromkeys(changed, 1.0)
    best = sorted(trials.tried, key=lambda each: -len(each.losses))[:MOST_MODELLED]
    met = list(dict.fromkeys([winner, *[default] * bool(default.losses), *best]))
    surrogate = Surrogate(cube := Cube(domain), met, trials.clip, floor, None)
    rng, names = np.random.default_rng(0), list(domain.space)
    count = min(_ORDERS, _MOST_STEPS // len(changed) + 1)
    orders = np.array([rng.permutation(len(changed)) for _ in range(count)])
    orders = np.vstack([orders, orders[:, ::-1]])
    turns = np.full((len(orders), 1, len(names)), len(changed))
    turns[:, 0, list(map(names.index, changed))] = orders.argsort(axis=1)
    made = (turns < np.arange(len(changed) + 1)[:, None]).reshape(-1, len(names))
    for row in made if any(each.when for each in domain.space.values()) else ():
        active = domain.active(domain.usual | {name: winner.values[name] for name in compress(names, row)})
        row &= [name in active for name in names]
    parts = np.array_split(made, len(made) // _AT_A_TIME + 1)
    points = (np.where(each, cube.point(winner), cube.usual) for each in parts)
    losses = np.concatenate([surrogate.predict(each)[0] for each in points]).reshape(len(orders), -1)
    # Only a new best counts. Otherwise a change that does harm without its partner would hand that a share above 1.
    steps = -np.diff(np.minimum.accumulate(np.maximum(losses, losses[:, -1:]), axis=1))
    if (gains := np.bincount(orders.ravel(), steps.ravel())).sum() <= 0:
        return {}
    return {changed[at]: float(gains[at] / gains.sum()) for at in np.argsort(-gains, kind="stable")}
