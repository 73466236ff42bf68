"""Polars' threads do not survive a fork, and a child that needs them would wait for ever."""

import os
import sys
import threading
from functools import cache

from certune._errors import CertuneError

_PATIENCE = 2.0  # seconds, for a query that takes a millisecond
_HOME = os.getpid()


def require_live_threads() -> None:
    if os.getpid() != _HOME and "polars" in sys.modules and not _answers(os.getpid()):
        raise CertuneError(
            "This process was forked from one that had used Polars, which certune needs and which cannot run after a "
            'fork. Start processes with multiprocessing.get_context("spawn") or with joblib, or first use certune and '
            "Polars after the fork."
        )


@cache
def _answers(process: int) -> bool:
    import polars as pl

    query = threading.Thread(
        target=lambda: pl.read_csv(b"a\n1\n2\n").select(pl.col("a").unique(), b=pl.col("a") + 1), daemon=True
    )
    query.start()
    query.join(_PATIENCE)
    return not query.is_alive()
