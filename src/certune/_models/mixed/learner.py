"""One hierarchical model's tuning: the sample that it learns from, and its losses on all tuning draws."""

from functools import partial

import msgspec
import numpy as np

from certune import _progress
from certune._arrays import Floats, Ints
from certune._data.compatibility import require_two_classes
from certune._data.dataset import Dataset
from certune._data.instance_set import InstanceSet
from certune._data.reading import RowReader
from certune._data.source import Request, Source
from certune._errors import InputError
from certune._models.learner import Learner, Tuned, Tuning
from certune._models.mixed import encoding as encodings
from certune._models.mixed import trees
from certune._models.mixed.fitting import require_solved
from certune._models.mixed.learned import NAME, HierarchicalProblem, HierarchicalSolution
from certune._models.mixed.options import Options
from certune._models.mixed.population import Learned
from certune._models.mixed.training import Trainer, pilot_losses
from certune._store.record import Move, Plain
from certune._threads import in_parallel
from certune._wording import counted

_MOST_ROWS, _MOST_CELLS = 500_000, 20_000_000


class HierarchicalLearner(Learner):
    name = NAME
    reader: RowReader
    accepts = ("baselines",)

    def __init__(self, options: Options, source: Source) -> None:
        if source.settings().roles.get("cost_group"):
            raise InputError("Cost groups are for the SVM. Give the hierarchical model weights instead.")
        if options.family != "binomial" and source.classifier_role():
            raise InputError(
                'A positive class is for a classifier. Use family="binomial" (--family binomial).'
            )
        self.options, self.identity = options, [NAME, msgspec.to_builtins(options)]
        columns = source.schema().in_order(options.columns)
        self.reader = RowReader(source, Request(columns, options.family == "binomial"))

    def samples(self, tuning: Tuning) -> list[InstanceSet]:
        rows = min(_MOST_ROWS, _MOST_CELLS // (len(self.reader.request.features) + 1))
        return [max(tuning.pilot, tuning.instances.first(rows), key=len)]

    def tune(self, tuning: Tuning) -> Tuned:
        options, threads, sample = self.options, tuning.threads, self.samples(tuning)[0].gather()
        _progress.stage(f"Learning the prior from {counted(len(sample), 'instance')}")
        require_two_classes(sample, "the first")
        pilot = sample.take(slice(tuning.pilot_size))
        encoding = encodings.learn(options, pilot, sample)
        if options.correlated is True and encoding.varies.any():
            wide = next(each.source for each in encoding.wide if each.group is not None)
            raise InputError(
                f"There are too many features for a full covariance, from the column {wide!r} on. "
                'Use correlated="auto" (--correlated auto), or fewer columns and levels.'
            )

        def train() -> Plain:
            learned, trail = Trainer(encoding, sample, tuning.settings.seed, threads).trained(options, pilot)
            return {"learned": learned.plain(), "trail": [each * encoding.scale**2 for each in trail]}

        found = tuning.journal.step(train)
        criterion = HierarchicalProblem(encoding, Learned.of(found["learned"], encoding))
        tuning.best_so_far = lambda: criterion.space.plain(HierarchicalSolution.alpha)
        _progress.stage(f"Scoring {counted(len(tuning.instances), 'tuning instance')}")
        losses = _losses(criterion, sample, threads, trees.parts(sample.draws()))
        notes, warnings = [], []
        if len(rest := tuning.instances.take(slice(len(sample), None))):
            outcomes, order = rest.each(partial(_losses, criterion), threads)
            losses = np.vstack([losses, np.vstack(outcomes)[order]])
            notes.append(f"The prior was learned from a sample of {len(sample):,} of the tuning instances.")
        if options.shared == "trees" and not criterion.learned.trees:
            warnings.append("The trees found nothing that the linear model had missed, so there are none.")
        of_pilot = encoding if len(pilot) == len(sample) else encodings.learn(options, pilot, pilot)
        tuning.fix_clip(lambda: pilot_losses(of_pilot, pilot, threads))
        return Tuned(
            HierarchicalSolution(criterion, options, of_pilot == encoding, sample.order is not None, notes),
            criterion.space,
            losses.ravel(),
            [Move(len(sample), False, found["trail"])] if found["trail"] else [],
            warnings,
        )


def _losses(criterion: HierarchicalProblem, data: Dataset, threads: int, parts: Ints | None = None) -> Floats:
    """(instances, folds). An instance with a part meets only the trees that did not see it."""
    batches = list(criterion.batches(data))
    starts = np.cumsum([0, *map(len, batches)])

    def score(place: int) -> Floats:
        batch, own = batches[place], None if parts is None else parts[starts[place] : starts[place + 1]]
        losses = criterion.evaluate(criterion.prepare(batch, own), HierarchicalSolution.alpha, {}).values
        require_solved(losses, batch.ids)
        return losses.reshape(len(batch), -1)

    return np.vstack(in_parallel(score, range(len(batches)), threads))
