"""Tuning a user's own objective: its budget, where it is evaluated, and which search suits it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from certune import _progress
from certune._arrays import Ints
from certune._data.objects import Item, ObjectReader, Objects
from certune._data.shards import Shard, Shards
from certune._errors import CertuneError, InputError
from certune._models.custom import history
from certune._models.custom.custom import Custom, code_of
from certune._models.custom.learned import CustomCriterion, CustomLearned, failure_notices
from certune._models.learner import Learner, Searched, Tuned
from certune._models.tuning import Tuning, percentile
from certune._notices import advice, distinct
from certune._search.descent import Descent
from certune._search.importance import importance
from certune._search.racing import Race
from certune._search.rules import Rule
from certune._search.space import Space
from certune._search.trials import Asked, Candidate, Evaluate, Outcome, Trials
from certune._store.record import Record
from certune._store.settings import Settings
from certune._wording import counted

_WATCHED = 8  # instances, to notice a loss that changes them
_TASKS_FOR_A_SLOT = 4


class CustomLearner(Learner):
    reader: ObjectReader
    accepts = ("evaluations", "seconds", "start")

    def __init__(self, custom: Custom, data: Any) -> None:
        self._custom, self.name = custom, custom.kind
        self.reader = custom.reader(data)
        # A run that a failure stopped can go on once `failure` is given.
        declared = custom.space, custom.default, custom.loss_range, custom.is_random
        rules = [each if isinstance(each, Rule) else code_of(each) for each in custom.domain.forbidden]
        self.identity = [custom.identity, repr((declared, rules))]

    @staticmethod
    def restored(model: Custom, record: Record) -> CustomLearned:
        return CustomLearned.of(model, record)

    def needs_pilot(self, settings: Settings) -> bool:
        return (
            settings.clip is None and self._custom.ceiling == math.inf and self._custom.structure is not None
        )

    def samples(self, tuning: Tuning) -> list[Shards]:
        return [tuning.instances.take(slice(_WATCHED))]

    def tune(self, tuning: Tuning) -> Tuned:
        custom, count = self._custom, len(tuning.instances)
        criterion = CustomCriterion(custom, tuning.settings.seed)
        starts = [custom.domain.checked(each, "start") for each in tuning.starts]
        watched: Objects = self.samples(tuning)[0].gather()
        has_gradients, advised = custom.inspect(watched.items[0])
        digests = [self.reader.digest(item.value) for item in watched.items]
        _progress.stage(f"Tuning {custom.name} on {counted(count, 'instance')}")
        with _evaluating(criterion, tuning.instances, tuning.threads, has_gradients) as (evaluate, slots):
            trials = Trials(
                count, evaluate, tuning.journal, slots, count + 2 * tuning.held_out, failure=custom.failure
            )
            self._set_budget(trials, tuning)
            default = trials.enter(custom.default)
            trials.clip = self._fix_clip(trials, default, tuning)
            trials.warm_up(default)
            self._require_unchanged(trials, default, watched.items, digests)
            given = [default, *map(trials.enter, starts)]
            search, winner = self._search(criterion, trials, tuning, given, has_gradients)
            losses = trials.losses([winner], np.arange(count))[0]
            self._require_unchanged(trials, default, watched.items, digests)
        if tuning.clip is None:
            # A search that clipped could prefer a setting whose worst losses it does not see.
            low = custom.loss_range[0]
            tuning.clip = low + max(
                percentile(each - low) for each in (losses, np.array([*default.losses.values()]))
            )

        if len(trials.failures) == trials.made:
            raise CertuneError(f"Every evaluation failed. {trials.failures[0]}")
        notices = [*map(advice, advised), *failure_notices(trials.failures, trials.made, "tuning", custom)]
        if len(trials.tried) == 1 and not custom.domain.everything(1):
            notices.append(
                advice(
                    "The budget left room for no values but the default. Raise it, or use fewer instances."
                )
            )
        tried = f"{counted(len(trials.tried), 'setting')} in {counted(trials.made, 'evaluation')}"
        notes = [f"{search.method} tried {tried}."]
        if capped := sum(run[3] == "capped" for run in trials.runs):
            notes.append(f"It cut short {counted(capped, 'run')} that could no longer win.")
        space = Space({name: custom.space[name] for name in winner.values})
        return Tuned(
            CustomLearned(criterion, winner.values, custom.default, notes),
            losses,
            search.moves,
            distinct(notices),
            Searched(criterion, space, space.alpha(winner.values)),
            importance=importance(custom.domain, trials, default, winner, criterion.floor),
            runs=history.of_search(trials, tuning.instances.ids.to_series()),
        )

    def _search(
        self,
        criterion: CustomCriterion,
        trials: Trials,
        tuning: Tuning,
        given: list[Candidate],
        has_gradients: bool,
    ) -> tuple[Descent | Race, Candidate]:
        """The search that suits the loss, and its winner. `given` are the default and the user's starts."""
        custom, settings = self._custom, tuning.settings
        search: Descent | Race = Descent(criterion, trials, settings.seed)
        tuning.best_so_far = lambda: search.leader.values if search.leader else None
        if has_gradients and (winner := search.run(given)):
            return search, winner
        if settings.evaluations is settings.seconds is None:
            trials.evaluations = (
                trials.made + trials.reserved + (20 + 10 * len(custom.space)) * trials.instances
            )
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
            if self._custom.structure is None:
                return math.inf
            height = tuning.fix_clip(lambda: trials.losses([default], np.arange(tuning.pilot_size))[0] - low)
            tuning.clip = low + height
        tuning.clip = high if tuning.clip is None else min(tuning.clip, high)
        if tuning.clip <= low:
            raise InputError(f"clip must be above the least loss, {low:g}, not {tuning.clip:g}.")
        return tuning.clip


@contextmanager
def _evaluating(
    criterion: CustomCriterion, instances: Shards, threads: int, gradient: bool
) -> Iterator[tuple[Evaluate, int]]:
    """A way to evaluate the instances where they are kept, and how many it takes at once."""
    if instances.runner.is_remote:
        yield partial(_on_cluster, criterion, instances, gradient), instances.runner.slots
        return
    held, count = instances.gather(), len(instances)
    with criterion.custom.running(threads, gradient) as run:

        def evaluate(asked: Sequence[Asked]) -> list[Outcome]:
            return run(
                [criterion.job(values, held, at % count, at // count, cap) for values, at, cap in asked]
            )

        yield evaluate, threads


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
