"""The whole command on a folder of Parquet files: 100,000 and 1,000,000 instances of 30 rows, d = 10, p = 5."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measuring import in_a_process

IN_A_FILE = 25_000


def write(folder, count):
    for file in range(count // IN_A_FILE):
        rng = np.random.default_rng(file)
        x = rng.standard_normal((IN_A_FILE, 30, 10))
        slopes = np.repeat([2, 0.7, 0.3, 0.1, 0], 2) * rng.standard_normal((IN_A_FILE, 10))
        y = np.einsum("krd,kd->kr", x, slopes) + rng.standard_normal((IN_A_FILE, 30))
        features = {f"{'abcde'[k // 2]}{k % 2}": x[..., k].ravel() for k in range(10)}
        ids = np.repeat(np.arange(IN_A_FILE) + file * IN_A_FILE, 30)
        pl.DataFrame({"id": ids, **features, "y": y.ravel()}).write_parquet(
            Path(folder, f"{file:03}.parquet")
        )


if __name__ == "__main__":
    if len(sys.argv) > 1:  # in a process of its own, since a child's peak memory starts from its parent's
        write(sys.argv[1], int(sys.argv[2]))
        sys.exit()
    groups = [flag for name in "abcde" for flag in ("--group", f"{name}={name}*")]
    for count in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            in_a_process(__file__, folder, count)
            command = "-m", "certune", "tune", folder, "--instance", "id", "--target", "y", *groups, "--quiet"
            seconds, memory, output = in_a_process(*command)
            print(f"{count:,} instances: {seconds:.1f} s and {memory:.2f} GB", flush=True)
            with tempfile.TemporaryDirectory() as out:
                before = sum(os.times()[2:4])
                command = "-m", "certune", "fit", *command[3:8], "--shared", "linear", "--out", f"{out}/model"
                seconds, memory, _ = in_a_process(*command, "--quiet")
                work = sum(os.times()[2:4]) - before
            print(f"  certune fit: {seconds:.1f} s, {work:.1f} processor s and {memory:.2f} GB", flush=True)
    print(output)
