"""Which changes from the default made the gain: Shapley values of the surrogate, which cost no run."""

import numpy as np

from certune._search.cube import Cube
from certune._search.domain import Domain
from certune._search.surrogate import MOST_MODELLED, Surrogate
from certune._search.trials import Candidate, Trials

_ORDERS = 12  # of the changes, each of which is also taken backwards


def importance(
    domain: Domain, trials: Trials, default: Candidate, winner: Candidate, floor: float
) -> dict[str, float]:
    """Shares that add up to 1, the largest first. There are none if the runs show no gain to share."""
    # A value that only came to be active is part of the change that made it so.
    changed = [name for name, value in winner.values.items() if value != domain.usual[name]]
    if len(changed) < 2:
        return dict.fromkeys(changed, 1.0)
    best = sorted(trials.tried, key=lambda each: -len(each.losses))[:MOST_MODELLED]
    met = list(dict.fromkeys([winner, *[default] * bool(default.losses), *best]))
    surrogate = Surrogate(cube := Cube(domain), met, trials.clip, floor, None)
    rng, ends = np.random.default_rng(0), (cube.point(winner), cube.usual)
    orders = np.array([rng.permutation(len(changed)) for _ in range(_ORDERS)])
    orders, points = np.vstack([orders, orders[:, ::-1]]), []
    for order in orders:
        for count in range(len(changed) + 1):
            made = {changed[at]: winner.values[changed[at]] for at in order[:count]}
            active = domain.active(domain.usual | made)
            points.append(np.where([name in made and name in active for name in domain.space], *ends))
    steps = -np.diff(surrogate.predict(np.array(points))[0].reshape(len(orders), -1))
    if (gains := np.bincount(orders.ravel(), steps.ravel())).sum() <= 0:
        return {}
    return {changed[at]: float(gains[at] / gains.sum()) for at in np.argsort(-gains, kind="stable")}
