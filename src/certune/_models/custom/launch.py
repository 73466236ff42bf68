"""One run of an outside program, from a worker process: its limits, its times, and the end of what it prints."""

import codecs
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from typing import IO, NamedTuple

import psutil

from certune._models.custom.worker import adopt_orphans, end_descendants, kill_descendants

_WINDOW, _OVERLAP = 2**20, 2**16  # characters of output that are held, and that a match may span


class Ran(NamedTuple):
    status: int
    seconds: float
    processor_seconds: float
    last_line: str
    last_error: str
    match: str | None


def launch(
    arguments: list[str], folder: str, seconds: float, processor_seconds: float | None, pattern: str | None
) -> Ran | OSError:
    """It is killed at either limit. Nothing that it started outlives it."""
    adopt_orphans()
    before, start, ended = _children_seconds(), time.perf_counter(), threading.Event()
    try:
        process = subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=folder,
            start_new_session=True,
        )
    except OSError as error:
        return error
    seen = 0.0

    def watch() -> None:
        nonlocal seen
        while (rest := start + seconds - time.perf_counter()) > 0:
            if processor_seconds is not None:
                if seen >= processor_seconds:
                    break
                rest = min(rest, max((processor_seconds - seen) / (os.cpu_count() or 1), 0.01))
            if ended.wait(rest):
                return
            if processor_seconds is not None:
                seen = _descendants_seconds()
        kill_descendants(os.getpid())

    assert process.stdout
    assert process.stderr
    (watching := threading.Thread(target=watch)).start()
    output, errors = _Tail(process.stdout, pattern), _Tail(process.stderr, None)
    status, took = process.wait(), time.perf_counter() - start
    ended.set()
    watching.join()
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    end_descendants()
    used = max(_children_seconds() - before, seen)
    return Ran(status, took, used, output.last_line(), errors.last_line(), output.match)


def _children_seconds() -> float:
    """Of those that have ended, with theirs."""
    if sys.platform == "win32":
        return 0.0
    import resource

    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _descendants_seconds() -> float:
    """Parents come first, so a child that ends meanwhile is missed, and never counted twice."""
    total = 0.0
    for each in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(each.cpu_times()[:4])
    return total


class _Tail(threading.Thread):
    """Reads a stream to its end, and keeps only its last part and the pattern's last match."""

    def __init__(self, stream: IO[bytes], pattern: str | None) -> None:
        super().__init__(daemon=True)
        self._stream, self._pattern, self._text = stream, pattern, ""
        self.match: str | None = None
        self.start()

    def run(self) -> None:
        decode = codecs.getincrementaldecoder("utf-8-sig")("replace").decode
        with self._stream:
            while block := self._stream.read(_WINDOW):
                if len(self._text) > _OVERLAP:
                    self._search(self._text[: self._text.rfind("\n", -_OVERLAP) + 1] or self._text)
                    # It starts with a whole line if it can, and blank lines must not push the last one out.
                    text = self._text.rstrip()
                    cut = max(len(text) - _OVERLAP, 0)
                    cut = cut and (text.find("\n", cut) + 1 or cut)
                    self._text = text[cut:] + self._text[len(text) :][-_OVERLAP:]
                self._text = (self._text + decode(block)).replace("\r\n", "\n")
        self._search(self._text.strip())

    def _search(self, text: str) -> None:
        if self._pattern is not None:
            for found in deque(re.finditer(self._pattern, text, re.MULTILINE), maxlen=1):
                self.match = found[1] or ""

    def last_line(self) -> str:
        self.join(30)  # where orphans cannot be adopted, one may hold the stream open
        return self._text.strip().rpartition("\n")[2].strip()
