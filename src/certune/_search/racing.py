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
from certune._search.surrogate import MOST_MODELLED, Surrogate
from certune._search.trials import Candidate, Trials, key
from certune._store.record import Move

_NEW, _KEPT = 8, 2  # settings in a round
_OPTIMISM = (0, 0.5, 1, 1, 1.5, 2, 2.5)  # in standard deviations, for each of the surrogate's settings
_POINTS = 280  # at which it is searched
_ROUNDS = 24  # that a budget is spread over, unless each would meet every case
_MOST_CANDIDATES, _MOST_ENUMERATED = 2000, 100_000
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
        self._ranked = given
        if listed and len(listed) <= MOST_MODELLED:
            self._ranked = list(dict.fromkeys([*given, *map(trials.enter, listed)]))
        first = self._ranked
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
    def _size(self) -> int:
        """Of a round's first sample. More budget buys both more settings and a better look at each."""
        size = self._budget / (_ROUNDS * (_NEW + _KEPT))
        return int(np.clip(size if size < 4 else 4 * (size / 4) ** 0.6, 2, self._cases))

    @property
    def _has_room(self) -> bool:
        trials = self.trials
        kept = _FINAL_SHARE * self._budget
        kept = min(kept, 6 * self._cases) if kept >= trials.instances else 0
        return trials.left - kept >= (_KEPT + 2) * min(self._size, 2)

    def _round(self, first: Sequence[Candidate]) -> None:
        trials, size = self.trials, self._size
        rng = np.random.default_rng([self.seed, self._rounds])
        new = self._advice(_NEW)
        field = list(dict.fromkeys([*(first or self._ranked[:_KEPT]), *new]))
        # Each round has a sample of its own, so that no few instances steer the whole search.
        order = rng.permutation(self._cases)
        order = order[
            np.argsort([at in field[0].losses for at in order[: 50 * size].tolist()], kind="stable")
        ]
        size = int(np.clip(trials.left / len(field), min(2, size), size))
        field = field[: int(trials.left / size)]
        for stage in range(1 if size < 4 else 3):
            if trials.cost(field, sample := order[: size << stage]) > trials.left:
                break
            means = self._means(field, sample, _SLACK)
            field = [field[at] for at in np.argsort(means, kind="stable")[: max(len(field) // 3, 2)]]
        self._rounds += 1
        _progress.passing(f"Racing: {trials.made:,} evaluations of {len(trials.candidates):,} settings")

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
        trials, cases = self.trials, np.arange(self.trials.instances)
        done: list[Candidate] = []

        def mean(each: Candidate) -> float:
            return (
                float(np.minimum(list(each.losses.values()), trials.clip).mean()) if each.losses else math.inf
            )

        while len(done) < 12:
            self._advice(0)
            # Whatever the surrogate believes, a setting of the user's that has done better gets its turn.
            rivals = [each for each in given if done and mean(each) < mean(done[0])]
            waiting = [each for each in (*rivals, *self._ranked) if each not in done]
            room = trials.left + trials.instances
            if done and trials.left >= 3 * self._cases:
                cases = np.arange(self._cases)
            within = [
                each for each in waiting[:8] if not done or trials.cost([*done[:1], each], cases) <= room
            ]
            if not within:
                break
            pair = [*done[:1], within[0]]
            done.insert(0 if self._means(pair, cases, 1).argmin() else len(done), within[0])
        return done[0]

    def _advice(self, count: int) -> list[Candidate]:
        """Rank the settings anew, and propose `count` more."""
        trials, rng = self.trials, np.random.default_rng([self.seed, self._rounds, 1])
        everyone = list(trials.candidates.values())

        def compute() -> list[Any]:
            known = set(self._ranked)
            met = [each for each in self._ranked if each.losses]
            fresh = [each for each in everyone[-4 * MOST_MODELLED :] if each.losses and each not in known]
            fresh = (
                [each for each in fresh if each.number > max(old.number for old in known)] if known else fresh
            )
            met = (met[: max(MOST_MODELLED - len(fresh), _KEPT)] + fresh)[: 2 * MOST_MODELLED]
            if len(met) < 3:
                return [[each.number for each in met], self._proposals(None, met, count, rng), None]
            surrogate = Surrogate(self._cube, met, trials.clip, self.floor, self._variances)
            order = np.argsort(surrogate.means, kind="stable").tolist()
            if count:  # the leader's rival is the one that is most likely to be better after all
                hopes = surrogate.means - surrogate.deviations
                order.insert(1, order.pop(1 + int(hopes[order[1:]].argmin())))
            met = [met[at] for at in order]
            return [
                [each.number for each in met],
                self._proposals(surrogate, met, count, rng),
                surrogate.variances,
            ]

        order, new, self._variances = trials.step(compute)
        self._ranked = [everyone[at] for at in order]
        self.leader = self._ranked[0]
        return list(map(trials.enter, new))

    def _proposals(
        self, surrogate: Surrogate | None, ranked: list[Candidate], count: int, rng: np.random.Generator
    ) -> list[Values]:
        cube, found = self._cube, dict[tuple[Any, ...], Values]()

        def accepted(point: Floats, parent: Candidate) -> bool:
            name = key(setting := cube.setting(point, parent))
            if (
                is_new := name not in found
                and name not in self.trials.candidates
                and self.domain.allows(setting)
            ):
                found[name] = setting
            return is_new

        if count and surrogate:
            ranks = np.minimum(rng.geometric(0.4, _POINTS) - 1, len(ranked) - 1)
            parents = [ranked[at] for at in ranks]
            points = cube.varied(parents, surrogate.favourites(), rng)
            means, deviations = (
                each[1:] for each in surrogate.predict(np.vstack([cube.point(ranked[0]), points]))
            )
            # Each has points of its own, so that they do not all make the same bet.
            for optimism, own in zip(_OPTIMISM, np.split(np.arange(_POINTS), len(_OPTIMISM)), strict=True):
                best = own[np.argsort((means - optimism * deviations)[own], kind="stable")]
                any(accepted(points[at], parents[at]) for at in best)
        for _ in range(20 * count):
            if len(found) < count:
                accepted(cube.leap(ranked[0], rng), ranked[0])
        return list(found.values())
