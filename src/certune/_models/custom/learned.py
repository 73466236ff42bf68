"""The tuned values of a user's own objective, with the default as their baseline."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from certune._arrays import Floats
from certune._data.objects import Item, ObjectReader, Objects
from certune._design.family import FoldScores
from certune._errors import InputError
from certune._models.custom.custom import NEEDS_FEATURES, Custom, Job, run_seed
from certune._models.custom.portfolio import Portfolio
from certune._models.learned import Complexity, Learned, Saved
from certune._models.learner import RunScores
from certune._search.criterion import Criterion, Losses, Warm
from certune._search.parameters import Choice, Range, Values
from certune._search.space import Space
from certune._search.trials import key
from certune._store.record import Description, Record
from certune._store.settings import DataSettings
from certune._store.view import plain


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
        values = self.space.values(alpha)
        with self.custom.running(1) as run:
            outcomes = run([self.job(values, state, at) for at in range(len(state))])
        return Losses(np.array([each.loss for each in outcomes]))

    def job(self, values: Values, instances: Objects, at: int, repeat: int = 0, cap: float = np.inf) -> Job:
        item, is_random = instances.items[at], self.custom.is_random
        seed = run_seed(self.seed, item.name, instances.hashes[at, 0], repeat) if is_random else None
        return Job(values, item, seed, cap)


@dataclass(frozen=True)
class CustomLearned(Learned):
    criterion: CustomCriterion
    values: Values
    default: Values
    notes: Sequence[str] = ()
    portfolio: Portfolio | None = None
    """With one, `values` are the best single setting."""

    @classmethod
    def of(cls, custom: Custom, record: Record) -> Self:
        criterion = CustomCriterion(custom, record.settings.seed)
        declared = dict(record.learned)
        saved = declared.pop("portfolio", None)
        if record.model != criterion.name or declared != _declared(custom):
            raise InputError(
                f"The result is of a {record.model} with another space, loss_range, failure or random. Give "
                f"the same again: {declared}."
            )
        checked = partial(custom.domain.checked, role="result")
        alpha, default = checked(record.alpha), checked(record.baselines["default"])
        return cls(criterion, alpha, default, (), saved and Portfolio.restored(saved, checked))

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
            title=f"{'A portfolio for the' if self.portfolio else 'The'} {self.criterion.name} {custom.name!r}",
            parameter="best single setting" if self.portfolio else "hyperparameter",
            baselines={"default": "the default"}
            | ({"best_single": "the best single setting"} if self.portfolio else {}),
            linear_scale=[
                name for name, each in custom.space.items() if isinstance(each, Range) and not each.log
            ],
            notes=list(self.notes),
        )

    def saved(self) -> Saved:
        own = {"portfolio": self.portfolio.saved()} if self.portfolio else {}
        return Saved(
            None, baselines={"default": self.default}, learned=_declared(self.criterion.custom) | own
        )

    def reader(self, data: Any, before: DataSettings) -> ObjectReader:
        return self.criterion.custom.reader(data)

    def score(self, batch: Objects, methods: Sequence[str]) -> dict[str, FoldScores]:
        return self.score_all(methods, (), batch, 1)[0]

    def score_all(
        self, methods: Sequence[str], given: Sequence[str], instances: Any, threads: int
    ) -> list[dict[str, FoldScores]]:
        """No run is cut short, and methods that have the same values for an instance share one."""
        count, criterion = len(instances), self.criterion
        settings = {"default": [self.default] * count, "best_single": [self.values] * count}
        settings["tuned"] = self.chosen(instances.items)
        jobs = {
            (at, key(settings[name][at])): criterion.job(settings[name][at], instances, at)
            for at in range(count)
            for name in methods
        }
        with criterion.custom.running(threads) as run:
            outcomes = dict(zip(jobs, run(list(jobs.values())), strict=True))
        scores: dict[str, FoldScores] = {}
        for name in methods:
            own = [outcomes[at, key(values)] for at, values in enumerate(settings[name])]
            scores[name] = made = RunScores(np.array([each.loss for each in own]))
            made.failures = [each.failure for each in own if each.failure]
        return [scores]

    def chosen(self, items: Sequence[Item]) -> list[Values]:
        if not self.portfolio:
            return [self.values] * len(items)
        if (describe := self.criterion.custom.features) is None:
            raise InputError(NEEDS_FEATURES)
        return self.portfolio.choose(describe, items)

    def complexity(self, train_rows: int, validation_rows: int) -> Complexity | None:
        structure = self.criterion.custom.structure
        scope = "This rests on the stated structure, which certune cannot check."
        return None if structure is None or self.portfolio else Complexity(structure, scope=scope)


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
