"""The tuned values of a user's own objective, with the default as their baseline."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from certune import _progress
from certune._arrays import Floats
from certune._data.objects import ObjectReader, Objects
from certune._design.family import FoldScores
from certune._errors import InputError
from certune._models.custom.custom import Custom, Job, run_seed
from certune._models.learned import Complexity, Learned, Saved
from certune._notices import Notice
from certune._search.criterion import Criterion, Losses, Warm
from certune._search.parameters import Choice, Range, Values
from certune._search.space import Space
from certune._store.record import Description, Record
from certune._store.settings import DataSettings
from certune._store.view import plain
from certune._wording import counted


@dataclass(frozen=True)
class CustomCriterion(Criterion):
    custom: Custom
    seed: int = 0

    @property
    def floor(self) -> float:  # type: ignore[override]
        return self.custom.loss_range[0]

    @property
    def name(self) -> str:
        return self.custom.kind

    @cached_property
    def space(self) -> Space:
        return Space(self.custom.space)

    def batches(self, instances: Objects) -> Iterable[Objects]:
        return [instances]

    def prepare(self, batch: Objects) -> Objects:
        return batch

    def evaluate(self, state: Objects, alpha: Floats, warm: Warm) -> Losses:
        return Losses(self.losses(state, [self.space.values(alpha)], 1)[0])

    def job(self, values: Values, instances: Objects, at: int, repeat: int = 0, cap: float = np.inf) -> Job:
        item, is_random = instances.items[at], self.custom.is_random
        seed = run_seed(self.seed, item.name, instances.hashes[at, 0], repeat) if is_random else None
        return Job(values, item, seed, cap)

    def losses(self, instances: Objects, settings: Sequence[Values], threads: int) -> Floats:
        """(settings, instances). No run is cut short."""
        with self.custom.running(threads) as run:
            jobs = [self.job(values, instances, at) for at in range(len(instances)) for values in settings]
            outcomes = run(jobs)
        failures = [each.failure for each in outcomes if each.failure]
        for notice in failure_notices(failures, len(outcomes), "held-out", self.custom):
            _progress.warn(notice)
        return np.array([each.loss for each in outcomes]).reshape(-1, len(settings)).T


def failure_notices(failures: Sequence[str], made: int, whose: str, custom: Custom) -> list[Notice]:
    if not failures:
        return []
    message = (
        f"{len(failures):,} of {counted(made, f'{whose} evaluation')} failed, and each counts as a loss of "
        f"{custom.failure:g}. {failures[0]}"
    )
    return [Notice.of("failures", message, share=len(failures) / made)]


@dataclass(frozen=True)
class CustomLearned(Learned):
    criterion: CustomCriterion
    values: Values
    default: Values
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, custom: Custom, record: Record) -> Self:
        criterion = CustomCriterion(custom, record.settings.seed)
        if record.model != criterion.name or record.learned != _declared(custom):
            raise InputError(
                f"The result is of a {record.model} with another space, loss_range, failure or random. Give "
                f"the same again: {record.learned}."
            )
        alpha, default = (
            custom.domain.checked(each, "result") for each in (record.alpha, record.baselines["default"])
        )
        return cls(criterion, alpha, default)

    @property
    def name(self) -> str:
        return self.criterion.name

    @property
    def alpha(self) -> Values:
        return dict(self.values)

    @property
    def floor(self) -> float:
        return self.criterion.floor

    def batches(self, instances: Objects) -> Iterable[Objects]:
        return [instances]

    def describe(self, tuning_instances: int) -> Description:
        custom = self.criterion.custom
        return Description(
            title=f"The {self.criterion.name} {custom.name!r}",
            baselines={"default": "the default"},
            linear_scale=[
                name for name, each in custom.space.items() if isinstance(each, Range) and not each.log
            ],
            notes=list(self.notes),
        )

    def saved(self) -> Saved:
        return Saved(None, baselines={"default": self.default}, learned=_declared(self.criterion.custom))

    def reader(self, data: Any, before: DataSettings) -> ObjectReader:
        return self.criterion.custom.reader(data)

    def score(self, batch: Objects, methods: Sequence[str]) -> dict[str, FoldScores]:
        return self.score_all(methods, (), batch, 1)[0]

    def score_all(
        self, methods: Sequence[str], given: Sequence[str], instances: Any, threads: int
    ) -> list[dict[str, FoldScores]]:
        settings = {"tuned": self.values, "default": self.default}
        different = (
            [self.default] if settings["tuned"] == self.default else [settings[name] for name in methods]
        )
        losses = self.criterion.losses(instances, different, threads)
        return [{name: FoldScores(losses[different.index(settings[name])]) for name in methods}]

    def complexity(self, train_rows: int, validation_rows: int) -> Complexity | None:
        structure = self.criterion.custom.structure
        scope = "This rests on the stated structure, which certune cannot check."
        return None if structure is None else Complexity(structure, scope=scope)


def _declared(custom: Custom) -> dict[str, Any]:
    space = {
        name: (
            {"options": list(each.options)}
            if isinstance(each, Choice)
            else {"low": each.low, "high": each.high, "log": each.log, "integer": each.integer}
        )
        | (plain({"when": each.when.tree}) if each.when else {})
        for name, each in custom.space.items()
    }
    low, high = custom.loss_range
    return {
        "space": space,
        "loss_range": [low, high if high < np.inf else None],
        "failure": custom.failure,
    } | ({"random": True} if custom.is_random else {})
