"""One penalised model's tuning: what its pilot fixes, and the search on all tuning draws."""

from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from certune import _progress
from certune._arrays import Floats
from certune._data.compatibility import require_two_classes
from certune._data.dataset import Dataset
from certune._data.instances import require_instances
from certune._data.outliers import without_outliers
from certune._data.ranges import ranges_of
from certune._data.reading import RowReader
from certune._data.schema import Schema
from certune._data.shards import Shards
from certune._data.source import Request
from certune._design.design import Design
from certune._errors import InputError
from certune._models.learner import Learner, Searched, Tuned
from certune._models.penalised import per_instance, pooled
from certune._models.penalised.criterion import PenalisedCriterion
from certune._models.penalised.diagnostics import diagnostics
from certune._models.penalised.learned import Baselines, PenalisedLearned
from certune._models.penalised.model import Penalised
from certune._models.penalised.own import Model, as_penalised
from certune._models.tuning import Tuning
from certune._notices import Notice, advice
from certune._search.diagonal import best_shared
from certune._search.mean_loss import MeanLoss
from certune._search.search import SAMPLE, Search
from certune._search.sharded_loss import mean_loss
from certune._search.space import Box
from certune._store.record import Record
from certune._threads import in_parallel
from certune._wording import counted


class PenalisedLearner(Learner):
    reader: RowReader

    def __init__(self, model: Model | Penalised, data: Any) -> None:
        source = require_instances(data).source
        self.model = model = as_penalised(model).resolved_on(schema := source.schema())
        if not (columns := schema.in_order(model.columns())):
            raise InputError("There are no features: every column has a role, or the model names none.")
        classifies = model.family.takes_classes
        if not classifies and (role := source.classifier_role()):
            raise InputError(f"{role} for a classifier such as the SVM, and {model.name} is not one.")
        self.name, self.identity = model.name, model.identity
        self.reader = RowReader(source, Request(columns, classifies))
        self.accepts = ["bounds", "loss", "prove"]
        self.accepts += ["size_limits"] * (not model.any_size) + ["baselines"] * (not classifies)

    @staticmethod
    def restored(model: Model | Penalised, record: Record) -> PenalisedLearned:
        design, own = Design.of(record.preprocessing), as_penalised(model)
        # Saved arguments already name their columns, and a name could be taken for a pattern.
        resolved = own if record.settings.model else own.resolved_on(Schema(design.sources))
        return PenalisedLearned.of(PenalisedCriterion(resolved, design), record)

    def samples(self, tuning: Tuning) -> list[Shards]:
        width = min(len(self.reader.request.features), pooled.MOST_COLUMNS)
        return [tuning.pilot, tuning.instances.take(slice(SAMPLE)), pooled.sample_of(tuning.instances, width)]

    def tune(self, tuning: Tuning) -> Tuned:
        settings, threads, pilot = tuning.settings, tuning.threads, tuning.pilot.gather()
        _progress.stage(f"Learning scales and ranges from a pilot of {counted(len(pilot), 'instance')}")
        require_two_classes(pilot, "the pilot's")
        criterion = PenalisedCriterion.learn(self.model, sound := without_outliers(pilot), settings.loss)
        criterion = PenalisedCriterion(self.model, replace(criterion.design, ranges=ranges_of(pilot)))
        space = criterion.bounded(
            settings.bounds, lambda: in_parallel(criterion.default_bounds, [sound], threads)[0]
        )
        clip = tuning.fix_clip(
            lambda: _shared_losses(MeanLoss.of(criterion, sound, threads), space.box, tuning)
        )
        search = tuning.search(space, f"Tuning {self.name} on {counted(len(tuning.instances), 'instance')}")
        mean = mean_loss(criterion, tuning.instances, threads).clipped(clip)
        shared = best_shared(search, mean).alpha
        alpha = search.best(mean, shared).alpha
        if settings.prove is not None:
            alpha = _improved(search, mean, alpha, tuning)
        values = per_instance.candidate_values(self.model, space.box, float(shared[0]))
        losses, divisors = mean.fold_losses(alpha), criterion.design.divisors(pilot)
        noise = float(np.median(losses[: len(divisors)] * divisors))
        learned = PenalisedLearned(criterion, alpha, Baselines(float(shared[0]), values, None), noise)
        return Tuned(
            learned,
            losses,
            search.moves,
            [
                *_imprecision(learned, pilot, losses, threads),
                *_crowding(criterion, pilot),
                *self.model.notices(pilot, criterion.design),
            ],
            Searched(criterion, space, alpha),
            partial(diagnostics, criterion, space, alpha, mean.sample(SAMPLE), threads),
        )


def _shared_losses(mean: MeanLoss, box: Box, tuning: Tuning) -> Floats:
    return mean.fold_losses(best_shared(Search(box, tuning.settings.seed, tuning.journal), mean).alpha)


def _improved(search: Search, mean: MeanLoss, alpha: Floats, tuning: Tuning) -> Floats:
    from certune._proving.explore import explore

    look = partial(
        explore, mean.criterion, tuning.instances.gather(), search.box, mean.clip, alpha, tuning.threads
    )
    found = np.array(tuning.journal.step(lambda: look().tolist()))
    if np.array_equal(found, alpha):
        return alpha
    settled = search.settle(mean, found)
    return settled.alpha if settled.loss < mean(alpha).loss else alpha


def _crowding(criterion: PenalisedCriterion, pilot: Dataset) -> list[Notice]:
    """Least squares is at its worst where the rows only just determine the coefficients."""
    free = criterion.model.free_coefficients(criterion.design.layout) + criterion.model.intercept
    share = np.mean((pilot.counts >= 0.8 * free) & (pilot.counts <= max(1.25 * free, free + 3)))
    if free < 3 or share < 0.05:
        return []
    message = (
        f"{share:.0%} of the pilot's instances have about as many rows as the {free} unpenalised coefficients. "
        "Fitted on all their rows, as for prediction, they may do far worse than when held out. Penalise more columns."
    )
    return [Notice.of("crowded", message, share=float(share))]


def _imprecision(
    learned: PenalisedLearned, pilot: Dataset, fold_losses: Floats, threads: int
) -> list[Notice]:
    """A notice if the search's losses are not those that the pilot's rows give."""
    scored = in_parallel(lambda batch: learned.score(batch, ["tuned"]), learned.batches(pilot), threads)
    true = np.concatenate([each["tuned"].losses for each in scored])
    if np.abs(fold_losses[: len(true)] - true).sum() <= 1e-3 * true.sum():
        return []
    message = (
        "The search's losses differ from those of the rows, as when the target is fitted to within rounding, "
        "so alpha may be poor. Subtract from the target the part that is known exactly."
    )
    return [advice(message)]
