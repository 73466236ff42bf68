"""A tuned hierarchical model, with its three baselines."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl

from certune import theory
from certune._arrays import Floats, Ints
from certune._data.dataset import Dataset, Selection
from certune._data.instance_set import InstanceSet
from certune._design.old_families import FAMILIES
from certune._models.learner import Complexity, FoldScores, Saved
from certune._models.mixed import pooled, structure
from certune._models.mixed.encoding import Encoding
from certune._models.mixed.fitting import batches, require_solved
from certune._models.mixed.options import Options
from certune._models.mixed.population import Learned
from certune._models.mixed.posteriors import Posteriors
from certune._models.mixed.scoring import Scoring, alone
from certune._models.rows import RowSolution
from certune._search.criterion import Criterion, Losses, Warm
from certune._search.space import Fixed, Space
from certune._store.record import Description, Record

NAME = "hierarchical"
BASELINES = {
    "start": "the marginal likelihood's prior",
    "per_instance": "each instance alone",
    "pooled": "one pooled model",
}


@dataclass(frozen=True)
class HierarchicalProblem(Criterion):
    """The prior has a search of its own, so here it is fixed. The space holds a summary of it."""

    encoding: Encoding
    learned: Learned

    @property
    def name(self) -> str:
        return NAME

    @cached_property
    def space(self) -> Space:
        """Each group's penalty: the noise's variance over its coefficients' mean variance."""
        prior, by_group = self.learned.prior, dict[str, list[float]]()
        names = structure.group_names(self.encoding, self.learned.trees is not None)
        for name, variance in zip(names, (*np.diag(prior.covariance), *prior.variances), strict=True):
            if name is not None:
                by_group.setdefault(name, []).append(variance)
        values = {name: float(1 / np.mean(each)) for name, each in by_group.items()}
        others = {"(dispersion)": prior.dispersion, "(decay)": prior.decay}
        values |= {name: each for name, each in others.items() if each}
        return Space({name: Fixed(each) for name, each in values.items()})

    def batches(self, instances: Dataset) -> Iterable[Dataset]:
        return batches(self.encoding, instances)

    def prepare(self, batch: Dataset, parts: Ints | None = None) -> Scoring:
        """`parts` are for instances that the trees were grown on."""
        return Scoring(self.encoding, batch, self.learned.completed(self.encoding.panel(batch), parts))

    def evaluate(self, state: Scoring, alpha: Floats, warm: Warm) -> Losses:
        return Losses(state.of_prior(self.learned.prior).losses)


@dataclass(frozen=True)
class HierarchicalSolution(RowSolution):
    criterion: HierarchicalProblem
    options: Options
    from_pilot: bool = False
    """Whether the pilot alone gives the same encoding."""
    is_ordered: bool = False
    notes: Sequence[str] = ()

    alpha = np.empty(0)

    @classmethod
    def of(cls, record: Record) -> Self:
        encoding = msgspec.convert(record.preprocessing, Encoding)
        criterion = HierarchicalProblem(encoding, Learned.of(record.learned, encoding))
        return cls(criterion, msgspec.convert(record.settings.model, Options))

    @property
    def preprocessing(self) -> Encoding:
        return self.criterion.encoding

    @property
    def uses_order(self) -> bool:
        return self.criterion.learned.prior.decay > 0

    def describe(self, tuning_instances: int) -> Description:
        encoding, learned = self.criterion.encoding, self.criterion.learned
        traits = dict.fromkeys(each.source for each in encoding.blocks if each.group is None)
        parts = [encoding.family, *["correlated"] * learned.correlated, *["with trees"] * bool(learned.trees)]
        return Description(
            title=f"Hierarchical model ({', '.join(parts)})",
            loss=FAMILIES[encoding.family].loss,
            parameter="group",
            baselines=BASELINES,
            notes=[*[f"The traits are {', '.join(traits)}."] * bool(traits), *self.notes],
        )

    def saved(self) -> Saved:
        options, encoding = msgspec.to_builtins((self.options, self.preprocessing))
        return Saved(options, encoding, learned=self.criterion.learned.plain())

    def score(self, batch: Dataset, methods: Sequence[str]) -> dict[str, FoldScores]:
        criterion, learned = self.criterion, self.criterion.learned
        tuned = linear = criterion.prepare(batch)
        if learned.trees:
            linear = Scoring(criterion.encoding, batch, tuned.panel.without_feature())
        ways = {
            "tuned": lambda: tuned.of_prior(learned.prior),
            "start": lambda: linear.of_prior(learned.start),
            "per_instance": lambda: linear.of_prior(alone(learned.start, learned.alone)),
            "pooled": lambda: tuned.of_scores(pooled.scores(learned.prior, learned.pooled, tuned.panel)),
        }
        found = {name: ways[name]() for name in methods}
        for each in found.values():
            require_solved(each.losses, batch.ids)
        return found

    def row_losses(self, data: Dataset, rows: Selection, predictions: Floats) -> Floats:
        family, target = FAMILIES[self.preprocessing.family], data.targets(rows)
        with np.errstate(all="ignore"):  # the caller names a prediction that is out of range
            return family.deviance(
                family.link(predictions), np.maximum(target, 0) if data.classes else target
            )

    @property
    def width(self) -> int:
        return len(self.criterion.learned.prior.covariance)

    def restored(self, ids: pl.DataFrame, arrays: Mapping[str, Any]) -> Posteriors:
        return Posteriors.restored(self.criterion.encoding, self.criterion.learned, ids, arrays)

    def complexity(self, train_rows: int, validation_rows: int) -> Complexity | None:
        """docs/guarantees.md has the count."""
        encoding, learned = self.criterion.encoding, self.criterion.learned
        if encoding.family != "gaussian" or learned.trees or not self.from_pilot:
            return None
        ties, decays = structure.ties(encoding, False), self.is_ordered
        width, varying = len(ties.free), int(ties.varies.sum())
        covariances = width * (width + 1) // 2 if self.options.correlated else width
        count = int(ties.free.sum()) + len(ties.varies) + covariances + varying + decays
        degree = 2 * ((width + varying) * (train_rows if decays else 1) + 1)
        return Complexity(theory.PolynomialTests(count, tests=1, degree=degree), any_size=not decays)

    def fit(self, data: InstanceSet, threads: int, *, training_only: bool) -> Posteriors:
        return Posteriors.of(self.criterion.encoding, self.criterion.learned, data, threads, training_only)
