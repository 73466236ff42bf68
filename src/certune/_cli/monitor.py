"""`certune monitor`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from certune._cli.console import showing_progress
from certune._cli.signature import with_flags
from certune._flags import table
from certune._flags.flag import Flag, Keywords
from certune._flags.forms import Form, Switch, Tables

ALARM = 3
_EXAMPLE = (
    "Example: certune monitor model --on last_week.csv --by week\n\n"
    f"The status is 0 without an alarm, {ALARM} with one, and 2 for a fault in the input."
)


def register(app: typer.Typer) -> None:
    app.command(epilog=_EXAMPLE)(with_flags(monitor))


def monitor(
    result: Annotated[Path, replace(table.RESULT, help="A saved model or result.")],
    on: Annotated[list[str], Flag("on", Tables("DATA"), "Whole later periods, with targets.", required=True)],
    by: Annotated[str | None, Flag("by", table.COLUMN, "The column of periods.", usual="the result's order")],
    delta: Annotated[
        float | None, replace(table.DELTA.as_saved(), help="The most false alarms to a period, on average.")
    ],
    state: Annotated[
        Path | None,
        Flag("state", Form("FILE", Path), "Keep the watch here between calls.", usual="RESULT/monitor.json"),
    ],
    restart: Annotated[
        bool, Flag("restart", Switch(), "Forget the periods that were watched before.", False)
    ],
    gaps: Annotated[Keywords, table.SAVED_GAPS],
    as_json: Annotated[bool, table.JSON],
    quiet: Annotated[bool, table.QUIET],
    reading: Annotated[Keywords, table.READING],
) -> None:
    """Raise an alarm if later losses have risen, or later totals are off."""
    from certune import Instances
    from certune._atomic import check_writable
    from certune._deploy import observations
    from certune._deploy.monitor import watched
    from certune._deploy.watch import Monitoring, Watch
    from certune._report.text import plain
    from certune._run.loading import load_fitted, load_result
    from certune._store import storage

    saved = load_result(result)
    state = state or storage.beside(result, "monitor.json")
    check_writable(state)
    with showing_progress(quiet):
        rows = Instances.from_files(on, **{**saved.table_options(split=True), **gaps, **reading})
        fitted = load_fitted(result, saved)
        with storage.locked(state):
            watch = Watch.start(saved.record, by, delta, None if restart else Watch.read(state))
            watch = (
                fitted.watched(rows, watch)
                if fitted
                else watched(saved, observations.read(saved, rows, None), watch)
            )
            watch.write(state)
    found = Monitoring(watch)
    typer.echo(storage.to_json(found.to_dict()) if as_json else plain(str(found)).plain)
    if found.alarm:
        raise typer.Exit(ALARM)
