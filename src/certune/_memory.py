"""Refusing work that would exhaust the machine's memory."""

import contextlib
import os
import sys
from functools import cache
from pathlib import Path

import polars as pl

from certune._errors import InputError

USE_PARQUET = "Save the table as Parquet, of which only the columns in use are read."
USE_LESS = "Use fewer columns or rows, or a machine with more memory."

_NOT_WORTH_CHECKING = 2**24


def check_memory(needed: int, source: str, remedy: str = USE_PARQUET) -> None:
    """Refuse work that will not fit. Polars ends the process when an allocation fails."""
    if needed > _NOT_WORTH_CHECKING and (free := free_memory()) is not None and needed > free:
        amount = "more" if size_text(needed) == size_text(free) else f"at least {size_text(needed)} of"
        raise InputError(f"Handling {source} needs {amount} memory, and {size_text(free)} is free. {remedy}")


def size_text(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"


def free_memory() -> int | None:
    """The bytes that this process may still take, or None where the system does not say."""
    if sys.platform == "win32":
        return None
    import resource

    _start_polars()
    machine, process = _kibibyte_fields("/proc/meminfo"), _kibibyte_fields("/proc/self/status")
    room = [machine.get("MemAvailable") or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for limit, used in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        if (cap := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
            room.append(cap - process.get(used, 0))
    for container_cap in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):  # absent, or the word "max"
            room.append(int(Path(container_cap).read_bytes()) - process.get("VmRSS", 0))
    return max(min(room), 0)


@cache
def _start_polars() -> None:
    """Its threads reserve hundreds of megabytes of address space, which must not be counted as free."""
    pl.read_csv(b"a\n1\n").select(pl.col("a").unique())


def _kibibyte_fields(path: str) -> dict[str, int]:
    try:
        lines = [line.split() for line in Path(path).read_text("latin-1").splitlines()]
    except OSError:
        return {}
    return {words[0].rstrip(":"): int(words[1]) * 1024 for words in lines if words[2:] == ["kB"]}
