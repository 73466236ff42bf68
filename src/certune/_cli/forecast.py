"""`certune forecast`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from certune._cli.console import showing_progress
from certune._cli.signature import with_flags
from certune._errors import InputError
from certune._flags import table
from certune._flags.flag import Flag, Keywords
from certune._flags.forms import Form, Numbers, Switch, Tables

_EXAMPLE = "Example: certune forecast model --quantiles 0.1,0.9 --totals region --out next.csv"
_FUTURE = Flag("on", Tables("FUTURE"), "The periods to forecast, with the columns that are known ahead.")
_QUANTILES = Flag("quantiles", Numbers("P[,P]"), "Their levels.", (0.1, 0.5, 0.9), usual="0.1,0.5,0.9")
_OUT = Flag(
    "out", Form("FILE", Path), "Write them to a .csv, .tsv or .parquet file.", usual="standard output"
)


def register(app: typer.Typer) -> None:
    app.command(epilog=_EXAMPLE)(with_flags(forecast))


def forecast(
    result: Annotated[Path, replace(table.RESULT, help="A model from certune fit --horizon.")],
    on: Annotated[list[str] | None, _FUTURE],
    quantiles: Annotated[list[float], _QUANTILES],
    totals: Annotated[list[str] | None, Flag("totals", table.COLUMNS, "Forecast the sums by these traits.")],
    total: Annotated[bool, Flag("total", Switch(), "Forecast the sum of all series.", False)],
    out: Annotated[Path | None, _OUT],
    threads: Annotated[int | None, table.THREADS],
    force: Annotated[bool, table.FORCE],
    quiet: Annotated[bool, table.QUIET],
    reading: Annotated[Keywords, table.READING],
) -> None:
    """Forecast the next periods of every series, or of their sums."""
    from certune._io import check_destination, write_table
    from certune._run.loading import load_fitted, load_result

    if total and totals:
        raise InputError("Give --total for the sum of all, or --totals for sums by a trait, but not both.")
    if out is not None:
        check_destination(out, overwrite=force)
    with showing_progress(quiet):
        if (fitted := load_fitted(result, load_result(result))) is None:
            raise InputError(
                f"{result} holds no fitted series. Restore their file, or use certune fit --horizon."
            )
        found = fitted.forecast(on, quantiles, totals or total, threads=threads, **reading)
    write_table(found, out, overwrite=force)
