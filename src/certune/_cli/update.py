"""`certune update`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from certune._cli.console import note, showing_progress
from certune._cli.signature import with_flags
from certune._errors import InputError
from certune._flags import table
from certune._flags.flag import Flag, Keywords
from certune._flags.forms import Tables


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: certune update model --on last_week.csv")(with_flags(update))


def update(
    result: Annotated[Path, replace(table.RESULT, help="A saved model.")],
    on: Annotated[list[str], Flag("on", Tables("DATA"), "New rows, with targets.", required=True)],
    gaps: Annotated[Keywords, table.SAVED_GAPS],
    quiet: Annotated[bool, table.QUIET],
    reading: Annotated[Keywords, table.READING],
) -> None:
    """Take new rows into a saved model. Nothing is tuned again."""
    from certune._data.instances import Instances
    from certune._run.loading import load_fitted, load_result
    from certune._store import storage

    storage.read_record(result)
    storage.require_writable(result, overwrite=True)
    with storage.locked(storage.files(result)[0]), showing_progress(quiet):
        if (fitted := load_fitted(result, saved := load_result(result))) is None:
            raise InputError(f"{result} holds no fitted models. Restore their file, or use certune fit.")
        fitted.update(Instances.from_files(on, **{**saved.table_options(split=False), **gaps, **reading}))
        fitted.save(result, overwrite=True)
    if not quiet:
        note(f"Saved in {result}.")
