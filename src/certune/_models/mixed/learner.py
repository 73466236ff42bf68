"""One mixed model's tuning: the sample that it learns from, and its losses on all tuning draws."""

from functools import partial
from typing import Any

import msgspec
import numpy as np

from certune import _progress
from certune._arrays import Floats, Ints
from certune._data.compatibility import require_two_classes
from certune._data.dataset import Dataset
from certune._data.instances import require_instances
from certune._data.outliers import with_isolated_targets
from certune._data.reading import RowReader
from certune._data.shards import Shards
from certune._data.source import Request
from certune._data.table_source import TableSource
from certune._design import families
from certune._errors import InputError, listed
from certune._memory import USE_LESS, check_memory
from certune._models.learner import Learner, Tuned
from certune._models.mixed import trees
from certune._models.mixed.choices import Columns, twins
from certune._models.mixed.learned import NAME, MixedLearned
from certune._models.mixed.model import Hierarchical
from certune._models.mixed.population import Population
from certune._models.mixed.selection import Choice, Selection
from certune._models.mixed.training import Trainer, pilot_losses
from certune._models.tuning import Tuning
from certune._notices import advice, option
from certune._store.record import Move, Plain, Record
from certune._store.view import plain
from certune._threads import in_parallel
from certune._wording import counted

_MOST_ROWS, _MOST_CELLS, _MOST_GRAM_CELLS, _WIDEST_GRAM = 500_000, 20_000_000, 50_000_000, 64
_ROW_BYTES, _CELL_BYTES, _GRAM_CELL_BYTES = 1400, 60, 16  # measured, over all folds, candidates and trees
_SPARE_BYTES = 2**28  # what the allocators and libraries reserve beyond that


class MixedLearner(Learner):
    name = NAME
    reader: RowReader
    accepts = ("baselines",)

    def __init__(self, model: Hierarchical, data: Any) -> None:
        source = require_instances(data).source
        if factors := source.schema().match(model.factors):
            if not isinstance(source, TableSource):
                raise InputError(
                    f"{option('factors')} needs a table. Make one of the arrays, with their ids."
                )
            source = source.with_text(factors)
        self.options = options = model.resolved_on(schema := source.schema())
        classifies = options.family != "auto" and families.named(options.family).takes_classes
        if source.settings().roles.get("cost_group"):
            raise InputError("Cost groups are for the SVM. Give the hierarchical model weights instead.")
        if not classifies and (role := source.classifier_role()):
            raise InputError(f"{role} for a classifier. Use {option('family', 'binomial')}.")
        self.identity = [NAME, plain(options)]
        self.reader = RowReader(source, Request(schema.in_order(options.columns), classifies))

    @staticmethod
    def restored(model: Hierarchical, record: Record) -> MixedLearned:
        return MixedLearned.of(record)

    def _cells(self) -> tuple[int, int]:
        """In a row, and in an instance's Gram matrix."""
        width = len(self.reader.request.features) + 1
        return width, min(width, _WIDEST_GRAM) ** 2

    def samples(self, tuning: Tuning) -> list[Shards]:
        width, gram = self._cells()
        some = tuning.instances.take(slice(_MOST_GRAM_CELLS // gram))
        return [max(tuning.pilot, some.first(min(_MOST_ROWS, _MOST_CELLS // width)), key=len)]

    def _check_memory(self, sample: Dataset, dense: int = 0) -> None:
        rows, (width, gram) = int(sample.counts.sum()), self._cells()
        needed = rows * (_ROW_BYTES + _CELL_BYTES * max(width, dense))
        needed += _GRAM_CELL_BYTES * len(sample) * max(gram, dense**2)
        check_memory(needed + min(needed, _SPARE_BYTES), f"{rows:,} rows of {width:,} columns", USE_LESS)

    def tune(self, tuning: Tuning) -> Tuned:
        options, threads, sample = self.options, tuning.threads, self.samples(tuning)[0].gather()
        self._check_memory(sample)
        _progress.stage(f"Learning the prior from {counted(len(sample), 'instance')}")
        require_two_classes(sample, "the first")
        pilot = sample.take(slice(tuning.pilot_size))
        # What instances share must not follow one target that is a slip.
        is_slip, seed = with_isolated_targets(sample), tuning.settings.seed
        sound, sound_pilot = sample.take(~is_slip), pilot.take(~with_isolated_targets(pilot))
        columns = Columns(options, pilot, sample)
        found = tuning.journal.step(lambda: plain(Selection(columns, sound, seed, threads).choice()))
        structure = columns.structure((choice := msgspec.convert(found, Choice)).form)
        self._check_memory(sample, 1 + structure.dense.width)  # curves and levels may have widened the rows
        if options.correlated is True and structure.varies.any():
            wide = structure.wide.layout.sources[structure.varies.argmax()]
            raise InputError(
                f"There are too many features for a full covariance, from the column {wide!r} on. "
                f"Use {option('correlated', 'auto')}, or fewer columns and levels."
            )

        def train() -> Plain:
            paired = twins(sound) if columns.counts_trials else None
            population, trail = Trainer(structure, sound, seed, threads, paired).trained(sound_pilot)
            return {
                "population": plain(population),
                "trail": [each * structure.units.scale**2 for each in trail],
            }

        found, rest = tuning.journal.step(train), tuning.instances.take(slice(len(sample), None))
        of_pilot = (
            structure if len(pilot) == len(sample) else Columns(options, pilot, pilot).structure(choice.form)
        )
        is_fixed = choice.form.splines == tuple(options.splines) and not choice.form.never_negative
        notes = [f"The prior was learned from a sample of {len(sample):,} of the tuning instances."] * bool(
            len(rest)
        )
        if is_slip.any():
            names = listed(sample.names(np.flatnonzero(is_slip)))
            notes.append(
                f"Nothing that instances share was learned from {names}, for a target far from all others."
            )
        learned = MixedLearned(
            structure,
            Population.of(found["population"], structure),
            choice.candidates * (is_fixed and plain(of_pilot) == plain(structure)),
            sample.order is not None,
            [*choice.in_words(options), *notes],
            choice.errors,
        )
        tuning.best_so_far = lambda: learned.alpha
        _progress.stage(f"Scoring {counted(len(tuning.instances), 'tuning instance')}")
        parts = np.zeros(len(sample), dtype=np.int64)
        parts[~is_slip] = trees.parts(sound.draws())
        losses = fold_losses(learned, sample, threads, parts)
        if len(rest):
            outcomes, order = rest.each(partial(fold_losses, learned))
            losses = np.vstack([losses, np.vstack(outcomes)[order]])
        tuning.fix_clip(lambda: pilot_losses(of_pilot, sound_pilot, threads))
        no_trees = advice("The trees found nothing that the linear model had missed, so there are none.")
        return Tuned(
            learned,
            losses.ravel(),
            [Move(len(sample), False, found["trail"])] if found["trail"] else [],
            [no_trees] * (options.shared == "trees" and not learned.population.trees),
        )


def fold_losses(learned: MixedLearned, data: Dataset, threads: int, parts: Ints | None = None) -> Floats:
    """(instances, folds)."""
    batches = list(learned.batches(data))
    starts = np.cumsum([0, *map(len, batches)])

    def score(place: int) -> Floats:
        batch, own = batches[place], None if parts is None else parts[starts[place] : starts[place + 1]]
        return learned.score(batch, ["tuned"], own)["tuned"].losses.reshape(len(batch), -1)

    return np.vstack(in_parallel(score, range(len(batches)), threads))
