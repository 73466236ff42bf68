"""Weekly series of 104 periods from Parquet, through the command: python benchmarks/forecasting_scale.py [SERIES]."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measuring import in_a_process

WEEKS, IN_A_FILE = 104, 50_000


def write(folder, series):
    """Poisson counts about a level that wanders, with a yearly season."""
    random, weeks = np.random.default_rng(0), np.arange(WEEKS)
    for first in range(0, series, IN_A_FILE):
        ids = np.arange(first, min(first + IN_A_FILE, series))
        season = 0.3 * random.random((len(ids), 1)) * np.sin(2 * np.pi * weeks / 52.18)
        level = random.normal(2, 1, (len(ids), 1)) + random.normal(0, 0.02, season.shape).cumsum(axis=1)
        columns = {
            "product": ids.repeat(WEEKS),
            "week": np.tile(np.datetime64("2022-01-03") + 7 * weeks, len(ids)),
        }
        units = random.poisson(np.exp(level + season)).ravel().astype(np.int32)
        pl.DataFrame(columns | {"units": units}).write_parquet(folder / f"{first:08}.parquet")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        (data := Path(name) / "data").mkdir()
        write(data, int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
        model, roles = Path(name) / "model", ["--instance", "product", "--target", "units", "--order", "week"]
        for command in (
            ["fit", data, *roles, "--horizon", 8, "--out", model],
            ["forecast", model, "--out", Path(name) / "next.parquet"],
        ):
            run = in_a_process("-m", "certune", *command, "--quiet")
            print(
                f"{command[0]}: {run.seconds:.0f} s, {run.processor:.0f} s of the processor, {run.memory:.2f} GB"
            )
