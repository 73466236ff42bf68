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
from certune._models.custom.custom import Custom
from certune._models.custom.learned import CustomCriterion, CustomLearned, failure_notices
from certune._models.custom.worker import reseed
from certune._models.learner import Learner, Searched, Tuned
from certune._models.tuning import Tuning, percentile
from certune._notices import advice, distinct
from certune._search.descent import Descent
from certune._search.parameters import Values
from certune._search.racing import Race
from certune._search.trials import Candidate, Evaluate, Outcome, Trials
from certune._store.record import Record
from certune._store.settings import Settings
from certune._wording import counted

_WATCHED = 8  # instances, to notice a loss that changes them
_TASKS_FOR_A_SLOT = 4


class CustomLearner(Learner):
    reader: ObjectReader
    accepts = ("evaluations", "seconds")

    def __init__(self, custom: Custom, data: Any) -> None:
        self._custom, self.name = custom, custom.kind
        self.reader = custom.reader(data)
        low, high = custom.loss_range
        # A run that a failure stopped can go on once `failure` is given, unless that moves H.
        failure = custom.failure if high == math.inf else None
        self.identity = [custom.identity, repr((custom.space, custom.default, low, high, failure))]

    @staticmethod
    def restored(model: Custom, record: Record) -> CustomLearned:
        return CustomLearned.of(model, record)

    def needs_pilot(self, settings: Settings) -> bool:
        return (
            settings.clip is None
            and self._custom.loss_range[1] == math.inf
            and self._custom.structure is not None
        )

    def samples(self, tuning: Tuning) -> list[Shards]:
        return [tuning.instances.take(slice(_WATCHED))]

    def tune(self, tuning: Tuning) -> Tuned:
        custom, criterion, count = self._custom, CustomCriterion(self._custom), len(tuning.instances)
        watched: Objects = self.samples(tuning)[0].gather()
        has_gradients, advised = custom.inspect(watched.items[0])
        digests = [self.reader.digest(item.value) for item in watched.items]
        _progress.stage(f"Tuning {custom.name} on {counted(count, 'instance')}")
        with _evaluating(custom, tuning.instances, tuning.threads, has_gradients) as (evaluate, slots):
            trials = Trials(
                count, evaluate, tuning.journal, slots, count + 2 * tuning.held_out, failure=custom.failure
            )
            self._set_budget(trials, tuning)
            default = trials.enter(custom.default)
            clip = self._fix_clip(trials, default, tuning)
            self._require_unchanged(trials, default, watched.items, digests)
            search: Descent | Race = Descent(criterion, trials, clip, tuning.settings.seed)
            tuning.best_so_far = lambda: search.leader.values if search.leader else None
            if not (has_gradients and (winner := search.run(default))):
                if tuning.settings.evaluations is tuning.settings.seconds is None:
                    trials.evaluations = trials.made + trials.reserved + (20 + 10 * len(custom.space)) * count
                search = Race(custom.space, trials, clip, tuning.settings.seed)
                winner = search.run(default)
            losses = trials.losses([winner], np.arange(count))[0]
            self._require_unchanged(trials, default, watched.items, digests)
        if (
            tuning.clip is None
        ):  # a search that clipped could prefer a setting whose worst losses it does not see
            low = custom.loss_range[0]
            tuning.clip = low + max(
                percentile(each - low) for each in (losses, np.array([*default.losses.values()]))
            )

        if len(trials.failures) == trials.made:
            raise CertuneError(f"Every evaluation failed. {trials.failures[0]}")
        notices = [*map(advice, advised), *failure_notices(trials.failures, trials.made, "tuning", custom)]
        if len(trials.candidates) == 1:
            notices.append(
                advice(
                    "The budget left room for no values but the default. Raise it, or use fewer instances."
                )
            )
        tried = f"{counted(len(trials.candidates), 'setting')} in {counted(trials.made, 'evaluation')}"
        space, note = criterion.space, f"{search.method} tried {tried}."
        searched = Searched(criterion, space, space.alpha(winner.values))
        learned = CustomLearned(criterion, space.values(searched.alpha), custom.default, [note])
        return Tuned(learned, losses, search.moves, distinct(notices), searched)

    def _require_unchanged(
        self, trials: Trials, default: Candidate, items: Iterable[Item], digests: list[str]
    ) -> None:
        """A loss may fill a cache in its instance, but must then give the same again."""
        for at, (item, before) in enumerate(zip(items, digests, strict=True)):
            if at in default.losses and (now := self.reader.digest(item.value)) != before:
                digests[at] = now
                if not math.isclose(
                    trials.evaluate([(default.values, at)])[0].loss, default.losses[at], rel_tol=1e-9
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
        low, high = self._custom.loss_range
        if tuning.clip is None and high == math.inf:
            if self._custom.structure is None:
                return math.inf
            height = tuning.fix_clip(lambda: trials.losses([default], np.arange(tuning.pilot_size))[0] - low)
            tuning.clip = max(low + height, low if trials.failure is None else trials.failure)
        tuning.clip = high if tuning.clip is None else min(tuning.clip, high)
        if tuning.clip <= low:
            raise InputError(f"clip must be above the least loss, {low:g}, not {tuning.clip:g}.")
        return tuning.clip


@contextmanager
def _evaluating(
    custom: Custom, instances: Shards, threads: int, gradient: bool
) -> Iterator[tuple[Evaluate, int]]:
    """A way to evaluate the instances where they are kept, and how many it takes at once."""
    if instances.runner.is_remote:
        yield partial(_on_cluster, custom, instances, gradient), instances.runner.slots
        return
    items = instances.gather().items
    with custom.running(threads, gradient) as run:
        yield (lambda pairs: run([(values, items[at]) for values, at in pairs])), threads


def _on_cluster(
    custom: Custom, instances: Shards, gradient: bool, pairs: Sequence[tuple[Values, int]]
) -> list[Outcome]:
    position = instances.position[[at for _, at in pairs]]
    order, owner = np.argsort(position), np.searchsorted(instances.firsts, position, side="right") - 1
    size = -(-len(pairs) // (_TASKS_FOR_A_SLOT * instances.runner.slots))
    used, starts = np.unique(owner[order], return_index=True)
    tasks = [
        (instances.shards[shard], position[some] - instances.firsts[shard], [pairs[at][0] for at in some])
        for shard, own in zip(used, np.split(order, starts[1:]), strict=True)
        for some in np.split(own, range(size, len(own), size))
    ]
    done = instances.runner.map(partial(_on_shard, custom, gradient), *zip(*tasks, strict=True))
    outcomes = [each for some in done for each in some]
    return [outcomes[at] for at in np.argsort(order)]


def _on_shard(
    custom: Custom, gradient: bool, shard: Shard, members: Ints, settings: list[Values]
) -> list[Outcome]:
    reseed(getattr(custom, "loss", None))
    with custom.running(1, gradient) as run:
        return run(list(zip(settings, shard.load().items[members], strict=True)))
