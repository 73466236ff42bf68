"""Iterated racing, for losses without gradients: new candidates meet the best so far on growing samples.

Nothing here enters a certificate, so its tests are heuristics and pay for no multiplicity.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from certune import _progress
from certune._arrays import Floats, Ints
from certune._search.parameters import Declared
from certune._search.trials import Candidate, Trials
from certune._store.record import Move

_NEW = 7  # candidates in a round
_MOST_CANDIDATES = 1000
_FINAL_SHARE = 0.3  # of the budget, for the race among the best of all rounds
_MOST_FINALISTS = 24
_ERRORS = 2.5  # standard errors by which a candidate must trail to be dropped ahead of its turn
_IDLE_ROUNDS = 5
_LEAPS = 2  # of the new candidates
_OPTIMISM = (0, 1, 2)  # in standard deviations, for each of the surrogate's candidates
_FEWEST_MODELLED, _MOST_MODELLED = 12, 120
_ROUNDS_FOR_A_KERNEL = 4


@dataclass
class Race:
    space: Declared
    trials: Trials
    clip: float
    seed: int
    leader: Candidate | None = None
    _rounds: int = 0
    _kernel: list[float] | None = None

    method = "Racing"

    @property
    def moves(self) -> list[Move]:
        """Each candidate's loss, which is an estimate unless it met every instance."""
        met, means, _ = self._estimates()
        estimates = dict(zip(met, means.tolist(), strict=True))
        for each in estimates:
            if len(each.losses) == self.trials.instances:
                estimates[each] = float(np.minimum(list(each.losses.values()), self.clip).mean())
        return [Move(len(each.losses), True, [loss]) for each, loss in estimates.items()]

    def run(self, default: Candidate) -> Candidate:
        trials, idle = self.trials, 0
        self.leader = default
        trials.warm_up(default)
        while idle < _IDLE_ROUNDS and len(trials.candidates) < _MOST_CANDIDATES:
            budget = trials.made + trials.left
            first = self._first_sample(budget)
            if trials.left - _FINAL_SHARE * budget * bool(self._rounds) < (_NEW + 1) * first:
                break
            known = len(trials.candidates)
            self._round(first)
            idle = idle + 1 if len(trials.candidates) == known else 0
        self.leader = self._final()
        return self.leader

    def _first_sample(self, budget: float) -> int:
        """More budget buys both more candidates and a better look at each."""
        return int(np.clip(math.sqrt(max(budget, 0) / len(self.space)) / 4, 1, self.trials.instances))

    def _round(self, first: int) -> None:
        trials, rng = self.trials, np.random.default_rng([self.seed, self._rounds])
        ranked, new = self._advice(_OPTIMISM, _NEW, self._rounds % _ROUNDS_FOR_A_KERNEL == 0)
        # Each round has a sample of its own, so that no few instances steer the whole search.
        sample = rng.permutation(trials.instances)[: 4 * first]
        self.leader = self._race(list(dict.fromkeys([*ranked[:2], *new])), sample, first)
        self._rounds += 1
        _progress.passing(f"Racing: {trials.made:,} evaluations of {len(trials.candidates):,} settings")

    def _final(self) -> Candidate:
        trials, free = self.trials, max(self.trials.left, 0)
        ranked, new = self._advice([0] * (free >= trials.instances), 0, True)
        order = np.random.default_rng([self.seed, self._rounds]).permutation(trials.instances)
        field = list(dict.fromkeys([*ranked[:2], *new, *ranked]))
        field = field[: int(np.clip(4 * free / trials.instances, 4, _MOST_FINALISTS))]
        # Each halving costs half of the first sample again, and many of these losses are known.
        firsts = {size: 1.3 * free / (size * (1 + math.log2(size) / 2)) for size in range(1, len(field) + 1)}
        # A look that is no better than a round's would only undo what the rounds have shown.
        least = min(3 * self._first_sample(trials.made + free), trials.instances)
        size = max(size for size, first in firsts.items() if first >= least or size <= 4)
        return self._race(field[:size], order, max(int(firsts[size]), 1), ranked[0])

    def _advice(
        self, optimism: Sequence[float], count: int, learn: bool
    ) -> tuple[list[Candidate], list[Candidate]]:
        """The candidates from the best down, and new ones: the surrogate's, leaps, and TPE's to make up `count`."""
        from certune._search.sampler import leap, proposals
        from certune._search.surrogate import Surrogate

        met, means, errors = self._estimates()
        seen, rng = [each.values for each in met], np.random.default_rng([self.seed, self._rounds, 1])

        def compute() -> list[Any]:
            order, new, kernel = np.argsort(means, kind="stable")[:_MOST_MODELLED], [], self._kernel
            if len(met) >= _FEWEST_MODELLED:
                surrogate = Surrogate(
                    self.space, [seen[at] for at in order], means[order], errors[order], kernel, learn
                )
                order = order[surrogate.ranking]
                new, kernel = surrogate.proposals(optimism, rng), surrogate.kernel
                new += [leap(self.space, seen[order[0]], rng) for _ in range(min(_LEAPS, count))]
            if count > len(new):
                told = list(zip(seen, means.tolist(), strict=True))
                new += proposals(self.space, told, count - len(new), int(rng.integers(2**31)))
            return [order[:_MOST_FINALISTS].tolist(), new, kernel]

        order, new, self._kernel = self.trials.step(compute)
        return [met[at] for at in order], [self.trials.enter(each) for each in new]

    def _race(
        self, field: list[Candidate], order: Ints, size: int, holder: Candidate | None = None
    ) -> Candidate:
        """Successive halving, which also drops whoever clearly trails. The `holder` stays while it can be paid for."""
        while len(field) > 1 and self.trials.cost(field, sample := order[:size]) <= self.trials.left:
            losses = np.minimum(self.trials.losses(field, sample), self.clip)
            ranks = np.argsort(losses.mean(axis=1), kind="stable")
            behind = losses - losses[ranks[0]]
            close = behind.mean(axis=1) <= _ERRORS * behind.std(axis=1) / math.sqrt(
                max(len(sample) - 1, 1e-9)
            )
            if size >= len(order):
                return field[int(ranks[0])]
            field, size = [field[at] for at in ranks if close[at]][: -(-len(field) // 2)], 2 * size
            field += [holder] if holder and holder not in field else []
        return field[0]

    def _estimates(self) -> tuple[list[Candidate], Floats, Floats]:
        """Candidates meet different instances, so fit loss = candidate + instance by least squares.

        Returns those that have met any, their estimated losses, and the standard errors of these.
        """
        met = [each for each in self.trials.candidates.values() if each.losses]
        counts = np.array([len(each.losses) for each in met])
        who = np.repeat(np.arange(len(met)), counts)
        where = np.unique([at for each in met for at in each.losses], return_inverse=True)[1]
        losses = np.minimum([loss for each in met for loss in each.losses.values()], self.clip)
        hardness, visits = np.zeros(where.max() + 1), np.bincount(where)
        for _ in range(20):
            means = np.bincount(who, losses - hardness[where]) / counts
            hardness = np.bincount(where, losses - means[who]) / (visits + 0.3)
        squares = np.bincount(who, (losses - hardness[where] - means[who]) ** 2)
        usual = np.median(squares / counts)  # a few instances say little of a candidate's own spread
        return met, means, np.sqrt((squares + 8 * usual) / (counts + 7) / counts)
