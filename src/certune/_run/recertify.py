"""A saved result on fresh draws."""

from typing import Any

import polars as pl
from msgspec.structs import asdict, replace

from certune._certify import ledger
from certune._certify.assessment import Assessment
from certune._certify.partition import HELD_OUT_SAMPLE
from certune._certify.statements import not_made
from certune._certify.uniform import no_uniform_statements
from certune._confidence import lower_confidence_bound
from certune._data.compatibility import require_same_split
from certune._data.duplicates import distinct_instances
from certune._data.instances import with_baselines
from certune._deploy import row_checks
from certune._errors import InputError
from certune._models.learned import Learned
from certune._notices import Notice
from certune._search.runners import runner_for
from certune._store import storage
from certune._store.certificate import Certificate, Regret
from certune._store.losses import Losses
from certune._store.record import Recertified
from certune._threads import interruptible
from certune._wording import at_least, at_most, confidence


def recertified(
    stored: storage.Stored, learned: Learned, fresh: Any, delta: float, threads: int, client: Any
) -> storage.Stored:
    record = stored.record
    before, old, given = record.settings.data, record.certificate, record.settings.baselines or []
    if given:
        fresh, found = with_baselines(fresh, given)
        if found != given:
            raise InputError(
                f"The result's baselines are {given}, and the new data has {found}. Name them alike."
            )
    reader = learned.reader(fresh, before)
    with interruptible():
        everything = reader.read(runner_for(client, threads))
    data, now = distinct_instances(everything.require_usable()), reader.settings
    require_same_split(before, now, old.population, data.split.rule)
    copies = ledger.require_fresh(table := stored.losses.whole(), record, data, now)
    data, reused = ledger.of_fresh_units(table, record, data)
    if learned.pending:
        raise InputError("This result was stopped before its baselines were fitted. Finish the run first.")
    assessment = Assessment(learned, record.description.baselines, old.clip, data, given)
    with interruptible():
        assessment.run(lambda same: same)
        unlike = learned.notices(data.spaced(HELD_OUT_SAMPLE), "held-out")
        rows = row_checks.afresh(record, learned, reader, data, delta, threads)
    # Fresh draws share causes too.
    notices = [
        *(each for each in record.notices if each.code in ("clusters", "crowded")),
        *copies,
        *reused,
        *data.notices,
    ]
    statements = assessment.statements(delta, notices, record.tuning)
    draws = statements.risk.draws
    change = [] if statements.risk.status == "not_made" else _refutation(old, assessment, delta)
    withdrawn = no_uniform_statements("Withdrawn: the population has changed.", old.uniform.risk.delta, 0)
    record = replace(
        record,
        certificate=replace(
            old,
            **asdict(statements),
            regret=not_made(Regret, "No global search was run on these draws.", delta, draws),
            uniform=withdrawn if change else old.uniform,
            coverage=rows.coverage,
            look=old.look + 1,
        ),
        instances=replace(record.instances, held_out=len(data), skipped=len(everything) - len(data)),
        held_out=assessment.losses(),
        notices=[*change, *notices, *assessment.notices(), *unlike],
        overview=rows.overview,
        intervals=rows.intervals,
        dropped=ledger.dropped(everything),
        recertified=[*record.recertified, Recertified(now, everything.fingerprint())],
    )
    scores = {name: [(0, each)] for name, each in assessment.scores.items()}
    added = ledger.entries(
        everything, {"held_out": data.position}, scores, list(record.methods), record.losses
    ).whole()
    is_used = pl.col("role") != "skipped"
    earlier = table.filter(is_used).with_columns(pl.col("role").replace("held_out", "spent"))
    tables = [earlier, added.filter(is_used), added.filter(~is_used)]
    return storage.sealed(record, Losses.of(pl.concat(tables, how="diagonal"), stored.losses.runs))


def _refutation(old: Certificate, assessment: Assessment, delta: float) -> list[Notice]:
    """A notice if the fresh draws' risk is certainly above a bound that was saved."""
    bounds = [bound for bound in (old.risk.certified, old.uniform.risk.certified) if bound is not None]
    least = lower_confidence_bound(assessment.by_draw("tuned").clipped.clip(old.floor), old.floor, delta)
    if not bounds or least <= min(bounds):
        return []
    message = (
        f"The population has changed. The saved bound on the expected clipped loss was {at_most(min(bounds))}, and "
        f"with {confidence(delta)} confidence these draws' is at least {at_least(least)}. The earlier statements are "
        "withdrawn: those here are about the new population alone. Consider tuning again."
    )
    return [Notice.of("population_changed", message)]
