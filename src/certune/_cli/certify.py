"""`certune certify`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from certune._cli.console import connected, deliver, showing_progress
from certune._cli.signature import with_flags
from certune._flags import table
from certune._flags.flag import Keywords


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: certune certify result next_year.csv")(with_flags(certify))


def certify(
    result: Annotated[Path, table.RESULT],
    data: Annotated[list[str], replace(table.DATA, help="Instances that the result has never seen.")],
    delta: Annotated[float | None, table.DELTA.as_saved()],
    gaps: Annotated[Keywords, table.SAVED_GAPS],
    threads: Annotated[int | None, table.THREADS],
    scheduler: Annotated[str | None, table.SCHEDULER],
    out: Annotated[Path | None, replace(table.OUT, help="Save the newly certified result here.")],
    force: Annotated[bool, table.FORCE],
    shown: Annotated[Keywords, table.SHOWING],
    quiet: Annotated[bool, table.QUIET],
    reading: Annotated[Keywords, table.READING],
) -> None:
    """Certify a saved result on fresh instances. Nothing is learned again."""
    from certune._data.instances import Instances
    from certune._run.loading import load_fitted, load_result
    from certune._store import storage

    saved = load_result(result)
    fitted = None if out is None else load_fitted(result, saved)
    if out is not None:
        storage.require_writable(out, force)
    with showing_progress(quiet), connected(scheduler) as client:
        fresh = Instances.from_files(data, **{**saved.table_options(split=True), **gaps, **reading})
        certified = saved.certify(fresh, delta=delta, threads=threads, client=client)
    if fitted:
        fitted.result = certified
    deliver(fitted or certified, shown, out, force, quiet)
