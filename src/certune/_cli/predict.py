"""`certune predict`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from certune._cli.console import Force, Quiet, Threads, note, showing_progress
from certune._cli.reading import with_reading_flags
from certune._errors import InputError

_EXAMPLE = "Example: certune predict result --train history.csv --on next_week.csv --out forecast.csv"


def register(app: typer.Typer) -> None:
    app.command(epilog=_EXAMPLE)(with_reading_flags(predict))


def predict(
    *,
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="A result saved by tune --out.")],
    train: Annotated[
        list[str], typer.Option(metavar="DATA", help="Rows with targets, to fit each instance on.")
    ],
    on: Annotated[list[str] | None, typer.Option(metavar="DATA", help="Rows to predict.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write the predictions here: CSV, TSV or Parquet. [default: standard output]"
        ),
    ] = None,
    coefficients: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each instance's coefficients here.")
    ] = None,
    training_only: Annotated[
        bool, typer.Option("--training-only", help="Leave out the rows that validate, as tuning did.")
    ] = False,
    threads: Threads = None,
    force: Force = False,
    quiet: Quiet = False,
    reading: dict[str, Any],
) -> None:
    """Fit new instances with a saved result, and predict."""
    from certune._data.instances import Instances, read_options
    from certune._io import check_destination, open_table, write_table
    from certune._tuning.result import lasting_options, load

    if not on and (out is not None or coefficients is None):
        raise InputError("Give the rows to predict with --on, or ask only for --coefficients.")
    if out is not None and coefficients is not None and out.resolve() == coefficients.resolve():
        raise InputError("--out and --coefficients must be different files.")
    saved = load(result)
    for destination in filter(None, (out, coefficients)):
        check_destination(destination, overwrite=force)
    with showing_progress(quiet):
        options = {**saved._table_options(split=training_only), **reading}
        table = (
            open_table(on, read_options({**lasting_options(saved.settings.data), **reading})) if on else None
        )
        fitted = saved.fit(
            Instances.from_files(train, **options), training_only=training_only, threads=threads
        )
        predictions, gaps = (None, []) if table is None else fitted._prediction_table(table)
    for gap in gaps:
        note(gap)
    if coefficients is not None:
        write_table(fitted.coefficients(), coefficients, overwrite=force)
    if predictions is not None:
        write_table(predictions, out, overwrite=force)
