"""The second half of `tune`: from the models' tuned values to one result."""

import platform
from functools import cache
from importlib import metadata
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from certune._certify import ledger
from certune._certify.assessment import Assessment
from certune._certify.clusters import MOST_DRAWS, cluster_notices
from certune._certify.partition import Partition
from certune._certify.scores import Scores
from certune._certify.statements import draw_means, not_made, withheld
from certune._certify.uniform import no_uniform_statements
from certune._certify.uniform_sample import UniformSample
from certune._data.reading import Reader, RowReader
from certune._data.table_source import TableSource
from certune._deploy import row_checks
from certune._errors import InputError
from certune._models.learned import Learned
from certune._models.learner import Searched, Tuned
from certune._models.tuning import Tuning
from certune._notices import Notice, advice
from certune._run.implied import possible_units, traits
from certune._run.result import Result
from certune._run.start import Lineage
from certune._store import record, storage
from certune._store.certificate import Certificate, Regret, Uniform
from certune._store.losses import Losses
from certune._store.settings import SavedSettings
from certune._version import __version__

if TYPE_CHECKING:
    from certune._certify.proof import Proof

_FOR_UNITS = 0.1


class Run:
    """`result` may be called at any time, and reports what `assess` has done so far."""

    def __init__(
        self,
        found: list[Tuned],
        tuning: Tuning,
        partition: Partition,
        reader: Reader,
        units: int | None,
        lineage: Lineage,
    ) -> None:
        assert tuning.clip is not None
        self._reader, data = reader, reader.settings
        self._tuning, self._partition, self._data, self._clip = tuning, partition, data, tuning.clip
        self._lineage, instances = lineage, tuning.instances
        scores = [Scores.of_folds(each.fold_losses, instances.split.folds, self._clip) for each in found]
        losses = [each.summary(instances, self._clip).loss or 0.0 for each in scores]
        chosen = int(np.argmin(losses))
        self._best, self._scores = found[chosen], scores[chosen]
        described = [each.learned.describe(len(instances)) for each in found]
        self._compared = [
            record.Compared(each.learned.name, words.shrink_to, loss, each is self._best)
            for each, words, loss in zip(found, described, losses, strict=True)
        ]
        learned, self._given = self._best.learned, tuning.settings.baselines or []
        self._counted = UniformSample.of(learned, tuning)
        self._assessment = Assessment(
            learned, self._described(learned).baselines, self._clip, partition.held_out, self._given
        )
        self._means = self._scores.summary(instances, self._clip)
        self._diagnostics: record.Diagnostics | None = None
        self._proof: Proof | None = None
        self._rows = row_checks.RowChecks()
        others = possible_units(self.source) if data.kind == "table" else []
        self.other_units = len(others)
        # A union bound pays for the choice: a tenth of δ is kept for the units that the losses may ask for.
        self._share = _FOR_UNITS / units if units else 1 - _FOR_UNITS * bool(self.other_units)
        self._delta = tuning.settings.delta * self._share
        self._notices = [
            *partition.tuning.notices,
            *lineage.notices,
            *self._best.notices,
            *self._clusters(others),
        ]

    def _described(self, learned: Learned) -> record.Description:
        own = learned.describe(len(self._tuning.instances))
        for name in self._given:
            if name in ledger.own_columns(own.baselines):
                raise InputError(
                    f"A result uses the name {name!r} itself, so a baseline cannot. Rename the column."
                )
        return replace(own, baselines=own.baselines | {name: f"your {name}" for name in self._given})

    def assess(self) -> None:
        tuning = self._tuning
        self._assessment.run(lambda learned: learned.finished(tuning))
        self._diagnostics = self._best.diagnose(self._partition.some_held_out)
        self._rows = row_checks.after_tuning(
            self._assessment.learned,
            self._reader,
            tuning.instances,
            self._partition.held_out,
            self._delta,
            tuning.threads,
        )
        if tuning.settings.prove is None or withheld(self._notices):
            return
        if self._best.cover:
            from certune._certify.exhaustive import exact_proof

            if isinstance(covered := self._best.cover(self._partition.held_out), str):
                self._notices.append(notice := advice(covered))
                covered = str(notice)
            self._proof = exact_proof(covered, self._delta, len(self._compared), self._counted.advice)
        elif self._best.searched:
            self._prove(self._best.searched, tuning.settings.prove)

    def _prove(self, searched: Searched, seconds: float) -> None:
        from certune._certify.proof import prove

        tuning, counted = self._tuning, self._counted
        self._proof = prove(
            searched.criterion,
            searched.alpha,
            searched.space.box,
            self._clip,
            counted=tuning.instances.take(counted.instances & (counted.structure is not None)).gather(),
            held_out=self._partition.held_out.gather(),
            held_out_losses=self._assessment.by_draw("tuned").clipped,
            delta=self._delta,
            seconds=seconds,
            threads=tuning.threads,
        )

    def result(self) -> Result:
        partition, best, assessment = self._partition, self._best, self._assessment
        learned, columns = assessment.learned, ledger.id_columns(partition.tuning, assessment.baselines)
        saved = learned.saved()
        made = record.Record(
            format=record.FORMAT,
            model=learned.name,
            description=self._described(learned),
            alpha=learned.alpha,
            instances=partition.counts,
            held_out=assessment.losses(),
            certificate=_with_delta(self._certificate(), self._share),
            notices=[
                *self._notices,
                *assessment.notices(),
                *learned.notices(partition.some_held_out, "held-out"),
            ],
            dropped=ledger.dropped(partition.tuning),
            bounds=best.searched.space.ranges if best.searched else {},
            edges=_edges(best.searched) if best.searched else {},
            tuning=record.TuningLosses(**asdict(self._means), moves=best.moves, importance=best.importance),
            compared=self._compared,
            diagnostics=self._diagnostics,
            overview=self._rows.overview,
            intervals=self._rows.intervals,
            estimates=saved.estimates,
            baselines=saved.baselines,
            structure=self._counted.saved_structure(),
            preprocessing=saved.preprocessing,
            learned=saved.learned,
            settings=SavedSettings(**asdict(self._tuning.settings), model=saved.arguments, data=self._data),
            run=record.Run(partition.fingerprint, _versions()),
            losses=columns,
            models_digest=storage.models_digest(
                learned.name, learned.alpha, saved.arguments, saved.preprocessing, saved.learned
            ),
        )
        return Result(storage.sealed(made, self._table(columns)), learned)

    @property
    def source(self) -> TableSource:
        assert isinstance(self._reader, RowReader)
        assert isinstance(self._reader.source, TableSource)
        return self._reader.source

    def better_unit(self) -> str | None:
        """A column by which the tuning losses cluster, if a certificate is wanted and no unit has been set."""
        can_change = self.other_units and len(self._partition.held_out)
        return next((each.column for each in self._notices if each.code == "clusters" and can_change), None)

    def _clusters(self, others: list[str]) -> list[Notice]:
        tuning = row_checks.first_draws(self._tuning.instances, MOST_DRAWS)
        draws, keys = tuning.draws(), tuning.ids if tuning.units is None else tuning.units
        losses = draw_means(self._scores.clipped[: len(draws)], draws, self._clip)
        found = (
            cluster_notices(keys[np.unique(draws, return_index=True)[1]], losses) if keys.width > 1 else []
        )
        if others := [name for name in others if name not in keys.columns]:
            for at, values in traits(self.source, others, keys):
                found += cluster_notices(values.to_frame(), losses[at])
        return found

    def _certificate(self) -> Certificate:
        delta, held_out = self._delta, self._partition.held_out
        statements = self._assessment.statements(delta, self._notices, self._means)
        refusal = withheld(self._notices)
        unproved = not_made(Regret, "No global search was run: see prove.", delta, statements.risk.draws)
        return Certificate(
            **asdict(statements),
            draw="instance" if held_out.units is None else "unit",
            population=f"instances with {held_out.split.rule}",
            coverage=self._rows.coverage,
            look=self._lineage.look,
            regret=self._proof.regret if self._proof else unproved,
            uniform=no_uniform_statements(refusal, delta, 0) if refusal else self._uniform(),
        )

    def _uniform(self) -> Uniform:
        if (proof := self._proof) and proof.uniform:
            return proof.uniform
        eta, search = (proof.eta, proof.regret.eta_search) if proof else (None, None)
        uniform = self._counted.statements(
            self._scores.clipped, self._clip, len(self._compared), eta, self._delta
        )
        if not (search and search.weakness):
            return uniform
        reason = f"{uniform.excess.reason} Its bound on the tuning loss is weak: {search.weakness}."
        return replace(uniform, excess=replace(uniform.excess, reason=reason))

    def _table(self, columns: record.LossTable) -> Losses:
        partition, methods = self._partition, ["tuned", *self._assessment.baselines]
        tuning, pilot = partition.tuning, partition.pilot_size
        roles = {
            "held_out": partition.held_out.position,
            "pilot": tuning.position[:pilot],
            "tuning": tuning.position[pilot:],
        }
        scores = {name: [(0, each)] for name, each in self._assessment.scores.items()}
        scores.setdefault("tuned", []).append((len(partition.held_out), self._scores))
        table = self._lineage.added_to(ledger.entries(partition.everything, roles, scores, methods, columns))
        return Losses(table.height, table.columns, self._best.runs)


def _with_delta(part: Any, share: float) -> Any:
    """Statements that were made with a share of δ, under the δ that holds for the whole run."""
    if isinstance(part, dict):
        return {name: _with_delta(each, share) for name, each in part.items()}
    if share == 1 or not isinstance(part, Struct):
        return part
    fields = {name: _with_delta(each, share) for name, each in asdict(part).items()}
    return type(part)(
        **fields | ({"delta": float(f"{fields['delta'] / share:.12g}")} if "delta" in fields else {})
    )


def _edges(searched: Searched) -> dict[str, record.Edge]:
    sides = searched.space.edges(searched.alpha)
    return {
        name: record.Edge(side, searched.criterion.edge_meaning(side == "upper"))
        for name, side in sides.items()
    }


@cache
def _versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("numpy", "scipy", "numba", "polars")}
    return {"certune": __version__, "python": platform.python_version(), **libraries}
