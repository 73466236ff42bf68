"""Ridge by LAPACK, for large designs and for designs that many targets share.

A stack holds D designs (D, rows, d), centred, weighted and padded with zero rows. Each has T targets
(D, T, rows). A design's own work is done once for all its targets, at each alpha.
"""

import threading
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from certune._arrays import Floats
from certune._data.batch import Batch, Rows, places
from certune._design.multi_target import MultiTargetRows
from certune._solvers.centring import with_intercepts

_SOLVING = threading.Lock()


class Design(Protocol):
    def statistics(self, targets: Floats, held_targets: Floats) -> Any:
        """All that the other operations need of the targets."""

    def coefficients(self, statistics: Any, alpha: Floats) -> Floats: ...

    def evaluate(self, statistics: Any, alpha: Floats) -> tuple[Floats, Floats]: ...

    def smooth(self, statistics: Any, alpha: Floats) -> tuple[Floats, Floats]:
        """The fitted values (D, T, rows), and the rows' leverages (D, rows), both without the intercept's."""

    def lean(self) -> "Design":
        """A copy that can only `evaluate`, and holds no rows if it can do without."""


class LastSolved:
    """Keeps a design's factorisation at the latest alpha, for the other chunks of its targets."""

    def __init__(self, shared: bool) -> None:
        self._shared = shared
        self._last: tuple[bytes, Any] | None = None

    def at(self, alpha: Floats, solve: Any) -> Any:
        if not self._shared:
            return solve(alpha)
        with _SOLVING:
            if self._last is None or self._last[0] != alpha.tobytes():
                self._last = alpha.tobytes(), solve(alpha)
            return self._last[1]


@dataclass(frozen=True)
class Stack:
    """How a batch's training or validation rows are laid out in a stack."""

    rows: Rows
    root_weight: Floats  # (D, rows), and zero for padding

    @classmethod
    def of(cls, rows: Rows, *, averaged: bool) -> "Stack":
        if isinstance(rows, MultiTargetRows):
            counts = np.diff(rows.fold_starts)
            weight = (np.arange(counts.max()) < counts[:, None]).astype(np.float64)
        else:
            weight = _padded(rows, rows.weight)
        return cls(
            rows,
            np.sqrt(weight / np.maximum(weight.sum(axis=1, keepdims=True), 1e-300) if averaged else weight),
        )

    def features(self) -> Floats:
        if not isinstance(self.rows, MultiTargetRows):
            return _padded(self.rows, self.rows.features)
        padded = np.zeros((*self.root_weight.shape, self.rows.features.shape[1]))
        for fold, design in enumerate(self.rows.designs()):
            padded[fold, : len(design)] = design
        return padded

    def targets(self) -> Floats:
        """(D, rows, T)."""
        if not isinstance(self.rows, MultiTargetRows):
            return _padded(self.rows, self.rows.target[:, None])
        folds = self.rows.by_fold(self.rows.target)
        padded = np.zeros((len(folds), len(folds[0]), self.root_weight.shape[1]))
        for fold, values in enumerate(folds):
            padded[fold, :, : values.shape[1]] = values
        return padded.swapaxes(1, 2)


def _padded(rows: Rows, values: Floats) -> Floats:
    counts = np.diff(rows.starts)
    padded = np.zeros((len(rows), counts.max(), *values.shape[1:]))
    padded[rows.problem, places(counts)] = values
    return padded


def levelled(stacks: tuple[Stack, Stack], train: Floats, held: Floats, intercept: bool) -> Floats:
    """Centre and weight (D, rows, columns) training and validation values in place. Returns the centres."""
    centres = np.zeros((len(train), 1, train.shape[2]))
    if intercept:
        weight, first = stacks[0].root_weight[:, None] ** 2, train[:, :1].copy()
        train -= first  # so that a constant column becomes exactly zero
        rest = weight @ train / weight.sum(axis=2, keepdims=True)
        train -= rest
        held -= (centres := first + rest)
    train *= stacks[0].root_weight[..., None]
    held *= stacks[1].root_weight[..., None]
    return centres[:, 0]


def stacks_of(batch: Batch) -> tuple[Stack, Stack]:
    return Stack.of(batch.train, averaged=False), Stack.of(batch.validation, averaged=True)


@dataclass(frozen=True)
class Targets:
    """A batch of ridge problems, as designs and the statistics of their targets."""

    design: Design
    statistics: Any
    feature_centres: Floats  # (D, d)
    target_centres: Floats  # (D, T)

    def fit(self, alpha: Floats) -> Floats:
        theta = self.design.coefficients(self.statistics, alpha)
        features = np.broadcast_to(self.feature_centres[:, None], theta.shape)
        return with_intercepts(
            _flat(theta), _flat(np.concatenate([features, self.target_centres[..., None]], axis=2))
        )

    def evaluate(self, alpha: Floats) -> tuple[Floats, Floats]:
        losses, gradients = self.design.evaluate(self.statistics, alpha)
        return _flat(losses), _flat(gradients)

    def leave_one_out(self, train: Rows, intercept: bool, alphas: Floats) -> Floats:
        stack = Stack.of(train, averaged=False)
        targets = (stack.targets().swapaxes(1, 2) - self.target_centres[..., None]) * stack.root_weight[
            :, None
        ]
        share = intercept * stack.root_weight**2 / (stack.root_weight**2).sum(axis=1, keepdims=True)
        errors = []
        for alpha in alphas:
            misfit, leverage = self.design.smooth(self.statistics, alpha)
            misfit -= targets
            rest = 1 - share - leverage
            # A row that unpenalised columns fit exactly says nothing about the penalty.
            errors.append(
                np.square(misfit, out=misfit)
                @ np.where(rest > 1e-12, np.maximum(rest, 1e-12) ** -2, 0)[..., None]
            )
        return _flat(np.concatenate(errors, axis=2))


def _flat(values: Floats) -> Floats:
    """(D, T, ...) in the order of a batch's problems, in which a target's folds are side by side."""
    return values.swapaxes(0, 1).reshape(-1, *values.shape[2:])
