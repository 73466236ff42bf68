"""How the tuned values and the baselines do on instances, computed straight from their contents."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace

from certune._arrays import Flags, Floats
from certune._certify.statements import draw_means
from certune._data.instance_set import InstanceSet, draw_shares
from certune._data.shards import Shards
from certune._design.family import FoldScores
from certune._models.learned import Learned
from certune._models.learner import RunScores
from certune._search.mean_loss import instance_losses
from certune._store.record import MeanLosses


@dataclass(frozen=True)
class Scores:
    """By instance."""

    clipped: Floats
    unclipped: Floats
    was_clipped: Flags
    by_class: Floats | None = None
    failures: Sequence[str] = ()

    @classmethod
    def of_folds(cls, losses: Floats, folds: int, clip: float, by_class: Floats | None = None) -> "Scores":
        return cls(
            instance_losses(losses, folds, clip),
            instance_losses(losses, folds, None),
            losses.reshape(-1, folds).max(axis=1) > clip,
            by_class,
        )

    def summary(self, data: InstanceSet, clip: float) -> MeanLosses:
        draws = data.draws()
        by_draw = draw_means(self.clipped, draws, clip)
        means = MeanLosses(
            loss=float(by_draw.mean()),
            unclipped_loss=float(draw_means(self.unclipped, draws, None).mean()),
            spread=float(by_draw.std(ddof=1)) if len(by_draw) > 1 else None,
            clipped_share=float(self.was_clipped.mean()),
        )
        if self.by_class is None:
            return means
        table = np.einsum("n,ncr->cr", draw_shares(draws), self.by_class)
        present = table[table.sum(axis=1) > 0]
        balanced = float((present[:, 0] / present.sum(axis=1)).mean())
        return replace(means, accuracy=float(table[:, 0].sum()), balanced_accuracy=balanced)


def score(
    learned: Learned,
    data: Shards,
    methods: Sequence[str],
    given: Sequence[str],
    clip: float,
) -> dict[str, Scores]:
    outcomes, order = data.each(partial(learned.score_all, methods, given))
    batches, folds = [batch for each in outcomes for batch in each], data.split.folds

    def joined(parts: list[FoldScores]) -> Scores:
        losses = np.concatenate([part.losses for part in parts]).reshape(-1, folds)[order].ravel()
        tables = [part.by_class for part in parts if part.by_class is not None]
        scores = Scores.of_folds(
            losses,
            folds,
            clip,
            np.concatenate(tables).reshape(-1, folds, 2, 2).mean(axis=1)[order] if tables else None,
        )
        failures = [each for part in parts if isinstance(part, RunScores) for each in part.failures]
        return dataclasses.replace(scores, failures=failures)

    return {name: joined([batch[name] for batch in batches]) for name in methods}
