"""Tuning a user's own objective: its budget, where it is evaluated, and which search suits it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from certune import _progress
from certune._arrays import Floats, Ints
from certune._data.objects import Item, ObjectReader, Objects
from certune._data.shards import Shard, Shards
from certune._errors import CertuneError, InputError
from certune._models.custom import history
from certune._models.custom.custom import Custom, code_of
from certune._models.custom.learned import CustomCriterion, CustomLearned
from certune._models.custom.portfolio import Columns, Portfolio, columns_of, described, encoded
from certune._models.learner import Learner, Searched, Tuned
from certune._models.tuning import Tuning, percentile
from certune._notices import Notice, advice, distinct
from certune._search.complements import Complements
from certune._search.descent import Descent
from certune._search.importance import importance
from certune._search.journal import Journal
from certune._search.racing import Race
from certune._search.rules import Rule
from certune._search.space import Space
from certune._search.trials import Asked, Candidate, Outcome, Trials
from certune._store.record import Diagnostics, Record
from certune._store.settings import Settings
from certune._wording import counted

if TYPE_CHECKING:
    from certune._models.custom.exhaustive import Exhaustive

_WATCHED = 8  # instances, to notice a loss that changes them
_TASKS_FOR_A_SLOT = 4


class CustomLearner(Learner):
    reader: ObjectReader
    accepts = ("evaluations", "seconds", "start", "prove", "portfolio")

    def __init__(self, custom: Custom, data: Any) -> None:
        self._custom, self.name = custom, custom.kind
        self.reader = custom.reader(data)
        # A run that a failure stopped can go on once `failure` is given.
        declared = custom.space, custom.default, custom.loss_range, custom.is_random
        rules = [each if isinstance(each, Rule) else code_of(each) for each in custom.domain.forbidden]
        self.identity = [custom.identity, repr((declared, rules)), code_of(custom.features)]

    @staticmethod
    def restored(model: Custom, record: Record) -> CustomLearned:
        return CustomLearned.of(model, record)

    def needs_pilot(self, settings: Settings) -> bool:
        has_bound = self._custom.structure is not None or settings.prove is not None
        return settings.clip is None and self._custom.ceiling == math.inf and has_bound

    def samples(self, tuning: Tuning) -> list[Shards]:
        return [tuning.instances.take(slice(_WATCHED))]

    def tune(self, tuning: Tuning) -> Tuned:
        custom, count = self._custom, len(tuning.instances)
        criterion = CustomCriterion(custom, tuning.settings.seed)
        starts = [custom.domain.checked(each, "start") for each in tuning.starts]
        exhaustive, portfolio = self._exhaustive(tuning), None
        watched: Objects = self.samples(tuning)[0].gather()
        has_gradients, advised = custom.inspect(watched.items[0])
        digests = [self.reader.digest(item.value) for item in watched.items]
        features = self._features(tuning.instances)
        _progress.stage(f"Tuning {custom.name} on {counted(count, 'instance')}")
        with _trials(criterion, tuning.threads, has_gradients, tuning.journal, tuning.instances) as trials:
            self._set_budget(trials, tuning)
            default = trials.enter(custom.default)
            trials.clip = self._fix_clip(trials, default, tuning)
            trials.warm_up(default)
            self._require_unchanged(trials, default, watched.items, digests)
            found, is_exact = exhaustive.search(trials) if exhaustive else ([], False)
            given = [default, *found, *map(trials.enter, starts)]
            spare = Complements.spare(trials) if features else 0
            trials.reserved += spare
            search, winner = (
                (Race(custom.domain, trials, 0), found[0])
                if is_exact
                else self._search(criterion, trials, tuning, given, has_gradients)
            )
            losses = trials.losses([winner], np.arange(count))[0]
            if features:
                trials.reserved -= spare + count
                winner, losses, portfolio = self._portfolio(trials, tuning, *features, advised)
            self._require_unchanged(trials, default, watched.items, digests)
        if tuning.clip is None:
            # A search that clipped could prefer a setting whose worst losses it does not see.
            low = custom.loss_range[0]
            tuning.clip = low + max(
                percentile(each - low) for each in (losses, np.array([*default.losses.values()]))
            )

        if len(trials.failures) == trials.made:
            raise CertuneError(f"Every evaluation failed. {trials.failures[0]}")
        if len(trials.tried) == 1 and not is_exact and not custom.domain.everything(1):
            advised.append(
                "The budget left room for no values but the default. Raise it, or use fewer instances."
            )
        tried = f"{counted(len(trials.tried), 'setting')} in {counted(trials.made, 'evaluation')}"
        notes = [exhaustive.note] if exhaustive and found else []
        notes += [f"{'The races' if portfolio else search.method} tried {tried}."] * (not is_exact)
        if capped := sum(run[3] == "capped" for run in trials.runs):
            notes.append(f"It cut short {counted(capped, 'run')} that could no longer win.")
        space = Space({name: custom.space[name] for name in winner.values})
        opened = partial(_trials, criterion, tuning.threads, False, Journal())
        diagnostics = exhaustive.diagnostics if exhaustive else Diagnostics({}, 0)
        return Tuned(
            CustomLearned(criterion, winner.values, custom.default, notes, portfolio),
            losses,
            [] if is_exact and diagnostics.curve else search.moves,
            distinct([*map(advice, advised), *_failure_notices(trials)]),
            Searched(criterion, space, space.alpha(winner.values)),
            lambda _: diagnostics,
            {} if portfolio else importance(custom.domain, trials, default, winner, criterion.floor),
            history.of_search(trials, tuning.instances.ids.to_series()),
            partial(exhaustive.covered, winner.values, opened) if exhaustive else None,
        )

    def _exhaustive(self, tuning: Tuning) -> "Exhaustive | None":
        if tuning.settings.prove is None:
            return None
        from certune._models.custom.exhaustive import Exhaustive

        return Exhaustive.of(self._custom, tuning)

    def _features(self, instances: Shards) -> tuple[Columns, Floats] | None:
        if (describe := self._custom.features) is None:
            return None
        parts, order = instances.each(lambda some, _: described(describe, some.items))
        rows = [row for part in parts for row in part]
        return (columns := columns_of([rows[at] for at in order])), encoded(rows, columns)[order]

    def _portfolio(
        self, trials: Trials, tuning: Tuning, columns: Columns, features: Floats, advised: list[str]
    ) -> tuple[Candidate, Floats, Portfolio]:
        """The best single setting, the selector's losses, and the selector."""
        custom, settings, everyone = self._custom, tuning.settings, np.arange(trials.instances)
        assert settings.portfolio
        if settings.evaluations is settings.seconds is None:
            trials.evaluations = (
                trials.made + trials.reserved + settings.portfolio * self._usual_budget(trials)
            )
        search = Complements(
            custom.domain,
            trials,
            features,
            settings.portfolio,
            settings.seed,
            custom.loss_range[0],
            tuning.threads,
        )
        (single, members, picks), selector = search.run()
        if search.races < settings.portfolio:
            advised.append(
                "The budget left too little room for a portfolio. Raise it, or use fewer instances."
            )
        shares = (np.bincount(picks, minlength=len(members)) / len(picks)).tolist()
        portfolio = Portfolio([each.values for each in members], shares, columns, selector)
        return single, trials.losses(members, everyone)[picks, everyone], portfolio

    def _usual_budget(self, trials: Trials) -> int:
        return (20 + 10 * len(self._custom.space)) * trials.instances

    def _search(
        self,
        criterion: CustomCriterion,
        trials: Trials,
        tuning: Tuning,
        given: list[Candidate],
        has_gradients: bool,
    ) -> tuple[Descent | Race, Candidate]:
        """The search that suits the loss, and its winner. `given` are the default and other values to start from."""
        custom, settings = self._custom, tuning.settings
        search: Descent | Race = Descent(criterion, trials, settings.seed)
        tuning.best_so_far = lambda: search.leader.values if search.leader else None
        if has_gradients and (winner := search.run(given)):
            return search, winner
        if settings.evaluations is settings.seconds is None:
            trials.evaluations = trials.made + trials.reserved + self._usual_budget(trials)
        search = Race(
            custom.domain, trials, settings.seed, criterion.floor, custom.is_random, custom.is_timed
        )
        return search, search.run(given)

    def _require_unchanged(
        self, trials: Trials, default: Candidate, items: Iterable[Item], digests: list[str]
    ) -> None:
        """A loss may fill a cache in its instance, but must then give the same again."""
        for at, (item, before) in enumerate(zip(items, digests, strict=True)):
            if at in default.losses and (now := self.reader.digest(item.value)) != before:
                digests[at] = now
                if not math.isclose(
                    trials.evaluate([(default.values, at, math.inf)])[0].loss,
                    default.losses[at],
                    rel_tol=1e-9,
                ):
                    raise InputError(
                        f"The loss changed the instance {item.name!r}, and gave another value for it the second "
                        "time. Work on a copy, and draw random numbers from a seed."
                    )

    def _set_budget(self, trials: Trials, tuning: Tuning) -> None:
        settings = tuning.settings
        trials.reserved += (3 if settings.portfolio else 2) * tuning.held_out
        trials.evaluations, trials.seconds = settings.evaluations or math.inf, settings.seconds or math.inf
        if trials.evaluations < (least := trials.reserved + tuning.pilot_size):
            raise InputError(
                f"evaluations={settings.evaluations:,} is too few: it takes {least:,} just to score one setting "
                "and the default on these instances. Allow more, or use fewer instances."
            )

    def _fix_clip(self, trials: Trials, default: Candidate, tuning: Tuning) -> float:
        """Infinite if H can wait for the search's end. Only a uniform bound needs it from the pilot."""
        low, high = self._custom.loss_range[0], self._custom.ceiling
        if tuning.clip is None and high == math.inf:
            if not self.needs_pilot(tuning.settings):
                return math.inf
            height = tuning.fix_clip(lambda: trials.losses([default], np.arange(tuning.pilot_size))[0] - low)
            tuning.clip = low + height
        tuning.clip = high if tuning.clip is None else min(tuning.clip, high)
        if tuning.clip <= low:
            raise InputError(f"clip must be above the least loss, {low:g}, not {tuning.clip:g}.")
        return tuning.clip


def _failure_notices(trials: Trials) -> list[Notice]:
    if not (failures := trials.failures):
        return []
    message = (
        f"{len(failures):,} of {counted(trials.made, 'tuning evaluation')} failed, and each counts as a loss of "
        f"{trials.failure:g}. {failures[0]}"
    )
    return [Notice.of("failures", message, share=len(failures) / trials.made)]


@contextmanager
def _trials(
    criterion: CustomCriterion, threads: int, gradient: bool, journal: Journal, instances: Shards
) -> Iterator[Trials]:
    """That evaluate the instances where they are kept."""
    count, failure = len(instances), criterion.custom.failure
    if instances.runner.is_remote:
        remote = partial(_on_cluster, criterion, instances, gradient)
        yield Trials(count, remote, journal, instances.runner.slots, count, failure=failure)
        return
    held = instances.gather()
    with criterion.custom.running(threads, gradient) as run:

        def evaluate(asked: Sequence[Asked]) -> list[Outcome]:
            return run(
                [criterion.job(values, held, at % count, at // count, cap) for values, at, cap in asked]
            )

        yield Trials(count, evaluate, journal, threads, count, failure=failure)


def _on_cluster(
    criterion: CustomCriterion, instances: Shards, gradient: bool, asked: Sequence[Asked]
) -> list[Outcome]:
    position = instances.position[[at % len(instances) for _, at, _ in asked]]
    own = [(values, at // len(instances), cap) for values, at, cap in asked]
    order, owner = np.argsort(position), np.searchsorted(instances.firsts, position, side="right") - 1
    size = -(-len(asked) // (_TASKS_FOR_A_SLOT * instances.runner.slots))
    used, starts = np.unique(owner[order], return_index=True)
    tasks = [
        (instances.shards[shard], position[some] - instances.firsts[shard], [own[at] for at in some])
        for shard, its in zip(used, np.split(order, starts[1:]), strict=True)
        for some in np.split(its, range(size, len(its), size))
    ]
    done = instances.runner.map(partial(_on_shard, criterion, gradient), *zip(*tasks, strict=True))
    outcomes = [each for some in done for each in some]
    return [outcomes[at] for at in np.argsort(order)]


def _on_shard(
    criterion: CustomCriterion, gradient: bool, shard: Shard, members: Ints, asked: list[Asked]
) -> list[Outcome]:
    """Here each setting comes with the number of its instance's repeat."""
    held: Any = shard.load()
    jobs = [criterion.job(each[0], held, at, *each[1:]) for at, each in zip(members, asked, strict=True)]
    with criterion.custom.running(1, gradient) as run:
        return run(jobs)
