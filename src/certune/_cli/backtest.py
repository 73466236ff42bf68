"""`certune backtest`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from certune._cli.console import showing_progress
from certune._cli.signature import with_flags
from certune._flags import table
from certune._flags.flag import Flag, Flags, Keywords
from certune._flags.forms import Form
from certune._flags.models import MODELS, Described, ModelChoice

_EXAMPLE = "Example: certune backtest sales.csv --instance store --target sales --order week"
_PERIODS = Flags(
    Flag("origins", Form("N", int), "How many periods to score.", 4),
    Flag("share", table.SHARE, "The share of the rows, the latest, that these periods hold.", 0.3),
    Flag("interval", Form("LEVEL", float), "The level of the prediction intervals.", 0.9, fills="level"),
)
_OUT = Flag(
    "out",
    Form("FILE", Path),
    "Write each forecast, or without --horizon each period's losses, to this table.",
)
_MODELS = ModelChoice(*sorted(MODELS, key=lambda name: name != "hierarchical"))
_ROLES = Flags(*(replace(flag, required=True) if flag.name == "order" else flag for flag in table.ROLES))


def register(app: typer.Typer) -> None:
    app.command(epilog=_EXAMPLE)(with_flags(backtest, config=True))


def backtest(
    data: Annotated[list[str], table.DATA],
    roles: Annotated[Keywords, _ROLES],
    periods: Annotated[Keywords, _PERIODS],
    described: Annotated[list[Described], _MODELS],
    tuning: Annotated[Keywords, table.TUNING],
    threads: Annotated[int | None, table.THREADS],
    out: Annotated[Path | None, _OUT],
    force: Annotated[bool, table.FORCE],
    as_json: Annotated[bool, table.JSON],
    quiet: Annotated[bool, table.QUIET],
    reading: Annotated[Keywords, table.READING],
) -> None:
    """Tune at several moments of the past, and score each next period."""
    from certune._data.instances import Instances
    from certune._io import check_destination, write_table
    from certune._models import catalogue
    from certune._run import fit
    from certune._run.backtest import backtest as run
    from certune._store.storage import to_json

    if out is not None:
        check_destination(out, overwrite=force)
    (name, arguments), *others = described
    models: object
    with showing_progress(quiet):
        if name in ("hierarchical", "forecaster") and not others:
            source, tuning = fit.described(data, roles | reading, arguments, tuning)
            models, instances = fit.chosen(arguments, tuning["holdout"], source)
        else:
            models = [catalogue.built_in(*each) for each in described]
            instances = Instances.from_files(data, **roles, **reading)
        found = run(models, instances, **periods, **tuning, threads=threads)
    if out is not None:
        write_table(getattr(found, "forecasts", found.periods), out, overwrite=force)
    typer.echo(to_json(found.to_dict()) if as_json else found)
