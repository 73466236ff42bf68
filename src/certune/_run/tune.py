"""The main job: split the draws, search, compare with baselines, and certify."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from certune import _progress
from certune._certify.partition import Partition
from certune._data.instances import Instances, with_baselines
from certune._data.schema import Columns, as_list
from certune._deploy import row_checks
from certune._errors import InputError
from certune._models.catalogue import learner_class
from certune._models.custom.custom import with_features
from certune._models.tuning import Tuning
from certune._run.checkpoint import open_journal
from certune._run.implied import with_implied_roles
from certune._run.result import Result
from certune._run.run import Run
from certune._run.settings import checked, require_used
from certune._run.start import Start
from certune._search.journal import Journal
from certune._search.runners import runner_for
from certune._store.settings import Pair, Settings
from certune._store.view import plain
from certune._threads import interruptible, thread_count, wait_for_polars


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `tune`, with what the run had found."""

    def __init__(self, alpha: dict[str, Any] | None, result: Result | None) -> None:
        super().__init__(f"The best alpha so far is {alpha}." if alpha else "No alpha had been tried.")
        self.alpha = alpha
        """The best point so far. It has no certificate unless there is a `result`."""
        self.result = result
        """Once alpha is fixed, a result with the statements that were made."""


def tune(
    model: object,
    data: Any,
    *,
    bounds: Pair | dict[str, Pair] | None = None,
    clip: float | None = None,
    loss: str = "absolute",
    holdout: float = 0.3,
    delta: float = 0.05,
    seed: int = 0,
    prove: float | None = None,
    size_limits: tuple[int, int] | None = None,
    pilot: int = 200,
    evaluations: int | None = None,
    seconds: float | None = None,
    start: Any = None,
    portfolio: int | None = None,
    features: Callable[[Any], Any] | None = None,
    baselines: Columns | None = None,
    threads: int | None = None,
    client: Any = None,
    checkpoint: str | Path | None = None,
) -> Result:
    """Learn the hyperparameters across the instances, and certify them on held-out ones.

    Args:
        model: A model, or several on the same columns. The one with the least tuning loss is certified.
        data: `Instances`. For a `Function` or `Convex`, a list of any objects, or a dict of them by id.
        bounds: One (low, high) pair, or pairs by name. By default, from the pilot.
        clip: H, at which each fold's loss is clipped. By default, the pilot's 99th percentile.
        loss: "absolute", or "relative" to divide a squared error by the training target's variance.
        holdout: Each draw's chance of being held out.
        delta: The chance that a statement is wrong.
        seed: With the ids, it decides which draws are held out.
        prove: Seconds to spend on proving that no other alpha in the box does much better. A `Function` needs
            one real hyperparameter, or a finite space.
        size_limits: The most training and validation rows that the SVM's uniform statement covers.
        pilot: How many tuning draws fix the scales, the bounds and H. The uniform bound counts the others.
        evaluations: For a `Function` or `Convex`, the most losses to compute, the held-out ones included.
        seconds: For those, about how long all the losses may take.
        start: For those, a list of values by name and of earlier results, from which the search starts.
        portfolio: For those, the most settings among which the result's `choose` picks for each instance.
        features: With `portfolio`, a function from an instance to a dict or a list of numbers and text.
        baselines: Columns of your own predictions, over each of which a gain is certified.
        threads: How many to use; all cores by default. The result does not depend on it.
        client: A Dask client, whose workers then read, hold and solve the instances.
        checkpoint: A file that keeps the search's progress, so that the same call goes on after a kill.
    """
    if (portfolio is None) != (features is None):
        raise InputError("portfolio and features go together: how many settings, and what to choose one by.")
    model, first = with_features(model, features), Start.of(start)
    settings = Settings(
        bounds=bounds,
        clip=clip,
        loss=loss,
        holdout=holdout,
        delta=delta,
        seed=seed,
        prove=prove,
        size_limits=size_limits,
        pilot=pilot,
        evaluations=evaluations,
        seconds=seconds,
        start=first.saved,
        portfolio=portfolio,
        baselines=list(map(str, as_list(baselines))),
    )
    return tuned(model, with_implied_roles(data), settings, threads, client, checkpoint, start=first)


def tuned(
    model: object,
    data: Any,
    settings: Settings,
    threads: int | None,
    client: Any,
    checkpoint: str | Path | None,
    again: Callable[[str], tuple[object, Instances]] | None = None,
    start: Start | None = None,
) -> Result:
    """`again` gives the model and the data for another unit, if they were chosen on this one's tuning draws."""
    if (settings := checked(settings)).baselines:
        data, given = with_baselines(data, settings.baselines)
        settings = replace(settings, baselines=given)
    models = list(model) if isinstance(model, list | tuple) and model else [model]
    _progress.stage("Reading the data")
    work = partial(
        _run, settings=settings, threads=thread_count(threads), client=client, start=start or Start()
    )
    run = work(models, data, checkpoint, None)
    if unit := run.better_unit():
        _progress.warn(f"Losses cluster by {unit!r}, so each of those now counts as one draw.")
        data = Instances(run.source.implying("unit", [unit]))
        if again:
            models[0], data = again(unit)
            data = with_baselines(data, settings.baselines)[0] if settings.baselines else data
        run = work(models, data, None, run.other_units)
    # From here on alpha is fixed, and held-out draws may be looked at.
    try:
        with interruptible():
            run.assess()
        return run.result()
    except KeyboardInterrupt:
        wait_for_polars()
        stopped = run.result()
        raise Interrupted(stopped.alpha, stopped) from None


def _run(
    models: list[object],
    data: Any,
    checkpoint: str | Path | None,
    units: int | None,
    *,
    settings: Settings,
    threads: int,
    client: Any,
    start: Start,
) -> Run:
    """The tuning alone. `units` is how many columns the unit was chosen among, if the losses chose it."""
    with interruptible():
        learners = [learner_class(each)(each, data) for each in models]
        require_used(settings, learners)
        reader = learners[0].reader
        if any(each.reader != reader for each in learners):
            raise InputError(
                "Models that are compared must use the same columns, and be all classifiers or none."
            )
        everything = row_checks.looking_ahead(reader, settings).read(runner_for(client, threads))
    if lags := [each for each in everything.notices if each.code == "lags"]:
        _progress.warn(lags[0])
        data = Instances(data.source.implying("sequence"))
        return _run(
            models, data, checkpoint, units, settings=settings, threads=threads, client=client, start=start
        )
    has_pilot = any(each.needs_pilot(settings) for each in learners)
    partition, journal = Partition.of(everything, settings, has_pilot), Journal()
    partition, lineage = start.sides(partition, settings, reader.settings.has_ids)
    if checkpoint is not None:
        described = [plain(settings), plain(reader.settings), [each.identity for each in learners]]
        described += [each.record.losses.digest for each in start.results]
        journal = open_journal(Path(checkpoint), partition.fingerprint, described)
    tuning = Tuning(
        partition.tuning,
        partition.pilot_size,
        settings,
        threads,
        journal,
        settings.clip,
        len(partition.held_out),
        start.values,
    )
    try:
        with interruptible():
            for_rows = row_checks.samples(reader, partition.tuning, partition.held_out)
            everything.prefetch(*learners[0].samples(tuning), *for_rows, partition.some_held_out)
            found = [each.tune(tuning) for each in learners]
    except KeyboardInterrupt:
        raise Interrupted(tuning.best_so_far(), None) from None
    return Run(found, tuning, partition, reader, units, lineage)
