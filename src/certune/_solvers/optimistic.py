"""The paper's optimistic loss: among a problem's training minimisers, the one that validates best."""

from collections.abc import Callable

import numpy as np

from certune._arrays import Floats
from certune._data.batch import Batch
from certune._errors import ConvergenceError
from certune._solvers.centring import scaled_table

_RANK = 1e-9


def least_validation_losses(
    batch: Batch, centres: Floats, fitted: Floats, free: Floats, rays: Callable[[int, Floats], Floats]
) -> Floats:
    """The least loss over θ = free·z + rays·t with t ≥ 0, among those that fit the training rows as `fitted` does.

    `rays(problem, its centred [A b])` has unit columns with disjoint supports, and `fitted` lies in the set.
    """
    train = scaled_table(batch.train, centres, averaged=False)
    held = scaled_table(batch.validation, centres, averaged=True)
    losses = np.empty(len(fitted))
    for problem, theta in enumerate(fitted[:, :-1]):
        own = train[batch.train.starts[problem] : batch.train.starts[problem + 1]]
        check = held[batch.validation.starts[problem] : batch.validation.starts[problem + 1]]
        cone = rays(problem, own)
        directions = np.hstack([cone, free])
        moves = _null_space(
            own[:, :-1] @ directions, np.linalg.norm(own[:, :-1], axis=0) @ np.abs(directions)
        )
        losses[problem] = _least(
            check[:, :-1] @ directions @ moves,
            check[:, -1] - check[:, :-1] @ theta,
            moves[: cone.shape[1]],
            np.maximum(theta @ cone, 0),
            float(np.linalg.norm(check[:, :-1] @ directions)),
        )
    return losses


def _null_space(matrix: Floats, sizes: Floats) -> Floats:
    """An orthonormal basis, judging each column against the size of the terms that were summed in it."""
    sizes = np.where(sizes > 0, sizes, 1)
    _, values, rows = np.linalg.svd(np.linalg.qr(matrix / sizes, mode="r"))
    return np.linalg.qr(rows[np.count_nonzero(values > _RANK) :].T / sizes[:, None])[0]


def _least(effect: Floats, residual: Floats, limits: Floats, room: Floats, size: float) -> float:
    """min ‖residual − effect·z‖² subject to room + limits·z ≥ 0, by an active set from z = 0."""
    limits = np.where(np.abs(limits) > _RANK, limits, 0)
    point = np.zeros(effect.shape[1])
    held: list[int] = []
    for _ in range(100 * (len(room) + 1)):
        moves = _null_space(limits[held], np.ones(len(point))) if held else np.eye(len(point))
        left, values, right = np.linalg.svd(effect @ moves, full_matrices=False)
        seen = values > _RANK * size
        step = moves @ right[seen].T @ (left[:, seen].T @ (residual - effect @ point) / values[seen])
        rates = limits @ step
        closing = np.flatnonzero(rates < -_RANK * np.linalg.norm(step))
        reach = np.maximum(room + limits @ point, 0)[closing] / -rates[closing]
        if len(closing) and reach.min() < 1:
            point += reach.min() * step
            held.append(int(closing[reach.argmin()]))
            continue
        point += step
        rest = residual - effect @ point
        prices = np.linalg.lstsq(limits[held].T, -effect.T @ rest)[0] if held else np.zeros(1)
        if prices.min() >= -_RANK * size * np.linalg.norm(residual):
            return float(rest @ rest)
        del held[int(prices.argmin())]
    raise ConvergenceError("The search among an instance's tied minimisers did not end.")
