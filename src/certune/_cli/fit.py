"""`certune fit`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from certune._cli.console import connected, deliver, note, resumable, showing_progress
from certune._cli.signature import with_flags
from certune._flags import table
from certune._flags.flag import Keywords
from certune._flags.models import FITTED_MODEL

_EXAMPLE = "Example: certune fit sales.csv --instance store --target sales --out model"


def register(app: typer.Typer) -> None:
    app.command(epilog=_EXAMPLE)(with_flags(fit, config=True))


def fit(
    data: Annotated[list[str], table.DATA],
    roles: Annotated[Keywords, table.FITTED_ROLES],
    arguments: Annotated[Keywords, FITTED_MODEL],
    tuning: Annotated[Keywords, table.FITTING],
    threads: Annotated[int | None, table.THREADS],
    scheduler: Annotated[str | None, table.SCHEDULER],
    out: Annotated[Path | None, replace(table.OUT, help="Save the model here, with its result and report.")],
    force: Annotated[bool, table.FORCE],
    shown: Annotated[Keywords, table.SHOWING],
    quiet: Annotated[bool, table.QUIET],
    reading: Annotated[Keywords, table.READING],
) -> None:
    """Learn a hierarchical model or a forecaster, certify it, fit every instance and save it. Start here."""
    from certune._run.fit import before_fitting

    with (
        resumable(out, force, shown) as checkpoint,
        showing_progress(quiet),
        connected(scheduler) as client,
    ):
        options = roles | reading | arguments | tuning
        result, instances = before_fitting(data, options, threads, client, checkpoint)
        fitted = result.fit(instances, threads=threads, client=client) if out else None
    deliver(fitted or result, shown, out, force, quiet, checkpoint)
    if not quiet:
        use = f"certune forecast {out}" if "horizon" in arguments else f"certune predict {out} --on DATA"
        note(f"To use it: {use}" if out else "Nothing was saved: --out keeps the model.")
