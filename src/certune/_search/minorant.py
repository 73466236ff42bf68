"""What the global search needs of a model: lower bounds on its losses over boxes of alpha."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from certune._arrays import Flags, Floats, Ints
from certune._errors import InputError

UNIT_ROUNDOFF = 2.0**-53


class Survey(NamedTuple):
    """P problems on B boxes. Only `values` enters a bound: the rest steers the search."""

    values: Floats  # (B, P, 2^k), as `Minorant.at_corners` gives them
    points: Floats  # (B, K, p): places in each box that are worth trying
    losses: Floats  # (B, P, K): estimates of the losses there
    blame: Floats  # (B, P, k): each axis's part in the distance between `values` and the loss
    cuts: Floats  # (B, p): where to split each axis


class Minorant(ABC):
    """Lower bounds on one batch's validation losses. A model returns one from `Model.minorant`.

    A false value here makes a false certificate, and certune cannot check it.
    """

    weakness = "the model gave no bound"
    """Why a problem may get NaN, as a clause that users see."""

    @abstractmethod
    def at_corners(self, lower: Floats, upper: Floats, axes: Ints) -> Floats:
        """Each problem's minorant at the corners of B boxes: (B, P, 2^k).

        `lower` and `upper` are (B, p), and differ only in the k hyperparameters `axes`. Corner v is at the
        upper end of `axes[j]` if bit j of v is set. The values must be those of one function that is concave
        in each hyperparameter and nowhere in the box above the problem's loss, after rounding too. A constant
        will do. NaN means that there is no bound. It is called from several threads.
        """


class Minorants(NamedTuple):
    """A criterion's minorants, for the global search."""

    of: Callable[[Any], tuple["Surveyor | str", Floats]]
    """From instances in memory: their minorant or why there is none, and what divides each fold's loss."""
    width: int  # of a row, to bound the memory
    fixed: Floats
    """The vector that a minorant takes, with NaN in the places of alpha."""


class Surveyor(Minorant):
    """A minorant that also steers the search."""

    most_axes = 12
    held_bytes = 0
    effort = 0  # a rough count of the operations that one box takes

    def at_corners(self, lower: Floats, upper: Floats, axes: Ints) -> Floats:
        return self.survey(lower, upper, axes).values

    @abstractmethod
    def survey(self, lower: Floats, upper: Floats, axes: Ints) -> Survey: ...

    def meet(self, peers: Sequence[Self]) -> None:
        """Meet the minorants of all the batches in one search, this one included, before it starts."""


class Blind(Surveyor):
    """A user's minorant, which says nothing of where to look."""

    def __init__(self, minorant: Minorant) -> None:
        self._minorant, self.weakness = minorant, minorant.weakness

    def survey(self, lower: Floats, upper: Floats, axes: Ints) -> Survey:
        values = np.ascontiguousarray(self._minorant.at_corners(lower, upper, axes), dtype=np.float64)
        if values.shape[::2] != (len(lower), 2 ** len(axes)) or values.ndim != 3:
            raise InputError(
                f"at_corners must return the shape (boxes, problems, corners), not {values.shape}."
            )
        middle, blame = log_middle(lower, upper), np.zeros((*values.shape[:2], len(axes)))
        with np.errstate(invalid="ignore"):
            return Survey(values, middle[:, None], values.mean(axis=2, keepdims=True), blame, middle)


def corners(lower: Floats, upper: Floats, axes: Ints) -> Floats:
    """The corners of B boxes, in the order of `Minorant.at_corners`: (B, 2^k, p)."""
    high: Flags = np.zeros((2 ** len(axes), lower.shape[1]), dtype=bool)
    high[:, axes] = np.arange(len(high))[:, None] >> np.arange(len(axes)) & 1
    return np.where(high, upper[:, None], lower[:, None])


def log_middle(lower: Floats, upper: Floats) -> Floats:
    middle: Floats = np.clip(np.sqrt(lower) * np.sqrt(upper), lower, upper)
    return middle


def blank_survey(points: Floats, cuts: Floats, problems: int, axes: Ints) -> Survey:
    """Room for a survey, with no bound on any problem."""
    shape = len(points), problems
    return Survey(
        np.full((*shape, 2 ** len(axes)), np.nan),
        points,
        np.full((*shape, points.shape[1]), np.nan),
        np.zeros((*shape, len(axes))),
        cuts,
    )
