import dataclasses
import subprocess
import sys

import typer
from typer.testing import CliRunner

from certune._cli.reading import with_reading_flags
from certune._io import ReadOptions


def received(*arguments):
    app, calls = typer.Typer(), []

    @app.command()
    @with_reading_flags
    def command(data: str, reading: dict, seed: int = 0):
        calls.append((data, reading, seed))

    CliRunner().invoke(app, arguments, catch_exceptions=False)
    return calls[0]


def test_only_the_given_flags_are_passed_on():
    assert received("t.csv", "--seed", "3") == ("t.csv", {}, 3)
    assert received("t.csv", "--na-values", "")[1] == {"na_values": ()}


def test_there_is_a_flag_for_every_option():
    line = "t --sheet 2 --separator tab --decimal comma --encoding latin1 --header-line 3 --date-order DMY"
    reading = received(*line.split(), "--categorical", "a, b", "--categorical", "c", "--na-values", "-999")[1]
    assert dataclasses.asdict(ReadOptions(**reading)) == {
        "sheet": "2",
        "separator": "\t",
        "decimal": ",",
        "encoding": "iso8859-1",
        "header_line": 3,
        "date_order": "dmy",
        "categorical": ("a", "b", "c"),
        "na_values": ("-999",),
    }


def test_the_flags_load_nothing_heavy():
    program = "import sys, certune._cli.reading; print({'polars', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
