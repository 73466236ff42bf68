"""`certune summary`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from certune._cli.signature import with_flags
from certune._flags import table
from certune._flags.flag import Flag
from certune._flags.forms import Form


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: certune summary model --levels schools.csv")(with_flags(summary))


def summary(
    result: Annotated[Path, replace(table.RESULT, help="A saved model.")],
    levels: Annotated[Path | None, Flag("levels", Form("FILE", Path), "Write each level's effects here.")],
    force: Annotated[bool, replace(table.FORCE, help="Replace that file.", note="")],
    as_json: Annotated[bool, replace(table.JSON, help="Print the summary as JSON.")],
) -> None:
    """Show a saved model's effects with their errors, and its factors' variances."""
    from certune._io import write_table
    from certune._run.loading import load
    from certune._store.storage import to_json

    found = load(result).summary()
    if levels:
        write_table(found.levels, levels, overwrite=force)
    typer.echo(to_json(found.to_dict()) if as_json else found)
