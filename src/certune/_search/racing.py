"""Iterated racing, for losses without gradients: new candidates meet the best so far on growing samples.

Nothing here enters a certificate, so its tests are heuristics and pay for no multiplicity.
"""

import math
from dataclasses import dataclass

import numpy as np

from certune import _progress
from certune._arrays import Ints
from certune._record.record import Move
from certune._search.parameters import Declared
from certune._search.sampler import proposals
from certune._search.trials import Candidate, Trials

_NEW = 6  # candidates in a round
_MOST_CANDIDATES = 1000
_FINAL_SHARE = 0.3  # of the budget, for the race among the best of all rounds
_MOST_FINALISTS = 24
_ERRORS = 2.5  # standard errors by which a candidate must trail to be dropped ahead of its turn
_IDLE_ROUNDS = 5


@dataclass
class Race:
    space: Declared
    trials: Trials
    clip: float
    seed: int
    leader: Candidate | None = None
    _rounds: int = 0

    method = "Racing"

    @property
    def moves(self) -> list[Move]:
        """Each candidate's loss, which is an estimate unless it met every instance."""
        estimates = self._estimates()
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
            self._round(self.leader, first)
            idle = idle + 1 if len(trials.candidates) == known else 0
        self.leader = self._final(default)
        return self.leader

    def _first_sample(self, budget: float) -> int:
        """More budget buys both more candidates and a better look at each."""
        return int(np.clip(math.sqrt(max(budget, 0) / len(self.space)) / 4, 1, self.trials.instances))

    def _round(self, leader: Candidate, first: int) -> None:
        trials, rng = self.trials, np.random.default_rng([self.seed, self._rounds])
        seen = [(each.values, loss) for each, loss in self._estimates().items()]
        seed = int(rng.integers(2**31))
        new = [trials.enter(each) for each in trials.step(lambda: proposals(self.space, seen, _NEW, seed))]
        # Each round has a sample of its own, so that no few instances steer the whole search.
        sample = rng.permutation(trials.instances)[: 4 * first]
        self._race(list(dict.fromkeys([leader, *new])), sample, first)
        estimates = self._estimates()
        self.leader = min(estimates, key=estimates.__getitem__)
        self._rounds += 1
        _progress.passing(f"Racing: {trials.made:,} evaluations, loss about {estimates[self.leader]:.4g}")

    def _final(self, default: Candidate) -> Candidate:
        trials, estimates = self.trials, self._estimates()
        ranked = sorted(estimates, key=estimates.__getitem__)
        order = np.random.default_rng([self.seed, self._rounds]).permutation(trials.instances)
        free = max(trials.left, 0)
        field = ranked[: int(np.clip(4 * free / trials.instances, 4, _MOST_FINALISTS))]
        first = free / (len(field) * (1 + math.log2(len(field)) / 2) / 1.3)
        return self._race(field, order, max(int(first), 1))

    def _race(self, field: list[Candidate], order: Ints, size: int) -> Candidate:
        """Successive halving, which also drops whoever clearly trails."""
        while len(field) > 1 and self.trials.cost(field, sample := order[:size]) <= self.trials.left:
            losses = np.minimum(self.trials.losses(field, sample), self.clip)
            ranks = np.argsort(losses.mean(axis=1), kind="stable")
            behind = losses - losses[ranks[0]]
            close = behind.mean(axis=1) <= _ERRORS * behind.std(axis=1) / math.sqrt(
                max(len(sample) - 1, 1e-9)
            )
            kept = 1 if size >= len(order) else -(-len(field) // 2)
            field, size = [field[at] for at in ranks if close[at]][:kept], 2 * size
        return field[0]

    def _estimates(self) -> dict[Candidate, float]:
        """Candidates meet different instances, so fit loss = candidate + instance by least squares."""
        met = [each for each in self.trials.candidates.values() if each.losses]
        counts = np.array([len(each.losses) for each in met])
        who = np.repeat(np.arange(len(met)), counts)
        where = np.unique([at for each in met for at in each.losses], return_inverse=True)[1]
        losses = np.minimum([loss for each in met for loss in each.losses.values()], self.clip)
        hardness, visits = np.zeros(where.max() + 1), np.bincount(where)
        for _ in range(20):
            means = np.bincount(who, losses - hardness[where]) / counts
            hardness = np.bincount(where, losses - means[who]) / (visits + 0.3)
        return dict(zip(met, means.tolist(), strict=True))
