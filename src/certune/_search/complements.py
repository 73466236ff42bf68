"""Settings that complement each other, and a selector among them. Nothing here enters a certificate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from certune import _progress
from certune._arrays import Floats, Ints
from certune._search.domain import Domain
from certune._search.journal import Journal
from certune._search.racing import Race
from certune._search.selector import Selector, greedy_portfolio
from certune._search.trials import Asked, Candidate, Outcome, Trials

_TREES, _TRIAL_TREES, _FOLDS = 100, 30, 5
_ERRORS = 2  # standard errors by which a selector must beat the best single setting
_SHARE = 0.7  # of the budget
_LEAST_RACE = 1.5  # evaluations for each instance: the winner alone takes one


class Chosen(NamedTuple):
    single: Candidate
    members: list[Candidate]
    picks: Ints
    """Each instance's member, by a selector that has not seen it."""


@dataclass
class Complements:
    """Each new setting is raced for what it adds to those before it, and then on its own instances."""

    domain: Domain
    trials: Trials
    features: Floats
    size: int
    seed: int
    floor: float
    threads: int
    races: int = 0

    @staticmethod
    def spare(trials: Trials) -> int:
        """The evaluations that the search for one setting must leave. Too few for a race would be wasted."""
        spare = _SHARE * trials.left
        return int(spare) if _LEAST_RACE * trials.instances <= spare < np.inf else 0

    def run(self) -> tuple[Chosen, Selector | None]:
        """A search for one setting has been run, and its winner has met every instance."""
        everyone = np.arange(self.trials.instances)
        found = [self._single()]
        for step in range(self.size):
            found += self._race(found[0], everyone, 2 * self.size - step, self._costs(found).min(axis=1))
        members, picks = self._chosen()[1:]
        for at, member in enumerate(members):
            self._race(member, everyone[picks == at], len(members) - at)
        if len((chosen := self._chosen()).members) == 1:
            return chosen, None
        return chosen, Selector.learn(
            self._costs(chosen.members), self.features, self.seed, self.threads, _TREES
        )

    def _costs(self, field: Sequence[Candidate]) -> Floats:
        return np.minimum(self.trials.losses(field, np.arange(self.trials.instances)), self.trials.clip).T

    def _complete(self) -> list[Candidate]:
        everyone = range(self.trials.instances)
        return [each for each in self.trials.tried if not any(map(each.lacks, everyone))]

    def _single(self) -> Candidate:
        return (pool := self._complete())[int(self._costs(pool).mean(axis=0).argmin())]

    def _chosen(self) -> Chosen:
        """The best single setting alone, unless a selector clearly beats it in a cross-validation."""
        pool, single = self._complete(), self._single()
        costs, alone = self._costs(pool), self._costs([single])[:, 0]
        best, most = Chosen(single, [single], np.zeros(len(costs), np.int64)), 0.0
        if len(costs) < 2 * _FOLDS:
            return best
        everyone, order = np.arange(len(costs)), greedy_portfolio(costs, 2 * self.size)
        # The first were good compromises, which later ones may have made needless.
        while len(order) > 1:
            if len(order) <= self.size:
                picks = self._cross_validated(costs[:, order])
                gains = alone - costs[:, order][everyone, picks]
                if gains.mean() > max(most, _ERRORS * gains.std() / len(gains) ** 0.5):
                    best, most = Chosen(single, [pool[at] for at in order], picks), gains.mean()
            without = ([at for at in order if at != gone] for gone in order)
            order = min(without, key=lambda rest: costs[:, rest].min(axis=1).mean())
        return best

    def _cross_validated(self, costs: Floats) -> Ints:
        folds, picks = np.arange(len(costs)) % _FOLDS, np.zeros(len(costs), np.int64)
        for own in (folds == fold for fold in range(_FOLDS)):
            selector = Selector.learn(costs[~own], self.features[~own], self.seed, 1, _TRIAL_TREES)
            picks[own] = selector.choose(self.features[own])
        return picks

    def _race(
        self, given: Candidate, some: Ints, remaining: int, ceilings: Floats | None = None
    ) -> list[Candidate]:
        """On `some` instances, with its part of what is left for the `remaining` races. The winner meets all."""
        trials, least = self.trials, _LEAST_RACE * self.trials.instances
        if trials.left < least or not len(some):
            return []
        self.races += 1
        _progress.stage(f"Racing for the portfolio, round {self.races}")

        def evaluate(asked: Sequence[Asked]) -> list[Outcome]:
            wanted = [(trials.enter(values), int(some[at])) for values, at, _ in asked]
            trials.complete(wanted)
            return [
                Outcome(each.losses[at] if ceilings is None else min(each.losses[at], ceilings[at]))
                for each, at in wanted
            ]

        budget = int(max(trials.left / remaining, least)) - (trials.instances - len(some))
        # With room for all at once, it asks in the same way whatever the clock says, as a checkpoint needs.
        own = Trials(len(some), evaluate, Journal(), 10**6, len(some), budget, clip=trials.clip)
        own.warm_up(own.enter(given.values))
        race = Race(self.domain, own, self.seed + self.races, self.floor)
        winner = trials.enter(race.run([own.enter(given.values)]).values)
        self._costs([winner])
        return [winner]
