"""The main job: split the draws, search, compare with baselines, and certify."""

import json
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import polars as pl

from certune._certify.statements import not_made
from certune._certify.uniform import no_uniform_statements
from certune._data.instance_set import InstanceSet
from certune._data.instances import Instances
from certune._data.reading import RowReader
from certune._data.sharded import Runner, ShardedSet
from certune._errors import InputError
from certune._linear.catalogue import arguments_of
from certune._linear.group_lasso.model import GroupLasso
from certune._linear.model import Model
from certune._linear.ridge.model import Ridge
from certune._search.journal import Journal
from certune._search.runners import runner_for
from certune._search.search import SAMPLE
from certune._search.task import Bounds, bind, request_for
from certune._threads import interruptible
from certune._tuning import ledger, per_instance, pooled, progress, storage
from certune._tuning.assessment import DEPENDENT, Assessment, data_warnings
from certune._tuning.candidate import Candidate, Tuner
from certune._tuning.checkpoint import open_journal
from certune._tuning.counted import Counted
from certune._tuning.diagnostics import diagnostics
from certune._tuning.partition import Partition
from certune._tuning.result import Result, dropped
from certune._tuning.settings import Settings
from certune._version import __version__

if TYPE_CHECKING:
    from certune._tuning.proof import Proof


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `tune`, with what the run had found."""

    def __init__(self, alpha: dict[str, float] | None, result: Result | None) -> None:
        super().__init__(f"The best alpha so far is {alpha}." if alpha else "No alpha had been tried.")
        self.alpha = alpha
        """The best point so far. It has no certificate unless there is a `result`."""
        self.result = result
        """Once alpha is fixed, a result with the statements that were made."""


def tune(
    model: Model | Sequence[Model],
    data: Instances,
    *,
    bounds: Bounds | None = None,
    clip: float | None = None,
    loss: str = "absolute",
    holdout: float = 0.3,
    delta: float = 0.05,
    seed: int = 0,
    prove: float | None = None,
    size_limits: tuple[int, int] | None = None,
    threads: int | None = None,
    client: Any = None,
    checkpoint: str | Path | None = None,
) -> Result:
    """Learn the hyperparameters across the instances, and certify them on held-out ones.

    Args:
        model: A model, or several on the same columns. The one with the least tuning loss is certified.
        bounds: One (low, high) pair, or pairs by name. By default, from the pilot.
        clip: H, at which each fold's loss is clipped. By default, the pilot's 99th percentile.
        loss: "absolute", or "relative" to divide a squared error by the training target's variance.
        holdout: Each draw's chance of being held out.
        delta: The chance that a statement is wrong.
        seed: With the ids, it decides which draws are held out.
        prove: Seconds to spend on proving that no other alpha in the box does much better.
        size_limits: The most training and validation rows that the SVM's uniform statement covers.
        threads: How many to use; all cores by default. The result does not depend on it.
        client: A Dask client, whose workers then read, hold and solve the instances.
        checkpoint: A file that keeps the search's progress, so that the same call goes on after a kill.
    """
    settings = Settings.checked(bounds, clip, loss, holdout, delta, seed, prove, size_limits, threads)
    given = list(model) if isinstance(model, list | tuple) and model else [model]
    if size_limits is not None and all(type(each) in (Ridge, GroupLasso) for each in given):
        raise InputError(
            "size_limits (--size-limits) is for the SVM: a regression's statement covers every size."
        )
    progress.stage("Reading the data")
    with interruptible():
        models, everything = _read_for_all(given, data, runner_for(client, settings.threads))
    run = _Run(
        settings,
        msgspec.to_builtins(data._source.settings()),
        everything,
        Partition.of(everything, settings.holdout, settings.seed),
    )
    fingerprint, journal = everything.fingerprint(), Journal()
    if checkpoint is not None:
        described = {**settings.to_dict(), "data": run.data, "models": [_identity(each) for each in models]}
        journal = open_journal(Path(checkpoint), fingerprint, described)
    tuner = Tuner(run.partition, settings, journal)
    try:
        with interruptible():
            run.prefetch()
            candidates = [tuner.tune(each) for each in models]
    except KeyboardInterrupt:
        raise Interrupted(tuner.best_so_far(), None) from None

    # From here on alpha is fixed, and held-out draws may be looked at.
    best = min(candidates, key=lambda candidate: candidate.loss)
    assert tuner.clip is not None
    values = per_instance.candidate_values(best.task.model, best.box, best.shared)
    baselines = {"shared": best.shared, "per_instance": values, "pooled": None}
    assessment = Assessment(best.task, best.alpha, tuner.clip, baselines, run.partition.held_out)

    def learn_pooled() -> Any:
        progress.stage("Tuning one pooled model, as a baseline")
        return journal.step(
            lambda: pooled.learn(best.task, run.partition.tuning, settings.seed, settings.threads)
        )

    try:
        with interruptible():
            assessment.run(settings.threads, learn_pooled)
            run.diagnostics = diagnostics(
                best.task,
                best.alpha,
                best.box,
                best.sample,
                run.partition.some_held_out.gather(),
                settings.threads,
            )
            if settings.prove is not None:
                run.prove(best, assessment, settings.prove)
        return run.result(best, candidates, assessment, fingerprint)
    except KeyboardInterrupt:
        partial = run.result(best, candidates, assessment, fingerprint)
        raise Interrupted(partial.alpha, partial) from None


def _read_for_all(
    given: Sequence[object], data: Instances, runner: Runner
) -> tuple[list[Model], InstanceSet]:
    bound = [bind(each, data) for each in given]
    first, columns = bound[0]
    if any(each.classifier != first.classifier or used != columns for each, used in bound):
        raise InputError(
            "Models that are compared must use the same columns, and be all classifiers or none."
        )
    return [each for each, _ in bound], RowReader(data._source, request_for(first, columns, data)).read(
        runner
    )


def _identity(model: Model) -> Any:
    """What a checkpoint compares. Of a user's own model, only the plain attributes can be seen."""
    plain = {key: repr(value) for key, value in vars(model).items() if " at 0x" not in repr(value)}
    return [type(model).__qualname__, arguments_of(model) or [model._arguments(), plain]]


@dataclass
class _Run:
    settings: Settings
    data: dict[str, Any]
    everything: InstanceSet
    partition: Partition
    diagnostics: dict[str, Any] | None = None
    proof: "Proof | None" = None

    def prefetch(self) -> None:
        """Bring, in one pass over the shards, the samples that are worked on in this process."""
        if isinstance(self.everything, ShardedSet):
            partition, width = self.partition, min(self.everything.width, pooled.MOST_COLUMNS)
            tuning = partition.tuning
            samples = (
                partition.pilot,
                tuning.take(slice(SAMPLE)),
                tuning.first(pooled.MOST_CELLS // (width + 1)),
                partition.some_held_out,
            )
            self.everything.prefetch(*samples)

    def prove(self, best: Candidate, assessment: Assessment, seconds: float) -> None:
        from certune._tuning.proof import prove

        if not self.data.get("independent", True):
            return
        counted = Counted.of(best.task, self.partition, self.settings.size_limits)
        self.proof = prove(
            best.task,
            best.alpha,
            best.box,
            assessment.clip,
            counted=self.partition.tuning.take(counted.instances & (counted.structure is not None)).gather(),
            held_out=assessment.data.gather(),
            held_out_losses=assessment.by_draw("tuned") if len(assessment.data) else np.empty(0),
            delta=self.settings.delta,
            seconds=seconds,
            threads=self.settings.threads,
        )

    def result(
        self, best: Candidate, candidates: list[Candidate], assessment: Assessment, fingerprint: str
    ) -> Result:
        partition, task, settings = self.partition, best.task, self.settings
        counted = Counted.of(task, partition, settings.size_limits)
        columns, table = ledger.id_columns(self.everything), self._table(best, assessment)
        record = {
            "format": storage.FORMAT,
            "model": task.model.name,
            "alpha": task.named(best.alpha),
            "instances": {
                "tuning": len(partition.tuning),
                "held_out": len(partition.held_out),
                "skipped": len(partition.skipped),
                "pilot": partition.pilot_size,
            },
            "held_out": assessment.losses(),
            "certificate": self._certificate(best, counted, assessment, len(candidates)),
            "warnings": [
                *best.warnings,
                *assessment.warnings(),
                *data_warnings(task, partition.some_held_out, "held-out"),
            ],
            "dropped": dropped(self.everything),
            "bounds": dict(
                zip(task.names, np.column_stack([best.box.lower, best.box.upper]).tolist(), strict=True)
            ),
            "edges": best.edges(),
            "tuning": {**best.scores.summary(partition.tuning, assessment.clip), "moves": best.moves},
            "compared": [
                {
                    "model": each.task.model.name,
                    "shrink_to": each.task.model.shrink_to,
                    "loss": each.loss,
                    "chosen": each is best,
                }
                for each in candidates
            ],
            "diagnostics": self.diagnostics,
            "baselines": assessment.baselines,
            "structure": counted.structure_record(),
            "preprocessing": task.preprocessing.to_dict(),
            "settings": {**settings.to_dict(), "model": arguments_of(task.model), "data": self.data},
            "run": {"fingerprint": fingerprint, "versions": _versions()},
            "losses": columns,
        }
        record["losses"] = {**columns, "digest": ledger.digest(table, record)}
        # Through JSON, so that a result is the same before it is saved and after it is loaded.
        return Result(json.loads(storage.to_json(record)), table, task.model)

    def _certificate(
        self, best: Candidate, counted: Counted, assessment: Assessment, families: int
    ) -> dict[str, Any]:
        delta, independent = self.settings.delta, self.data.get("independent", True)
        statements = assessment.statements(delta, independent)
        draws = statements["risk"]["draws"]
        statements["regret"] = (
            self.proof.regret
            if self.proof
            else not_made("No global search was run: see prove.", delta, draws)
        )
        eta = self.proof.eta if self.proof else None
        if independent:
            statements["uniform"] = counted.statements(
                self.partition, best.scores, assessment.clip, delta, families, eta
            )
            if self.proof and (weakness := self.proof.regret.get("eta_search", {}).get("weakness")):
                statements["uniform"]["excess"]["reason"] += (
                    f" Its bound on the tuning loss is weak: {weakness}."
                )
        else:
            statements["uniform"] = no_uniform_statements(DEPENDENT, delta, 0)
        return statements

    def _table(self, best: Candidate, assessment: Assessment) -> pl.DataFrame:
        partition, columns = self.partition, ledger.id_columns(self.everything)
        roles = np.where(np.arange(len(partition.tuning)) < partition.pilot_size, "pilot", "tuning")
        sets = [
            (partition.tuning, roles, {"tuned": best.scores}),
            (partition.held_out, np.array("held_out"), assessment.scores),
            (partition.skipped, np.array("skipped"), {}),
        ]
        table = pl.concat([ledger.entries(*each, columns) for each in sets])
        return table[np.argsort(np.concatenate([data.position for data, _, _ in sets]))]


def _versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("numpy", "scipy", "numba", "polars")}
    return {"certune": __version__, "python": platform.python_version(), **libraries}
