"""`certune report`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from certune._cli.console import note
from certune._cli.signature import with_flags
from certune._errors import InputError
from certune._flags import table
from certune._flags.flag import Flag
from certune._flags.forms import Form


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: certune report result --out flights.html")(with_flags(report))


def report(
    result: Annotated[Path, table.RESULT],
    out: Annotated[
        Path | None,
        Flag(
            "out", Form("FILE", Path), "Write it here, or - for standard output.", usual="RESULT/report.html"
        ),
    ],
    force: Annotated[bool, replace(table.FORCE, note="")],
    quiet: Annotated[bool, replace(table.QUIET, help="Do not say where it was written.")],
) -> None:
    """Write a saved result's report: one HTML file that needs no network."""
    from jinja2 import UndefinedError

    from certune._report import html
    from certune._store import storage

    # The model is not rebuilt, so the result of a user's own has a report too.
    record, losses = storage.read(result)
    destination = out or html.report_file(result)
    if destination.resolve() in [file.resolve() for file in storage.files(result)]:
        raise InputError(f"{destination} is a part of the result. Give --out another name.")
    # A result's own report can always be made again, so only another file needs --force.
    if out is not None and out.is_file() and not force:
        raise InputError(f"{out} exists. Choose another name, or replace it with --force.")
    try:
        if str(destination) == "-":
            typer.echo(html.page(record, losses).encode())
            return
        html.write_report(record, losses, destination)
    except InputError:
        raise
    except (*storage.MISFITS, ArithmeticError, UndefinedError) as error:
        raise storage.misfit(result, error) from None
    if not quiet:
        note(f"Wrote {destination}.")
