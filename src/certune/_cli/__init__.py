"""The `certune` command. Each command's module imports what is heavy only when it runs."""

import atexit
import gc
import importlib
import io
import os
import sys
from typing import Annotated

import typer

from certune._atomic import is_disk_full
from certune._errors import CertuneError, InputError
from certune._flags.wording import for_command
from certune._version import __version__

_INTERRUPTED = 130
_COMMANDS = (
    *("fit", "summary", "predict", "forecast", "update", "backtest", "monitor", "tune", "certify", "report"),
    *("configure", "select", "plan", "bounds", "shatter", "exact"),
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"certune {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Tune many hyperparameters across many related problems, and certify the result."""


def _application() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_options)
    for name in _COMMANDS:
        importlib.import_module(f"{__name__}.{name}").register(app)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run the command. Exit status 2 is a fault in the input, 1 any other failure."""
    if arguments is None:  # the process is ours
        # Imports make many objects and no garbage, and collecting them took a fifth of a small run.
        gc.set_threshold(20_000, 100)
        atexit.register(gc.freeze)
        if "configure" not in sys.argv[1:2]:  # whose programs would inherit it
            # certune uses none of BLAS's threads, and each would spin for a while as it starts.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        if sys.argv[1:2] in (["fit"], ["backtest"]):
            # LightGBM would import it for estimators that these commands never use, and it is slow to import.
            sys.modules.setdefault("sklearn", None)  # type: ignore[arg-type]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows gives a pipe a code page, which has no α
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    try:
        # On Windows, Typer would match a pattern of columns against the names of files.
        _application()(arguments, prog_name="certune", windows_expand_args=False)
    except CertuneError as error:
        typer.echo(f"Error: {for_command(error.message)}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        typer.echo("Error: The machine ran out of memory. Use fewer rows or columns, or a cluster.", err=True)
        sys.exit(1)
    except OSError as error:
        if not is_disk_full(error):
            raise
        typer.echo(
            f"Error: Cannot write the output: {error.strerror}. Free some space, or send it elsewhere.",
            err=True,
        )
        sys.stdout = io.StringIO()  # or Python would try the rest again as it exits
        sys.exit(1)
    except SystemExit as stop:
        if stop.code == _INTERRUPTED and arguments is None:
            # A normal exit would wait for kernels that are still running on other threads.
            sys.stdout.flush()
            sys.stderr.flush()
            atexit._run_exitfuncs()  # they remove temporary files
            os._exit(_INTERRUPTED)
        raise
