"""`certune tune`."""

from pathlib import Path
from typing import Annotated

import typer

from certune._cli.console import connected, deliver, note, resumable, showing_progress
from certune._cli.signature import with_flags
from certune._flags import table
from certune._flags.flag import Keywords
from certune._flags.models import ANY_MODEL, Described

_EXAMPLE = "Example: certune tune sales.csv --instance store --target sales --group price=price,discount"


def register(app: typer.Typer) -> None:
    app.command(epilog=_EXAMPLE)(with_flags(tune, config=True))


def tune(
    data: Annotated[list[str], table.DATA],
    roles: Annotated[Keywords, table.ROLES],
    described: Annotated[list[Described], ANY_MODEL],
    tuning: Annotated[Keywords, table.TUNING],
    threads: Annotated[int | None, table.THREADS],
    scheduler: Annotated[str | None, table.SCHEDULER],
    out: Annotated[Path | None, table.OUT],
    force: Annotated[bool, table.FORCE],
    shown: Annotated[Keywords, table.SHOWING],
    context: typer.Context,
    quiet: Annotated[bool, table.QUIET],
    reading: Annotated[Keywords, table.READING],
) -> None:
    """Tune a model's hyperparameters across instances, and certify them."""
    from certune import _progress
    from certune._data.instances import Instances
    from certune._models import catalogue
    from certune._run.tune import tune as run

    models = [catalogue.built_in(name, arguments) for name, arguments in described]
    with (
        resumable(out, force, shown) as checkpoint,
        showing_progress(quiet),
        connected(scheduler) as client,
    ):
        _progress.stage("Opening the table")
        instances = Instances.from_files(data, **roles, **reading)
        result = run(models, instances, **tuning, threads=threads, client=client, checkpoint=checkpoint)
    deliver(result, shown, out, force, quiet, checkpoint)
    if not (context.params["model"] or context.params["compare"] or context.params["horizon"] or quiet):
        note("This was ridge. certune fit learns a hierarchical model, which usually predicts better.")
