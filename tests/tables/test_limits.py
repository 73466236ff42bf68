"""Input past a limit is refused with the figure and a remedy, before it takes the memory."""

import errno
import gzip
import io
import os
import re
import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import certune as ct
from certune import _memory
from certune._io import ReadOptions, frame_table, limits, open_table


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(_memory, "free_memory", lambda: 20 * 2**20)


@pytest.mark.parametrize("name", ["c{}", '"c{}"'])
def test_columns(table, refused, name):
    header = ",".join(name.format(at) for at in range(100_001))
    refused(lambda: table(header + "\n1\n"), "100,001 columns", "100,000")


def test_categories(refused):
    opened = frame_table(pl.DataFrame({"x": range(100_001)}), ReadOptions(categorical="x"))
    refused(lambda: opened.load(features=["x"]), "100,001 categories", "100,000")


def test_decompressed_size(table, refused, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2**20)
    content = b"a,b\n" + b"1,2\n" * 2**19
    for stored in (content, gzip.compress(content, 1)):
        refused(lambda stored=stored: table(stored), "2 MiB", "is 1 MiB", "Parquet")


def test_memory_is_estimated_first(table, refused, little_memory, tmp_path):
    header = ",".join(f"c{at}" for at in range(400))
    refused(lambda: table(header + "\n" + ("1" + "," * 399 + "\n") * 4000), "20 MiB is free")
    refused(lambda: table("".join(f'{{"k{at}": 1}}\n' for at in range(2000))), "20 MiB is free")
    pl.select(x=pl.repeat(1.0, 3_000_000)).write_parquet(tmp_path / "t.parquet")
    refused(lambda: open_table(tmp_path / "t.parquet").load(numbers=["x"]), "3,000,000 rows", "23 MiB")


def test_a_stray_cell_far_away(tmp_path, refused):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "x")
        sheet.write("XFD1048576", "stray")
    refused(lambda: open_table(tmp_path / "t.xlsx"), "XFD1048576", "stray cells")


def test_a_damaged_cell_address(workbook, table, refused):
    damaged = io.BytesIO()
    with zipfile.ZipFile(workbook(Data=[["a", "b"]])) as source, zipfile.ZipFile(damaged, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'r="B1"', b'r="BTtrue1"'))
    refused(lambda: table(damaged.getvalue()), "columns", "100,000")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this cap")
def test_a_compression_bomb_under_a_memory_cap(file):
    bomb = file(gzip.compress(b"1,2\n" * 2**20) * 2500)  # 10 GiB
    program = """
import psutil, resource, sys
import certune as ct
from certune import _memory
from certune._io import open_table
_memory.free_memory()
cap = psutil.Process().memory_info().vms + 200 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
open_table(sys.argv[1])
"""
    ran = subprocess.run([sys.executable, "-c", program, bomb], capture_output=True, text=True)
    assert re.search("InputError: .* memory.*Parquet", ran.stderr.splitlines()[-1])


def test_a_lack_of_memory_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(f"{os.strerror(errno.ENOMEM)} (os error 12)")

    pl.select(x=1.0).write_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(pl, "scan_parquet", fail)
    with pytest.raises(MemoryError, match=r"t\.parquet"):
        open_table(tmp_path / "t.parquet")


def test_learning_that_would_not_fit_is_refused_before_it_starts(refused, little_memory):
    values = np.random.default_rng(0).normal(size=(10_000, 30))
    frame = pl.DataFrame(values).with_columns(store=np.arange(10_000) // 10)
    refused(lambda: ct.fit(frame, instance="store", target="column_0"), "of 30 columns", "20 MiB is free")


def test_the_estimate_counts_the_features_that_curves_and_levels_add(refused, monkeypatch):
    monkeypatch.setattr(_memory, "free_memory", lambda: 80 * 2**20)
    random = np.random.default_rng(0)
    tags = {name: random.choice([*"abcdefghijklmno"], 20_000) for name in ("one", "two", "three")}
    frame = pl.DataFrame(tags | {"store": np.arange(20_000) // 5, "y": random.normal(size=20_000)})
    refused(lambda: ct.fit(frame, instance="store", target="y"), "of 4 columns", "80 MiB is free")


def test_a_selection_that_would_not_fit_is_refused(refused, little_memory):
    costs, features = np.random.default_rng(0).random((2, 400, 100))
    refused(lambda: ct.select(costs, features), "trees for 100 algorithms", "20 MiB is free")
