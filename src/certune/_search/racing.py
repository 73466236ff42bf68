"""Iterated racing, for losses without gradients: new settings meet the best so far on small samples.

Nothing here enters a certificate, so its tests are heuristics and pay for no multiplicity.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from certune import _progress
from certune._arrays import Floats, Ints
from certune._search.cube import Cube
from certune._search.domain import Domain
from certune._search.parameters import Values
from certune._search.surrogate import MOST_MODELLED, UNUSUAL, Surrogate
from certune._search.trials import Candidate, Trials, key
from certune._store.record import Move

_NEW, _KEPT = 8, 2  # settings in a round, at most
_OPTIMISM = 2  # the most standard deviations by which the surrogate gives a setting the benefit of the doubt
_POINTS = 240  # at which it is searched
_ROUNDS = 24  # that a budget is spread over, unless each would meet every case
_MOST_CANDIDATES, _MOST_ENUMERATED = 2000, 100_000
_FEW = 8  # hyperparameters, among which a leap has a fair chance
_SAFE = 30  # of the best settings, which the surrogate never forgets
_IDLE_ROUNDS = 5
_FINAL_SHARE = 0.15
_SLACK = 2  # times the leader's seconds on a sample, after which a rival is stopped


@dataclass
class Race:
    domain: Domain
    trials: Trials
    seed: int
    floor: float = 0.0
    is_random: bool = False
    is_timed: bool = False
    """Whether losses are times, so that a run can be cut short."""
    leader: Candidate | None = None
    method: str = "Racing"
    _rounds: int = 0
    _variances: list[float] | None = None
    _ranked: Sequence[Candidate] = ()
    """Those that the surrogate knows, from the best down."""
    _latest: Sequence[Candidate] = ()
    _is_logarithmic: bool = False
    _is_listed: bool = False
    """Whether the first round has every setting, so that none is left to propose."""

    @cached_property
    def _cube(self) -> Cube:
        return Cube(self.domain)

    @property
    def moves(self) -> list[Move]:
        """Each setting's mean loss on the instances that it met."""
        count, clip = self.trials.instances, self.trials.clip
        met = [
            [min(loss, clip) for at, loss in each.losses.items() if at < count and at not in each.capped]
            for each in self.trials.tried
        ]
        return [Move(len(losses), True, [float(np.mean(losses))]) for losses in met if losses]

    def run(self, given: Sequence[Candidate]) -> Candidate:
        """The winner, which has met every instance. `given` are the default and any other settings to start from."""
        trials, count = self.trials, self.trials.instances
        self.leader, given = given[0], list(dict.fromkeys(given))
        budget = trials.made + trials.left + count
        listed = self.domain.everything(int(np.clip(budget / min(count, 4), 1, _MOST_ENUMERATED)))
        if listed and len(listed) * count <= budget:
            self.method = "A full search"
            cases = count * (int(min(budget / (len(listed) * count), 100)) if self.is_random else 1)
            return self._in_full([*given, *map(trials.enter, listed)], np.arange(cases))
        self._ranked, self._is_listed = given, bool(listed and len(listed) <= MOST_MODELLED)
        first = [*given, *map(trials.enter, listed if listed and self._is_listed else ())]
        # A budget of seconds is an estimate, which the final race may show to have been too low.
        while True:
            before, idle = trials.made, 0
            while idle < _IDLE_ROUNDS and len(trials.candidates) < _MOST_CANDIDATES and self._has_room:
                made = trials.made
                self._round(() if self._rounds else first)
                idle = idle + 1 if trials.made == made else 0
            self.leader = winner = self._final(given)
            if trials.made == before or trials.seconds == math.inf or not self._has_room:
                return winner

    @property
    def _budget(self) -> float:
        return max(self.trials.made + self.trials.left, 1)

    @property
    def _cases(self) -> int:
        """With few instances, a random loss must not be tuned to their seeds."""
        count = self.trials.instances
        return count * (int(np.clip(self._budget / (8 * count), 1, 1000)) if self.is_random else 1)

    @property
    def _new(self) -> int:
        """Settings in a round. With few hyperparameters, it pays to meet more instances instead."""
        return min(2 + len(self.domain.space), _NEW)

    @property
    def _size(self) -> int:
        """Of a round's first sample. More budget buys both more settings and a better look at each."""
        size = self._budget / (_ROUNDS * (self._new + _KEPT))
        size = max(min(size, 4 * (size / 4) ** 0.3), self._budget / _MOST_CANDIDATES)
        return int(np.clip(size, 2, self._cases))

    @property
    def _room(self) -> float:
        """What is left for rounds, once the finalists' runs on every instance are set aside."""
        trials, count = self.trials, self.trials.instances
        finalists = 1 + int(min(_FINAL_SHARE * self._budget / count, 3 * self._cases / count))
        known = sum(at < count for each in self._ranked[:finalists] for at in each.losses)
        return trials.left + min(count - finalists * count + known, known / finalists)

    @property
    def _has_room(self) -> bool:
        return self._room >= (_KEPT + 2) * min(self._size, 2)

    def _round(self, first: Sequence[Candidate]) -> None:
        trials, size, room = self.trials, self._size, self._room
        rng = np.random.default_rng([self.seed, self._rounds])
        new, hopeful = self._advice(0 if self._is_listed else self._new)
        old = first or [self._ranked[0], *hopeful[: _KEPT - 1 + self._new - len(new)]]
        field, end = list(dict.fromkeys([*old, *new])), trials.made + room
        order = self._sample(old, size, rng)
        size = int(np.clip(room / len(field), min(2, size), size))
        self._latest = field = field[: int(room / size)]
        for stage in range(1 if size < 4 else 2):
            if trials.made + trials.cost(field, sample := order[: size << stage]) > end:
                break
            means = self._means(field, sample, _SLACK)
            field = [field[at] for at in np.argsort(means, kind="stable")[: max(len(field) // 3, 2)]]
        self._rounds += 1
        _progress.passing(f"Racing: {trials.made:,} evaluations of {len(trials.candidates):,} settings")

    def _sample(self, old: Sequence[Candidate], size: int, rng: np.random.Generator) -> Ints:
        """The cases in a random order, so that no few steer the whole search, with the new ones first."""
        order = rng.permutation(self._cases)[: 50 * size]
        seen = [sum(at in each.losses for each in old) for at in order.tolist()]
        order = order[np.argsort(seen, kind="stable")]
        if not self._is_logarithmic:
            return order
        # Logarithms forgive a rare disaster, and the mean does not. So the cases on which settings lose
        # most come first, about as often as they weigh in the mean, unless every setting has lost the same there.
        known: dict[int, list[float]] = {}
        for each in self._ranked:
            for at, loss in each.losses.items():
                known.setdefault(at, []).append(min(loss, self.trials.clip) - self.floor)
        levels = np.array([sum(own) / len(own) for own in known.values()])
        is_open = [len(own) < 12 or min(own) < max(own) for own in known.values()]
        excess = np.maximum(levels - UNUSUAL * np.median(levels), 0) * is_open
        if not excess.any():
            return order
        count = min(rng.binomial(size, excess.sum() / levels.sum()), size // 2)
        heavy = rng.choice(list(known), count, p=excess / excess.sum())
        return np.array(list(dict.fromkeys([*heavy.tolist(), *order.tolist()])))

    def _means(self, field: Sequence[Candidate], sample: Ints, slack: float) -> Floats:
        """Clipped, and infinite for a setting that took `slack` times as long as the first."""
        trials, allowance = self.trials, math.inf
        if self.is_timed:
            allowance = slack * np.minimum(trials.losses(field[:1], sample), trials.clip).sum() or math.inf
        losses = trials.losses(field, sample, allowance)
        means: Floats = np.where(np.isinf(losses), math.inf, np.minimum(losses, trials.clip)).mean(axis=1)
        return means

    def _in_full(self, field: list[Candidate], cases: Ints) -> Candidate:
        """The least mean, and of equals the first."""
        field, trials = list(dict.fromkeys(field)), self.trials
        leader, size = field[0], 1 if self.is_timed else -(-1000 * trials.slots // len(cases))
        size = size if trials.seconds == math.inf else 1
        trials.losses([leader], cases)
        for start in range(1, len(field), size):
            some = [leader, *field[start : start + size]]
            if trials.cost(some, cases) > trials.left + trials.instances:  # the seconds have run out
                self.method = "A search in order"
                break
            self.leader = leader = some[int(self._means(some, cases, 1).argmin())]
        return leader

    def _final(self, given: Sequence[Candidate]) -> Candidate:
        """The favourites meet every instance in turn, while the budget lasts. Only their true means decide."""
        trials = self.trials
        cases = np.arange(int(np.clip(trials.left / 3, trials.instances, self._cases)))
        done: list[Candidate] = []

        def mean(each: Candidate) -> float:
            return (
                float(np.minimum(list(each.losses.values()), trials.clip).mean()) if each.losses else math.inf
            )

        while len(done) < 12:
            before = list(self._ranked)
            hopeful = self._advice(0)[1] * bool(done)  # a near copy of the first would be no test of it
            # Whatever the surrogate believes, a setting of the user's that has done better gets its turn.
            rivals = [each for each in given if done and mean(each) < mean(done[0])]
            waiting = [
                each for each in (*rivals, *hopeful[:8], *self._ranked[:12], *before[:4]) if each not in done
            ]
            costs = [trials.cost([*done[:1], each], cases) for each in waiting]
            most = trials.left + trials.instances if done else max(trials.left + trials.instances, min(costs))
            if not (within := [each for each, cost in zip(waiting, costs, strict=True) if cost <= most]):
                break
            pair = [*done[:1], within[0]]
            done.insert(0 if self._means(pair, cases, 1).argmin() else len(done), within[0])
            self._latest = done
        return done[0]

    def _advice(self, count: int) -> tuple[list[Candidate], list[Candidate]]:
        """Rank the settings anew. Returns `count` new ones, and the old ones that may yet prove best."""
        trials, rng = self.trials, np.random.default_rng([self.seed, self._rounds, 1])
        met = [each for each in dict.fromkeys([*self._ranked, *self._latest]) if each.losses]

        def compute() -> list[Any]:
            if len(met) < 3:
                order = list(range(len(met)))
                return [order, order[1:], self._proposals(None, met, count, rng), None, False]
            surrogate = Surrogate(self._cube, met, trials.clip, self.floor, self._variances)
            means = surrogate.means
            order, hopes = (
                np.argsort(each, kind="stable").tolist() for each in (means, means - surrogate.deviations)
            )
            # Only so many can be modelled. To forget the worst would be to try them again.
            others = sorted(order[_SAFE:], key=lambda at: -surrogate.leverages[at])
            forgotten = set(others[MOST_MODELLED - _SAFE :])
            order, hopes = ([at for at in each if at not in forgotten] for each in (order, hopes))
            new = self._proposals(surrogate, [met[at] for at in order], count, rng)
            hopes = [at for at in hopes if at != order[0]][: 4 * _NEW]
            return [order, hopes, new, surrogate.variances, surrogate.is_logarithmic]

        order, hopes, new, self._variances, self._is_logarithmic = trials.step(compute)
        self._ranked, cases = [met[at] for at in order], self._cases
        self.leader = self._ranked[0]
        return list(map(trials.enter, new)), [met[at] for at in hopes if len(met[at].losses) < cases]

    def _proposals(
        self, surrogate: Surrogate | None, ranked: list[Candidate], count: int, rng: np.random.Generator
    ) -> list[Values]:
        cube, found = self._cube, dict[tuple[Any, ...], Values]()

        def accepted(point: Floats, parent: Candidate) -> bool:
            name = key(setting := cube.setting(point, parent))
            known = self.trials.candidates.get(name)
            if name in found or (known and known.losses) or not self.domain.allows(setting):
                return False
            found[name] = setting
            return True

        if count and surrogate:
            ranks = np.minimum(rng.geometric(0.4, _POINTS) - 1, len(ranked) - 1)
            parents = [ranked[at] for at in ranks]
            points = cube.varied(parents, surrogate.favourites(), rng)
            means, deviations = (
                each[1:] for each in surrogate.predict(np.vstack([cube.point(ranked[0]), points]))
            )
            leaps = min(max(len(cube.options) - 1, 1), 3) if len(cube.options) <= _FEW else 1
            # Each has points of its own, so that they do not all make the same bet.
            shares = np.array_split(np.arange(_POINTS), count - leaps)
            for optimism, own in zip(np.linspace(0, _OPTIMISM, len(shares)), shares, strict=True):
                best = own[np.argsort((means - optimism * deviations)[own], kind="stable")]
                any(accepted(points[at], parents[at]) for at in best[:12])
        for _ in range(10 * count):
            if len(found) < count:
                accepted(cube.leap(ranked[0], rng), ranked[0])
        return list(found.values())
