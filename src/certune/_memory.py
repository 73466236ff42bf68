"""Refusing work that would exhaust the machine's memory."""

import contextlib
import sys
from functools import cache
from pathlib import Path

import polars as pl
import psutil

from certune._errors import InputError

USE_PARQUET = "Save the table as Parquet, of which only the columns in use are read."
USE_LESS = "Use fewer columns or rows, or a machine with more memory."

_NOT_WORTH_CHECKING = 2**24


def check_memory(needed: int, source: str, remedy: str = USE_PARQUET) -> None:
    """Refuse work that will not fit. Polars ends the process when an allocation fails."""
    if needed > _NOT_WORTH_CHECKING and needed > (free := free_memory()):
        amount = "more" if size_text(needed) == size_text(free) else f"at least {size_text(needed)} of"
        raise InputError(f"Handling {source} needs {amount} memory, and {size_text(free)} is free. {remedy}")


def size_text(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"


def free_memory() -> int:
    """The bytes that this process may still take."""
    _start_polars()
    used = psutil.Process().memory_info()
    room: list[int] = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        for limit, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (cap := psutil.Process().rlimit(limit)[0]) != psutil.RLIM_INFINITY:
                room.append(cap - taken)
    for container_cap in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):  # absent, or the word "max"
            room.append(int(Path(container_cap).read_bytes()) - used.rss)
    return max(min(room), 0)


@cache
def _start_polars() -> None:
    """Its threads reserve hundreds of megabytes of address space, which must not be counted as free."""
    pl.read_csv(b"a\n1\n").select(pl.col("a").unique())
