"""`certune certify`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from certune._cli.console import (
    Force,
    Json,
    Quiet,
    Scheduler,
    Threads,
    connected,
    save,
    show_result,
    showing_progress,
)
from certune._cli.reading import with_reading_flags


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: certune certify result next_year.csv")(with_reading_flags(certify))


def certify(
    *,
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="A result saved by tune --out.")],
    data: Annotated[
        list[str], typer.Argument(metavar="DATA", help="Instances that the result has never seen.")
    ],
    delta: Annotated[
        float | None,
        typer.Option(metavar="CHANCE", help="The chance that a statement is wrong. [default: the result's]"),
    ] = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save the newly certified result here.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
    quiet: Quiet = False,
    reading: dict[str, Any],
) -> None:
    """Certify a saved result on fresh instances. Nothing is learned again."""
    from certune._data.instances import Instances
    from certune._tuning import storage
    from certune._tuning.result import load

    saved = load(result)
    if out is not None:
        storage.require_writable(out, force)
    with showing_progress(quiet), connected(scheduler) as client:
        fresh = Instances.from_files(data, **{**saved._table_options(split=True), **reading})
        certified = saved.certify(fresh, delta=delta, threads=threads, client=client)
    show_result(certified.to_dict(), as_json)
    if out is not None:
        save(certified, out, force, quiet)
